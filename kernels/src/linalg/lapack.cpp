#include "linalg/lapack.h"

#include <strata/core/detail/deep_stack.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/detail/stack.h>
#include <strata/core/error.h>
#include <strata/kernels/parallel.h>

#include <climits>
#include <mutex>

#include "threads/team.h"

namespace strata::cpu::linalg {
namespace {

/// From this many multiplications on, one matrix is worth several threads.
constexpr double work_for_a_team = 1 << 22;

/// What makes a thread worth its start, and what a call costs however small its matrix.
constexpr double work_per_thread = 1 << 16;
constexpr double work_of_a_call = 1 << 10;

/// OpenBLAS keeps a buffer for each caller in a table of fixed size.
constexpr int most_callers = 48;

/// OpenBLAS's threaded LU holds half a MiB at each level of its recursion.
constexpr size_t team_stack_bytes = size_t{6} << 20;

/// OpenBLAS has one set of buffers for its threads, and remakes it without a lock whenever it is
/// called with another number of them. So callers that bring a team take turns.
void with_lapack_team(int threads, const std::function<void()>& calls) {
  static detail::Mutex turn;
  const std::scoped_lock lock(turn);
  const TeamScope team(threads);
  detail::with_stack_of(team_stack_bytes, calls);
}

}  // namespace

int lapack_size(int64_t size) {
  if (size > INT_MAX) {
    throw ShapeError("a matrix has {} rows or columns, but LAPACK takes at most {}", size, INT_MAX);
  }
  return static_cast<int>(size);
}

int workspace_size(double size) {
  if (size < 0 || size > INT_MAX) {
    throw ShapeError("the matrices are too large: LAPACK cannot address the workspace for them");
  }
  return std::max(static_cast<int>(size), 1);
}

void for_matrices(int64_t count, double work, const std::function<void(int64_t, int64_t)>& body) {
  if (count == 0) {
    return;
  }
  if (const int threads = num_threads(); count < threads && work >= work_for_a_team) {
    with_lapack_team(threads, [&] { body(0, count); });
    return;
  }
  const auto grain = static_cast<int64_t>(std::ceil(work_per_thread / (work + work_of_a_call)));
  const int64_t least_share = (count + most_callers - 1) / most_callers;
  parallel_for(count, std::max(grain, least_share), [&](int64_t begin, int64_t end) {
    const TeamScope alone(1);
    detail::with_large_stack([&] { body(begin, end); });
  });
}

Failures::Failures(const Tensor& matrices)
    : batch_(batch_sizes(matrices)), codes_(batch_count(matrices)) {}

void Failures::report(std::string_view problem) const {
  const auto first = std::ranges::find_if(codes_, [](int code) { return code != 0; });
  if (first != codes_.end()) {
    refuse_matrix(
        batch_, first - codes_.begin(),
        *first == not_finite ? "holds a NaN or an infinity, but must be finite" : problem);
  }
}

}  // namespace strata::cpu::linalg
