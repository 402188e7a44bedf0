#pragma once

namespace tpu_run {

/// The far end of one conversation, on stdin and stdout: takes in a job unless its ticket has been
/// seen before, then reports, obeys and mirrors until the sender leaves. Returns the exit code.
int serve();

}  // namespace tpu_run
