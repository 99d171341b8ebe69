#include <strata/io/tensor_files.h>

#include "export/models.h"
#include "io/files.h"

namespace strata::models {
namespace {

ExportedProgram region_program(std::string_view name) {
  return load_program(fixture(fmt::format("regions/{}.pt2", name)));
}

ExportedProgram after_saving(const ExportedProgram& program) {
  const ScratchFolder folder;
  save_program(program, folder.path() + "/again.pt2");
  return load_program(folder.path() + "/again.pt2");
}

std::array<ExportedProgram, 2> as_it_is_and_saved(ExportedProgram program) {
  ExportedProgram saved = after_saving(program);
  return {std::move(program), std::move(saved)};
}

/// Holds the results and gradients of a program, as it is and saved again, against PyTorch's.
void expect_recorded_run(std::string_view file, std::string_view run) {
  const TensorMap results = load_tensors(fixture("regions/results.npz"));
  const auto recorded = [&](std::string_view kind) {
    std::vector<Tensor> tensors;
    for (const auto& [name, tensor] : results) {
      if (name.starts_with(fmt::format("{}.{}", run, kind))) {
        tensors.push_back(clone(tensor));
      }
    }
    return tensors;
  };
  for (const ExportedProgram& program : as_it_is_and_saved(region_program(file))) {
    GraphModule model = unflatten(program);
    std::vector<Tensor> leaves = recorded("in");
    for (Tensor& input : leaves) {
      input.requires_grad_();
    }
    const std::vector<Tensor> outputs = tree_leaves(
        leaves.size() == 2 ? model(leaves[0], leaves[1]) : model(leaves[0], leaves[1], leaves[2]));
    const std::vector<Tensor> expected = recorded("out");
    ASSERT_EQ(outputs.size(), expected.size());
    Tensor loss = zeros({});
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_THAT(outputs[i], IsClose(expected[i])) << i;
      loss = loss + sum(square(nan_to_num(outputs[i], 0, 0, 0)));
    }
    std::ranges::copy(model.parameters(), std::back_inserter(leaves));
    const std::vector<Tensor> found = gradients(loss, leaves);
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_THAT(found[i], IsClose(recorded("grad").at(i), Tolerance{1e-4, 1e-4})) << i;
    }
  }
}

TEST(FromPyTorch, EachCallOfASharedRegionHasItsOwnWeightsAndSizes) {
  expect_recorded_run("regions", "regions");
}

TEST(FromPyTorch, ASharedRegionWritesToItsOperand) {
  GraphModule model = unflatten(after_saving(region_program("writes")));
  EXPECT_THAT(Tensor(model(zeros({2}))), HasValues({3, 3}));
  EXPECT_THAT(model.buffer("calls"), HasValues({2}));
}

TEST(FromPyTorch, FlexAttentionGivesItsResultsAndGradientsAtOtherLengths) {
  expect_recorded_run("flex", "flex");
  expect_recorded_run("flex", "flex_one_key");
}

TEST(FromPyTorch, BranchesReturnIntegers) {
  for (const ExportedProgram& program : as_it_is_and_saved(region_program("integers"))) {
    EXPECT_THAT(Tensor(program(ones({2}))[0]), HasValues({4, 4}));
    EXPECT_THAT(Tensor(program(-ones({2}))[1]), IsClose(ones({5})));
  }
}

/// Its branches differ in a size and in a number, which is the length of a scan.
struct Router : nn::Module<Router> {
  Tensor& w = add_parameter("w", tensor({2.0, 3.0}));

  [[nodiscard]] std::vector<Tensor> forward(const Tensor& index, const Tensor& x) const {
    std::vector<std::function<std::tuple<Tensor, Tensor, SymInt>()>> cases(5);
    for (int64_t i = 0; i < 5; ++i) {
      cases[i] = [&, i] { return std::tuple((x * w) + (index * i), ones({i + 1}), SymInt(i)); };
    }
    const auto [y, own, steps] = switch_case(index, cases);
    const auto step = [&](const Tensor& carry) { return std::pair(carry * w, sum(carry)); };
    const auto [last, sums] = scan(step, y, {.length = steps});
    return {last, sums, own, scan(step, w, {.length = x.sym_size(0)}).second};
  }
};

TEST(SavedBranches, GiveWhatTheModuleDoesForEveryIndex) {
  Router eager;
  const Tensor example = ones({3, 2});
  ExportedProgram exported =
      export_program(eager, {.dynamic = {{example, 0, "rows"}}}, tensor(1), example);
  const Tensor x = arange(8.0).view({4, 2});
  for (const ExportedProgram& program : as_it_is_and_saved(std::move(exported))) {
    GraphModule model = unflatten(program);
    for (int64_t index = -1; index < 6; ++index) {
      const std::vector<Tensor> expected = eager(full({}, index), x);
      const std::vector<Tensor> found = tree_leaves(model(full({}, index), x));
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_THAT(found.at(i), IsClose(expected[i])) << index << " " << i;
      }
      EXPECT_THAT(gradients(sum(found[0]), model.parameters())[0],
                  IsClose(gradients(sum(expected[0]), {eager.w})[0]));
    }
  }
}

}  // namespace
}  // namespace strata::models
