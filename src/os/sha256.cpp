#include "tpu_run/os/sha256.hpp"

// EVP's first use loads every algorithm, which costs more than the rest of a short launch.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/parallel.hpp"

namespace tpu_run {
namespace {

constexpr std::uint64_t kBytesWorthThreads = 1U << 20U;

template <class Bytes>
std::string to_hex(const Bytes& bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  text.reserve(2 * bytes.size());
  for (const unsigned char byte : bytes) {
    text += kDigits[byte >> 4U];
    text += kDigits[byte & 15U];
  }
  return text;
}

}  // namespace

Sha256::Sha256() : state_(std::make_unique<SHA256_CTX>()) { SHA256_Init(state_.get()); }

Sha256::~Sha256() = default;

void Sha256::update(std::string_view bytes) {
  SHA256_Update(state_.get(), bytes.data(), bytes.size());
}

std::string Sha256::finish() {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Final(digest.data(), state_.get());
  return to_hex(digest);
}

std::string sha256(std::string_view bytes) {
  Sha256 hash;
  hash.update(bytes);
  return hash.finish();
}

std::string sha256_file(const fs::path& path) {
  Sha256 hash;
  read_range(open_regular_file(path).get(), 0, kToEnd,
             [&](std::string_view chunk) { hash.update(chunk); });
  return hash.finish();
}

std::vector<std::string> sha256_files(const fs::path& root,
                                      const std::vector<std::string>& relative_paths) {
  // The largest go first, so that no core is left with a long one at the end.
  std::vector<std::pair<std::uint64_t, std::size_t>> by_size;
  std::uint64_t total = 0;
  for (const auto& path : relative_paths) {
    const auto size = stamp_of(root / path).value_or(FileStamp{}).size;
    by_size.emplace_back(size, by_size.size());
    total += size + 4096;
  }
  std::sort(by_size.rbegin(), by_size.rend());
  std::vector<std::string> digests(relative_paths.size());
  parallel_for(by_size.size(), total < kBytesWorthThreads ? 1 : core_count(),
               [&](std::size_t rank) {
                 const auto index = by_size[rank].second;
                 digests[index] = sha256_file(root / relative_paths[index]);
               });
  return digests;
}

std::string random_hex(std::size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (::getentropy(random.data(), bytes) != 0) throw os_error("read", "random bytes");
  return to_hex(random);
}

}  // namespace tpu_run
