// The routines that only steer a run.
#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/numbers.h>

#include <algorithm>
#include <chrono>
#include <numeric>

#include "run/routine.h"

namespace strata::planning {
namespace {

template <class F>
RoutinePtr routine_of(F function) {
  struct Simple final : Routine {
    explicit Simple(F given) : function(std::move(given)) {}
    void run(Frame& frame) override { function(frame); }

    F function;
  };
  return std::make_unique<Simple>(std::move(function));
}

/// What an iteration learns of sizes is for itself alone.
class IterationSymbols {
 public:
  IterationSymbols(Frame& frame, bool learns)
      : frame_(frame), outer_(learns ? std::optional(frame.bindings) : std::nullopt) {}

  void forget() const {
    if (outer_) [[unlikely]] {
      frame_.bindings = *outer_;
    }
  }

 private:
  Frame& frame_;
  std::optional<Bindings> outer_;
};

}  // namespace

void run_timed(const Routines& routines, Frame& frame) {
  using Clock = std::chrono::steady_clock;
  for (Clock::time_point start = Clock::now(); const RoutinePtr& routine : routines) {
    routine->run(frame);
    const Clock::time_point end = Clock::now();
    frame.seconds[routine->position] +=
        std::chrono::duration<double>(end - std::exchange(start, end)).count();
  }
}

TensorSpec evaluated(TensorSpec spec, Bindings& bindings) {
  for (Shape* const numbers : {&spec.shape, &spec.strides}) {
    for (SymInt& number : *numbers) {
      number = number.is_symbolic() ? bindings.evaluate(number).to_sym_int() : number;
    }
  }
  spec.offset = 0;
  return spec;
}

void evaluate_literals(Values& args, Bindings& bindings) {
  for (Value& argument : args) {
    if (!argument.is_tensor() && argument.kind() != Value::Kind::tensor_list) {
      argument = detail::map_numbers(
          argument, [&](const Scalar& number) { return bindings.evaluate(number); });
    }
  }
}

TensorSpec TensorPlace::spec_in(const Frame& frame) const {
  TensorSpec placed = spec;
  placed.offset = frame.tensors[root].sym_storage_offset() +
                  ((place.in(frame)-frame.bases[root]) / element_size(spec.dtype));
  return placed;
}

Tensor TensorPlace::in(const Frame& frame) const {
  return is_whole ? frame.tensors[root] : frame.tensors[root].make_view(spec_in(frame));
}

Binder::Binder(const Program& steps, const Lifetimes& lives, Bindings& sizes)
    : program(steps), lifetimes(lives), bindings(sizes), roots_(steps.buffers.size()) {
  std::iota(roots_.begin(), roots_.end(), 0);
}

int64_t Binder::value(SymInt number) const {
  return number.is_symbolic() ? bindings.evaluate(number).to<int64_t>() : number.word();
}

Dims Binder::values(const Shape& numbers) const {
  Dims plain;
  std::ranges::transform(numbers, std::back_inserter(plain),
                         [&](SymInt number) { return value(number); });
  return plain;
}

Place Binder::place(const View& view) const {
  return {view.buffer, value(view.spec.offset) * element_size(view.spec.dtype)};
}

TensorPlace Binder::tensor_place(const View& view) const {
  const Buffer& buffer = program.buffers[view.buffer];
  if (buffer.is_dynamic) {
    return {{view.buffer, 0}, view.buffer, {}, true};
  }
  TensorPlace result{place(view), roots_[view.buffer], layout(view.spec), false};
  result.is_whole = result.root == view.buffer && result.place.offset == 0 &&
                    identical(result.spec, layout(buffer.spec));
  return result;
}

int64_t Binder::bytes(BufferId buffer) const {
  const TensorSpec& spec = program.buffers[buffer].spec;
  return layout(spec).extent().word() * element_size(spec.dtype);
}

Routines Binder::bind(Block::const_iterator begin, Block::const_iterator end) {
  Routines routines;
  for (; begin != end; ++begin) {
    add_births(begin->position, routines);
    if (!begin->is<Declare>()) {
      routines.emplace_back(bind(*begin))->position = begin->position;
    }
    add_deaths(begin->end, routines);
  }
  return routines;
}

void Binder::add_births(size_t position, Routines& routines) const {
  for (const BufferId buffer : lifetimes.born[position]) {
    if (program.buffers[buffer].is_exposed) {
      routines.push_back(
          routine_of([buffer, spec = layout(program.buffers[buffer].spec)](Frame& frame) {
            if (!frame.tensors[buffer].defined()) {  // The caller may have given a place for it.
              frame.hold(buffer, Tensor::allocate(spec));
            }
          }));
    } else if constexpr (guards_arena) {
      routines.push_back(routine_of([buffer, size = bytes(buffer)](Frame& frame) {
        set_touchable(frame.bases[buffer], size, true);
      }));
    }
  }
}

void Binder::add_deaths(size_t position, Routines& routines) const {
  for (const BufferId buffer : lifetimes.dying[position]) {
    if (program.buffers[buffer].is_shared()) {
      routines.push_back(routine_of([buffer](Frame& frame) { frame.hold(buffer, {}); }));
    } else if constexpr (guards_arena) {
      routines.push_back(routine_of([buffer, size = bytes(buffer)](Frame& frame) {
        set_touchable(frame.bases[buffer], size, false);
      }));
    }
  }
}

RoutinePtr Binder::bind(const Step& step) {
  if (step.is<Fused, Product, Pack, Layer>()) {
    return bind_task(step, *this);
  }
  if (step.is<KernelCall, Attention>()) {
    return step.is<Attention>() ? bind_attention(step, *this) : bind_kernel_call(step, *this);
  }
  if (const auto* const check = step.as<Check>()) {
    return routine_of(
        [node = check->node](Frame& frame) { detail::test_assertion(*node, frame.bindings); });
  }
  return step.is<Boxed>() ? bind_boxed(step, *this) : bind_control(step);
}

RoutinePtr Binder::bind_control(const Step& step) {
  const auto* const repeat = step.as<Repeat>();
  const int64_t length = repeat != nullptr ? value(repeat->length) : 0;
  std::vector<RowCursor> cursors;
  for_each_row(step, [&](BufferId row, const View& stack) {
    RowCursor cursor{row, place(stack),
                     value(stack.spec.strides[0]) * element_size(stack.spec.dtype)};
    if (repeat->is_reversed) {
      cursor.first.offset += (length - 1) * std::exchange(cursor.step, -cursor.step);
    }
    roots_[cursor.row] = roots_[stack.buffer];
    cursors.push_back(cursor);
  });
  std::vector<Routines> blocks;
  blocks.reserve(step.blocks.size());
  for (const Block& block : step.blocks) {
    blocks.push_back(bind(block.begin(), block.end()));
  }
  const bool learns = lifetimes.learns_symbols;
  if (repeat != nullptr) {
    return routine_of(
        [length, learns, cursors = std::move(cursors), body = std::move(blocks[0])](Frame& frame) {
          const IterationSymbols symbols(frame, learns);
          for (int64_t row = 0; row < length; ++row) {
            for (const RowCursor& cursor : cursors) {
              frame.bases[cursor.row] = cursor.first.in(frame) + (row * cursor.step);
            }
            if (row == 0 && body.size() == 1 && frame.seconds == nullptr &&
                body[0]->repeat(frame, cursors, length)) {
              break;
            }
            run_all(body, frame);
            symbols.forget();
          }
        });
  }
  if (step.reads.empty()) {
    return routine_of([body = std::move(blocks[0])](Frame& frame) { run_all(body, frame); });
  }
  const Place selector = place(step.reads[0]);
  if (step.is<Branch>()) {
    return routine_of([selector, blocks = std::move(blocks)](Frame& frame) {
      run_all(blocks[std::clamp<int64_t>(*reinterpret_cast<const int64_t*>(selector.in(frame)), 0,
                                         std::ssize(blocks) - 1)],
              frame);
    });
  }
  return routine_of([selector, learns, blocks = std::move(blocks)](Frame& frame) {
    const IterationSymbols symbols(frame, learns);
    for (run_all(blocks[0], frame); *selector.in(frame) != std::byte(); run_all(blocks[0], frame)) {
      run_all(blocks[1], frame);
      symbols.forget();
    }
  });
}

}  // namespace strata::planning
