#include "tpu_run/launch/source/selection.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "tpu_run/config/schema.hpp"
#include "tpu_run/dossier/dossier.hpp"
#include "tpu_run/launch/source/git.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/terminal.hpp"

namespace tpu_run {
namespace {

using Paths = std::set<std::string>;

bool matches_any(const std::string& name, std::initializer_list<const char*> globs) {
  return std::any_of(globs.begin(), globs.end(), [&](const char* glob) {
    return ::fnmatch(glob, name.c_str(), FNM_CASEFOLD) == 0;
  });
}

bool is_credential(const fs::path& path) {
  if (is_code(path)) return false;
  if (matches_any(
          path.filename(),
          {".env",           ".env.*",      "*.env",   ".envrc",    "*.pem",      "*.key",
           "*.p12",          "*.pfx",       "*.jks",   "id_rsa*",   "id_dsa*",    "id_ecdsa*",
           "id_ed25519*",    ".netrc",      ".pypirc", ".npmrc",    ".boto",      "*credentials*",
           "client_secret*", "kaggle.json", "token",   "token.txt", "token.json", "secrets.*"})) {
    return true;
  }
  // A service account's key file can have any name.
  std::string start;
  read_range(open_regular_file(path).get(), 0, 4096,
             [&](std::string_view chunk) { start = chunk; });
  return contains(start, "PRIVATE KEY-----") && contains(start, "-----BEGIN") &&
         path.extension() != ".md";
}

class Filter {
 public:
  Filter(const Config& config, std::vector<fs::path> left_out) {
    left_out.insert(left_out.end(), config.inputs.begin(), config.inputs.end());
    for (const auto& path : left_out)
      left_out_.insert(
          fs::weakly_canonical(fs::absolute(path) / ".").lexically_relative(fs::current_path()) /
          "");
  }

  bool skips_folder(const fs::path& folder) {
    if (folder.empty()) return false;
    if (const auto known = folders_.find(folder); known != folders_.end()) return known->second;
    return folders_[folder] = skips_folder(folder.parent_path()) ||
                              left_out_.contains(folder / "") || is_tool_folder(folder);
  }

  bool skips_file(const fs::path& path) {
    std::error_code gone;
    return skips_folder(path.parent_path()) || left_out_.contains(path / "") ||
           !fs::is_regular_file(path, gone) ||
           is_own_output(stamp_of(path).value_or(FileStamp{})) || is_credential(path);
  }

 private:
  Paths left_out_;
  std::map<std::string, bool> folders_;
};

std::optional<fs::path> inside_working_folder(const fs::path& path) {
  const auto absolute = (fs::current_path() / path).lexically_normal();
  if (!is_below(absolute, fs::current_path())) return std::nullopt;
  return absolute.lexically_relative(fs::current_path());
}

/// `parts` is what remains of a glob. "**" is any number of folders; a folder stands for all in it.
void add_matches(Paths& paths, const fs::path& at, std::span<const std::string> parts,
                 Filter& filter) {
  const bool is_folder = at.empty() || fs::is_directory(fs::symlink_status(at));
  if (!is_folder && parts.empty()) paths.insert(at);
  if (!is_folder || filter.skips_folder(at)) return;
  const bool any_depth = parts.empty() || parts.front() == "**";
  if (any_depth && !parts.empty()) add_matches(paths, at, parts.subspan(1), filter);
  for (const auto& name : list_names(at.empty() ? "." : at)) {
    if (any_depth) {
      add_matches(paths, at / name, parts, filter);
    } else if (::fnmatch(parts.front().c_str(), name.c_str(), 0) == 0) {
      add_matches(paths, at / name, parts.subspan(1), filter);
    }
  }
}

Paths matching_globs(const Strings& globs, Filter& filter) {
  Paths paths;
  for (const auto& glob : globs) {
    Paths matched;
    const auto inside =
        fs::path(glob).lexically_normal() == "." ? fs::path() : inside_working_folder(glob);
    if (inside) add_matches(matched, "", split(inside->string(), '/'), filter);
    if (matched.empty()) {
      throw Error(fmt::format("source: \"{}\" matches no file inside the working folder", glob),
                  "correct the glob, or run from the project's folder");
    }
    paths.merge(matched);
  }
  return paths;
}

void add_python_beside(Paths& paths, const fs::path& folder, Filter& filter) {
  for (const auto& name : list_names(folder.empty() ? "." : folder)) {
    const auto path = folder / name;
    if (path.extension() == ".py") paths.insert(path);
    if (stamp_of(path / "__init__.py") && !fs::is_symlink(path) && !filter.skips_folder(path))
      add_python_beside(paths, path, filter);
  }
}

/// Also those in `--flag=FILE`, `-m package.module` and a line for a shell.
Paths file_arguments(const Strings& command) {
  Strings words = command;
  for (const auto& argument : command) {
    auto spaced = argument;
    std::replace_if(
        spaced.begin(), spaced.end(), [](char c) { return c == '=' || c == ';' || c == '\n'; },
        ' ');
    if (spaced.find(' ') == std::string::npos) continue;
    // In a line for a shell, any other file is as likely to be one that the job writes.
    for (auto& word : split(spaced, ' ')) {
      if (argument.starts_with('-') || is_code(word)) words.push_back(std::move(word));
    }
  }
  if (const auto flag = std::find(command.begin(), command.end(), "-m"); command.end() - flag > 1) {
    const auto module = replace_all(*(flag + 1), ".", "/");
    words.insert(words.end(), {module + ".py", module + "/__main__.py",
                               module.substr(0, module.find('/')) + "/__init__.py"});
  }
  Paths paths;
  std::error_code unusable;
  for (const auto& word : words) {
    const auto path = inside_working_folder(word);
    if (path && fs::is_regular_file(*path, unusable)) paths.insert(*path);
  }
  return paths;
}

Paths default_source(const Config& config, Filter& filter) {
  auto paths = list_git_files();
  // A job may append to these, and that must not stand in the way of its own retry.
  std::erase_if(paths, [](const fs::path& path) {
    return matches_any(path.filename(), {"*.log", "*.out", "*.err"});
  });
  // An upgrade renews it, which changes nothing in the job.
  paths.erase(kSchemaFile);
  for (const auto& argument : file_arguments(config.command)) {
    if (paths.contains(argument) || filter.skips_file(argument) ||
        (!paths.empty() && !is_code(argument) && is_in_git()))
      continue;
    paths.insert(argument);
    add_python_beside(paths, fs::path(argument).parent_path(), filter);
  }
  return paths;
}

}  // namespace

bool is_tool_folder(const fs::path& folder) {
  return is_dossier(folder) || stamp_of(folder / "pyvenv.cfg") || stamp_of(folder / "conda-meta") ||
         matches_any(folder.filename(),
                     {".git", ".ssh", ".aws", ".gnupg", "__pycache__", "node_modules"});
}

Strings code_outside_working_folder(const Config& config) {
  Strings outside;
  std::error_code unusable;
  std::copy_if(config.command.begin(), config.command.end(), std::back_inserter(outside),
               [&](const auto& word) {
                 return is_code(word) && !inside_working_folder(word) &&
                        fs::is_regular_file(word, unusable);
               });
  return outside;
}

Strings select_source(const Config& config, const std::vector<fs::path>& left_out) {
  Filter filter(config, left_out);
  Strings selected;
  for (const auto& path :
       config.source ? matching_globs(*config.source, filter) : default_source(config, filter)) {
    if (!filter.skips_file(path)) selected.push_back(path);
  }
  return selected;
}

}  // namespace tpu_run
