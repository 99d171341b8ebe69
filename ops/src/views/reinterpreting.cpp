// Views of memory as elements of another dtype.
#include <strata/core/detail/element_parts.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/view.h"
#include "support/checks.h"

namespace strata {
namespace {

/// Whether the first element and every step but the last are whole multiples of `ratio` elements.
bool is_aligned_to(const TensorSpec& self, int64_t ratio) {
  bool is_aligned = expect(self.offset % ratio == 0);
  for (int64_t d = 0; d + 1 < self.dim(); ++d) {
    is_aligned = is_aligned && expect((self.strides[d] % ratio == 0) | (self.shape[d] <= 1) |
                                      (self.shape.back() == 0));
  }
  return is_aligned;
}

TensorSpec view_dtype_spec(const TensorSpec& self, DType dtype) {
  const int64_t from = element_size(self.dtype);
  const int64_t to = element_size(dtype);
  TensorSpec view(self.shape, self.strides, dtype, self.offset * from / to);
  if (from == to) {
    return view;
  }
  if (self.dim() == 0 || !expect((self.strides.back() == 1) | (self.shape.back() <= 1)) ||
      (from < to &&
       (!expect(self.shape.back() % (to / from) == 0) || !is_aligned_to(self, to / from)))) {
    throw ShapeError(
        "argument 'self' is {}, whose rows are not whole, adjacent and aligned elements of {}; it "
        "needs a last dimension of a multiple of {} bytes, and may need a clone()",
        self, dtype, to);
  }
  for (SymInt& stride : view.strides) {
    stride = stride * from / to;
  }
  view.shape.back() = self.shape.back() * from / to;
  view.strides.back() = 1;
  return view;
}

TensorSpec as_real_spec(const TensorSpec& self) {
  if (!is_complex(self.dtype)) {
    throw TypeError("argument 'self' is {}, but must be complex", self.dtype);
  }
  return detail::as_real(self);
}

TensorSpec as_complex_spec(const TensorSpec& self) {
  require_wide_floating({"self", self});
  if (self.dim() == 0 || !expect(self.shape.back() == 2)) {
    throw ShapeError("argument 'self' has shape {}, but its last size must be 2", self.shape);
  }
  TensorSpec view = view_dtype_spec(self, to_complex(self.dtype));
  view.shape.pop_back();
  view.strides.pop_back();
  return view;
}

/// `view_as_complex` of a derivative, which has a layout of its own.
Tensor joined_parts(const Tensor& parts) {
  return squeeze(reinterpret(parts, to_complex(parts.dtype())), -1);
}

BatchResult batch_on_last_dim(const BatchCall& call) {
  Values args(call.args.begin(), call.args.end());
  args[0] = batch_first(call, 0);
  return {call.op.call(args)};
}

Tensor reinterpreted_derivative(const Tensor& derivative, DType dtype) {
  const bool passes = to_real(derivative.dtype()) == to_real(dtype);
  return passes ? reinterpret(derivative, dtype) : Tensor();
}

void define_reinterpret(Library& lib) {
  lib.define("reinterpret(Tensor self, ScalarType dtype) -> Tensor")
      .shape([](const TensorSpec& self, DType dtype) {
        return TensorSpec(view_dtype_spec({self.shape, self.dtype}, dtype).shape, dtype);
      })
      .default_kernel([](const Tensor& self, DType /*dtype*/, Tensor& out) {
        copy_(out.make_view({self.sym_sizes(), self.dtype()}), self);
      })
      .vjp([](const Tensor& grad, const TensorSpec& self) {
        return reinterpreted_derivative(grad, self.dtype);
      })
      .jvp([](const Tensor& tangent, Unused, DType dtype) {
        return reinterpreted_derivative(tangent, dtype);
      })
      .batch(batch_on_last_dim);
}

}  // namespace

void define_reinterpreting_ops(Builtins& libs) {
  Library& aten = libs.aten;
  define_reinterpret(libs.strata);
  define_view(aten, "view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)", view_dtype_spec)
      .tag(Tag::non_differentiable)
      .batch(batch_on_last_dim);
  define_view(aten, "view_as_real(Tensor(a) self) -> Tensor(a)", as_real_spec)
      .vjp(joined_parts)
      .batch(batch_on_last_dim);
  define_view(aten, "view_as_complex(Tensor(a) self) -> Tensor(a)", as_complex_spec)
      .vjp([](const Tensor& grad) { return view_as_real(grad); })
      .jvp(joined_parts)
      .batch(batch_on_last_dim);

  aten.define("view_copy.dtype(Tensor self, ScalarType dtype) -> Tensor")
      .composite([](const Tensor& self, DType dtype) { return view_copy(self, dtype); })
      .tag(Tag::non_differentiable);
  aten.define("view_as_real_copy(Tensor self) -> Tensor").composite([](const Tensor& self) {
    return clone(view_as_real(self), MemoryFormat::contiguous);
  });
  aten.define("view_as_complex_copy(Tensor self) -> Tensor").composite([](const Tensor& self) {
    return view_as_complex(clone(self, MemoryFormat::contiguous));
  });
}

Tensor Tensor::view_as_dtype(DType dtype) const { return call<"aten::view.dtype">(*this, dtype); }
Tensor view_as_real(const Tensor& self) { return call<"aten::view_as_real">(self); }
Tensor view_as_complex(const Tensor& self) { return call<"aten::view_as_complex">(self); }
Tensor view_as_real_copy(const Tensor& self) { return call<"aten::view_as_real_copy">(self); }
Tensor view_as_complex_copy(const Tensor& self) { return call<"aten::view_as_complex_copy">(self); }
Tensor reinterpret(const Tensor& self, DType dtype) {
  return call<"strata::reinterpret">(self, dtype);
}

}  // namespace strata
