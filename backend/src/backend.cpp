#include <strata/backend/backend.h>
#include <strata/core/detail/runtimes.h>
#include <strata/dispatch/result_device.h>
#include <strata/kernels/copy.h>

#include "transfer.h"

namespace strata {
namespace {

/// The shape rule also checks the arguments.
TensorSpec only_result_spec(const Op& op, Arguments args) {
  ShapeContext context(op);
  return std::get<TensorSpec>(op.result_specs(context, args)[0]);
}

Tensor new_result(const Op& op, Arguments args) {
  return Tensor::allocate(only_result_spec(op, args), result_device(op, args));
}

Values empty_on_device(const Op& op, Arguments args) { return {new_result(op, args)}; }

auto constant_on_device(int value) {
  return [value](const Op& op, Arguments args) -> Values {
    return {fill_(new_result(op, args), value)};
  };
}

Values full_on_device(const Op& op, Arguments args) {
  return {fill_(new_result(op, args), args[1].as<Scalar>())};
}

Values resize_on_device(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const TensorSpec spec = only_result_spec(op, args);
  (void)Tensor(spec, Storage::placeholder(INT64_MAX));  // Refuses a spec that cannot exist.
  self.storage().grow(spec.extent() * element_size(spec.dtype));
  self.rebind(spec, self.storage());
  return {self};
}

Values copy_into_on_device(const Op& op, Arguments args) {
  (void)only_result_spec(op, args);
  backend::transfer(args[0].as<Tensor>(), args[1].as<Tensor>(), args[2].as<bool>());
  return {args[0]};
}

/// For an operator whose result has the elements of its argument number `source`.
auto copy_on_device(size_t source) {
  return [source](const Op& op, Arguments args) -> Values {
    return {copy_(new_result(op, args), args[source].as<Tensor>())};
  };
}

Values item_on_device(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  return op.call({copy_(Tensor::allocate(self.spec().like(self.dtype())), self)});
}

}  // namespace

Library register_backend(Key backend, std::unique_ptr<DeviceRuntime> runtime) {
  detail::add_runtime(backend, std::move(runtime));
  Library lib("aten", Library::Kind::implementation);
  for (const char* const name : {"empty.memory_format", "empty_strided", "empty_like"}) {
    lib.extend(name).kernel(backend, empty_on_device);
  }
  lib.extend("zeros").kernel(backend, constant_on_device(0));
  lib.extend("zeros_like").kernel(backend, constant_on_device(0));
  lib.extend("ones").kernel(backend, constant_on_device(1));
  lib.extend("ones_like").kernel(backend, constant_on_device(1));
  lib.extend("full").kernel(backend, full_on_device);
  lib.extend("full_like").kernel(backend, full_on_device);
  lib.extend("resize_").kernel(backend, resize_on_device);
  lib.extend("copy_").kernel(backend, copy_into_on_device);
  lib.extend("clone").kernel(backend, copy_on_device(0));
  lib.extend("copy").kernel(backend, copy_on_device(1));
  lib.extend("strata::with_elements").kernel(backend, copy_on_device(1));
  lib.extend("_local_scalar_dense").kernel(backend, item_on_device);
  return lib;
}

}  // namespace strata
