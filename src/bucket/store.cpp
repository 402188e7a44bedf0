#include "tpu_run/bucket/store.hpp"

#include <re2/re2.h>

#include <cctype>
#include <charconv>
#include <ctime>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/md5.hpp"
#include "tpu_run/os/pipe.hpp"

namespace tpu_run::bucket {
namespace {

constexpr std::string_view kScheme = "gs://";
constexpr double kShortestIntervalS = 0.25;
constexpr double kLongestIntervalS = 15;

std::string field(const Json& object, const char* key) {
  return member(object, key).is_null() ? "" : json_text(member(object, key));
}

/// The API ends it in "Z", and gcloud in "+00:00".
double time_from(const std::string& text) {
  std::tm parts{};
  const char* fraction = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (fraction == nullptr) return 0;
  return static_cast<double>(::timegm(&parts)) + std::strtod(fraction, nullptr);
}

}  // namespace

std::string checked_address(std::string_view text, const std::string& what) {
  static const RE2 kAddress(R"(gs://[a-z0-9]([a-z0-9._-]*[a-z0-9])?(/[^/*?#\[\]\x00-\x1f]+)*)");
  text = trim(text);
  std::string address(text.substr(0, text.find_last_not_of('/') + 1));
  if (RE2::FullMatch(address, kAddress) && !contains(address + '/', "/../") &&
      !contains(address + '/', "/./"))
    return address;
  throw Error(fmt::format("{} cannot be \"{}\"", what, text.substr(0, 120)),
              "it looks like gs://my-bucket/runs, with none of * ? # [ ]");
}

std::string bucket_of(const std::string& address) {
  return address.substr(kScheme.size(), address.find('/', kScheme.size()) - kScheme.size());
}

std::string name_of(const std::string& address) {
  const auto slash = address.find('/', kScheme.size());
  return slash == std::string::npos ? "" : address.substr(slash + 1);
}

std::string percent_encoded(std::string_view text, std::string_view plain) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool stays = std::isalnum(byte) != 0 || plain.find(c) != std::string_view::npos;
    encoded += stays ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%' && at + 2 < text.size()) {
      std::from_chars(&text[at + 1], &text[at + 1] + 2, byte, 16);
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

Object::Object(const std::string& bucket, const Json& described)
    : address(fmt::format("{}{}/{}", kScheme, bucket, field(described, "name"))),
      generation(field(described, "generation")),
      size(field(described, "size")),
      created_at(time_from(field(described, "timeCreated"))),
      crc32c(field(described, "crc32c")),
      md5(md5_from_base64(field(described, "md5Hash"))) {}

double interval_after(double age_s) {
  return std::clamp(age_s / 20, kShortestIntervalS, kLongestIntervalS);
}

void persist(double patience_s, const std::function<void()>& work,
             const std::function<void(double)>& pause) {
  for (std::optional<double> failing_since;;) {
    try {
      return work();
    } catch (const Damaged&) {
      throw;
    } catch (const Denied&) {
      throw;
    } catch (const Error&) {
      failing_since = failing_since.value_or(monotonic_s());
      if (monotonic_s() - *failing_since >= patience_s) throw;
    }
    const double seconds = interval_after(5 * (monotonic_s() - *failing_since));
    pause ? pause(seconds) : wait_readable({}, seconds);
  }
}

}  // namespace tpu_run::bucket
