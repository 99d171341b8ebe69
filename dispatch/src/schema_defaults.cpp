#include <array>
#include <utility>

#include "schema_scanner.h"
#include "schema_syntax.h"

// The default values of a schema's arguments.
namespace strata::detail {
namespace {

/// ATen writes a dtype as its number, or by the name of a C type.
std::optional<DType> default_dtype_named(std::string_view word) {
  struct Spelling {
    std::string_view number;
    std::string_view name;
    DType dtype;
  };
  static constexpr std::array<Spelling, 12> spellings{{
      {"0", "uint8", DType::uint8},
      {"1", "int8", DType::int8},
      {"2", "short", DType::int16},
      {"3", "int", DType::int32},
      {"4", "long", DType::int64},
      {"5", "half", DType::float16},
      {"6", "float", DType::float32},
      {"7", "double", DType::float64},
      {"9", "cfloat", DType::complex64},
      {"10", "cdouble", DType::complex128},
      {"11", "bool", DType::boolean},
      {"15", "bfloat16", DType::bfloat16},
  }};
  for (const Spelling& spelling : spellings) {
    if (word == spelling.number || word == spelling.name) {
      return spelling.dtype;
    }
  }
  return parse_dtype(word);
}

/// The words that only one type has. None for any other word.
Value default_enumerator(std::string_view word, Type::Base base) {
  switch (base) {
    case Type::Base::dtype: return default_dtype_named(word);
    case Type::Base::device: return parse_device(word);
    case Type::Base::memory_format: {
      const auto number = SchemaScanner::to_number<uint8_t>(word);
      return number && *number <= static_cast<int>(MemoryFormat::channels_last_3d)
                 ? static_cast<MemoryFormat>(*number)
                 : parse_memory_format(word);
    }
    case Type::Base::layout: return word == "strided" || word == "0" ? Layout::strided : Value();
    case Type::Base::integer: return word == "Mean" ? 1 : Value();
    case Type::Base::boolean: return word == "0" || word == "1" ? word == "1" : Value();
    default: return {};
  }
}

Value single_default(SchemaScanner& scanner, Type::Base base) {
  const size_t start = scanner.position();
  const bool is_quoted = scanner.peek() == '"' || scanner.peek() == '\'';
  if (is_quoted && base != Type::Base::device) {
    return scanner.quoted();
  }
  std::string text = scanner.accept("-") ? "-" : "";
  text += is_quoted ? scanner.quoted() : std::string(scanner.word("+-.:"));
  if (Value enumerator = default_enumerator(text, base); !enumerator.is_none()) {
    return enumerator;
  }
  if (text == "None" && !is_quoted) {
    return {};
  }
  if (text == "True" || text == "False") {
    return text == "True";
  }
  const bool is_float = base == Type::Base::floating || base == Type::Base::sym_float;
  if (const auto integer = SchemaScanner::to_number<int64_t>(text); integer && !is_float) {
    return *integer;
  }
  if (const auto number = SchemaScanner::to_number<double>(text)) {
    return *number;
  }
  scanner.fail_at(start, base == Type::Base::device ? "the name of a device that has a backend"
                                                    : "a default value");
}

/// From after the opening bracket.
Value list_default(SchemaScanner& scanner, Type::Base base) {
  const Type element{.base = base};
  const bool is_nested = element.accepts(Value::Kind::int_list);
  std::vector<Value> items;
  scanner.comma_separated("]", [&] {
    const size_t start = scanner.position();
    items.push_back(is_nested && scanner.accept("[") ? list_default(scanner, Type::Base::integer)
                                                     : single_default(scanner, base));
    if (!element.accepts(items.back().kind())) {
      scanner.fail_at(start, fmt::format("an element of type {}", element));
    }
  });
  return make_list(items, base);
}

}  // namespace

Value read_default(SchemaScanner& scanner, const Type& type) {
  const size_t start = scanner.position();
  const std::string expected = fmt::format("a default of type {}", type);
  const bool is_list = scanner.accept("[");
  if (is_list && !type.is_list) {
    scanner.fail_at(start, expected);
  }
  const Value written =
      is_list ? list_default(scanner, type.base) : single_default(scanner, type.base);
  std::optional<Value> value = convert(written, type);
  if (!value || (type.holds_tensors() && written.is_number())) {
    scanner.fail_at(start, expected);
  }
  return std::move(*value);
}

}  // namespace strata::detail
