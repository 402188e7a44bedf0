#include "tpu_run/launch/plan.hpp"
#include "tpu_run/dossier/publication.hpp"

#include <algorithm>
#include <cctype>
#include <future>

#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/dossier/evidence.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/launch/resumption.hpp"
#include "tpu_run/launch/source/freeze.hpp"
#include "tpu_run/launch/source/git.hpp"
#include "tpu_run/launch/source/inputs.hpp"
#include "tpu_run/launch/source/selection.hpp"
#include "tpu_run/launch/worker_setup.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/sha256.hpp"
#include "tpu_run/workers/embedded.hpp"
#include "tpu_run/workers/native_worker.hpp"

namespace tpu_run {
namespace {

fs::path generated_root(const std::string& name) {
  auto safe = name.substr(0, 80);
  std::replace_if(
      safe.begin(), safe.end(),
      [](unsigned char c) { return std::isalnum(c) == 0 && c != '_' && c != '-'; }, '-');
  return fs::path(kRunsFolder) /
         fmt::format("{}-{}", safe, format_utc(unix_time_s(), "%Y%m%d-%H%M%S"));
}

Plan plan_for(Config config, const LaunchRequest& request) {
  const auto variables = own_variables();
  for (const auto& name : config.secrets) {
    if (!variable(variables, name).empty() || config.env.contains(name)) continue;
    throw Error(fmt::format("the secret {} is not set", name),
                fmt::format("export {}, or remove it from \"secrets\"", name));
  }
  Secrets secrets(config, variables);
  Plan plan{.config = std::move(config),
            .secrets = std::move(secrets),
            .interruption = request.interruption,
            .not_ours = request.not_ours,
            .assignment = request.assignment};
  try {
    if (plan.reads_metrics())
      plan.counting = metrics::Reader(plan.metrics_options(), {}).counting();
  } catch (const std::invalid_argument& error) {
    throw Error(fmt::format("metrics: {}", error.what()),
                R"(for example: step (?P<step>\d+) loss (?P<loss>\S+))");
  }
  return plan;
}

std::string hash_worker(Plan& plan, const LaunchRequest& request, const Manifest* frozen) {
  const auto& config = plan.config;
  if (config.built_in())
    return sha256(config.worker == "jax" ? embedded_files().at(kWorkerFile)
                                         : kNativeWorkerRevision);
  if (request.frozen) {
    plan.source_folder = request.frozen->folder;
    plan.source = hash_files(plan.source_folder, list_tree(plan.source_folder).files);
    return sha256(format_manifest(plan.source));
  }
  // The config is in config.json; in the source, a new timeout would count as new code.
  auto paths = plan.assignment
                   ? plan.assignment->source
                   : select_source(config, {plan.root, kDefaultConfigFile,
                                            request.sources.file.value_or(kDefaultConfigFile)});
  // What the job has left in its working folder since is not a change to its source.
  if (frozen != nullptr && !config.source && !plan.assignment) {
    std::erase_if(
        paths, [&](const std::string& path) { return !frozen->contains(path) && !is_code(path); });
  }
  plan.source = hash_source(paths, plan.secrets);
  return sha256(format_manifest(plan.source));
}

void identify(Plan& plan, const LaunchRequest& request, const Manifest* frozen = nullptr,
              const InputDigests& earlier = {}) {
  if (!request.runs_elsewhere) require_runnable(plan.config);
  Manifest checked;
  if (const auto& path = request.recovery) {
    plan.recovery = read_json_object(fs::is_directory(*path) ? *path / kRecoveryFile : *path);
    // The check's own report is no change to the source.
    checked = plan.recovery.value("source", Manifest{});
    if (frozen == nullptr) frozen = &checked;
  }
  auto git = std::async(is_in_git() ? std::launch::async : std::launch::deferred, describe_git);
  auto inputs = code_outside_working_folder(plan.config);
  inputs.insert(inputs.end(), plan.config.inputs.begin(), plan.config.inputs.end());
  auto in_bucket = plan.assignment ? plan.assignment->bucket_inputs : InputDigests{};
  std::erase_if(inputs, [&](const std::string& input) { return in_bucket.contains(input); });
  plan.inputs = request.runs_elsewhere ? earlier : hash_inputs(inputs, earlier);
  plan.inputs.merge(in_bucket);
  auto data = Json::object();
  for (const auto& [name, digest] : plan.inputs)
    if (contains(plan.config.inputs, name)) data[name] = digest.sha256;
  const auto stored = plan.secrets.mask_config(plan.config);
  plan.identity = {hash_worker(plan, request, frozen),
                   sha256(canonical_json({{"command", member(stored, "command")},
                                          {"params", member(stored, "params")}})),
                   sha256(canonical_json(data))};
  plan.git = plan.assignment  ? plan.assignment->git
             : request.frozen ? request.frozen->git
                              : git.get();
  if (request.recovery) require_same_source(plan.recovery, plan.source, plan.identity, stored);
}

Plan plan_fresh(const LaunchRequest& request) {
  auto plan = plan_for(Config(request.sources.fresh_settings()), request);
  plan.root_is_generated = !request.run_dir;
  plan.root = request.run_dir.value_or(generated_root(plan.secrets.mask(plan.config.name)));
  plan.run_id = plan.assignment ? plan.assignment->run_id : random_hex(6);
  if (request.run_dir) require_unused(plan.root, plan.not_ours);
  std::optional<Manifest> frozen;
  if (request.like)
    frozen = frozen_source(Dossier(*request.like), Dossier(*request.like).stored_run(), {});
  identify(plan, request, frozen ? &*frozen : nullptr);
  return plan;
}

void continue_run(Plan& plan, const Dossier& dossier, const RunRecord& previous,
                  const LaunchRequest& request, StartOver start_over) {
  plan.root = dossier.root();
  plan.run_id = previous.run_id;
  auto audit = audit_for_resume(dossier, previous);
  std::erase_if(audit.mismatches, [&](const std::string& mismatch) {
    return contains(plan.not_ours, mismatch.substr(0, mismatch.find('/')));
  });
  plan.resumption = find_resumption(dossier, previous, audit, plan, start_over);
  const auto frozen = frozen_source(dossier, previous, audit);
  identify(plan, request, &frozen, previous.inputs);
  plan.resumption->changes =
      require_allowed_changes(dossier, previous, frozen, plan, request.allow_change);
}

Plan plan_resume(const LaunchRequest& request) {
  const auto dossier = request.run_dir ? Dossier(*request.run_dir) : newest_run();
  require_unpublished(dossier.root());
  if (dossier.lock_state().held || dossier.is_away()) refuse_busy(dossier.root());
  const auto previous = dossier.observed_run();
  require_resumable(dossier, previous);
  const auto saved = dossier.attempt_file(previous, kConfigFile);
  Settings settings;
  if (!request.sources.flags_are_complete) settings.add_file(saved);
  request.sources.apply(settings);
  restore_masked(settings, own_variables());
  if (!request.sources.file &&
      stamp_of(kDefaultConfigFile).value_or(FileStamp{}).modified_s() > previous.opened_at) {
    log_info(
        fmt::format("a resume uses the run's saved config; add --config {} to apply your edits",
                    kDefaultConfigFile));
  }
  auto plan = plan_for(Config(settings), request);
  continue_run(plan, dossier, previous, request, StartOver::never);
  if (plan.restored() != nullptr && !request.host_fetches_weights) {
    const auto& parts = plan.resumption->parts;
    if (parts.empty()) require_at_hand(plan.root, *plan.restored());
    for (std::size_t index = 0; index < parts.size(); ++index)
      require_at_hand(host_folder(plan.root, index), parts[index]);
  }
  return plan;
}

}  // namespace

void ConfigSources::apply(Settings& settings) const {
  if (file && !flags_are_complete) settings.add_file(*file);
  settings.add(flags);
  for (const auto& assignment : assignments) settings.assign(assignment);
}

Settings ConfigSources::fresh_settings() const {
  Settings settings;
  if (!file && !flags_are_complete && fs::exists(kDefaultConfigFile))
    settings.add_file(kDefaultConfigFile);
  apply(settings);
  restore_masked(settings, own_variables());
  return settings;
}

const Checkpoint* Plan::restored() const {
  return resumption && resumption->point.checkpoint ? &*resumption->point.checkpoint : nullptr;
}

std::int64_t Plan::resume_step() const { return restored() != nullptr ? restored()->step : 0; }

metrics::Options Plan::metrics_options() const {
  return {config.metrics_preset, config.metrics_pattern, resume_step()};
}

Plan plan_launch(const LaunchRequest& request) {
  if (request.resume) return plan_resume(request);
  if (!request.allow_change.empty())
    throw Error("--allow-change only applies to a resume", "add --resume, or leave it out");
  return plan_fresh(request);
}

Plan plan_retry(const Plan& last, const LaunchRequest& request) {
  const Dossier dossier(last.root);
  auto plan = plan_for(last.config, request);
  continue_run(plan, dossier, dossier.stored_run(),
               {.sources = request.sources,
                .runs_elsewhere = request.runs_elsewhere,
                .frozen = request.frozen},
               StartOver::if_nothing_was_saved);
  return plan;
}

void require_unused(const fs::path& root, const Strings& not_ours) {
  if (root.empty()) throw Error("--run-dir is empty", "name a folder, or leave the flag out");
  if (!fs::exists(root)) return;
  if (!fs::is_directory(root))
    throw Error(fmt::format("{} is not a folder", root.string()), "choose another --run-dir");
  // A launch that was killed before its first record leaves only these.
  const auto in_use = [&](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    return name != kLockFile && !is_draft(name) && !contains(not_ours, name);
  };
  if (std::none_of(fs::directory_iterator(root), fs::directory_iterator(), in_use)) return;
  if (!fs::exists(root / kRunFile)) {
    throw Error(fmt::format("{} is not empty, and is not a run's folder", root.string()),
                "choose a new or empty --run-dir");
  }
  if (probe_lock(root / kLockFile).held) refuse_busy(root);
  throw Error(fmt::format("{} already holds a run, which will not be overwritten", root.string()),
              "add --resume to continue it, or choose another --run-dir");
}

Dossier newest_run() {
  const auto runs = list_runs();
  if (runs.empty())
    throw Error("there is no run under runs/ to resume",
                "name one with --run-dir, or start one without --resume");
  log_info(fmt::format("the newest run is {}", runs.back().root().string()));
  return runs.back();
}

void refuse_busy(const fs::path& root) {
  throw Error(fmt::format("{} is in use: another launcher is running there", root.string()),
              fmt::format("follow it with `tpu-run logs -f {0}`, or end it with `tpu-run stop {0}`",
                          shell_quote(root.string())));
}

}  // namespace tpu_run
