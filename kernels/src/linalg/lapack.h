#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>

#include "linalg/lapack_routines.h"
#include "linalg/matrices.h"
#include "support/scratch_vector.h"

// How to call LAPACK. It meets a bad argument by printing a line or by ending the process, and some
// routines take a NaN for one. So the kernels pass no empty matrix, and give no iterative routine
// an element that is not finite.
namespace strata::cpu::linalg {

/// Throws ShapeError for a size that LAPACK's integers cannot hold.
[[nodiscard]] int lapack_size(int64_t size);

/// The same for a workspace. LAPACK's own formulas for those overflow unnoticed.
[[nodiscard]] int workspace_size(double size);

/// Calls `body(begin, end)` on ranges that cover `count` matrices, each of which takes about `work`
/// multiplications. All calls of LAPACK are made from here, with the threads and the stack for it.
void for_matrices(int64_t count, double work, const std::function<void(int64_t, int64_t)>& body);

/// What went wrong with each matrix of a batch, so that the error is about the first whichever
/// thread meets it.
class Failures {
 public:
  explicit Failures(const Tensor& matrices);

  /// Whether the `count` elements of matrix number `index` are finite. It fails if they are not.
  template <class T>
  bool admit(int64_t index, const T* x, int64_t count) {
    if (!are_finite(x, count)) {
      codes_[index] = not_finite;
    }
    return codes_[index] == 0;
  }

  void note(int64_t index, int info) { codes_[index] = info; }

  /// Throws ValueError if any has failed. `problem` is what an `info` other than 0 means.
  void report(std::string_view problem) const;

 private:
  static constexpr int not_finite = std::numeric_limits<int>::min();

  Dims batch_;
  ScratchVector<int> codes_;
};

/// The scratch memory of one routine, for any number of calls with the same sizes.
template <class T>
class Workspace {
 public:
  /// It holds matrices too, so it gets a spare column of `longer_side` elements, as they do. The
  /// rest is for a routine that does not say how many real numbers and integers it needs.
  explicit Workspace(int longer_side, double least_reals = 1, int64_t least_ints = 1)
      : reals(workspace_size(least_reals)), ints(least_ints), spare_(longer_side) {}

  /// Calls `routine(&info)`, which reads the members, and gives `info`. The first time, it has the
  /// routine say what it needs.
  template <class Routine>
  int run(const Routine& routine) {
    int info = 0;
    if (size < 0) {
      routine(&info);
      size = rounded_up(std::real(work[0]));
      real_count = std::max<int>(rounded_up(reals[0]), reals.size());
      int_count = std::max<int>(ints[0], ints.size());
      work.resize(size + spare_);
      reals.resize(real_count);
      ints.resize(int_count);
    }
    routine(&info);
    return info;
  }

  ScratchVector<T> work = ScratchVector<T>(1);
  ScratchVector<RealOf<T>> reals;
  ScratchVector<int> ints;
  // A size of -1 asks the question.
  int size = -1;
  int real_count = -1;
  int int_count = -1;

 private:
  /// The answer comes as a float, which may have rounded it down.
  static int rounded_up(RealOf<T> answer) {
    return workspace_size(1 + (answer * (1.0 + std::numeric_limits<RealOf<T>>::epsilon())));
  }

  int64_t spare_;
};

}  // namespace strata::cpu::linalg
