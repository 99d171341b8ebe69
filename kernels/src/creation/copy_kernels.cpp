// Copies, conversions and fills.
#include <strata/core/detail/stored_elements.h>
#include <strata/ops/copy_rules.h>

#include <optional>
#include <string_view>

#include "register.h"
#include "support/elementwise.h"

namespace strata::cpu {
namespace {

using MaybeFormat = std::optional<MemoryFormat>;

Tensor converted_copy(const Tensor& self, std::optional<DType> dtype, MaybeFormat format) {
  Tensor out = Tensor::allocate(copy_spec(self.spec(), dtype, format));
  copy_elements(out, self);
  return out;
}

Tensor to_copy_cpu(const Tensor& self, std::optional<DType> dtype, std::optional<Layout> /*layout*/,
                   std::optional<Device> /*device*/, std::optional<bool> /*pin_memory*/,
                   bool /*non_blocking*/, MaybeFormat format) {
  return converted_copy(self, dtype, format);
}

void fill_cpu(const Tensor& out, const Scalar& value = 0) { fill_elements(out, value); }
void fill_cpu(const Tensor& out, const Tensor& value) {
  fill_cpu(out, detail::load_element(value.borrowed_raw_data(), value.dtype()));
}

template <class... Filler>
void register_fill(Library& lib, std::string_view functional, std::string_view in_place) {
  lib.extend(functional)
      .kernel(Key::cpu, [](const Tensor& /*self*/, const Filler&... value, Tensor& out) {
        fill_cpu(out, value...);
      });
  lib.extend(in_place).kernel(Key::cpu, [](const Tensor& self, const Filler&... value) {
    (check_fill(self, value), ...);
    fill_cpu(self, value...);
    return self;
  });
}

}  // namespace

void register_copy_kernels(Library& lib) {
  lib.extend("copy_").kernel(Key::cpu,
                             [](const Tensor& self, const Tensor& src, bool /*non_blocking*/) {
                               check_copy_into(self.spec(), src.spec());
                               copy_elements(self, src);
                               return self;
                             });
  register_fill<Scalar>(lib, "fill.Scalar", "fill_.Scalar");
  register_fill<Tensor>(lib, "fill.Tensor", "fill_.Tensor");
  register_fill<>(lib, "zero", "zero_");
  // These have default kernels, which would dispatch a second time.
  lib.extend("copy").kernel(
      Key::cpu, [](const Tensor& /*self*/, const Tensor& src, bool /*non_blocking*/, Tensor& out) {
        copy_elements(out, src);
      });
  lib.extend("strata::with_elements")
      .kernel(Key::cpu, [](const Tensor& /*self*/, const Tensor& src, Tensor& out) {
        copy_elements(out, src);
      });
  lib.extend("clone").kernel(Key::cpu, [](const Tensor& self, MaybeFormat format) {
    return converted_copy(self, {}, format);
  });
  lib.extend("_to_copy").kernel(Key::cpu, to_copy_cpu);
}

}  // namespace strata::cpu
