#include "format.h"

#include <algorithm>

namespace strata::pt2 {
namespace {

constexpr int64_t strided_code = 7;

/// In the order of `DType`.
constexpr std::array<int64_t, detail::dtype_table.size()> dtype_codes{
    12, 1, 2, 3, 4, 5, 6, 13, 7, 8, 10, 11, 29, 30, 31, 32, 33};

/// By code, from 1.
constexpr std::array memory_formats{MemoryFormat::contiguous, MemoryFormat::channels_last,
                                    MemoryFormat::channels_last_3d, MemoryFormat::preserve};

/// For an unsigned dtype that Strata lacks, the signed one of its width.
std::optional<DType> signed_twin(int64_t code) {
  switch (code) {
    case 28: return DType::int16;
    case 34: return DType::int32;
    case 35: return DType::int64;
    default: return std::nullopt;
  }
}

constexpr std::array number_words{"bool", "int", "float"};

constexpr std::string_view operator_prefix = "torch.ops.";

std::string foreign_dtype(int64_t code) {
  if (code == 9) {
    return "complex32";
  }
  return fmt::format("the dtype numbered {}", code);
}

template <class List, class Read>
List read_list(const Json& items, Read read) {
  List list;
  for (const Json& item : items.items()) {
    list.push_back((item.*read)());
  }
  return list;
}

template <class List>
Json write_list(const char* tag, const List& list) {
  return tagged(tag, Array(list.begin(), list.end()));
}

}  // namespace

bool is_unsigned_code(const Json& code) { return signed_twin(code.integer()).has_value(); }

detail::StoredType read_stored_type(const Json& code) {
  const std::optional<DType> twin = signed_twin(code.integer());
  return {.dtype = twin ? *twin : read_dtype(code), .is_unsigned = twin.has_value()};
}

DType read_dtype(const Json& code) {
  if (is_unsigned_code(code)) {
    return read_stored_type(code).loaded();
  }
  const auto* const found = std::ranges::find(dtype_codes, code.integer());
  if (found == dtype_codes.end()) {
    throw IoError("it has {}, which Strata lacks; convert the model before exporting it",
                  foreign_dtype(code.integer()));
  }
  return static_cast<DType>(found - dtype_codes.begin());
}

Json write_dtype(DType dtype) { return dtype_codes.at(static_cast<size_t>(dtype)); }

void check_layout(const Json& code) {
  if (code.integer() != strided_code) {
    throw IoError("its layout is not strided; call to_dense() on sparse tensors before exporting");
  }
}

Value read_literal(const Json& argument) {
  const auto& [tag, value] = argument.choice();
  if (tag == "as_none") {
    return {};
  }
  if (tag == "as_bool") {
    return value.boolean();
  }
  if (tag == "as_int") {
    return value.integer();
  }
  if (tag == "as_float") {
    return value.number();
  }
  if (tag == "as_complex") {
    return Scalar(std::complex(value["real"].number(), value["imag"].number()));
  }
  if (tag == "as_string") {
    return value.string();
  }
  if (tag == "as_bools") {
    return read_list<std::vector<bool>>(value, &Json::boolean);
  }
  if (tag == "as_ints") {
    return read_list<Dims>(value, &Json::integer);
  }
  if (tag == "as_floats") {
    return read_list<std::vector<double>>(value, &Json::number);
  }
  if (tag == "as_strings") {
    return read_list<std::vector<std::string>>(value, &Json::string);
  }
  if (tag == "as_scalar_type") {
    return read_dtype(value);
  }
  if (tag == "as_device") {
    return Device();
  }
  if (tag == "as_layout") {
    check_layout(value);
    return Layout::strided;
  }
  if (tag == "as_memory_format" && value.integer() >= 1 &&
      value.integer() <= std::ssize(memory_formats)) {
    return memory_formats.at(value.integer() - 1);
  }
  throw IoError("Strata has no argument like {}", in_quotes(argument.dump()));
}

Json write_literal(const Value& value) {
  using enum Value::Kind;
  switch (value.kind()) {
    case none: return tagged("as_none", true);
    case boolean: return tagged("as_bool", value.as<bool>());
    case integer: return tagged("as_int", value.as<int64_t>());
    case floating: return tagged("as_float", value.as<double>());
    case complex: {
      const auto number = value.as<Scalar>().to<std::complex<double>>();
      return tagged("as_complex", Object{{"real", number.real()}, {"imag", number.imag()}});
    }
    case string: return tagged("as_string", value.as<std::string>());
    case dtype: return tagged("as_scalar_type", write_dtype(value.as<DType>()));
    case device: return tagged("as_device", tagged("type", "cpu"));
    case layout: return tagged("as_layout", strided_code);
    case memory_format: {
      const auto* const found = std::ranges::find(memory_formats, value.as<MemoryFormat>());
      return tagged("as_memory_format", int64_t{found - memory_formats.begin() + 1});
    }
    case int_list:
    case sym_int_list: return write_list("as_ints", value.as<Dims>());
    case float_list: return write_list("as_floats", value.as<std::vector<double>>());
    case bool_list: return write_list("as_bools", value.as<std::vector<bool>>());
    case string_list: return write_list("as_strings", value.as<std::vector<std::string>>());
    case int_lists:
    case sym_int_lists: {
      Array rows;
      for (const Dims& row : value.as<std::vector<Dims>>()) {
        rows.emplace_back(Array(row.begin(), row.end()));
      }
      return tagged("as_int_lists", std::move(rows));
    }
    case generator: throw IoError("a Generator cannot be saved; draw from the default one instead");
    default: throw IoError("the {} {} cannot be saved", value.kind(), value);
  }
}

std::string number_tag(Scalar::Kind kind) {
  if (kind == Scalar::Kind::complex) {
    throw IoError(
        "the format has no place for a complex number that is computed, or in a list; keep it in a "
        "tensor");
  }
  return fmt::format("as_sym_{}", number_words.at(static_cast<size_t>(kind)));
}

std::optional<Scalar::Kind> number_kind(std::string_view tag) {
  using enum Scalar::Kind;
  for (const Scalar::Kind kind : {boolean, integer, floating}) {
    if (tag.starts_with("as_sym_") && tag == number_tag(kind)) {
      return kind;
    }
  }
  return std::nullopt;
}

std::string number_table(Scalar::Kind kind) {
  return fmt::format("sym_{}_values", number_words.at(static_cast<size_t>(kind)));
}

DType dtype_for(Scalar::Kind kind) {
  return std::array{DType::boolean, DType::int64, DType::float64, DType::complex128}.at(
      static_cast<size_t>(kind));
}

const std::string* name_in(const Json& argument) {
  const auto& [tag, value] = argument.choice();
  const Json* const name = tag == "as_tensor" ? &value["name"]
                           : number_kind(tag) ? value.find("as_name")
                                              : nullptr;
  return name != nullptr ? &name->string() : nullptr;
}

std::string operator_name(const std::string& target) {
  const size_t dot = target.find('.', operator_prefix.size());
  if (!target.starts_with(operator_prefix) || dot == std::string::npos) {
    return target;
  }
  std::string name = target;
  if (name.ends_with(".default") && name.rfind('.') > dot) {
    name.resize(name.rfind('.'));
  }
  return name.replace(dot, 1, "::").substr(operator_prefix.size());
}

std::string target_for(std::string_view operator_name) {
  const size_t colons = operator_name.find("::");
  return fmt::format("{}{}.{}{}", operator_prefix, operator_name.substr(0, colons),
                     operator_name.substr(colons + 2),
                     operator_name.find('.') == std::string_view::npos ? ".default" : "");
}

}  // namespace strata::pt2
