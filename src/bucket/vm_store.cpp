#include "tpu_run/bucket/vm_store.hpp"

#include <algorithm>
#include <array>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/md5.hpp"
#include "tpu_run/os/pipe.hpp"
#include "tpu_run/os/subprocess.hpp"

namespace tpu_run::bucket {
namespace {

/// The metadata server gives no token with less than four minutes left.
constexpr double kTokenLastsS = 120;
constexpr double kLongestCallS = 1800;
constexpr const char* kOnlyTheFirst = "&maxResults=1";
constexpr const char* kPage = "&pageToken=";
constexpr const char* kCutShort = "cut short";
/// The waits before a request is sent again.
constexpr std::array kBackoffS{0.1, 0.3, 1.0};

// The token goes by a variable and a pipe, since every user can read a process's arguments.
constexpr const char* kCurl =
    R"(printf 'Authorization: Bearer %s\n' "$TPU_RUN_TOKEN" | curl --disable --header @- "$@")";

std::string variable_or(const char* name, const char* fallback) {
  const auto value = variable(own_variables(), name);
  return value.empty() ? fallback : value;
}

std::string setting(const char* name, const std::string& value) {
  return fmt::format("{} = \"{}\"\n", name,
                     replace_all(replace_all(value, "\\", "\\\\"), "\"", "\\\""));
}

[[noreturn]] void refuse(const std::string& address, const std::string& status, const Json& reply) {
  const auto& message = member(member(reply, "error"), "message");
  const auto cause = fmt::format("{} answered the VM with HTTP {}{}", address, status,
                                 message.is_string() ? ": " + json_text(message) : "");
  if (status == "403" || status == "404")
    throw Denied(cause,
                 "give the VM's service account (cloud.service_account) the role "
                 "roles/storage.objectUser on that bucket");
  if (status == "400" || status == "412")
    throw Denied(cause, "use a bucket whose settings allow that; Requester Pays does not");
  throw Error(cause, "try again later");
}

bool may_pass(const std::string& status) {
  return status == "408" || status == "429" || status.starts_with('5');
}

}  // namespace

VmStore::VmStore() : api_(variable_or("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com")) {}

const std::string& VmStore::token() {
  if (!token_.empty() && unix_time_s() - token_read_at_ < kTokenLastsS) return token_;
  const auto result = run_command(
      {{"curl", "--disable", "--silent", "--show-error", "--fail", "--noproxy", "*", "--header",
        "Metadata-Flavor: Google",
        fmt::format("http://{}/computeMetadata/v1/instance/service-accounts/default/token",
                    variable_or("GCE_METADATA_HOST", "metadata.google.internal"))}});
  const auto token = member(try_parse_json(result.out), "access_token");
  if (!token.is_string())
    throw Error("the VM got no token for its service account: " + result.last_error_line(),
                "it needs a service account, and curl");
  token_read_at_ = unix_time_s();
  return token_ = token;
}

std::string VmStore::object_url(const std::string& address, const char* service) const {
  return fmt::format("{}{}/storage/v1/b/{}/o/{}", api_, service, bucket_of(address),
                     percent_encoded(name_of(address)));
}

std::string VmStore::send(const char* method, std::vector<Transfer>& transfers) {
  const TempFolder scratch("tpu-run-curl");
  std::string config;
  for (const auto& transfer : transfers) {
    if (transfer.is_answered()) continue;
    if (!transfer.upload.empty()) config += setting("upload-file", transfer.upload);
    config += setting("url", transfer.url) + setting("output", transfer.reply);
  }
  write_file(scratch.path() / "config", config);
  auto variables = own_variables();
  variables["TPU_RUN_TOKEN"] = token();
  const auto result = run_command({.arguments = {"sh",
                                                 "-c",
                                                 kCurl,
                                                 "sh",
                                                 "--config",
                                                 scratch.path() / "config",
                                                 "--request",
                                                 method,
                                                 "--header",
                                                 "Expect:",
                                                 "--header",
                                                 "Content-Type: application/octet-stream",
                                                 "--globoff",
                                                 "--http1.1",
                                                 "--parallel",
                                                 "--parallel-immediate",
                                                 "--parallel-max",
                                                 "16",
                                                 "--no-progress-meter",
                                                 "--connect-timeout",
                                                 "15",
                                                 "--speed-limit",
                                                 "1",
                                                 "--speed-time",
                                                 "60",
                                                 "--write-out",
                                                 "%{http_code} %{filename_effective}\\n"},
                                   .variables = variables,
                                   .timeout_s = kLongestCallS});
  std::map<fs::path, std::string> statuses;
  for (const auto& line : split(trim(result.out), '\n'))
    statuses[line.substr(line.find(' ') + 1)] = line.substr(0, line.find(' '));
  // An older curl does not say which reply was cut short, so none of them counts.
  const bool were_whole = result.succeeded() && result.err.empty();
  for (auto& transfer : transfers) {
    if (transfer.is_answered()) continue;
    const auto& status = statuses[transfer.reply];
    transfer.status = status == "000" ? "" : were_whole || status.empty() ? status : kCutShort;
  }
  return result.last_error_line();
}

bool VmStore::Transfer::is_answered() const {
  return !status.empty() && status != kCutShort && !may_pass(status);
}

void VmStore::run(const char* method, const std::string& address,
                  std::vector<Transfer>& transfers) {
  if (transfers.empty()) return;
  auto trouble = send(method, transfers);
  // Only this batch is repeated, not the long download that it is part of. A dead network is not
  // waited for.
  for (const double seconds : kBackoffS) {
    if (std::ranges::all_of(transfers, &Transfer::is_answered) ||
        std::ranges::all_of(transfers, &std::string::empty, &Transfer::status))
      break;
    wait_readable({}, seconds);
    trouble = send(method, transfers);
  }
  for (const auto& transfer : transfers) {
    if (transfer.status.empty() || transfer.status == kCutShort)
      throw Error(fmt::format("the VM cannot reach {}: {}", address, trouble),
                  "it needs an external address, or Private Google Access on its subnet");
    if (transfer.status == "401") token_.clear();
    if (!transfer.was_found() && transfer.status != "404")
      refuse(address, transfer.status, try_read_json(transfer.reply));
  }
}

void VmStore::put(const fs::path& folder, const Strings& names, const std::string& address) {
  const TempFolder replies("tpu-run-replies");
  std::vector<Transfer> transfers;
  for (const auto& name : names) {
    transfers.push_back({fmt::format("{}/upload/storage/v1/b/{}/o?uploadType=media&name={}", api_,
                                     bucket_of(address),
                                     percent_encoded(name_of(fmt::format("{}/{}", address, name)))),
                         folder / name, replies.path() / name});
  }
  run("POST", address, transfers);
  for (const auto& transfer : transfers) {
    const auto reply = try_read_json(transfer.reply);
    if (!transfer.was_found()) refuse(address, "404", reply);
    // A piece is named by its digest, which spares reading it again.
    const auto digest = Object(bucket_of(address), reply).md5;
    if (digest.empty() || (!transfer.upload.filename().string().starts_with(digest) &&
                           digest != md5(read_file(transfer.upload))))
      throw Error(fmt::format("an upload to {} did not arrive as it was sent", address),
                  "try again later");
  }
}

void VmStore::get(const std::string& address, const Strings& names, const fs::path& folder) {
  std::vector<Transfer> transfers;
  for (const auto& name : names)
    transfers.push_back(
        {object_url(fmt::format("{}/{}", address, name), "/download") + "?alt=media", "",
         folder / name});
  run("GET", address, transfers);
  for (const auto& transfer : transfers) {
    if (!transfer.was_found()) fs::remove(transfer.reply);
  }
}

std::vector<Object> VmStore::list(const std::string& address) {
  const TempFolder replies("tpu-run-replies");
  const auto bucket = bucket_of(address);
  const auto name = name_of(address);
  // Without its slash, a folder's name is also the prefix of its siblings, which may be vast.
  // Of those, only the first in order can be the object itself.
  std::vector<std::string> queries{percent_encoded(name.empty() ? "" : name + '/')};
  if (!name.empty()) queries.insert(queries.begin(), percent_encoded(name) + kOnlyTheFirst);
  std::map<std::string, Object> objects;
  while (!queries.empty()) {
    std::vector<Transfer> pages;
    for (const auto& query : queries)
      pages.push_back({fmt::format("{}/storage/v1/b/{}/o?prefix={}", api_, bucket, query), "",
                       replies.path() / std::to_string(pages.size())});
    run("GET", address, pages);
    const auto asked = std::exchange(queries, {});
    for (std::size_t index = 0; index < pages.size(); ++index) {
      const auto reply = try_read_json(pages[index].reply);
      if (!pages[index].was_found()) refuse(address, "404", reply);
      if (!reply.is_object()) refuse(address, "200, and no list", reply);
      for (const auto& item : member(reply, "items")) {
        const Object object(bucket, item);
        if (!object.is_folder() && (object.address + '/').starts_with(address + '/'))
          objects.emplace(object.address, object);
      }
      const auto query = asked[index].substr(0, asked[index].find(kPage));
      const auto& next = member(reply, "nextPageToken");
      if (next.is_string() && (!query.ends_with(kOnlyTheFirst) || member(reply, "items").empty()))
        queries.push_back(query + kPage + percent_encoded(json_text(next)));
    }
  }
  std::vector<Object> sorted;
  sorted.reserve(objects.size());
  for (auto& [key, object] : objects) sorted.push_back(std::move(object));
  return sorted;
}

void VmStore::remove(const std::string& address, const Strings& names) {
  const TempFolder replies("tpu-run-replies");
  std::vector<Transfer> transfers;
  for (const auto& name : names)
    transfers.push_back(
        {object_url(fmt::format("{}/{}", address, name)), "", replies.path() / name});
  run("DELETE", address, transfers);
}

}  // namespace tpu_run::bucket
