#include "tpu_run/os/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {
namespace {

std::uint64_t inode_if_file(int fd) {
  struct stat info {};
  return ::fstat(fd, &info) == 0 && S_ISREG(info.st_mode) ? info.st_ino : 0;
}

}  // namespace

bool stdout_is_terminal() { return ::isatty(STDOUT_FILENO) == 1; }

std::optional<bool> ask_yes_or_no(std::string_view question) {
  if (::isatty(STDIN_FILENO) != 1 || ::isatty(STDERR_FILENO) != 1) return std::nullopt;
  write_to_stderr(fmt::format("{} [y/N] ", question));
  std::array<char, 256> line{};
  if (::read(STDIN_FILENO, line.data(), line.size() - 1) <= 0) return false;
  return contains(Strings{"y", "yes"}, lower(trim(line.data())));
}

std::optional<std::size_t> live_terminal_width() {
  static const bool kCanRedraw =
      ::isatty(STDERR_FILENO) == 1 && variable(own_variables(), "TERM") != "dumb";
  if (!kCanRedraw) return std::nullopt;
  winsize size{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

void write_to_stderr(std::string_view bytes) {
  try {
    write_all(STDERR_FILENO, bytes, "stderr");
  } catch (const Error&) {
    return;
  }
}

bool is_own_output(const FileStamp& file) {
  static const std::array kInodes{inode_if_file(STDOUT_FILENO), inode_if_file(STDERR_FILENO)};
  return file.inode != 0 && (file.inode == kInodes[0] || file.inode == kInodes[1]);
}

void ensure_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

}  // namespace tpu_run
