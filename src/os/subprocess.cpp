#include "tpu_run/os/subprocess.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

// Boost.Process 1.81 needs these two first when it uses std::filesystem.
#include <boost/optional.hpp>
#include <boost/type_traits.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/process/v2/process.hpp>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/pipe.hpp"
#include "tpu_run/os/processes.hpp"
#include "tpu_run/os/signals.hpp"

namespace tpu_run {
namespace {

namespace bp = boost::process::v2;

/// Runs in the child, between fork and exec.
struct ChildSetup {
  int out;
  int err;
  const fs::path& folder;
  std::vector<char*> environment;

  template <class Launcher>
  boost::system::error_code on_exec_setup(Launcher& launcher,
                                          const bp::filesystem::path& /*program*/,
                                          const char* const*& /*arguments*/) const {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    restore_default_signals();
    launcher.env = environment.data();
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(out, STDOUT_FILENO);
    ::dup2(err, STDERR_FILENO);
    if (folder.empty() || ::chdir(folder.c_str()) == 0) return {};
    return {errno, boost::system::system_category()};
  }

  // The library would call exit(), and so run our destructors in the child.
  template <class Launcher>
  void on_exec_error(Launcher& /*launcher*/, const bp::filesystem::path& /*program*/,
                     const char* const*& /*arguments*/,
                     const boost::system::error_code& /*error*/) const {
    ::_exit(127);
  }
};

/// False if time ran out first.
bool collect(Pipe& out, Pipe& err, CommandResult& result, double deadline) {
  std::vector<char> buffer(64U << 10U);
  while (out.reader || err.reader) {
    if (monotonic_s() >= deadline) return false;
    wait_readable({out.reader.get(), err.reader.get()}, deadline - monotonic_s());
    result.out += out.read(buffer);
    result.err += err.read(buffer);
  }
  return true;
}

}  // namespace

std::string CommandResult::last_error_line() const {
  const auto text = trim(err);
  return std::string(text.substr(text.rfind('\n') + 1));
}

CommandResult run_command(const Command& command) {
  const auto variables = command.variables ? *command.variables : own_variables();
  const auto& name = command.arguments.front();
  const auto program = find_program(name, variables);
  if (!program) return {.err = fmt::format("{} was not found", name)};
  auto out = Pipe::unnamed();
  auto err = Pipe::unnamed();
  CommandResult result;
  try {
    boost::asio::io_context context;
    const Strings arguments(command.arguments.begin() + 1, command.arguments.end());
    auto assignments = as_assignments(variables);
    bp::process child(
        context, program->string(), arguments,
        ChildSetup{out.writer.get(), err.writer.get(), command.folder, c_strings(assignments)});
    out.writer.close();
    err.writer.close();
    if (collect(out, err, result, monotonic_s() + command.timeout_s)) {
      child.wait();
      result.returncode = returncode_from(child.native_exit_code());
    } else {
      ::kill(child.id(), SIGKILL);
      child.wait();
      result.err = fmt::format("{} gave no answer in {}", name, human_duration(command.timeout_s));
    }
  } catch (const boost::system::system_error& error) {
    result.err = fmt::format("cannot run {}: {}", name, error.code().message());
  }
  return result;
}

}  // namespace tpu_run
