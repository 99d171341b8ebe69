#pragma once

#include <strata/strata.h>

#include "nn/waves.h"

namespace strata::nn {

inline void expect_same_leaves(const ValueTree& actual, const ValueTree& expected) {
  const auto leaves = [](const ValueTree& tree) {
    std::vector<Tensor> tensors;
    for (const Value& leaf : tree.leaves()) {
      tensors.push_back(leaf.as<Tensor>().flatten());
    }
    return cat(tensors);
  };
  EXPECT_THAT(leaves(actual), IsClose(leaves(expected)));
}

/// Holds a float64 module of one argument to its eager self under each transform. `batch_dim` is
/// that of `x`, and of the first tensor that the module gives.
inline void expect_works_under_transforms(AnyModule& module, const Tensor& x, int64_t batch_dim) {
  const CleanStateScope clean;  // Plans run only where no mode is active.
  const auto output = [&](const Tensor& input) { return module(input).leaves()[0].as<Tensor>(); };
  const auto loss_of = [](const Tensor& y) { return sum(y * wave(y.sym_sizes())); };
  const auto tape_gradients = [&](const std::function<Tensor(const Tensor&)>& forward) {
    module.zero_grad();
    loss_of(forward(x)).backward();
    return tree_map([](const Tensor& p) { return p.grad(); }, module.named_parameters());
  };
  const TensorMap gradients = tape_gradients(output);

  const auto compiled = compile(output);
  EXPECT_THAT(compiled(x), IsClose(output(x)));
  expect_same_leaves(tape_gradients(compiled), gradients);
  EXPECT_EQ(plan_report(compiled).interpreted_runs, 0) << plan_report(compiled).why_interpreted;

  const auto loss = [&](const TensorMap& parameters) {
    return loss_of(functional_call(module, parameters, x).leaves()[0].as<Tensor>());
  };
  expect_same_leaves(grad(loss)(module.named_parameters()), gradients);
  EXPECT_THAT(movedim(vmap(output)(movedim(x, batch_dim, 0)), 0, batch_dim), IsClose(output(x)));

  const Tensor more = cat({x, x * 2}, batch_dim);
  GraphModule again = unflatten(export_program(module, {.dynamic = {{x, batch_dim, "batch"}}}, x));
  EXPECT_EQ(layout(again), layout(module));
  expect_same_leaves(again(more), module(more));
}

/// An export in either mode follows `train()` and `eval()`, with the module's own draws.
inline void expect_export_follows_mode(AnyModule& module, const Tensor& x) {
  for (const bool exported_in : {true, false}) {
    module.train(exported_in);
    GraphModule again = unflatten(export_program(module, {}, x));
    for (const bool mode : {false, true}) {
      module.train(mode);
      again.train(mode);
      manual_seed(1);
      const ValueTree expected = module(x);
      manual_seed(1);
      expect_same_leaves(again(x), expected);
    }
  }
}

}  // namespace strata::nn
