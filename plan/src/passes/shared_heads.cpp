// In grouped-query attention several heads of queries share one of keys and values. Models say so
// by copying each head several times, which for a cache would cost its whole capacity in every
// step.
#include <algorithm>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

/// With the heads, its third dimension from the end, in groups of `size`.
TensorSpec in_head_groups(TensorSpec spec, SymInt size) {
  if (spec.dim() >= 3) {
    const int64_t d = spec.dim() - 3;
    const SymInt inner = spec.shape[d].word() == 1 ? 1 : size;
    const SymInt stride = spec.strides[d];
    spec.shape[d] = spec.shape[d] / inner;
    spec.strides[d] = stride * inner;
    spec.shape.insert(spec.shape.begin() + d + 1, inner);
    spec.strides.insert(spec.strides.begin() + d + 1, stride);
  }
  return spec;
}

/// The copy that gives all of the buffer of `view`, if `reader` could read its source instead.
const Step* copy_behind(const View& view, const Step& reader, const Program& program,
                        const Uses& uses) {
  const Step* const copy =
      program.buffers[view.buffer].is_private() ? uses.definition(view.buffer) : nullptr;
  return copy != nullptr && copy->is<Copy>() && program.is_own(copy->writes[0]) &&
                 copy->reads[0].spec.dtype == view.spec.dtype && copy->reads[0].spec.dim() >= 4 &&
                 uses[view.buffer].home == uses[uses.root(reader.writes[0].buffer)].home &&
                 !uses.is_cut(copy->position, reader.position) &&
                 !uses.may_change(copy->reads[0].buffer, copy->position, reader.position)
             ? copy
             : nullptr;
}

void share_heads_in(Step& attention, const Program& program, const Uses& uses) {
  std::vector<View> reads = attention.reads;
  const Step* const keys = copy_behind(reads[1], attention, program, uses);
  if (keys == nullptr || reads[0].spec.dim() < 3) {
    return;
  }
  const TensorSpec& repeated = keys->reads[0].spec;
  const SymInt size = repeated.shape[repeated.dim() - 3];
  const SymInt heads = reads[0].spec.shape[reads[0].spec.dim() - 3];
  if (repeated.strides[repeated.dim() - 3].word() != 0 || size.is_symbolic() || size.word() < 2 ||
      heads.is_symbolic() || heads.word() == 0 || heads.word() % size.word() != 0) {
    return;
  }
  for (size_t i = 0; View& read : reads) {
    const Step* const copy =
        i == 1 || i == 2 ? copy_behind(read, attention, program, uses) : nullptr;
    read.spec = in_head_groups(read.spec, size);
    if (const std::optional<TensorSpec> source =
            copy != nullptr ? restride(read.spec, copy->writes[0].spec, copy->reads[0].spec)
                            : std::nullopt) {
      read = {copy->reads[0].buffer, *source, read.is_rigid};
    }
    ++i;
  }
  attention.reads = std::move(reads);
  for (View& write : attention.writes) {
    write.spec = in_head_groups(write.spec, size);
  }
}

}  // namespace

void share_heads(Program& program) {
  std::optional<Uses> uses;
  for_each_step(program.steps, [&](Block& /*block*/, Block::iterator step) {
    if (step->calls("strata::attention")) {
      if (!uses) {
        uses.emplace(program);
      }
      share_heads_in(*step, program, *uses);
    }
  });
}

}  // namespace strata::planning
