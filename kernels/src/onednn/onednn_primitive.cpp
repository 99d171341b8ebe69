#include "onednn/onednn_primitive.h"

#include <strata/core/detail/primitive_bytes.h>
#include <strata/core/tensor.h>
#include <strata/kernels/parallel.h>

#include <string_view>

#include "threads/team.h"

namespace strata::cpu::onednn {

const dnnl::engine& engine() {
  // Never destroyed, so that it serves static destructors too.
  static const auto* const cpu = [] {
    // oneDNN's own cache would keep 1024 primitives of any size, after Strata's has dropped them.
    dnnl::set_primitive_cache_capacity(0);
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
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

size_t estimate_bytes(const dnnl::primitive_desc_base& choice) {
  // The code's sizes are measured. The tables have eight descriptors for each window of a row.
  constexpr size_t kibibyte = 1 << 10;
  if (choice.get_kind() != dnnl::primitive::kind::convolution) {
    return (choice.get_kind() == dnnl::primitive::kind::reorder ? 24 : 64) * kibibyte;
  }
  constexpr size_t code = 192 * kibibyte;
  if (!std::string_view(choice.impl_info_str()).starts_with("brgconv:")) {
    return code;
  }
  const Descriptor features =
      choice.dst_desc(0).is_zero() ? choice.diff_dst_desc(0) : choice.dst_desc(0);
#if DNNL_VERSION_MAJOR >= 3
  return code + (128 * static_cast<size_t>(features.get_dims().back()));
#else
  return code + (3 * kibibyte * static_cast<size_t>(features.dims().back()));
#endif
}

Primitive::Primitive(const dnnl::primitive_desc_base& choice)
    : scratchpad_(choice.scratchpad_desc()),
      primitive_(choice.get()),
      bytes_(estimate_bytes(choice)) {
  detail::bytes_in_primitives() += bytes_;
}

Primitive::~Primitive() { detail::bytes_in_primitives() -= bytes_; }

void Primitive::run(Arguments arguments) const {
  const TeamScope team(num_threads());
  const Tensor scratch = Tensor::allocate({{scratchpad_.get_size()}, DType::uint8});
  arguments.emplace(DNNL_ARG_SCRATCHPAD, wrap(scratchpad_, scratch.borrowed_raw_data()));
  dnnl::stream stream(engine());
  primitive_.execute(stream, arguments);
  stream.wait();
}

}  // namespace strata::cpu::onednn
