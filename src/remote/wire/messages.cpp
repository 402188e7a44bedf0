#include "tpu_run/remote/wire/messages.hpp"

#include "tpu_run/os/limits.hpp"

namespace tpu_run {

// Unlike the library's own macro, this leaves the two functions visible to other files.
#define TPU_RUN_MESSAGE(Type, ...)                                     \
  void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {   \
    NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__)                 \
  }                                                                    \
  void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) { \
    NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__)               \
  }

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TicketName, run_id, ticket, index, base)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rendezvous, address, ports, peer_port, leader_root)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tenancy, bucket, patience_s, guard_folder, closing_s, linger_s,
                                   lease, paid_from)
TPU_RUN_MESSAGE(Opening, name, brings_job, local_root)
TPU_RUN_MESSAGE(Job, config, secrets, masked, git, recovery, setup, setup_content, setup_timeout,
                resume, allow_change, not_ours, interruption, host_count, in_slice, password,
                slice_step, slice_went_back, follows_leader, slice_part, inputs, shares_folder,
                tenancy)
TPU_RUN_MESSAGE(Orders, go, stop, abort)

namespace {

struct UncheckedState : HostState {};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UncheckedState, stage, over, completed, has_go, trouble_age_s,
                                   failed, attempt, machine, offer, cause, error, hint, remark)

}  // namespace

void to_json(Json& json, const HostState& value) { json = UncheckedState{value}; }

// Unlike the other messages, this one comes from a host.
void from_json(const Json& json, HostState& value) {
  // The library casts any number to an enum.
  if (const auto& stage = member(json, "stage");
      !stage.is_number_integer() || stage < 0 ||
      stage > static_cast<int>(HostState::Stage::refused))
    throw nonsense_from_other_end();
  try {
    value = json.get<UncheckedState>();
  } catch (const Json::exception&) {
    throw nonsense_from_other_end();
  }
  if (value.attempt < 0 || value.attempt > kMaxAttempts) throw nonsense_from_other_end();
}

HostState refusal(const std::exception& why) {
  const auto error = as_error(why);
  return {.stage = HostState::Stage::refused,
          .over = true,
          .cause = dynamic_cast<const SetupFailed*>(&why) != nullptr    ? kSetupFailed
                   : dynamic_cast<const StoppedEarly*>(&why) != nullptr ? kStoppedEarly
                                                                        : kNeverStarted,
          .error = error.what(),
          .hint = error.hint()};
}

fs::path TicketName::folder() const {
  const auto is_hex = [](const std::string& text) {
    return !text.empty() && text.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  if (!is_hex(run_id) || !is_hex(ticket))
    throw Error("the run's id is not one that tpu-run made", "start a new run");
  return fs::path(kRunsFolder) / run_id / fmt::format("{}-{}", ticket, index);
}

}  // namespace tpu_run
