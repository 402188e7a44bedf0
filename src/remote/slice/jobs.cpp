#include "tpu_run/remote/slice/jobs.hpp"

#include <set>

#include "tpu_run/bucket/store.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

std::string given_folder(const Plan& plan) {
  const auto& folder = member(member(plan.config.values, "checkpoints"), "dir");
  return folder.is_null() ? "" : replace_all(json_text(folder), "{run_id}", plan.run_id);
}

/// In these layouts, all processes write one checkpoint together, or the first writes for all.
bool needs_one_folder(const Plan& plan) {
  return plan.config.layout == "orbax" || plan.config.layout == "huggingface";
}

bool shares_folder(const Plan& plan) {
  if (const auto earlier = plan.resumption ? read_slice(plan.root) : std::nullopt)
    return earlier->shared_folder;
  return needs_one_folder(plan) || !given_folder(plan).empty();
}

void require_same_size(const Plan& plan, const Placement& placement) {
  const auto earlier = read_slice(plan.root);
  const auto count = earlier ? earlier->hosts.size() : 1;
  if (count == std::max<std::size_t>(placement.size(), 1)) return;
  throw Error(
      fmt::format(
          "{} ran on {} host(s), and each goes on from its own part, so it cannot resume on {}",
          plan.root.string(), count, std::max<std::size_t>(placement.size(), 1)),
      earlier ? fmt::format("give --ssh {0} times, or --hosts {0}", count)
              : "give one --ssh, or --here");
}

void require_shared_folder(const Plan& plan, const Placement& placement) {
  const auto folder = given_folder(plan);
  if (placement.tenancy && bucket::is_address(folder)) return;
  if (folder.empty()) {
    throw Error(
        "these checkpoints need one folder that all hosts share, and each host has only its own "
        "disk",
        placement.tenancy ? "set checkpoints.dir to gs://BUCKET/checkpoints/{run_id}"
                          : "set checkpoints.dir to a path that every host has mounted");
  }
  if (!folder.starts_with('/')) {
    throw Error(
        fmt::format("checkpoints.dir must be an absolute path on the hosts, not {}", folder),
        "for a bucket, mount it on every host, or pass its address to the job and leave out "
        "checkpoints.layout");
  }
}

/// A host whose job reported nothing in the last attempt may not have gone back with the others.
bool sat_out(const fs::path& root, const Slice& slice, std::size_t index) {
  return missed_attempt(root, slice, index) ||
         stamp_of(host_folder(root, index) / kEventsFile).value_or(FileStamp{}).size == 0;
}

}  // namespace

void require_fitting_placement(const Plan& plan, const Placement& placement) {
  if (plan.resumption) require_same_size(plan, placement);
  std::set<Strings> seen;
  for (const auto& host : placement.hosts) {
    if (seen.insert(ssh_command(host, {}, Prompts::never)).second) continue;
    throw Error(fmt::format("{} is given twice", host.name()),
                "name each host once; --hosts N runs several processes on this machine");
  }
  if (placement.hosts.size() > 1 && shares_folder(plan)) require_shared_folder(plan, placement);
  if (placement.local_hosts > 0 && plan.config.platform != "cpu") {
    throw Error(fmt::format("--hosts rehearses a slice on the CPU, and the platform is {}",
                            plan.config.platform),
                "add --platform cpu, or name real hosts with --ssh");
  }
}

std::string shared_base(const Plan& plan, const Placement& placement) {
  const auto folder = placement.hosts.size() > 1 && shares_folder(plan) ? given_folder(plan) : "";
  return bucket::is_address(folder) ? "" : folder;
}

std::vector<Job> jobs_for(const Parcel& parcel, const Placement& placement) {
  const auto& plan = parcel.plan();
  auto job = parcel.job();
  job.resume = plan.resumption.has_value();
  job.not_ours = placement.kept_here;
  job.tenancy = placement.tenancy;
  if (placement.hosts.size() == 1) return {job};
  job.shares_folder = shares_folder(plan);
  job.in_slice = true;
  job.password = random_hex(16);
  job.host_count = placement.size();
  job.slice_step = plan.resume_step();
  job.not_ours.clear();
  // The slice retries as a whole; and a host that is one save ahead must still have the one before.
  job.config["retries"] = 0;
  if (plan.config.keep == 1) job.config["checkpoints"]["keep"] = 2;
  const auto slice = read_slice(plan.root);
  std::vector jobs(placement.size(), job);
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    auto& own = jobs[index];
    own.resume = job.resume && is_dossier(host_folder(plan.root, index));
    if (!own.resume) own.allow_change.clear();
    own.slice_went_back =
        own.resume && slice && (plan.resumption->went_back || sat_out(plan.root, *slice, index));
    own.follows_leader = index > 0 && shares_folder(plan);
    if (plan.resumption && !plan.resumption->parts.empty())
      own.slice_part = plan.resumption->parts.at(own.follows_leader ? 0 : index).serialize();
    // A rehearsal's interruption goes by the saves, which only the first host sees.
    if (plan.interruption && own.follows_leader) own.interruption = to_string(Interruption::none);
  }
  return jobs;
}

}  // namespace tpu_run
