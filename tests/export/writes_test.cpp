#include <strata/nn.h>

#include <fstream>

#include "export/models.h"
#include "export/program_file.h"
#include "transforms/writing_operators.h"

namespace strata::models {
namespace {

using ::testing::ElementsAre;

/// Each test runs on a functional program and on one that keeps its writes, before and after
/// saving.
class Writes : public ::testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  static ExportedProgram exported(Custom& module, const std::vector<std::string>& preserved = {},
                                  const Tensor& x = ones({2})) {
    const auto [is_functional, is_saved] = GetParam();
    ExportedProgram program =
        export_program(module, {.preserved = preserved, .functional = is_functional}, x);
    return is_saved ? through_file(program) : std::move(program);
  }

  /// Holds a program and a tree of `make()` to the eager module over several calls with backward.
  static void expect_like_eager(const std::function<Custom()>& make,
                                const std::vector<std::string>& preserved = {}) {
    Custom eager = make();
    const ExportedProgram program = exported(eager, preserved);
    GraphModule tree = unflatten(program);
    const auto step = [](auto& model, float shift) {
      const Tensor x = tensor({shift, 2.0F}).requires_grad_();
      const Tensor y = model(x);
      return std::tuple(y, gradients(sum(y), {x})[0]);
    };
    std::vector<Tensor> kept;
    for (const float shift : {1.0F, -1.0F, 0.5F}) {
      const auto [y, slope] = step(eager, shift);
      for (const auto& [other_y, other_slope] : {step(program, shift), step(tree, shift)}) {
        EXPECT_THAT(other_slope, IsClose(slope));
        kept.insert(kept.end(), {other_y, y});
      }
    }
    for (size_t i = 0; i < kept.size(); i += 2) {
      EXPECT_THAT(kept[i], IsClose(kept[i + 1]));
    }
    for (const auto& [path, buffer] : eager.named_buffers()) {
      EXPECT_THAT(tree.buffer(path), IsClose(buffer));
      EXPECT_THAT(program.state.at(path), IsClose(buffer));
    }
  }
};

INSTANTIATE_TEST_SUITE_P(FunctionalAndSaved, Writes,
                         ::testing::Combine(::testing::Bool(), ::testing::Bool()));

Custom holding(Custom::Body body) {
  Custom module(std::move(body));
  module.add_buffer("a", tensor({2.0F, 3.0F}));
  return module;
}

Custom around(Custom child, Custom::Body body) {
  Custom root(std::move(body));
  root.add_module("c", std::move(child));
  return root;
}

ValueTree call_twice(Custom& self, const Tensor& x) { return self.run("c", self.run("c", x)); }

ValueTree decay(Custom& self, const Tensor& x) {
  Tensor y = x * self.buffer("a");
  self.buffer("a") = self.buffer("a") * 0.5;
  return y;
}

/// Each call starts a new history.
ValueTree recur(Custom& self, const Tensor& x) {
  return self.buffer("a") = tanh(x * self.buffer("a").detach());
}

TEST_P(Writes, ABufferThatIsUsedAndThenAssignedHasGradients) {
  for (const Custom::Body& body : {Custom::Body(decay), Custom::Body(recur)}) {
    expect_like_eager([&] { return holding(body); });
    expect_like_eager([&] { return around(holding(body), call_twice); });
    expect_like_eager([&] { return around(holding(body), call_twice); }, {"c"});
  }
  Custom module = holding(decay);
  const ExportedProgram program = exported(module);
  GraphModule tree = unflatten(program);
  EXPECT_THAT(grad([&](const Tensor& x) { return sum(Tensor(program(x))); })(ones({2})),
              HasValues({2, 3}));
  EXPECT_THAT(grad([&](const Tensor& x) { return sum(Tensor(tree(x))); })(ones({2})),
              HasValues({2, 3}));
}

TEST_P(Writes, AnAssignmentLeavesViewsOfTheOldTensorAsTheyWere) {
  Custom module = holding([](Custom& self, const Tensor& x) {
    Tensor old = self.buffer("a").view({1, 2});
    self.buffer("a") = x * 5;
    return old;
  });
  const ExportedProgram program = exported(module);
  EXPECT_THAT(Tensor(unflatten(program)(ones({2}))), HasValues({{2, 3}}));
  EXPECT_THAT(Tensor(program(ones({2}))), HasValues({{2, 3}}));
  expect_like_eager(
      [] {
        return around(holding(recur), [](Custom& self, const Tensor& x) {
          (void)call_twice(self, x);
          return self.buffer("c.a").view({1, 2});
        });
      },
      {"c"});
}

TEST_P(Writes, AnAssignedTensorCanBeWrittenAfterwards) {
  const auto make = [] {
    return around(holding([](Custom& self, const Tensor& x) {
                    return self.buffer("a") = x + self.buffer("a").detach();
                  }),
                  [](Custom& self, const Tensor& x) {
                    return self.run("c", self.run("c", x).mul_(2) * 1).add_(1) * 1;
                  });
  };
  expect_like_eager(make);
  expect_like_eager(make, {"c"});
}

TEST_P(Writes, AnAssignmentThatNoCopyCanStandForIsRefused) {
  Custom merging = holding([](Custom& self, const Tensor& x) {
    self.buffer("b") = self.buffer("a").add_(1);
    return x * 1;
  });
  merging.add_buffer("b", zeros({2}));
  EXPECT_THAT([&] { return exported(merging); }, Fails<ExportError>("'b' and 'a'", "same memory"));
  Custom parting = holding(decay);
  parting.add_buffer("first", parting.buffer("a").slice(0, 0, 1));
  EXPECT_THAT([&] { return exported(parting); }, Fails<ExportError>("'a'", "shares no memory"));
}

TEST_P(Writes, APreservedChildThatAssignsStandsAlone) {
  Custom root = around(holding(recur), call_twice);
  GraphModule tree = unflatten(exported(root, {"c"}));
  EXPECT_EQ(tree.submodule("c").graphs().size(), 1);
  for (int call = 0; call < 3; ++call) {
    EXPECT_THAT(Tensor(tree.child("c")(ones({2}))), IsClose(root.run("c", ones({2}))));
    EXPECT_THAT(tree.buffer("c.a"), IsClose(root.buffer("c.a")));
  }
  tree.replace("c", Scale());
  EXPECT_THAT(Tensor(tree(ones({2}))), HasValues({4, 9}));
}

TEST_P(Writes, AStatefulChildCanBeReplacedByOneWithoutState) {
  for (const std::vector<std::string>& preserved : {std::vector<std::string>{}, {"c"}}) {
    Custom root = counting_root();
    GraphModule tree = unflatten(exported(root, preserved));
    tree.replace("c", Scale());
    EXPECT_THAT(Tensor(tree(ones({2}))), HasValues({2, 3}));
  }
}

Custom doubling() {
  return Custom([](Custom&, const Tensor& v) { return v.mul_(2) + 1; });
}

TEST_P(Writes, APreservedChildWritesItsArgument) {
  Custom root = around(doubling(), [](Custom& self, const Tensor& x) {
    const Tensor t = x * 3;
    const Tensor y = self.run("c", t);
    const Tensor z = self.run("c", t.slice(0, 1));
    return y + z + t;
  });
  const ExportedProgram program = exported(root, {"c"});
  GraphModule tree = unflatten(program);
  const Tensor x = tensor({1.0F, 2.0F});
  EXPECT_THAT(Tensor(program(x)), HasValues({38, 62}));
  EXPECT_THAT(Tensor(tree(x)), HasValues({38, 62}));
  const Tensor argument = x.clone();
  EXPECT_THAT(Tensor(tree.child("c")(argument)), HasValues({3, 5}));
  EXPECT_THAT(argument, HasValues({2, 4}));
  tree.replace("c", doubling());
  EXPECT_THAT(Tensor(tree(x)), HasValues({38, 62}));
  tree.replace("c", Custom([](Custom&, const Tensor& v) { return v + 1; }));
  EXPECT_THAT(Tensor(tree(x)), HasValues({14, 20}));
}

TEST_P(Writes, AReplacementNeedNotShareMemoryAsTheOriginalDid) {
  const auto parent = [](Custom& self, const Tensor& x) {
    const Tensor t = x * 1;
    const Tensor y = self.run("c", t);
    return y.add_(100) + t;
  };
  const std::vector<Custom::Body> children = {[](Custom&, const Tensor& v) { return v.mul_(2); },
                                              [](Custom&, const Tensor& v) { return v; }};
  for (const Custom::Body& child : children) {
    Custom root = around(Custom(child), parent);
    GraphModule tree = unflatten(exported(root, {"c"}));
    EXPECT_THAT(Tensor(tree(ones({2}))), IsClose(root(ones({2}))));
    tree.replace("c", Scale());
    EXPECT_THAT(Tensor(tree(ones({2}))), HasValues({103, 104}));
  }
}

TEST_P(Writes, AReplacementMayGiveOtherStrides) {
  Custom root = around(Custom([](Custom&, const Tensor& v) { return v * 1; }),
                       [](Custom& self, const Tensor& x) {
                         const Tensor y = self.run("c", x);
                         y[0].mul_(10);
                         return y.reshape({4});
                       });
  GraphModule tree = unflatten(exported(root, {"c"}, ones({2, 2})));
  tree.replace("c", Custom([](Custom&, const Tensor& v) { return (v * 1).t(); }));
  EXPECT_THAT(Tensor(tree(tensor({{1.0F, 2.0F}, {3.0F, 4.0F}}))), HasValues({10, 30, 2, 4}));
}

TEST_P(Writes, ReplacingOnlySomeCallsOfAModuleIsAnError) {
  Custom root = around(Custom([](Custom&, const Tensor& x) { return x.dim() == 1 ? sum(x) : -x; }),
                       call_twice);
  GraphModule tree = unflatten(exported(root));
  tree.replace("c", identity());
  EXPECT_THAT([&] { return tree(ones({2})); }, Fails<nn::ModuleError>("'c@1'", "preserved"));
}

TEST_P(Writes, AWrittenInputIsReturnedItself) {
  Custom root([](Custom&, const Tensor& x) { return x.add_(1); });
  const ExportedProgram program = exported(root);
  const Tensor x = zeros({2});
  EXPECT_TRUE(Tensor(program(x)).shares_storage(x));
  EXPECT_TRUE(Tensor(unflatten(program)(x)).shares_storage(x));
  EXPECT_THAT(x, HasValues({2, 2}));
}

TEST_P(Writes, ACustomOperatorSeesTheMemoryThatItsArgumentsShare) {
  const WritingOperators ops;
  for (const auto& [step, expected] : ops.steps()) {
    Custom root([&step](Custom&, const Tensor& x) {
      step(x);
      return x * 1;
    });
    const ExportedProgram program = exported(root, {}, ones({4}));
    EXPECT_THAT(Tensor(program(WritingOperators::start())), IsClose(expected));
    EXPECT_THAT(Tensor(unflatten(program)(WritingOperators::start())), IsClose(expected));
  }
}

TEST(InputGeometry, ChangesOnlyInAProgramThatKeepsItsWrites) {
  Custom root([](Custom&, const Tensor& x) { return t_(x.add_(1)) + 1; });
  EXPECT_THAT([&] { return export_program(root, ones({2, 3})); },
              Fails<ExportError>("shape or the strides of 'args_0'", ".functional = false"));
  const ExportedProgram program = export_program(root, {.functional = false}, ones({2, 3}));
  const Tensor x = ones({2, 3});
  EXPECT_THAT(Tensor(program(x)), IsClose(full({3, 2}, 3.0)));
  EXPECT_THAT(x.sizes(), ElementsAre(3, 2));
  EXPECT_THAT([&] { return program(ones({3, 2}).t()); }, Fails<GuardError>("its geometry"));
}

TEST(InputGeometry, IsNotCopiedApartFromAWrittenInput) {
  struct Mix : nn::Module<Mix> {
    static Tensor forward(const Tensor& a, const Tensor& b) { return a.mul_(2) + b; }
  } mix;
  const ExportedProgram program =
      export_program(mix, {.functional = false}, ones({2, 2}), ones({2, 2}));
  const Tensor x = ones({2, 2});
  EXPECT_THAT([&] { return program(x, x.t()); }, Fails<GuardError>("shares memory", "strides"));
  EXPECT_THAT(Tensor(program(x, x)), IsClose(full({2, 2}, 4.0)));
}

class TwinFile : public ProgramFile {};

TEST_F(TwinFile, OpensBeforeItsOperatorHasEverBeenFunctionalized) {
  const WritingOperators ops;
  Custom root([&](Custom&, const Tensor& x) {
    ops.step(x, ones({2}));
    return x * 1;
  });
  const ScratchFolder scratch;
  const std::string saved = scratch.path() + "/model.pt2";
  save_program(export_program(root, ones({2})), saved);
  const std::string renamed =
      edited("models/model.json", "functional.writing_step", "functional.fresh_step", saved);
  const std::string file = scratch.path() + "/renamed.pt2";
  std::ofstream(file, std::ios::binary) << renamed;
  EXPECT_THAT([&] { return load_program(file); }, Fails<UnsupportedOperatorsError>("fresh_step"));

  Library lib("fresh");
  lib.define("step(Tensor(a!) y, Tensor x) -> ()")
      .kernel(Key::cpu, WritingOperators::double_then_add);
  EXPECT_THAT(Tensor(load_program(file)(tensor({1.0F, 2.0F}))), HasValues({3, 5}));

  std::ofstream(file, std::ios::binary) << edited("models/model.json", "functional.writing_step",
                                                  "higher_order.auto_functionalized_v2", saved);
  EXPECT_THAT([&] { return load_program(file); },
              Fails<UnsupportedOperatorsError>("run_decompositions()", "without it"));
}

TEST(Replacing, NeedsAModuleThatSomeGraphCalls) {
  nn::Sequential net{nn::Identity(), nn::ReLU()};
  GraphModule plain = unflatten(export_program(net, ones({2})));
  EXPECT_THAT([&] { plain.replace("0", nn::Tanh()); },
              Fails<nn::ModuleError>("'0' cannot be replaced", "preserved"));

  GraphModule preserved = unflatten(export_program(net, {.preserved = {"0"}}, ones({2})));
  preserved.replace("0", nn::Lambda([](const Tensor& x) { return x * 3; }));
  EXPECT_THAT(Tensor(preserved(ones({2}))), HasValues({3, 3}));
}

}  // namespace
}  // namespace strata::models
