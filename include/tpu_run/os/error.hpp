#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>

namespace tpu_run {

/// A failure that the user can act on: one line of cause, and what to try.
class Error : public std::runtime_error {
 public:
  Error(const std::string& cause, std::string hint, int error_number = 0)
      : std::runtime_error(cause), hint_(std::move(hint)), error_number_(error_number) {}

  [[nodiscard]] const std::string& hint() const { return hint_; }
  [[nodiscard]] int error_number() const { return error_number_; }

 private:
  std::string hint_;
  int error_number_;
};

/// A failure after something was started or changed, so not a refusal.
class LateError : public Error {
 public:
  explicit LateError(const Error& error) : Error(error) {}
};

/// "cannot ACTION SUBJECT: REASON", with the hint that fits the reason.
Error os_error(const char* action, const std::string& subject, int error_number = errno);

/// Gives the standard library's exceptions a cause and a hint too.
Error as_error(const std::exception& exception);

}  // namespace tpu_run
