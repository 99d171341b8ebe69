// Running totals and extremes.
#include <strata/kernels/copy.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/views.h>
#include <strata/ops/indexing_rules.h>

#include <cmath>
#include <span>

#include "reductions/cumulative.h"
#include "register.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

template <class T>
void find_leaders(std::span<const T> row, bool largest, int64_t* leaders) {
  int64_t leader = 0;
  for (int64_t i = 0; i < std::ssize(row); ++i) {
    const T x = row[i];
    if (std::isnan(x) || (largest ? x >= row[leader] : x <= row[leader])) {
      leader = i;
    }
    leaders[i] = leader;
  }
}

void leaders_cpu(const Tensor& self, int64_t dim, bool largest, Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  const Tensor destination = transpose(at_least_1d(out), dim, -1);
  const Tensor leaders = Tensor::allocate({destination.sym_sizes(), DType::int64});
  const int64_t length = leaders.size(-1);
  visit_accumulator(self.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor rows = staged_contiguous<T>(transpose(at_least_1d(self), dim, -1));
    parallel_for(out.numel() / length, 1 + ((1 << 14) / length), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * length; first < end * length; first += length) {
        find_leaders<T>({rows.borrowed_data<T>() + first, static_cast<size_t>(length)}, largest,
                        leaders.borrowed_data<int64_t>() + first);
      }
    });
  });
  copy_(destination, leaders);
}

auto scan_kernel(void (*loop)(const Tensor&, int64_t, const Tensor&)) {
  return [loop](const Tensor& self, int64_t dim, std::optional<DType> /*dtype*/, Tensor& out) {
    loop(self, wrap_dim(dim, self.dim()), out);
  };
}

}  // namespace

void register_scan_kernels(Library& lib) {
  lib.extend("cumsum").kernel(Key::cpu, scan_kernel(cumsum));
  lib.extend("cumprod").kernel(Key::cpu, scan_kernel(cumprod));
  lib.extend("strata::recurrence")
      .kernel(Key::cpu, [](const Tensor& terms, const Tensor& factors, int64_t dim, bool reverse,
                           Tensor& out) {
        recurrence(terms, factors, wrap_dim(dim, terms.dim()), reverse, out);
      });
  lib.extend("strata::running_leaders").kernel(Key::cpu, leaders_cpu);
}

}  // namespace strata::cpu
