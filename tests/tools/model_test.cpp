#include <strata/export/pt2.h>
#include <strata/io/tensor_files.h>

#include <filesystem>
#include <fstream>

#include "export/models.h"
#include "scratch_folder.h"
#include "tools/run_command.h"

namespace strata::tools {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::string archive(std::string_view name) {
  return fmt::format(STRATA_TEST_DATA "/loading/{}", name);
}

struct Model : nn::Module<Model> {
  explicit Model(const std::string& child_name)
      : counting(add_module(child_name, models::Counting())) {}

  models::Counting& counting;
  Tensor& matrix = add_parameter("matrix", eye(2));
  Tensor& twin = add_parameter("twin", matrix);
  Tensor& unused = add_parameter("unused", ones({3}));

  [[nodiscard]] std::pair<Tensor, SymInt> forward(const Tensor& x, double scale,
                                                  const Tensor& shift) const {
    return {mm(counting(x), twin) * scale + shift, x.sym_size(0)};
  }
};

class ModelCommand : public ::testing::Test {
 protected:
  ModelCommand() {
    save("c");
    save_tensors(inputs, {{"0", tensor({{1.0, 2.0}})}, {"1", tensor(100.0)}});
  }

  void save(const std::string& child_name) const {
    Model model(child_name);
    const Tensor x = ones({4, 2});
    save_program(export_program(model, {.dynamic = {{x, 0, {"batch", {1, 8}}}}}, x, 10.0, ones({})),
                 file);
  }

  TensorMap outputs_with(std::vector<std::string> words) {
    words.insert(words.begin(), {"run", file, "--output", path("out.safetensors")});
    const CommandOutcome outcome = run(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return load_tensors(path("out.safetensors"));
  }

  [[nodiscard]] std::string path(const std::string& name) const {
    return folder.path() + '/' + name;
  }

  ScratchFolder folder;
  std::string file = path("model.pt2");
  std::string inputs = path("in.safetensors");
};

TEST_F(ModelCommand, RunWritesTheOutputsOfTheLastCall) {
  TensorMap outputs = outputs_with({"--inputs", inputs});
  EXPECT_THAT(outputs["0"], IsClose(tensor({{130.0, 150.0}})));
  EXPECT_THAT(outputs["1"], IsClose(full({}, 1, DType::int64)));
  EXPECT_THAT(outputs_with({"--inputs", inputs, "--calls", "3", "--unflatten", "--under",
                            "schema-check"})["0"],
              IsClose(tensor({{150.0, 170.0}})));
  EXPECT_THAT(run({"run", file, "--inputs", inputs}).out, HasSubstr("130., 150."));
}

TEST_F(ModelCommand, RunTakesInputsByNameOrByEitherNumbering) {
  const Tensor x = tensor({{1.0, 2.0}});
  const Tensor expected = tensor({{30.0, 50.0}});
  for (const char* const last : {"1", "2", "args_2", "arr_1"}) {
    save_tensors(path("in.npz"), {{"args_0", x}, {last, zeros({})}});
    EXPECT_THAT(outputs_with({"--inputs", path("in.npz")})["0"], IsClose(expected)) << last;
  }
  save_tensors(path("x.npy"), {{"0", x}});
  save_tensors(path("y.npy"), {{"0", zeros({})}});
  EXPECT_THAT(outputs_with({"--inputs", path("x.npy"), "--inputs", path("y.npy")})["0"],
              IsClose(expected));
}

TEST_F(ModelCommand, RunWritesTheGradientsOfTheFirstCall) {
  (void)outputs_with({"--inputs", inputs, "--calls", "2", "--grads", path("g.safetensors")});
  TensorMap grads = load_tensors(path("g.safetensors"));
  EXPECT_THAT(grads["c.w"], HasValues({20 * (130 + 2 * 150)}));
  EXPECT_THAT(grads["matrix"], IsClose(tensor({{7800.0, 9000.0}, {13000.0, 15000.0}})));
  EXPECT_THAT(grads["twin"], IsClose(grads["matrix"]));
  EXPECT_THAT(grads["unused"], HasValues({0, 0, 0}));
}

TEST_F(ModelCommand, RunProfilesWithoutInputs) {
  EXPECT_THAT(run({"run", file, "--profile"}).out, HasSubstr("aten::mm"));
}

TEST_F(ModelCommand, RunSaysWhatIsWrongWithTheInputs) {
  const auto error_for = [&](const TensorMap& tensors) {
    save_tensors(inputs, tensors);
    const CommandOutcome outcome =
        run({"run", file, "--inputs", inputs, "--output", path("no.npz")});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_FALSE(std::filesystem::exists(path("no.npz")));
    return outcome.err;
  };
  EXPECT_THAT(error_for({{"0", ones({1, 2})}, {"mask", ones({})}}),
              AllOf(HasSubstr(R"(given for "args_2")"), HasSubstr(R"("mask" is left over)"),
                    HasSubstr("float32[batch, 2]")));
  EXPECT_THAT(error_for({{"0", ones({9, 2})}, {"1", ones({})}}), HasSubstr("batch is 9"));
  EXPECT_THAT(run({"run", inputs}).err, HasSubstr("safetensors"));
  EXPECT_EQ(run({"run", file, "--calls", "0"}).status, 2);
}

TEST_F(ModelCommand, InspectShowsInputsModulesAndCosts) {
  const CommandOutcome outcome = run({"inspect", file, "--graph"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("0  args_0  float32[batch, 2]"), HasSubstr("batch  [1, 8]"),
                    ContainsRegex("c +Counting +1 +w\\[1\\]"), HasSubstr("8 parameters"),
                    ContainsRegex("FLOPs +32\n"), ContainsRegex("peak memory +[0-9]+ B"),
                    HasSubstr("Writes to\n  c.n"), HasSubstr("aten::mm(")));
}

TEST_F(ModelCommand, InspectListsOperatorsThatAreNotDefined) {
  {
    Library lib("gone");
    const auto define = [&](const char* schema) {
      return lib.define<Tensor(const Tensor&)>(schema).shape(same_as_input);
    };
    const auto first = define("first(Tensor x) -> Tensor");
    const auto second = define("second(Tensor x) -> Tensor");
    models::Custom model([&](models::Custom&, const Tensor& x) { return second(first(x)); });
    save_program(export_program(model, ones({2})), file);
  }
  const CommandOutcome outcome = run({"inspect", file});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("gone::first"), HasSubstr("gone::second"), HasSubstr("--load LIB")));
}

TEST_F(ModelCommand, OnlyACustomOperatorGetsTheHintToLoadALibrary) {
  EXPECT_THAT(run({"inspect", archive("calls.pt2"), "--program", "decomposable"}).err,
              AllOf(HasSubstr("run_decompositions()"), Not(HasSubstr("--load"))));
}

TEST_F(ModelCommand, RunMapsTheFileThatItMayWriteTo) {
  EXPECT_THAT(outputs_with({"--inputs", inputs, "--map", "--calls", "3"})["0"],
              IsClose(tensor({{150.0, 170.0}})));
  EXPECT_THAT(outputs_with({"--inputs", inputs, "--map"})["0"], IsClose(tensor({{130.0, 150.0}})));
}

TEST_F(ModelCommand, AProgramIsChosenByNameAndGivenCheckpoints) {
  file = archive("meta.pt2");
  const TensorMap recorded = load_tensors(archive("results.npz"));
  const std::string buffers = path("buffers.safetensors");
  save_tensors(buffers, {{"checkpoint.frequencies", arange(4.0)}});
  save_tensors(inputs, {{"0", tensor({1, 5, 0})}});
  EXPECT_THAT(run({"inspect", file}).err,
              AllOf(HasSubstr("'meta' and 'real'"), HasSubstr("--program")));
  EXPECT_THAT(run({"inspect", file, "--program", "meta"}).out, ContainsRegex("FLOPs +240\n"));
  EXPECT_THAT(run({"run", file, "--program", "meta"}).err, HasSubstr("--checkpoint"));
  EXPECT_THAT(
      outputs_with({"--inputs", inputs, "--program", "meta", "--checkpoint", archive("results.npz"),
                    "--checkpoint", buffers, "--allow-unused"})["0"],
      IsClose(recorded.at("seq2seq.0")));
  EXPECT_THAT(run({"run", file, "--checkpoint", buffers, "--checkpoint", buffers}).err,
              HasSubstr("so does an earlier one"));
}

TEST_F(ModelCommand, NamesFromTheFileStayText) {
  save("<b>\x1b[2J&");
  const CommandOutcome outcome = run({"inspect", file, "--graph", "--svg", path("graph.svg")});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("<b>\\x1b[2J&"), Not(HasSubstr("\x1b"))));
  std::ifstream svg(path("graph.svg"));
  EXPECT_THAT(
      std::string(std::istreambuf_iterator<char>(svg), {}),
      AllOf(HasSubstr("&#60;b&#62;\\x1b[2J&#38;"), Not(HasSubstr("<b>")), HasSubstr(">mm<")));
}

}  // namespace
}  // namespace strata::tools
