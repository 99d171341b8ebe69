#include "symbols.h"

#include <algorithm>
#include <numeric>

#include "format.h"

namespace strata::pt2 {
namespace {

/// Dense strides in the order that `strides` had at export.
Shape dense_like(const Shape& shape, const Array& strides) {
  Dims order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::all_of(strides, [](const Json& stride) { return hint_of(stride) > 0; })) {
    std::ranges::sort(order, std::greater(),
                      [&](int64_t d) { return std::pair(hint_of(strides[d]), -d); });
  }
  return dense_strides(shape, order);
}

}  // namespace

Symbols Symbols::unnamed() const {
  Symbols other;
  other.env_ = env_;
  return other;
}

std::optional<Scalar> Symbols::named(std::string_view name) const {
  if (const auto found = values_.find(name); found != values_.end()) {
    return simplify(found->second);
  }
  return outside_ ? outside_(name) : std::nullopt;
}

std::optional<Scalar> Symbols::evaluate(std::string_view text) const {
  if (values_.contains(text)) {
    return named(text);
  }
  return parse_expression(text, [&](std::string_view name) { return named(name); });
}

std::optional<SymInt> Symbols::find(const Json& size) const {
  if (const Json* const plain = size.find("as_int")) {
    return plain->integer();
  }
  const std::optional<Scalar> value = evaluate(text_of(size));
  return value && value->is_integer() ? std::optional(value->to_sym_int()) : std::nullopt;
}

void Symbols::remember(std::string_view text, const Scalar& value) {
  values_.emplace(expression_name(text), value);
}

TensorSpec Symbols::spec(const Json& meta,
                         const std::function<SymInt(const Json&)>& size_of) const {
  check_layout(meta["layout"]);
  const Array& sizes = meta["sizes"].items();
  const Array& strides = meta["strides"].items();
  if (std::ssize(sizes) > max_rank) {
    throw IoError("its rank is {}, and the limit is {}", sizes.size(), max_rank);
  }
  if (strides.size() != sizes.size()) {
    throw IoError("it has {} sizes, but {} strides", sizes.size(), strides.size());
  }
  TensorSpec spec({}, read_dtype(meta["dtype"]));
  for (const Json& size : sizes) {
    const Json* const plain = size.find("as_int");
    if (plain != nullptr && plain->integer() < 0) {
      throw IoError("it has the size {}", plain->integer());
    }
    spec.shape.push_back(plain != nullptr ? plain->integer() : size_of(size));
  }
  for (const Json& stride : strides) {
    const std::optional<SymInt> known = find(stride);
    if (!known) {
      spec.strides = dense_like(spec.shape, strides);
      break;
    }
    spec.strides.push_back(*known);
  }
  spec.offset = find(meta["storage_offset"]).value_or(0);
  return spec;
}

TensorSpec Symbols::result_spec(const Json& meta, std::string_view origin,
                                std::vector<Scalar>& defined) {
  return spec(meta, [&](const Json& size) {
    if (const std::optional<SymInt> known = find(size)) {
      return *known;
    }
    // Not the file's range, which holds only after its assertions and would make them trivial.
    const SymInt symbol = env_.new_unbacked_int(origin);
    remember(text_of(size), defined.emplace_back(symbol));
    return symbol;
  });
}

const std::string& text_of(const Json& size) { return size["as_expr"]["expr_str"].string(); }

std::optional<int64_t> hint_of(const Json& size) {
  const Json* const expression = size.find("as_expr");
  const Json* const hint = expression != nullptr ? expression->find("hint") : &size;
  const Json* const value = hint != nullptr ? hint->find("as_int") : nullptr;
  return value != nullptr ? std::optional(value->integer()) : std::nullopt;
}

bool reads_layout(std::string_view op_name) {
  return op_name == "aten::sym_stride.int" || op_name == "aten::sym_storage_offset";
}

bool add_guard(SymBool condition) {
  const std::optional<Scalar> example = example_of(condition);
  return example && example->to<bool>() && static_cast<bool>(condition);
}

}  // namespace strata::pt2
