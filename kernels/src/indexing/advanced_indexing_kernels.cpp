// Reading and writing the elements that masks and lists of indices select.
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/ops/destination.h>
#include <strata/ops/indexing_rules.h>

#include <vector>

#include "indexing/advanced_indexing.h"
#include "indexing/nonzero.h"
#include "register.h"

namespace strata::cpu {
namespace {

using Indices = std::vector<Tensor>;

Tensor index_cpu(const Tensor& self, const Indices& indices) {
  return SelectedElements(self, indices, Selection(self.spec(), specs_of(indices))).read();
}

Tensor masked_select_cpu(const Tensor& self, const Tensor& mask) {
  const Shape shape = masked_shape(self.spec(), mask.spec());
  return index_cpu(expand(self, shape), {expand(mask, shape)});
}

/// Writes to `self`, which has the shape of the result.
Tensor masked_scatter_cpu(const Tensor& self, const Tensor& mask, const Tensor& source) {
  const Tensor target = self.dim() == 0 ? unsqueeze(self, 0) : self;
  const Indices indices = {expand_as(mask, target)};
  const SelectedElements elements(target, indices, Selection(target.spec(), specs_of(indices)));
  const SymInt count = elements.shape()[0];
  if (count > source.numel()) {
    throw IndexError("argument 'mask' selects {} elements, but 'source' has only {}", count,
                     source.numel());
  }
  elements.write(narrow(flatten(source), 0, 0, count));
  return self;
}

void fill_where(const Tensor& self, Tensor mask, int64_t first_dim, const Tensor& value) {
  while (first_dim + mask.dim() < self.dim()) {
    mask = unsqueeze(mask, -1);
  }
  masked_fill_(self, to(mask, DType::boolean), view(value, {}));
}

Tensor put_cpu(const Tensor& self, const Indices& indices, const Tensor& values, bool accumulate) {
  const Selection selection =
      put_selection(self.spec(), specs_of(indices), values.spec(), accumulate);
  check_writable(self.spec(), "self");
  if (is_masked_fill(selection, values.spec(), accumulate)) {
    fill_where(self, indices[selection.indices[0].entry], selection.indices[0].dim, values);
    return self;
  }
  const Tensor target = accumulate ? with_float_accumulator(self) : self;
  const SelectedElements elements(target, indices, selection);
  check_put_values(values.spec(), elements.shape());
  if (accumulate) {
    elements.combine(Combine::add, with_float_accumulator(values));
  } else {
    elements.write(values);
  }
  return target.is_same(self) ? self : copy_(self, target);
}

}  // namespace

void register_advanced_indexing_kernels(Library& lib) {
  lib.extend("nonzero").kernel(Key::cpu, nonzero);
  lib.extend("masked_select").kernel(Key::cpu, masked_select_cpu);
  lib.extend("masked_scatter")
      .kernel(Key::cpu, [](const Tensor& self, const Tensor& mask, const Tensor& source,
                           Tensor& out) { masked_scatter_cpu(copy_(out, self), mask, source); });
  lib.extend("masked_scatter_")
      .kernel(Key::cpu, [](const Tensor& self, const Tensor& mask, const Tensor& source) {
        check_destination(self.spec(), masked_scatter_spec(self.spec(), mask.spec(), source.spec()),
                          "self");
        return masked_scatter_cpu(self, mask, source);
      });
  lib.extend("index.Tensor").kernel(Key::cpu, index_cpu);
  lib.extend("index_put")
      .kernel(Key::cpu,
              [](const Tensor& self, const Indices& indices, const Tensor& values, bool accumulate,
                 Tensor& out) { put_cpu(copy_(out, self), indices, values, accumulate); });
  lib.extend("index_put_").kernel(Key::cpu, put_cpu);
}

}  // namespace strata::cpu
