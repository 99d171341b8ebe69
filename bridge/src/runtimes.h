#pragma once

#include <strata/torch/extension.h>

#include <array>
#include <string>
#include <vector>

// Strata and libtorch each bring an OpenMP runtime and a oneDNN. That is safe as long as every
// library keeps to one runtime, and to the oneDNN that it was linked with.
namespace strata::bridge {

/// The paths of the process's shared libraries, after an empty one for the program.
[[nodiscard]] std::vector<std::string> loaded_libraries();

/// Throws PluginError if one of `libraries` is unsafe. `ThreadCountScope` then governs the OpenMP
/// runtimes that they use.
void admit_libraries(const std::vector<std::string>& libraries);

inline constexpr size_t most_openmp_runtimes = 8;

/// While it lasts, libtorch and every OpenMP runtime give this thread `num_threads()` threads. They
/// must agree: a kernel sizes its buffers by asking one, and opens its region in another.
class ThreadCountScope {
 public:
  ThreadCountScope();
  ~ThreadCountScope();
  ThreadCountScope(const ThreadCountScope&) = delete;
  ThreadCountScope& operator=(const ThreadCountScope&) = delete;

 private:
  size_t runtimes_;
  std::array<int, most_openmp_runtimes> counts_before_{};
};

}  // namespace strata::bridge
