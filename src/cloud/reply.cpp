#include "tpu_run/cloud/reply.hpp"

#include <re2/re2.h>

#include <array>

#include "tpu_run/config/secrets.hpp"

namespace tpu_run::cloud {
namespace {

constexpr int kUsageExitCode = 2;
constexpr std::size_t kMaxMessageBytes = 600;
constexpr int kAlreadyExistsCode = 6;
constexpr int kResourceExhaustedCode = 8;
/// Lack of capacity is reported under this code as well.
constexpr int kInternalCode = 13;

/// The first that matches counts. Status words are anchored, since the rest is the server's text.
constexpr std::array<std::pair<const char*, Fault>, 12> kFaults{{
    // Newer releases repeat a refusal for quota, and then print the raw reply.
    {R"(^HttpError accessing [^\n]*'status': '?429)", Fault::exhausted},
    // An organisation's policy refuses with the same status as a stale generation.
    {"HTTPError 412: Request violates constraint", Fault::rejected},
    {"^(Task .* failed: )?(FAILED_PRECONDITION: At least one of the pre-conditions|HTTPError "
     "412|GcsPreconditionFailedError)",
     Fault::stale},
    {"^(HttpError accessing|HTTPError [^4]|HTTPError 4(0[^3]|[^0])|gcloud crashed)",
     Fault::unknown},
    {R"(^NOT_FOUND:|^gs://\S* not found: 404|^The following URLs matched no objects)",
     Fault::not_found},
    {"^ALREADY_EXISTS:|The resource '[^']*' already exists", Fault::already_exists},
    {"SERVICE_DISABLED|has not been used in project", Fault::api_disabled},
    {"^UNAUTHENTICATED:|^There was a problem refreshing|^You do not currently have an active "
     "account|^Your current active account|invalid authentication credentials",
     Fault::login},
    {"^PERMISSION_DENIED:|does not have storage[.]|does not have permission|Required '[^']*' "
     "permission",
     Fault::denied},
    {"^RESOURCE_EXHAUSTED:|Quota '[^']*' exceeded|does not have enough resources",
     Fault::exhausted},
    {"^(INVALID_ARGUMENT|FAILED_PRECONDITION):|Invalid value for field|Constraint .* violated",
     Fault::rejected},
    {"The resource '[^']*' was not found", Fault::rejected},
}};

/// What follows "ERROR: (gcloud.COMMAND) ".
std::string error_text(const CommandResult& result) {
  static const RE2 kError(R"((?ms)^ERROR: (?:\(gcloud[^)]*\) )?(.*))");
  std::string text;
  return RE2::PartialMatch(result.err, kError, &text) ? text : result.last_error_line();
}

std::string as_message(std::string text) {
  static const RE2 kSpaces(R"(\s+)");
  RE2::GlobalReplace(&text, kSpaces, " ");
  return valid_utf8(without_url_credentials(trim(text)).substr(0, kMaxMessageBytes));
}

Reply failed_operation(const Json& error) {
  const auto& code = member(error, "code");
  return {.fault = code == kResourceExhaustedCode || code == kInternalCode ? Fault::exhausted
                   : code == kAlreadyExistsCode                            ? Fault::already_exists
                                                                           : Fault::rejected,
          .message = as_message(error.contains("message") ? json_text(error.at("message"))
                                                          : compact_json(error))};
}

Reply succeeded(const CommandResult& result) {
  // A TPU list drops the zones that did not answer, and only --log-http shows that it did.
  static const RE2 kUnreachable(R"("unreachable"\s*:\s*\[\s*("[^\]]*)\])");
  if (std::string zones; RE2::PartialMatch(result.err, kUnreachable, &zones))
    return {.message = as_message("the API could not reach " + zones)};
  auto json = trim(result.out).empty() ? Json() : try_parse_json(result.out);
  if (json.is_discarded()) return {.message = "gcloud printed something other than JSON"};
  return {.fault = Fault::none, .json = std::move(json), .remarks = result.err};
}

const Json& value_at(const Json& value, const char* pointer) {
  static const Json kNull;
  const Json::json_pointer place(pointer);
  return value.contains(place) ? value.at(place) : kNull;
}

}  // namespace

Error Reply::error(const std::string& action) const {
  const auto* hint =
      fault == Fault::login          ? "run `gcloud auth login`"
      : fault == Fault::no_gcloud    ? "install the Google Cloud CLI"
      : fault == Fault::api_disabled ? "enable the API that it names: `gcloud services enable API`"
      : fault == Fault::denied
          ? "check cloud.project, and ask its administrator for that permission"
      : fault == Fault::exhausted ? "try other cloud.zones, another route, or more quota"
      : fault == Fault::unknown   ? "check the network, and try again"
                                  : "`tpu-run cloud up --dry-run` shows what is requested";
  return {fmt::format("cannot {}: {}", action, message), hint};
}

Reply read_reply(const CommandResult& result) {
  if (result.succeeded()) return succeeded(result);
  const auto text = error_text(result);
  if (const auto operation = try_parse_json(text); operation.is_object())
    return failed_operation(operation);
  Reply reply{.message = as_message(text.empty() ? "gcloud ended without a word" : text),
              .outcome_is_open = contains(result.err, "request issued for")};
  if (result.returncode == kUsageExitCode) reply.fault = Fault::rejected;
  if (!result.returncode && text == "gcloud was not found") reply.fault = Fault::no_gcloud;
  if (result.returncode != 1) return reply;
  for (const auto& [pattern, fault] : kFaults) {
    if (!RE2::PartialMatch(text, pattern)) continue;
    reply.fault = fault;
    break;
  }
  return reply;
}

std::string text_at(const Json& value, const char* pointer) {
  const auto& found = value_at(value, pointer);
  return found.is_string() ? found.get<std::string>() : "";
}

Json list_at(const Json& value, const char* pointer) {
  const auto& found = value_at(value, pointer);
  return found.is_array() ? found : Json::array();
}

std::string last_part(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace tpu_run::cloud
