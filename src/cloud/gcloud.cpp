#include "tpu_run/cloud/gcloud.hpp"

#include <fcntl.h>

#include <algorithm>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run::cloud {
namespace {

Variables gcloud_variables() {
  auto variables = own_variables();
  // Otherwise a Compute Engine list that was refused prints [] and exits 0.
  variables["CLOUDSDK_COMPUTE_ALLOW_PARTIAL_ERROR"] = "false";
  variables["CLOUDSDK_CORE_SHOW_STRUCTURED_LOGS"] = "never";
  variables["CLOUDSDK_CORE_USER_OUTPUT_ENABLED"] = "true";
  variables["CLOUDSDK_CORE_VERBOSITY"] = "warning";
  variables["CLOUDSDK_CORE_DISABLE_FILE_LOGGING"] = "true";
  variables["CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK"] = "true";
  variables.emplace("CLOUDSDK_CORE_HTTP_TIMEOUT", "30");
  // By default a failing bucket holds one call for ten minutes, and a delete may be waiting.
  variables["CLOUDSDK_STORAGE_MAX_RETRIES"] = "2";
  return variables;
}

/// People keep tokens in metadata, and the others name accounts and people.
Json without_private_parts(Json value) {
  if (value.is_object()) {
    for (const auto* key : {"metadata", "commonInstanceMetadata", "loginProfile",
                            "billingAccountName", "bindings", "acl", "defaultObjectAcl"})
      value.erase(key);
  }
  if (value.is_structured()) {
    for (auto& item : value) item = without_private_parts(std::move(item));
  }
  return value;
}

}  // namespace

Strings Gcloud::command_line(Strings words) const {
  if (!project_.empty()) words.push_back("--project=" + project_);
  return Strings{"gcloud"} + words + Strings{"--format=json", "--quiet"};
}

Reply Gcloud::call(const Strings& words, const CallLimits& limits) {
  const double started_at = unix_time_s();
  Reply reply;
  try {
    reply = read_reply(run_command({.arguments = command_line(words),
                                    .variables = gcloud_variables(),
                                    .timeout_s = limits.timeout_s,
                                    .give_up = limits.give_up}));
  } catch (const Error& error) {
    reply.message = error.what();
  }
  if (reply.fault == Fault::unknown && limits.give_up()) reply.message = "we stopped waiting";
  record(words, reply, started_at);
  return reply;
}

void Gcloud::record_to(const fs::path& log) {
  const std::lock_guard lock(mutex_);
  const auto earlier = read_file_if_readable(log);
  if (!earlier.empty() && !earlier.ends_with('\n')) unwritten_.insert(0, "\n");
  calls_ += static_cast<std::int64_t>(split(trim(earlier), '\n').size());
  log_ = log;
  flush();
}

void Gcloud::record(const Strings& words, Reply& reply, double started_at) {
  const auto said = reply.ok() ? without_private_parts(reply.json) : Json(reply.message);
  const auto digest = sha256(compact_json(said));
  const std::lock_guard lock(mutex_);
  reply.call = ++calls_;
  Json entry{{"call", reply.call},
             {"time", started_at},
             {"seconds", unix_time_s() - started_at},
             {"command", command_line(words)},
             {"ok", reply.ok()}};
  if (auto& last = last_replies_[words]; last.first == digest) {
    entry["same_as"] = last.second;
  } else {
    entry[reply.ok() ? "reply" : "error"] = said;
    last = {digest, reply.call};
  }
  unwritten_ += compact_json(entry) + '\n';
  flush();
}

void Gcloud::flush() {
  if (log_.empty()) return;
  try {
    write_all(open_file(log_, O_WRONLY | O_CREAT | O_APPEND).get(), unwritten_, log_);
    unwritten_.clear();
  } catch (const Error&) {
    // A full disk must not stand between a VM and its delete. The next call tries again.
    return;
  }
}

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tpu_run::cloud
