#include "samples/guess.h"

#include <fmt/ranges.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <set>

#include "samples/sample_text.h"

namespace strata::tools {
namespace {

/// How the tensors after the first relate to it.
enum class Companion : uint8_t {
  by_name,
  same_shape,
  /// The second factor of a product, and its bias.
  matrix,
  /// The weight and the bias of a linear layer or a convolution.
  layer,
  per_column,
  per_row,
  transposed,
  /// An `out` argument is half as wide as the others, as for a gated activation.
  gated,
  /// A cache holds its rows in blocks.
  paged,
};

/// Sizes that need not be equal differ, so that a kernel that mixes them up shows, and so that
/// opcheck does not take two unrelated tensors for interchangeable.
struct GuessPattern {
  DType dtype;
  size_t rank;
  Companion companion;
  /// Not a multiple of any vector width, unless the kernel insists.
  int64_t columns;
  /// The sizes before the columns are the last of these.
  std::array<int64_t, 3> rows = {2, 3, 4};
  int64_t features = 5;
  int64_t cache_rows = 7;

  [[nodiscard]] std::vector<int64_t> sizes() const {
    std::vector<int64_t> all(rows.end() - static_cast<ptrdiff_t>(rank - 1), rows.end());
    all.push_back(columns);
    return all;
  }

  /// How many indices or boxes there are.
  [[nodiscard]] int64_t items() const { return rank > 1 ? sizes()[0] : rows.back(); }
};

bool contains_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

bool name_has(const Parameter& parameter, std::initializer_list<std::string_view> parts) {
  return contains_any(parameter.name, parts);
}

bool is_out(const Parameter& parameter) {
  return parameter.is_written() && name_has(parameter, {"out", "result"});
}

bool holds_boxes(const Parameter& parameter) {
  return parameter.type.holds_tensors() && name_has(parameter, {"box", "dets"}) &&
         !name_has(parameter, {"score", "idx", "ind"});
}

/// Corners (x1, y1, x2, y2), in threes: two that mostly overlap, and one that overlaps them a
/// little.
std::string guess_boxes(const GuessPattern& pattern) {
  std::vector<int64_t> corners;
  for (int64_t i = 0; i < pattern.items(); ++i) {
    const int64_t x = (20 * (i / 3)) + ((i % 3) * (i % 3));
    corners.insert(corners.end(), {x, x + 2, x + 10, x + 14});
  }
  return fmt::format("{}[{}, 4] of {}", pattern.dtype, pattern.items(), corners);
}

std::vector<int64_t> sizes_by_name(const Parameter& parameter, const GuessPattern& pattern) {
  std::vector<int64_t> sizes = pattern.sizes();
  if (name_has(parameter, {"scale"}) && parameter.is_written()) {
    sizes.back() = 1;
  } else if (parameter.name == "w" ||
             name_has(parameter, {"weight", "bias", "gamma", "beta", "scale"})) {
    sizes = {sizes.back()};
  } else if (name_has(parameter, {"cache", "table"}) && pattern.rank > 1) {
    sizes.front() = pattern.cache_rows;
    if (pattern.companion == Companion::paged) {
      sizes.insert(sizes.begin() + 1, pattern.features);
    }
  }
  return sizes;
}

/// Of any tensor but the first.
std::vector<int64_t> companion_sizes(const Parameter& parameter, const GuessPattern& pattern) {
  std::vector<int64_t> sizes = pattern.sizes();
  const bool is_bias = name_has(parameter, {"bias"});
  switch (pattern.companion) {
    case Companion::same_shape: return sizes;
    case Companion::per_column: return {sizes.back()};
    case Companion::per_row: return {sizes.front()};
    case Companion::transposed: return {sizes.rbegin(), sizes.rend()};
    case Companion::matrix:
      return is_bias ? std::vector{pattern.features} : std::vector{sizes.back(), pattern.features};
    case Companion::layer: {
      std::vector<int64_t> weight = {pattern.features,
                                     sizes[std::min<size_t>(1, pattern.rank - 1)]};
      weight.resize(is_bias ? 1 : std::max<size_t>(2, pattern.rank), 3);
      return weight;
    }
    default: return sizes_by_name(parameter, pattern);
  }
}

std::string guess_tensor(const Parameter& parameter, const GuessPattern& pattern, bool is_first) {
  if (name_has(parameter, {"index", "indices", "idx", "ids", "position", "slot", "label"})) {
    std::vector<int64_t> distinct(static_cast<size_t>(pattern.items()));
    std::iota(distinct.rbegin(), distinct.rend(), 0);
    return fmt::format("int64[{}] of {}", pattern.items(), distinct);
  }
  if (holds_boxes(parameter) && pattern.rank == 2 && pattern.columns == 4) {
    return guess_boxes(pattern);
  }
  std::vector<int64_t> sizes = is_first ? pattern.sizes() : companion_sizes(parameter, pattern);
  const bool has_features =
      pattern.companion == Companion::matrix || pattern.companion == Companion::layer;
  if (has_features && is_out(parameter) && pattern.rank == 2) {
    sizes = {pattern.items(), pattern.features};
  } else if (pattern.companion == Companion::gated && !is_out(parameter)) {
    sizes.back() *= 2;
  }
  return fmt::format("{}{}", name_has(parameter, {"mask"}) ? DType::boolean : pattern.dtype, sizes);
}

std::string_view guess_string(const Parameter& parameter) {
  if (name_has(parameter, {"dtype"})) {
    return "auto";
  }
  if (name_has(parameter, {"approx"})) {
    return "none";
  }
  return name_has(parameter, {"reduc"}) ? "mean" : "";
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
    case Type::Base::string: return fmt::format("\"{}\"", guess_string(parameter));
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
    is_first = is_first && (!type.holds_tensors() || is_out(parameter));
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
std::vector<GuessPattern> guess_patterns(const Op& op) {
  using enum Companion;
  std::vector<GuessPattern> patterns;
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::float16,
                            DType::int64, DType::int32, DType::uint8, DType::int8}) {
    if (std::ranges::any_of(op.schema().arguments, holds_boxes)) {
      patterns.push_back({dtype, 2, per_row, 4, {2, 3, 6}});
    }
    if (contains_any(op.name(), {"_and_mul", "glu", "gated"})) {
      patterns.push_back({dtype, 2, gated, 19});
    }
    for (const int64_t columns : {19, 32, 4}) {
      for (const size_t rank : {2, 1, 3, 4}) {
        for (const Companion companion :
             {by_name, same_shape, matrix, layer, per_column, per_row, transposed, gated, paged}) {
          patterns.push_back({dtype, rank, companion, columns, {2, 3, columns == 4 ? 6 : 4}});
        }
      }
    }
  }
  return patterns;
}

/// All sizes equal, which suits a kernel whichever of them it trusts to agree; and another width of
/// `out`.
std::vector<GuessPattern> other_relations(const Op& op, const GuessPattern& pattern) {
  std::vector<GuessPattern> others;
  if (pattern.rank <= 3) {
    GuessPattern& square = others.emplace_back(pattern);
    square.rows.fill(pattern.columns);
    square.features = square.cache_rows = pattern.columns;
  }
  if (std::ranges::any_of(op.schema().arguments, is_out)) {
    others.emplace_back(pattern).companion =
        pattern.companion == Companion::gated ? Companion::by_name : Companion::gated;
  }
  return others;
}

std::vector<GuessPattern> other_dtypes(const GuessPattern& pattern) {
  std::vector<GuessPattern> others;
  for (const DType dtype : real_dtypes) {
    if (is_floating(dtype)) {
      others.emplace_back(pattern).dtype = dtype;
    }
  }
  return others;
}

}  // namespace

Guess guess_sample(const Op& op) {
  Guess guess;
  std::set<std::string> tried;
  const auto add_if_accepted = [&](const GuessPattern& pattern) {
    const std::string call = guess_call(op, pattern);
    if (!tried.insert(call).second) {
      return;
    }
    const std::optional<std::string> refusal = refusal_of(call);
    if (tried.size() == 1) {
      guess.first_call = call;
      guess.first_refusal = refusal.value_or("");
    }
    if (!refusal) {
      guess.calls.push_back(call);
    }
  };
  for (const GuessPattern& pattern : guess_patterns(op)) {
    add_if_accepted(pattern);
    if (!guess.calls.empty()) {
      for (const GuessPattern& other : other_dtypes(pattern)) {
        add_if_accepted(other);
      }
      for (const GuessPattern& other : other_relations(op, pattern)) {
        if (std::string call = guess_call(op, other); !tried.contains(call)) {
          guess.alternatives.push_back(std::move(call));
        }
      }
      break;
    }
  }
  return guess;
}

}  // namespace strata::tools
