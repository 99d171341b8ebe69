// The one factory that is more than an allocation and a fill.
#include <strata/kernels/parallel.h>

#include <optional>
#include <type_traits>

#include "register.h"

namespace strata::cpu {
namespace {

void arange_cpu(const Scalar& start, const Scalar& /*end*/, const Scalar& step,
                std::optional<DType> /*dtype*/, std::optional<Layout> /*layout*/,
                std::optional<Device> /*device*/, std::optional<bool> /*pin_memory*/, Tensor& out) {
  visit_dtype(out.dtype(), [&]<class T>(std::type_identity<T>) {
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    parallel_for(out.numel(), 1 << 16,
                 [data = out.borrowed_data<T>(), first = start.to<Wide>(),
                  stride = step.to<Wide>()](int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i) {
                     data[i] = convert_element<T>(first + (static_cast<Wide>(i) * stride));
                   }
                 });
  });
}

}  // namespace

void register_factory_kernels(Library& lib) {
  lib.extend("arange.start_step").kernel(Key::cpu, arange_cpu);
}

}  // namespace strata::cpu
