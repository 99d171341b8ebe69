#include <strata/export/plans.h>
#include <strata/io/tensor_files.h>
#include <strata/nn.h>

#include "export/models.h"
#include "export/program_file.h"

namespace strata::models {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Archives : public ProgramFile {
 protected:
  [[nodiscard]] static ExportedProgram program_in(std::string_view file, const std::string& name) {
    return load_program(fixture(fmt::format("loading/{}.pt2", file)), {.name = name});
  }

  /// Compares the second call, interpreted and planned.
  void expect_recorded(std::string_view file, const std::string& name, std::string_view run,
                       const Tensor& x) const {
    SCOPED_TRACE(name);
    for (const bool is_planned : {false, true}) {
      ExportedProgram program = program_in(file, name);
      if (is_planned) {
        use_plans(program);
      }
      (void)program(x.clone());
      const Values outputs = program(x.clone()).leaves();
      EXPECT_FALSE(results.contains(fmt::format("{}.{}", run, outputs.size())));
      for (size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_THAT(outputs[i].as<Tensor>(), IsClose(results.at(fmt::format("{}.{}", run, i))))
            << i;
      }
    }
  }

  /// The error for the classifier with `target` in the place of its GELU.
  [[nodiscard]] UnsupportedOperatorsError error_with(const std::string& target) const {
    const std::string bytes = edited("models/model.json", "torch.ops.aten.gelu.default", target);
    try {
      (void)load_program(std::as_bytes(std::span(bytes)));
    } catch (const UnsupportedOperatorsError& error) {
      return error;
    }
    return {"it loads", {}};
  }

  TensorMap results = load_tensors(fixture("loading/results.npz"));
  Tensor floats = tensor({{0.5, -2.0}, {3.0, 0.25}, {-1.0, 8.0}});
};

TEST_F(Archives, AProgramIsChosenByName) {
  const std::string file = fixture("loading/meta.pt2");
  EXPECT_THAT(program_names(file), ElementsAre("decomposed", "fake", "meta", "real"));
  EXPECT_THAT(program_names(fixture("classifier.pt2")), ElementsAre("model"));
  expect_recorded("meta", "real", "seq2seq", tensor({1, 5, 0}));
  EXPECT_THAT([&] { return load_program(file); },
              Fails<IoError>("4 programs, 'decomposed', 'fake', 'meta' and 'real'; choose one"));
  EXPECT_THAT([&] { return load_program(fixture("classifier.pt2"), {.name = "encoder"}); },
              Fails<IoError>("no program called 'encoder', only 'model'"));
}

TEST_F(Archives, BitsSizesAndSpectralNormsGivePyTorchsNumbers) {
  for (const char* const name : {"bits", "sizes", "spectral", "old_spectral"}) {
    expect_recorded("calls", name, name, floats);
  }
}

TEST_F(Archives, UnsignedTensorsGivePyTorchsNumbers) {
  const Tensor x = tensor({-99, 0, 7, 80}).to(DType::int32);
  for (const std::string name : {"moves", "casts", "views", "wraps", "written"}) {
    expect_recorded("unsigned", name, name, x);
    expect_recorded("unsigned", name + "_decomposed", name, x);
  }
  expect_recorded("unsigned", "written_view_decomposed", "written_view", x);

  const ExportedProgram program = program_in("unsigned", "views");
  EXPECT_EQ(program.state.at("a").dtype(), DType::int32);
  EXPECT_EQ(program.state.at("b").dtype(), DType::int64);
  save_program(program, path);
  EXPECT_THAT(Tensor(load_program(path)(x)[0]), IsClose(results.at("views.0")));
}

TEST_F(Archives, AnUnsignedCallThatWouldGiveOtherNumbersIsRefused) {
  const auto loading = [](const char* name) {
    return [name] { return program_in("unsigned", name); };
  };
  EXPECT_THAT(loading("wrapped_number"), Fails<IoError>("aten::eq", "uint16", "torch.int64 first"));
  EXPECT_THAT(loading("negation"), Fails<IoError>("aten::neg", "uint16"));
  EXPECT_THAT(loading("to_uint64"), Fails<IoError>("aten::to", "uint64"));
  EXPECT_THAT(loading("uint64_product"), Fails<IoError>("aten::mul", "uint64"));
  EXPECT_THAT(loading("written_view"), Fails<IoError>("is a copy", "run_decompositions()"));
}

TEST_F(Archives, TheAdviceToDecomposeWorks) {
  EXPECT_THAT(
      [] { return program_in("calls", "decomposable"); },
      Fails<UnsupportedOperatorsError>(
          "'aten::chain_matmul' (1 call), 'aten::mm.out' (1 call): call run_decompositions()"));
  expect_recorded("calls", "decomposed", "decomposed", floats);
}

TEST_F(Archives, AMissingOperatorGetsOnlyTheAdviceThatHelps) {
  const UnsupportedOperatorsError custom = error_with("torch.ops.mine.gelu.default");
  EXPECT_THAT(custom.what(), AllOf(HasSubstr("Library or a plugin"), Not(HasSubstr("decomp"))));
  EXPECT_THAT(custom.custom_operators, ElementsAre("mine::gelu"));
  for (const char* const target :
       {"torch.ops.aten._to_sparse.default", "torch.ops.aten._to_sparse.out",
        "torch.ops.prims.add.default", "torch.ops.higher_order.hints_wrapper", "math.gamma"}) {
    const UnsupportedOperatorsError error = error_with(target);
    EXPECT_THAT(error.what(), AllOf(HasSubstr("with other operators"), Not(HasSubstr("decomp")),
                                    Not(HasSubstr("plugin"))));
    EXPECT_THAT(error.custom_operators, IsEmpty());
  }
  EXPECT_THAT(error_with("torch.ops.strata.future.default").what(), HasSubstr("a later one"));
}

TEST_F(Archives, AProgramOutlivesItsBuffer) {
  TensorMap data = load_tensors(fixture("classifier.npz"));
  std::string bytes = contents_of(fixture("classifier.pt2"));
  const auto buffer = std::as_bytes(std::span(bytes));
  EXPECT_THAT(program_names(buffer), ElementsAre("model"));
  EXPECT_THAT([&] { return load_program(buffer, {.memory_map = true}); },
              Fails<ValueError>("needs a file"));
  EXPECT_THAT([&] { return load_program(buffer.first(100)); },
              Fails<IoError>("a buffer of 100 bytes", "truncated"));
  EXPECT_THAT([&] { return load_program(buffer.first(0)); }, Fails<IoError>("empty"));
  const ExportedProgram program = load_program(buffer);
  std::ranges::fill(bytes, 'x');
  EXPECT_THAT(Tensor(program(data["inputs"])), IsClose(data["scores"]));
}

TEST_F(Archives, AMappedProgramMayBeWrittenToAndSavedOverItsFile) {
  nn::Linear layer(64, 64);
  const Tensor x = ones({64});
  save_program(export_program(layer, x), path);
  const std::string before = contents_of(path);
  const ExportedProgram mapped = load_program(path, {.memory_map = true});
  EXPECT_THAT(contents_of("/proc/self/maps"), HasSubstr(path));

  mapped.state.at("bias").detach().add_(1);
  EXPECT_EQ(contents_of(path), before);
  save_program(mapped, path);
  EXPECT_THAT(Tensor(mapped(x)), IsClose(layer(x) + 1));
  EXPECT_THAT(Tensor(load_program(path, {.memory_map = true})(x)), IsClose(layer(x) + 1));
}

TEST_F(Archives, PyTorchsFilesAreMappedWithTheirTies) {
  const std::string file = folder.write("tangle.pt2", contents_of(fixture("tangle.pt2")));
  const ExportedProgram mapped = load_program(file, {.memory_map = true});
  EXPECT_THAT(contents_of("/proc/self/maps"), HasSubstr(file));
  EXPECT_TRUE(mapped.state.at("a.w").is_same(mapped.state.at("b.w")));
  EXPECT_EQ(fingerprint(mapped.state), fingerprint(load_program(file).state));
}

}  // namespace
}  // namespace strata::models
