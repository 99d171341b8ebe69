#include <strata/graph/detail/numbers.h>

#include <algorithm>
#include <unordered_set>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"
#include "run/machine.h"

namespace strata::planning {
namespace {

/// A broadcast beyond this many elements is cheaper to repeat than to keep.
constexpr int64_t largest_broadcast = 1 << 16;

bool has_symbols(const Step& step) {
  const auto is_symbolic = [](const Value& literal) {
    return std::ranges::any_of(detail::numbers_in(literal), &Scalar::is_symbolic);
  };
  const auto varies = [](const View& view) { return !is_static(view.spec); };
  return std::ranges::any_of(step.reads, varies) || std::ranges::any_of(step.writes, varies) ||
         (step.is<Fill>() && step.as<Fill>()->value.is_symbolic()) ||
         (step.builtin_call() != nullptr &&
          std::ranges::any_of(step.builtin_call()->args, is_symbolic, &CallArgument::literal));
}

bool is_large_broadcast(const Step& step) {
  int64_t read = 0;
  for (const View& view : step.reads) {
    read += hint(view.spec.extent());
  }
  return step.is_fusible() &&
         hinted_count(step.writes[0].spec.shape) > std::max(largest_broadcast, 4 * read);
}

/// Finds the buffers that are made from fixed ones alone.
class FoldedBuffers {
 public:
  explicit FoldedBuffers(Program& program)
      : program_(program), uses_(program), folded_writes_(program.buffers.size()) {
    for (const Step& step : program.steps) {
      if (is_foldable(step)) {
        std::ranges::for_each(step.writes,
                              [&](const View& view) { ++folded_writes_[view.buffer]; });
      }
    }
  }

  [[nodiscard]] bool has(BufferId buffer) const {
    return folded_writes_[buffer] > 0 && folded_writes_[buffer] == uses_[buffer].writes.size();
  }

 private:
  [[nodiscard]] bool is_foldable(const Step& step) const {
    const auto is_known = [&](const View& view) {
      return program_.is_fixed(view) || has(view.buffer) ||
             (step.is<KernelCall>() &&
              std::ranges::count(step.writes, view.buffer, &View::buffer) > 0);
    };
    const auto can_keep = [&](const View& view) {
      const Buffer& buffer = program_.buffers[view.buffer];
      const Uses::OfBuffer& uses = uses_[view.buffer];
      // Its readers must all see its last state.
      const auto is_early = [&](const Uses::Use& use) {
        return use.step->position < uses.writes.back() &&
               !std::ranges::binary_search(uses.writes, use.step->position);
      };
      return buffer.is_private() && is_static(buffer.spec) &&
             (step.writes.size() == 1 || uses.writes.size() == 1) &&
             (step.position != uses.writes.back() || std::ranges::none_of(uses.all, is_early));
    };
    return (step.is_pure() || step.is<Declare, KernelCall>()) && !step.has_effects &&
           !step.is<Layer>() && std::ranges::all_of(step.reads, is_known) && !has_symbols(step) &&
           !is_large_broadcast(step) && std::ranges::all_of(step.writes, can_keep);
  }

  const Program& program_;
  Uses uses_;
  std::vector<size_t> folded_writes_;
};

}  // namespace

void fold(Program& program) {
  const FoldedBuffers folded(program);
  Program prologue;
  for (auto next = program.steps.begin(); next != program.steps.end();) {
    if (const auto step = next++; !step->writes.empty() && folded.has(step->writes[0].buffer)) {
      prologue.steps.splice(prologue.steps.end(), program.steps, step);
    }
  }
  if (prologue.steps.empty()) {
    return;
  }
  prologue.buffers = program.buffers;
  for (const Step& step : prologue.steps) {
    for (const View& view : step.reads) {
      if (program.is_fixed(view)) {
        (void)program.bake(view);
        prologue.buffers[view.buffer].kind = Buffer::Kind::constant;
      }
    }
  }
  Step ending{.name = {}, .work = Return(), .has_effects = true};
  for_each_step(program.steps, [&](Block& /*block*/, Block::iterator step) {
    for (const View& view : step->reads) {
      if (Buffer& buffer = prologue.buffers[view.buffer];
          folded.has(view.buffer) && !std::exchange(buffer.is_exposed, true)) {
        ending.as<Return>()->results.push_back(
            {.reads = {static_cast<int32_t>(ending.reads.size())}});
        ending.as<Return>()->handles.emplace_back();
        ending.reads.push_back({view.buffer, buffer.spec});
      }
    }
  });
  const std::vector<View> kept = ending.reads;
  prologue.steps.push_back(std::move(ending));
  fuse(prologue);
  Values tensors = evaluate(prologue);
  for (size_t i = 0; i < kept.size(); ++i) {
    program.buffers[kept[i].buffer].kind = Buffer::Kind::constant;
    program.buffers[kept[i].buffer].fixed = std::move(tensors[i]).take_tensor();
  }
}

}  // namespace strata::planning
