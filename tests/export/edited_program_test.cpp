#include "export/models.h"

namespace strata::models {
namespace {

/// b(a(x)) + relu(x), where both children are relu.
Custom rectifying() {
  Custom root([](Custom& self, const Tensor& x) {
    const Tensor y = self.run("b", self.run("a", x));
    return y + relu(x);
  });
  for (const char* const name : {"a", "b"}) {
    root.add_module(name, Custom([](Custom&, const Tensor& x) { return relu(x); }));
  }
  return root;
}

class EditedProgram : public ::testing::Test {
 protected:
  [[nodiscard]] Node& relu_of_a() const { return *program.graph.calls_of("aten::relu").at(0); }

  /// What `a` gives alone, what the whole gives, and what that gives with a `Scale` for `a`.
  void expect_trees(const Tensor& alone, const Tensor& whole, const Tensor& swapped) const {
    EXPECT_THAT(Tensor(program(x)), IsClose(whole));
    for (const bool is_saved : {false, true}) {
      GraphModule tree = unflatten(is_saved ? through_file(program) : program.clone());
      EXPECT_THAT(Tensor(tree.child("a")(x)), IsClose(alone));
      EXPECT_THAT(Tensor(tree(x)), IsClose(whole));
      tree.replace("a", Scale());
      EXPECT_THAT(Tensor(tree(x)), IsClose(swapped));
    }
  }

  Custom root = rectifying();
  Tensor x = tensor({-1.0F, 2.0F});
  ExportedProgram program = export_program(root, {.preserved = {"a", "b"}}, x);
  Graph& graph = program.graph;
  Tensor with_scale = tensor({0.0F, 8.0F});
};

TEST_F(EditedProgram, ItsCallSignaturesFollowAReplacement) {
  Node& old = relu_of_a();
  Node& squared = graph.insert_call(old, get_op("aten::square"), {old.operands()[0]});
  graph.replace(old, graph.insert_call(old, get_op("aten::mul.Scalar"), {squared, 3}));
  expect_trees(tensor({3.0F, 12.0F}), tensor({3.0F, 14.0F}), with_scale);
}

TEST_F(EditedProgram, ACallAfterAModulesLastOneJoinsThatModule) {
  Node& old = relu_of_a();
  graph.replace_uses(old, graph.insert_call(*old.users()[0], get_op("aten::add.Scalar"), {old, 5}));
  expect_trees(tensor({5.0F, 7.0F}), tensor({5.0F, 9.0F}), with_scale);
}

TEST_F(EditedProgram, ACallOnAnInputBelongsToTheRoot) {
  Node& input = *graph.inputs()[0];
  graph.replace_uses(input, graph.insert_call(relu_of_a(), get_op("aten::neg"), {input}));
  expect_trees(tensor({0.0F, 2.0F}), tensor({2.0F, 0.0F}), tensor({3.0F, 0.0F}));
}

TEST_F(EditedProgram, AModuleWhoseOnlyCallIsRemovedCanStillBeReplaced) {
  graph.replace_uses(relu_of_a(), *graph.inputs()[0]);
  EXPECT_EQ(eliminate_dead_code(graph), 1);
  expect_trees(x, tensor({0.0F, 4.0F}), with_scale);
}

TEST_F(EditedProgram, PassesKeepEachModulesOwnCalls) {
  EXPECT_EQ(eliminate_common_subexpressions(graph), 0);
  expect_trees(tensor({0.0F, 2.0F}), tensor({0.0F, 4.0F}), with_scale);
}

TEST_F(EditedProgram, WhatOnlyACallSignatureNamesStays) {
  graph.set_outputs({*graph.calls_of("aten::relu").at(2)});
  EXPECT_EQ(eliminate_dead_code(graph), 1);
  EXPECT_THAT([&] { graph.erase(*graph.calls_of("aten::relu").at(1)); },
              Fails<GraphError>(R"(call signature of "b")"));
  expect_trees(tensor({0.0F, 2.0F}), tensor({0.0F, 2.0F}), tensor({0.0F, 2.0F}));
}

}  // namespace
}  // namespace strata::models
