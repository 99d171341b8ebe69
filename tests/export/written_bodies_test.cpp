#include <strata/export/plans.h>

#include "export/models.h"
#include "export/program_file.h"
#include "higher_order/writing_programs.h"

namespace strata::writing {
namespace {

class ExportedBodyWrites : public ::testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Programs, ExportedBodyWrites, ::testing::ValuesIn(program_names()),
                         [](const auto& each) { return each.param; });

TEST_P(ExportedBodyWrites, HaveThePlainEffectInEveryForm) {
  const Program body = programs().at(GetParam());
  const Tensor expected = outcome(run_with(Flow::Kind::plain, body), some_x());
  const auto expect_plain_effect = [&](const auto& model, const Tensor& state) {
    const NoGradScope no_grad;
    copy_(state, some_state());
    const Way way = [&](const Tensor& x, const Tensor& /*state*/) { return Tensor(model(x)); };
    EXPECT_THAT(outcome(way, some_x(), state), IsClose(expected));
  };
  models::Custom module([&](models::Custom& self, const Tensor& x) {
    return run_with(Flow::Kind::operators, body)(x, self.buffer("state"));
  });
  module.add_buffer("state", some_state());
  for (const bool functional : {true, false}) {
    SCOPED_TRACE(functional);
    std::vector<ExportedProgram> all;
    all.push_back(export_program(module, {.functional = functional}, some_x()));
    all.push_back(models::through_file(all[0]));
    for (ExportedProgram& program : all) {
      expect_plain_effect(program, program.state.at("state"));
      GraphModule tree = unflatten(program);
      expect_plain_effect([&](const Tensor& x) { return tree(x); }, tree.buffer("state"));
      use_plans(program);
      expect_plain_effect(program, program.state.at("state"));
    }
  }
}

class SavedBodyWrite : public models::ProgramFile {};

// PyTorch's scan hands its first step copies of the rows, and its loops do not clone their carry.
TEST_F(SavedBodyWrite, SelectsItsOwnRowsAndClonesACarryThatItPassesOn) {
  const auto f = [](models::Custom& /*self*/, const Tensor& x) {
    const auto step = [](const Tensor& carry, const Tensor& row) {
      return std::pair(carry, row.add_(carry.add_(1)).sum());
    };
    return scan(step, zeros({2}), x).second;
  };
  const NoGradScope no_grad;
  models::Custom module(f);
  save_program(export_program(module, {.functional = false}, zeros({2, 2})), path);
  const detail::ZipReader zip(path);
  EXPECT_THAT(zip.read_string(zip.top_folder() + "models/model.json"),
              ::testing::AllOf(::testing::HasSubstr("aten.select.int"),
                               ::testing::HasSubstr("mutated_arg_indices"),
                               ::testing::HasSubstr("\"0,3\"")));
  const ExportedProgram loaded = load_program(path);
  EXPECT_EQ(loaded.graph.calls_of("aten::clone").size(), 1);
  const Tensor x = zeros({2, 2});
  EXPECT_THAT(Tensor(loaded(x)), HasValues({2, 4}));
  EXPECT_THAT(x.view({4}), HasValues({1, 1, 2, 2}));
}

TEST(ExportedBodyWrite, FromPyTorchIsMadeInPlace) {
  const ExportedProgram program = load_program(fixture("body_writes.pt2"));
  const NoGradScope no_grad;
  GraphModule tree = unflatten(program);
  const Way functional =
      functionalize([&](const Tensor& x, const Tensor& /*cache*/) { return Tensor(tree(x)); });
  const Way loaded = [&](const Tensor& x, const Tensor& /*cache*/) { return Tensor(program(x)); };
  const Way plain = [](const Tensor& x, const Tensor& cache) {
    (void)decode({Flow::Kind::plain}, x, cache);
    for (int64_t i = 0; i < 3; ++i) {
      cache.add_(x[i]);
    }
    return (x.sum() > 0).item<bool>() ? cache.mul_(2) + 1 : cache + 2;
  };
  const Tensor cache = zeros({3, 2});
  for (const double sign : {1.0, -0.5}) {
    const Tensor expected = outcome(plain, some_x(sign), cache);
    EXPECT_THAT(outcome(loaded, some_x(sign), program.state.at("cache")), IsClose(expected));
    EXPECT_THAT(outcome(functional, some_x(sign), tree.buffer("cache")), IsClose(expected));
  }
}

}  // namespace
}  // namespace strata::writing
