#include "int4_weights.h"

#include <strata/kernels/comparison.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/int4_blocks.h>

#include <algorithm>

namespace strata::pt2 {
namespace {

/// The usual quantiser gives each group's least weight the code 0, and its greatest 15. This counts
/// the groups that lack either, as many do once their codes are dealt to the wrong rows.
int64_t count_short_groups(const Tensor& packed, int64_t group_size, Int4Layout layout) {
  const Tensor groups = reshape(detail::unpack_int4(packed, layout), {-1, group_size});
  return sum(amax(groups, 1) - amin(groups, 1) != 15).item<int64_t>();
}

}  // namespace

void check_int4_layout(const ExportedProgram& program) {
  const std::vector<Node*>& inputs = program.graph.inputs();
  for (const Node* const call : program.graph.calls_of("aten::_weight_int4pack_mm_for_cpu")) {
    const std::span<const Port> weight = call->operands()[1].ports();
    const Value* const group = call->operands()[2].literal();
    const auto input = weight.empty() ? inputs.end() : std::ranges::find(inputs, weight[0].node);
    if (input == inputs.end() || group == nullptr) {
      continue;
    }
    const InputSpec& spec = program.signature.inputs[input - inputs.begin()];
    const Tensor packed = spec.kind != InputSpec::Kind::user ? program.tensor_for(spec) : Tensor();
    const auto group_size = group->as<int64_t>();
    // With fewer rows, the layouts of blocks of 32 and of 64 rows are too much alike.
    if (!packed.defined() || !packed.has_data() || packed.dtype() != DType::uint8 ||
        packed.dim() != 2 || packed.size(0) < 64 || packed.size(0) % 16 != 0 || group_size <= 0 ||
        packed.size(1) == 0 || 2 * packed.size(1) % group_size != 0) {
      continue;
    }
    const Tensor some = narrow(packed, 0, 0, std::min<int64_t>(packed.size(0), 256));
    const bool has_long_blocks = int4_layout() == Int4Layout::avx512;
    // By chance, no group is short in one layout and this many are in another once in 4 billion.
    constexpr int64_t enough = 32;
    if (count_short_groups(some, group_size, int4_layout()) >= enough &&
        count_short_groups(some, group_size,
                           has_long_blocks ? Int4Layout::avx2 : Int4Layout::avx512) == 0) {
      throw IoError(
          "its 4-bit weight '{}' was packed {} AVX-512, whose layout is not the one in use here. "
          "Call set_int4_layout() first, or set ATEN_CPU_CAPABILITY to {}",
          spec.path, has_long_blocks ? "without" : "with",
          has_long_blocks ? "avx2 if it was packed on x86, and otherwise to default" : "avx512");
    }
    return;  // One machine has packed them all.
  }
}

}  // namespace strata::pt2
