#include <strata/kernels/copy.h>

#include "builtin.h"

namespace strata {

Tensor copy_(const Tensor& self, const Tensor& src) {
  return call<"aten::copy_">(self, src, false);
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
