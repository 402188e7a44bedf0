#include "tpu_run/launch/source/git.hpp"

#include <future>

#include "tpu_run/config/secrets.hpp"
#include "tpu_run/dossier/names.hpp"
#include "tpu_run/os/subprocess.hpp"

namespace tpu_run {
namespace {

CommandResult git(Strings arguments, const fs::path& folder = {}) {
  arguments.insert(arguments.begin(), {"git", "--no-optional-locks"});
  return run_command({.arguments = std::move(arguments), .folder = folder});
}

void add_files(std::set<std::string>& files, const fs::path& folder) {
  const auto listing = git({"ls-files", "-z", "--cached", "--others", "--exclude-standard",
                            fmt::format("--exclude={}/", kRunsFolder)},
                           folder);
  for (const auto& name : split(listing.out, '\0')) {
    const auto path = folder / name;
    if (stamp_of(path / ".git") && !fs::is_symlink(path)) {
      add_files(files, path);
    } else {
      files.insert(path);
    }
  }
}

}  // namespace

bool is_in_git() {
  for (auto folder = fs::current_path();; folder = folder.parent_path()) {
    if (stamp_of(folder / ".git")) return true;
    if (!folder.has_relative_path()) return false;
  }
}

std::set<std::string> list_git_files() {
  std::set<std::string> files;
  if (is_in_git()) add_files(files, {});
  return files;
}

Json describe_git() {
  if (!is_in_git()) return {};
  auto remote = std::async(std::launch::async, [] {
    return git({"config", "--get", "remote.origin.url"});
  });
  const auto status =
      git({"status", "--porcelain=v2", "--branch", "--untracked-files=no", "--no-ahead-behind"});
  if (!status.succeeded()) return {};
  Json state{{"commit", nullptr}, {"branch", nullptr}, {"dirty", false}, {"remote", nullptr}};
  for (const auto& line : split(status.out, '\n')) {
    const auto last_word = line.substr(line.rfind(' ') + 1);
    if (!line.starts_with('#')) state["dirty"] = true;
    if (line.starts_with("# branch.oid ") && last_word != "(initial)") state["commit"] = last_word;
    if (line.starts_with("# branch.head ") && last_word != "(detached)")
      state["branch"] = last_word;
  }
  if (const auto url = remote.get(); url.succeeded())
    state["remote"] = without_url_credentials(trim(url.out));
  return state;
}

}  // namespace tpu_run
