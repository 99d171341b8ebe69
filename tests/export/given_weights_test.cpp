#include <strata/io/tensor_files.h>

#include "export/models.h"
#include "export/program_file.h"

namespace strata::models {
namespace {

/// The programs in data/loading/meta.pt2, whose paths start with "model.".
class GivenWeights : public ProgramFile {
 protected:
  GivenWeights() { weights = checkpoint(""); }

  [[nodiscard]] TensorMap checkpoint(const std::string& prefix) const {
    TensorMap tensors{{prefix + "frequencies", arange(4.0)}};
    for (const auto& [name, tensor] : results) {
      if (constexpr std::string_view mark = "checkpoint."; name.starts_with(mark)) {
        tensors[prefix + name.substr(mark.size())] = tensor;
      }
    }
    return tensors;
  }

  [[nodiscard]] ExportedProgram loaded(const std::string& name = "meta") const {
    return load_program(fixture("loading/meta.pt2"),
                        {.name = name, .weights = weights, .allows_unused_weights = allows_unused});
  }

  [[nodiscard]] auto loading() const {
    return [this] { return loaded(); };
  }

  void expect_right(const ExportedProgram& program) const {
    EXPECT_THAT(Tensor(program(ids)[0]), IsClose(results.at("seq2seq.0")));
  }

  TensorMap results = load_tensors(fixture("loading/results.npz"));
  Tensor ids = tensor({1, 5, 0});
  TensorMap weights;
  bool allows_unused = false;
};

TEST_F(GivenWeights, FillAGraphWithoutCopiesAndRestoreItsTies) {
  for (const char* const name : {"meta", "decomposed", "fake", "real"}) {
    SCOPED_TRACE(name);
    const ExportedProgram program = loaded(name);
    expect_right(program);
    const Tensor& table = program.state.at("model.shared.weight");
    EXPECT_TRUE(table.shares_storage(weights["shared.weight"]));
    EXPECT_TRUE(table.requires_grad() && table.is_leaf());
    EXPECT_FALSE(weights["shared.weight"].requires_grad());
    EXPECT_EQ(unflatten(program).parameters().size(), 6);
    save_program(program, path);
    expect_right(load_program(path));
  }
}

TEST_F(GivenWeights, MayHaveAnyOnePrefix) {
  for (const char* const prefix : {"model.", "module.", "state_dict.model."}) {
    weights = checkpoint(prefix);
    expect_right(loaded());
  }
  weights.erase("state_dict.model.frequencies");
  weights["model.frequencies"] = arange(4.0);
  expect_right(loaded());

  allows_unused = true;
  weights = checkpoint("ema.");
  weights.merge(checkpoint("online."));
  EXPECT_THAT(loading(), Fails<IoError>("fit in two ways", "'ema.'", "'online.'"));
}

TEST_F(GivenWeights, ATieNeedsAnyOneOfItsNamesButNoTwoValues) {
  weights["source.weight"] = weights.extract("shared.weight").mapped();
  expect_right(loaded());
  weights["head.decoder.weight"] = weights["source.weight"].clone();
  expect_right(loaded());
  weights["head.decoder.weight"].add_(1);
  EXPECT_THAT(loading(), Fails<IoError>("'head.decoder.weight' and 'source.weight' differ"));
}

TEST_F(GivenWeights, AreConvertedToTheDtypeAndLayoutOfTheExport) {
  weights["mix.weight"] = weights["mix.weight"].t().contiguous().t();
  weights["shared.weight"] = weights["shared.weight"].to(DType::float64);
  const ExportedProgram program = loaded();
  expect_right(program);
  EXPECT_TRUE(program.state.at("model.mix.weight").is_contiguous());
}

TEST_F(GivenWeights, AMissingOneIsNeverMadeUp) {
  weights.erase("frequencies");
  EXPECT_THAT(loading(), Fails<IoError>("no data for 'model.frequencies'", "non-persistent"));
  weights["mixer.weight"] =
      weights.extract("mix.weight").mapped();  // Nor is `spare.weight` taken for it.
  EXPECT_THAT(loading(), Fails<IoError>("lack 'model.mix.weight'", "no place for 'mixer.weight'"));
  weights.clear();
  EXPECT_THAT(loading(), Fails<IoError>("meta device", ".weights = "));
  EXPECT_THAT([&] { return loaded("fake"); }, Fails<IoError>("fake tensors"));
}

TEST_F(GivenWeights, OneThatNothingReadsMayBeMissing) {
  weights.erase("spare.weight");
  const ExportedProgram program = loaded();
  expect_right(program);
  EXPECT_FALSE(program.state.contains("model.spare.weight"));
  EXPECT_FALSE(program.constants.contains("model.original"));
}

TEST_F(GivenWeights, MustFit) {
  weights["mix.bias"] = ones({1, 4});
  EXPECT_THAT(loading(), Fails<IoError>("'mix.bias': it is float32[1, 4]", "with float32[4]"));
  weights["mix.bias"] = ones({4}, DType::int8);
  EXPECT_THAT(loading(), Fails<IoError>("'mix.bias': it is int8[4]"));
  weights["mix.bias"] = Tensor();
  EXPECT_THAT(loading(), Fails<IoError>("'mix.bias'", "with data"));
}

TEST_F(GivenWeights, OneWithoutAPlaceIsAnErrorUnlessAllowed) {
  weights["pooler.weight"] = ones({2});
  EXPECT_THAT(loading(), Fails<IoError>("no place for the weights 'pooler.weight'"));
  allows_unused = true;
  expect_right(loaded());
}

TEST_F(GivenWeights, TakeThePlaceOfAFilesOwn) {
  weights = {{"model.head.bias", results.at("checkpoint.head.bias") + 1}};
  const ExportedProgram first = loaded("real");
  EXPECT_THAT(Tensor(first(ids)[0]), IsClose(results.at("seq2seq.0") + 1));

  weights = first.state;
  for (const auto& [name, tensor] : loaded("real").state) {
    EXPECT_TRUE(tensor.is_same(first.state.at(name))) << name;
  }
}

struct Overlapping : nn::Module<Overlapping> {
  Tensor& whole = add_buffer("whole", zeros({4}));
  Tensor& part = add_buffer("part", whole.slice(0, 0, 2));

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    whole.add_(1);
    return x + part;
  }
};

TEST_F(GivenWeights, CannotPartMemoryThatTheProgramWrites) {
  Overlapping model;
  save_program(export_program(model, {.functional = false}, ones({2})), path);
  EXPECT_THAT([&] { return load_program(path, {.weights = {{"part", ones({2})}}}); },
              Fails<IoError>("'part' shares memory"));
}

TEST_F(GivenWeights, StayApartIfOnlyTheCheckpointTiesThem) {
  nn::Sequential model{nn::Linear(3, 3, {.bias = false}), nn::Linear(3, 3, {.bias = false})};
  save_program(export_program(model, ones({3})), path);
  const Tensor both = eye(3);
  const ExportedProgram program =
      load_program(path, {.weights = {{"0.weight", both}, {"1.weight", both}}});
  EXPECT_FALSE(program.state.at("0.weight").shares_storage(program.state.at("1.weight")));
  EXPECT_THAT(Tensor(program(ones({3}))), HasValues({1.0, 1.0, 1.0}));
  const ProgramOptions foreign{.weights = {{"other", both}}, .allows_unused_weights = true};
  EXPECT_THAT([&] { return load_program(path, foreign); }, Fails<IoError>("none of the weights"));
}

}  // namespace
}  // namespace strata::models
