#include <strata/autograd/autograd.h>
#include <strata/modes/detail/escapes.h>
#include <strata/modes/fake.h>

#include "active_modes.h"
#include "custom.h"

// From a user's function to a call of `higher_order::custom_call`.
namespace strata::detail {
namespace {

/// Throws unless each of `out` is what `body` gives for one example of `in`, batched as flagged.
void check_against_body(const FlatFunction& body, SymInt size, const Batched& in,
                        const Batched& out) {
  std::vector<Tensor> examples;
  for (const Tensor& operand : in.tensors) {
    const Shape& shape = operand.sym_sizes();
    const Shape one(shape.begin() + (in.dims[examples.size()] ? 1 : 0), shape.end());
    examples.push_back(example_tensor({one, operand.dtype()}, operand.device()));
  }
  const CleanStateScope clean;
  FakeMode fakes;
  const ModeScope scope(fakes);
  const std::vector<Tensor> expected = body(examples);
  for (size_t i = 0; i < expected.size(); ++i) {
    Shape shape = expected[i].sym_sizes();
    if (out.dims[i]) {
      shape.insert(shape.begin(), size);
    }
    const Tensor& given = out.tensors[i];
    if (given.dtype() != expected[i].dtype() || !expect_equal(given.sym_sizes(), shape)) {
      throw ShapeError(
          "the vmap rule gave {} for result {}, which it flagged {}, so that must be {}{}",
          Value(given), i, out.dims[i] ? "as batched" : "as not batched", expected[i].dtype(),
          shape);
    }
  }
}

/// The user's rule over all the operands, of which it is shown the first `count` and the last
/// `held`.
FlatBatchRule hiding_captured(const CustomFunction& function, size_t count, size_t held) {
  return [rule = function.vmap, body = function.body, count, held](SymInt size, const Batched& in) {
    if (std::any_of(in.dims.data() + count, in.dims.data() + in.dims.size(),
                    std::mem_fn(&BatchDim::has_value))) {
      throw ValueError(
          "custom_vmap: the function captures a batched tensor; pass it as an argument");
    }
    const std::span<const Tensor> all = in.tensors;
    Batched out = rule(size, {joined(all.first(count), all.last(held)),
                              {in.dims.data(), in.dims.data() + count + held}});
    check_against_body(body, size, in, out);
    return out;
  };
}

std::optional<ShapeEnv> env_of(std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    const Shape& sizes = tensor.sym_sizes();
    if (const auto* const size = std::ranges::find_if(sizes, &SymInt::is_symbolic);
        size != sizes.end()) {
      return ShapeEnv::of(*size);
    }
  }
  return std::nullopt;
}

/// A rule outlives the trace that it was made in. If it holds a symbol of that trace, using it
/// later would give the example's size, and shows as a new guard.
FlatDerivative without_stale_sizes(FlatDerivative rule, const ShapeEnv& env) {
  if (!rule) {
    return rule;
  }
  return
      [rule = std::move(rule), env](std::span<const Tensor> args, std::span<const Tensor> carried) {
        const size_t guards = env.guards().size();
        std::vector<Tensor> results = rule(args, carried);
        if (env.guards().size() != guards && env_of(args) != env) {
          throw AutogradError(
              "the hand-written rule uses a symbolic size from the trace; have it take the size "
              "from its tensors");
        }
        return results;
      };
}

/// `function` with its captured `body`, which takes so many arguments and then captured tensors,
/// but not the `held` ones.
Custom around_body(const CustomFunction& function, const Subgraph& body, size_t arguments,
                   size_t captured, size_t held) {
  Custom custom(function, body.generators(), captured + held, held);
  custom.function.body = body;
  if (held != 0) {
    custom.function.body = [=](std::span<const Tensor> all) {
      return body(all.first(arguments + captured));
    };
  }
  if (function.vmap) {
    custom.function.vmap = hiding_captured(custom.function, arguments, held);
  }
  custom.remake = [=](const BodyEdit& edit) {
    return around_body(function, edit(body), arguments, captured, held);
  };
  return custom;
}

/// For a function that has no graph. Its kernel runs it beneath the modes that should see its
/// calls.
Tensors call_as_it_is(CustomFunction function, const Tensors& args) {
  const auto modes = std::make_shared<const std::vector<Mode*>>(modes_above_composite());
  function.body = [body = function.body, while_active = std::weak_ptr(modes),
                   has_modes = !modes->empty()](std::span<const Tensor> operands) {
    const auto plain = [&](std::span<const Tensor> all) { return call_uncaptured(body, all); };
    if (!has_modes) {
      return plain(operands);
    }
    const auto active = while_active.lock();
    if (!active) {
      throw AutogradError(
          "backward would run the function again without the Autocast or PreAutograd mode that it "
          "ran under, since it cannot be captured; enter the mode inside the function");
    }
    return call_inside(*active, plain, operands);
  };
  return call_operator(function.is_sequential ? sequential(Custom(function)) : Custom(function),
                       args);
}

}  // namespace

std::vector<Tensor> call_custom(CustomFunction function, std::vector<Tensor> args) {
  const bool is_watched = current_mode(Key::vmap) != nullptr || current_mode(Key::proxy) != nullptr;
  if (!is_watched && (function.vmap || function.is_sequential || !is_grad_enabled())) {
    return function.body(args);  // Nothing will ever ask for the rule.
  }
  if (const std::optional<ShapeEnv> env = env_of(args)) {
    function.vjp = without_stale_sizes(std::move(function.vjp), *env);
    function.jvp = without_stale_sizes(std::move(function.jvp), *env);
  }
  const bool is_transformed = current_mode(Key::vmap) != nullptr;
  const CaptureForKernel attempt = as_operator(function.name, [&] {
    const NoPlainRunScope for_captured_wrappers(is_transformed);
    // A vmap rule may take the function's place, and beneath a tracer its graph would be lost.
    const bool is_called =
        !function.vmap && !function.is_sequential && current_mode(Key::proxy) == nullptr;
    return try_capture_for_kernel(is_called, function.body, args);
  });
  const std::optional<Captured>& captured = attempt.captured;
  if (function.rule_may_hold_tensors || function.vmap || !captured) {
    Escapes::note_closure();
  }
  const std::optional<Subgraph> body =
      captured ? std::optional(with_fixed_numbers(Subgraph::of(captured->bodies[0])))
               : std::nullopt;
  const Tensors held = body && !function.is_sequential
                           ? close_rule(function, *body, args, captured->outside)
                           : Tensors();
  if (is_watched) {
    refuse_dead_tensors(function);
  }
  if (!body) {
    return call_as_it_is(std::move(function), args);
  }
  function.body = nullptr;  // The graph stands for it from now on.
  const Custom custom =
      around_body(function, *body, args.size(), captured->outside.size(), held.size());
  return call_operator(function.is_sequential ? sequential(custom) : custom,
                       joined(joined(args, captured->outside), held));
}

}  // namespace strata::detail
