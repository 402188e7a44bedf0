#pragma once

#include <string>
#include <string_view>

namespace tpu_run {

/// Lower-case hex. Only for comparing with Cloud Storage, which offers no SHA-256.
std::string md5(std::string_view bytes);
/// The same from base64, as Cloud Storage gives it; empty if that is no MD5 digest.
std::string md5_from_base64(std::string_view text);

}  // namespace tpu_run
