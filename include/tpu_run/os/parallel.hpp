#pragma once

#include <cstddef>
#include <functional>

namespace tpu_run {

/// The cores that this process may use.
std::size_t core_count();
/// Calls `work` for 0..count-1 on up to `threads` threads, and rethrows the first failure.
void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work);
/// This thread, and those it starts, give way to every other.
void lower_thread_priority();

}  // namespace tpu_run
