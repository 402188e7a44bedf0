#include "tpu_run/launch/python.hpp"

#include "tpu_run/os/processes.hpp"
#include "tpu_run/os/subprocess.hpp"

namespace tpu_run {

bool is_python_name(const fs::path& program) {
  const std::string name = program.filename();
  const auto stem = name.substr(0, name.find_last_not_of("0123456789.dt") + 1);
  return stem == "python" || stem == "pypy";
}

std::optional<Python> python_of(pid_t pid) {
  const auto real = executable_of(pid);
  if (!is_python_name(real)) return std::nullopt;
  const auto arguments = arguments_of(pid);
  auto variables = variables_of(pid);
  if (arguments.empty() || variables.empty()) return std::nullopt;
  // The kernel has followed the link that leads out of a virtual environment; argv[0] has not.
  const auto called = find_program(arguments.front(), variables, working_folder_of(pid));
  std::error_code gone;
  return Python{called && fs::equivalent(*called, real, gone) ? called->lexically_normal() : real,
                std::move(variables)};
}

Json describe_python(const Python& python) {
  const auto answer = run_command(
      {.arguments =
           {python.executable, "-c",
            "import sys; print('\\0'.join(['', sys.version.split()[0]] + sys.path), end='')"},
       .variables = python.variables,
       .timeout_s = 20});
  // Before the first NUL is whatever a start-up hook printed.
  const auto fields = split(answer.out, '\0');
  if (!answer.succeeded() || fields.size() < 2) return Json::object();
  auto packages = Json::object();
  for (auto folder = fields.begin() + 2; folder != fields.end(); ++folder) {
    for (const fs::path entry : list_names(*folder)) {
      const auto parts = split(entry.stem().string(), '-');
      if (parts.size() < 2 ||
          (entry.extension() != ".dist-info" && entry.extension() != ".egg-info"))
        continue;
      packages.emplace(replace_all(replace_all(lower(parts[0]), "_", "-"), ".", "-"), parts[1]);
    }
  }
  return {{"python", fields[1]},
          {"python_executable", python.executable.string()},
          {"packages", packages}};
}

}  // namespace tpu_run
