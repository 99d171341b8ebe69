// Linear algebra in float32, compiled once for Strata and once for libtorch as the shared rows are.
#include <cstdint>

#include "library.h"
#include "row.h"

namespace bench {
namespace {

using lib::Tensor;

/// `count` matrices, or one without a batch.
Tensor random_matrices(int64_t count, int64_t rows, int64_t columns) {
  return count == 1 ? lib::randn({rows, columns}) : lib::randn({count, rows, columns});
}

/// Prepares `work(a)`.
template <class Work>
auto on_general(int64_t count, int64_t size, Work work) {
  return [=] { return [work, a = random_matrices(count, size, size)] { return work(a); }; };
}

template <class Work>
auto on_definite(int64_t count, int64_t size, Work work) {
  return [=] {
    const Tensor root = random_matrices(count, size, size);
    return [work, a = matmul(root, root.mT()) + lib::eye(size)] { return work(a); };
  };
}

/// Prepares a solve with one column on the right.
auto solving(int64_t count, int64_t size) {
  return [=] {
    return [a = random_matrices(count, size, size), b = random_matrices(count, size, 1)] {
      return linalg_solve(a, b);
    };
  };
}

}  // namespace

void add_linalg_rows() {
  const auto factor = [](const Tensor& a) { return linalg_cholesky(a); };
  linalg.row("solve_512", solving(1, 512));
  linalg.row("cholesky_512", on_definite(1, 512, factor));
  linalg.row("qr_512", on_general(1, 512, [](const Tensor& a) { return linalg_qr(a); }));
  linalg.row("eigh_512", on_definite(1, 512, [](const Tensor& a) { return linalg_eigh(a); }));
  linalg.row("svd_512", on_general(1, 512, [](const Tensor& a) { return linalg_svd(a); }));
  linalg.row("solve_10000x4", solving(10000, 4));
  linalg.row("cholesky_10000x4", on_definite(10000, 4, factor));
  linalg.row("inv_10000x4", on_general(10000, 4, [](const Tensor& a) { return linalg_inv(a); }));
}

}  // namespace bench
