#include "samples/guess.h"

#include <fmt/ranges.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "samples/sample_text.h"

namespace strata::tools {
namespace {

/// How the tensors after the first relate to it.
enum class Companion : uint8_t { by_name, same_shape, per_column, per_row, transposed };

struct GuessPattern {
  DType dtype;
  size_t rank;
  Companion companion;
  /// Not a multiple of any vector width, unless the kernel insists.
  int64_t columns;
  int64_t rows = 4;
};

bool name_has(const Parameter& parameter, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return parameter.name.find(part) != std::string::npos; });
}

std::string guess_tensor(const Parameter& parameter, const GuessPattern& pattern, bool is_first) {
  if (name_has(parameter, {"index", "indices", "idx", "ids", "position", "slot", "label"})) {
    std::vector<int64_t> distinct(static_cast<size_t>(pattern.rows));
    std::iota(distinct.rbegin(), distinct.rend(), 0);
    return fmt::format("int64[{}] of {}", pattern.rows, distinct);
  }
  std::vector<int64_t> sizes(pattern.rank, pattern.rows);
  sizes.back() = pattern.columns;
  Companion companion = is_first ? Companion::same_shape : pattern.companion;
  if (companion == Companion::by_name) {
    const bool is_vector =
        parameter.name == "w" || name_has(parameter, {"weight", "bias", "gamma", "beta"});
    companion = is_vector ? Companion::per_column : Companion::same_shape;
  }
  if (companion == Companion::per_column || companion == Companion::per_row) {
    sizes = {companion == Companion::per_row ? sizes.front() : sizes.back()};
  } else if (companion == Companion::transposed) {
    std::ranges::reverse(sizes);
  }
  return fmt::format("{}{}", name_has(parameter, {"mask"}) ? DType::boolean : pattern.dtype, sizes);
}

std::string guess_element(const Parameter& parameter, const GuessPattern& pattern, bool is_first) {
  switch (parameter.type.base) {
    case Type::Base::tensor: return guess_tensor(parameter, pattern, is_first);
    case Type::Base::integer:
    case Type::Base::sym_int:
      if (parameter.name == "dim" || parameter.name == "axis") {
        return "0";
      }
      return name_has(parameter, {"size", "_dim"}) ? std::to_string(pattern.columns) : "1";
    case Type::Base::boolean:
    case Type::Base::sym_bool: return "False";
    case Type::Base::string: return "\"\"";
    case Type::Base::dtype: return std::string(to_string(pattern.dtype));
    case Type::Base::device: return "cpu";
    case Type::Base::layout: return "strided";
    case Type::Base::memory_format: return "contiguous_format";
    case Type::Base::int_list:
    case Type::Base::sym_int_list: return "[1]";
    default: return name_has(parameter, {"eps"}) ? "1e-05" : "0.5";
  }
}

std::string guess_call(const Op& op, const GuessPattern& pattern) {
  std::vector<std::string> items;
  bool is_first = true;
  bool needs_names = false;
  for (const Parameter& parameter : op.schema().arguments) {
    const Type& type = parameter.type;
    needs_names = needs_names || parameter.is_keyword_only || parameter.default_value;
    if (parameter.default_value) {
      continue;
    }
    std::string item = "None";
    if (!type.is_optional || type.holds_tensors()) {
      item = guess_element(parameter, pattern, is_first);
      if (type.is_list) {
        const std::vector elements(static_cast<size_t>(type.length > 0 ? type.length : 2), item);
        item = fmt::format("[{}]", fmt::join(elements, ", "));
      }
    }
    // An `out` argument often comes first, and has the shape of the input that follows it.
    is_first = is_first && (!type.holds_tensors() ||
                            (parameter.is_written() && name_has(parameter, {"out", "result"})));
    items.push_back(needs_names ? fmt::format("{}={}", parameter.name, item) : item);
  }
  return fmt::format("{}({})", op, fmt::join(items, ", "));
}

/// In the middle of much more memory than it needs, so that a kernel that takes it for a larger
/// tensor harms nothing.
Tensor with_margins(const Tensor& tensor) {
  const int64_t margin = (int64_t{1} << 16) + (64 * tensor.numel());
  const Tensor memory = zeros({(2 * margin) + tensor.numel()}, tensor.dtype());
  return as_strided(memory, tensor.sym_sizes(), tensor.sym_strides(), margin).copy_(tensor);
}

std::optional<std::string> refusal_of(const std::string& text) {
  try {
    const SampleCall call = parse_sample(text);
    call.op.call(map_tensors(call.args, with_margins));
    return std::nullopt;
  } catch (const std::exception& error) {
    return error.what();
  }
}

/// The likeliest first.
std::vector<GuessPattern> guess_patterns() {
  std::vector<GuessPattern> patterns;
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::float16,
                            DType::int64, DType::int32, DType::uint8, DType::int8}) {
    for (const int64_t columns : {19, 32, 4}) {
      for (const size_t rank : {2, 1, 3, 4}) {
        for (const Companion companion :
             {Companion::by_name, Companion::same_shape, Companion::per_column, Companion::per_row,
              Companion::transposed}) {
          patterns.push_back({dtype, rank, companion, columns});
        }
      }
    }
  }
  return patterns;
}

}  // namespace

Guess guess_sample(const Op& op) {
  Guess guess;
  std::set<std::string> tried;
  for (GuessPattern pattern : guess_patterns()) {
    const std::string call = guess_call(op, pattern);
    if (!tried.insert(call).second) {
      continue;
    }
    const std::optional<std::string> refusal = refusal_of(call);
    if (tried.size() == 1) {
      guess.first_call = call;
      guess.first_refusal = refusal.value_or("");
    }
    if (!refusal) {
      guess.call = call;
      pattern.rows = pattern.columns;
      const std::string square = guess_call(op, pattern);
      guess.square_call = pattern.rank <= 3 && !refusal_of(square) ? square : call;
      break;
    }
  }
  return guess;
}

}  // namespace strata::tools
