// Reading and writing the elements that an index names along one dimension.
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/ops/destination.h>
#include <strata/ops/indexing_rules.h>

#include <string>

#include "indexing/advanced_indexing.h"
#include "register.h"

namespace strata::cpu {
namespace {

SelectedElements named_elements(const Tensor& self, int64_t dim, const Tensor& index) {
  return {at_least_1d(self), wrap_dim(dim, self.dim()), at_least_1d(index)};
}

Tensor gather_cpu(const Tensor& self, int64_t dim, const Tensor& index, bool /*sparse_grad*/) {
  const TensorSpec spec = gather_spec(self.spec(), dim, index.spec());
  if (index.numel() == 0) {
    return Tensor::allocate(spec);
  }
  const Tensor taken = named_elements(self, dim, index).read();
  return index.dim() == 0 ? taken.make_view(spec) : taken;
}

void scatter_cpu(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  if (index.numel() > 0) {
    named_elements(self, dim, index).write(covered_part(src, index));
  }
}

void scatter_reduce_cpu(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                        const std::string& name, bool include_self) {
  if (index.numel() == 0) {
    return;
  }
  const ScatterReduce reduce = parse_scatter_reduce(name);
  const auto staged = [&](const Tensor& x) {
    return is_inexact(x.dtype()) || reduce.combine == Combine::add ? with_float_accumulator(x)
                                                                   : to(x, DType::int64);
  };
  const Tensor target = staged(self);
  const SelectedElements elements = named_elements(target, dim, index);
  // The other arguments are read in full before the first write, which could change them.
  const Tensor counts =
      reduce.is_mean ? mean_counts(self.sym_sizes(), dim, index, include_self) : Tensor();
  Tensor values = staged(covered_part(src, index));
  if (!include_self) {
    values = copy_if_aliased(target, values);
    elements.write(scalar_tensor(identity_of(reduce.combine, target.dtype()), target.dtype()));
  }
  elements.combine(reduce.combine, values);
  if (reduce.is_mean) {
    copy_(self, is_inexact(self.dtype()) ? target / counts : div(target, counts, "floor"));
  } else if (!target.is_same(self)) {
    copy_(self, target);
  }
}

void scatter_add_cpu(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  scatter_reduce_cpu(self, dim, index, src, "sum", true);
}

/// `write` works in place. The functional form gives it a copy of `self`.
template <class... Args>
void register_scatter(Library& lib, std::string_view functional, std::string_view in_place,
                      void (*write)(const Tensor&, Args...)) {
  const Op pure = lib.extend(functional)
                      .kernel(Key::cpu, [write](const Tensor& self, Args... args, Tensor& out) {
                        write(copy_(out, self), args...);
                      });
  lib.extend(in_place).kernel(Key::cpu, [pure, write](const Tensor& self, Args... args) {
    ShapeContext context(pure);
    (void)pure.result_specs(context, Values{self, args...});
    check_writable(self.spec(), "self");
    write(self, args...);
    return self;
  });
}

}  // namespace

void register_gather_kernels(Library& lib) {
  lib.extend("gather").kernel(Key::cpu, gather_cpu);
  register_scatter(lib, "scatter.src", "scatter_.src", scatter_cpu);
  register_scatter(lib, "scatter_add", "scatter_add_", scatter_add_cpu);
  register_scatter(lib, "scatter_reduce.two", "scatter_reduce_.two", scatter_reduce_cpu);
}

}  // namespace strata::cpu
