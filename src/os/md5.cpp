#include "tpu_run/os/md5.hpp"

#include <fmt/format.h>
// As for SHA-256, EVP's digests would load every algorithm.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>
#include <openssl/md5.h>

#include <array>
#include <vector>

namespace tpu_run {
namespace {

constexpr int kBase64Length = 24;
/// With room for base64's padding.
using Digest = std::array<unsigned char, MD5_DIGEST_LENGTH + 2>;

std::string as_hex(const Digest& digest) {
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + MD5_DIGEST_LENGTH, ""));
}

}  // namespace

std::string md5(std::string_view bytes) {
  MD5_CTX state;
  Digest digest{};
  MD5_Init(&state);
  MD5_Update(&state, bytes.data(), bytes.size());
  MD5_Final(digest.data(), &state);
  return as_hex(digest);
}

std::string md5_from_base64(std::string_view text) {
  const std::vector<unsigned char> letters(text.begin(), text.end());
  Digest digest{};
  const bool is_digest = letters.size() == kBase64Length &&
                         EVP_DecodeBlock(digest.data(), letters.data(), kBase64Length) > 0;
  return is_digest ? as_hex(digest) : "";
}

}  // namespace tpu_run
