// Writes the JSON form of recorded calls, as "recorded_call_json.cpp" reads it.
#include <fmt/ranges.h>
#include <strata/core/detail/json.h>
#include <strata/io/recorded_call.h>

#include <cmath>

namespace strata {
namespace {

using detail::json_string;

template <class Items, class Write>
std::string joined(const Items& items, const Write& write) {
  std::string text;
  for (const auto& item : items) {
    text += text.empty() ? "" : ",";
    text += write(item);
  }
  return text;
}

template <class Items, class Write>
std::string list_json(const Items& items, const Write& write) {
  return '[' + joined(items, write) + ']';
}

std::string integers_json(const Dims& integers) {
  return fmt::format("[{}]", fmt::join(integers, ","));
}

/// Text that gives `number` back when it is read as a double and rounded to `dtype`.
std::string float_json(double number, DType dtype) {
  if (std::isnan(number)) {
    return R"("nan")";
  }
  if (std::isinf(number)) {
    return number > 0 ? R"("inf")" : R"("-inf")";
  }
  if (number == 0 && std::signbit(number)) {
    return "-0.0";  // "-0" would be read as an integer.
  }
  // The shortest text for a float may not survive being rounded twice. Nine digits do.
  return dtype == DType::float64 ? fmt::to_string(number) : fmt::format("{:.9g}", number);
}

std::string complex_json(std::complex<double> number, DType dtype) {
  return fmt::format("[{},{}]", float_json(number.real(), to_real(dtype)),
                     float_json(number.imag(), to_real(dtype)));
}

std::string scalar_json(const Scalar& number) {
  if (number.is_complex()) {
    return fmt::format(R"({{"complex":{}}})",
                       complex_json(number.to<std::complex<double>>(), DType::complex128));
  }
  if (number.is_floating()) {
    return fmt::format(R"({{"float":{}}})", float_json(number.to<double>(), DType::float64));
  }
  return number.is_bool() ? fmt::to_string(number.to<bool>())
                          : fmt::to_string(number.to<int64_t>());
}

std::string elements_json(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) {
    return list_json(tensor.to_vector<std::complex<double>>(), [&](std::complex<double> number) {
      return complex_json(number, tensor.dtype());
    });
  }
  if (is_floating(tensor.dtype()) || is_storage_dtype(tensor.dtype())) {
    return list_json(tensor.to_vector<double>(),
                     [&](double number) { return float_json(number, tensor.dtype()); });
  }
  if (tensor.dtype() != DType::boolean) {
    return fmt::format("[{}]", fmt::join(tensor.to_vector<int64_t>(), ","));
  }
  // Uninitialised memory may hold bytes that are no bool.
  TensorSpec bytes = tensor.spec();
  bytes.dtype = DType::uint8;
  return list_json(Tensor(bytes, tensor.storage()).to_vector<uint8_t>(),
                   [](uint8_t byte) { return byte == 0 ? '0' : '1'; });
}

std::string header_fields(DType dtype, const Dims& shape) {
  return fmt::format(R"("dtype":"{}","shape":{})", dtype, integers_json(shape));
}

std::string strided_json(const Tensor& tensor) {
  if (!tensor.defined()) {
    return "null";
  }
  const int64_t stored = tensor.storage().bytes() / element_size(tensor.dtype());
  return fmt::format(R"({{{},"strides":{},"offset":{},"storage":{}}})",
                     header_fields(tensor.dtype(), tensor.sizes()), integers_json(tensor.strides()),
                     tensor.storage_offset(),
                     elements_json({TensorSpec({stored}, tensor.dtype()), tensor.storage()}));
}

std::string dense_json(const Tensor& tensor) {
  return tensor.defined()
             ? fmt::format(R"({{{},"values":{}}})", header_fields(tensor.dtype(), tensor.sizes()),
                           elements_json(tensor))
             : "null";
}

/// A number that stands for a tensor goes back to being a number, so that it promotes as one.
std::string tensor_argument_json(const Tensor& tensor) {
  if (!tensor.spec().is_number) {
    return strided_json(tensor);
  }
  return visit_any_dtype(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    return scalar_json(*tensor.borrowed_data<T>());
  });
}

std::string argument_json(const Value& value) {
  using Kind = Value::Kind;
  const auto named = [&](std::string_view field) {
    return fmt::format(R"({{"{}":{}}})", field, json_string(to_string(value)));
  };
  switch (value.kind()) {
    case Kind::none: return "null";
    case Kind::boolean:
    case Kind::integer:
    case Kind::floating:
    case Kind::complex: return scalar_json(value.as<Scalar>());
    case Kind::dtype: return named("dtype");
    case Kind::device: return named("device");
    case Kind::layout: return named("layout");
    case Kind::memory_format: return named("memory_format");
    case Kind::tensor: return tensor_argument_json(value.as<Tensor>());
    case Kind::string: return json_string(value.as<std::string>());
    case Kind::int_list:
    case Kind::sym_int_list: return integers_json(value.as<Dims>());
    case Kind::float_list: return list_json(value.as<std::vector<double>>(), scalar_json);
    case Kind::bool_list:
      return list_json(value.as<std::vector<bool>>(), [](bool flag) { return scalar_json(flag); });
    case Kind::tensor_list: return list_json(value.tensors(), strided_json);
    case Kind::string_list: return list_json(value.as<std::vector<std::string>>(), json_string);
    case Kind::scalar_list:  // In a bare list, one float would make floats of the rest.
      return fmt::format(R"({{"scalars":{}}})",
                         list_json(value.as<std::vector<Scalar>>(), scalar_json));
    case Kind::int_lists:
    case Kind::sym_int_lists: return list_json(value.as<std::vector<Dims>>(), integers_json);
    case Kind::generator:
    case Kind::callable: break;
  }
  throw TypeError("a recorded call cannot hold a {}", value.kind());
}

std::string keyword_json(const Keyword& keyword) {
  return fmt::format("{}:{}", json_string(keyword.first), argument_json(keyword.second));
}

std::string expected_fields(const RecordedTensor& tensor) {
  std::string text = fmt::format(R"({},"values":{})", header_fields(tensor.dtype, tensor.shape),
                                 tensor.values.defined() ? elements_json(tensor.values) : "false");
  if (tensor.magnitudes.defined()) {
    text += R"(,"magnitudes":)" + elements_json(tensor.magnitudes);
  }
  if (tensor.unordered.defined()) {
    text += R"(,"unordered":)" + elements_json(tensor.unordered);
  }
  text += tensor.may_alias ? R"(,"may_alias":true)" : "";
  if (tensor.strides) {
    text += R"(,"strides":)" + integers_json(*tensor.strides);
  }
  if (tensor.offset) {
    text += fmt::format(R"(,"offset":{})", *tensor.offset);
  }
  if (tensor.alias_of) {
    text += fmt::format(R"(,"alias_of":{})", *tensor.alias_of);
  }
  return text;
}

std::string result_json(const RecordedResult& result) {
  if (const auto* const tensor = std::get_if<RecordedTensor>(&result)) {
    return '{' + expected_fields(*tensor) + '}';
  }
  const auto* const number = std::get_if<Scalar>(&result);
  return number != nullptr ? scalar_json(*number) : "null";
}

std::string for_argument_json(const RecordedForArgument& entry) {
  return fmt::format(R"({{"arg":{},"item":{},{}}})", entry.argument, entry.item,
                     expected_fields(entry.tensor));
}

}  // namespace

std::string RecordedCall::to_json() const {
  std::string text =
      fmt::format(R"({{"id":{},"op":{},"args":{},"kwargs":{{{}}})", json_string(id),
                  json_string(op), list_json(args, argument_json), joined(kwargs, keyword_json));
  if (error) {
    return text + fmt::format(R"(,"error":{}}})", json_string(*error));
  }
  text += R"(,"out":)" + list_json(results, result_json);
  if (!after.empty()) {
    text += R"(,"after":)" + list_json(after, for_argument_json);
  }
  if (gradients) {
    text += fmt::format(R"(,"grad":{{"cotangents":{},"inputs":{}}})",
                        list_json(gradients->cotangents, dense_json),
                        list_json(gradients->inputs, for_argument_json));
  }
  return text + fmt::format(R"(,"rtol":{},"atol":{}}})", tolerance.relative, tolerance.absolute);
}

}  // namespace strata
