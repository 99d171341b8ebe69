#include <strata/autograd/detail/slots.h>
#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/numbers.h>
#include <strata/kernels/batching.h>
#include <strata/modes/detail/capture.h>
#include <strata/modes/fake.h>
#include <strata/transforms/detail/level.h>

#include <algorithm>
#include <new>

#include "active_modes.h"
#include "custom.h"

// A rule runs beneath the transforms that its call stood in, or after they have ended. There the
// tensors that it captures from them mean nothing, so they become operands of the call.
namespace strata::detail {
namespace {

bool is_transient(const Tensor& tensor) {
  return is_fake(tensor) || !(tensor.keys() & transform_keys).empty();
}

/// The graph of a rule, whose undefined results are left out of it.
struct RuleGraph {
  [[nodiscard]] Tensors operator()(std::span<const Tensor> operands) const {
    const AnyPrecisionScope as_code_would;
    return tree_unflatten(results, body(operands));
  }

  Subgraph body;
  Tensors outside;
  /// A placeholder for each result that is defined.
  Tensors results;
};

RuleGraph capture_rule(const TensorFunction& rule, std::span<const Tensor> examples) {
  const ExcludeKeys as_when_it_runs(keys_above_composite);
  Tensors results;
  const auto defined = [&](std::span<const Tensor> operands) {
    const Tensors all = rule(operands);
    results = tree_map([](const Tensor&) { return placeholder_leaf(); }, all);
    return tree_leaves(all);
  };
  Captured captured = capture({defined}, examples);
  return {Subgraph::of(captured.bodies[0]), std::move(captured.outside), std::move(results)};
}

/// The graph of the rule that `probe` captures, if that uses a transient tensor.
std::optional<RuleGraph> if_it_holds_transients(const std::function<RuleGraph()>& probe) {
  try {
    RuleGraph graph = probe();
    return std::ranges::any_of(graph.outside, is_transient) ? std::optional(std::move(graph))
                                                            : std::nullopt;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {  // If the fault is its own, a real run meets it again.
    log_message(LogLevel::info, "a rule runs as it is, since capturing it failed: {}",
                error.what());
    return std::nullopt;
  }
}

/// Throws if a rule that ran as it is has used a tensor of a trace or a transform that has ended.
void check_alive(std::span<const Tensor> given, std::span<const Tensor> results) {
  if (current_mode(Key::fake) != nullptr || std::ranges::any_of(given, is_fake)) {
    return;
  }
  for (const Tensor& result : results) {
    if (is_fake(result) ||
        (result.defined() && is_transient(result) && current_mode(Key::vmap) == nullptr)) {
      throw BodyError(
          "the hand-written rule uses a tensor of a body, trace or transform that has ended. That "
          "works if it captures the tensor by value, and both it and the function can run on "
          "fakes; otherwise pass the tensor as an argument");
    }
  }
}

Tensors close_derivative(CustomFunction& function, const Subgraph& body,
                         std::span<const Tensor> args, std::span<const Tensor> captured) {
  FlatDerivative& rule = function.vjp ? function.vjp : function.jvp;
  const size_t count = args.size();
  std::optional<RuleGraph> graph = if_it_holds_transients([&] {
    Tensors carried = slice_of(args, 0);
    if (function.vjp) {
      ShapeContext context(get_op("higher_order::custom_call"));
      const Tensors operands = joined(args, captured);
      carried.clear();
      for (const TensorSpec& spec : body.result_specs(context, operands)) {
        carried.push_back(example_tensor(
            autograd::has_gradient_dtype(spec.dtype) ? spec : TensorSpec({}, default_dtype),
            device_of(operands)));
      }
    }
    return capture_rule(
        [&](std::span<const Tensor> all) { return rule(all.first(count), all.subspan(count)); },
        joined(args, carried));
  });
  if (!graph) {
    return {};
  }
  graph->body = with_fixed_numbers(graph->body);
  Tensors held = std::exchange(graph->outside, {});
  rule = [graph = std::move(*graph), count](std::span<const Tensor> operands,
                                            std::span<const Tensor> carried) {
    return graph(joined(joined(operands.first(count), carried), operands.subspan(count)));
  };
  return held;
}

/// What a vmap rule does depends on its flags, so it is captured on each call.
Batched call_substituting(const FlatBatchRule& rule, SymInt size, const Batched& in,
                          const Tensors& held) {
  const size_t count = in.tensors.size() - held.size();
  Batched out;
  const auto with_flags = [&](std::span<const Tensor> args) {
    out = rule(size, {slice_of(args, 0), {in.dims.data(), in.dims.data() + count}});
    return std::move(out.tensors);
  };
  Tensors operands = slice_of(in.tensors, 0, count);
  const RuleGraph graph = capture_rule(with_flags, operands);
  for (const Tensor& used : graph.outside) {
    const auto found =
        std::ranges::find_if(held, [&](const Tensor& each) { return each.is_same(used); });
    operands.push_back(found != held.end() ? in.tensors[count + (found - held.begin())] : used);
  }
  out.tensors = graph(operands);
  return out;
}

Tensors close_batch_rule(CustomFunction& function, std::span<const Tensor> args) {
  constexpr int64_t size = 2;
  const std::optional<RuleGraph> graph = if_it_holds_transients([&] {
    const auto batch_of = [](const Tensor& arg) {
      return example_tensor({with_batch(size, arg.sym_sizes()), arg.dtype()}, arg.device());
    };
    const auto all_batched = [&](std::span<const Tensor> all) {
      return function.vmap(size, {slice_of(all, 0), std::vector<BatchDim>(all.size(), 0)}).tensors;
    };
    return capture_rule(all_batched, tree_map(batch_of, slice_of(args, 0)));
  });
  if (!graph) {
    return {};
  }
  function.vmap = [rule = function.vmap, held = graph->outside](SymInt count, const Batched& in) {
    return call_substituting(rule, count, in, held);
  };
  return graph->outside;
}

}  // namespace

Subgraph with_fixed_numbers(const Subgraph& body) {
  return Subgraph::of(map_numbers(body.share(), [](const Scalar& number) {
    return number.is_bool() ? Scalar(number.to<bool>()) : Scalar(number.to<int64_t>());
  }));
}

Tensors close_rule(CustomFunction& function, const Subgraph& body, std::span<const Tensor> args,
                   std::span<const Tensor> captured) {
  const std::vector<Mode*> around = visible_modes(transform_keys | Key::proxy);
  if (!function.vmap) {
    return function.rule_may_hold_tensors && !around.empty()
               ? close_derivative(function, body, args, captured)
               : Tensors();
  }
  // The rule runs inside the call, where the tensors of an outer vmap are still good.
  const bool is_only_vmap =
      std::ranges::all_of(around, [](const Mode* mode) { return mode->key() == Key::vmap; });
  return !is_only_vmap &&
                 (function.rule_may_hold_tensors || std::ranges::any_of(captured, is_transient))
             ? close_batch_rule(function, args)
             : Tensors();
}

void refuse_dead_tensors(CustomFunction& function) {
  for (FlatDerivative* const rule : {&function.vjp, &function.jvp}) {
    if (*rule) {
      *rule = [plain = *rule](std::span<const Tensor> args, std::span<const Tensor> carried) {
        Tensors results = plain(args, carried);
        check_alive(joined(args, carried), results);
        return results;
      };
    }
  }
  if (function.vmap) {
    function.vmap = [plain = function.vmap](SymInt size, const Batched& in) {
      Batched out = plain(size, in);
      check_alive(in.tensors, out.tensors);
      return out;
    };
  }
}

}  // namespace strata::detail
