#include "tpu_run/bucket/job_objects.hpp"

#include <algorithm>
#include <future>
#include <ranges>

#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/launch/checkpoints/names.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run::bucket {
namespace {

using Objects = std::vector<Object>;
using Signs = LayoutWatcher::Signs;

constexpr double kLastLookPatienceS = 60;

/// A checkpoint's state: the objects at or below `addresses`, by their names in `folder`.
Json state_of(const Objects& all, const std::string& folder, const Strings& addresses) {
  auto objects = Json::object();
  for (const auto& object : all) {
    const auto holds_it = [&](const std::string& address) {
      return (object.address + '/').starts_with(address + '/');
    };
    if (object.address != folder && std::any_of(addresses.begin(), addresses.end(), holds_it)) {
      objects[object.address.substr(folder.size() + 1)] = {
          {"generation", object.generation}, {"crc32c", object.crc32c}, {"size", object.size}};
    }
  }
  return {{kSavedAtKey, addresses.front()}, {"objects", objects}};
}

/// Orbax marks each of its folders once that is finished. Its older interface writes the metadata
/// first, and its newer one last; of that one, only the job can say that it is at work.
bool is_orbax_done(const Json& state, bool was_at_work) {
  const auto& objects = state.at("objects");
  bool has_marker = false;
  for (const auto& object : objects.items()) {
    const fs::path path = object.key();
    has_marker = has_marker || path.filename() == "commit_success.txt";
    if (path.filename() == "_CHECKPOINT_METADATA" &&
        !objects.contains((path.parent_path() / "commit_success.txt").string()))
      return false;
  }
  return has_marker || !was_at_work;
}

bool is_one_object(const Objects& all, const std::string& address) {
  return std::ranges::find(all, address, &Object::address) != all.end();
}

bool has_own_object(const Objects& all, const Json& state, const char* name) {
  return is_one_object(all, fmt::format("{}/{}", json_text(state.at(kSavedAtKey)), name));
}

bool is_intact(const Objects& all, const std::string& folder, const Checkpoint& checkpoint) {
  const auto now = state_of(all, folder, {folder}).at("objects");
  const auto recorded = member(checkpoint.state, "objects").items();
  return std::all_of(recorded.begin(), recorded.end(), [&](const auto& object) {
    // A record may list an object that stands for a folder, which no listing has.
    return object.key().ends_with('/') || member(now, object.key()) == object.value();
  });
}

double written_at(const Objects& all, const std::string& folder, const Json& state) {
  double latest = 0;
  for (const auto& object : all) {
    if (object.address != folder &&
        state.at("objects").contains(object.address.substr(folder.size() + 1)))
      latest = std::max(latest, object.created_at);
  }
  return latest;
}

/// The addresses that a layout takes for checkpoints, by the number in their names.
std::map<std::int64_t, Strings> sort_by_layout(const Objects& all, const std::string& folder,
                                               const std::string& layout) {
  std::map<std::int64_t, Strings> found;
  for (const auto& object : all) {
    if (object.address == folder) continue;
    auto address = folder;
    for (const auto& part : split(object.address.substr(folder.size() + 1), '/')) {
      address += '/' + part;
      const auto number = step_in_name(layout, part);
      if (!number) continue;
      if (!contains(found[*number], address)) found[*number].push_back(address);
      break;
    }
  }
  return found;
}

/// The step and the state of the newest save that is finished. In a bucket nothing is renamed into
/// place, so only a marker, or the job's going on, shows that.
std::optional<std::pair<std::int64_t, Json>> newest_finished(Objects all, const RunRecord& attempt,
                                                             const std::string& folder,
                                                             const std::string& layout, int offset,
                                                             const Signs& signs) {
  // What was there before may be half written, or another run's, and this job cannot vouch for it.
  std::erase_if(all, [&](const Object& object) { return object.created_at < attempt.opened_at; });
  auto saves = sort_by_layout(all, folder, layout);
  if (signs.target) saves.erase(saves.upper_bound(*signs.target + 1), saves.end());
  double successor_at = 0;
  for (const auto& [number, addresses] : std::views::reverse(saves)) {
    auto state = state_of(all, folder, addresses);
    const auto step = number + offset;
    const double last_write_at = written_at(all, folder, state);
    const bool is_finished =
        layout == "orbax" ? has_own_object(all, state, "commit_success.txt")
        : layout == "huggingface"
            ? has_own_object(all, state, "trainer_state.json") &&
                  !has_own_object(all, state, "checkpoint-is-incomplete.txt")
            : signs.reported_step > step || signs.exited_cleanly || last_write_at < successor_at;
    successor_at = std::max(successor_at, last_write_at);
    if (is_finished) return std::pair(step, std::move(state));
  }
  return std::nullopt;
}

class Watcher : public BucketSaves {
 public:
  Watcher(std::unique_ptr<Store> store, const Plan& plan)
      : store_(std::move(store)),
        root_(plan.root),
        address_(checkpoint_address(plan.config.values, plan.run_id)),
        layout_(plan.config.layout),
        offset_(plan.counting.checkpoint_offset),
        known_step_(plan.restored() != nullptr ? plan.resume_step() : -1) {}

  [[nodiscard]] std::string address() const override { return address_; }

  void take_report(std::int64_t step, const Json& event) override {
    const auto path = json_text(member(event, "path"));
    const auto address = is_address(path) ? path : fmt::format("{}/{}", address_, path);
    reports_[step].addresses.push_back(address.substr(0, address.find_last_not_of('/') + 1));
    reports_[step].leaves = member(event, "leaves");
    reports_[step].orbax_at_work |= member(event, "orbax_at_work") == true;
    layout_.clear();
    next_look_at_ = 0;
  }

  Strings take_events(const Signs& signs) override {
    Strings events;
    if (signs.ended) {
      if (look_.valid()) look_.wait();
      start_look(signs, kLastLookPatienceS);
      look_.wait();
    }
    if (look_.valid() && look_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      if (const auto event = look_.get(); member(event, "step") > known_step_) {
        known_step_ = event.at("step");
        events.push_back(compact_json(event));
      }
      reports_.erase(reports_.begin(), reports_.upper_bound(known_step_));
      next_look_at_ = monotonic_s() + interval_after(monotonic_s() - started_at_);
    }
    const bool awaits_one = !layout_.empty() || !reports_.empty();
    if (!look_.valid() && !signs.ended && awaits_one && monotonic_s() >= next_look_at_)
      start_look(signs, 0);
    return events;
  }

 private:
  struct Report {
    Strings addresses;
    Json leaves;
    bool orbax_at_work = false;
  };

  /// What was reported and signalled before a listing holds for all that the listing shows.
  void start_look(const Signs& signs, double patience_s) {
    look_ = std::async(std::launch::async, [=, this, reports = reports_, layout = layout_] {
      Objects all;
      RunRecord attempt;
      try {
        attempt = Dossier(root_).stored_run();
        persist(patience_s, [&] { all = store_->list(address_); });
      } catch (const Error&) {
        return Json();  // The next look finds whatever this one would have.
      }
      const auto event = [](std::int64_t step, const Json& state, const Json& leaves) {
        return Json{{"event", "checkpoint"},
                    {"step", step},
                    {"state", state},
                    {"leaves", leaves},
                    {"inferred_from", "bucket"}};
      };
      for (const auto& [step, report] : std::views::reverse(reports)) {
        const auto state = state_of(all, address_, report.addresses);
        const bool has_folder = !std::ranges::all_of(
            report.addresses, [&](const auto& address) { return is_one_object(all, address); });
        if (!state.at("objects").empty() &&
            is_orbax_done(state, report.orbax_at_work && has_folder))
          return event(step, state, report.leaves);
      }
      const auto found = newest_finished(all, attempt, address_, layout, offset_, signs);
      return found ? event(found->first, found->second, nullptr) : Json();
    });
  }

  std::unique_ptr<Store> store_;
  fs::path root_;
  std::string address_;
  std::string layout_;
  int offset_;
  std::int64_t known_step_;
  std::map<std::int64_t, Report> reports_;
  double started_at_ = monotonic_s();
  double next_look_at_ = 0;
  std::future<Json> look_;
};

}  // namespace

std::string checkpoint_address(const Json& config, const std::string& run_id) {
  const auto given = json_text(member(member(config, "checkpoints"), "dir"));
  if (!is_address(given)) return "";
  return checked_address(replace_all(given, "{run_id}", run_id), "checkpoints.dir");
}

Strings bucket_inputs(const Json& config) {
  auto inputs = config.value("inputs", Strings{});
  std::erase_if(inputs, [](const std::string& input) { return !is_address(input); });
  return inputs;
}

InputDigests describe_inputs(Store& store, const Strings& inputs) {
  InputDigests digests;
  for (const auto& input : inputs) {
    const auto address = checked_address(input, "an input");
    const auto objects = store.list(address);
    if (objects.empty())
      throw Denied(fmt::format("the input {} does not exist", input), "correct \"inputs\"");
    // The same bytes, uploaded again, are the same input, where a hash shows that.
    std::string contents;
    std::string generations;
    for (const auto& object : objects) {
      contents += fmt::format("{} {} {}\n", object.address.substr(address.size()), object.size,
                              object.crc32c.empty() ? object.generation : object.crc32c);
      generations += object.generation + '\n';
    }
    digests[input] = {
        sha256(contents),
        objects.size() == 1 && !objects[0].crc32c.empty()
            ? fmt::format("generation {}, CRC32C {}", objects[0].generation, objects[0].crc32c)
            : fmt::format("{} objects, generations {}", objects.size(), sha256(generations))};
  }
  return digests;
}

void require_writable(Store& store, const std::string& address, const std::string& name) {
  const TempFolder scratch("tpu-run-probe");
  write_file(scratch.path() / name, "tpu-run may write here\n");
  store.put(scratch.path(), {name}, address);
  store.list(fmt::format("{}/{}", address, name));
  store.remove(address, {name});
}

void require_no_saves(Store& store, const Json& config, const std::string& run_id) {
  const auto folder = checkpoint_address(config, run_id);
  if (folder.empty() || contains(folder, run_id)) return;
  const auto saves =
      sort_by_layout(store.list(folder), folder, config.at("checkpoints").value("layout", ""));
  if (saves.empty()) return;
  throw Denied(fmt::format("checkpoints.dir already holds another run's save, {}",
                           saves.rbegin()->second.front()),
               "end checkpoints.dir in /{run_id}, or go on with that run by --resume");
}

std::shared_ptr<BucketSaves> watch_saves(std::unique_ptr<Store> store, const Plan& plan) {
  const auto folder = checkpoint_address(plan.config.values, plan.run_id);
  const auto* restored = plan.restored();
  if (restored != nullptr && !address_of(*restored).empty()) {
    Objects all;
    persist(kLastLookPatienceS, [&] { all = store->list(folder); });
    if (!is_intact(all, folder, *restored))
      throw Error(fmt::format("{} is no longer as it was saved", address_of(*restored)),
                  "restore it, or start a new run; keep checkpoints.dir as it was");
  }
  return std::make_shared<Watcher>(std::move(store), plan);
}

void review_bucket_saves(Store& store, const fs::path& root,
                         std::map<std::int64_t, Checkpoint>& saves) {
  const auto run = Dossier(root).stored_run();
  const auto config = read_json_object_if_any(root / kConfigFile);
  const auto folder = checkpoint_address(config, run.run_id);
  const auto host = member(read_json_object_if_any(root / kEnvironmentFile), "host_index");
  if (folder.empty() || (!host.is_null() && json_text(host) != "0")) return;
  const auto all = store.list(folder);
  std::erase_if(saves, [&](const auto& save) {
    return !address_of(save.second).empty() && !is_intact(all, folder, save.second);
  });
  const auto preset = member(member(config, "metrics"), "preset");
  const int offset = preset.is_string()
                         ? metrics::Reader({json_text(preset)}, {}).counting().checkpoint_offset
                         : 0;
  const auto found = newest_finished(all, run, folder, config.at("checkpoints").value("layout", ""),
                                     offset, {.target = run.target_step});
  if (found) saves.try_emplace(found->first, Checkpoint{found->first, run.identity, found->second});
}

}  // namespace tpu_run::bucket
