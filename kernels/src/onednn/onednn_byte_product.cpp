#include <oneapi/dnnl/dnnl.h>
#include <strata/core/detail/stack.h>
#include <strata/core/error.h>
#include <strata/kernels/parallel.h>

#include "integer/integer_products.h"
#include "threads/team.h"

namespace strata::cpu {

bool has_exact_onednn_bytes() {
  constexpr auto wanted = static_cast<unsigned>(dnnl_cpu_isa_avx512_core_vnni);
  return (static_cast<unsigned>(dnnl_get_effective_cpu_isa()) & wanted) == wanted;
}

void multiply_bytes_on_onednn(const ByteProduct& task) {
  const auto run = [&]<class A>(auto gemm, std::type_identity<A>) {
    const int32_t no_offset = 0;
    return gemm('N', task.has_b_columns ? 'T' : 'N', 'F', task.m, task.n, task.k, 1,
                reinterpret_cast<const A*>(task.a), task.a_stride, 0, task.b, task.b_stride, 0, 0,
                task.c, task.n, &no_offset);
  };
  detail::with_large_stack([&] {
    const TeamScope team(num_threads());
    const dnnl_status_t status = task.is_a_signed
                                     ? run(dnnl_gemm_s8s8s32, std::type_identity<int8_t>())
                                     : run(dnnl_gemm_u8s8s32, std::type_identity<uint8_t>());
    if (status != dnnl_success) {
      throw Error("oneDNN failed to multiply [{}, {}] by [{}, {}], with status {}", task.m, task.k,
                  task.k, task.n, static_cast<int>(status));
    }
  });
}

}  // namespace strata::cpu
