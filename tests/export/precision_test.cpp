#include <strata/dispatch/key_scope.h>
#include <strata/export/plans.h>
#include <strata/nn.h>

#include "export/recorded_results.h"

namespace strata {
namespace {

using enum DType;
using models::Custom;
using models::through_file;

constexpr Tolerance within_bfloat16{.relative = 0.03, .absolute = 0.02};

class CastsFile : public models::RecordedResults {
 protected:
  /// Outputs 0 and 4 went through `.float()`, and PyTorch took the softmax for 3 in float32.
  void expect_converted(const ValueTree& given, DType dtype) const {
    for (size_t i = 0; i < 8; ++i) {
      const bool is_float = i == 0 || i == 4;
      const double error = is_float || i == 3 ? 1e-6 : 1e-13;
      EXPECT_THAT(Tensor(given[i]),
                  IsClose(recorded("float64", i, is_float ? float32 : dtype),
                          dtype == float64 ? Tolerance{error, error} : within_bfloat16))
          << i;
    }
  }
};

TEST_F(CastsFile, ConvertsAsTheEagerModelDoes) {
  for (const DType dtype : {float64, bfloat16, float16}) {
    SCOPED_TRACE(to_string(dtype));
    ExportedProgram program = through_file(load("casts"));
    GraphModule model = unflatten(program);
    model.to(dtype);
    program.to(dtype);
    const Tensor input = x.to(dtype);
    expect_converted(model(input), dtype);
    expect_converted(program(input), dtype);
    expect_converted(unflatten(program)(input), dtype);
    expect_converted(through_file(export_program(model, input))(input), dtype);
    use_plans(program);
    const CleanStateScope no_modes;
    const NoGradScope no_grad;
    expect_converted(program(input), dtype);
    EXPECT_EQ(plan_report(program.graph).plans_made, 1);
  }
}

TEST_F(CastsFile, ConvertsAfterAnotherExport) {
  GraphModule first = unflatten(load("casts"));
  GraphModule model = unflatten(export_program(first, x));
  model.to(float64);
  expect_converted(model(x.to(float64)), float64);
}

TEST_F(CastsFile, SaysWhatAConvertedProgramCannotDo) {
  ExportedProgram program = load("casts");
  EXPECT_THAT([&] { return program(x.to(bfloat16)); }, Fails<GuardError>("must be float32"));
  EXPECT_THAT([&] { program.to(int64); }, Fails<TypeError>("floating"));
  program.to(float64);
  EXPECT_THAT([&] { return program(x); }, Fails<GuardError>("must be float64", "converted"));
  EXPECT_THAT([&] { return through_file(program); }, Fails<IoError>("unflatten it"));
}

TEST_F(CastsFile, RunsUnderAutocast) {
  const ExportedProgram program = load("casts");
  GraphModule model = unflatten(program);
  Autocast autocast;
  const ModeScope scope(autocast);
  for (const ValueTree& given : {program(x), model(x)}) {
    for (size_t i = 0; i < 8; ++i) {
      EXPECT_THAT(Tensor(given[i]).to(float32), IsClose(recorded("float64", i), within_bfloat16))
          << i;
    }
    EXPECT_EQ(Tensor(given[0]).dtype(), float32);
    EXPECT_EQ(Tensor(given[3]).dtype(), bfloat16);
    // Neither the positions nor the block without autocast are narrowed.
    EXPECT_THAT(Tensor(given[4]), IsClose(recorded("float64", 4)));
    EXPECT_THAT(Tensor(given[5]), IsClose(recorded("float64", 5)));
  }
  EXPECT_EQ(Tensor(model(x.to(bfloat16))[3]).dtype(), bfloat16);
  Tensor(model(x)[0]).sum().backward();
  EXPECT_THAT(model.parameter("linear.bias").grad(), IsClose(full({4}, 12.0)));
}

using IdleCastsFile = models::RecordedResults;

TEST_F(IdleCastsFile, KeepsLaterUsesOfACastsArgumentAsTheyAre) {
  for (const DType dtype : {float64, bfloat16}) {
    GraphModule model = unflatten(through_file(load("idle_casts")));
    model.to(dtype);
    const Tensor input = x.to(dtype) / 3;
    EXPECT_THAT(Tensor(model(input)[1]), IsClose(input * 2, Tolerance{0, 0}));
    EXPECT_THAT(model.buffer("calls"), HasValues({1}));
  }
}

using BlocksFile = models::RecordedResults;

TEST_F(BlocksFile, GivesPyTorchsDtypesAndValues) {
  const std::vector<DType> dtypes{float32, float16, bfloat16, bfloat16,
                                  float32, float32, float32,  float32};
  const auto expect_recorded = [&](const ValueTree& given) {
    for (size_t i = 0; i < dtypes.size(); ++i) {
      EXPECT_THAT(Tensor(given[i]), IsClose(recorded("blocks", i, dtypes[i]))) << i;
    }
  };
  const ExportedProgram program = through_file(load("blocks"));
  expect_recorded(program(x));
  Autocast autocast(float16);
  const ModeScope scope(autocast);
  expect_recorded(program(x));
}

TEST_F(BlocksFile, LeavesFloat64Alone) {
  GraphModule model = unflatten(load("blocks"));
  model.to(float64);
  const ValueTree given = model(x.to(float64));
  const Tensor expected =
      linear(x.to(float64), model.parameter("linear.weight"), model.parameter("linear.bias"));
  for (const size_t i : {0, 1, 2}) {
    EXPECT_THAT(Tensor(given[i]), IsClose(expected)) << i;
  }
}

TEST_F(BlocksFile, NarrowsAnLstmAndWhatFollowsFromIt) {
  const ValueTree given = through_file(load("lstm_block"))(x);
  const Tensor steps = recorded("lstm", 0, bfloat16);
  EXPECT_THAT(Tensor(given[0]), IsClose(relu(select(steps, 0, -1)), within_bfloat16));
  EXPECT_THAT(Tensor(given[1]), IsClose(narrow(steps, 0, 2, 1), within_bfloat16));
  EXPECT_THAT(Tensor(given[2]), IsClose(recorded("lstm", 0), within_bfloat16));
}

Custom with_precise_parts() {
  Custom model([](Custom& self, const Tensor& x) {
    const Tensor y = self.run("linear", x);
    const Tensor normalized = self.run("norm", y);
    const NoAutocastScope off;
    return std::tuple(y, normalized, sqrt(pow(y.to(float32) * 300, 2).mean()).to(x.dtype()),
                      self.run("linear", x));
  });
  model.add_module("linear", nn::Linear(4, 4));
  model.add_module("norm", nn::LayerNorm(4));
  return model;
}

void expect_same_leaves(const ValueTree& given, const ValueTree& expected) {
  for (size_t i = 0; i < expected.items().size(); ++i) {
    EXPECT_THAT(Tensor(given[i]), IsClose(expected[i])) << i;
  }
}

TEST(ExportedPrecision, FollowsTheEagerModuleUnderAutocast) {
  Custom eager = with_precise_parts();
  const Tensor x = randn({3, 4});
  const ExportedProgram program = through_file(export_program(eager, x));
  Autocast autocast;
  const ModeScope scope(autocast);
  expect_same_leaves(program(x), eager(x));
  expect_same_leaves(unflatten(program)(x), eager(x));
}

TEST(ExportedPrecision, KeepsACastThatDidNothingAtExport) {
  Custom eager = with_precise_parts();
  const Tensor x = randn({3, 4});
  GraphModule model = unflatten(through_file(export_program(eager, x)));
  model.to(float16);
  eager.to(float16);
  expect_same_leaves(model(x.to(float16)), eager(x.to(float16)));
}

TEST(ExportedPrecision, WidensWhatAHalfTypeComputedInFloat32) {
  nn::Sequential eager(nn::Linear(4, 4), nn::LayerNorm(4), nn::GELU());
  eager.to(bfloat16);
  GraphModule model =
      unflatten(export_program(eager, {.keeps_layers = false}, randn({3, 4}, bfloat16)));
  model.to(float64);
  eager.to(float64);
  const Tensor x = randn({3, 4}, float64);
  EXPECT_THAT(Tensor(model(x)), IsClose(eager(x), Tolerance{1e-13, 1e-13}));
}

TEST(ExportedPrecision, GivesAReplacementTheModelsDtype) {
  Custom eager([](Custom& self, const Tensor& x) { return self.run("head", x.to(x.dtype()) * 2); });
  eager.add_module("head", nn::Linear(4, 4));
  GraphModule model = unflatten(export_program(eager, randn({3, 4})));
  const nn::Linear& head = model.replace("head", nn::Linear(4, 2));
  model.to(bfloat16);
  const Tensor x = randn({3, 4}, bfloat16);
  EXPECT_THAT(Tensor(model(x)), IsClose(head(x * 2)));
}

TEST(Autocast, WidensAMixThatACompositeRefuses) {
  const Tensor image = randn({1, 1, 3, 3}, bfloat16);
  const Tensor grid = rand({1, 2, 2, 2});
  const Op sample = get_op("aten::grid_sampler");
  const Tensor expected = sample.call({image.to(float32), grid, 0, 0, false})[0].as<Tensor>();
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(sample.call({image, grid, 0, 0, false})[0].as<Tensor>(), IsClose(expected));
}

}  // namespace
}  // namespace strata
