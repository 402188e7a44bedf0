#include <gtest/gtest.h>

#include "tpu_run/remote/slice/rules.hpp"

namespace tpu_run {
namespace {

TEST(DecidingHost, OneThatWasStoppedBeforeItStartedIsNotTheCause) {
  const auto beside = [](Status status, const char* cause, bool was_stopped) {
    return deciding_host({std::nullopt, RunRecord{.status = status, .cause = cause}}, 1,
                         was_stopped);
  };
  EXPECT_EQ(beside(Status::failed, "job_failed", true), 1);
  EXPECT_EQ(beside(Status::stopped, "signal", true), 1);
  EXPECT_EQ(beside(Status::stopped, "slice_failed", true), 0);
  EXPECT_EQ(beside(Status::completed, "", true), 0);
  EXPECT_EQ(beside(Status::failed, "job_failed", false), 0);
}

}  // namespace
}  // namespace tpu_run
