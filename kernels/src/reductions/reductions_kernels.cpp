// One kernel for every operator that has a `ReductionRule`. It is typed as the operator's schema
// is, so that calls stay unboxed.
#include <strata/ops/reduction_rule.h>

#include <optional>
#include <type_traits>

#include "reductions/reduce.h"
#include "register.h"

namespace strata::cpu {
namespace {

/// `out` is the first result, and `indices` the second if there is one.
void fill_reduction(const ReductionRule& rule, const Tensor& self, const ReducedDims& dims,
                    std::optional<DType> dtype, const Tensor& out, const Tensor& indices = {}) {
  const DType element = rule.element_dtype(self.dtype(), dtype);
  if (rule.finish == Finish::index) {
    reduce(rule, self, dims, element, {}, out);
  } else {
    reduce(rule, self, dims, element, out, indices);
  }
}

// `DTypeArgument` is the type of the argument `dtype`, or nothing.

template <class Dim, class... DTypeArgument>
void register_over(const OpBuilder<Op>& op, const ReductionRule& rule) {
  const auto dims_of = [empty = rule.empty_dims](const Tensor& self, const Dim& dim) {
    if constexpr (std::is_convertible_v<Dim, std::optional<int64_t>>) {
      (void)empty;
      return ReducedDims(self.dim(), dim);
    } else {
      return ReducedDims(self.dim(), dim, empty);
    }
  };
  op.kernel(Key::cpu, [rule, dims_of](const Tensor& self, const Dim& dim, bool /*keepdim*/,
                                      const DTypeArgument&... dtype, Tensor& out) {
    fill_reduction(rule, self, dims_of(self, dim), {dtype...}, out);
  });
}

template <class... DTypeArgument>
void register_one_result(const OpBuilder<Op>& op, const ReductionRule& rule) {
  const std::optional<size_t> at = op.schema().find_argument("dim");
  if (!at) {
    op.kernel(Key::cpu, [rule](const Tensor& self, const DTypeArgument&... dtype, Tensor& out) {
      fill_reduction(rule, self, ReducedDims(self.dim()), {dtype...}, out);
    });
    return;
  }
  const Type& dim = op.schema().arguments[*at].type;
  if (dim.is_list && dim.is_optional) {
    register_over<std::optional<Dims>, DTypeArgument...>(op, rule);
  } else if (dim.is_list) {
    register_over<Dims, DTypeArgument...>(op, rule);
  } else if (dim.is_optional) {
    register_over<std::optional<int64_t>, DTypeArgument...>(op, rule);
  } else {
    register_over<int64_t, DTypeArgument...>(op, rule);
  }
}

void register_reduction(const OpBuilder<Op>& op, const ReductionRule& rule) {
  if (rule.finish == Finish::value_and_index) {
    op.kernel(Key::cpu, [rule](const Tensor& self, int64_t dim, bool /*keepdim*/, Tensor& values,
                               Tensor& indices) {
      fill_reduction(rule, self, ReducedDims(self.dim(), dim), std::nullopt, values, indices);
    });
  } else if (op.schema().find_argument("dtype")) {
    register_one_result<std::optional<DType>>(op, rule);
  } else {
    register_one_result<>(op, rule);
  }
}

}  // namespace

void register_reduction_kernels(Library& lib) {
  for (const Op& op : all_ops()) {
    if (const ReductionRule* const rule = reduction_rule(op)) {
      register_reduction(lib.extend(op), *rule);
    }
  }
}

}  // namespace strata::cpu
