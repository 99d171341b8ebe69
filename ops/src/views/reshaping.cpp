#include <strata/core/detail/read_watch.h>
#include <strata/core/detail/row_major.h>
#include <strata/dispatch/mode.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/copy_choice.h>

#include "builtin.h"
#include "families/part_rules.h"
#include "families/shortcuts.h"
#include "families/view.h"

// Views that keep every element, in another shape.
namespace strata {
namespace {

/// `size` with its -1 worked out, so that it has as many elements as `self`.
Shape resolve_size(const TensorSpec& self, Shape size) {
  SymInt* unknown = nullptr;
  for (SymInt& each : size) {
    if (each.word() == -1 && unknown == nullptr) {
      unknown = &each;
    } else if (!expect(each >= 0)) {
      throw ShapeError("the shape {} is invalid: one size may be -1, and none other negative",
                       size);
    }
  }
  const SymInt count = self.numel();
  if (unknown == nullptr) {
    if (expect(numel(size) == count)) {
      return size;
    }
  } else {
    *unknown = 1;
    const SymInt rest = numel(size);
    *unknown = -1;
    if (guard_or_false(rest == 0) && guard_or_false(count == 0)) {
      throw ShapeError("the shape {} is ambiguous for a tensor with no elements", size);
    }
    if (expect(rest > 0) && expect(count % rest == 0)) {
      *unknown = count / rest;
      return size;
    }
  }
  throw ShapeError("the shape {} cannot hold the {} elements of argument 'self', whose shape is {}",
                   size, count, self.shape);
}

/// The strides that show the elements of `self` in `shape`, if there are any. The old dimensions
/// fall into runs that are evenly spaced in memory, and the new ones must divide up those same
/// runs.
std::optional<Shape> view_strides(const TensorSpec& self, const Shape& shape) {
  if (surely_contiguous(self)) {
    return contiguous_strides(shape);
  }
  Shape strides(shape.size(), 1);
  size_t unplaced = shape.size();
  for (size_t d = self.shape.size(); d > 0;) {
    if (--d; is_known(self.shape[d] == 1)) {
      continue;
    }
    const SymInt step = self.strides[d];
    SymInt run = self.shape[d];
    while (d > 0 &&
           surely((self.shape[d - 1] == 1) | (self.strides[d - 1] == sym_max(run, 1) * step))) {
      run *= self.shape[--d];
    }
    SymInt covered = 1;
    while (unplaced > 0 && !is_known(covered == run) &&
           (is_known(shape[unplaced - 1] == 1) || !surely(covered == run))) {
      strides[--unplaced] = covered * step;
      covered *= shape[unplaced];
    }
    if (!surely(covered == run)) {
      return std::nullopt;
    }
  }
  return strides;
}

[[gnu::noinline]] TensorSpec any_view_spec(const TensorSpec& self, const Shape& size) {
  Shape shape = resolve_size(self, size);
  std::optional<Shape> strides = view_strides(self, shape);
  if (!strides && guard_or_false(self.numel() == 0)) {
    strides = contiguous_strides(shape);
  }
  if (!strides) {
    throw ShapeError("argument 'self' is {}, which no strides can show in shape {}; use reshape()",
                     self, shape);
  }
  return restrided(self, std::move(shape), std::move(*strides));
}

/// Sets `strides` to those of a row-major tensor, and counts its elements. 0 unless the sizes are
/// plain and positive: symbols are negative words.
int64_t lay_out_rows(const Shape& shape, Shape& strides) {
  int64_t count = 1;
  for (size_t d = shape.size(); d-- != 0;) {
    strides[d] = SymInt::from_word(count);
    if (shape[d].word() <= 0 || __builtin_mul_overflow(count, shape[d].word(), &count)) {
      return 0;
    }
  }
  return count;
}

[[gnu::flatten]] TensorSpec view_spec(const TensorSpec& self, const Shape& size) {
  TensorSpec result;
  const bool is_short = size.size() <= Shape::inline_capacity;
  if (is_short) {
    result.shape.assign_short(size);
    result.strides.assign_short(size);
  }
  result.offset = self.offset;
  result.dtype = self.dtype;
  const int64_t count = is_short ? lay_out_rows(size, result.strides) : 0;
  if (count == 0 || count != detail::row_major_count(self)) [[unlikely]] {
    result = any_view_spec(self, size);
  }
  return result;
}

Tensor reshape_composite(const Tensor& self, const Shape& size) {
  const Shape shape = resolve_size(self.spec(), size);
  using Choice = detail::CopyChoice;
  const bool is_viewable = [&] {
    const Choice choice(self.spec(), Choice::Kind::recorded);
    return view_strides(self.spec(), shape).has_value();
  }();
  // A copy looks like any other in a graph, and a transform turns a write to a view into others.
  if (self.sym_storage_offset().is_symbolic() &&
      (!is_viewable || current_mode(Key::functionalize) != nullptr)) [[unlikely]] {
    const Choice choice(self.spec(), Choice::Kind::hidden);
    detail::ReadWatch::note_layout(self.spec());
  }
  return view(is_viewable ? self : clone(self, MemoryFormat::contiguous), shape);
}

Tensor flatten_composite(const Tensor& self, int64_t start_dim, int64_t end_dim) {
  const int64_t first = wrap_dim(start_dim, self.dim(), "start_dim");
  const int64_t last = wrap_dim(end_dim, self.dim(), "end_dim");
  if (first > last) {
    throw ShapeError("argument 'start_dim' is {}, which comes after 'end_dim' {} for rank {}",
                     start_dim, end_dim, self.dim());
  }
  if (self.dim() == 0) {
    return view(self, {1});
  }
  Shape shape = self.sym_sizes();
  shape[first] = numel(Shape(&shape[first], &shape[last] + 1));
  shape.erase(&shape[first] + 1, &shape[last] + 1);
  return first == last ? self : reshape(self, shape);
}

TensorSpec expand_spec(const TensorSpec& self, const Shape& size, bool /*implicit*/) {
  const auto refuse = [&](std::string_view reason) {
    return ShapeError("argument 'size' is {}, to which shape {} cannot expand: {}", size,
                      self.shape, reason);
  };
  if (size.size() < self.shape.size()) {
    throw refuse("it has too few dimensions");
  }
  TensorSpec result = restrided(self, size, Shape(size.size(), 0));
  const size_t added = size.size() - self.shape.size();
  for (size_t d = 0; d < self.shape.size(); ++d) {
    SymInt& wanted = result.shape[added + d];
    if (wanted.word() == -1) {
      wanted = self.shape[d];
    }
    if (!broadcasts_to({self.shape[d]}, {wanted})) {
      throw refuse(fmt::format("dim {} has size {}, and only a size of 1 grows", d, self.shape[d]));
    }
    if (is_known(wanted == self.shape[d])) {
      result.strides[added + d] = self.strides[d];
    }
  }
  return result;
}

Tensor unflatten_composite(const Tensor& self, int64_t dim, const Shape& sizes) {
  if (self.dim() == 0 || sizes.empty()) {
    throw ShapeError("a tensor of shape {} has no dim {} to split into {}", self.sym_sizes(), dim,
                     sizes);
  }
  const int64_t d = wrap_dim(dim, self.dim());
  // Resolved against that dimension alone, since the others may be 0.
  const Shape parts = resolve_size({{self.sym_size(d)}, self.dtype()}, sizes);
  Shape shape(self.sym_sizes().begin(), self.sym_sizes().begin() + d);
  std::ranges::copy(parts, std::back_inserter(shape));
  std::copy(self.sym_sizes().begin() + d + 1, self.sym_sizes().end(), std::back_inserter(shape));
  return view(self, shape);
}

TensorSpec same_spec(const TensorSpec& self) { return self; }

TensorSpec resize_spec(const TensorSpec& self, const Shape& size,
                       std::optional<MemoryFormat> memory_format) {
  if (!memory_format && self.shape == size) {
    return self;
  }
  return restrided(self, size,
                   contiguous_strides(size, memory_format.value_or(MemoryFormat::contiguous)));
}

Tensor resize_kernel(const Tensor& self, const Shape& size,
                     std::optional<MemoryFormat> memory_format) {
  TensorSpec spec = resize_spec(self.spec(), size, memory_format);
  // Tried on a storage of no limit first, so that a bad size leaves the real one alone.
  const Tensor trial(spec, Storage::placeholder(INT64_MAX));
  self.storage().grow(spec.extent() * element_size(spec.dtype));
  self.rebind(std::move(spec), self.storage());
  return self;
}

Tensor pass_through(const Tensor& grad) { return grad; }

BatchResult view_batch(const BatchCall& call) {
  return {{view(batch_first(call, 0), with_batch(call.batch_size, example_result(call).shape))}};
}

BatchResult expand_batch(const BatchCall& call) {
  const TensorSpec& result = example_result(call);
  return {
      {expand(batch_aligned(call, result.dim(), 0), with_batch(call.batch_size, result.shape))}};
}

Tensor repeat_composite(const Tensor& self, const Shape& repeats) {
  if (std::ssize(repeats) < self.dim()) {
    throw ShapeError("argument 'repeats' is {}, but needs a count for each dimension of shape {}",
                     repeats, self.sym_sizes());
  }
  // Each dimension gets a new one before it to expand, and the two are then merged.
  const int64_t added = std::ssize(repeats) - self.dim();
  Tensor spaced = self;
  Shape tiled;
  Shape merged;
  for (int64_t d = 0; d < std::ssize(repeats); ++d) {
    if (!expect(repeats[d] >= 0)) {
      throw ValueError("argument 'repeats' is {}, but no count may be negative", repeats);
    }
    if (d < added || !is_known(repeats[d] == 1)) {
      spaced = unsqueeze(spaced, std::ssize(tiled));
      tiled.push_back(repeats[d]);
    }
    const SymInt size = d < added ? 1 : self.sym_size(d - added);
    if (d >= added) {
      tiled.push_back(size);
    }
    merged.push_back(repeats[d] * size);
  }
  return view(clone(expand(spaced, tiled), MemoryFormat::contiguous), merged);
}

}  // namespace

void define_reshaping_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_view(lib, "view(Tensor(a) self, SymInt[] size) -> Tensor(a)", view_spec)
      .vjp(view_vjp(reshape_back))
      .batch(view_batch);
  lib.define("view_as(Tensor(a) self, Tensor other) -> Tensor(a)")
      .composite(
          [](const Tensor& self, const Tensor& other) { return view(self, other.sym_sizes()); });
  lib.define("reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)").composite(reshape_composite);
  lib.define("flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)")
      .composite(flatten_composite);
  lib.define("unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)")
      .composite(unflatten_composite);

  // Autograd sums a gradient down to its argument's shape, which is all that `expand` needs.
  define_view(lib, "expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)",
              expand_spec)
      .vjp(pass_through)
      .batch(expand_batch);
  lib.define("expand_as(Tensor(a) self, Tensor other) -> Tensor(a)")
      .composite(
          [](const Tensor& self, const Tensor& other) { return expand(self, other.sym_sizes()); });
  lib.define("repeat(Tensor self, SymInt[] repeats) -> Tensor").composite(repeat_composite);

  define_view(lib, "alias(Tensor(a) self) -> Tensor(a)", same_spec)
      .vjp(view_vjp(pass_through))
      .batch(batch_pointwise);
  define_in_place_view(lib, define_view(lib, "detach(Tensor(a) self) -> Tensor(a)", same_spec)
                                .tag(Tag::non_differentiable)
                                .batch(batch_pointwise));

  lib.define(
         "resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None) -> "
         "Tensor(a!)")
      .tag(Tag::changes_metadata)
      .tag(Tag::addresses_storage)
      .tag(Tag::uninitialized)
      .shape(resize_spec)
      .default_kernel(resize_kernel);
}

Tensor view(const Tensor& self, const Shape& size) { return call<"aten::view">(self, size); }

Tensor view_as(const Tensor& self, const Tensor& other) {
  return call<"aten::view_as">(self, other);
}

Tensor reshape(const Tensor& self, const Shape& shape) {
  return call<"aten::reshape">(self, shape);
}

Tensor flatten(const Tensor& self, int64_t start_dim, int64_t end_dim) {
  return call<"aten::flatten.using_ints">(self, start_dim, end_dim);
}

Tensor expand(const Tensor& self, const Shape& size) {
  return call<"aten::expand">(self, size, false);
}

Tensor expand_as(const Tensor& self, const Tensor& other) {
  return call<"aten::expand_as">(self, other);
}

Tensor repeat(const Tensor& self, const Shape& repeats) {
  return call<"aten::repeat">(self, repeats);
}

Tensor unflatten(const Tensor& self, int64_t dim, const Shape& sizes) {
  return call<"aten::unflatten.int">(self, dim, sizes);
}

Tensor alias(const Tensor& self) { return call<"aten::alias">(self); }

Tensor detach(const Tensor& self) { return call<"aten::detach">(self); }

Tensor detach_(const Tensor& self) { return call<"aten::detach_">(self); }

Tensor resize_(const Tensor& self, const Shape& size) {
  return call<"aten::resize_">(self, size, std::optional<MemoryFormat>());
}

}  // namespace strata
