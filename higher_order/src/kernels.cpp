#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/own_rule.h>
#include <strata/graph/detail/fakes.h>
#include <strata/graph/detail/node_call.h>
#include <strata/higher_order/detail/custom_call.h>
#include <strata/higher_order/detail/register.h>
#include <strata/higher_order/kernels.h>
#include <strata/kernels/factories.h>
#include <strata/modes/detail/capture.h>
#include <strata/modes/detail/own_kernels.h>
#include <strata/modes/fake.h>
#include <strata/transforms/detail/derivative_level.h>
#include <strata/transforms/detail/own_kernels.h>

#include <algorithm>

#include "active_modes.h"
#include "draws.h"
#include "shared.h"

// What every higher-order operator does at each key.
namespace strata {
namespace {

using detail::make_any_mode_kernel;

KeySet keys_of_tensors(Arguments args) {
  KeySet keys;
  for_each_tensor(args, [&](const Tensor& tensor) { keys |= tensor.keys(); });
  return keys;
}

/// A kernel that needs the mode of its key.
BodyKernel kernel_of_mode(std::function<Values(Mode&, const Op&, Arguments)> kernel) {
  return make_any_mode_kernel(
      [kernel = std::move(kernel)](Mode* mode, const Op& op, Arguments args) {
        if (mode == nullptr) {
          detail::throw_escaped(keys_of_tensors(args).highest());
        }
        return kernel(*mode, op, args);
      });
}

template <class Change>
Values change_bodies(Arguments args, const Change& change) {
  Values changed;
  for (const Value& argument : args) {
    const Subgraph* const body = Subgraph::find(argument);
    changed.push_back(body != nullptr ? Value(change(*body).share()) : argument);
  }
  return changed;
}

/// Runs each body once for the sake of the modes that it carries. One with numbers that depend on
/// data is left out, as its assertions would be taken for the caller's.
void show_bodies(FakeMode& fakes, Arguments args, const ExampleRule& examples) {
  for (const Value& argument : args) {
    const Subgraph* const body = Subgraph::find(argument);
    if (body != nullptr && !body->modes().empty() &&
        std::ranges::all_of(body->graph().nodes(), [](const Node* node) {
          return node->defined_symbols().empty() && node->kind() != Node::Kind::assertion;
        })) {
      const ModeScope again(fakes);
      const auto fake_like = [](const Tensor& like) {
        return empty_strided(like.sym_sizes(), like.sym_strides(), {like.dtype(), like.device()});
      };
      (void)(*body)(tree_map(fake_like, examples(args)));
    }
  }
}

/// Runs a `BackwardRule` on the saved arguments of a call.
class Recomputation final : public Pullback {
 public:
  Recomputation(BackwardRule rule, const Op& op, VjpContext& context, Arguments args,
                const Tensor& draws)
      : rule_(std::move(rule)),
        args_(map_tensors(args, [](const Tensor&) { return detail::placeholder_leaf(); })),
        draws_(context.save(draws)) {
    for (size_t i = 0; i < args.size(); ++i) {
      for (const Tensor& tensor : args[i].tensors()) {
        slots_.push_back(context.save(tensor));
      }
      if (args[i].is_none() && op.schema().arguments[i].type.holds_tensors()) {
        slots_.emplace_back();
      }
    }
  }

  [[nodiscard]] bool skips_unused_results() const override { return true; }

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    Tensors by_slot;
    Needs needed;
    for (const Saved& saved : slots_) {
      if (by_slot.emplace_back(saved.get()).defined()) {
        needed.push_back(needs[by_slot.size() - 1]);
      }
    }
    const ExcludeKeys applied_already(detail::keys_above_composite);
    const Values args = with_tensors(args_, tree_leaves(by_slot));
    const Tensors found =
        detail::replay_draws(draws_.get(), [&] { return rule_(args, grads, needed); });
    if (found.size() != needed.size()) {
      throw AutogradError("the rule gave {} gradients for {} tensors", found.size(), needed.size());
    }
    return tree_unflatten(std::move(by_slot), found);
  }

 private:
  BackwardRule rule_;
  Values args_;
  std::vector<Saved> slots_;
  Saved draws_;
};

}  // namespace

Tensors tensors_of(Arguments args) {
  Tensors tensors;
  for_each_tensor(args, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

Values with_tensors(Arguments args, std::span<const Tensor> tensors) {
  detail::check_leaf_count(tensors.size(), tensors_of(args).size());
  auto next = tensors.begin();
  return map_tensors(args, [&](const Tensor&) { return *next++; });
}

BodyKernel fake_kernel(SpecRule rule, ExampleRule examples) {
  const ShapeRule describe = [rule = std::move(rule)](ShapeContext& context, Arguments args) {
    return ResultSpecs{rule(context, args)};
  };
  return make_any_mode_kernel([describe, examples = std::move(examples)](Mode* mode, const Op& op,
                                                                         Arguments args) {
    std::optional<FakeMode> own;
    auto* const active = dynamic_cast<FakeMode*>(mode);
    FakeMode& fakes = active != nullptr ? *active : own.emplace(detail::shape_env_of_fakes(args));
    Values results = fakes.handle(op, args, describe);
    show_bodies(fakes, args, examples);
    return results;
  });
}

BodyKernel mode_kernel() {
  return make_any_mode_kernel([](Mode* mode, const Op& op, Arguments args) {
    const auto under_mode = [&](const Subgraph& body) { return body.under(*mode); };
    return mode != nullptr ? mode->handle(op, change_bodies(args, under_mode)) : op.call(args);
  });
}

BodyKernel proxy_kernel(ExampleRule examples) {
  return kernel_of_mode(
      [examples = std::move(examples)](Mode& tracer, const Op& op, Arguments args) {
        const Decompositions decompositions = detail::decompositions_of(tracer);
        // What a body's modes make of its calls is recorded too, and the graph holds no mode.
        const auto traced = [&](const Subgraph& body) {
          return body.modes().empty() && decompositions.empty()
                     ? body.with_graph(body.graph().clone())
                     : detail::recapture(body, examples(args), decompositions);
        };
        return tracer.handle(op, change_bodies(args, traced));
      });
}

BodyKernel functionalize_kernel(ExampleRule examples) {
  return kernel_of_mode(
      [examples = std::move(examples)](Mode& level, const Op& op, Arguments args) {
        const FunctionalizeOptions options = detail::functionalize_options_of(level);
        const auto rewritten = [&](const Subgraph& body) {
          const auto pure = [&](std::span<const Tensor> operands) {
            const auto boxed = [&](Arguments wrapped) { return body.call(wrapped); };
            return tensors_of(detail::call_functionalized(boxed, Values(operands), options));
          };
          // Without views, an operand has other strides beneath the level than it has above.
          return body.writes() || options.remove_views
                     ? detail::recapture(pure, examples(detail::functionalized_values(level, args)))
                     : body;
        };
        return level.handle(op, change_bodies(args, rewritten));
      });
}

BodyKernel autocast_kernel() {
  return detail::make_boxed_kernel([](const Op& op, Arguments args) {
    const auto body = std::ranges::find_if(args, Subgraph::find);
    std::span<Node* const> inputs;
    if (body != args.end()) {
      inputs = Subgraph::of(*body).graph().inputs();
      inputs = inputs.first(inputs.size() - Subgraph::of(*body).numbers().size());
    }
    size_t position = 0;
    const auto as_captured = [&](const Tensor& operand) {
      const TensorSpec* const spec =
          position < inputs.size() ? Port(*inputs[position++]).spec() : nullptr;
      return spec != nullptr && is_floating(spec->dtype) && is_floating(operand.dtype())
                 ? operand.to(spec->dtype)
                 : operand;
    };
    auto lists = std::ranges::count(args, Value::Kind::tensor_list, &Value::kind);
    Values cast;
    for (const Value& argument : args) {
      // A body may take an earlier list twice, so the last one goes by the end.
      if (argument.kind() == Value::Kind::tensor_list && --lists == 0 &&
          position + argument.tensors().size() < inputs.size()) {
        position = inputs.size() - argument.tensors().size();
      }
      cast.push_back(argument.is_tensor() ? argument : map_tensors(argument, as_captured));
    }
    return op.call(cast);
  });
}

BodyKernel reverse_kernel(BackwardRule rule) {
  return make_any_mode_kernel([rule = std::move(rule)](Mode* level, const Op& op, Arguments args) {
    Tensor draws;
    const auto compute = [&](Arguments values) {
      const auto call = [&](std::span<const Tensor> tensors) {
        return op.call(with_tensors(values, tensors))[0].as<Tensors>();
      };
      detail::Drawn drawn =
          detail::keep_draws(!generators_of(op, values).empty(), call, tensors_of(values));
      draws = drawn.draws;
      return Values{std::move(drawn.results)};
    };
    const auto save = [&](VjpContext& context, Arguments values) {
      return std::make_unique<Recomputation>(rule, op, context, values, draws);
    };
    if (level != nullptr && level->key() == Key::grad) {
      return detail::record_at_level(*level, op, args, {compute, save});
    }
    if (keys_of_tensors(args).has(Key::grad) && current_mode(Key::proxy) == nullptr) {
      detail::throw_escaped(Key::grad);
    }
    return detail::record_on_tape(op, args, {compute, save});
  });
}

BodyKernel jvp_kernel(ForwardRule rule) {
  return kernel_of_mode([rule = std::move(rule)](Mode& mode, const Op& op, Arguments args) {
    auto* const level = dynamic_cast<detail::JvpLevel*>(&mode);
    if (level == nullptr || !is_grad_enabled()) {
      return mode.handle(op, args);
    }
    Duals operands;
    for_each_tensor(args, [&](const Tensor& tensor) {
      operands.values.push_back(level->value_of(tensor));
      operands.tangents.push_back(level->tangent_of(tensor));
    });
    if (std::ranges::none_of(operands.tangents, &Tensor::defined)) {
      return mode.handle(op, args);
    }
    const GradScope beneath = level->grad_mode_beneath();
    Duals results = rule(with_tensors(args, operands.values), operands);
    if (results.tangents.size() != results.values.size()) {
      throw AutogradError("the rule gave {} tangents for {} results", results.tangents.size(),
                          results.values.size());
    }
    for (size_t i = 0; i < results.values.size(); ++i) {
      results.values[i] = level->make_dual(results.values[i], results.tangents[i]);
    }
    return Values{std::move(results.values)};
  });
}

BodyKernel vmap_kernel(BatchedRule rule) {
  const BatchRule boxed = [rule = std::move(rule)](const BatchCall& call) {
    Batched results = rule(call);
    return BatchResult{{std::move(results.tensors)}, BatchDims(results.dims)};
  };
  return kernel_of_mode([boxed](Mode& level, const Op& op, Arguments args) {
    return detail::batch_by_rule(level, op, args, boxed, !generators_of(op, args).empty());
  });
}

namespace detail {

void add_kernels(const OpBuilder<Op>& op, const KernelRules& rules, SourceLocation where) {
  op.kernel(Key::fake, fake_kernel(rules.specs, rules.examples), where)
      .kernel(Key::schema_check, mode_kernel(), where)
      .kernel(Key::proxy, proxy_kernel(rules.examples), where)
      .kernel(Key::user, mode_kernel(), where)
      .kernel(Key::autograd, reverse_kernel(rules.backward), where)
      .kernel(Key::functionalize, functionalize_kernel(rules.examples), where)
      .kernel(Key::jvp, jvp_kernel(rules.forward), where)
      .kernel(Key::grad, reverse_kernel(rules.backward), where)
      .kernel(Key::vmap, vmap_kernel(rules.batch), where)
      .kernel(Key::autocast, autocast_kernel(), where);
}

void register_higher_order(Library& lib) {
  set_body_caller(call_with_active_modes);
  for (const auto define :
       {define_associative_scan, define_checkpoint, define_cond, define_custom_call,
        define_custom_root, define_map, define_scan, define_while_loop}) {
    define(lib);
  }
  define_on_copies(lib);
}

}  // namespace detail

}  // namespace strata
