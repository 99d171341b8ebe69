#include <strata/autograd/transforms.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/transforms/detail/derivative_level.h>

#include "derivatives/vjp_context.h"

namespace strata::detail {
namespace {

using autograd::has_gradient;

/// One call whose results need tangents. `tangents` and `outputs` go by slot.
struct DualCall {
  const Op& op;
  Arguments args;
  Gradients tangents;
  Gradients outputs;
};

Needs needs_of(const DualCall& call) {
  Needs needs;
  for (const Tensor& tangent : call.tangents) {
    needs.push_back(tangent.defined());
  }
  return needs;
}

std::unique_ptr<Pullback> pullback_of(const DualCall& call) {
  const TableGuard guard;
  std::unique_ptr<Pullback> pullback = LevelVjpContext(needs_of(call), call.outputs)
                                           .run(guard.load(call.op.record()).vjp, call.args);
  if (!pullback) {
    autograd::throw_missing_rule(
        call.op, "forward mode needs a jvp rule, or a vjp rule to derive one from; add one");
  }
  return pullback;
}

/// The tangent of a CPU tensor of rank 0 must move to the device of a result before it is
/// broadcast.
Tensor on_device_of(const Tensor& primal, Tensor tangent) {
  return tangent.device() == primal.device() ? std::move(tangent) : tangent.to(primal.device());
}

/// The operator applied to the tangents. A view's other arguments are only there for their shapes.
Gradients apply_to_tangents(const DualCall& call) {
  const Tensor* next = call.tangents.begin();
  Values args;
  for (size_t i = 0; i < call.args.size(); ++i) {
    std::vector<Tensor> tensors;
    autograd::for_each_slot(
        std::span(call.op.schema().arguments).subspan(i), call.args.subspan(i, 1),
        [&](const Tensor& primal) {
          const Tensor& tangent = *next++;
          if (!tangent.defined()) {
            tensors.push_back(has_gradient(primal) ? zeros_like(primal) : primal);
          } else {  // A contiguous tensor has every view that the primal has.
            const bool views_alike = !call.op.has_tag(Tag::view) ||
                                     identical(tangent.sym_strides(), primal.sym_strides());
            tensors.push_back(views_alike ? tangent : tangent.contiguous());
          }
        });
    const bool is_list = call.args[i].kind() == Value::Kind::tensor_list;
    if (is_list) {
      args.emplace_back(std::move(tensors));
    } else {
      args.push_back(tensors.empty() ? call.args[i] : Value(tensors[0]));
    }
  }
  return slots_of(call.op.schema().results, call.op.call(args));
}

/// A real diagonal Jacobian is its own transpose, so each argument's vjp is also its share of the
/// jvp.
Gradients sum_diagonal_parts(const DualCall& call) {
  const std::unique_ptr<Pullback> pullback = pullback_of(call);
  const Tensor& output = call.outputs[0];
  Tensor total;
  for (size_t slot = 0; slot < call.tangents.size(); ++slot) {
    if (Tensor tangent = call.tangents[slot]; tangent.defined()) {
      tangent = on_device_of(output, std::move(tangent));
      if (!identical(tangent.sym_sizes(), output.sym_sizes())) {
        tangent = tangent.expand(output.sym_sizes());
      }
      tangent = tangent.dtype() == output.dtype() ? tangent : tangent.to(output.dtype());
      Needs only(call.tangents.size(), false);
      only[slot] = true;
      const autograd::GradientSpec spec(output);
      if (const Tensor part = autograd::run_pullback(call.op, pullback.get(), {&spec, 1},
                                                     {&tangent, 1}, only)[slot];
          part.defined()) {
        total = total.defined() ? total + part : part;
      }
    }
  }
  return {total};
}

/// A pullback is linear in the gradients that it is given, so its own vjp is the jvp.
Gradients transpose_pullback(const DualCall& call) {
  const std::unique_ptr<Pullback> pullback = pullback_of(call);
  const Needs needs = needs_of(call);
  std::vector<autograd::GradientSpec> specs;
  std::vector<Tensor> anywhere;
  for (const Tensor& output : call.outputs) {
    specs.emplace_back(output);
    if (has_gradient(output)) {
      anywhere.push_back(zeros(output.sym_sizes(), {output.dtype(), output.device()}));
    }
  }
  const auto by_output = [&](std::span<const Tensor> floating) {
    Gradients all;
    auto next = floating.begin();
    for (const Tensor& output : call.outputs) {
      all.push_back(has_gradient(output) ? *next++ : Tensor());
    }
    return all;
  };
  std::vector<Tensor> tangents;
  const auto backward = [&](std::span<const Tensor> cotangents) {
    Gradients arrived = by_output(cotangents);
    const Gradients grads = autograd::run_pullback(call.op, pullback.get(), specs, arrived, needs);
    std::vector<Tensor> reached;
    for (size_t slot = 0; slot < grads.size(); ++slot) {
      if (needs[slot] && grads[slot].defined()) {
        tangents.push_back(call.tangents[slot]);
        reached.push_back(
            autograd::conform(grads[slot], autograd::GradientSpec(tangents.back()), slot));
      }
    }
    return reached;
  };
  const FlatFunction transposed = vjp_flat(backward, anywhere).pullback;
  return by_output(transposed(tangents));
}

Gradients push_forward(const DualCall& call) {
  const TableGuard guard;
  const Table& table = guard.load(call.op.record());
  if (table.jvp != nullptr) {
    return *table.jvp ? (*table.jvp)(call.tangents, call.args) : transpose_pullback(call);
  }
  if (table.has_tag(Tag::view) || table.has_tag(Tag::linear)) {
    return apply_to_tangents(call);
  }
  if (table.has_tag(Tag::pointwise) && call.outputs.size() == 1) {
    bool is_real = !is_complex(call.outputs[0].dtype());
    for_each_tensor(call.args, [&](const Tensor& x) { is_real &= !is_complex(x.dtype()); });
    return is_real ? sum_diagonal_parts(call) : transpose_pullback(call);
  }
  autograd::throw_missing_rule(
      call.op,
      "the operator has no jvp rule; add one with .jvp(), or derive it with .jvp(from_vjp)");
}

}  // namespace

struct JvpLevel::DualState final : DerivativeState {
  [[nodiscard]] std::vector<Tensor> held() const override { return {value, tangent}; }

  Tensor tangent;
};

Tensor JvpLevel::make_dual(const Tensor& primal, Tensor tangent, Arguments relatives) const {
  if (!has_gradient(primal) || !tangent.defined()) {
    return primal;
  }
  tangent = on_device_of(primal, std::move(tangent));
  if (!identical(tangent.sym_sizes(), primal.sym_sizes())) {
    if (!broadcasts_to(tangent.sym_sizes(), primal.sym_sizes())) {
      throw ShapeError("a tangent has shape {}, but its tensor has shape {}", tangent.sym_sizes(),
                       primal.sym_sizes());
    }
    tangent = tangent.expand(primal.sym_sizes());
  }
  auto state = make_ref<DualState>();
  state->tangent =
      tangent.dtype() == primal.dtype() ? std::move(tangent) : tangent.to(primal.dtype());
  return make_wrapper(primal.spec(), primal, std::move(state), relatives);
}

Tensor JvpLevel::tangent_of(const Tensor& tensor) const {
  const auto* const state = find_state<DualState>(tensor);
  return state != nullptr ? state->tangent : Tensor();
}

Values JvpLevel::differentiate(const Op& op, Arguments args, Arguments values,
                               const Values& results) {
  DualCall call{op, values, {}, slots_of(op.schema().results, results)};
  autograd::for_each_slot(op.schema().arguments, args, [&](const Tensor& tensor) {
    call.tangents.push_back(tangent_of(tensor));
  });
  const Gradients tangents = push_forward(call);
  if (tangents.size() != call.outputs.size()) {
    throw AutogradError("the jvp rule gave {} tangents for {} tensor results", tangents.size(),
                        call.outputs.size());
  }
  const Needs flows = autograd::differentiable_outputs(op, results);
  size_t slot = 0;
  return map_tensors(results, [&](const Tensor& result) {
    while (!call.outputs[slot].defined()) {
      ++slot;
    }
    const size_t own = slot++;
    return flows[own] ? make_dual(result, tangents[own], args) : result;
  });
}

FlatJvp jvp_flat(const FlatFunction& f, std::span<const Tensor> primals,
                 std::span<const Tensor> tangents) {
  check_leaf_count(tangents.size(), primals.size());
  JvpLevel level;
  const std::vector<Tensor> inputs = level.wrap_inputs(primals, [&](size_t i, Arguments relatives) {
    if (tangents[i].defined() && !expect_equal(tangents[i].sym_sizes(), primals[i].sym_sizes())) {
      throw ShapeError("jvp: tangent {} has shape {}, but its primal has shape {}", i,
                       tangents[i].sym_sizes(), primals[i].sym_sizes());
    }
    if (tangents[i].defined() && is_complex(tangents[i].dtype()) &&
        !is_complex(primals[i].dtype())) {
      throw TypeError("jvp: tangent {} is {}, but its primal is {}", i, tangents[i].dtype(),
                      primals[i].dtype());
    }
    return level.make_dual(primals[i], tangents[i], relatives);
  });
  FlatJvp flat;
  for (const Tensor& output : level.run(f, inputs)) {
    const Tensor tangent = level.tangent_of(output);
    flat.outputs.push_back(level.value_of(output));
    flat.tangents.push_back(
        tangent.defined() ? tangent : zeros(output.sym_sizes(), {output.dtype(), output.device()}));
  }
  clone_aliased(flat.tangents, tangents);
  return flat;
}

}  // namespace strata::detail
