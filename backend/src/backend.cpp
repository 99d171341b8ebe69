#include <strata/backend/backend.h>
#include <strata/core/detail/runtimes.h>
#include <strata/kernels/copy.h>

#include "transfer.h"

namespace strata {
namespace {

/// The shape rule also checks the arguments.
TensorSpec only_result_spec(const Op& op, Arguments args) {
  ShapeContext context(op);
  return std::get<TensorSpec>(op.result_specs(context, args)[0]);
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

Values item_on_device(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  return op.call({copy_(Tensor::allocate(self.spec().like(self.dtype())), self)});
}

}  // namespace

Library register_backend(Key backend, std::unique_ptr<DeviceRuntime> runtime) {
  detail::add_runtime(backend, std::move(runtime));
  Library lib("aten", Library::Kind::implementation);
  lib.extend("resize_").kernel(backend, resize_on_device);
  lib.extend("copy_").kernel(backend, copy_into_on_device);
  lib.extend("_local_scalar_dense").kernel(backend, item_on_device);
  return lib;
}

}  // namespace strata
