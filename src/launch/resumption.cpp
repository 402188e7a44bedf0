#include "tpu_run/launch/resumption.hpp"

#include <set>

#include "tpu_run/dossier/differences.hpp"
#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/limits.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/parallel.hpp"

namespace tpu_run {
namespace {

// Each may hash its own files on every core.
constexpr std::size_t kMostPartsAtOnce = 4;

[[noreturn]] void refuse_without_checkpoint(const Dossier& dossier, const std::string& why) {
  throw Error(fmt::format("{} has no checkpoint to resume from: {}", dossier.root().string(), why),
              "start a new run, without --resume and in another folder");
}

/// A save at the target finishes a run that was cut short, but not one that went wrong.
bool only_lacks_its_end(const Dossier& dossier, const RunRecord& previous, const Plan& plan) {
  const bool job_went_wrong = previous.status == Status::failed &&
                              previous.cause != "write_failed" && previous.cause != "keeper_lost";
  if (previous.status == Status::completed || job_went_wrong ||
      previous.target_step != plan.config.steps || previous.platform != plan.config.platform) {
    return false;
  }
  const auto tally = read_event_log(dossier.attempt_file(previous, kEventsFile)).tally;
  if (tally.failed) return false;
  return previous.platform == "cpu" || previous.sealed_only || tally.backend == previous.platform ||
         !member(read_json_object_if_any(dossier.attempt_file(previous, kEnvironmentFile)),
                 "devices_held")
              .empty();
}

Strings source_changes(const RunRecord& previous, const Manifest& frozen, const Plan& plan) {
  if (previous.identity.worker_hash == plan.identity.worker_hash) return {};
  if (plan.config.built_in())
    return {fmt::format("this {} worker is not the one that ran", plan.config.worker)};
  const auto changes = describe_differences(frozen, plan.source);
  return changes.empty() ? Strings{"the frozen copy was edited"} : changes;
}

Strings params_changes(const Dossier& dossier, const RunRecord& previous, const Plan& plan) {
  if (previous.identity.config_hash == plan.identity.config_hash) return {};
  const auto own_settings = [](const Json& config) {
    return Json{{"command", member(config, "command")}, {"params", member(config, "params")}};
  };
  Settings saved;
  saved.add_file(dossier.attempt_file(previous, kConfigFile));
  const auto changes = describe_json_differences(
      own_settings(saved.values()), own_settings(plan.secrets.mask_config(plan.config)));
  return changes.empty() ? Strings{"config.json was edited"} : changes;
}

enum class InputKind : std::uint8_t { data, code };

Strings input_changes(const RunRecord& previous, const Plan& plan, InputKind kind) {
  const auto digests = [&](const InputDigests& inputs) {
    Manifest by_name;
    for (const auto& [name, digest] : inputs) {
      const bool is_script = is_code(name) && !contains(plan.config.inputs, name);
      if (is_script == (kind == InputKind::code)) by_name[name] = digest.sha256;
    }
    return by_name;
  };
  return describe_differences(digests(previous.inputs), digests(plan.inputs));
}

/// One host of a slice goes on from the step that all of them have.
Resumption resume_in_slice(const Dossier& dossier, const RunRecord& previous, const Audit& audit,
                           const Plan& plan, std::int64_t step) {
  auto point = plan.follows_leader()
                   ? RestorePoint{}
                   : find_restore_point(dossier.root(), previous, audit.mismatches, "", 0, step);
  const auto is_at_step = [&] { return (point.checkpoint ? point.checkpoint->step : 0) == step; };
  // A host that ran ahead has dropped its record of that step, but an inline one is all there is.
  if (const auto& part = plan.assignment->slice_part;
      !is_at_step() && part && (plan.follows_leader() || part->is_inline())) {
    point = {part, "", std::move(point.rejected)};
  }
  if (!is_at_step())
    refuse_without_checkpoint(dossier, fmt::format("its part of step {} is damaged", step));
  return {.previous = previous,
          .point = point,
          .mismatches = audit.mismatches,
          .nothing_to_run = plan.config.steps && step >= plan.config.steps,
          .went_back = plan.assignment->slice_went_back};
}

Strings mismatches_of_host(const Strings& mismatches, std::size_t index) {
  const auto prefix = host_folder("", index).string() + '/';
  Strings own;
  for (const auto& mismatch : mismatches) {
    if (mismatch.starts_with(prefix)) own.push_back(mismatch.substr(prefix.size()));
  }
  return own;
}

/// A host's newest sound checkpoint, up to a step.
RestorePoint find_part(const Dossier& dossier, const Resumption& resumption, std::size_t index,
                       std::int64_t step) {
  const auto& whole = resumption.point.checkpoint.value();
  // The slice's own copy of an inline part is all of it.
  if (auto part = read_part(dossier.root(), whole, index); step == whole.step && part.is_inline())
    return {std::move(part)};
  const auto folder = host_folder(dossier.root(), index);
  if (!is_dossier(folder)) return {};
  auto point = find_restore_point(folder, Dossier(folder).stored_run(),
                                  mismatches_of_host(resumption.mismatches, index), "", 0, step);
  std::erase_if(point.rejected, [](const auto& rejected) { return rejected.is_only_ahead; });
  return point;
}

/// What is wrong with the first host that lacks the step; empty if none does.
std::string describe_damage(const fs::path& root, const std::vector<RestorePoint>& points,
                            std::int64_t step) {
  for (std::size_t index = 0; index < points.size(); ++index) {
    const auto& [checkpoint, record, rejected] = points[index];
    if (!checkpoint || checkpoint->step != step)
      return fmt::format("{}: {}", host_folder(root, index).string(),
                         rejected.empty() ? "its checkpoint is missing" : rejected.front().why);
  }
  return "";
}

/// If a host's part is damaged, the whole slice goes back to the last step that is sound on all.
void find_parts(const Dossier& dossier, const Slice& slice, Resumption& resumption) {
  auto& whole = resumption.point.checkpoint.value();
  std::vector<RestorePoint> points(slice.saving_hosts());
  parallel_for(points.size(), kMostPartsAtOnce, [&](std::size_t index) {
    points[index] = find_part(dossier, resumption, index, whole.step);
  });
  const auto damage = describe_damage(dossier.root(), points, whole.step);
  resumption.parts =
      newest_common(slice, whole.step, [&](std::size_t index, std::optional<std::int64_t> step) {
        auto& point = points[index];
        if (point.checkpoint && point.checkpoint->step > step)
          point = find_part(dossier, resumption, index, step.value());
        return point.checkpoint;
      });
  if (resumption.parts.empty())
    throw Error(damage + "; the hosts have no earlier step in common",
                "restore that from a copy, or start a new run in another folder");
  resumption.went_back = resumption.parts.front().step != whole.step;
  if (!resumption.went_back) return;
  whole = {.step = resumption.parts.front().step, .identity = whole.identity};
  log_warning(fmt::format("{}; all hosts go back to step {}", damage, whole.step));
}

}  // namespace

void require_resumable(const Dossier& dossier, const RunRecord& previous) {
  if (previous.schema_version == 0) {
    throw Error(fmt::format("{} was written by another launcher, so it cannot be resumed",
                            dossier.root().string()),
                "start a new run; `tpu-run compare` can set the two side by side");
  }
  require_range("the next attempt", previous.attempt + 1, 1, kMaxAttempts, "start a new run");
  if (!fs::exists(dossier.attempt_file(previous, kConfigFile)) &&
      list_checkpoint_records(dossier.root()).empty()) {
    refuse_without_checkpoint(dossier, "it ended before its job started");
  }
}

Audit audit_for_resume(const Dossier& dossier, const RunRecord& previous) {
  const bool sealed = dossier.stored_run().status != Status::running;
  if (!sealed && !fs::exists(dossier.root() / kManifestFile)) return {};
  auto audit = audit_dossier(dossier, previous, AuditDepth::records_only);
  // A launcher that is killed just before its last write leaves a manifest that covers all but
  // that.
  const auto is_last_write = [](const std::string& mismatch) {
    const auto name = mismatch.substr(0, mismatch.rfind(" ("));
    return name == kRunFile || name == kSummaryFile || is_draft(name);
  };
  if (!sealed) std::erase_if(audit.mismatches, is_last_write);
  return audit;
}

Resumption find_resumption(const Dossier& dossier, const RunRecord& previous, const Audit& audit,
                           const Plan& plan, StartOver start_over) {
  if (plan.in_slice())
    return resume_in_slice(dossier, previous, audit, plan, *plan.assignment->slice_step);
  Resumption resumption{previous,
                        find_restore_point(dossier.root(), previous, audit.mismatches,
                                           plan.config.layout, plan.counting.checkpoint_offset),
                        audit.mismatches};
  const auto& [checkpoint, record, rejected] = resumption.point;
  if (!checkpoint) {
    if (!rejected.empty()) refuse_without_checkpoint(dossier, rejected.front().why);
    // Nobody chose to end it there, so it is as if the machine had come later.
    if (start_over == StartOver::never && previous.status != Status::preempted)
      refuse_without_checkpoint(dossier,
                                list_checkpoint_records(host_folder(dossier.root(), 0)).empty()
                                    ? "none was saved"
                                    : "its hosts have no saved step in common");
    return resumption;
  }
  if (const auto slice = read_slice(dossier.root())) find_parts(dossier, *slice, resumption);
  const auto target = plan.config.steps;
  if (!target || checkpoint->step < *target) return resumption;
  resumption.nothing_to_run =
      start_over == StartOver::never && only_lacks_its_end(dossier, previous, plan);
  if (resumption.nothing_to_run) return resumption;
  throw Error(fmt::format("{} is already at step {}, so a target of {} leaves nothing to run",
                          dossier.root().string(), checkpoint->step, *target),
              fmt::format("--steps is the total, restored steps included: try --steps {}",
                          2 * checkpoint->step));
}

Manifest frozen_source(const Dossier& dossier, const RunRecord& previous, const Audit& audit) {
  if (!audit.manifest.empty()) return entries_below(audit.manifest, kSourceFolder);
  const auto folder = dossier.attempt_file(previous, kSourceFolder);
  return fs::is_directory(folder) ? hash_files(folder, list_tree(folder).files) : Manifest{};
}

Strings require_allowed_changes(const Dossier& dossier, const RunRecord& previous,
                                const Manifest& frozen, const Plan& plan, const Strings& allowed) {
  Strings accepted;
  Strings refused;
  Strings needed = allowed;
  for (const auto& [kind, changes] :
       {std::pair{"source", source_changes(previous, frozen, plan)},
        std::pair{"params", params_changes(dossier, previous, plan)},
        std::pair{"source", input_changes(previous, plan, InputKind::code)},
        std::pair{"inputs", input_changes(previous, plan, InputKind::data)}}) {
    if (changes.empty()) continue;
    (contains(allowed, kind) ? accepted : refused)
        .push_back(fmt::format("{}: {}", kind, list_briefly(changes, 10)));
    if (!contains(needed, kind)) needed.emplace_back(kind);
  }
  if (plan.resumption && plan.resumption->nothing_to_run &&
      !(accepted.empty() && refused.empty())) {
    throw Error(fmt::format("{} is already saved at its target, so the changed job would never run",
                            dossier.root().string()),
                "raise --steps, or undo the change to seal the run as it is");
  }
  if (refused.empty()) return accepted;
  throw Error(fmt::format("the job has changed since it last ran; {}", join(refused, "; ")),
              fmt::format("undo that, or accept it with --allow-change {}; check the working "
                          "folder, and have git ignore what the job writes",
                          join(needed, ",")));
}

}  // namespace tpu_run
