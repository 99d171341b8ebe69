#include <strata/dispatch/detail/vjp_adapter.h>
#include <strata/dispatch/jvp_rule.h>
#include <strata/dispatch/shape_rule.h>
#include <strata/dispatch/tag.h>

#include <algorithm>
#include <array>

#include "functional_form.h"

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
  static constexpr std::array<std::string_view, 19> names = {"pointwise",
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
                                                             "effectful",
                                                             "crosses_devices",
                                                             "cpu_indices",
                                                             "nondeterministic",
                                                             "holomorphic"};
  return names.at(static_cast<size_t>(tag));
}

namespace detail {

namespace {

/// Unknown if there is a list of them.
std::optional<size_t> count_tensors(std::span<const Parameter> parameters) {
  size_t count = 0;
  for (const Parameter& parameter : parameters) {
    if (parameter.type.holds_tensors()) {
      if (parameter.type.is_list) {
        return std::nullopt;
      }
      ++count;
    }
  }
  return count;
}

}  // namespace

ResultSpecs OnlySpecRule::operator()(ShapeContext& context, Arguments args) const {
  return collect_results<ResultSpecs>([&] { return spec(context, args); });
}

void refuse_tensor_results(const Schema& schema) {
  throw SchemaError(
      "the shape rule of {} returns a Tensor, but must describe the result with a TensorSpec, as "
      "in `[](const TensorSpec& x) {{ return TensorSpec(x.shape, x.dtype); }}`",
      schema);
}

void check_one_gradient(const Schema& schema) {
  if (count_tensors(outputs_of(schema)).value_or(SIZE_MAX) > 1) {
    throw SchemaError(
        "the vjp rule takes one gradient, but {} has several tensor results{}; take all of their "
        "gradients as one `std::span<const Tensor>`, and then the arguments",
        schema, schema.is_mutating() ? ", counting its written arguments" : "");
  }
}

void check_has_result(const Schema& schema, size_t index) {
  if (count_tensors(outputs_of(schema)).value_or(SIZE_MAX) <= index) {
    throw SchemaError("the vjp rule takes tensor result {}, but there is none in {}", index,
                      schema);
  }
}

void check_one_tangent(const Schema& schema) {
  if (count_tensors(schema.arguments) != 1) {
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
