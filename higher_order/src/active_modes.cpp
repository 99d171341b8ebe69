#include "active_modes.h"

#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/detail/own_mode.h>
#include <strata/graph/detail/body_holder.h>
#include <strata/graph/detail/node_call.h>
#include <strata/modes/detail/capture.h>
#include <strata/modes/fake.h>

#include <algorithm>
#include <utility>

#include "recast.h"
#include "shared.h"

namespace strata::detail {
namespace {

constinit thread_local bool keeps_capturing = false;

bool is_autocast(const Mode* mode) { return mode->key() == Key::autocast; }

/// A subgraph's gradient goes to its operands alone, and none of its own tensors requires one. So a
/// tensor that does was brought in by a mode.
class StrayGradientCheck final : public Mode {
 public:
  Values handle(const Op& op, Arguments args) override {
    for_each_tensor(args, [&](const Tensor& tensor) {
      if (had_grad_ && thread_state.grad_enabled && tracks_grad(tensor)) {
        throw BodyError(
            "a mode uses a {} tensor that requires grad inside a subgraph, from which it would get "
            "no gradient; detach() it, or call the function rather than its graph",
            Value(tensor));
      }
    });
    return op.call(args);
  }

 private:
  bool had_grad_ = is_grad_enabled();
};

bool has_other_dtypes(const Node& node, Arguments args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const std::span<const Port> ports = node.operands()[i].ports();
    const std::span<const Tensor> given = args[i].tensors();
    for (size_t item = 0; item < std::min(ports.size(), given.size()); ++item) {
      const TensorSpec* const spec = ports[item].spec();
      if (spec != nullptr && given[item].defined() && given[item].dtype() != spec->dtype) {
        return true;
      }
    }
  }
  return false;
}

/// Whether nothing will differentiate, batch, record or only describe a call with these operands.
bool only_runs(std::span<const Tensor> operands) {
  return visible_modes(transform_keys | Key::proxy | Key::fake).empty() &&
         std::ranges::none_of(operands, [](const Tensor& operand) {
           return is_fake(operand) || (is_grad_enabled() && tracks_grad(operand));
         });
}

/// `args`, with subgraphs that hold what their modes make of their calls, and no mode. The
/// operator's kernel for Proxy knows examples of their operands, and hands a tracer just that.
Values as_traced(const Op& op, Arguments args) {
  struct Taker final : Mode {
    Taker() : Mode(Key::proxy) {}

    Values handle(const Op& /*op*/, Arguments given) override {
      taken = Values(given);
      return {Tensors()};
    }

    Values taken;
  } taker;
  const ExcludeKeys straight_there(KeySet::all() - KeySet::below(Key::proxy));
  const ModeScope scope(taker);
  (void)op.call(args);
  return std::move(taker.taken);
}

/// `as_traced` for the body of a function with a rule. Its inputs stand for the first `operands`,
/// or for one example of each.
Subgraph as_traced(const Subgraph& body, std::span<const Tensor> operands) {
  Tensors examples(body.graph().inputs().size() - body.numbers().size());
  for (size_t i = 0; i < examples.size(); ++i) {
    examples[i] = example_tensor(
        {Port(*body.graph().inputs()[i]).spec()->shape, operands[i].dtype()}, operands[i].device());
  }
  return recapture(body, examples);
}

Values with_edited_bodies(Arguments args, const BodyEdit& edit) {
  Values edited;
  for (const Value& argument : args) {
    edited.push_back(edit_body(argument, edit));
  }
  return edited;
}

/// Gives a copy of a subgraph that enters `modes` whenever it runs.
BodyEdit entering(const std::vector<Mode*>& modes) {
  return [modes](Subgraph body) {
    for (size_t i = modes.size(); i-- > 0;) {
      body = body.under(*modes[i]);
    }
    return body;
  };
}

/// `args`, with subgraphs for the dtypes of its operands that hold what `modes` make of their
/// calls.
Values retraced(const Op& op, Arguments args, const std::vector<Mode*>& modes) {
  const ExcludeKeys only_in_bodies(keys_above_composite);
  const AnyPrecisionScope any_precision;
  const BodyEdit enter = entering(modes);
  if (std::ranges::any_of(args, Subgraph::find)) {
    return as_traced(op, with_edited_bodies(args, enter));
  }
  const Tensors operands = tensors_of(args);
  return with_edited_bodies(args,
                            [&](const Subgraph& body) { return as_traced(enter(body), operands); });
}

/// A root's solvers hold the derivatives of its function as that was captured, and PreAutograd
/// modes do not reach derivatives. If those modes change the function, the default takes their
/// place.
void keep_solvers_true(const Op& op, Arguments args, std::vector<Mode*> modes,
                       std::span<Mode* const> users, Values& traced) {
  const std::span<Value> others = std::span(traced).subspan(1);
  if (op.name() != "higher_order::custom_root" || std::ranges::none_of(others, Subgraph::find) ||
      std::ranges::all_of(users, is_autocast)) {
    return;
  }
  std::erase_if(
      modes, [&](Mode* mode) { return !is_autocast(mode) && std::ranges::count(users, mode) > 0; });
  Values only_cast = retraced(op, args, modes);
  const auto function_in = [](Arguments call) { return to_string(Subgraph::of(call[0]).graph()); };
  if (function_in(only_cast) == function_in(traced)) {
    traced = std::move(only_cast);
  } else {
    std::ranges::replace_if(others, Subgraph::find, Value());
  }
}

}  // namespace

std::vector<Mode*> visible_modes(KeySet keys) {
  std::vector<Mode*> modes;
  for (const Key key : keys& thread_state.keys.modes) {
    const Mode* const innermost = current_mode(key);
    const ModeFrame* frame = innermost != nullptr ? thread_state.frames : nullptr;
    while (frame != nullptr && frame->mode != innermost) {
      frame = frame->next;
    }
    for (; frame != nullptr; frame = frame->outer) {
      modes.insert(modes.begin(), frame->mode);
    }
  }
  return modes;
}

std::vector<Mode*> modes_above_composite() {
  std::vector<Mode*> modes = visible_modes(keys_above_composite);
  std::erase_if(modes, [](Mode* mode) { return dynamic_cast<OwnMode*>(mode) != nullptr; });
  return modes;
}

Tensors call_inside(std::span<Mode* const> modes, const TensorFunction& f,
                    std::span<const Tensor> operands) {
  if (modes.empty()) {
    return f(operands);
  }
  const ModeScope scope(*modes[0]);
  return call_inside(modes.subspan(1), f, operands);
}

bool mode_needs_plain_run(size_t function_count) {
  if (keeps_capturing || current_mode(Key::proxy) != nullptr ||
      std::ranges::all_of(modes_above_composite(), is_autocast)) {
    return false;
  }
  // With several functions, data decide which one runs. Plain code cannot read fakes or a batch.
  return function_count == 1 ||
         std::ranges::none_of(visible_modes(transform_keys | Key::fake), [](const Mode* mode) {
           return mode->key() == Key::vmap || mode->key() == Key::fake;
         });
}

NoPlainRunScope::NoPlainRunScope(bool enabled)
    : outer_(std::exchange(keeps_capturing, keeps_capturing || enabled)) {}

NoPlainRunScope::~NoPlainRunScope() { keeps_capturing = outer_; }

Values call_with_active_modes(const Node& node, Arguments args) {
  const Op& op = node.op().value();
  const std::vector<Mode*> users = modes_above_composite();
  const bool is_recast = has_other_dtypes(node, args);
  if (users.empty() && !is_recast) {
    return op.call(args);
  }
  std::vector<Mode*> modes = visible_modes(keys_above_composite);
  StrayGradientCheck check;
  // The kernel for Proxy captures only a body that has a mode, so this also makes sure of one.
  if (users.empty() || !std::ranges::all_of(users, is_autocast)) {
    modes.push_back(&check);
  }
  if (!is_recast && std::ranges::none_of(users, is_autocast) && only_runs(tensors_of(args))) {
    return op.call(with_edited_bodies(args, entering(modes)));
  }
  // Backward may come after the modes have ended, and must differentiate what ran.
  Values traced =
      with_fitting_dtypes(op, args, [&](Arguments given) { return retraced(op, given, modes); });
  keep_solvers_true(op, args, modes, users, traced);
  return op.call(traced);
}

}  // namespace strata::detail
