#include "tpu_run/os/glob.hpp"

#include <fnmatch.h>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

bool matches_glob(const std::string& glob, const std::string& relative_path) {
  auto pattern = fs::path(replace_all(glob, "**/", "*")).lexically_normal();
  if (!pattern.has_filename()) pattern = pattern.parent_path();
  return ::fnmatch(pattern.c_str(), relative_path.c_str(), FNM_LEADING_DIR) == 0;
}

}  // namespace tpu_run
