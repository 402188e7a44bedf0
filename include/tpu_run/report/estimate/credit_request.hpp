#pragma once

#include "tpu_run/report/estimate/estimate.hpp"

namespace tpu_run::report {

/// What only the applicant knows. What is empty is marked to be filled in.
struct Applicant {
  std::string goal;
  std::string owner;
  std::string ends;
};

/// In Markdown.
std::string credit_request(const Estimate& estimate, const Applicant& applicant);

}  // namespace tpu_run::report
