// A row of a small matrix is too short for a vector, so each lane of a vector works on a matrix of
// its own. Where the matrices would branch apart, as in choosing a pivot, the lanes select.
#include "linalg/small_matrices.h"

#include <strata/kernels/parallel.h>

#include <algorithm>
#include <array>
#include <functional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linalg/small_matrices.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "linalg/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::cpu::linalg::HWY_NAMESPACE {
namespace {

/// The algorithms, on one group at a time. Positions are held as floats, so that one mask selects
/// among them and among elements.
template <class T>
class SmallSolver {
 public:
  using Value = Lanes<T>::Value;
  using Real = Lanes<T>::Real;

  SmallSolver(int64_t rows, int64_t columns)
      : m_(static_cast<int>(rows)), n_(static_cast<int>(columns)) {}

  /// Writes `numbers` to `to[stride * index]` for the index of each matrix.
  static void store_integers(Real numbers, const Group& group, int* to, int64_t stride = 1) {
    if constexpr (is_complex_number<T>) {
      to[stride * group.first] = static_cast<int>(numbers);
    } else {
      for (int lane = 0; lane < Lanes<T>::count; ++lane) {
        to[stride * group.index(lane)] = static_cast<int>(numbers[lane]);
      }
    }
  }

  /// Gives false, and keeps what it has made of them, if these are the matrices that it last
  /// loaded.
  bool load(const LaneMatrices<T>& from) {
    if (std::ranges::equal(from.starts(), loaded_, std::equal_to())) {
      return false;
    }
    loaded_ = from.starts();
    for (int i = 0; i < m_; ++i) {
      for (int j = 0; j < n_; ++j) {
        a_[i][j] = from.load(i, j);
      }
    }
    return true;
  }

  void store(const LaneMatrices<T>& to) const {
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < m_; ++i) {
        to.store(i, j, a_[i][j]);
      }
    }
  }

  void store_pivots(const Group& group, int* to) const {
    for (int k = 0; k < std::min(m_, n_); ++k) {
      store_integers(pivots_[k] + 1, group, to + k, std::min(m_, n_));
    }
  }

  /// Gives `info`. A matrix that fails keeps its later columns as they were.
  Real cholesky(const LaneMatrices<T>& from, const LaneMatrices<T>& to) {
    Real info{};
    for (int j = 0; j < n_; ++j) {
      const Real given = real_part(from.load(j, j));
      Real square = given;
      for (int k = 0; k < j; ++k) {
        square -= real_part(a_[j][k] * conjugate(a_[j][k]));
        to.store(k, j, Value{});
      }
      const auto was_sound = info == 0;
      info = was_sound ? (square > 0 ? info : splat(j + 1)) : info;
      const auto is_sound = info == 0;
      const Real root = square_root(is_sound ? square : splat(1));
      to.store(j, j, is_sound ? root : was_sound ? square : given);
      for (int i = j + 1; i < n_; ++i) {
        const Value element = from.load(i, j);
        Value rest = element;
        for (int k = 0; k < j; ++k) {
          rest -= a_[i][k] * conjugate(a_[j][k]);
        }
        a_[i][j] = rest / root;
        to.store(i, j, is_sound ? a_[i][j] : element);
      }
    }
    return info;
  }

  /// Gives `info`.
  Real lu(const LaneMatrices<T>& from) {
    if (!load(from)) {
      return lu_info_;
    }
    Real info{};
    for (int k = 0; k < std::min(m_, n_); ++k) {
      Real largest = magnitude(a_[k][k]);
      Real pivot = splat(k);
      for (int i = k + 1; i < m_; ++i) {
        const Real size = magnitude(a_[i][k]);
        const auto is_larger = size > largest;
        pivot = is_larger ? splat(i) : pivot;
        largest = is_larger ? size : largest;
      }
      pivots_[k] = pivot;
      for (int i = k + 1; i < m_; ++i) {
        const auto is_chosen = pivot == splat(i);
        for (int j = 0; j < n_; ++j) {
          swap_where(is_chosen, a_[k][j], a_[i][j]);
        }
      }
      const auto is_zero = largest == 0;
      info = is_zero ? (info == 0 ? splat(k + 1) : info) : info;
      const Value divisor = is_zero ? Value(splat(1)) : a_[k][k];
      for (int i = k + 1; i < m_; ++i) {
        const Value factor = a_[i][k] /= divisor;
        for (int j = k + 1; j < n_; ++j) {
          a_[i][j] -= factor * a_[k][j];
        }
      }
    }
    return lu_info_ = info;
  }

  void load_column(const LaneMatrices<T>& from, int column) {
    for (int i = 0; i < n_; ++i) {
      x_[i] = from.load(i, column);
    }
  }

  void store_column(const LaneMatrices<T>& to, int column) const {
    for (int i = 0; i < n_; ++i) {
      to.store(i, column, x_[i]);
    }
  }

  void apply_pivots() {
    for (int k = 0; k < n_; ++k) {
      Value chosen = x_[k];
      for (int i = k + 1; i < n_; ++i) {
        swap_where(pivots_[k] == splat(i), chosen, x_[i]);
      }
      x_[k] = chosen;
    }
  }

  void substitute_forward(bool unitriangular) {
    for (int i = 0; i < n_; ++i) {
      substitute(i, 0, i, unitriangular);
    }
  }

  void substitute_backward(bool unitriangular) {
    for (int i = n_ - 1; i >= 0; --i) {
      substitute(i, i + 1, n_, unitriangular);
    }
  }

 private:
  void substitute(int i, int first, int end, bool unitriangular) {
    Value rest = x_[i];
    for (int j = first; j < end; ++j) {
      rest -= a_[i][j] * x_[j];
    }
    x_[i] = unitriangular ? rest : rest / a_[i][i];
  }

  static Real splat(int number) { return static_cast<RealOf<T>>(number) - Real{}; }

  static void swap_where(auto mask, Value& a, Value& b) {
    const Value old_a = a;
    a = mask ? b : old_a;
    b = mask ? old_a : b;
  }

  static Real real_part(Value x) {
    if constexpr (is_complex_number<T>) {
      return x.real();
    } else {
      return x;
    }
  }

  static Value conjugate(Value x) {
    if constexpr (is_complex_number<T>) {
      return std::conj(x);
    } else {
      return x;
    }
  }

  /// The measure by which LAPACK chooses its pivots.
  static Real magnitude(Value x) {
    if constexpr (is_complex_number<T>) {
      return std::abs(x.real()) + std::abs(x.imag());
    } else {
      return x > -x ? x : -x;
    }
  }

  static Real square_root(Real x) {
    if constexpr (is_complex_number<T>) {
      return std::sqrt(x);
    } else {
      for (int lane = 0; lane < Lanes<T>::count; ++lane) {
        x[lane] = std::sqrt(x[lane]);
      }
      return x;
    }
  }

  int m_;
  int n_;
  std::array<T*, Lanes<T>::count> loaded_{};
  Real lu_info_{};
  std::array<std::array<Value, small_order>, small_order> a_;
  std::array<Value, small_order> x_;
  std::array<Real, small_order> pivots_;
};

template <class T>
void run_groups(const SmallTask& task, int64_t begin, int64_t end) {
  using Routine = SmallTask::Routine;
  SmallSolver<T> solver(task.a.rows, task.a.columns);
  for (Group group{begin, end - 1}; group.first < end; group.first += Lanes<T>::count) {
    const LaneMatrices<T> a(task.a, group);
    const LaneMatrices<T> result(task.result, group);
    if (task.routine == Routine::potrf) {
      solver.store_integers(solver.cholesky(a, result), group, task.info);
      continue;
    }
    if (task.routine == Routine::trsm) {
      solver.load(a);
    } else {
      solver.store_integers(solver.lu(a), group, task.info);
    }
    if (task.routine == Routine::getrf) {
      solver.store(result);
      solver.store_pivots(group, task.pivots);
      continue;
    }
    const LaneMatrices<T> b(*task.b, group);
    for (int column = 0; column < task.result.columns; ++column) {
      solver.load_column(b, column);
      if (task.routine == Routine::gesv) {
        solver.apply_pivots();
        solver.substitute_forward(true);
        solver.substitute_backward(false);
      } else if (task.upper) {
        solver.substitute_backward(task.unitriangular);
      } else {
        solver.substitute_forward(task.unitriangular);
      }
      solver.store_column(result, column);
    }
  }
}

void run_range(DType dtype, const SmallTask& task, int64_t begin, int64_t end) {
  const auto run = dtype == DType::float32     ? run_groups<float>
                   : dtype == DType::float64   ? run_groups<double>
                   : dtype == DType::complex64 ? run_groups<std::complex<float>>
                                               : run_groups<std::complex<double>>;
  run(task, begin, end);
}

}  // namespace
}  // namespace strata::cpu::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata::cpu::linalg {

HWY_EXPORT(run_range);

void run_small(DType dtype, int64_t count, const SmallTask& task) {
  constexpr int64_t elements_per_thread = 4096;
  parallel_for(count, elements_per_thread / (task.a.rows * task.a.columns),
               [&](int64_t begin, int64_t end) {
                 HWY_DYNAMIC_DISPATCH(run_range)(dtype, task, begin, end);
               });
}

}  // namespace strata::cpu::linalg
#endif
