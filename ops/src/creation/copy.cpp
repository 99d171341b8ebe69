#include <strata/core/detail/runtimes.h>
#include <strata/core/device_memory.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/ops/copy_rules.h>
#include <strata/ops/detail/copy_choice.h>

#include "builtin.h"
#include "families/in_place.h"
#include "families/pointwise.h"
#include "families/shortcuts.h"

namespace strata {
namespace {

using MaybeFormat = std::optional<MemoryFormat>;

// Autograd casts a gradient to its argument's dtype and sums it down to its shape.
Tensor passed_on(const Tensor& grad) { return grad; }
Tensor overwritten(const Tensor& grad) { return zeros_like(grad); }

TensorSpec like_self(const TensorSpec& self) { return self.like(self.dtype); }

void check_source(const TensorSpec& self, const TensorSpec& src) {
  if (!broadcasts_to(src.shape, self.shape)) {
    throw ShapeError(
        "argument 'src' has shape {}, which does not broadcast to the shape of 'self', {}",
        src.shape, self.shape);
  }
}

void define_copy(Library& lib) {
  const Op functional =
      lib.define("copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor")
          .shape([](const TensorSpec& self, const TensorSpec& src) {
            check_source(self, src);
            return like_self(self);
          })
          .default_kernel([](const Tensor& self, const Tensor& src, bool non_blocking) {
            return copy_(Tensor::allocate(like_self(self.spec()), self.device()), src,
                         non_blocking);
          })
          .vjp(per_argument(overwritten, passed_on))
          .batch(batch_like)
          .tag(Tag::pointwise)
          .tag(Tag::crosses_devices);

  lib.define(in_place_schema(functional.schema()))
      .shape([](const TensorSpec& self, const TensorSpec& src) {
        check_copy_into(self, src);
        return self;
      })
      .writes_result_of(functional)
      .tag(Tag::pointwise)
      .tag(Tag::crosses_devices);
}

/// How functionalization says "written without autograd's knowledge": the elements are those of
/// `src`, and the gradient is that of `self`.
void define_with_elements(Library& lib) {
  lib.define("with_elements(Tensor self, Tensor src) -> Tensor")
      .shape([](const TensorSpec& self, const TensorSpec& src) {
        check_source(self, src);
        return like_self(self);
      })
      .default_kernel(
          [](const Tensor& /*self*/, const Tensor& src, Tensor& out) { copy_(out, src); })
      .vjp(per_argument(passed_on))
      .jvp(from_vjp)
      .batch(batch_like);
}

// So that a backend gets `to` by having `copy_`.
Tensor to_copy_anywhere(const Tensor& self, std::optional<DType> dtype,
                        std::optional<Layout> /*layout*/, std::optional<Device> device,
                        std::optional<bool> /*pin_memory*/, bool non_blocking, MaybeFormat format) {
  const TensorSpec spec = copy_spec(self.spec(), dtype, format);
  const Device target = device.value_or(self.device());
  // A device can write only to pinned memory while the host goes on.
  const Tensor result = non_blocking && target.is_cpu()
                            ? allocate_pinned(spec, self.device())
                            : empty_strided(spec.shape, spec.strides, {spec.dtype, target});
  copy_(result, self, non_blocking);
  return result;
}

void define_clones(Library& lib) {
  lib.define("clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor")
      .shape([](const TensorSpec& self, MaybeFormat format) { return copy_spec(self, {}, format); })
      .default_kernel(
          [](const Tensor& self, MaybeFormat /*format*/, Tensor& out) { copy_(out, self); })
      .vjp(passed_on)
      .batch(batch_like)
      .tag(Tag::linear)
      .tag(Tag::pointwise);

  lib.define(
         "_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? "
         "device=None, bool? pin_memory=None, bool non_blocking=False, MemoryFormat? "
         "memory_format=None) -> Tensor")
      .shape([](const TensorSpec& self, std::optional<DType> dtype, Unused, Unused, Unused, Unused,
                MaybeFormat format) { return copy_spec(self, dtype, format); })
      .default_kernel(to_copy_anywhere)
      .vjp([](VjpContext& /*context*/, const Tensor& self) {
        return [device = self.device()](const Tensor& grad) { return to(grad, device); };
      })
      .batch(batch_like)
      .tag(Tag::linear)
      .tag(Tag::pointwise);
}

/// Whether `self` counts as being in `format`. As in ATen, gaps between elements do not matter, and
/// any order but channels-last counts as the plain one.
bool is_ordered_as(const TensorSpec& self, MemoryFormat format) {
  if (format == MemoryFormat::preserve || self.is_contiguous(format)) {
    return true;
  }
  const TensorSpec packed = like_self(self);
  for (const MemoryFormat last : {MemoryFormat::channels_last, MemoryFormat::channels_last_3d}) {
    if (packed.is_contiguous(last) && !packed.is_contiguous()) {
      return format == last;
    }
  }
  return format == MemoryFormat::contiguous;
}

Tensor convert_if_needed(const Tensor& self, Device device, DType dtype, bool non_blocking,
                         bool copy, MaybeFormat format) {
  const bool moves = device != self.device();
  if (!copy && !moves && dtype == self.dtype() &&
      is_ordered_as(self.spec(), format.value_or(MemoryFormat::preserve))) {
    return self;
  }
  return call<"aten::_to_copy">(self, std::optional(dtype), std::optional<Layout>(),
                                moves ? std::optional(device) : std::nullopt, std::optional<bool>(),
                                moves && non_blocking, format);
}

Tensor contiguous_if_needed(const Tensor& self, MemoryFormat format) {
  const bool keeps_order = format == MemoryFormat::preserve;
  if (const detail::CopyChoice choice(self.spec(), detail::CopyChoice::Kind::hidden);
      surely_contiguous(self.spec(), keeps_order ? MemoryFormat::contiguous : format)) {
    return self;
  }
  if (keeps_order) {
    throw ValueError("argument 'memory_format' is {}, which names no layout to copy into", format);
  }
  return clone(self, format);
}

void define_conversions(Library& lib) {
  lib.define(
         "to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, bool "
         "copy=False, MemoryFormat? memory_format=None) -> Tensor(a)")
      .composite(convert_if_needed);
  lib.define(
         "to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, bool copy=False, "
         "MemoryFormat? memory_format=None) -> Tensor(a)")
      .composite(
          [](const Tensor& self, DType dtype, bool non_blocking, bool copy, MaybeFormat format) {
            return convert_if_needed(self, self.device(), dtype, non_blocking, copy, format);
          });
  lib.define(
         "to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, Layout? layout=None, "
         "Device? device=None, bool? pin_memory=None, bool non_blocking=False, bool copy=False, "
         "MemoryFormat? memory_format=None) -> Tensor(a)")
      .composite([](const Tensor& self, std::optional<DType> dtype, std::optional<Layout>,
                    std::optional<Device> device, std::optional<bool>, bool non_blocking, bool copy,
                    MaybeFormat format) {
        return convert_if_needed(self, device.value_or(self.device()), dtype.value_or(self.dtype()),
                                 non_blocking, copy, format);
      });
  lib.define(
         "to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, "
         "MemoryFormat? memory_format=None) -> Tensor(a)")
      .composite([](const Tensor& self, const Tensor& other, bool non_blocking, bool copy,
                    MaybeFormat format) {
        return call<"aten::to.device">(self, other.device(), other.dtype(), non_blocking, copy,
                                       format);
      });
  lib.define("type_as(Tensor self, Tensor other) -> Tensor")
      .composite([](const Tensor& self, const Tensor& other) {
        return to(self, other.device(), other.dtype());
      });
  lib.define("contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)")
      .composite(contiguous_if_needed);
}

BatchResult fill_batch(const BatchCall& call) {
  if (call.args.size() < 2 || !call.dim_of(1)) {
    return batch_like(call);
  }
  return {{copy(batch_first(call, 0), batch_aligned(call, example_result(call).dim(), 1))}};
}

/// Defines a fill and its in-place form, which accepts an expanded tensor since all writes agree.
template <class... Filler>
OpBuilder<Op> define_fill(Library& lib, std::string_view schema) {
  const auto check = []([[maybe_unused]] const Tensor& self, const Filler&... value) {
    (check_fill(self, value), ...);
  };
  const OpBuilder<Op> functional = lib.define(schema)
                                       .shape([check](const Tensor& self, const Filler&... value) {
                                         check(self, value...);
                                         return like_self(self.spec());
                                       })
                                       .batch(fill_batch)
                                       .tag(Tag::pointwise);
  const Op in_place = lib.define(in_place_schema(functional.schema()))
                          .shape([check](const Tensor& self, const Filler&... value) {
                            check(self, value...);
                            return self.spec();
                          })
                          .writes_result_of(functional)
                          .tag(Tag::pointwise);
  return functional.default_kernel([fill = TypedOp<Tensor(Tensor, Filler...)>(in_place)](
                                       const Tensor& /*self*/, const Filler&... value,
                                       Tensor& out) { (void)fill(out, value...); });
}

}  // namespace

void check_copy_into(const TensorSpec& self, const TensorSpec& src) {
  check_source(self, src);
  check_writable(self, "self");
}

TensorSpec copy_spec(const TensorSpec& self, std::optional<DType> dtype, MaybeFormat format) {
  return self.like(dtype.value_or(self.dtype), format.value_or(MemoryFormat::preserve));
}

void check_fill(const Tensor& self, const Scalar& value) {
  require_room(value, self.dtype(), "value");
}
void check_fill(const Tensor& /*self*/, const Tensor& value) {
  require_no_dims(value.spec(), "value");
}

void define_copy_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_copy(lib);
  define_with_elements(libs.strata);
  define_clones(lib);
  define_conversions(lib);
  define_fill<Scalar>(lib, "fill.Scalar(Tensor self, Scalar value) -> Tensor").vjp(overwritten);
  define_fill<Tensor>(lib, "fill.Tensor(Tensor self, Tensor value) -> Tensor")
      .vjp(per_argument(overwritten, passed_on));
  define_fill<>(lib, "zero(Tensor self) -> Tensor").vjp(overwritten);
  lib.extend("zero_").default_kernel([](const Tensor& self) { return fill_(self, 0); });
}

Tensor copy_(const Tensor& self, const Tensor& src) { return copy_(self, src, false); }
Tensor copy_(const Tensor& self, const Tensor& src, bool non_blocking) {
  return call<"aten::copy_">(self, src, non_blocking);
}
Tensor copy(const Tensor& self, const Tensor& src) { return call<"aten::copy">(self, src, false); }

Tensor clone(const Tensor& self, MemoryFormat memory_format) {
  // Left out where it is the default, as recorded programs have it.
  const bool is_default = memory_format == MemoryFormat::preserve;
  return call<"aten::clone">(self, is_default ? std::nullopt : std::optional(memory_format));
}

Tensor contiguous(const Tensor& self, MemoryFormat memory_format) {
  return call<"aten::contiguous">(self, memory_format);
}

Tensor to(const Tensor& self, DType dtype) {
  return call<"aten::to.dtype">(self, dtype, false, false, std::optional<MemoryFormat>());
}

Tensor to(const Tensor& self, Device device) { return to(self, device, self.dtype()); }

Tensor to(const Tensor& self, Device device, DType dtype) {
  return call<"aten::to.device">(self, device, dtype, false, false, std::optional<MemoryFormat>());
}

Tensor to(const Tensor& self, Device device, bool non_blocking) {
  return call<"aten::to.device">(self, device, self.dtype(), non_blocking, false,
                                 std::optional<MemoryFormat>());
}

Tensor pin_memory(const Tensor& self, std::optional<Device> device) {
  if (!self.device().is_cpu()) {
    throw ValueError("pin_memory: argument 'self' is on {}, but only CPU tensors can be pinned",
                     self.device());
  }
  const Device user = device.value_or(detail::latest_runtime_device());
  if (is_pinned(self) || find_runtime(user.key()) == nullptr) {
    return self;
  }
  // Pinning only makes copies quicker, so a trace or a transform can do without it. It is still a
  // copy there, or a write to it would reach `self`.
  const KeySet involved = self.keys() | detail::thread_state.keys.modes;
  if (!(involved & (transform_keys | Key::fake | Key::proxy)).empty()) {
    return clone(self);
  }
  return self.has_data() ? copy_(allocate_pinned(like_self(self.spec()), user), self) : self;
}

Tensor Tensor::copy_(const Tensor& src, bool non_blocking) const {
  return strata::copy_(*this, src, non_blocking);
}
Tensor Tensor::to(Device device, bool non_blocking) const {
  return strata::to(*this, device, non_blocking);
}
Tensor Tensor::pin_memory() const { return strata::pin_memory(*this); }
bool Tensor::is_pinned() const { return strata::is_pinned(*this); }

Tensor type_as(const Tensor& self, const Tensor& other) {
  return call<"aten::type_as">(self, other);
}

Tensor to_copy(const Tensor& self, std::optional<DType> dtype, std::optional<Device> device,
               std::optional<MemoryFormat> memory_format) {
  return call<"aten::_to_copy">(self, dtype, std::optional<Layout>(), device, std::optional<bool>(),
                                false, memory_format);
}

Tensor fill_(const Tensor& self, const Scalar& value) {
  return call<"aten::fill_.Scalar">(self, value);
}
Tensor fill_(const Tensor& self, const Tensor& value) {
  return call<"aten::fill_.Tensor">(self, value);
}
Tensor zero_(const Tensor& self) { return call<"aten::zero_">(self); }
Tensor fill(const Tensor& self, const Scalar& value) {
  return call<"aten::fill.Scalar">(self, value);
}
Tensor fill(const Tensor& self, const Tensor& value) {
  return call<"aten::fill.Tensor">(self, value);
}
Tensor zero(const Tensor& self) { return call<"aten::zero">(self); }

}  // namespace strata
