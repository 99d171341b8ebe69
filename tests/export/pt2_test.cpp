#include <strata/export/pt2.h>
#include <strata/io/tensor_files.h>
#include <strata/nn.h>

#include "export/models.h"
#include "export/program_file.h"

namespace strata::models {
namespace {

using ::testing::ElementsAre;

TEST(FromPyTorch, AClassifierGivesItsScoresAndGradients) {
  TensorMap data = load_tensors(fixture("classifier.npz"));
  const ExportedProgram program = load_program(fixture("classifier.pt2"));
  EXPECT_THAT(Tensor(program(data["inputs"])), IsClose(data["scores"]));

  GraphModule model = unflatten(program);
  EXPECT_THAT(paths_of(model),
              ElementsAre("features", "features.0", "features.1", "features.2", "head"));
  const Tensor scores = model(data["inputs"]);
  sum(scores * scores).backward();
  EXPECT_THAT(model.parameter("features.0.weight").grad(),
              IsClose(data["gradient"], Tolerance{1e-4, 1e-4}));
}

TEST(FromPyTorch, WrongInputsAreRefused) {
  const ExportedProgram program = load_program(fixture("classifier.pt2"));
  EXPECT_THAT([&] { return program(ones({65, 4})); }, Fails<GuardError>("65", "64"));
  EXPECT_THAT([&] { return program(ones({2, 5})); }, Fails<GuardError>("5", "4"));
  EXPECT_THAT([&] { return program(ones({2, 4}, DType::int64)); },
              Fails<GuardError>("int64", "float32"));
  EXPECT_THAT([&] { return program(ones({2, 4}), ones({1})); }, Fails<GuardError>("((*), {})"));
}

TEST(FromPyTorch, TiesWritesKeywordsAndControlFlowCarryOver) {
  for (const char* const name : {"tangle.pt2", "tangle_decomposed.pt2"}) {
    SCOPED_TRACE(name);
    GraphModule model = unflatten(load_program(fixture(name)));
    EXPECT_EQ(model.parameters().size(), 1);
    const auto shift = keyword("shift", tensor({10.0}));
    const ValueTree first = model(tensor({{1.0, 2.0}}), shift);
    EXPECT_THAT(Tensor(first["scaled"]), IsClose(tensor({{14.0, 28.0}})));
    EXPECT_THAT(Tensor(first["sums"]), HasValues({5}));
    sum(first["scaled"]).backward();
    EXPECT_THAT(model.parameter("b.w").grad(), HasValues({4, 12}));

    model.parameter("a.w").detach().fill_(1);
    const ValueTree second = model(tensor({{1.0, -2.0}, {-3.0, -4.0}}), shift);
    EXPECT_THAT(Tensor(second["scaled"]), IsClose(tensor({{21.0, 18.0}, {17.0, 16.0}})));
    EXPECT_THAT(Tensor(second["sums"]), HasValues({1, 7}));
    EXPECT_THAT(Tensor(second["positive"]), HasValues({1}));
    EXPECT_THAT(Tensor(second["table"]), IsClose(tensor({{-1.0, -9.0}, {2.0, -12.0}})));
    EXPECT_THAT(model.buffer("calls"), HasValues({2}));
  }
}

/// A little of all that the format holds. A fixture was written from it, so it must not change.
struct Kept : nn::Module<Kept> {
  Counting& counting = add_module("counting", Counting());
  Scale& first = add_module("first", Scale());
  Scale& second = add_module("second", Scale());
  nn::BatchNorm1d& norm = add_module("norm", nn::BatchNorm1d(2));
  Tensor offset = tensor({0.5, -0.5});

  Kept() { second.w = first.w; }

  [[nodiscard]] TensorMap forward(const Tensor& x, double factor) const {
    const Tensor y = second(first(counting(x))) * factor + offset;
    const auto turn = [&](const Tensor& row) {
      return cond(gt(sum(row), 0), [&] { return row * first.w; }, [&] { return -row; });
    };
    const auto add = [](const Tensor& total, const Tensor& row) {
      return std::pair(total + row, total * row);
    };
    return {{"flat", norm(y).reshape({2 * x.sym_size(0)})},
            {"positive", masked_select(x, gt(x, 0))},
            {"products", scan(add, zeros({2}), x, {.reverse = true}).second},
            {"turned", map(turn, y)}};
  }
};

ExportedProgram export_kept() {
  Kept model;
  const Tensor x = ones({3, 2});
  return export_program(model, {.dynamic = {{x, 0, {"rows", {2, 9}}}}, .preserved = {"second"}}, x,
                        0.5);
}

void expect_like_kept(const ExportedProgram& program) {
  EXPECT_EQ(program.ranges().at("rows"), (SymRange{2, 9}));
  Kept eager;
  GraphModule model = unflatten(program);
  EXPECT_EQ(paths_of(model), paths_of(eager));
  EXPECT_EQ(model.parameters().size(), eager.parameters().size());
  for (const Tensor& x : {tensor({{1.0, 2.0}, {-3.0, -1.0}}), arange(10.0).view({5, 2}) - 6}) {
    const ValueTree flat = program(x, 0.5);
    const ValueTree nested = model(x, 0.5);
    for (const auto& [name, expected] : eager(x, 0.5)) {
      EXPECT_THAT(Tensor(flat[name]), IsClose(expected)) << name;
      EXPECT_THAT(Tensor(nested[name]), IsClose(expected)) << name;
    }
  }
  for (const auto& [path, expected] : eager.state_dict()) {
    EXPECT_THAT(program.state.at(path), IsClose(expected)) << path;
    EXPECT_THAT(model.state_dict().at(path), IsClose(expected)) << path;
  }
  EXPECT_THAT(Tensor(model.child("second")(eye(2))), IsClose(tensor({{2.0, 0.0}, {0.0, 3.0}})));
}

TEST(FromStrata, TheFirstVersionsFileStillOpens) {
  expect_like_kept(load_program(fixture("written_by_strata.pt2")));
}

TEST_F(ProgramFile, SurvivesBeingSavedAgainAndAgain) {
  save_program(export_kept(), path);
  expect_like_kept(load_program(path));
  save_program(load_program(path), path);
  expect_like_kept(load_program(path));
}

TEST_F(ProgramFile, KeepsEachTensorsDtypeStridesAndSharing) {
  Custom root = identity();
  for (const auto& [name, value] : awkward_tensors()) {
    root.add_buffer(name, value.detach());
  }
  const ExportedProgram program = export_program(root, ones({1}));
  save_program(program, path);
  TensorMap state = load_program(path).state;
  EXPECT_EQ(fingerprint(state), fingerprint(program.state));
  EXPECT_EQ(state["transposed"].strides(), (Dims{1, 4}));
  state["scalar"].fill_(-1);
  EXPECT_THAT(state["transposed"][1], HasValues({1, -1, 9}));
}

TEST_F(ProgramFile, NamesOnlyOperatorsThatPyTorchHas) {
  Custom root([](Custom&, const Tensor& x) {
    const Tensor highest = std::get<0>(cummax(layer_norm(x, {2}), 0));
    const Tensor solved = linalg_solve(linalg_inv(linalg_cholesky(linalg_matrix_exp(cov(x)))), x);
    return binary_cross_entropy(sigmoid(highest + solved), x);
  });
  const Tensor x = rand({3, 2});
  save_program(export_program(root, x), path);
  EXPECT_EQ(contents_of(path).find("torch.ops.strata"), std::string::npos);
  EXPECT_THAT(Tensor(load_program(path)(x)), IsClose(root(x)));
}

TEST_F(ProgramFile, KeepsTheErrorOfAFactorisationThatNothingReads) {
  Custom root([](Custom&, const Tensor& x) {
    (void)linalg_cholesky(x);
    return x * 2;
  });
  save_program(export_program(root, eye(2)), path);
  const ExportedProgram program = load_program(path);
  EXPECT_THAT(Tensor(program(eye(2))), IsClose(2 * eye(2)));
  EXPECT_THROW((void)program(-eye(2)), ValueError);
}

TEST_F(ProgramFile, ResamplesAndTakesStatisticsOfImagesOfAnySize) {
  Custom root([](Custom&, const Tensor& x) {
    const Shape size{2 * x.sym_size(2), 5};
    const Tensor resized = upsample_nearest2d(x, size) + upsample_bilinear2d(x, size, false);
    const Tensor sampled = grid_sampler_2d(resized, full({1, 2, 2, 2}, 0.3));
    return sampled * strata::std(x) + linalg_vector_norm(x) + var(x, {2, 3}, 0, true);
  });
  const Tensor x = rand({1, 2, 3, 4});
  const ExportOptions options{.dynamic = {{x, 2, "n"}}};
  save_program(export_program(root, options, x), path);
  EXPECT_EQ(contents_of(path).find("torch.ops.strata"), std::string::npos);
  const Tensor taller = rand({1, 2, 7, 4});
  EXPECT_THAT(Tensor(load_program(path)(taller)), IsClose(root(taller)));
}

TEST_F(ProgramFile, KeepsASizeDynamicWhereItStandsForATensor) {
  Custom root([](Custom&, const Tensor& x) { return x / x.sym_size(0); });
  const Tensor x = ones({2});
  const ExportOptions options{.dynamic = {{x, 0, "n"}}};
  save_program(export_program(root, options, x), path);
  const std::string as_pytorch_writes =
      edited("models/model.json", "div.Scalar", "div.Tensor", path);
  GraphModule model = unflatten(load_program(folder.write("edited.pt2", as_pytorch_writes)));
  EXPECT_THAT(Tensor(export_program(model, options, x)(ones({4}))), IsClose(full({4}, 0.25)));
}

TEST_F(ProgramFile, HoldsAJointProgram) {
  Custom root([](Custom& self, const Tensor& x) { return sum(self.run("c", x)); });
  root.add_module("c", Scale());
  save_program(export_program(root, {.loss = 0}, ones({2})), path);
  const ValueTree results = load_program(path)(tensor({5.0, 7.0}));
  EXPECT_THAT(Tensor(results[0]), IsClose(tensor(31.0)));
  EXPECT_THAT(Tensor(results[1]["c.w"]), HasValues({5, 7}));
}

TEST_F(ProgramFile, IsLeftWholeWhenSavingFails) {
  ExportedProgram program = export_kept();
  save_program(program, path);
  const std::string before = contents_of(path);
  program.state.erase("counting.w");
  EXPECT_THAT([&] { save_program(program, path); }, Fails<IoError>("cannot save", "counting.w"));
  EXPECT_EQ(contents_of(path), before);
}

TEST_F(ProgramFile, IsRefusedIfTruncated) {
  const std::string bytes = contents_of(fixture("classifier.pt2"));
  expect_refusal("", "empty");
  for (size_t size = 4; size < bytes.size(); size += 997) {
    expect_refusal(bytes.substr(0, size), "truncated");
  }
}

TEST_F(ProgramFile, IsToldFromFilesOfOtherKinds) {
  expect_refusal(zipped({{"m/constants.pkl", ""}, {"m/data.pkl", ""}}), "TorchScript");
  expect_refusal("\x08\x0a\x12\x07pytorch\x1a\x06", "ONNX");
  expect_refusal(zipped({{"m/data.pkl", ""}}), "weights but no graph");
  save_tensors(path + ".safetensors", {{"w", ones({2})}});
  expect_refusal(contents_of(path + ".safetensors"), "weights but no graph");
  expect_refusal(contents_of(fixture("classifier.npz")), "torch.export.save(");
}

TEST_F(ProgramFile, IsRefusedIfItsVersionIsUnknown) {
  expect_refusal(edited("archive_version", "0", "1"), "archive version");
  expect_refusal(edited("models/model.json", R"("major": 8)", R"("major": 9)"),
                 "schema version is 9.20, but only 8.x");
  EXPECT_EQ(load(edited("models/model.json", R"("minor": 20)", R"("minor": 99)")).size(), 6);
}

TEST_F(ProgramFile, IsRefusedIfItsPartsDisagree) {
  const std::string config = "data/weights/model_weights_config.json";
  expect_refusal(edited(config, R"("head.bias")", R"("tail.bias")"), "head.bias");
  expect_refusal(edited(config, R"({"as_int": 8})", R"({"as_int": 80})"), "features.0.weight");
  expect_refusal(edited(config, R"("use_pickle": false)", R"("use_pickle": true)"), "unpickle");
  expect_refusal(edited("models/model.json", "aten.gelu", "aten.jelly"), "aten::jelly");
}

}  // namespace
}  // namespace strata::models
