// The rows of one large matrix, given straight to LAPACK. Each step copies its input, which LAPACK
// overwrites, but has all its memory ready.
#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <vector>

#include "library.h"
#include "row.h"

extern "C" {
void sgesv_(const int*, const int*, float*, const int*, int*, float*, const int*, int*);
void spotrf_(const char*, const int*, float*, const int*, int*, size_t);
void sgeqrf_(const int*, const int*, float*, const int*, float*, float*, const int*, int*);
void sorgqr_(const int*, const int*, const int*, float*, const int*, const float*, float*,
             const int*, int*);
void ssyevd_(const char*, const char*, const int*, float*, const int*, float*, float*, const int*,
             int*, const int*, int*, size_t, size_t);
void sgesdd_(const char*, const int*, const int*, float*, const int*, float*, float*, const int*,
             float*, const int*, float*, const int*, int*, int*, size_t);
}

namespace bench {
namespace {

constexpr int order = 512;
constexpr int area = order * order;
// More than any of these routines asks for.
constexpr int work_size = 5 * area;
constexpr int int_count = 8 * order;

struct LapackMemory {
  std::vector<float> a = std::vector<float>(area);
  std::vector<float> vector = std::vector<float>(order);
  std::vector<float> u = std::vector<float>(area);
  std::vector<float> vh = std::vector<float>(area);
  std::vector<float> work = std::vector<float>(work_size);
  std::vector<int> ints = std::vector<int>(int_count);
  int info = 0;
};

auto calling(bool is_definite, void (*routine)(LapackMemory&)) {
  return [=] {
    const strata::Tensor root = strata::randn({order, order});
    const strata::Tensor input = is_definite ? mm(root, root.mT()) + strata::eye(order) : root;
    return [routine, input, memory = LapackMemory()]() mutable {
      std::copy_n(input.data<float>(), area, memory.a.begin());
      std::ranges::fill(memory.vector, 1);
      routine(memory);
      if (memory.info != 0) {
        throw std::runtime_error("LAPACK failed");
      }
    };
  };
}

void solve_directly(LapackMemory& m) {
  constexpr int columns = 1;
  sgesv_(&order, &columns, m.a.data(), &order, m.ints.data(), m.vector.data(), &order, &m.info);
}

void cholesky_directly(LapackMemory& m) { spotrf_("L", &order, m.a.data(), &order, &m.info, 1); }

void qr_directly(LapackMemory& m) {
  sgeqrf_(&order, &order, m.a.data(), &order, m.vector.data(), m.work.data(), &work_size, &m.info);
  m.u = m.a;  // R
  sorgqr_(&order, &order, &order, m.a.data(), &order, m.vector.data(), m.work.data(), &work_size,
          &m.info);
}

void eigh_directly(LapackMemory& m) {
  ssyevd_("V", "L", &order, m.a.data(), &order, m.vector.data(), m.work.data(), &work_size,
          m.ints.data(), &int_count, &m.info, 1, 1);
}

void svd_directly(LapackMemory& m) {
  sgesdd_("A", &order, &order, m.a.data(), &order, m.vector.data(), m.u.data(), &order, m.vh.data(),
          &order, m.work.data(), &work_size, m.ints.data(), &m.info, 1);
}

}  // namespace

void add_lapack_rows() {
  lapack.row("solve_512_lapack", calling(false, solve_directly));
  lapack.row("cholesky_512_lapack", calling(true, cholesky_directly));
  lapack.row("qr_512_lapack", calling(false, qr_directly));
  lapack.row("eigh_512_lapack", calling(true, eigh_directly));
  lapack.row("svd_512_lapack", calling(false, svd_directly));
}

}  // namespace bench
