#include "values.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>
#include <utility>

namespace strata::bridge {
namespace {

using Base = Type::Base;

constexpr std::array<std::pair<DType, c10::ScalarType>, all_dtypes.size()> scalar_types = {{
    {DType::boolean, c10::kBool},
    {DType::uint8, c10::kByte},
    {DType::int8, c10::kChar},
    {DType::int16, c10::kShort},
    {DType::int32, c10::kInt},
    {DType::int64, c10::kLong},
    {DType::float16, c10::kHalf},
    {DType::bfloat16, c10::kBFloat16},
    {DType::float32, c10::kFloat},
    {DType::float64, c10::kDouble},
    {DType::complex64, c10::kComplexFloat},
    {DType::complex128, c10::kComplexDouble},
}};

// Both sides number these alike.
static_assert(static_cast<int>(MemoryFormat::preserve) ==
                  static_cast<int>(c10::MemoryFormat::Preserve) &&
              static_cast<int>(MemoryFormat::channels_last_3d) ==
                  static_cast<int>(c10::MemoryFormat::ChannelsLast3d));

c10::ScalarType scalar_type_of(DType dtype) {
  if (is_storage_dtype(dtype)) {
    strata::detail::throw_not_real(dtype);
  }
  return std::ranges::find(scalar_types, dtype, [](auto pair) { return pair.first; })->second;
}

DType dtype_from(c10::ScalarType type) {
  const auto* const found =
      std::ranges::find(scalar_types, type, [](auto pair) { return pair.second; });
  if (found == scalar_types.end()) {
    throw TypeError("a result has the dtype {}, which Strata lacks", c10::toString(type));
  }
  return found->first;
}

c10::IValue to_number(const Scalar& number) {
  if (number.is_complex()) {
    return c10::complex<double>(number.to<std::complex<double>>());
  }
  if (number.is_floating()) {
    return number.to<double>();
  }
  return number.is_bool() ? c10::IValue(number.to<bool>()) : c10::IValue(number.to<int64_t>());
}

Scalar from_number(const c10::IValue& value) {
  const c10::Scalar number = value.toScalar();
  if (number.isComplex()) {
    return std::complex(number.toComplexDouble().real(), number.toComplexDouble().imag());
  }
  if (number.isBoolean()) {
    return number.toBool();
  }
  return number.isIntegral(false) ? Scalar(number.toLong()) : Scalar(number.toDouble());
}

/// The elements of `from`, each converted, as a `List`.
template <class List, class Convert>
List list_from(const auto& from, const Convert& convert) {
  List list;
  for (const auto& element : from) {
    list.push_back(convert(element));
  }
  return list;
}

}  // namespace

torch::jit::Stack Crossing::to_stack(const std::vector<Parameter>& declared, Arguments args) {
  torch::jit::Stack stack;
  stack.reserve(args.size());
  for (size_t i = 0; i < args.size(); ++i) {
    stack.push_back(to_ivalue(declared[i].type, args[i]));
  }
  return stack;
}

Values Crossing::from_stack(const std::vector<Parameter>& declared,
                            const torch::jit::Stack& stack) {
  if (stack.size() != declared.size()) {
    throw TypeError("the kernel gave {} results, but its schema has {}", stack.size(),
                    declared.size());
  }
  Values results;
  for (size_t i = 0; i < stack.size(); ++i) {
    results.push_back(from_ivalue(declared[i].type, stack[i]));
  }
  return results;
}

c10::IValue Crossing::to_ivalue(const Type& type, const Value& value) {
  if (value.is_none()) {
    return {};
  }
  if (type.is_list) {
    return to_list(type, value);
  }
  switch (type.base) {
    case Base::tensor: return send(value.as<Tensor>());
    case Base::integer:
    case Base::sym_int: return value.as<int64_t>();
    case Base::boolean:
    case Base::sym_bool: return value.as<bool>();
    case Base::scalar: return to_number(value.as<Scalar>());
    case Base::string: return value.as<std::string>();
    case Base::dtype: return scalar_type_of(value.as<DType>());
    case Base::layout: return c10::kStrided;
    case Base::device: return device();
    case Base::memory_format: return static_cast<c10::MemoryFormat>(value.as<MemoryFormat>());
    case Base::generator:  // A call without data draws nothing.
      return at::detail::createCPUGenerator(device().is_cpu() ? draw_seed(value.as<Generator>())
                                                              : 0);
    default: return value.as<double>();
  }
}

c10::IValue Crossing::to_list(const Type& type, const Value& value) {
  switch (type.base) {
    case Base::tensor:
      if (type.has_optional_elements) {
        return list_from<c10::List<std::optional<at::Tensor>>>(
            value.tensors(),
            [&](const Tensor& x) { return x.defined() ? std::optional(send(x)) : std::nullopt; });
      }
      return list_from<c10::List<at::Tensor>>(value.tensors(),
                                              [&](const Tensor& x) { return send(x); });
    case Base::integer:
    case Base::sym_int: return value.as<std::vector<int64_t>>();
    case Base::boolean:
      return list_from<c10::List<bool>>(value.as<std::vector<bool>>(),
                                        [](bool flag) { return flag; });
    case Base::string: return value.as<std::vector<std::string>>();
    case Base::scalar:
      return list_from<c10::List<c10::Scalar>>(
          value.as<std::vector<Scalar>>(), [](const Scalar& x) { return to_number(x).toScalar(); });
    case Base::int_list:
    case Base::sym_int_list: return value.as<std::vector<std::vector<int64_t>>>();
    default: return value.as<std::vector<double>>();
  }
}

Value Crossing::from_ivalue(const Type& type, const c10::IValue& value) {
  if (value.isNone()) {
    return {};
  }
  if (type.is_list) {
    return from_list(type, value.toListRef());
  }
  switch (type.base) {
    case Base::tensor: return value.toTensor().defined() ? receive(value.toTensor()) : Tensor();
    case Base::string: return value.toStringRef();
    case Base::dtype: return dtype_from(value.toScalarType());
    case Base::layout: return Layout::strided;
    case Base::device: return Device();
    case Base::memory_format: return static_cast<MemoryFormat>(value.toMemoryFormat());
    default: return from_number(value);
  }
}

Value Crossing::from_list(const Type& type, c10::ArrayRef<c10::IValue> list) {
  if (type.holds_tensors()) {
    return list_from<std::vector<Tensor>>(
        list, [&](const c10::IValue& x) { return from_ivalue(Type(), x).take_tensor(); });
  }
  const bool has_rows = type.base == Base::int_list || type.base == Base::sym_int_list;
  const Type element =
      has_rows ? Type{.base = Base::integer, .is_list = true} : Type{.base = type.base};
  const auto items =
      list_from<Values>(list, [&](const c10::IValue& x) { return from_ivalue(element, x); });
  std::optional<Value> result = detail::make_list(items, type.base);
  if (!result) {
    throw TypeError("the kernel gave a list that is no {}", type);
  }
  return std::move(*result);
}

at::Tensor tensor_over(c10::Storage storage, const TensorSpec& spec) {
  const c10::DispatchKeySet keys(storage.device().is_cpu() ? c10::DispatchKey::CPU
                                                           : c10::DispatchKey::Meta);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), keys, c10::scalarTypeToTypeMeta(scalar_type_of(spec.dtype)));
  const Dims sizes = guard(spec.shape);
  const Dims strides = guard(spec.strides);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
      c10::IntArrayRef(sizes.data(), sizes.size()),
      c10::IntArrayRef(strides.data(), strides.size()), spec.offset.guard());
  if (spec.is_number) {
    tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  }
  return tensor;
}

TensorSpec spec_of(const at::Tensor& tensor) {
  if (tensor.layout() != c10::kStrided || tensor.is_nested() || !tensor.has_storage()) {
    throw TypeError("a result is a {}, but Strata has only strided tensors", tensor.toString());
  }
  const auto as_size = [](int64_t size) { return SymInt(size); };
  return {list_from<Shape>(tensor.sizes(), as_size), list_from<Shape>(tensor.strides(), as_size),
          dtype_from(tensor.scalar_type()), tensor.storage_offset()};
}

uint64_t draw_seed(const Generator& generator) {
  const Generator::State state = generator.reserve(1);
  // libtorch's generator keeps only the low half of a seed, so each bit must reach that.
  uint64_t seed = (state.seed * 0x9E3779B97F4A7C15) + state.counter;
  seed = (seed ^ (seed >> 32)) * 0xD6E8FEB86659FD93;
  return seed ^ (seed >> 32);
}

}  // namespace strata::bridge
