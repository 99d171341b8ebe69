#include <strata/higher_order/cond.h>
#include <strata/higher_order/low_level.h>
#include <strata/higher_order/scan.h>
#include <strata/higher_order/while_loop.h>
#include <strata/higher_order/writes.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include "draws.h"
#include "leaves.h"
#include "rows.h"
#include "shared.h"

// Both functions take the carry and then the operands.
namespace strata::detail {
namespace {

constexpr std::string_view name = "higher_order::while_loop";

const Op& loop_op() {
  static const Op op = get_op(name);
  return op;
}

using low_level::longest;

/// Whether the loop goes on, and its carry.
using State = std::pair<Tensor, Tensors>;

struct LoopCall {
  explicit LoopCall(Arguments args)
      : test(Subgraph::of(args[0])),
        body(Subgraph::of(args[1])),
        carried(args[2].as<Tensors>()),
        operands(args[3].as<Tensors>()) {
    if (test.graph().output().operands().size() != 1 ||
        body.graph().output().operands().size() != carried.size()) {
      throw BodyError("the test must return one tensor, and the body the {} of the carry",
                      carried.size());
    }
  }

  /// One iteration, or none once the loop has ended. A batch takes steps until all its loops have.
  [[nodiscard]] State step(const State& state, const Tensors& shared) const {
    const auto advance = [&] {
      const Tensors next = body(joined(state.second, shared));
      return State(test(joined(next, shared))[0], next);
    };
    return cond(state.first, advance, [&] { return state; });
  }

  const Subgraph& test;
  const Subgraph& body;
  const Tensors& carried;
  const Tensors& operands;
};

Tensors examples(Arguments args) {
  const LoopCall call(args);
  return joined(carry_examples(call.carried), call.operands);
}

std::vector<TensorSpec> specs(ShapeContext& /*context*/, Arguments args) {
  return carry_specs(LoopCall(args).carried);
}

Values run(const Op& /*op*/, Arguments args) {
  const LoopCall call(args);
  Tensors operands = joined(call.carried, call.operands);
  while (call.test(operands)[0].item<bool>()) {
    std::ranges::copy(call.body(operands), operands.begin());
  }
  return {last_carry(std::span(operands).first(call.carried.size()), call.carried)};
}

Tensors count_iterations(const LoopCall& call) {
  const auto test = [&](const Tensor& /*count*/, const Tensors& carry) {
    return call.test(joined(carry, call.operands))[0];
  };
  const auto body = [&](const Tensor& count, const Tensors& carry) {
    return std::pair(count + 1, call.body(joined(carry, call.operands)));
  };
  const Tensor start = zeros({}, {DType::int64, device_of(call.carried)});
  return {while_loop(test, body, std::pair(start, call.carried)).first};
}

/// Once the number of iterations is known, the loop is a scan, and has that one's gradient.
Tensors backward(Arguments args, std::span<const Tensor> grads, std::span<const bool> needs) {
  const LoopCall call(args);
  const Drawn counted =
      keep_draws(!generators_of(loop_op(), args).empty(),
                 [&](std::span<const Tensor>) { return count_iterations(call); }, {});
  const SymInt length = longest(counted.results[0]).item().to_sym_int();
  check(length >= 0);

  const auto as_scan = [&](std::span<const Tensor> all) {
    const Tensors shared = slice_of(all, call.carried.size());
    const auto step = [&](const State& state, const Tensor& /*row*/) {
      return std::pair(call.step(state, shared), std::tuple());
    };
    const State start(call.test(all)[0], slice_of(all, 0, call.carried.size()));
    return scan(step, start, zeros({length}, {DType::boolean, device_of(all)})).first.second;
  };
  return replay_draws(counted.draws,
                      [&] { return pull_back(as_scan, tensors_of(args), grads, needs); });
}

Duals forward(Arguments args, const Duals& all) {
  const LoopCall call(args);
  const Duals operands = all.slice(call.carried.size(), call.operands.size());
  return while_loop(
      [&](const Duals& carry) { return call.test(joined(carry.values, operands.values))[0]; },
      [&](const Duals& carry) { return push_forward(call.body, joined(carry, operands)); },
      all.slice(0, call.carried.size()).filled());
}

/// For examples that end at different times. Those that have ended keep their carry.
Batched batch_test(const BatchCall& batch_call, const LoopCall& call, const Batched& carry,
                   const Batched& operands) {
  const size_t count = carry.tensors.size();
  const auto start = [&](std::span<const Tensor> all) {
    return joined(call.test(all), all.first(count));
  };
  const auto step = [&](std::span<const Tensor> all) {
    return tree_leaves(call.step({all[0], slice_of(all, 1, count)}, slice_of(all, 1 + count)));
  };
  const std::vector<BatchDim> dims(1 + count, 0);
  const Tensors last = while_loop(
      [](const Tensors& state) { return any(state[0]); },
      [&](const Tensors& state) {
        return run_batched(batch_call, step, joined({state, dims}, operands), dims).tensors;
      },
      run_batched(batch_call, start, joined(carry, operands), dims).tensors);
  return {slice_of(last, 1), std::vector<BatchDim>(count, 0)};
}

Batched batch(const BatchCall& batch_call) {
  const LoopCall call(batch_call.args);
  const Batched operands = batched_argument(batch_call, 3);
  const Batched carry =
      settle_carry(batch_call, call.body, batched_argument(batch_call, 2), operands);
  if (batched_dims(batch_call, call.test, joined(carry, operands))[0]) {
    return batch_call.op.schema().is_mutating() ? batch_by_example(batch_call)
                                                : batch_test(batch_call, call, carry, operands);
  }
  const auto batched = [&](const Subgraph& f, const Tensors& now, std::span<const BatchDim> dims) {
    return run_batched(batch_call, f, joined({now, carry.dims}, operands), dims).tensors;
  };
  return {while_loop([&](const Tensors& now) { return batched(call.test, now, {})[0]; },
                     [&](const Tensors& now) { return batched(call.body, now, carry.dims); },
                     carry.tensors),
          carry.dims};
}

/// The operator carries tensors alone, so a number travels in one of rank 0.
Tensors as_tensors(Arguments leaves, const OperandNames& names, Device device) {
  Tensors tensors;
  for (const Value& leaf : leaves) {
    if (leaf.is_number()) {
      const auto& number = leaf.as<Scalar>();
      tensors.push_back(scalar_tensor(number, {number.exact_dtype(), device}));
    } else if (leaf.is_tensor()) {
      tensors.push_back(leaf.as<Tensor>());
    } else if (!leaf.is_none()) {
      throw TypeError("{} is {}, but only tensors and numbers can be carried",
                      names(tensors.size()), leaf);
    }
  }
  return scalars_on(device, std::move(tensors));
}

Values as_leaves(std::span<const Tensor> tensors, Values like) {
  auto next = tensors.begin();
  for (Value& leaf : like) {
    if (!leaf.is_none()) {
      leaf = leaf.is_number() ? Value(next->item()) : Value(*next);
      ++next;
    }
  }
  return like;
}

Tensor as_flag(const Value& verdict) {
  if (verdict.kind() == Value::Kind::boolean) {
    return scalar_tensor(verdict.as<Scalar>(), DType::boolean);
  }
  if (!verdict.is_tensor() || verdict.as<Tensor>().dtype() != DType::boolean ||
      verdict.as<Tensor>().dim() != 0) {
    throw BodyError("the test returns {}, but must return a bool or a bool tensor of rank 0",
                    verdict);
  }
  return verdict.as<Tensor>();
}

Tensors loop_tensors(const TensorFunction& test, const TensorFunction& body, const Tensors& init,
                     const OperandNames& names) {
  const auto with_graphs = [&](const Captured& captured) {
    return call_with_bodies(loop_op(),
                            Values{captured.bodies[0], captured.bodies[1], init, captured.outside});
  };
  const auto plainly = [&](std::span<const TensorFunction> plain) {
    Tensors carry = init;
    while (plain[0](carry)[0].item<bool>()) {
      carry = plain[1](carry);
    }
    return last_plain_carry(carry, init);
  };
  return capture_or_run({test, body}, carry_examples(init), names, Writable::all(init), with_graphs,
                        plainly);
}

}  // namespace

Values loop_trees(const std::function<Value(Arguments)>& test,
                  const std::function<FlatValues(Arguments)>& body, const FlatValues& carried) {
  return as_operator(name, [&] {
    const OperandNames names = leaf_names("carried", with_all_leaves(carried.structure));
    const Device device = device_of_call(carried.leaves);
    const auto flat_test = [&](std::span<const Tensor> carry) {
      return scalars_on(device, {as_flag(test(as_leaves(carry, carried.leaves)))});
    };
    const auto flat_body = [&](std::span<const Tensor> carry) {
      const FlatValues next = body(as_leaves(carry, carried.leaves));
      check_carry("carried", carried.structure, next.structure);
      Tensors tensors = as_tensors(next.leaves, names, device);
      check_carry(carry, tensors, names);
      return tensors;
    };
    return as_leaves(
        loop_tensors(flat_test, flat_body, as_tensors(carried.leaves, names, device), names),
        carried.leaves);
  });
}

void define_while_loop(Library& lib) {
  add_kernels(lib.define("while_loop(Callable test, Callable body, Tensor[] carried, "
                         "Tensor[] operands) -> Tensor[]")
                  .default_kernel(run),
              {examples, specs, backward, forward, batch});
  define_writing_form(lib, name, {specs, examples, batch});

  lib.define("longest(Tensor count) -> Tensor")
      .shape(same_as_input)
      .default_kernel([](const Tensor& count) { return clone(count, MemoryFormat::contiguous); })
      .tag(Tag::non_differentiable)
      .batch([](const BatchCall& call) {
        const Tensor counts = batch_first(call, 0);
        const Tensor if_no_examples = new_zeros(counts, with_batch(1, example_spec(call, 0).shape));
        return BatchResult{{longest(amax(cat({counts, if_no_examples}), 0))}, {std::nullopt}};
      });
}

}  // namespace strata::detail
