// QR and least squares.
#include "linalg/kernels.h"
#include "linalg/lapack.h"
#include "support/elementwise.h"

namespace strata::cpu::linalg {
namespace {

template <class T>
void reflect(int m, int n, T* a, T* tau, Workspace<T>& space) {
  space.run([&](int* info) {
    lapack<T>().geqrf(&m, &n, a, &m, tau, space.work.data(), &space.size, info);
  });
}

/// Solves one problem of least squares after the other, all of the same sizes.
template <class T>
class LeastSquares {
 public:
  using Real = RealOf<T>;

  /// LAPACK solves for at least one column, which is then of zeros.
  LeastSquares(int m, int n, int columns, Real rcond, char driver)
      : m_(m),
        n_(n),
        height_(std::max(m, n)),
        columns_(columns),
        width_(std::max(columns, 1)),
        rcond_(rcond),
        driver_(driver),
        right_(height_ * (width_ + int64_t{1})),
        is_finite_(columns),
        order_(n),
        space_(height_, 2.0 * n) {}

  /// Overwrites `a`, and gives `info`. A column of `b` that is not finite gives one of NaNs.
  int solve(T* a, const T* b, T* x, Real* singular_values) {
    std::ranges::fill(right_, T());
    for (int64_t j = 0; j < columns_; ++j) {
      is_finite_[j] = are_finite(b + (j * m_), m_);
      std::copy_n(b + (j * m_), is_finite_[j] ? m_ : 0, &right_[j * height_]);
    }
    std::ranges::fill(order_, 0);
    const int info = space_.run([&](int* status) { call(a, singular_values, status); });
    for (int64_t j = 0; j < columns_; ++j) {
      if (is_finite_[j]) {
        std::copy_n(&right_[j * height_], n_, x + (j * n_));
      } else {
        std::fill_n(x + (j * n_), n_, T(std::numeric_limits<Real>::quiet_NaN()));
      }
    }
    return info;
  }

  [[nodiscard]] int rank() const { return rank_; }

 private:
  void call(T* a, Real* singular_values, int* info) {
    T* const b = right_.data();
    T* const work = space_.work.data();
    const auto with_reals = [&](auto... reals) {
      if (driver_ == 'y') {
        lapack<T>().gelsy(&m_, &n_, &width_, a, &m_, b, &height_, order_.data(), &rcond_, &rank_,
                          work, &space_.size, reals..., info);
      } else {
        lapack<T>().gelsd(&m_, &n_, &width_, a, &m_, b, &height_, singular_values, &rcond_, &rank_,
                          work, &space_.size, reals..., space_.ints.data(), info);
      }
    };
    if (driver_ == 0) {
      lapack<T>().gels("N", &m_, &n_, &width_, a, &m_, b, &height_, work, &space_.size, info, 1);
    } else if constexpr (is_complex_number<T>) {
      with_reals(space_.reals.data());
    } else {
      with_reals();
    }
  }

  int m_;
  int n_;
  int height_;
  int columns_;
  int width_;
  Real rcond_;
  /// The letter after "gels", or 0.
  char driver_;
  int rank_ = 0;
  ScratchVector<T> right_;
  std::vector<bool> is_finite_;
  ScratchVector<int> order_;
  Workspace<T> space_;
};

}  // namespace

void geqrf(const Tensor& a, Tensor& reflectors, Tensor& tau) {
  if (a.numel() == 0) {
    return;
  }
  const int m = lapack_size(a.size(-2));
  const int n = lapack_size(a.size(-1));
  const int k = std::min(m, n);
  copy_elements(reflectors, a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    T* const first = elements<T>(reflectors);
    T* const factors = elements<T>(tau);
    for_matrices(batch_count(a), static_cast<double>(m) * n * k, [&](int64_t begin, int64_t end) {
      Workspace<T> space(std::max(m, n));
      for (int64_t i = begin; i < end; ++i) {
        reflect(m, n, first + (i * m * n), factors + (i * k), space);
      }
    });
  });
}

void qr(const Tensor& a, const std::string& mode, Tensor& q, Tensor& r) {
  if (q.numel() == 0 && r.numel() == 0) {
    return;
  }
  const int m = lapack_size(a.size(-2));
  const int n = lapack_size(a.size(-1));
  const int k = std::min(m, n);
  const int width = mode == "r" ? 0 : lapack_size(q.size(-1));
  const int64_t height = r.size(-2);
  // The reflectors are made in Q if it has just the room for them.
  const bool is_in_q = width == n;
  if (is_in_q) {
    copy_elements(q, a);
  }
  const Tensor reflectors = is_in_q ? q : column_major_copy(a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    T* const first = elements<T>(reflectors);
    T* const first_q = elements<T>(q);
    T* const first_r = elements<T>(r);
    for_matrices(batch_count(a), static_cast<double>(m) * n * k, [&](int64_t begin, int64_t end) {
      Workspace<T> for_r(std::max(m, n));
      Workspace<T> for_q(m);
      ScratchVector<T> tau(std::max(k, 1));
      for (int64_t i = begin; i < end; ++i) {
        T* const x = first + (i * m * n);
        if (k > 0) {
          reflect(m, n, x, tau.data(), for_r);
        }
        for (int64_t j = 0; j < n; ++j) {
          T* const column = first_r + (((i * n) + j) * height);
          std::fill(std::copy_n(x + (j * m), std::min(j + 1, height), column), column + height,
                    T());
        }
        if (width > 0) {
          T* const basis = first_q + (i * m * width);
          std::copy_n(x, is_in_q ? 0 : int64_t{m} * k, basis);
          for_q.run([&](int* info) {
            lapack<T>().orgqr(&m, &width, &k, basis, &m, tau.data(), for_q.work.data(), &for_q.size,
                              info);
          });
        }
      }
    });
  });
}

void least_squares(const Tensor& a, const Tensor& b, std::optional<double> rcond,
                   const std::string& driver, Tensor& x, Tensor& rank, Tensor& singular_values) {
  if (a.numel() == 0) {
    fill_elements(x, 0);
    fill_elements(rank, 0);
    return;
  }
  const int m = lapack_size(a.size(-2));
  const int n = lapack_size(a.size(-1));
  const int k = std::min(m, n);
  const int columns = lapack_size(b.size(-1));
  const Tensor matrices = column_major_copy(a);
  const Tensor rights = column_major_copy(b);
  int64_t* const ranks = rank.numel() > 0 ? elements<int64_t>(rank) : nullptr;
  const int64_t values_each = singular_values.numel() > 0 ? k : 0;
  Failures failures(a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    using Real = RealOf<T>;
    const auto cutoff = static_cast<Real>(
        rcond.value_or(double{std::numeric_limits<Real>::epsilon()} * std::max(m, n)));
    T* const first = elements<T>(matrices);
    const T* const right = elements<T>(rights);
    T* const solution = elements<T>(x);
    Real* const values = elements<Real>(singular_values);
    const double work = static_cast<double>(m) * n * (static_cast<double>(k) + columns);
    for_matrices(batch_count(a), work, [&](int64_t begin, int64_t end) {
      LeastSquares<T> solver(m, n, columns, cutoff, driver.size() > 4 ? driver[4] : '\0');
      for (int64_t i = begin; i < end; ++i) {
        if (failures.admit(i, first + (i * m * n), int64_t{m} * n)) {
          failures.note(i, solver.solve(first + (i * m * n), right + (i * m * columns),
                                        solution + (i * n * columns), values + (i * values_each)));
        }
        if (ranks != nullptr) {
          ranks[i] = solver.rank();
        }
      }
    });
  });
  failures.report(driver == "gels"
                      ? "lacks full rank, which the driver 'gels' needs; use 'gelsy' or 'gelsd'"
                      : "has singular values that did not converge");
}

}  // namespace strata::cpu::linalg
