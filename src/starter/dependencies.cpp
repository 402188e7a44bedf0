#include "tpu_run/starter/dependencies.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "tpu_run/config/config.hpp"
#include "tpu_run/launch/python.hpp"
#include "tpu_run/launch/source/git.hpp"
#include "tpu_run/launch/source/selection.hpp"

namespace tpu_run::starter {
namespace {

constexpr const char* kGetUv =
    "command -v uv || curl -LsSf https://astral.sh/uv/install.sh | "
    "UV_UNMANAGED_INSTALL=$HOME/.local/bin sh";
constexpr const char* kUsualEnvironment = ".venv";

/// The project's virtual environment; empty if it has none.
std::string environment_folder() {
  for (const std::string folder : {kUsualEnvironment, "venv", "env"}) {
    if (stamp_of(folder + "/pyvenv.cfg") && is_executable(folder + "/bin/python")) return folder;
  }
  return "";
}

std::string local_python() {
  const auto folder = environment_folder();
  return folder.empty() ? "python3" : folder + "/bin/python";
}

bool is_locked_by_uv() { return stamp_of("uv.lock") && stamp_of("pyproject.toml"); }

/// The file that lists the project's packages; empty if none does.
std::string package_list() {
  if (is_locked_by_uv()) return "uv.lock";
  if (stamp_of("requirements.txt")) return "requirements.txt";
  const auto project = read_file_if_readable("pyproject.toml");
  return contains(project, "[project]") && contains(project, "\ndependencies") ? "pyproject.toml"
                                                                               : "";
}

struct Package {
  std::string name;
  /// What it may run on, though the script does not import that.
  Strings companions;
};

/// By the name of the import. Any other counts only if it is installed under that very name, since
/// a guessed name could be a stranger's package.
const std::map<std::string, Package>& known_packages() {
  static const std::map<std::string, Package> kPackages{
      {"PIL", {"pillow"}},
      {"absl", {"absl-py"}},
      {"cv2", {"opencv-python-headless"}},
      {"datasets", {"datasets"}},
      {"flax", {"flax", {"jax"}}},
      {"jax", {"jax"}},
      {"keras", {"keras", {"jax", "tensorflow", "torch"}}},
      {"numpy", {"numpy"}},
      {"optax", {"optax", {"jax"}}},
      {"orbax", {"orbax-checkpoint", {"jax"}}},
      {"sklearn", {"scikit-learn"}},
      {"tensorflow", {"tensorflow"}},
      {"torch", {"torch"}},
      {"torch_xla", {"torch-xla", {"torch"}}},
      {"transformers", {"transformers", {"accelerate", "torch"}}},
      {"yaml", {"pyyaml"}}};
  return kPackages;
}

std::set<std::string> imported_packages(const Script& script, const Json& installed) {
  std::set<std::string> names;
  for (const auto& import : script.imports) {
    if (const auto known = known_packages().find(import); known != known_packages().end()) {
      names.insert(known->second.name);
      for (const auto& companion : known->second.companions) {
        if (installed.contains(companion)) names.insert(companion);
      }
    } else if (const auto name = replace_all(lower(import), "_", "-");
               installed.contains(name) && name != "tpu-run") {
      names.insert(name);
    }
  }
  return names;
}

Strings pinned(const std::set<std::string>& names, const Json& installed) {
  Strings requirements;
  for (const auto& name : names) {
    // No index has a local build such as 2.9.0+cpu.
    const auto version = installed.contains(name) ? json_text(installed[name]) : "";
    requirements.push_back(version.empty() ? name
                                           : name + "==" + version.substr(0, version.find('+')));
  }
  return requirements;
}

/// uv's --python for an interpreter like the one here.
std::string version_flag(const Json& python) {
  const auto parts = split(python.value("python", ""), '.');
  if (stamp_of(".python-version") || parts.size() < 2) return "";
  return " --python " + shell_quote(parts[0] + "." + parts[1]);
}

/// For the files that pip and uv read, in a folder where git does not name the source.
Strings source_globs(const Strings& by_default) {
  Strings globs{"**/*.py"};
  std::copy_if(by_default.begin(), by_default.end(), std::back_inserter(globs),
               [](const auto& path) { return !path.ends_with(".py"); });
  for (const auto& name : list_names(".")) {
    const auto matches = [&](const char* glob) { return ::fnmatch(glob, name.c_str(), 0) == 0; };
    const bool describes_project =
        stamp_of("pyproject.toml") && (matches("README*") || matches("LICEN[CS]E*"));
    if (describes_project || matches("*requirements*") || matches("constraints*.txt") ||
        contains(Strings{"uv.lock", "uv.toml", "pyproject.toml", "setup.cfg", ".python-version"},
                 name))
      globs.push_back(name);
  }
  return globs;
}

void add_source(Draft& draft, const std::string& list) {
  Settings settings;
  settings.add(draft.values());
  const auto by_default = select_source(Config(settings), {});
  if (list.empty() || contains(by_default, list)) return;
  if (is_in_git()) {
    draft.warn(fmt::format("git ignores {}, so a host would not get it for its setup", list));
    return;
  }
  draft.set("source", source_globs(by_default),
            "What the dossier keeps and a host gets. In a git checkout, git would say.");
}

}  // namespace

Strings python_command() {
  if (is_locked_by_uv() && find_program("uv", own_variables()))
    return {"uv", "run", "--frozen", "python"};
  return {local_python()};
}

void add_dependencies(Draft& draft, const Script& script) {
  const auto python = describe_python({local_python(), own_variables()});
  const auto installed = python.value("packages", Json::object());
  const auto packages = imported_packages(script, installed);
  Strings missing;
  std::copy_if(packages.begin(), packages.end(), std::back_inserter(missing),
               [&](const auto& name) { return !installed.contains(name); });
  const auto list = package_list();
  const auto wanted = list.empty() ? shell_join(pinned(packages, installed)) : "-r " + list;
  const bool runs_by_uv = python_command().front() == "uv";
  if (!runs_by_uv && (python.empty() || !missing.empty())) {
    draft.warn(python.empty()
                   ? local_python() + " cannot be run; install Python"
                   : fmt::format("{} lacks {}; install {} before you launch", local_python(),
                                 list_briefly(missing),
                                 list.empty() ? "what is missing" : "what " + list + " names"));
  }
  if (wanted.empty() && environment_folder().empty()) return;

  const auto folder =
      runs_by_uv || environment_folder().empty() ? kUsualEnvironment : environment_folder();
  const auto install = fmt::format("uv pip install --python {} ", folder);
  Strings setup{kGetUv};
  if (is_locked_by_uv()) {
    setup.push_back((folder == kUsualEnvironment ? "" : "UV_PROJECT_ENVIRONMENT=" + folder + " ") +
                    "uv sync --frozen");
  } else {
    setup.push_back(fmt::format("uv venv --allow-existing{} {}", version_flag(python), folder));
    if (!wanted.empty()) setup.push_back(install + wanted);
  }
  const bool uses_jax = packages.contains("jax") || script.uses("flax") || script.uses("optax");
  if (uses_jax || script.uses("torch_xla")) {
    // Unless the installed version is named, uv may trade it for another to get a libtpu.
    setup.push_back(
        fmt::format("[ $TPU_RUN_PLATFORM != tpu ] || uv pip freeze --python {0} | sed -n "
                    "'s/^{1}==/{1}[tpu]==/p' | {2}-r -",
                    folder, script.uses("torch_xla") ? "torch-xla" : "jax", install));
  } else if (packages.contains("torch")) {
    draft.warn("the script imports torch but not torch_xla: for a TPU, add that to \"setup\"");
  }
  draft.set("setup", setup,
            fmt::format("Prepares an SSH host or a rented TPU, from {}. Local runs skip it.",
                        list.empty() ? "the script's imports" : list));
  add_source(draft, list);
}

}  // namespace tpu_run::starter
