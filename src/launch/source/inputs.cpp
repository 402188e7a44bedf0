#include "tpu_run/launch/source/inputs.hpp"

#include <set>

#include "tpu_run/dossier/manifest.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

/// Follows links: data sets are often links into a cache.
void add_files(Strings& files, const fs::path& input, const fs::path& inner,
               std::set<fs::path>& seen) {
  if (!seen.insert(fs::canonical(input / inner)).second) return;
  const auto listing = list_tree(input / inner);
  for (const auto& name : listing.files) files.push_back(inner / name);
  std::error_code dangling;
  for (const auto& name : listing.others) {
    if (fs::is_regular_file(input / inner / name, dangling)) files.push_back(inner / name);
    if (fs::is_directory(input / inner / name, dangling))
      add_files(files, input, inner / name, seen);
  }
}

InputDigest hash_input(const fs::path& input, const InputDigest& earlier) {
  if (!fs::exists(input)) {
    throw Error(fmt::format("the input {} does not exist", input.string()),
                input.string().starts_with("gs://")
                    ? "only `tpu-run cloud run` can record an input that is in a bucket"
                    : "paths are relative to the working folder");
  }
  const bool is_folder = fs::is_directory(input);
  const auto folder = is_folder ? input : input.parent_path();
  const auto files = is_folder ? list_input_folder(input) : Strings{input.filename()};
  Sha256 stamps;
  bool just_written = false;
  for (const auto& name : files) {
    const auto stamp = stamp_of(folder / name).value_or(FileStamp{});
    stamps.update(fmt::format("{} {} {} {} {}\n", name, stamp.inode, stamp.size, stamp.modified_ns,
                              stamp.changed_ns));
    just_written = just_written || stamp.may_have_changed_since(unix_time_s());
  }
  const auto stamp = stamps.finish();
  if (stamp == earlier.stamp) return earlier;
  const auto digests = hash_files(folder, files);
  return {is_folder ? sha256(format_manifest(digests)) : digests.begin()->second,
          just_written ? "" : stamp};
}

}  // namespace

Strings list_input_folder(const fs::path& folder) {
  Strings files;
  std::set<fs::path> seen;
  add_files(files, folder, "", seen);
  return files;
}

bool is_within(const fs::path& path, const Strings& inputs) {
  return std::any_of(inputs.begin(), inputs.end(), [&](const fs::path& input) {
    const auto rest = path.lexically_relative(input.lexically_normal());
    return !input.empty() && !rest.empty() && *rest.begin() != "..";
  });
}

InputDigests hash_inputs(const Strings& inputs, const InputDigests& earlier) {
  InputDigests digests;
  for (const auto& input : inputs) {
    const auto known = earlier.find(input);
    const auto path =
        input.starts_with("~/") ? variable(own_variables(), "HOME") + input.substr(1) : input;
    digests[input] = hash_input(path, known == earlier.end() ? InputDigest{} : known->second);
  }
  return digests;
}

}  // namespace tpu_run
