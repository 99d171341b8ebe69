#include <strata/strata.h>

#include "scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Not;
using ::testing::SizeIs;

/// It reads its matrices in each way that models do.
struct TiedSpeller : nn::Module<TiedSpeller> {
  nn::Embedding& tokens = add_module("tokens", nn::Embedding(50, 128));
  Tensor& places = add_parameter("places", randn({9, 128}));
  nn::Linear& up = add_module("up", nn::Linear(128, 70));
  Tensor& down = add_parameter("down", randn({70, 128}) / 8);
  nn::Linear& head = add_module("head", nn::Linear(128, 50, {.bias = false}));

  TiedSpeller() { head.weight = tokens.weight; }

  Tensor forward(const Tensor& ids, const Tensor& shift) {
    const Tensor x = tokens(ids) + places.slice(0, 0, ids.sym_size(-1)) + shift;
    return (head(matmul(tanh(up(x)), down)) / 16) + mean(up.weight);
  }
};

class Quantize : public ::testing::TestWithParam<WeightFormat> {
 protected:
  Quantize() {
    manual_seed(5);
    reference.load_state_dict(model.state_dict());
  }

  /// Gives the reference the numbers that the narrow weights stand for.
  void round_reference(const std::vector<std::string>& paths, bool flips_down) {
    const NoGradScope no_grad;
    for (const std::string& path : paths) {
      const Tensor& weight = reference.parameter(path);
      const Tensor rows = flips_down && path == "down" ? weight.t() : weight;
      if (path != "head.weight") {
        rows.copy_(narrow_matrix(quantize_matrix(rows, GetParam())));
      }
    }
  }

  template <class F>
  void expect_like_reference(const F& f) {
    const auto results = [&](const auto& function) {
      const Tensor leaf = shift.clone().requires_grad_();
      const Tensor logits = function(ids, leaf);
      return std::pair(logits, gradients(sum(sin(logits)), {leaf})[0]);
    };
    const auto [logits, slopes] = results(f);
    const auto [expected, expected_slopes] =
        results([&](const Tensor& x, const Tensor& y) { return reference(x, y); });
    EXPECT_THAT(logits, IsClose(expected, Tolerance{0, 3e-4}));
    EXPECT_THAT(slopes, IsClose(expected_slopes, Tolerance{0, 2e-3}));
  }

  ExportedProgram exported() {
    return export_program(model, {.dynamic = {{ids, 0, "n"}}}, ids, shift);
  }

  TiedSpeller model;
  TiedSpeller reference;
  Tensor ids = remainder(arange(21) * 7, 50).view({3, 7});
  Tensor shift = linspace(-1, 1, 128);
};

INSTANTIATE_TEST_SUITE_P(Formats, Quantize,
                         ::testing::Values(WeightFormat::bfloat16, WeightFormat::int8,
                                           WeightFormat::int4));

TEST_P(Quantize, AModuleGivesWhatItsRoundedWeightsWould) {
  const std::vector<std::string> paths = quantize_weights(model, GetParam());
  EXPECT_THAT(paths, ElementsAre("down", "head.weight", "places", "tokens.weight", "up.weight"));
  round_reference(paths, false);
  EXPECT_THAT(model.named_parameters(), ElementsAre(Key("up.bias")));
  EXPECT_TRUE(model.buffer("head.weight_codes").is_same(model.buffer("tokens.weight_codes")));
  const auto plain = [&](const Tensor& x, const Tensor& y) { return model(x, y); };
  expect_like_reference(plain);
  expect_like_reference([&](const Tensor& x, const Tensor& y) {
    return vmap([&](const Tensor& row) { return model(row, y); })(x);
  });
  expect_like_reference(functionalize(plain));
  expect_like_reference([&](const Tensor& x, const Tensor& y) { return checkpoint(plain, x, y); });
  expect_like_reference(exported());
  EXPECT_THAT(quantize_weights(model, GetParam()), IsEmpty());

  const CleanStateScope clean;
  const auto compiled = compile(model);
  expect_like_reference(compiled);
  EXPECT_EQ(plan_report(compiled).planned_runs, 1) << plan_report(compiled).why_interpreted;
  EXPECT_THAT(trace(plain, ids, shift).calls_of("strata::narrow_mm"), SizeIs(3));
}

TEST_P(Quantize, AModulesStateIsSavedAndLoaded) {
  const ScratchFolder folder;
  quantize_weights(model, GetParam());
  save_tensors(folder.path() + "/narrow.safetensors", model.state_dict());
  TiedSpeller other;
  quantize_weights(other, GetParam());
  other.load_state_dict(load_tensors(folder.path() + "/narrow.safetensors"));
  EXPECT_THAT(other(ids, shift), IsClose(model(ids, shift), Tolerance{0, 0}));
  EXPECT_THROW(other.load_state_dict(reference.state_dict()), nn::ModuleError);
}

TEST_P(Quantize, AWeightCanBeReadButNotChanged) {
  quantize_weights(model, GetParam());
  round_reference({"up.weight"}, false);
  const Tensor& weight = model.up.weight;
  EXPECT_THAT(weight.clone(), IsClose(reference.up.weight, Tolerance{0, 0}));
  EXPECT_THAT(weight.t().reshape({-1}),
              IsClose(reference.up.weight.t().reshape({-1}), Tolerance{0, 0}));
  EXPECT_THAT(linear(shift, chunk(weight, 2)[1]),
              IsClose(linear(shift, chunk(reference.up.weight, 2)[1]), Tolerance{0, 1e-4}));
  EXPECT_THAT([&] { weight.flatten().zero_(); }, Fails<TypeError>("cannot be written"));
  EXPECT_THAT([&] { model.to(DType::float64); }, Fails<nn::ModuleError>("convert it first"));
  const TensorMap other = {{"up.weight", reference.up.weight}};
  EXPECT_THAT([&] { nn::functional_call(model, other, ids, shift); },
              Fails<nn::ModuleError>("is quantised"));
}

TEST_P(Quantize, AnAssignmentReplacesAWeightWhole) {
  const CleanStateScope clean;
  const NoGradScope no_grad;
  quantize_weights(model, GetParam());
  const auto compiled = compile(model);
  for (int call = 0; call < 2; ++call) {
    (void)compiled(ids, shift);
  }
  EXPECT_EQ(plan_report(compiled).plans_made, 1);
  model.up.weight = model.up.weight.clone() + 0.1;
  EXPECT_THAT(Tensor(compiled(ids, shift)), IsClose(model(ids, shift), Tolerance{0, 3e-4}));
  EXPECT_THAT(model.state_dict(), Not(Contains(Key("up.weight_codes"))));
  EXPECT_THAT(quantize_weights(model, GetParam()), ElementsAre("up.weight"));
  model.down = model.up.weight;
  EXPECT_TRUE(model.buffer("down_codes").is_same(model.buffer("up.weight_codes")));
}

TEST(QuantizeWeights, RefusesCodesOfAnotherFormatAndGradients) {
  nn::Linear halves(8, 8);
  nn::Linear bytes(8, 8);
  quantize_weights(halves, WeightFormat::bfloat16);
  quantize_weights(bytes, WeightFormat::int8);
  EXPECT_THAT([&] { halves.load_state_dict(bytes.state_dict(), {.strict = false}); },
              Fails<nn::ModuleError>("weight_codes"));
  bytes.weight.requires_grad_();
  EXPECT_THAT([&] { bytes(ones({8})); }, Fails<TypeError>("or trained"));
}

TEST_P(Quantize, AutocastStillReadsTheCodes) {
  quantize_weights(model, GetParam());
  const auto f = [&](const Tensor& x) {
    Autocast autocast(DType::bfloat16);
    const ModeScope scope(autocast);
    return model.up(x);
  };
  EXPECT_THAT(f(shift), IsClose(model.up(shift).to(DType::bfloat16), Tolerance{0.02, 0.02}));
  EXPECT_THAT(trace(f, shift).calls_of("strata::narrow_mm"), SizeIs(1));
}

TEST_P(Quantize, AProgramGivesWhatItsRoundedWeightsWould) {
  for (const bool decomposes : {false, true}) {
    reference.load_state_dict(model.state_dict());
    ExportedProgram program = exported();
    if (decomposes) {
      run_decompositions(program);
    }
    const std::vector<std::string> paths = quantize_weights(program, GetParam());
    EXPECT_THAT(paths, ElementsAre("down", "head.weight", "tokens.weight", "up.weight"));
    round_reference(paths, true);
    EXPECT_THAT(program.state, Not(Contains(Key("up.weight"))));
    EXPECT_THAT(program.graph.calls_of("strata::narrow_linear"), SizeIs(3));
    expect_like_reference(program);

    const ScratchFolder folder;
    save_program(program, folder.path() + "/narrow.pt2");
    ExportedProgram loaded = load_program(folder.path() + "/narrow.pt2");
    EXPECT_TRUE(
        loaded.state.at("head.weight_codes").is_same(loaded.state.at("tokens.weight_codes")));
    EXPECT_THAT(quantize_weights(loaded, GetParam()), IsEmpty());
    use_plans(loaded);
    expect_like_reference(loaded);
    GraphModule tree = unflatten(std::move(loaded));
    expect_like_reference([&](const Tensor& x, const Tensor& y) { return tree(x, y); });

    program.to(DType::float64);
    EXPECT_THAT(Tensor(program(ids, shift.to(DType::float64))).to(DType::float32),
                IsClose(reference(ids, shift), Tolerance{0, 1e-5}));
  }
}

TEST_P(Quantize, AnUnflattenedModuleIsLikeAnyOther) {
  GraphModule tree = unflatten(exported());
  use_plans(tree);
  (void)tree(ids, shift);
  round_reference(quantize_weights(tree, GetParam()), false);
  expect_like_reference([&](const Tensor& x, const Tensor& y) { return tree(x, y); });
}

TEST_P(Quantize, AFilterMustPassEachPathOfATiedWeight) {
  const QuantizeOptions options{.filter = [](std::string_view path) {
    return !path.starts_with("head") && path != "places";
  }};
  ExportedProgram program = exported();
  EXPECT_THAT(quantize_weights(program, GetParam(), options), ElementsAre("down", "up.weight"));
  EXPECT_THAT(quantize_weights(model, GetParam(), options), ElementsAre("down", "up.weight"));
}

TEST(QuantizeWeights, ChangesNothingIfOneWeightIsRefused) {
  TiedSpeller model;
  model.up.weight.detach()[3][3].fill_(std::numeric_limits<double>::quiet_NaN());
  ExportedProgram program = export_program(model, zeros({2, 2}, DType::int64), zeros({128}));
  EXPECT_THAT([&] { quantize_weights(model, WeightFormat::int8); },
              Fails<ValueError>("'up.weight'"));
  EXPECT_THAT([&] { quantize_weights(program, WeightFormat::int4); },
              Fails<ValueError>("'up.weight'"));
  EXPECT_THAT(model.parameters(), SizeIs(5));
  EXPECT_THAT(program.state, Contains(Key("down")));
}

TEST(QuantizeWeights, LeavesAMatrixThatTheProgramWrites) {
  struct Learner : nn::Module<Learner> {
    Tensor& memory = add_buffer("memory", randn({4, 4}));
    Tensor forward(const Tensor& x) const {
      return linear(x, memory.mul_(0.5)) + linear(x, memory);
    }
  };
  for (const bool functional : {false, true}) {
    Learner learner;
    ExportedProgram program = export_program(learner, {.functional = functional}, ones({1, 4}));
    EXPECT_THAT(quantize_weights(program, WeightFormat::int8), IsEmpty());
  }
}

TEST(QuantizeWeights, LeavesTheNeighboursOfAFreedMatrixWhole) {
  const ScratchFolder folder;
  nn::Sequential model{nn::Linear(101, 99), nn::Linear(99, 103), nn::Linear(103, 97)};
  save_program(export_program(model, ones({101})), folder.path() + "/wide.pt2");
  const size_t before = memory_stats().bytes_in_use;
  ExportedProgram program = load_program(folder.path() + "/wide.pt2");
  quantize_weights(program, WeightFormat::int8,
                   {.filter = [](std::string_view path) { return path == "1.weight"; }});
  for (const char* const path : {"0.weight", "2.weight"}) {
    EXPECT_TRUE(equal(program.state.at(path), model.parameter(path)));
  }
  program = {};
  EXPECT_EQ(memory_stats().bytes_in_use, before);
}

TEST(QuantizeWeights, FreesTheOriginals) {
  const size_t before = memory_stats().bytes_in_use;
  nn::Linear layer(512, 512, {.bias = false});
  ExportedProgram program = export_program(layer, ones({1, 512}));
  use_plans(program);
  (void)program(ones({1, 512}));
  quantize_weights(program, WeightFormat::int8);
  quantize_weights(layer, WeightFormat::int8);
  EXPECT_LT(memory_stats().bytes_in_use - before, size_t{3} * 512 * 512);
  EXPECT_EQ(memory_stats().bytes_cached, 0);
  EXPECT_EQ(plan_report(program.graph).plans_made, 0);
}

}  // namespace
}  // namespace strata
