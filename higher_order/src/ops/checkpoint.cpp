#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/draws.h>
#include <strata/higher_order/checkpoint.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "checkpoint/record.h"
#include "draws.h"
#include "leaves.h"
#include "shared.h"

// The operator runs its body once. With `keeps_draws` it also returns, last, where the body's
// generators stood: a row of identity, seed and counter for each. Given those as `draws`, the body
// draws the same numbers again.
namespace strata::detail {
namespace {

constexpr std::string_view name = "higher_order::checkpoint";
constexpr int64_t mark_width = 3;

const Op& checkpoint_op() {
  static const Op op = get_op(name);
  return op;
}

struct CheckpointCall {
  explicit CheckpointCall(Arguments args)
      : body(Subgraph::of(args[0])),
        operands(args[1].as<Tensors>()),
        draws(args[2].as<Tensor>()),
        keeps_draws(args[3].as<bool>()) {
    if (draws.defined() && draws.dtype() != DType::int64) {
      throw TypeError("argument 'draws' is {}, but must come from a call that keeps its draws",
                      args[2]);
    }
  }

  const Subgraph& body;
  const Tensors& operands;
  const Tensor& draws;
  bool keeps_draws;
};

Tensors call_operator(const TensorFunction& f, std::span<const Tensor> operands,
                      const Tensor& draws, bool keeps_draws) {
  const Captured captured = capture({f}, operands);
  return tensors_of(checkpoint_op().call(
      {captured.bodies[0], joined(operands, captured.outside), draws, keeps_draws}));
}

TensorSpec draws_spec(size_t generators) { return {{generators, mark_width}, DType::int64}; }

Tensor to_tensor(std::span<const DrawMark> marks) {
  Tensor draws = Tensor::allocate(draws_spec(marks.size()));
  auto* next = draws.borrowed_data<int64_t>();
  for (const DrawMark& mark : marks) {
    for (const uint64_t word : {mark.generator, mark.state.seed, mark.state.counter}) {
      *next++ = static_cast<int64_t>(word);
    }
  }
  return draws;
}

std::vector<DrawMark> to_marks(const Tensor& draws) {
  const std::vector<int64_t> words = draws.to_vector<int64_t>();
  const auto word = [&](size_t i) { return static_cast<uint64_t>(words[i]); };
  std::vector<DrawMark> marks;
  for (size_t i = 0; i + mark_width <= words.size(); i += mark_width) {
    marks.push_back({word(i), {.seed = word(i + 1), .counter = word(i + 2)}});
  }
  return marks;
}

Tensors examples(Arguments args) { return CheckpointCall(args).operands; }

std::vector<TensorSpec> specs(ShapeContext& context, Arguments args) {
  const CheckpointCall call(args);
  std::vector<TensorSpec> results = call.body.result_specs(context, call.operands);
  if (call.keeps_draws) {
    results.push_back(draws_spec(with_device_generators(call.body.generators()).size()));
  }
  return results;
}

Values run(const Op& /*op*/, Arguments args) {
  const CheckpointCall call(args);
  const ReplayedDraws replayed(call.draws.defined() ? to_marks(call.draws)
                                                    : std::vector<DrawMark>());
  if (!call.keeps_draws) {
    return {call.body(call.operands)};
  }
  const HeldDraws held(call.body.generators());
  return {
      joined(call.body(call.operands), Tensors{to_tensor(held.marks()).to(device_of_call(args))})};
}

Tensors backward(Arguments args, std::span<const Tensor> grads, std::span<const bool> needs) {
  const CheckpointCall call(args);
  Tensors found = replay_draws(call.draws, [&] {
    return pull_back(call.body, call.operands,
                     grads.first(grads.size() - (call.keeps_draws ? 1 : 0)),
                     needs.first(call.operands.size()));
  });
  found.resize(needs.size());
  return found;
}

Duals forward(Arguments args, const Duals& all) {
  const CheckpointCall call(args);
  const auto body = [&](const Duals& operands) { return push_forward(call.body, operands); };
  FlatCallOf<decltype(body), Duals> trees(all.slice(0, call.operands.size()));
  const Tensors leaves =
      call_operator(trees.over_tensors(body).run, trees.leaves(), call.draws, call.keeps_draws);
  const size_t count = leaves.size() - (call.keeps_draws ? 1 : 0);
  return joined(trees.rebuild(slice_of(leaves, 0, count)),
                Duals{slice_of(leaves, count), Tensors(leaves.size() - count)});
}

/// Draws are batched exactly if each example drew its own numbers. So a replay draws as the first
/// run did, whatever the option of the level that it meets, which may be a new one.
Batched batch(const BatchCall& given) {
  const CheckpointCall call(given.args);
  BatchCall batch_call = given;
  Tensor draws = call.draws;
  if (draws.defined()) {
    batch_call.randomness = given.dim_of(2) ? Randomness::different : Randomness::same;
    // All examples hold the same. A sum picks the first, and still works if there is none.
    draws = given.dim_of(2) ? sum(slice(batch_first(given, 2), 0, 0, 1), 0) : draws;
  }
  const Batched operands = batched_argument(given, 1);
  Batched results;
  const auto body = [&](std::span<const Tensor> all) {
    Batched some = run_batched(batch_call, call.body, {slice_of(all, 0), operands.dims});
    results.dims = some.dims;
    return std::move(some.tensors);
  };
  results.tensors = call_operator(body, operands.tensors, draws, call.keeps_draws);
  if (call.keeps_draws) {
    results.dims.emplace_back();
    if (batch_call.randomness == Randomness::different) {
      results.tensors.back() = at_front(results.tensors.back(), std::nullopt, given.batch_size);
      results.dims.back() = 0;
    }
  }
  return results;
}

/// Whether calls made now end in kernels, with no transform on the way.
bool runs_eagerly(std::span<const Tensor> operands) {
  const auto is_fake = [](const Tensor& operand) { return operand.keys().has(Key::fake); };
  return current_mode(Key::vmap) == nullptr && current_mode(Key::proxy) == nullptr &&
         current_mode(Key::fake) == nullptr && std::ranges::none_of(operands, is_fake);
}

/// Makes the results new and dense, as the operator's are.
Tensors as_new_results(Tensors results) {
  for (Tensor& result : results) {
    const TensorImpl& impl = result.impl();
    const uint32_t own_handles = impl.base && impl.base->is_unique() ? 2 : 1;
    if (!impl.is_unique() || impl.storage.impl()->use_count() > own_handles ||
        !is_known(impl.spec.offset == 0) || !impl.spec.is_dense()) {
      result = clone(result);
    }
  }
  return results;
}

}  // namespace

Drawn keep_draws(bool is_random, const TensorFunction& f, std::span<const Tensor> operands) {
  if (!is_random) {
    return {f(operands), {}};
  }
  const Tensors results = call_operator(f, operands, {}, true);
  return {slice_of(results, 0, results.size() - 1), results.back()};
}

Tensors replay_draws(const Tensor& draws, const std::function<Tensors()>& f) {
  if (!draws.defined()) {
    return f();
  }
  FlatCall<Tensors> trees;
  return trees.rebuild(call_operator(trees.over_tensors(f).run, {}, draws, false));
}

Tensors checkpoint_trees(const TreeFunction& f, const FlatTrees& inputs,
                         const CheckpointOptions& options) {
  return as_operator(name, [&] {
    const auto plain = [&] { return f.run(inputs.leaves); };
    if (!is_grad_enabled()) {
      return as_new_results(plain());
    }
    if (runs_eagerly(inputs.leaves)) {
      return as_new_results(checkpointing::run_recorded(plain, options));
    }
    const auto with_graph = [&](const Captured& captured) {
      return tensors_of(
          checkpoint_op().call({captured.bodies[0], joined(inputs.leaves, captured.outside)}));
    };
    ResultCheck check(ResultCheck::Between::iterations);
    return capture_or_call(check.around(f), inputs.leaves, with_graph,
                           [&] { return as_new_results(plain()); });
  });
}

void define_checkpoint(Library& lib) {
  add_kernels(lib.define("checkpoint(Callable body, Tensor[] operands, Tensor? draws=None, "
                         "bool keeps_draws=False) -> Tensor[]")
                  .default_kernel(run),
              {examples, specs, backward, forward, batch});
}

}  // namespace strata::detail
