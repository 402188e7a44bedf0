#include "tpu_run/os/processes.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/subprocess.hpp"

namespace tpu_run {
namespace {

TEST(Descendants, LaterLooksFindWhatWasStartedSince) {
  Descendants descendants(::getpid());
  const auto names = [&] {
    Strings found;
    for (const auto& process : descendants.look()) found.push_back(process.name);
    return found;
  };
  EXPECT_THAT(names(), testing::IsEmpty());
  PipedProcess shell({"sh", "-c", "read -r line; cat; true"});
  EXPECT_THAT(names(), testing::SizeIs(1));
  write_all(shell.input(), "go\n", "its input");
  EXPECT_TRUE(wait_until([&] { return names() == Strings{"sh", "cat"}; }, 4));
  shell.finish(60);
  EXPECT_THAT(names(), testing::IsEmpty());
}

}  // namespace
}  // namespace tpu_run
