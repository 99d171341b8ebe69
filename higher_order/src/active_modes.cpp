#include "active_modes.h"

#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/promotion.h>
#include <strata/dispatch/detail/own_mode.h>
#include <strata/graph/detail/body_holder.h>
#include <strata/graph/detail/node_call.h>
#include <strata/modes/detail/capture.h>
#include <strata/modes/fake.h>

#include <algorithm>
#include <utility>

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

std::vector<DType> result_dtypes(const Value& body) {
  std::vector<DType> dtypes;
  for (const Operand& output : Subgraph::of(body).graph().output().operands()) {
    dtypes.push_back(output.ports()[0].spec()->dtype);
  }
  return dtypes;
}

/// Subgraphs whose results agreed in `original` may be branches. So where one of `traced` now gives
/// a narrower dtype than another, it casts to the wider.
void keep_results_alike(Arguments original, Arguments traced) {
  static const Op cast = get_op("aten::_to_copy");
  for (size_t i = 0; i < traced.size(); ++i) {
    for (size_t other = 0; other < traced.size(); ++other) {
      if (other == i || Subgraph::find(traced[i]) == nullptr ||
          Subgraph::find(traced[other]) == nullptr ||
          result_dtypes(original[i]) != result_dtypes(original[other])) {
        continue;
      }
      Graph graph = Subgraph::of(traced[i]).graph();
      const std::vector<DType> own = result_dtypes(traced[i]);
      const std::vector<DType> others = result_dtypes(traced[other]);
      for (size_t r = 0; r < own.size(); ++r) {
        if (const DType wider = promote_types(own[r], others[r]); wider != own[r]) {
          Node& output = graph.output();
          Node& widened = graph.insert_call(output, cast, {output.operands()[r], wider});
          graph.set_operand(output, r, widened);
        }
      }
    }
  }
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
    std::for_each(modes.rbegin(), modes.rend(), [&](Mode* mode) { body = body.under(*mode); });
    return body;
  };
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
  const BodyEdit enter = entering(modes);
  const Tensors operands = tensors_of(args);
  if (!is_recast && std::ranges::none_of(users, is_autocast) && only_runs(operands)) {
    return op.call(with_edited_bodies(args, enter));
  }
  // Backward may come after the modes have ended, and must differentiate what ran.
  const Values traced = [&] {
    const ExcludeKeys only_in_bodies(keys_above_composite);
    const AnyPrecisionScope any_precision;
    if (std::ranges::any_of(args, Subgraph::find)) {
      return as_traced(op, with_edited_bodies(args, enter));
    }
    return with_edited_bodies(
        args, [&](const Subgraph& body) { return as_traced(enter(body), operands); });
  }();
  keep_results_alike(args, traced);
  return op.call(traced);
}

}  // namespace strata::detail
