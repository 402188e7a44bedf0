#pragma once

#include <vector>

#include "tpu_run/remote/parcel.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run {

/// Throws Error unless the plan can run on these hosts, and go on from its last attempt there.
void require_fitting_placement(const Plan& plan, const Placement& placement);

/// Where the first host of a slice keeps its run so that the others see it; empty if it need not.
std::string shared_base(const Plan& plan, const Placement& placement);

/// The parcel's job, as each host is to get it.
std::vector<Job> jobs_for(const Parcel& parcel, const Placement& placement);

}  // namespace tpu_run
