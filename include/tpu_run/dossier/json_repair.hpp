#pragma once

#include <string>
#include <string_view>

namespace tpu_run {

/// What Python and printf write for JSON, made strict. Non-finite numbers become "NaN", "Infinity"
/// and "-Infinity"; invalid UTF-8 and lone surrogates become U+FFFD. Other faults stay.
std::string repair_json(std::string_view text);

}  // namespace tpu_run
