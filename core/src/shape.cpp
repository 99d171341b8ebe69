#include <fmt/ranges.h>
#include <strata/core/shape.h>

#include <algorithm>
#include <optional>

namespace strata {
namespace {

[[noreturn]] void throw_too_large(const Shape& shape) {
  throw ShapeError("the shape {} is too large: its sizes multiply to more than 64 bits", shape);
}

/// `a * b`, with an error that shows the whole shape rather than the two factors.
[[gnu::always_inline]] inline SymInt times(SymInt a, SymInt b, const Shape& shape) {
  if (a.is_symbolic() || b.is_symbolic()) [[unlikely]] {
    return a * b;
  }
  int64_t product = 0;
  if (__builtin_mul_overflow(a.word(), b.word(), &product)) [[unlikely]] {
    throw_too_large(shape);
  }
  return product;
}

std::optional<SymInt> broadcast_size(SymInt a, SymInt b) {
  if (is_known(b == 1) || is_known(a == b)) {
    return a;
  }
  if (is_known(a == 1)) {
    return b;
  }
  // Equality first, so that two sizes whose examples are both 1 stay general.
  if (guard_or_false(a == b) || guard_or_false(b == 1)) {
    return a;
  }
  if (guard_or_false(a == 1)) {
    return b;
  }
  return expect(a == b) ? std::optional(a) : std::nullopt;
}

Dims order_of(MemoryFormat format, const Shape& shape) {
  const size_t rank = format == MemoryFormat::channels_last ? 4 : 5;
  if (shape.size() != rank) {
    throw ShapeError("argument 'memory_format' is {}, which needs rank {}, but the shape is {}",
                     format, rank, shape);
  }
  return rank == 4 ? Dims{0, 2, 3, 1} : Dims{0, 2, 3, 4, 1};
}

template <class DimAt>
Shape strides_in_order(const Shape& shape, const DimAt& dim_at) {
  Shape strides = shape;
  SymInt stride = 1;
  for (size_t position = shape.size(); position-- > 0;) {
    strides[dim_at(position)] = stride;
    if (position > 0) {
      stride = times(stride, sym_max(shape[dim_at(position)], 1), shape);
    }
  }
  return strides;
}

/// False for a size that is symbolic or not positive, and on overflow: the cases that need care.
bool multiply_plainly(int64_t& product, SymInt size) {
  return size.word() > 0 && !__builtin_mul_overflow(product, size.word(), &product);
}

[[gnu::noinline]] SymInt numel_with_care(const Shape& shape) {
  if (std::ranges::any_of(shape, [](SymInt size) { return size.word() == 0; })) {
    return 0;
  }
  SymInt product = 1;
  for (const SymInt size : shape) {
    product = times(product, size, shape);
  }
  return product;
}

[[gnu::noinline]] void set_strides_with_care(Shape& strides, const Shape& shape,
                                             MemoryFormat format) {
  if (format == MemoryFormat::preserve) {
    throw ValueError("argument 'memory_format' is {}, but there is no layout to preserve", format);
  }
  strides = format == MemoryFormat::contiguous
                ? strides_in_order(shape, [](size_t position) { return position; })
                : dense_strides(shape, order_of(format, shape));
}

}  // namespace

Dims guard(const Shape& shape) {
  Dims plain;
  for (const SymInt size : shape) {
    plain.push_back(size.guard());
  }
  return plain;
}

SymInt numel(const Shape& shape) {
  int64_t product = 1;
  for (const SymInt size : shape) {
    if (!multiply_plainly(product, size)) [[unlikely]] {
      return numel_with_care(shape);
    }
  }
  return SymInt::from_word(product);
}

bool expect_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](SymInt x, SymInt y) { return expect(x == y); });
}

Shape broadcast_shapes(const Shape& a, const Shape& b, std::string_view a_name,
                       std::string_view b_name) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const SymInt a_size = a[a.size() - back];
    const SymInt b_size = b[b.size() - back];
    if (a_size.word() == b_size.word()) {
      continue;
    }
    const std::optional<SymInt> size = broadcast_size(a_size, b_size);
    if (!size) {
      throw ShapeError(
          "argument '{}' has shape {}, which does not broadcast with shape {} of '{}': at dim -{} "
          "the sizes are {} and {}, and neither is 1",
          b_name, b, a, a_name, back, b_size, a_size);
    }
    result[result.size() - back] = *size;
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(), [](SymInt a, SymInt b) {
           return is_known(a == 1) || guard_or_false(a == b) || guard_or_false(a == 1) ||
                  expect(a == b);
         });
}

[[gnu::flatten]] Shape contiguous_strides(const Shape& shape, MemoryFormat format) {
  Shape strides = shape;
  bool is_plain = format == MemoryFormat::contiguous;
  int64_t stride = 1;
  for (size_t d = shape.size(); is_plain && d-- > 0;) {
    strides[d] = SymInt::from_word(stride);
    is_plain = multiply_plainly(stride, shape[d]);
  }
  if (!is_plain) [[unlikely]] {
    set_strides_with_care(strides, shape, format);
  }
  return strides;
}

Shape dense_strides(const Shape& shape, const Dims& order) {
  const auto exists = [&](int64_t dim) { return dim >= 0 && dim < std::ssize(shape); };
  if (order.size() != shape.size() || !std::ranges::all_of(order, exists)) [[unlikely]] {
    throw ShapeError("argument 'order' is {}, but must list each dimension of shape {}", order,
                     shape);
  }
  return strides_in_order(shape, [&](size_t position) { return order[position]; });
}

void detail::throw_bad_dim(int64_t dim, int64_t rank, std::string_view name) {
  const int64_t count = std::max<int64_t>(rank, 1);
  throw ShapeError("argument '{}' is {}, but for rank {} it must lie in [{}, {}]", name, dim, rank,
                   -count, count - 1);
}

Dims wrap_dims(const Dims& dims, int64_t rank, std::string_view name) {
  Dims wrapped;
  for (const int64_t dim : dims) {
    const int64_t index = wrap_dim(dim, rank, name);
    if (std::ranges::find(wrapped, index) != wrapped.end()) {
      throw ShapeError("argument '{}' is {}, which names dimension {} twice", name, dims, index);
    }
    wrapped.push_back(index);
  }
  return wrapped;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }
std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

}  // namespace strata
