// A higher-order operator of one's own, with a kernel for each key. `repeat(f, n, x)` applies `f`
// to `x` n times. Each rule derives a new function from the body, and calls the operator again.

#include <strata/strata.h>

using namespace strata;

namespace {

/// The front end captures `f`. The tensors that it uses from outside become `operands`.
Tensors repeat(const TensorFunction& f, int64_t count, const Tensors& carried) {
  const auto [bodies, outside] = capture({f}, carried);
  return tensors_of(get_op("demo::repeat").call({bodies[0], count, carried, outside}));
}

struct Call {
  explicit Call(Arguments args)
      : body(Subgraph::of(args[0])),
        count(args[1].as<int64_t>()),
        carried(args[2].as<Tensors>()),
        operands(args[3].as<Tensors>()) {}

  /// The loop itself, over the carry and then the operands.
  [[nodiscard]] Tensors loop(std::span<const Tensor> all) const {
    Tensors state(all.begin(), all.end());
    for (int64_t i = 0; i < count; ++i) {
      std::ranges::copy(body(state), state.begin());
    }
    state.resize(carried.size());
    return state;
  }

  const Subgraph& body;
  int64_t count;
  const Tensors& carried;
  const Tensors& operands;
};

Values run(const Op& /*op*/, Arguments args) {
  const auto copy = [](const Tensor& x) { return x.clone(MemoryFormat::contiguous); };
  return {tree_map(copy, Call(args).loop(tensors_of(args)))};
}

std::vector<TensorSpec> specs(ShapeContext& /*context*/, Arguments args) {
  std::vector<TensorSpec> results;
  for (const Tensor& x : Call(args).carried) {
    results.emplace_back(x.sym_sizes(), x.dtype());
  }
  return results;
}

Tensors gradients_of(Arguments args, std::span<const Tensor> grads, std::span<const bool> needs) {
  const Call call(args);
  return pull_back(std::bind_front(&Call::loop, call), tensors_of(args), grads, needs);
}

/// Carries the tangents beside the values.
Duals tangents_of(Arguments args, const Duals& all) {
  const Call call(args);
  const Duals start = all.slice(0, call.carried.size()).filled();
  const Duals operands = all.slice(call.carried.size(), call.operands.size());
  const auto step = [&](std::span<const Tensor> leaves) {
    return tree_leaves(push_forward(call.body, joined(tree_unflatten(start, leaves), operands)));
  };
  return tree_unflatten(start, repeat(step, call.count, tree_leaves(start)));
}

Batched batch(const BatchCall& batch_call) {
  const Call call(batch_call.args);
  const Batched operands = batched_argument(batch_call, 3);
  const Batched start =
      settle_carry(batch_call, call.body, batched_argument(batch_call, 2), operands);
  const auto step = [&](std::span<const Tensor> carry) {
    const Batched all = joined({{carry.begin(), carry.end()}, start.dims}, operands);
    return run_batched(batch_call, call.body, all, start.dims).tensors;
  };
  return {repeat(step, call.count, start.tensors), start.dims};
}

/// Heron's method.
Tensor square_root(const Tensor& a) {
  const auto improve = [&](std::span<const Tensor> x) { return Tensors{(x[0] + a / x[0]) / 2}; };
  return repeat(improve, 8, {ones(a.sym_sizes())})[0];
}

}  // namespace

int main() {
  Library lib("demo");
  lib.define("repeat(Callable body, int count, Tensor[] carried, Tensor[] operands) -> Tensor[]")
      .default_kernel(run)
      .kernel(Key::fake, fake_kernel(specs))
      .kernel(Key::schema_check, mode_kernel())
      .kernel(Key::proxy, proxy_kernel())
      .kernel(Key::user, mode_kernel())
      .kernel(Key::autograd, reverse_kernel(gradients_of))
      .kernel(Key::functionalize, functionalize_kernel())
      .kernel(Key::jvp, jvp_kernel(tangents_of))
      .kernel(Key::grad, reverse_kernel(gradients_of))
      .kernel(Key::vmap, vmap_kernel(batch))
      .kernel(Key::autocast, autocast_kernel());

  const Tensor a = tensor({4.0, 9.0, 16.0}).requires_grad_();
  const auto graph = trace({.symbolic = true}, square_root, tensor({1.0, 2.0}));
  fmt::print("{}\n", graph);

  SchemaCheckMode checker;
  const ModeScope scope(checker);
  bool is_right = true;
  const auto show = [&](std::string_view what, const Tensor& found, const Tensor& expected) {
    fmt::print("{:<22}{}\n", what, found.detach());
    is_right = is_right && !describe_difference(found, expected);
  };
  const Tensor slope = 0.5 / sqrt(a);
  show("value", square_root(a), sqrt(a));
  show("graph", graph(a), sqrt(a));
  show("backward", gradients(square_root(a).sum(), {a})[0], slope);
  show("jvp", jvp(square_root, a, ones_like(a)).second, slope);
  show("vmap(grad)", vmap(grad(square_root))(a), slope);
  show("vmap(grad(grad))", vmap(grad(grad(square_root)))(a), -0.5 * slope / a);
  return is_right ? 0 : 1;
}
