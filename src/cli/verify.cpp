#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/dossier/claims.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cli {
namespace {

void print_claims(const Verification& verification) {
  std::vector<Strings> rows;
  for (const auto& [name, claim] : verification.claims) {
    rows.push_back({name, to_string(claim.status), claim.evidence});
    if (!claim.command.empty()) rows.push_back({"", "", "to prove it: " + claim.command});
  }
  print_table(rows);
  if (const auto& publication = verification.publication) {
    print_line("a published copy of " + publication->original_id);
    for (const auto& line : publication->describe()) print_line("  " + line);
  }
  if (!verification.id.empty()) print_line("id: " + verification.id);
}

int run(const Arguments& arguments) {
  auto required = arguments.choices("--require", claim_names());
  required.insert(required.begin(), "integrity");
  if (arguments.has("--key")) required.emplace_back("signature");
  const auto verification = verify_dossier(arguments.all("RUN").front(), arguments.get("--key"));
  Strings unmet;
  auto claims = Json::object();
  for (const auto& [name, claim] : verification.claims) {
    if (contains(required, name) && claim.status != Claim::Status::proven)
      unmet.push_back(fmt::format("{} is {}", name, to_string(claim.status)));
    claims[name] = {{"status", to_string(claim.status)}, {"evidence", claim.evidence}};
    if (!claim.command.empty()) claims[name]["command"] = claim.command;
  }
  arguments.json() ? print_json({{"id", verification.id.empty() ? Json() : Json(verification.id)},
                                 {"verified", unmet.empty()},
                                 {"claims", claims},
                                 {"published", verification.publication}})
                   : print_claims(verification);
  if (unmet.empty()) return kExitYes;
  log_error({"not verified: " + list_briefly(unmet, 10), ""});
  return kExitNo;
}

}  // namespace

Command verify_command() {
  return {"verify",
          "Check a dossier's files, and weigh each of its claims",
          {{"RUN", "FOLDER", "the dossier", false, true},
           {"--require", "CLAIM,...", "fail unless these are proven: " + join(claim_names(), ", "),
            true},
           {"--key", "PUBLIC.pem", "fail unless this key signed it"}},
          {"tpu-run verify runs/first",
           "tpu-run verify runs/first --require tpu,recovery --key public.pem"},
          run};
}

}  // namespace tpu_run::cli
