#include <strata/strata.h>

#include <functional>

#include "support.h"
#include "transforms/differentiable_writes.h"

// Programs that call writing operators, against the same ones in built-in operators.
namespace strata {
namespace {

using Engine = DifferentiableWrites;

/// Takes `x`, of shape [3, 4], and `w`, of shape [4].
using WriteLoss = std::function<Tensor(const Tensor&, const Tensor&)>;

struct WriteProgram {
  WriteLoss custom;
  WriteLoss builtin;
};

Tensor mix(const Tensor& a, const Tensor& b) { return sum(sin(a)) + sum(b * b * b); }

std::vector<WriteProgram> write_programs(const Engine& ops) {
  using X = const Tensor&;
  const auto added = [&ops](X x, X w) {
    const Tensor y = x * 2;
    const Tensor residual = sin(x);
    ops.add_norm_op.call({y, residual, w});
    return std::pair(y, residual);
  };
  const auto plain = [](X x, X w) { return Engine::add_norm(x * 2, sin(x), w); };
  const auto slots = [] { return arange(2, -1, -2); };
  const auto count = [](X x) { return new_full(x, {}, 3).to(DType::int64); };
  return {
      {[=](X x, X w) { return std::apply(mix, added(x, w)); },
       [=](X x, X w) { return std::apply(mix, plain(x, w)); }},
      // Only one of the outputs is used.
      {[=](X x, X w) { return mix(added(x, w).second, w); },
       [=](X x, X w) { return mix(std::get<1>(plain(x, w)), w); }},
      // The old value of `out` has a history, which must end here.
      {[&ops](X x, X w) { return mix(ops.norm_op.call({x * x, x, w})[0].as<Tensor>(), w); },
       [](X x, X w) { return mix(Engine::norm(x, w), w); }},
      {[&ops](X x, X w) {
         const Tensor y = x * 3;
         ops.norm_op.call({y, y, w});
         return mix(y, w);
       },
       [](X x, X w) { return mix(Engine::norm(x * 3, w), w); }},
      // Query and key interleave in one base, whose last part is not written.
      {[&ops](X x, X w) {
         const Tensor qkv = cat({x, sin(x), x * x}, 1);
         const Values results = ops.turn_op.call({w, qkv.slice(1, 0, 4), qkv.slice(1, 4, 8)});
         return mix(qkv, results[1].as<Tensor>()) + results[0].as<Tensor>();
       },
       [](X x, X w) {
         const auto [query, key, size] = Engine::turn(w, x, sin(x));
         return mix(cat({query, key, x * x}, 1), query) + size;
       }},
      {[&ops](X x, X w) {
         const Tensor query = x * 1;
         const Tensor key = sin(x);
         const Tensor size = ops.turn_op.call({w, query, key})[0].as<Tensor>();
         return mix(query, key) * size;
       },
       [](X x, X w) {
         const auto [query, key, size] = Engine::turn(w, x, sin(x));
         return mix(query, key) * size;
       }},
      {[&ops](X x, X w) {
         const Tensor query = x * 1;
         const Tensor size = ops.turn_op.call({w, query, Value()})[0].as<Tensor>();
         return mix(query, size);
       },
       [](X x, X w) { return mix(x * cos(w), sum(x * x)); }},
      {[=, &ops](X x, X w) {
         const Tensor keys = zeros_like(x);
         const Tensor values = x * w;
         const Tensor calls = count(detach(x));
         ops.store_op.call({x.slice(0, 1) * w, keys, calls, values, slots()});
         return mix(keys, values) * calls;
       },
       [=](X x, X w) {
         const Tensor row = x.slice(0, 1) * w;
         return 4 * mix(index_put(zeros_like(x), {slots()}, row),
                        index_put(x * w, {slots()}, 3 * row * row));
       }},
      {[&ops](X x, X w) {
         const Engine::Tensors xs = {x * 1, sin(x[0])};
         ops.scale_all_op.call({xs, w});
         return mix(xs[0], xs[1]);
       },
       [](X x, X w) { return mix(x * w, sin(x[0]) * w); }},
  };
}

class WriteGradients : public ::testing::TestWithParam<std::tuple<Spelling, size_t>> {
 protected:
  using Pair = std::vector<Tensor>;

  [[nodiscard]] Pair by_tape(const WriteLoss& f, bool twice = false) const {
    const Pair leaves = {x.clone().requires_grad_(), w.clone().requires_grad_()};
    const Pair first = gradients(f(leaves[0], leaves[1]), leaves, {}, {.create_graph = twice});
    return twice ? gradients(mix(first[0], first[1]), leaves) : first;
  }
  [[nodiscard]] static auto over_pair(const WriteLoss& f) {
    return [f](const Pair& both) { return f(both[0], both[1]); };
  }
  static void expect_close(const Pair& found, const Pair& expected) {
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_THAT(found[i], IsClose(expected[i])) << "tensor " << i;
    }
  }
  void expect_right(const WriteLoss& f) const {
    EXPECT_THAT(f(x, w), IsClose(builtin(x, w)));
    expect_close(by_tape(f), by_tape(builtin));
  }

  Engine ops{std::get<0>(GetParam())};
  WriteLoss custom = write_programs(ops).at(std::get<1>(GetParam())).custom;
  WriteLoss builtin = write_programs(ops).at(std::get<1>(GetParam())).builtin;
  Tensor x = sin(arange(12).to(DType::float64) + 1).view({3, 4});
  Tensor w = cos(arange(4).to(DType::float64) + 1);
};

INSTANTIATE_TEST_SUITE_P(Programs, WriteGradients,
                         ::testing::Combine(::testing::Values(Spelling::own_rules,
                                                              Spelling::primitive_form,
                                                              Spelling::composite_form),
                                            ::testing::Range<size_t>(0, 9)));

TEST_P(WriteGradients, OnTheTape) {
  expect_right(custom);
  expect_close(by_tape(custom, true), by_tape(builtin, true));
}

TEST_P(WriteGradients, UnderGradAndJvp) {
  const Pair both = {x, w};
  expect_close(grad(over_pair(custom))(both), by_tape(builtin));
  EXPECT_THAT(jvp(over_pair(custom), both, both).second,
              IsClose(jvp(over_pair(builtin), both, both).second));
  expect_close(jvp(grad(over_pair(custom)), both, both).second,
               jvp(grad(over_pair(builtin)), both, both).second);
}

TEST_P(WriteGradients, UnderVmap) {
  const auto batched = [](const WriteLoss& f) -> WriteLoss {
    return [f](const Tensor& a, const Tensor& b) {
      return sum(vmap(f)(stack({a, cos(a)}), stack({b, b * 2})));
    };
  };
  expect_close(by_tape(batched(custom)), by_tape(batched(builtin)));
  expect_close(grad(over_pair(batched(custom)))(Pair{x, w}), by_tape(batched(builtin)));
  const Pair rows = {stack({x, cos(x)}), stack({w, w * 2})};
  expect_close(vmap(grad(over_pair(custom)))(rows), vmap(grad(over_pair(builtin)))(rows));
}

TEST_P(WriteGradients, FunctionalizedTracedAndCheckpointed) {
  expect_right(functionalize(custom));
  expect_right(functionalize(custom, {.remove_views = true}));
  expect_right(trace(custom, x, w));
  const WriteLoss pure = trace({.symbolic = true}, functionalize(custom), x, w);
  expect_right(pure);
  EXPECT_THAT(jvp(over_pair(pure), Pair{x, w}, Pair{x, w}).second,
              IsClose(jvp(over_pair(builtin), Pair{x, w}, Pair{x, w}).second));
  expect_right([&](const Tensor& a, const Tensor& b) { return checkpoint(custom, a, b); });
}

TEST_P(WriteGradients, InAJointGraph) {
  struct Net : nn::Module<Net> {
    Net(WriteLoss loss, const Tensor& start) : f(std::move(loss)), w(add_parameter("w", start)) {}
    [[nodiscard]] Tensor forward(const Tensor& input) const { return f(input, w); }
    WriteLoss f;
    Tensor& w;
  } net(custom, w.clone());
  const ExportedProgram program = export_program(net, {.loss = 0}, x.clone().requires_grad_());
  const ValueTree found = program(x);
  EXPECT_THAT(Tensor(found[0]), IsClose(builtin(x, w)));
  expect_close({Tensor(found[1]["args_0"]), Tensor(found[1]["w"])}, by_tape(builtin));
}

}  // namespace
}  // namespace strata
