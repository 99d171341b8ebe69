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
    return capture(body, args);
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

}  // namespace

std::vector<Tensor> call_custom(CustomFunction function, std::vector<Tensor> args) {
  const bool is_watched = current_mode(Key::vmap) != nullptr || current_mode(Key::proxy) != nullptr;
  if (!is_watched && (function.vmap || !is_grad_enabled())) {
    return function.body(args);  // Nothing will ever ask for the rule.
  }
  function.body = kept_pure(function);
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
  return call_operator(Custom(std::move(function), captured->outside.size()),
                       joined(args, captured->outside));
}

}  // namespace strata::detail
