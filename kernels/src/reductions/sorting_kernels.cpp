
#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>

#include <optional>
#include <string>

#include "indexing/advanced_indexing.h"
#include "reductions/sorting.h"
#include "register.h"

namespace strata::cpu {
namespace {

void searchsorted_cpu(const Tensor& sequence, const Tensor& self, bool /*out_int32*/, bool right,
                      const std::optional<std::string>& side, const Tensor& sorter, Tensor& out) {
  const Tensor sorted =
      sorter.defined() ? SelectedElements(sequence, sequence.dim() - 1, sorter, "sorter").read()
                       : sequence;
  const DType dtype = promoted_dtype(sequence.spec(), self.spec());
  cpu::searchsorted(to(sorted, dtype), to(self, dtype), right || side == "right", out);
}

}  // namespace

void register_sorting_kernels(Library& lib) {
  lib.extend("sort").kernel(
      Key::cpu, [](const Tensor& self, int64_t dim, bool descending, Tensor& values,
                   Tensor& indices) { cpu::sort(self, dim, descending, values, indices); });
  lib.extend("topk").kernel(
      Key::cpu,
      [](const Tensor& self, SymInt /*k*/, int64_t dim, bool largest, bool /*sorted*/,
         Tensor& values, Tensor& indices) { cpu::sort(self, dim, largest, values, indices); });
  lib.extend("searchsorted.Tensor").kernel(Key::cpu, searchsorted_cpu);
}

}  // namespace strata::cpu
