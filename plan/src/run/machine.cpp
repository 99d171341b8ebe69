#include "run/machine.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/grad_mode.h>
#include <strata/kernels/views.h>

#include <algorithm>

namespace strata::planning {

Machine::Machine(const Program& program, const Lifetimes& lifetimes, const Bindings& bindings)
    : program_(program),
      lifetimes_(lifetimes),
      sizes_(bindings),
      frame_{std::vector<std::byte*>(program.buffers.size()),
             std::vector<Tensor>(program.buffers.size()), nullptr, bindings} {
  Binder binder(program, lifetimes, sizes_);
  for (auto begin = program.steps.begin(); begin != program.steps.end();) {
    const auto end = std::find_if(begin, program.steps.end(),
                                  [](const Step& step) { return step.is<Return>(); });
    Half& half = halves_.emplace_back(Half{binder.bind(begin, end), end->as<Return>(), {}, {}});
    const auto place = [&](const View& view) { return binder.tensor_place(view); };
    std::ranges::transform(end->reads, std::back_inserter(half.results), place);
    std::ranges::transform(half.ending->reshaped, std::back_inserter(half.reshaped), place);
    begin = std::next(end);
  }
  std::vector<int64_t> bytes(program.buffers.size());
  const auto measure = [&](const std::vector<BufferId>& buffers) {
    std::ranges::for_each(buffers, [&](BufferId buffer) { bytes[buffer] = binder.bytes(buffer); });
  };
  std::ranges::for_each(lifetimes.born, measure);
  measure(lifetimes.residuals);
  arena_bytes_ = layout_.emplace(program, lifetimes, bytes).arena_bytes +
                 static_cast<int64_t>(binder.scratch_bytes);
  for (BufferId id = 0; id < program.buffers.size(); ++id) {
    if (const Buffer& buffer = program.buffers[id];
        buffer.kind == Buffer::Kind::constant && buffer.fixed.defined()) {
      frame_.bases[id] = buffer.fixed.borrowed_raw_data();
    }
  }
}

std::span<double> Machine::restart_clock() {
  seconds_.assign(lifetimes_.born.size(), 0);
  return seconds_;
}

Machine::Pass::Pass(Machine& machine, std::byte* arena, double* seconds) : machine_(machine) {
  Frame& frame = machine.frame_;
  if (std::exchange(machine.arena_, arena) != arena) {
    for (const auto& [buffer, offset] : machine.layout_->in_arena) {
      frame.bases[buffer] = arena + offset;
    }
    frame.scratch = arena + machine.layout_->arena_bytes;
  }
  frame.seconds = seconds;
  if (machine.lifetimes_.learns_symbols) {
    frame.bindings = machine.sizes_;
  }
  set_touchable(arena, machine.layout_->arena_bytes, false);
}

Machine::Pass::~Pass() {
  set_touchable(machine_.arena_, machine_.arena_bytes_, true);
  for (const BufferId buffer : machine_.lifetimes_.shared) {
    detail::replace_leaf(machine_.frame_.tensors[buffer], {});
  }
}

void Machine::Pass::offer(size_t read, const Tensor& place) {
  const TensorPlace& result = machine_.halves_[0].results[read];
  const TensorSpec& spec = place.spec();
  if (result.is_whole && machine_.program_.buffers[result.root].kind == Buffer::Kind::temporary &&
      !machine_.frame_.tensors[result.root].defined() && spec.dtype == result.spec.dtype &&
      identical(spec.shape, result.spec.shape) && identical(spec.strides, result.spec.strides)) {
    place.storage().note_write("a compiled function");
    give(result.root, place);
  }
}

void Machine::Pass::place_residuals(const Storage& block) {
  for (const auto& [buffer, offset] : machine_.layout_->in_residuals) {
    machine_.frame_.bases[buffer] = block.borrowed_data() + offset;
  }
}

Values Machine::Pass::forward(Residuals* residuals) {
  Frame& frame = machine_.frame_;
  const Lifetimes& lifetimes = machine_.lifetimes_;
  for (const BufferId operand : lifetimes.written) {
    frame.tensors[operand].storage().note_write("a compiled function");
  }
  if (residuals != nullptr) {
    residuals->block = Storage::allocate(machine_.layout_->residual_bytes);
    place_residuals(residuals->block);
  }
  run_all(machine_.halves_[0].routines, frame);
  if (residuals != nullptr) {
    residuals->tensors.reserve(lifetimes.kept.size());
    for (const BufferId buffer : lifetimes.kept) {
      const Tensor& tensor = frame.tensors[buffer];
      residuals->tensors.emplace_back(tensor.shallow_copy(), detail::ContentStamp(tensor));
    }
    residuals->bindings = lifetimes.learns_symbols ? std::optional(frame.bindings) : std::nullopt;
  }
  return machine_.collect(machine_.halves_[0]);
}

Values Machine::Pass::backward(const Residuals& residuals) {
  place_residuals(residuals.block);
  for (size_t i = 0; const auto& [tensor, stamp] : residuals.tensors) {
    if (!stamp.matches(tensor)) {
      const char* const writer = tensor.storage().last_writer();
      throw AutogradError(
          "backward: a {} tensor that a compiled function saved has since been modified in place, "
          "by {}; write to a clone() instead",
          Value(tensor), writer != nullptr ? writer : "a pointer");
    }
    give(machine_.lifetimes_.kept[i++], tensor);
  }
  if (residuals.bindings) {
    machine_.frame_.bindings = *residuals.bindings;
  }
  run_all(machine_.halves_[1].routines, machine_.frame_);
  return machine_.collect(machine_.halves_[1]);
}

Values Machine::collect(const Half& half) {
  using Kind = Return::Handle::Kind;
  SmallVector<Tensor, 8> tensors;
  for (size_t read = 0; read < half.results.size(); ++read) {
    const TensorPlace& place = half.results[read];
    const Return::Handle& handle = half.ending->handles[read];
    const Tensor& whole = frame_.tensors[place.root];
    if (handle.kind == Kind::view) {
      const GradScope grad_mode(is_grad_enabled() && !handle.is_without_grad);
      const TensorSpec spec = place.spec_in(frame_);
      tensors.push_back(as_strided(handle.is_detached ? whole.detach() : whole, spec.shape,
                                   spec.strides, spec.offset));
    } else {
      tensors.push_back(handle.kind == Kind::repeated ? Tensor(tensors[handle.earlier])
                        : handle.kind == Kind::own    ? whole
                                                      : place.in(frame_));
    }
  }
  for (const TensorPlace& place : half.reshaped) {
    const TensorSpec spec = place.spec_in(frame_);
    as_strided_(frame_.tensors[place.root], spec.shape, spec.strides, spec.offset);
  }
  Values results =
      assemble(half.ending->results, [&](int32_t read) { return std::move(tensors[read]); });
  evaluate_literals(results, frame_.bindings);
  return results;
}

Values evaluate(Program& program) {
  const Lifetimes lifetimes(program, {});
  Machine machine(program, lifetimes, Bindings(ShapeEnv()));
  const Storage arena = Storage::allocate(machine.arena_bytes());
  return Machine::Pass(machine, arena.borrowed_data()).forward(nullptr);
}

}  // namespace strata::planning
