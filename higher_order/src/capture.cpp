#include <strata/autograd/autograd.h>
#include <strata/kernels/copy.h>
#include <strata/modes/fake.h>
#include <strata/modes/trace.h>

#include "custom.h"

// From a user's function to a call of `strata::custom_call`.
namespace strata::detail {
namespace {

/// `body` as the operator's schema needs it: it writes to no operand, and each result has its own
/// memory.
FlatFunction kept_pure(const CustomFunction& function) {
  return [body = function.body, name = function.name](std::span<const Tensor> operands) {
    const auto versions = [&] {
      uint64_t total = 0;
      for (const Tensor& operand : operands) {
        total += operand.storage().version();
      }
      return total;
    };
    const uint64_t before = versions();
    std::vector<Tensor> results = body(operands);
    if (versions() != before) {
      throw ValueError("{}: the function wrote to an argument; have it write to a clone", name);
    }
    for (auto result = results.begin(); result != results.end(); ++result) {
      const auto is_shared = [&](const Tensor& other) { return result->shares_storage(other); };
      if (std::ranges::any_of(operands, is_shared) ||
          std::any_of(results.begin(), result, is_shared)) {
        *result = clone(*result);
      }
    }
    return results;
  };
}

/// Nothing for a body that needs real data, which then runs as it is, unless a trace needs its
/// graph.
std::optional<CapturedFunction> try_capture(const FlatFunction& body,
                                            std::span<const Tensor> args) {
  try {
    Mode* const autocast = current_mode(Key::autocast);
    const auto as_called = [&](std::span<const Tensor> fakes) {
      std::optional<ModeScope>
          scope;  // A capture starts with no modes, but this one changes the result.
      if (autocast != nullptr) {
        scope.emplace(*autocast);
      }
      return body(fakes);
    };
    return capture(as_called, args);
  } catch (const Error& error) {
    const bool needs_data = dynamic_cast<const DataAccessError*>(&error) != nullptr ||
                            dynamic_cast<const DataDependentError*>(&error) != nullptr ||
                            dynamic_cast<const DispatchError*>(&error) != nullptr;
    if (!needs_data || current_mode(Key::proxy) != nullptr) {
      throw;
    }
    return std::nullopt;
  }
}

/// Throws unless each of `out` is what `body` gives for one example of `in`, batched as flagged.
void check_against_body(const FlatFunction& body, SymInt size, const Batched& in,
                        const Batched& out) {
  std::vector<Tensor> examples;
  for (const Tensor& operand : in.tensors) {
    const Shape& shape = operand.sym_sizes();
    const TensorSpec spec({shape.begin() + (in.dims[examples.size()] ? 1 : 0), shape.end()},
                          operand.dtype());
    examples.emplace_back(spec, Storage::placeholder(INT64_MAX));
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

/// The user's rule over all the operands, of which it is shown the first `count`.
FlatBatchRule hiding_captured(const CustomFunction& function, size_t count) {
  return [rule = function.vmap, body = function.body, count](SymInt size, const Batched& in) {
    if (std::any_of(in.dims.data() + count, in.dims.data() + in.dims.size(),
                    std::mem_fn(&BatchDim::has_value))) {
      throw ValueError(
          "custom_vmap: the function captures a batched tensor; pass it as an argument");
    }
    Batched out = rule(size, {{in.tensors.data(), in.tensors.data() + count},
                              {in.dims.data(), in.dims.data() + count}});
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

}  // namespace

std::vector<Tensor> call_custom(CustomFunction function, std::vector<Tensor> args) {
  const bool is_watched = current_mode(Key::vmap) != nullptr || current_mode(Key::proxy) != nullptr;
  if (!is_watched && (function.vmap || !is_grad_enabled())) {
    return function.body(args);  // Nothing will ever ask for the rule.
  }
  function.body = kept_pure(function);
  if (const std::optional<ShapeEnv> env = env_of(args)) {
    function.vjp = without_stale_sizes(std::move(function.vjp), *env);
    function.jvp = without_stale_sizes(std::move(function.jvp), *env);
  }
  const std::optional<CapturedFunction> captured = try_capture(function.body, args);
  if (!captured) {
    return call_operator(Custom(std::move(function)), args);
  }
  function.body = [graph = captured->graph](std::span<const Tensor> operands) {
    return graph(std::vector(operands.begin(), operands.end()));
  };
  if (function.vmap) {
    function.vmap = hiding_captured(function, args.size());
  }
  Custom custom(std::move(function), captured->outside.size());
  custom.is_random = std::ranges::any_of(captured->graph.nodes(), [](const Node* node) {
    return node->op() && node->op()->has_tag(Tag::random);
  });
  return call_operator(custom, joined(args, captured->outside));
}

}  // namespace strata::detail
