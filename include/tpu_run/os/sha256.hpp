#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tpu_run/os/file.hpp"

struct SHA256state_st;

namespace tpu_run {

class Sha256 {
 public:
  Sha256();
  Sha256(const Sha256&) = delete;
  Sha256& operator=(const Sha256&) = delete;
  ~Sha256();

  void update(std::string_view bytes);
  /// Lower-case hex. Call once.
  std::string finish();

 private:
  std::unique_ptr<SHA256state_st> state_;
};

std::string sha256(std::string_view bytes);
std::string sha256_file(const fs::path& path);
/// On every core; the digests come in the order of the paths.
std::vector<std::string> sha256_files(const fs::path& root,
                                      const std::vector<std::string>& relative_paths);

std::string random_hex(std::size_t bytes);

}  // namespace tpu_run
