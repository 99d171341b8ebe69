#include <strata/dispatch/detail/vjp_adapter.h>
#include <strata/dispatch/jvp_rule.h>
#include <strata/dispatch/shape_rule.h>
#include <strata/dispatch/tag.h>

#include <algorithm>
#include <array>

namespace strata {

SymInt ShapeContext::new_size(int64_t /*min*/, std::optional<int64_t> /*max*/) {
  throw DataDependentError(
      "the shape rule asked for a size that depends on data, which only fake tensors can have; the "
      "kernel must allocate and return its own results");
}

Scalar ShapeContext::new_number(Scalar::Kind /*kind*/) {
  throw DataDependentError(
      "the shape rule asked for a number that depends on data, which only fake tensors can have");
}

TensorSpec same_as_input(const TensorSpec& input) { return {input.shape, input.dtype}; }

std::string_view to_string(Tag tag) {
  static constexpr std::array<std::string_view, 15> names = {"pointwise",
                                                             "reduction",
                                                             "view",
                                                             "changes_metadata",
                                                             "random",
                                                             "data_dependent",
                                                             "non_differentiable",
                                                             "hides_view",
                                                             "adopts_constant",
                                                             "addresses_storage",
                                                             "autocast_narrow",
                                                             "autocast_wide",
                                                             "linear",
                                                             "uninitialized",
                                                             "effectful"};
  return names.at(static_cast<size_t>(tag));
}

namespace detail {

void check_one_tangent(const Schema& schema) {
  const auto base_of = [](const Parameter& argument) { return argument.type.base; };
  if (std::ranges::count(schema.arguments, Type::Base::tensor, base_of) != 1) {
    throw SchemaError("the jvp rule takes one tangent, but needs a span of them for {}", schema);
  }
}

Kept<std::vector<Tensor>>::Kept(VjpContext& context, const Value& argument) {
  for (const Tensor& tensor : argument.tensors()) {
    saved.push_back(context.save(tensor));
  }
}

std::vector<Tensor> Kept<std::vector<Tensor>>::get() const {
  std::vector<Tensor> tensors;
  tensors.reserve(saved.size());
  for (const Saved& each : saved) {
    tensors.push_back(each.get());
  }
  return tensors;
}

Dims leading_tensor_arguments(const Schema& schema, size_t count) {
  Dims positions;
  for (size_t i = 0; i < schema.arguments.size() && positions.size() < count; ++i) {
    if (schema.arguments[i].type.holds_tensors()) {
      positions.push_back(static_cast<int64_t>(i));
    }
  }
  if (positions.size() < count) {
    throw SchemaError("the vjp rule has {} functions, but there are {} tensor arguments in {}",
                      count, positions.size(), schema);
  }
  return positions;
}

}  // namespace detail

}  // namespace strata
