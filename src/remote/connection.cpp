#include "tpu_run/remote/connection.hpp"

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/limits.hpp"
#include "tpu_run/os/network.hpp"
#include "tpu_run/os/sha256.hpp"
#include "tpu_run/remote/wire/messages.hpp"

namespace tpu_run {
namespace {

constexpr const char* kOwnBinary = "/proc/self/exe";
constexpr std::string_view kAnswered = "tpu-run: answered";
constexpr std::string_view kLacksBinary = "tpu-run: none for ";
constexpr int kSshFailed = 255;
// Long enough to type a password, or to send the binary over a poor link.
constexpr double kGreetingPatienceS = 600;
constexpr double kExitPatienceS = 2;
constexpr double kTickS = 0.1;

/// One line with no single quote, backslash or "!", so that any login shell passes it on to sh.
/// Nothing is sent before the script or the binary speaks, so `head` cannot read too far.
const std::string& bootstrap_script() {
  static const auto kScript = fmt::format(
      R"sh("$@" </dev/null; echo; echo "{4}"; )sh"
      R"sh(h=${{TPU_RUN_HOME:-$HOME/.tpu-run}}; b=$h/bin/tpu-run-{0}; t=$b.$$; )sh"
      R"sh([ -s "$b" ] || {{ echo "{1}$(uname -sm)"; )sh"
      R"sh((umask 077; mkdir -p "$h/bin") && head -c {2} >"$t" && [ $(wc -c <"$t") = {2} ] && )sh"
      R"sh(chmod 700 "$t" && {{ sync "$t"; mv "$t" "$b"; }} || {{ rm -f "$t"; exit 1; }}; }}; )sh"
      R"sh(exec "$b" {3})sh",
      sha256_file(kOwnBinary).substr(0, 16), kLacksBinary, fs::file_size(kOwnBinary), kServeCommand,
      kAnswered);
  return kScript;
}

Strings far_end(const std::optional<Host>& host, Prompts prompts, const Strings& question) {
  if (!host) return {own_executable(), kServeCommand};
  Strings command{"sh", "-c", bootstrap_script(), "sh"};
  command.insert(command.end(), question.begin(), question.end());
  return ssh_command(*host, command, prompts);
}

}  // namespace

Connection::Connection(const std::optional<Host>& host, Prompts prompts, const Strings& question)
    : host_(host),
      process_(far_end(host, prompts, question)),
      channel_(process_.output(), process_.input()) {}

std::optional<std::string> Connection::next_line(double seconds) {
  auto line = channel_.receive_line(seconds);
  if (line) greeting_bytes_ += line->size() + 1;
  require_size("what its login scripts print", greeting_bytes_, kMaxGreetingBytes,
               "check that `ssh HOST true` returns by itself");
  return line;
}

CommandResult Connection::await_answer(double timeout_s, const std::function<bool()>& give_up) {
  const double deadline = monotonic_s() + timeout_s;
  std::string answer;
  try {
    while (monotonic_s() < deadline && !give_up()) {
      const auto line = next_line(kTickS);
      if (!line) continue;
      reached_ = *line == kAnswered;
      if (reached_) return {.returncode = 0, .out = answer};
      answer += *line + '\n';
    }
  } catch (const ConnectionLost&) {
    return process_.finish(kExitPatienceS);
  }
  return {.err = "ssh gave no answer in " + human_duration(timeout_s)};
}

void Connection::await_greeting(int leave_fd) {
  channel_.leave_on(leave_fd);
  while (const auto line = next_line(kGreetingPatienceS)) {
    if (line->starts_with(kLacksBinary)) send_binary(line->substr(kLacksBinary.size()));
    if (*line != kGreeting) continue;
    reached_ = true;
    return;
  }
  throw Error("it gave no answer", "check that `ssh HOST true` returns by itself");
}

void Connection::send_binary(std::string_view system) {
  reached_ = true;
  if (const auto ours = system_and_processor(); system != ours) {
    throw Error(fmt::format("it is a {} machine, and this tpu-run is built for {}",
                            system.substr(0, 60), ours),
                "launch from a machine of its kind, or build tpu-run on it and launch there");
  }
  read_range(open_regular_file(kOwnBinary).get(), 0, kToEnd,
             [&](std::string_view chunk) { channel_.send_bytes(chunk); });
}

Connection::Loss Connection::explain_loss() {
  const auto result = process_.finish(kExitPatienceS);
  // Behind a jump host, ssh's last lines say only that its helper has ended.
  const CommandResult told{
      .err = result.err.substr(
          0, std::min(result.err.rfind("kex_exchange_identification: Connection closed by remote"),
                      result.err.rfind("Connection closed by UNKNOWN")))};
  const auto said = trim(told.err).empty() ? "the connection was closed" : told.last_error_line();
  auto words = host_ ? host_->ssh_arguments : Strings{};
  words.push_back(host_ ? host_->destination : "HOST");
  const auto try_it = fmt::format("`ssh {}`", shell_join(words));
  if (contains(result.err, "IDENTIFICATION HAS CHANGED")) {
    return {
        {"its host key has changed, so it may be another machine",
         fmt::format("{} shows the new key; remove the old one only once you know why it changed",
                     try_it)},
        false};
  }
  if (contains(result.err, "Host key verification failed"))
    return {{"its host key is not known",
             fmt::format("run {} once, and check the key that it shows", try_it)},
            false,
            true};
  const int code = result.returncode.value_or(kSshFailed);
  if (host_ && (code == kSshFailed || code <= 0))
    return {{"it cannot be reached: " + said,
             fmt::format("check that {} logs in without asking anything", try_it)},
            true,
            contains(result.err, "Permission denied")};
  return {{"tpu-run cannot run there: " + said,
           "it needs room in ~/.tpu-run, on a disk that allows programs; TPU_RUN_HOME there names "
           "another folder"},
          false};
}

void Connection::close() {
  channel_.flush();
  process_.finish(kExitPatienceS);
}

}  // namespace tpu_run
