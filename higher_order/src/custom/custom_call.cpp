#include <strata/autograd/detail/slots.h>
#include <strata/autograd/transforms.h>
#include <strata/higher_order/kernels.h>
#include <strata/higher_order/low_level.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/fake.h>
#include <strata/transforms/detail/derivative_level.h>

#include "custom.h"

// The operator, and what it does at each key.
namespace strata::detail {
namespace {

const Custom& custom_of(const CallablePtr& callable) {
  const auto* const custom = dynamic_cast<const Custom*>(callable.get());
  if (custom == nullptr) {
    throw TypeError("argument 'function' must come from custom_vjp, custom_jvp or custom_vmap");
  }
  return *custom;
}

[[noreturn]] void refuse_captured(const Custom& custom) {
  throw AutogradError(
      "{}: a derivative is wanted for a tensor that the function captures; pass it as an argument, "
      "or detach() it",
      custom.function.name);
}

/// `given`, with zeros like `models` in the place of undefined tensors.
Tensors or_zeros(std::span<const Tensor> given, std::span<const Tensor> models) {
  Tensors filled;
  for (size_t i = 0; i < models.size(); ++i) {
    const bool is_given = i < given.size() && given[i].defined();
    filled.push_back(is_given
                         ? given[i]
                         : zeros(models[i].sym_sizes(), {models[i].dtype(), models[i].device()}));
  }
  return filled;
}

enum class Direction : uint8_t { forward, backward };

/// What a rule returned, in the shape of `like`: a tangent expanded, a gradient summed down, or
/// zeros.
Tensor conform_derivative(const Tensor& given, const Tensor& like, Direction direction) {
  if (!given.defined() || !autograd::has_gradient_dtype(like.dtype())) {
    return zeros(like.sym_sizes(), {like.dtype(), like.device()});
  }
  if (direction == Direction::forward && is_complex(given.dtype()) && !is_complex(like.dtype())) {
    throw AutogradError("the hand-written rule gave a {} tangent for a {} tensor", given.dtype(),
                        like.dtype());
  }
  if (identical(given.sym_sizes(), like.sym_sizes())) {
    return given;
  }
  if (direction == Direction::forward ? !broadcasts_to(given.sym_sizes(), like.sym_sizes())
                                      : !broadcasts_to(like.sym_sizes(), given.sym_sizes())) {
    throw AutogradError("the hand-written rule gave shape {} for a tensor of shape {}",
                        given.sym_sizes(), like.sym_sizes());
  }
  return direction == Direction::forward ? given.expand(like.sym_sizes())
                                         : sum_to_size(given, like.sym_sizes());
}

/// Applies the transpose of `linear`, which takes tensors like `domain`, to `values`.
Tensors transpose(const FlatFunction& linear, Direction direction, std::span<const Tensor> domain,
                  std::span<const Tensor> values) {
  const auto in_shape = [&](std::span<const Tensor> inputs) {
    Tensors outputs = linear(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = conform_derivative(outputs[i], values[i], direction);
    }
    return outputs;
  };
  return vjp_flat(in_shape, or_zeros({}, domain)).pullback(values);
}

Tensors run_on_data(const Tensors& operands, const CallablePtr& callable) {
  const Custom& custom = custom_of(callable);
  // A body that could not be captured may hold tracked tensors. With the keys back on, those give
  // errors.
  const bool had_grad = thread_state.grad_enabled;
  const CleanStateScope clean;
  const GradScope grad_mode(had_grad);
  Tensors results =
      custom.function.body(tree_map([](const Tensor& x) { return x.shallow_copy(); }, operands));
  if (std::ranges::any_of(results, &Tensor::requires_grad)) {
    refuse_captured(custom);
  }
  return results;
}

Tensors run_on_fakes(FakeMode& mode, const Tensors& operands, const CallablePtr& callable) {
  const ModeScope again(mode);
  return custom_of(callable).function.body(operands);
}

/// Has `mode` see the body's calls too. A graph that is being traced must not be left holding it.
Values run_under(Mode& mode, const Op& op, Arguments args) {
  if (current_mode(Key::proxy) != nullptr) {
    return mode.handle(op, args);
  }
  Custom custom = custom_of(args[1].as<CallablePtr>());
  custom.function.body = [&mode, body = custom.function.body](std::span<const Tensor> operands) {
    const ModeScope again(mode);
    return body(operands);
  };
  return mode.handle(op, Values{args[0], CallablePtr(std::make_shared<const Custom>(custom))});
}

Tensors backward(const Custom& custom, const Tensors& operands, std::span<const Tensor> grads,
                 const Needs& needs) {
  const auto args = custom.arguments(operands);
  const bool by_captured =
      std::any_of(needs.begin() + args.size(),
                  needs.begin() + custom.differentiable(operands.size()), std::identity());
  // Results that are not floating have no gradient, but a tree needs a tensor in each place.
  Tensors cotangents(grads.begin(), grads.end());
  for (Tensor& cotangent : cotangents) {
    cotangent = cotangent.defined() ? cotangent : zeros({}, device_of(operands));
  }
  if (custom.function.vmap) {
    if (!custom.drawn_from.empty()) {
      throw AutogradError(
          "custom_vmap: backward would run the function again with other random numbers; draw them "
          "outside, and pass them as an argument");
    }
    return call_operator(custom_vmap_vjp(custom, operands.size(), by_captured),
                         joined(operands, cotangents));
  }
  if (by_captured) {
    refuse_captured(custom);
  }
  const auto by_jvp = [&](std::span<const Tensor> tangents) {
    return custom.function.jvp(custom.for_rule(operands), tangents);
  };
  Tensors result = custom.function.vjp ? custom.function.vjp(custom.for_rule(operands), cotangents)
                                       : transpose(by_jvp, Direction::forward, args, cotangents);
  result.resize(operands.size());
  return result;
}

Tensors forward(JvpLevel& level, const Tensors& duals, const CallablePtr& callable) {
  const Custom& custom = custom_of(callable);
  const Tensors operands =
      tree_map([&](const Tensor& dual) { return level.value_of(dual); }, duals);
  Tensors given(custom.differentiable(duals.size()));
  if (is_grad_enabled()) {
    std::ranges::transform(std::span(duals).first(given.size()), given.begin(),
                           [&](const Tensor& dual) { return level.tangent_of(dual); });
  }
  const GradScope beneath = level.grad_mode_beneath();
  if (std::ranges::none_of(given, &Tensor::defined)) {
    return call_operator(custom, operands);
  }
  const auto args = custom.arguments(operands);
  const bool by_captured =
      std::ranges::any_of(std::span(given).subspan(args.size()), &Tensor::defined);

  Tensors results;
  Tensors tangents;
  if (custom.function.vmap) {
    results = call_operator(custom_vmap_jvp(custom, by_captured),
                            joined(operands, or_zeros(given, operands)));
    tangents.assign(results.begin() + (std::ssize(results) / 2), results.end());
    results.resize(tangents.size());
  } else if (by_captured) {
    refuse_captured(custom);
  } else {
    results = call_operator(custom, operands);
    const auto by_vjp = [&](std::span<const Tensor> grads) {
      return custom.function.vjp(custom.for_rule(operands), grads);
    };
    tangents = custom.function.jvp
                   ? custom.function.jvp(custom.for_rule(operands), or_zeros(given, args))
                   : transpose(by_vjp, Direction::backward, results, or_zeros(given, args));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = level.make_dual(results[i], tangents[i]);
  }
  return results;
}

/// `f` mapped over dim 0 of all that it takes and gives. An undefined result stays one.
Tensors over_examples(const FlatFunction& f, Tensors all, Randomness randomness) {
  const SymInt size =
      all[0].sym_size(0);  // Read on each call, as a traced batch may have any size.
  std::vector<BatchDim> dims(all.size(), 0);
  for (size_t i = 0; i < all.size(); ++i) {
    dims[i] =
        all[i].dim() == 0 ? std::nullopt : dims[i];  // The stand-in for a gradient that is none.
  }
  Batched out = call_batched(f, {std::move(all), std::move(dims)}, size, randomness);
  for (size_t i = 0; i < out.tensors.size(); ++i) {
    if (out.tensors[i].defined()) {
      out.tensors[i] = at_front(out.tensors[i], out.dims[i], size);
    }
  }
  return std::move(out.tensors);
}

/// A function with a hand-written derivative, and that derivative, for a whole batch.
Custom batched(const Custom& custom, Randomness randomness) {
  const auto batch_rule = [&](const FlatDerivative& rule, bool is_backward) -> FlatDerivative {
    if (!rule) {
      return {};
    }
    return [=](std::span<const Tensor> args, std::span<const Tensor> carried) {
      const auto of_one = [&](std::span<const Tensor> all) {
        Tensors results = rule(all.first(args.size()), all.subspan(args.size()));
        for (size_t i = 0; i < results.size() && is_backward; ++i) {
          results[i] = conform_derivative(
              results[i], all[i], Direction::backward);  // Broadcasting would take in the batch.
        }
        return results;
      };
      return over_examples(of_one, joined(args, carried), randomness);
    };
  };
  const auto body = [=, f = custom.function.body](std::span<const Tensor> all) {
    return tree_map([](const Tensor& result) { return result.clone(MemoryFormat::contiguous); },
                    over_examples(f, {all.begin(), all.end()}, randomness));
  };
  return Custom({.name = "vmap of " + custom.function.name,
                 .body = body,
                 .vjp = batch_rule(custom.function.vjp, true),
                 .jvp = batch_rule(custom.function.jvp, false)},
                custom.drawn_from, custom.captured, custom.held)
      .derived_from(custom, [=](const Custom& other) { return batched(other, randomness); });
}

/// A call of which `vmap` batches nothing comes here only for its random draws.
Batched draw_unbatched(const Custom& custom, const BatchCall& call) {
  if (call.randomness != Randomness::same) {
    throw ValueError(
        "{} draws random numbers, but vmap batches none of its arguments; draw them outside and "
        "pass them in, or set .randomness to Randomness::same for a draw that all examples share",
        custom.function.name);
  }
  Tensors results = call_operator(custom, call.args[0].as<Tensors>());
  const size_t count = results.size();
  return {std::move(results), std::vector<BatchDim>(count)};
}

Batched batch(const BatchCall& call) {
  const Custom& custom = custom_of(call.args[1].as<CallablePtr>());
  if (std::ranges::none_of(call.dims[0], &BatchDim::has_value) &&
      (custom.function.vmap || call.dims[0].empty())) {
    return draw_unbatched(custom, call);
  }
  Batched in;
  for (const Tensor& operand : call.args[0].tensors()) {
    const BatchDim dim = call.dim_of(0, in.tensors.size());
    const bool gets_dim = dim || !custom.function.vmap;
    in.tensors.push_back(gets_dim ? at_front(operand, dim, call.batch_size) : operand);
    in.dims.push_back(gets_dim ? BatchDim(0) : std::nullopt);
  }
  if (custom.function.vmap) {
    return custom.function.vmap(call.batch_size, in);
  }
  Tensors results = call_operator(batched(custom, call.randomness), in.tensors);
  const size_t count = results.size();
  return {std::move(results), std::vector<BatchDim>(count, 0)};
}

}  // namespace

std::vector<Tensor> call_operator(const Custom& custom, const std::vector<Tensor>& operands) {
  return low_level::custom_call(operands, std::make_shared<const Custom>(custom));
}

void define_custom_call(Library& lib) {
  lib.define("custom_call(Tensor[] operands, Callable function) -> Tensor[]")
      .default_kernel(run_on_data)
      .kernel(Key::fake, run_on_fakes)
      .kernel(Key::schema_check, run_under)
      .kernel(Key::user, run_under)
      .kernel(Key::jvp, forward)
      .kernel(Key::vmap, vmap_kernel(batch))
      .vjp([](VjpContext& context, Arguments args) {
        return [operands = Kept<Tensors>(context, args[0]), callable = args[1].as<CallablePtr>()](
                   std::span<const Tensor> grads, const Needs& needs) {
          return backward(custom_of(callable), operands.get(), grads, needs);
        };
      });
}

}  // namespace strata::detail
