#include <strata/core/detail/formula.h>
#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <cmath>

#include "builtin.h"
#include "families/pointwise.h"
#include "support/arithmetic_dtype.h"
#include "support/precision.h"

namespace strata {
namespace {

// ATen's four options, as a kernel takes them.
using MaybeDType = std::optional<DType>;
using MaybeLayout = std::optional<Layout>;
using MaybeDevice = std::optional<Device>;
using MaybePinned = std::optional<bool>;
using MaybeFormat = std::optional<MemoryFormat>;

constexpr std::string_view option_arguments =
    "*, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None";

/// `name(leading, *, options) -> Tensor`
std::string factory_schema(std::string_view name, std::string_view leading) {
  return fmt::format("{}({}, {}) -> Tensor", name, leading, option_arguments);
}

std::string formatted_factory_schema(std::string_view name, std::string_view leading) {
  return fmt::format("{}({}, {}, MemoryFormat? memory_format=None) -> Tensor", name, leading,
                     option_arguments);
}

template <OpName Name, class... Leading>
Tensor call_factory(const TensorOptions& options, const Leading&... leading) {
  return call<Name>(leading..., options.dtype, MaybeLayout(), options.device, MaybePinned());
}

template <OpName Name, class... Leading>
Tensor call_formatted_factory(const TensorOptions& options, MaybeFormat format,
                              const Leading&... leading) {
  return call<Name>(leading..., options.dtype, MaybeLayout(), options.device, MaybePinned(),
                    format);
}

void check_size(const Shape& size) {
  if (!std::ranges::all_of(size,
                           [](SymInt each) { return each.word() >= 0 || expect(each >= 0); })) {
    throw ShapeError("argument 'size' is {}, but no size may be negative", size);
  }
}

TensorSpec checked_for_fill(TensorSpec spec, const Scalar& value) {
  require_room(value, spec.dtype, "fill_value");
  return spec;
}

TensorSpec empty_spec(const Shape& size, MaybeDType dtype, MaybeLayout /*layout*/,
                      MaybeDevice /*device*/, MaybePinned /*pin_memory*/, MaybeFormat format) {
  check_size(size);
  TensorSpec spec(size, dtype.value_or(default_dtype));
  if (format) {
    spec.strides = contiguous_strides(size, *format);
  }
  return spec;
}

TensorSpec sized_spec(const Shape& size, MaybeDType dtype) {
  return empty_spec(size, dtype, {}, {}, {}, {});
}

TensorSpec like_spec(const TensorSpec& self, MaybeDType dtype, MaybeLayout /*layout*/,
                     MaybeDevice /*device*/, MaybePinned /*pin_memory*/, MaybeFormat format) {
  return self.like(dtype.value_or(self.dtype), format.value_or(MemoryFormat::preserve));
}

/// Whether an integer in its place would give the same length.
bool counts_as_integer(const Scalar& number) {
  return !number.is_floating() ||
         (!number.is_symbolic() && std::abs(number.to<double>()) < 0x1p31 &&
          number.is(std::trunc(number.to<double>())));
}

SymInt arange_length(const Scalar& start, const Scalar& end, const Scalar& step) {
  const auto refuse = [&](std::string_view reason) {
    return ValueError("arguments 'start', 'end' and 'step' are {}, {} and {}: {}", start, end, step,
                      reason);
  };
  const bool is_symbolic = start.is_symbolic() || end.is_symbolic() || step.is_symbolic();
  if (step.is(0)) {
    throw refuse("the step must not be zero");
  }
  if (is_symbolic ? counts_as_integer(start) && counts_as_integer(end) && counts_as_integer(step)
                  : !start.is_floating() && !end.is_floating() && !step.is_floating()) {
    const SymInt span = end.to_sym_int() - start.to_sym_int();
    const SymInt stride = step.to_sym_int();
    if (!expect(stride > 0 ? span >= 0 : span <= 0)) {
      throw refuse("the step leads away from the end");
    }
    return -(-span / stride);
  }
  if (is_symbolic) {
    using detail::Formula;
    const Formula span = Formula::of("sub", {Formula::of("float", {end}), start});
    const Formula steps = Formula::of("truediv", {span, step});
    const SymInt length = Formula::of("ceil", {steps}).value().to_sym_int();
    if (!expect(Formula::of("ge", {steps, Scalar(0)}).value().to_sym_bool() & (length >= 0))) {
      throw refuse("the step leads away from the end");
    }
    return length;
  }
  const double length = (end.to<double>() - start.to<double>()) / step.to<double>();
  if (length < 0) {
    throw refuse("the step leads away from the end");
  }
  if (!(length < 0x1p62)) {
    throw refuse("they must be finite, and give fewer than 2^62 elements");
  }
  return static_cast<int64_t>(std::ceil(length));
}

TensorSpec arange_spec(const Scalar& start, const Scalar& end, const Scalar& step,
                       MaybeDType dtype) {
  const DType type = dtype.value_or(promote_types(promoted_dtype(start, end, step), DType::int64));
  require_arithmetic(type);
  if (type == DType::boolean || is_complex(type)) {
    throw TypeError("argument 'dtype' is {}, which cannot count", type);
  }
  return {{arange_length(start, end, step)}, type};
}

TensorOptions options_like(const Tensor& self, MaybeDType dtype, MaybeDevice device) {
  return {dtype.value_or(self.dtype()), device.value_or(self.device())};
}

/// A view of `size` that holds one element, and that vmap batches wherever it does `self`.
Tensor batched_as(const Tensor& self, const Shape& size) {
  check_size(size);
  return expand(any(narrow(unsqueeze(detach(self), 0), 0, 0, 0)), size);
}

// A result that is batched with `self` can be filled with values that differ among examples.

Tensor new_full_composite(const Tensor& self, const Shape& size, const Scalar& value,
                          MaybeDType dtype, MaybeLayout /*layout*/, MaybeDevice device,
                          MaybePinned /*pin_memory*/) {
  const TensorOptions options = options_like(self, dtype, device);
  return self.keys().has(Key::vmap)
             ? full_like(batched_as(self, size), value, options, MemoryFormat::contiguous)
             : full(size, value, options);
}

Tensor new_empty_composite(const Tensor& self, const Shape& size, MaybeDType dtype,
                           MaybeLayout /*layout*/, MaybeDevice device, MaybePinned /*pin_memory*/) {
  const TensorOptions options = options_like(self, dtype, device);
  return self.keys().has(Key::vmap)
             ? empty_like(batched_as(self, size), options, MemoryFormat::contiguous)
             : empty(size, options);
}

/// Defines `name`, `name_like` and `new_name`, which fill their result with `value`.
void define_constant(Library& lib, std::string_view name, int value, SourceLocation where = {}) {
  lib.define(factory_schema(name, "SymInt[] size"), where)
      .shape(sized_spec, where)
      .default_kernel([value](const Shape&, MaybeDType, MaybeLayout, MaybeDevice, MaybePinned,
                              Tensor& out) { fill_(out, value); },
                      where);
  lib.define(formatted_factory_schema(fmt::format("{}_like", name), "Tensor self"), where)
      .tag(Tag::non_differentiable)
      .shape(like_spec, where)
      .batch(batch_like, where)
      .default_kernel([value](const Tensor&, MaybeDType, MaybeLayout, MaybeDevice, MaybePinned,
                              MaybeFormat, Tensor& out) { fill_(out, value); },
                      where);
  lib.define(factory_schema(fmt::format("new_{}", name), "Tensor self, SymInt[] size"), where)
      .composite(
          [value](const Tensor& self, const Shape& size, MaybeDType dtype, MaybeLayout,
                  MaybeDevice device, MaybePinned) {
            return new_full_composite(self, size, value, dtype, {}, device, {});
          },
          where);
}

void define_empty(Library& lib) {
  lib.define(formatted_factory_schema("empty.memory_format", "SymInt[] size"))
      .tag(Tag::uninitialized)
      .shape(empty_spec)
      .default_kernel([](const Shape& size, MaybeDType dtype, MaybeLayout, MaybeDevice device,
                         MaybePinned, MaybeFormat format) {
        return Tensor::allocate(empty_spec(size, dtype, {}, {}, {}, format),
                                device.value_or(Device()));
      });
  lib.define(factory_schema("empty_strided", "SymInt[] size, SymInt[] stride"))
      .tag(Tag::uninitialized)
      .shape([](const Shape& size, const Shape& stride, MaybeDType dtype) {
        return TensorSpec(size, stride, dtype.value_or(default_dtype));
      })
      .default_kernel([](const Shape&, const Shape&, MaybeDType, MaybeLayout, MaybeDevice,
                         MaybePinned, Tensor&) {});
  lib.define(formatted_factory_schema("empty_like", "Tensor self"))
      .tag(Tag::uninitialized)
      .tag(Tag::non_differentiable)
      .shape(like_spec)
      .batch(batch_like)
      .default_kernel([](const Tensor&, MaybeDType, MaybeLayout, MaybeDevice, MaybePinned,
                         MaybeFormat, Tensor&) {});
  lib.define(factory_schema("new_empty", "Tensor self, SymInt[] size"))
      .tag(Tag::uninitialized)
      .composite(new_empty_composite);
}

void define_full(Library& lib) {
  lib.define(factory_schema("full", "SymInt[] size, Scalar fill_value"))
      .shape([](const Shape& size, const Scalar& value, MaybeDType dtype) {
        return checked_for_fill(sized_spec(size, dtype.value_or(value.dtype())), value);
      })
      .default_kernel([](const Shape&, const Scalar& value, MaybeDType, MaybeLayout, MaybeDevice,
                         MaybePinned, Tensor& out) { fill_(out, value); });
  lib.define(formatted_factory_schema("full_like", "Tensor self, Scalar fill_value"))
      .tag(Tag::non_differentiable)
      .shape([](const TensorSpec& self, const Scalar& value, MaybeDType dtype, Unused, Unused,
                Unused, MaybeFormat format) {
        return checked_for_fill(like_spec(self, dtype, {}, {}, {}, format), value);
      })
      .batch(batch_like)
      .default_kernel([](const Tensor&, const Scalar& value, MaybeDType, MaybeLayout, MaybeDevice,
                         MaybePinned, MaybeFormat, Tensor& out) { fill_(out, value); });
  lib.define(factory_schema("new_full", "Tensor self, SymInt[] size, Scalar fill_value"))
      .composite(new_full_composite);
  lib.define(factory_schema("scalar_tensor", "Scalar s"))
      .composite(
          [](const Scalar& s, MaybeDType dtype, MaybeLayout, MaybeDevice device, MaybePinned) {
            const DType inexact = promote_types(s.dtype(), default_dtype);
            return full({}, s, {dtype.value_or(inexact), device});
          });
}

void define_arange(Library& lib) {
  lib.define(factory_schema("arange.start_step", "Scalar start, Scalar end, Scalar step=1"))
      .shape(arange_spec);
  lib.define(factory_schema("arange.start", "Scalar start, Scalar end"))
      .composite([](const Scalar& start, const Scalar& end, MaybeDType dtype, MaybeLayout,
                    MaybeDevice device,
                    MaybePinned) { return arange(start, end, 1, {dtype, device}); });
  lib.define(factory_schema("arange", "Scalar end"))
      .composite([](const Scalar& end, MaybeDType dtype, MaybeLayout, MaybeDevice device,
                    MaybePinned) { return arange(0, end, 1, {dtype, device}); });
}

Tensor eye_composite(SymInt n, SymInt m, MaybeDType dtype, MaybeLayout /*layout*/,
                     MaybeDevice device, MaybePinned /*pin_memory*/) {
  check_size({n, m});
  const TensorOptions options(DType::int64, device);
  return to(unsqueeze(arange(n, options), 1) == arange(m, options), dtype.value_or(default_dtype));
}

/// An end of a `linspace` in double precision, with the value that it has in the result's dtype.
Tensor as_end(const Tensor& end, const TensorOptions& options) {
  if (end.dim() != 0) {
    throw ShapeError("'start' and 'end' must have rank 0, but one has shape {}", end.sym_sizes());
  }
  return to_double(to(detach(end), options.device.value_or(end.device()), options.dtype.value()));
}

Tensor as_end(const Scalar& end, const TensorOptions& options) {
  return to_double(scalar_tensor(end, options));
}

/// The device of whichever end is a tensor that is not on the CPU.
template <class Start, class End>
MaybeDevice device_of_ends(const Start& start, const End& end) {
  const Device device = detail::device_of_call(Values{start, end});
  return device.is_cpu() ? MaybeDevice() : device;
}

template <class Start, class End>
Tensor linspace_composite(const Start& start, const End& end, int64_t steps, MaybeDType dtype,
                          MaybeLayout /*layout*/, MaybeDevice device, MaybePinned /*pin_memory*/) {
  const bool has_complex_end = is_complex(start.dtype()) || is_complex(end.dtype());
  const DType type = dtype.value_or(has_complex_end ? to_complex(default_dtype) : default_dtype);
  if (has_complex_end && !is_complex(type)) {
    throw TypeError("argument 'dtype' is {}, but must be complex, as an end is", type);
  }
  if (steps < 0 || (type == DType::boolean && steps > 1)) {
    throw ValueError("argument 'steps' is {}, which {} values cannot be spaced in", steps, type);
  }
  const TensorOptions options(type, device ? device : device_of_ends(start, end));
  const Tensor first = as_end(start, options);
  const Tensor last = as_end(end, options);
  if (steps == 1) {
    return to_copy(view(first, {1}), type);
  }
  // Each half counts from its own end, so that both ends are exact.
  const Tensor index = arange(steps, {DType::float64, first.device()});
  // Halves, since the ends may be further apart than a double can say.
  const Tensor half_step = ((last / 2) - (first / 2)) / (steps - 1);
  return to(where(index < steps / 2, first + (2 * index * half_step),
                  last - (2 * ((steps - 1) - index) * half_step)),
            type);
}

void define_spaced(Library& lib) {
  lib.define(factory_schema("eye.m", "SymInt n, SymInt m")).composite(eye_composite);
  lib.define(factory_schema("eye", "SymInt n"))
      .composite([](SymInt n, MaybeDType dtype, MaybeLayout, MaybeDevice device, MaybePinned) {
        return eye(n, n, {dtype, device});
      });
  lib.define(factory_schema("linspace", "Scalar start, Scalar end, int steps"))
      .composite(linspace_composite<Scalar, Scalar>);
  lib.define(factory_schema("linspace.Scalar_Tensor", "Scalar start, Tensor end, int steps"))
      .composite(linspace_composite<Scalar, Tensor>);
  lib.define(factory_schema("linspace.Tensor_Scalar", "Tensor start, Scalar end, int steps"))
      .composite(linspace_composite<Tensor, Scalar>);
  lib.define(factory_schema("linspace.Tensor_Tensor", "Tensor start, Tensor end, int steps"))
      .composite(linspace_composite<Tensor, Tensor>);
}

}  // namespace

void define_factory_ops(Builtins& libs) {
  define_spaced(libs.aten);
  libs.aten.define("lift_fresh_copy(Tensor self) -> Tensor").composite([](const Tensor& self) {
    return clone(self);
  });
  define_empty(libs.aten);
  define_constant(libs.aten, "zeros", 0);
  define_constant(libs.aten, "ones", 1);
  define_full(libs.aten);
  define_arange(libs.aten);
  libs.aten.define("lift_fresh(Tensor(a) self) -> Tensor(a)")
      .tag(Tag::adopts_constant)
      .tag(Tag::linear)
      .batch(batch_pointwise)
      .fallthrough(Key::autograd)
      .shape([](const TensorSpec& self) { return self; })
      .default_kernel([](const Tensor& self) { return self; });
}

Tensor tensor(const NestedList& values, const TensorOptions& options) {
  const Tensor fresh = lift_fresh(values.to_tensor(options.dtype));
  return options.device ? to(fresh, *options.device) : fresh;
}

Tensor lift_fresh(const Tensor& self) { return call<"aten::lift_fresh">(self); }

Tensor empty(const Shape& size, const TensorOptions& options, MaybeFormat memory_format) {
  return call_formatted_factory<"aten::empty.memory_format">(options, memory_format, size);
}

Tensor empty_strided(const Shape& size, const Shape& stride, const TensorOptions& options) {
  return call_factory<"aten::empty_strided">(options, size, stride);
}

Tensor zeros(const Shape& size, const TensorOptions& options) {
  return call_factory<"aten::zeros">(options, size);
}

Tensor ones(const Shape& size, const TensorOptions& options) {
  return call_factory<"aten::ones">(options, size);
}

Tensor full(const Shape& size, const Scalar& fill_value, const TensorOptions& options) {
  return call_factory<"aten::full">(options, size, fill_value);
}

Tensor scalar_tensor(const Scalar& s, const TensorOptions& options) {
  return call_factory<"aten::scalar_tensor">(options, s);
}

Tensor arange(const Scalar& end, const TensorOptions& options) {
  return arange(0, end, 1, options);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options) {
  return call_factory<"aten::arange.start_step">(options, start, end, step);
}

Tensor empty_like(const Tensor& self, const TensorOptions& options, MaybeFormat memory_format) {
  return call_formatted_factory<"aten::empty_like">(options, memory_format, self);
}

Tensor zeros_like(const Tensor& self, const TensorOptions& options, MaybeFormat memory_format) {
  return call_formatted_factory<"aten::zeros_like">(options, memory_format, self);
}

Tensor ones_like(const Tensor& self, const TensorOptions& options, MaybeFormat memory_format) {
  return call_formatted_factory<"aten::ones_like">(options, memory_format, self);
}

Tensor full_like(const Tensor& self, const Scalar& fill_value, const TensorOptions& options,
                 MaybeFormat memory_format) {
  return call_formatted_factory<"aten::full_like">(options, memory_format, self, fill_value);
}

Tensor new_empty(const Tensor& self, const Shape& size, const TensorOptions& options) {
  return call_factory<"aten::new_empty">(options, self, size);
}

Tensor new_zeros(const Tensor& self, const Shape& size, const TensorOptions& options) {
  return call_factory<"aten::new_zeros">(options, self, size);
}

Tensor new_ones(const Tensor& self, const Shape& size, const TensorOptions& options) {
  return call_factory<"aten::new_ones">(options, self, size);
}

Tensor new_full(const Tensor& self, const Shape& size, const Scalar& fill_value,
                const TensorOptions& options) {
  return call_factory<"aten::new_full">(options, self, size, fill_value);
}

Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps,
                const TensorOptions& options) {
  return call_factory<"aten::linspace">(options, start, end, steps);
}

Tensor eye(SymInt n, const TensorOptions& options) { return call_factory<"aten::eye">(options, n); }

Tensor eye(SymInt n, SymInt m, const TensorOptions& options) {
  return call_factory<"aten::eye.m">(options, n, m);
}

}  // namespace strata
