#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

bool stdout_is_terminal();
/// Asks on stderr. Nothing if there is no terminal to answer from.
std::optional<bool> ask_yes_or_no(std::string_view question);
/// The width of stderr, if it is a terminal that can redraw a line.
std::optional<std::size_t> live_terminal_width();
/// A reader that has gone is no reason to fail, so errors are dropped.
void write_to_stderr(std::string_view bytes);
/// Whether our stdout or stderr is redirected to this file.
bool is_own_output(const FileStamp& file);
/// Otherwise the first file that we open could become the child's, or our own, stderr.
void ensure_standard_streams();

}  // namespace tpu_run
