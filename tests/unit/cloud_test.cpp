#include <gtest/gtest.h>

#include "tpu_run/cloud/guard.hpp"
#include "tpu_run/cloud/teardown.hpp"

namespace tpu_run::cloud {
namespace {

Reply failure(const std::string& text) {
  return read_reply({1, "[]", "ERROR: (gcloud.compute.tpus.tpu-vm.describe) " + text + "\n"});
}

TEST(Reply, OnlyTheStatusWordMeansNotFound) {
  EXPECT_EQ(failure("NOT_FOUND: Resource 'x' was not found").fault, Fault::not_found);
  EXPECT_EQ(failure("PERMISSION_DENIED: NOT_FOUND: perhaps").fault, Fault::denied);
  EXPECT_EQ(failure("HTTPError 404: NOT_FOUND: says a proxy").fault, Fault::unknown);
  EXPECT_EQ(failure("HttpError accessing <url>: The resource 'x' already exists").fault,
            Fault::unknown);
  EXPECT_EQ(read_reply({-9, "", "ERROR: NOT_FOUND: cut short"}).fault, Fault::unknown);
}

TEST(Reply, TellsALostRaceForAnObjectFromAFailure) {
  EXPECT_EQ(failure("HTTPError 412: At least one of the pre-conditions you specified did not hold.")
                .fault,
            Fault::stale);
  EXPECT_EQ(failure("HTTPError 403: a@b.c does not have storage.objects.create access").fault,
            Fault::denied);
  EXPECT_EQ(failure("HTTPError 503: Service Unavailable").fault, Fault::unknown);
}

TEST(Reply, SuccessNeedsJson) {
  EXPECT_TRUE(read_reply({0, "[]", "WARNING: some filter keys were not present"}).ok());
  EXPECT_EQ(read_reply({0, "Listed 0 items.", ""}).fault, Fault::unknown);
}

TEST(Teardown, NotFoundIsAbsentOnlyOnceTheRequestHasSettled) {
  const Look not_found{.sighting = Sighting::not_found, .calls = {7}};
  Resource node{.kind = "node", .settles_at = 100};
  record_look(node, not_found, 99);
  EXPECT_EQ(next_step(node, kind_named("node"), 100), Step::ask_again);
  record_look(node, not_found, 100);
  EXPECT_EQ(next_step(node, kind_named("node"), 100), Step::done);
  EXPECT_EQ(node.proof, not_found.calls);
}

TEST(Teardown, DeletesBlindOnlyWhatWasSeenToBeOurs) {
  Resource node{.kind = "node"};
  record_look(node, {}, 1);
  EXPECT_EQ(next_step(node, kind_named("node"), 100), Step::ask_again);
  record_look(node, {.sighting = Sighting::present}, 2);
  record_look(node, {}, 3);
  EXPECT_EQ(next_step(node, kind_named("node"), 100), Step::remove);
}

TEST(Ledger, AnEmptyOneProvesNothing) { EXPECT_FALSE(judge_cleanup({}).is_proven()); }

TEST(Ledger, PaidTimeEndsWithTheLifetimeIfTheMachineWasNotSeenLater) {
  Lease lease{
      .ends_at = 1000, .paid_from = 100, .resources = {{.seen_at = 200, .absent_at = 9000}}};
  EXPECT_EQ(lease.paid_s(9999), 900);
  lease.paid_until = 400;
  EXPECT_EQ(lease.paid_s(9999), 300);
  lease.billing_at = 8990;
  EXPECT_EQ(lease.paid_s(9999), 8890);
}

TEST(Guard, HasReportedOnlyWithAStatusAndADeadline) {
  EXPECT_FALSE(read_guard_report("guard  1700000000\n"));
  EXPECT_EQ(read_guard_report("a banner\nguard 404 1100 1000\n").value().inability, "");
  EXPECT_NE(read_guard_report("guard 000 1100 1000\n").value().inability, "");
}

}  // namespace
}  // namespace tpu_run::cloud
