#include "samples/sample_text.h"

#include <fmt/ranges.h>
#include <strata/kernels/factories.h>
#include <strata/testing/op_database.h>

#include <algorithm>

#include "ops.h"

namespace strata::tools {
namespace {

constexpr size_t nowhere = std::string_view::npos;

std::string_view without_spaces(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\n");
  return first == nowhere ? "" : text.substr(first, text.find_last_not_of(" \t\n") + 1 - first);
}

/// Cuts at the commas that are in no brackets and no quotes.
std::vector<std::string_view> comma_separated(std::string_view text) {
  std::vector<std::string_view> items;
  int depth = 0;
  char quote = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (quote != 0) {
      quote = text[i] == quote && text[i - 1] != '\\' ? '\0' : quote;
    } else if (text[i] == '"' || text[i] == '\'') {
      quote = text[i];
    } else if (text[i] == '[' || text[i] == ']') {
      depth += text[i] == '[' ? 1 : -1;
    } else if (text[i] == ',' && depth == 0) {
      items.push_back(without_spaces(text.substr(start, i - start)));
      start = i + 1;
    }
  }
  if (!without_spaces(text).empty()) {
    items.push_back(without_spaces(text.substr(start)));
  }
  return items;
}

Value parse_literal(std::string_view text, std::string_view type) {
  try {
    const Schema schema = Schema::parse(fmt::format("f({} value={}) -> ()", type, text));
    return *schema.arguments[0].default_value;
  } catch (const SchemaError&) {
    throw ValueError("'{}' is no {}", text, type);
  }
}

/// Also a complex number, as Python writes it: `2j`, `1-0.5j`.
Scalar parse_scalar(std::string_view text) {
  if (!text.ends_with('j')) {
    return parse_literal(text, "Scalar").as<Scalar>();
  }
  size_t sign = text.find_last_of("+-");
  if (sign != nowhere && sign > 0 && (text[sign - 1] == 'e' || text[sign - 1] == 'E')) {
    sign = text.find_last_of("+-", sign - 1);
  }
  const auto part = [](std::string_view digits) {
    return parse_literal(digits.substr(digits.starts_with('+') ? 1 : 0), "float").as<double>();
  };
  sign = sign == nowhere ? 0 : sign;
  return std::complex(sign == 0 ? 0.0 : part(text.substr(0, sign)),
                      part(text.substr(sign, text.size() - sign - 1)));
}

std::vector<Scalar> parse_scalars(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) {
    throw ValueError("'{}' is no list of numbers; write one as [1, 2-0.5j]", text);
  }
  std::vector<Scalar> numbers;
  std::ranges::transform(comma_separated(text.substr(1, text.size() - 2)),
                         std::back_inserter(numbers), parse_scalar);
  return numbers;
}

Tensor parse_tensor(std::string_view text, Sampler& make) {
  if (text == "None") {
    return {};
  }
  const size_t open = text.find('[');
  const size_t close = text.find(']');
  const std::optional<DType> dtype = parse_dtype(without_spaces(text.substr(0, open)));
  if (!dtype || close == nowhere || close < open) {
    throw ValueError("'{}' is no tensor; write one as float32[4, 8]", text);
  }
  const auto shape = parse_literal(text.substr(open, close + 1 - open), "int[]").as<Shape>();
  const std::string_view rest = without_spaces(text.substr(close + 1));
  if (rest.empty()) {  // Integers may be indices, so they are 0 or 1.
    return is_inexact(*dtype) ? make(shape, 0.9, 2, dtype) : make(shape, 0, 1, dtype);
  }
  if (const size_t dots = rest.find(".."); rest.starts_with("in ") && dots != nowhere) {
    return make(shape, parse_literal(rest.substr(3, dots - 3), "float").as<double>(),
                parse_literal(rest.substr(dots + 2), "float").as<double>(), dtype);
  }
  if (rest.starts_with("of ") && is_complex(*dtype)) {
    return tensor(parse_scalars(without_spaces(rest.substr(3))), *dtype).reshape(shape).detach();
  }
  if (rest.starts_with("of ")) {
    const Tensor elements =
        is_floating(*dtype)
            ? tensor(parse_literal(rest.substr(3), "float[]").as<std::vector<double>>(), *dtype)
            : tensor(parse_literal(rest.substr(3), "int[]").as<std::vector<int64_t>>(), *dtype);
    return elements.reshape(shape).detach();
  }
  throw ValueError("'{}' cannot follow a tensor; write 'in 0..3' or 'of [0, 2, 5]'", rest);
}

Value parse_argument(std::string_view text, const Type& type, Sampler& make) {
  if (const std::optional<Device> device = parse_device(text);
      device && type.base == Type::Base::device) {
    return *device;
  }
  if (type.base == Type::Base::scalar && text != "None") {
    return type.is_list ? Value(parse_scalars(text)) : Value(parse_scalar(text));
  }
  if (!type.holds_tensors()) {
    return parse_literal(text, to_string(type));
  }
  if (!type.is_list || text == "None") {
    return parse_tensor(text, make);
  }
  if (!text.starts_with('[') || !text.ends_with(']')) {
    throw ValueError("'{}' is no list of tensors; write one as [float32[4], float32[4]]", text);
  }
  std::vector<Tensor> tensors;
  for (const std::string_view item : comma_separated(text.substr(1, text.size() - 2))) {
    tensors.push_back(parse_tensor(item, make));
  }
  return tensors;
}

Values parse_arguments(const Schema& schema, std::string_view text) {
  Sampler make(default_dtype);
  Values positional;
  std::vector<Keyword> keywords;
  for (const std::string_view item : comma_separated(text)) {
    const size_t equals = item.find_first_of("=[\"'");
    const bool is_named = equals != nowhere && item[equals] == '=';
    const std::string_view name = without_spaces(item.substr(0, equals));
    const std::optional<size_t> index = is_named ? schema.find_argument(name) : positional.size();
    if (!index || *index >= schema.arguments.size()) {
      throw ValueError("'{}' is no argument of {}", item, schema);
    }
    Value value = parse_argument(is_named ? without_spaces(item.substr(equals + 1)) : item,
                                 schema.arguments[*index].type, make);
    if (is_named) {
      keywords.emplace_back(name, std::move(value));
    } else {
      positional.push_back(std::move(value));
    }
  }
  return schema.bind(positional, keywords);
}

}  // namespace

Op parse_op(std::string_view text) {
  const std::string_view name = without_spaces(text);
  const std::optional<Op> exact = find_op(name);
  const std::vector<Op> ops = exact ? std::vector{*exact} : find_ops(name);
  if (ops.size() != 1) {
    throw ValueError("choose one of {}", fmt::join(ops, ", "));
  }
  return ops[0];
}

SampleCall parse_sample(std::string_view text) {
  try {
    const std::string_view call = without_spaces(text);
    const size_t open = call.find('(');
    if (open == nowhere || !call.ends_with(')')) {
      throw ValueError(
          "write it as a call, such as ext::rms_norm(float32[4, 8], float32[8], 1e-6)");
    }
    const Op op = parse_op(call.substr(0, open));
    return {op, parse_arguments(op.schema(), call.substr(open + 1, call.size() - open - 2))};
  } catch (const Error& error) {
    throw ValueError("cannot read the sample '{}': {}", text, error.what());
  }
}

}  // namespace strata::tools
