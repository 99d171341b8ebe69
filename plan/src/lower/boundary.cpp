// Where a program hands tensors to other code: boxed calls, and its results.
#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/graph/detail/outside_effects.h>

#include <algorithm>

#include "ir/geometry.h"
#include "lower/loop_memo.h"
#include "lower/lowering.h"

namespace strata::planning {

void Lowering::expose(BufferId buffer) {
  program.buffers[buffer].is_exposed = true;
  for_each_step(program.steps, [&](Block& /*block*/, Block::iterator step) {
    if (const auto* const loop = step->as<Repeat>()) {
      const auto row = std::ranges::find(loop->read_rows, buffer);
      if (row != loop->read_rows.end()) {
        expose(step->reads[row - loop->read_rows.begin()].buffer);
      }
    }
  });
}

Step& Lowering::lower_boxed(const Node& node, const Op& op, std::string why) {
  const Schema& schema = op.schema();
  const bool is_host = detail::is_host_op(op);
  Step step{.name = is_host ? to_string(node.operands()[0]) : step_name(op),
            .work = Declare(),
            .has_effects = true,
            .may_throw = true,
            .is_barrier = schema.is_mutating() || op.has_tag(Tag::effectful)};
  Boxed call{{op, arguments_of(node.operands(), step.reads)}, &node, std::move(why)};
  for_each_result(node, [&](const Port& port) {
    const Parameter& declared = schema.results[port.result];
    if (declared.is_written()) {
      return;
    }
    const bool is_dynamic = declared.alias || declared.list_alias || op.has_tag(Tag::hides_view) ||
                            depends_on_data(*port.spec());
    const View view = program.add_temporary(is_dynamic ? TensorSpec() : spec_of(port));
    program.buffers.back().kind = Buffer::Kind::adopted;
    program.buffers.back().is_dynamic = is_dynamic;
    call.results.emplace_back(port.result, port.item.value_or(0));
    define(port, step.writes.emplace_back(view), false);
  });
  for (size_t i = 0; i < call.args.size(); ++i) {
    for (const int32_t read : call.args[i].reads) {
      if (read == CallArgument::undefined) {
        continue;
      }
      View& view = step.reads[read];
      if (schema.arguments[i].is_written()) {
        lowered.has_wild_writes |= program.buffers[view.buffer].is_dynamic;
        step.writes.push_back(view);
      } else if (program.buffers[view.buffer].is_carry && !detail::runs_builtin_code(op) &&
                 !schema.returns_views()) {
        view = emit_copy(ordered_like(view.spec.shape, view.spec.dtype, view.spec),
                         view);  // The kernel may keep it.
      }
      if (program.buffers[view.buffer].kind == Buffer::Kind::row) {
        expose(view.buffer);
      }
      program.buffers[view.buffer].is_exposed = true;
      view.is_rigid = true;
    }
  }
  if (step.is_barrier) {
    loops_->forget();
  }
  step.work = std::move(call);
  pass_written_on(node, op);
  return emit(std::move(step));
}

void Lowering::lower_return(std::span<const Operand> outputs) {
  using Kind = Return::Handle::Kind;
  Step step{.name = {}, .work = Declare(), .has_effects = true, .is_barrier = true};
  Return ending{arguments_of(outputs, step.reads), {}, std::exchange(reshaped_, {})};
  detail::PortMap<size_t> first_reads;
  std::unordered_map<size_t, size_t> handles_in_memory;
  detail::for_each_port(outputs, [&](const Port& port) {
    const Ref& ref = refs_.at(port);
    const auto [first, is_new] = first_reads.emplace(ref.identity, ending.handles.size());
    ending.handles.push_back({is_new ? Kind::view : Kind::repeated, first->second, ref.is_detached,
                              ref.is_without_grad});
    handles_in_memory[ref.memory] += is_new ? 1 : 0;
  });
  size_t read = 0;
  detail::for_each_port(outputs, [&](const Port& port) {
    const Ref& ref = refs_.at(port);
    View& view = step.reads[read];
    Kind& kind = ending.handles[read++].kind;
    Buffer& buffer = program.buffers[view.buffer];
    const bool is_made_here =
        buffer.kind == Buffer::Kind::temporary || buffer.kind == Buffer::Kind::adopted;
    const bool is_first_handle = ref.identity == memories_[ref.memory].maker;
    if (kind != Kind::repeated) {
      if (buffer.is_dynamic ||
          (is_first_handle && (!is_made_here || coincide(view.spec, buffer.spec)))) {
        kind = Kind::own;
      } else if (is_made_here && handles_in_memory[ref.memory] == 1) {
        kind = Kind::sole;
      }
    }
    buffer.is_exposed = true;
    view.is_rigid = true;
  });
  step.work = std::move(ending);
  emit(std::move(step));
}

}  // namespace strata::planning
