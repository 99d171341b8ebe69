#pragma once

#include <strata/core/device_runtime.h>
#include <strata/dispatch/library.h>

#include <memory>

#pragma GCC visibility push(default)

namespace strata {

/// Makes `runtime` the driver of `backend` for the life of the process, which gives its devices
/// streams, a caching allocator, pinned memory and generators. Throws ValueError if it has a
/// runtime already, or was not claimed as a backend.
///
/// The library that it returns has the kernels that need only a runtime: `copy_`, `resize_` and
/// that of `item`. Add yours to it.
///
///     Library lib = register_backend(npu, std::make_unique<NpuRuntime>());
///     lib.extend("mm").kernel(npu, mm_npu);
///     lib.fallback(npu, cpu_fallback);
[[nodiscard]] Library register_backend(Key backend, std::unique_ptr<DeviceRuntime> runtime);

}  // namespace strata

#pragma GCC visibility pop
