#include <strata/core/detail/declared_range.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/node_call.h>

namespace strata::detail {
namespace {

std::optional<std::string> bind_in_range(const Scalar& target, const Scalar& value,
                                         Bindings& bindings) {
  if (auto reason = bindings.bind(target, value)) {
    return reason;
  }
  for (const Scalar& symbol : target.is_integer() ? symbols_of(target) : std::vector<Scalar>()) {
    const SymInt bound = bindings.evaluate(symbol).to_sym_int();
    const SymRange range = declared_range(symbol);
    if (range != SymRange::all() && (!expect(bound >= range.min) || !expect(bound <= range.max))) {
      return fmt::format("{} is {}, which lies outside its range {}", symbol, bound, range);
    }
  }
  return std::nullopt;
}

std::optional<std::string> literal_misfit(const Value& example, const Value& given,
                                          Bindings& bindings) {
  if (given.kind() == example.kind() && example.is_number() &&
      (example.as<Scalar>().is_symbolic() || given.as<Scalar>().is_symbolic())) {
    return bindings.bind(example.as<Scalar>(), given.as<Scalar>());
  }
  // By their texts, so that NaN matches NaN, of either sign.
  const auto text = [](const Value& value) {
    const std::string plain = to_string(value);
    return plain == "-nan" ? "nan" : plain;
  };
  if (given.kind() != example.kind() || text(given) != text(example)) {
    return fmt::format("it is {}, but its example was {}", given, example);
  }
  return std::nullopt;
}

std::optional<std::string> tensor_misfit(const TensorSpec& example, const Value& given,
                                         Bindings& bindings) {
  const auto mismatch = [&] {
    return fmt::format("it is {}, but must be {}{}", given, example.dtype, example.shape);
  };
  const auto suits = [&](DType dtype) {
    return dtype == example.dtype ||
           (is_floating(dtype) && is_floating(example.dtype) && AnyPrecisionScope::is_active());
  };
  if (!given.is_tensor() || !suits(given.as<Tensor>().dtype()) ||
      given.as<Tensor>().dim() != example.dim()) {
    return mismatch();
  }
  for (int64_t d = 0; d < example.dim(); ++d) {
    if (const auto reason =
            bind_in_range(example.shape[d], given.as<Tensor>().sym_size(d), bindings)) {
      return fmt::format("{}; at dim {}, {}", mismatch(), d, *reason);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> misfit(const Node& input, const Value& given, Bindings& bindings) {
  const auto* const spec = std::get_if<TensorSpec>(input.results().data());
  return spec != nullptr ? tensor_misfit(*spec, given, bindings)
                         : literal_misfit(std::get<Value>(input.results()[0]), given, bindings);
}

void bind_input(const Node& input, const Value& given, Bindings& bindings) {
  const auto bind = [&](const Scalar& traced, const Scalar& actual) {
    if (traced.is_symbolic()) {
      (void)bindings.bind(traced, actual);
    }
  };
  const auto* const example = std::get_if<TensorSpec>(input.results().data());
  if (example == nullptr) {
    if (const auto& value = std::get<Value>(input.results()[0]); value.is_number()) {
      bind(value.as<Scalar>(), given.as<Scalar>());
    }
    return;
  }
  const TensorSpec& spec = given.as<Tensor>().spec();
  for (int64_t d = 0; d < example->dim(); ++d) {
    bind(example->shape[d], spec.shape[d]);
  }
  (void)expected_strides(*example, spec, bindings);
  bind(example->offset, spec.offset);
}

Shape expected_strides(const TensorSpec& example, const TensorSpec& given, Bindings& bindings) {
  Shape strides;
  for (int64_t d = 0; d < example.dim(); ++d) {
    if (is_symbol(example.strides[d])) {
      (void)bindings.bind(example.strides[d], given.strides[d]);  // A conflict shows as a mismatch.
    }
    strides.push_back(bindings.evaluate(example.strides[d]).to_sym_int());
  }
  return strides;
}

}  // namespace strata::detail
