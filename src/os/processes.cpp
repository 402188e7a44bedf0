#include "tpu_run/os/processes.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <map>

#include "tpu_run/os/clock.hpp"

namespace tpu_run {
namespace {

// A stranger may end between two looks, and its id go to a descendant.
constexpr double kRememberS = 5;

fs::path about(pid_t pid, const char* entry) { return fmt::format("/proc/{}/{}", pid, entry); }

fs::path link_target(const fs::path& link) {
  std::error_code gone;
  return fs::read_symlink(link, gone);
}

std::optional<ProcessInfo> describe(pid_t pid) {
  const auto stat = read_file_if_readable(about(pid, "stat"));
  // The name is in parentheses, and may hold some itself.
  const auto open = stat.find('(');
  const auto close = stat.rfind(") ");
  if (close == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(stat).substr(close + 2), ' ');
  // Numbered as in proc_pid_stat(5).
  const auto field = [&](std::size_t number) {
    return number - 3 < fields.size() ? parse_integer(fields[number - 3]).value_or(0) : 0;
  };
  return ProcessInfo{pid, static_cast<pid_t>(field(4)), stat.substr(open + 1, close - open - 1),
                     field(14) + field(15), static_cast<std::uint64_t>(field(34))};
}

std::vector<pid_t> all_pids() {
  std::vector<pid_t> pids;
  for (const auto& name : list_names("/proc")) {
    if (const auto pid = parse_integer(name)) pids.push_back(static_cast<pid_t>(*pid));
  }
  return pids;
}

using ByParent = std::map<pid_t, std::vector<ProcessInfo>>;

std::vector<ProcessInfo> take_descendants(ByParent& children, pid_t ancestor) {
  auto found = std::exchange(children[ancestor], {});
  for (std::size_t i = 0; i < found.size(); ++i) {
    const auto next = std::exchange(children[found[i].pid], {});
    found.insert(found.end(), next.begin(), next.end());
  }
  return found;
}

}  // namespace

std::vector<ProcessInfo> all_processes() {
  std::vector<ProcessInfo> processes;
  for (const auto pid : all_pids()) {
    if (auto process = describe(pid)) processes.push_back(std::move(*process));
  }
  return processes;
}

std::vector<ProcessInfo> descendants_of(pid_t ancestor) { return Descendants(ancestor).look(); }

std::vector<ProcessInfo> Descendants::look() {
  if (monotonic_s() > forget_at_) {
    strangers_.clear();
    forget_at_ = monotonic_s() + kRememberS;
  }
  // A stranger's children are filed under 0, the parent of the first process.
  ByParent children;
  std::set<pid_t> strangers;
  for (const auto pid : all_pids()) {
    if (strangers_.contains(pid)) {
      strangers.insert(pid);
    } else if (auto process = pid == ancestor_ ? std::nullopt : describe(pid)) {
      children[strangers_.contains(process->parent) ? 0 : process->parent].push_back(*process);
    }
  }
  // One whose parent ended while we read is in neither tree, and is read again next time.
  for (const auto& process : take_descendants(children, 0)) strangers.insert(process.pid);
  strangers_ = std::move(strangers);
  return take_descendants(children, ancestor_);
}

Strings arguments_of(pid_t pid) {
  return split(read_file_if_readable(about(pid, "cmdline")), '\0');
}

Variables variables_of(pid_t pid) {
  return parse_variables(split(read_file_if_readable(about(pid, "environ")), '\0'));
}

fs::path executable_of(pid_t pid) { return link_target(about(pid, "exe")); }

fs::path working_folder_of(pid_t pid) { return link_target(about(pid, "cwd")); }

Strings files_held_by(pid_t pid) {
  const auto folder = about(pid, "fd");
  auto files = list_names(folder);
  for (auto& file : files) file = link_target(folder / file);
  return files;
}

void allow_most_open_files() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void signal_descendants(pid_t ancestor, int signal) {
  for (const auto& process : descendants_of(ancestor)) ::kill(process.pid, signal);
}

void abort_process(pid_t pid) {
  const rlimit none{0, 0};
  ::prlimit(pid, RLIMIT_CORE, &none, nullptr);
  ::kill(pid, SIGABRT);
}

bool is_being_written(const fs::path& path) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  // A writer that opens it during our brief lease signals us; SIGURG is ignored by default.
  ::fcntl(fd.get(), F_SETSIG, SIGURG);
  return ::fcntl(fd.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

int returncode_from(int wait_status) {
  return WIFSIGNALED(wait_status) ? -WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace tpu_run
