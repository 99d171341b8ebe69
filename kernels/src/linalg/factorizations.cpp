// Cholesky, LU and LDL, and the solves that go with them.
#include <strata/core/error.h>
#include <strata/kernels/copy.h>

#include <climits>
#include <numeric>
#include <utility>

#include "linalg/kernels.h"
#include "linalg/lapack.h"
#include "linalg/small_matrices.h"
#include "support/elementwise.h"

namespace strata::cpu::linalg {
namespace {

/// With more columns on the right than this, LAPACK's fixed cost is spread thinly enough.
constexpr int64_t few_columns = 2 * small_order;

bool is_small_system(const Tensor& x) {
  return x.numel() > 0 && x.size(-2) <= small_order && x.size(-1) <= few_columns;
}

/// Calls `solve(index, b, columns)` on the right-hand sides in `x`. Those that follow each other
/// and share matrix number `index` of `a` lie in memory as the columns of one, and are solved as
/// such.
template <class T, class Solve>
void for_systems(const Matrices& a, const Tensor& x, const Solve& solve) {
  const int64_t n = x.size(-2);
  const int64_t shared = a.repeats() * x.size(-1) <= INT_MAX ? a.repeats() : 1;
  const int columns = lapack_size(shared * x.size(-1));
  T* const b = elements<T>(x);
  for_matrices(batch_count(x) / shared, static_cast<double>(n * n) * columns,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) {
                   solve(i * shared, b + (i * n * columns), columns);
                 }
               });
}

}  // namespace

void potrf(const Tensor& a, bool upper, Tensor& factor, Tensor& info) {
  if (a.numel() == 0) {
    fill_elements(info, 0);
    return;
  }
  const int n = lapack_size(a.size(-1));
  int* const infos = elements<int>(info);
  if (n <= small_order) {
    const auto lower = [&](const Tensor& x) {
      const Matrices all(x, batch_sizes(a));
      return upper ? all.transposed() : all;
    };
    run_small(a.dtype(), info.numel(),
              {.routine = SmallTask::Routine::potrf,
               .a = lower(a),
               .result = lower(factor),
               .info = infos});
    return;
  }
  copy_elements(factor, a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    T* const first = elements<T>(factor);
    for_matrices(info.numel(), std::pow(n, 3) / 6, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        T* const x = first + (i * n * n);
        lapack<T>().potrf(upper ? "U" : "L", &n, x, &n, infos + i, 1);
        // OpenBLAS takes a NaN for a positive number.
        for (int j = infos[i] == 0 ? n : infos[i]; j > 0; --j) {
          infos[i] = std::isnan(std::real(x[(j - 1) * (n + int64_t{1})])) ? j : infos[i];
        }
        clear_triangle(x, n, !upper);
      }
    });
  });
}

void getrf(const Tensor& a, Tensor& lu, Tensor& pivots, Tensor& info) {
  if (a.numel() == 0) {
    fill_elements(info, 0);
    return;
  }
  const int m = lapack_size(a.size(-2));
  const int n = lapack_size(a.size(-1));
  const int k = std::min(m, n);
  int* const rows = elements<int>(pivots);
  int* const infos = elements<int>(info);
  if (std::max(m, n) <= small_order) {
    const Dims batch = batch_sizes(a);
    run_small(a.dtype(), info.numel(),
              {.routine = SmallTask::Routine::getrf,
               .a = {a, batch},
               .result = {lu, batch},
               .pivots = rows,
               .info = infos});
    return;
  }
  copy_elements(lu, a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    T* const first = elements<T>(lu);
    for_matrices(info.numel(), static_cast<double>(m) * n * k / 3, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        lapack<T>().getrf(&m, &n, first + (i * m * n), &m, rows + (i * k), infos + i);
      }
    });
  });
}

void gesv(const Tensor& a, const Tensor& b, Tensor& x, Tensor& info) {
  const Dims batch = batch_sizes(x);
  const auto solve_small = [&](const Tensor& infos) {
    run_small(a.dtype(), infos.numel(),
              {.routine = SmallTask::Routine::gesv,
               .a = {a, batch},
               .b = Matrices(b, batch),
               .result = {x, batch},
               .info = elements<int>(infos)});
  };
  if (is_small_system(x) && info.numel() == batch_count(x)) {
    solve_small(info);
    return;
  }
  const int n = lapack_size(a.size(-1));
  Tensor lu = allocate_column_major(a.sym_sizes(), a.dtype());
  Tensor pivots = Tensor::allocate({{info.numel(), n}, DType::int32});
  getrf(a, lu, pivots, info);
  if (x.numel() == 0) {
    return;
  }
  if (is_small_system(x)) {  // So that a matrix gives the same whether or not it is shared.
    solve_small(Tensor::allocate({{batch_count(x)}, DType::int32}));
    return;
  }
  copy_elements(x, b);
  const Matrices factors(lu, batch);
  const int* const rows = elements<int>(pivots);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    for_systems<T>(factors, x, [&](int64_t index, T* right, int columns) {
      const T* const factor = factors.at<T>(index);
      const int* const its_rows = rows + ((factor - factors.at<T>(0)) / n);
      int status = 0;
      lapack<T>().getrs("N", &n, &columns, factor, &n, its_rows, right, &n, &status, 1);
    });
  });
}

void trsm(const Tensor& a, const Tensor& b, bool upper, bool unitriangular, Tensor& x) {
  if (x.numel() == 0) {
    return;
  }
  const Dims batch = batch_sizes(x);
  if (is_small_system(x)) {
    run_small(a.dtype(), batch_count(x),
              {.routine = SmallTask::Routine::trsm,
               .a = {a, batch},
               .b = Matrices(b, batch),
               .result = {x, batch},
               .upper = upper,
               .unitriangular = unitriangular});
    return;
  }
  const int n = lapack_size(a.size(-1));
  const auto steps_by = [&](int64_t near, int64_t far) {
    return a.stride(near) == 1 && a.stride(far) >= n && a.stride(far) <= INT_MAX;
  };
  // LAPACK reads a matrix in row-major order as its transpose.
  const bool is_flipped = steps_by(-1, -2);
  const Tensor readable = is_flipped || steps_by(-2, -1) ? a : column_major_copy(a);
  const Matrices triangles(readable, batch);
  const int stride = std::max(n, lapack_size(readable.stride(is_flipped ? -2 : -1)));
  copy_elements(x, b);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    for_systems<T>(triangles, x, [&](int64_t index, T* right, int columns) {
      const T one(1);
      lapack<T>().trsm("L", upper == is_flipped ? "L" : "U", is_flipped ? "T" : "N",
                       unitriangular ? "U" : "N", &n, &columns, &one, triangles.at<T>(index),
                       &stride, right, &n, 1, 1, 1, 1);
    });
  });
}

void sytrf(const Tensor& a, bool hermitian, Tensor& ld, Tensor& pivots, Tensor& info) {
  if (a.numel() == 0) {
    fill_elements(info, 0);
    return;
  }
  const int n = lapack_size(a.size(-1));
  int* const infos = elements<int>(info);
  int* const all_rows = elements<int>(pivots);
  copy_elements(ld, a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    auto* const routine = hermitian ? lapack<T>().hetrf : lapack<T>().sytrf;
    T* const first = elements<T>(ld);
    for_matrices(info.numel(), std::pow(n, 3) / 6, [&](int64_t begin, int64_t end) {
      Workspace<T> space(n);
      for (int64_t i = begin; i < end; ++i) {
        T* const x = first + (i * n * n);
        int* const rows = all_rows + (i * n);
        clear_triangle(x, n, true);
        if (are_finite(x, int64_t{n} * n)) {
          infos[i] = space.run([&](int* status) {
            routine("L", &n, x, &n, rows, space.work.data(), &space.size, status, 1);
          });
        } else {  // The search for a pivot could leave the matrix.
          std::iota(rows, rows + n, 1);
          infos[i] = 1;
        }
      }
    });
  });
}

void pivot_permutation(const Tensor& pivots, SymInt /*rows*/, bool inverse, Tensor& order) {
  const int64_t m = order.size(-1);
  const int64_t k = pivots.size(-1);
  const Tensor dense_pivots = contiguous(pivots);
  const int* swaps = elements<int>(dense_pivots);
  auto* const first = elements<int64_t>(order);
  for (int64_t* row = first; row != first + order.numel(); row += m, swaps += k) {
    std::iota(row, row + m, 0);
    for (int64_t step = 0; step < k; ++step) {
      const int64_t i = inverse ? k - 1 - step : step;
      if (swaps[i] < 1 || swaps[i] > m) {
        throw IndexError(
            "argument 'pivots' names row {}, but must name rows from 1 to {}; pass it as the "
            "factorisation gave it",
            swaps[i], m);
      }
      std::swap(row[i], row[swaps[i] - 1]);
    }
  }
}

}  // namespace strata::cpu::linalg
