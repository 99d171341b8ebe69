#include "cpu/onednn_primitive.h"

#include <strata/core/tensor.h>

#include <string_view>

#include "cpu/nesting.h"

namespace strata::cpu::onednn {

const dnnl::engine& engine() {
  // Never destroyed, so that it serves static destructors too.
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return result;
}

bool has_bfloat16_instructions() {
  constexpr auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

bool can_run_primitives() { return !is_in_parallel_loop(); }

dnnl::memory wrap(const Descriptor& layout, const void* data) {
  return {layout, engine(), const_cast<void*>(data)};
}

bool is_fast(const dnnl::primitive_desc_base& choice) {
  return choice && !std::string_view(choice.impl_info_str()).starts_with("ref");
}

void Primitive::run(Arguments arguments) const {
  const Tensor scratch = Tensor::allocate({{scratchpad_.get_size()}, DType::uint8});
  arguments.emplace(DNNL_ARG_SCRATCHPAD, wrap(scratchpad_, scratch.borrowed_raw_data()));
  dnnl::stream stream(engine());
  primitive_.execute(stream, arguments);
  stream.wait();
}

}  // namespace strata::cpu::onednn
