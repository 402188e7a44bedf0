#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// A name with its numbers taken out: "epoch3-step40.pt" is "epoch#-step#.pt" and {3, 40}.
struct NumberedName {
  explicit NumberedName(std::string_view name);

  std::string shape;
  std::vector<std::int64_t> numbers;

  /// The shape up to, and without, the number at `index`.
  [[nodiscard]] std::string_view before(std::size_t index) const;
};

/// Which of the name's numbers is `step`, or with none given, is most likely a step.
std::optional<std::size_t> index_of_step(const NumberedName& name,
                                         std::optional<std::int64_t> step);
/// Whether some part of the path is named after the step, so that no other save will use it.
bool holds_step(const fs::path& path, std::int64_t step);
/// As opposed to a log, a sample or a vocabulary that a job keeps in the same folder.
bool looks_like_a_save(std::string_view name);
/// Whether the name says that the file is a draft, as "8.orbax-checkpoint-tmp" does.
bool is_temporary_name(std::string_view name);
/// The step that a layout reads from the name of a checkpoint, finished or not.
std::optional<std::int64_t> step_in_name(std::string_view layout, std::string_view name);

}  // namespace tpu_run
