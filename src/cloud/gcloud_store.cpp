#include "tpu_run/cloud/gcloud_store.hpp"

#include <re2/re2.h>

namespace tpu_run::cloud {
namespace {

Strings below(const std::string& place, Strings names) {
  for (auto& name : names) name.insert(0, place + '/');
  return names;
}

}  // namespace

Reply GcloudStore::call(const Strings& words, const std::string& action, Fault expected) {
  auto reply = gcloud_.call(Strings{"storage"} + words, limits);
  if (reply.ok() || reply.fault == expected) return reply;
  const auto error = reply.error(action);
  if (reply.fault == Fault::denied || reply.fault == Fault::not_found)
    throw bucket::Denied(error.what(),
                         "check the address; you need roles/storage.objectUser there");
  if (reply.needs_the_user()) throw bucket::Denied(error.what(), error.hint());
  throw Error(error.what(), "check the network, and try again");
}

void GcloudStore::put(const fs::path& folder, const Strings& names, const std::string& address) {
  call(Strings{"cp"} + below(folder, names) + Strings{address + '/'}, "write to " + address);
}

void GcloudStore::get(const std::string& address, const Strings& names, const fs::path& folder) {
  const auto reply = call(Strings{"cp"} + below(address, names) + Strings{folder},
                          "read " + address, Fault::not_found);
  // Any other "not found" is of an object that was replaced after gcloud had listed it.
  if (!reply.ok() && !reply.message.starts_with("The following URLs matched no"))
    throw Error(reply.error("read " + address).what(), "check the address, and try again");
}

std::vector<bucket::Object> GcloudStore::list(const std::string& address) {
  std::vector<bucket::Object> objects;
  // Unless it is exhaustive, the list ends at the first empty page.
  const auto reply =
      call({"objects", "list", "--raw", "--exhaustive", address + "/**"}, "list " + address);
  for (const auto& item : list_at(reply.json, "")) {
    // With versioning, the list has those that were replaced too.
    if (!item.contains("timeDeleted")) objects.emplace_back(bucket::bucket_of(address), item);
  }
  std::erase_if(objects, [](const auto& object) { return object.is_folder(); });
  return objects;
}

void GcloudStore::remove(const std::string& address, const Strings& names) {
  call(Strings{"rm"} + below(address, names), "delete in " + address, Fault::not_found);
}

std::string GcloudStore::generation_of(const std::string& address) {
  const auto reply =
      call({"objects", "describe", "--raw", address}, "read " + address, Fault::not_found);
  return reply.ok() ? json_text(member(reply.json, "generation")) : "0";
}

std::optional<std::string> GcloudStore::replace(const std::string& address,
                                                const std::string& generation,
                                                std::string_view text) {
  const TempFolder scratch("tpu-run-index");
  write_file(scratch.path() / "index.json", text);
  const auto reply = call({"cp", scratch.path() / "index.json", address, "--print-created-message",
                           "--if-generation-match=" + generation},
                          "write " + address, Fault::stale);
  if (!reply.ok()) return std::nullopt;
  std::string made;
  if (RE2::PartialMatch(reply.remarks, R"(Created: gs://.*#(\d+))", &made)) return made;
  throw Error("gcloud did not say what it wrote to " + address, "try again");
}

}  // namespace tpu_run::cloud
