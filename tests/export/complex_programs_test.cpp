#include <strata/export/plans.h>
#include <strata/export/rewrite.h>
#include <strata/kernels/low_level.h>
#include <strata/strata.h>

#include "export/models.h"
#include "export/program_file.h"

// Complex numbers and effects, in programs and in their files.
namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// Goes to complex numbers and back, as a rotary embedding does.
struct Spinner : nn::Module<Spinner> {
  [[nodiscard]] Tensor forward(const Tensor& x) const {
    const Tensor z = view_as_complex(x * scale) * Scalar(std::complex(0.5, -1.0));
    const Tensor picked = cond(sum(x) > 0, [&] { return z * turn; }, [&] { return z + turn; });
    return view_as_real(conj(picked) + polar(x.select(-1, 0), x.select(-1, 1)));
  }

  Tensor& scale = add_parameter("scale", tensor({0.5, 2.0}));
  Tensor& turn = add_parameter(
      "turn", tensor({std::complex(0.0, 1.0), std::complex(0.5, 0.25), std::complex(-1.0, 2.0)}));
};

class ComplexPrograms : public models::ProgramFile {
 protected:
  [[nodiscard]] ExportedProgram reloaded(const ExportedProgram& program) const {
    save_program(program, path);
    return load_program(path);
  }

  static ExportedProgram decomposed(ExportedProgram program) {
    run_decompositions(program);
    return program;
  }

  template <class F>
  static std::string printed_by(const F& run) {
    ::testing::internal::CaptureStdout();
    run();
    return ::testing::internal::GetCapturedStdout();
  }

  Tensor x = tensor({{1.0, 2.0}, {-0.5, 0.25}, {3.0, -1.0}});
};

TEST_F(ComplexPrograms, RunAsInPyTorch) {
  const TensorMap expected = load_npz(fixture("waves.npz"));
  for (const char* const name : {"waves.pt2", "waves_decomposed.pt2"}) {
    SCOPED_TRACE(name);
    const ExportedProgram program = reloaded(load_program(fixture(name)));
    for (const ValueTree& results :
         {program(expected.at("x")), unflatten(program)(expected.at("x"))}) {
      for (size_t i = 0; i < 4; ++i) {
        EXPECT_THAT(Tensor(results[i]), IsClose(expected.at(fmt::format("arr_{}", i)))) << i;
      }
    }
    sum(square(Tensor(program(expected.at("x"))[0]))).backward();
    EXPECT_THAT(program.state.at("w").grad(),
                IsClose(expected.at("gradient"), Tolerance{1e-5, 1e-5}));
  }
}

TEST_F(ComplexPrograms, AreExportedSavedDecomposedAndPlanned) {
  Spinner model;
  ExportedProgram program = reloaded(export_program(model, x));
  // PyTorch could not view a conjugate that it has put off.
  EXPECT_THAT(contents_of(path), Not(HasSubstr("aten.conj.default")));
  EXPECT_THAT(Tensor(program(x)), IsClose(model(x)));
  EXPECT_THAT(Tensor(unflatten(program)(-x)), IsClose(model(-x)));
  EXPECT_THAT(Tensor(reloaded(decomposed(program.clone()))(x)), IsClose(model(x)));
  use_plans(program);
  const NoGradScope no_grad;
  EXPECT_THAT(Tensor(program(x)), IsClose(model(x)));
}

TEST_F(ComplexPrograms, KeepTheirImaginaryPartsWhenConverted) {
  Spinner model;
  ExportedProgram program = reloaded(export_program(model, x));
  {
    Autocast autocast(DType::bfloat16);
    const ModeScope scope(autocast);
    EXPECT_THAT(Tensor(program(x)), IsClose(model(x)));
  }
  GraphModule tree = unflatten(program.clone());
  model.to(DType::float64);
  program.to(DType::float64);
  tree.to(DType::float64);
  const Tensor fine = x.to(DType::float64) / 3;
  EXPECT_THAT(Tensor(program(fine)), IsClose(model(fine), Tolerance{1e-13, 1e-13}));
  EXPECT_THAT(Tensor(tree(fine)), IsClose(model(fine), Tolerance{1e-13, 1e-13}));
}

struct Doubler : nn::Module<Doubler> {
  [[nodiscard]] static Tensor forward(const Tensor& z) { return imag(z.mul_(2)); }
};

TEST_F(ComplexPrograms, ReturnViewsOfAnArgumentAtAnyOffset) {
  Doubler model;
  const ExportedProgram program = export_program(model, ones({2}, DType::complex64));
  const Tensor all = ones({3}, DType::complex64);
  Tensor(program(all.narrow(0, 1, 2))).fill_(7);
  EXPECT_THAT(view_as_real(all), HasValues({{1.0, 0.0}, {2.0, 7.0}, {2.0, 7.0}}));
}

struct BitReader : nn::Module<BitReader> {
  [[nodiscard]] static std::pair<Tensor, Tensor> forward(const Tensor& x, const Tensor& bits) {
    return {reinterpret(complex(x, 2 * x), x.dtype()), bits.view(DType::float32) * 1};
  }
};

TEST_F(ComplexPrograms, ConversionLeavesTheMeaningOfBitsAlone) {
  const Tensor bits = tensor({1.5, -2.0}).view(DType::int32);
  BitReader model;
  const ExportedProgram exported = export_program(model, x, bits);
  for (const bool is_saved : {false, true}) {
    ExportedProgram program = is_saved ? reloaded(exported) : exported.clone();
    program.to(DType::float64);
    const Tensor fine = x.to(DType::float64) / 3;
    const ValueTree results = program(fine, bits);
    EXPECT_THAT(Tensor(results[0]), IsClose(BitReader::forward(fine, bits).first));
    EXPECT_THAT(Tensor(results[1]), HasValues({1.5, -2.0}));
  }
  EXPECT_THAT(contents_of(path), Not(HasSubstr("torch.ops.strata")));
}

TEST_F(ComplexPrograms, ACheckpointHoldsComplex128) {
  nn::AnyModule model;
  const Tensor saved = randn({3, 2}, DType::complex128);
  const Tensor& weight = model.add_parameter("weight", saved.clone());
  const nn::Checkpoint checkpoint{{"model", model}};
  checkpoint.save(path);
  weight.detach().zero_();
  checkpoint.load(path);
  EXPECT_THAT(weight, IsClose(saved, Tolerance{0, 0}));
}

TEST_F(ComplexPrograms, APatternTellsComplexNumbersFromRealOnes) {
  const Scalar turn = std::complex(2.0, 1.0);
  models::Custom model(
      [&](models::Custom&, const Tensor& z) { return exp(z * turn) + exp(z * 2.0); });
  const Tensor z = view_as_complex(x);
  ExportedProgram program = export_program(model, z);
  (void)replace_pattern(
      program, [](const Tensor& v, double factor) { return exp(v * factor); },
      [](const Tensor& v, double factor) { return expm1(v * factor) + 1; });
  EXPECT_EQ(std::ranges::count(models::steps_of(program.graph), "aten::expm1"), 1);
  EXPECT_THAT(Tensor(program(z)), IsClose(Tensor(model(z)), Tolerance{1e-5, 1e-5}));
}

TEST_F(ComplexPrograms, RefuseWhatStrataWouldRunDifferently) {
  expect_refusal(contents_of(fixture("conjugate_written.pt2")), "shares with its conjugate");
  expect_refusal(
      edited("models/model.json", R"("dtype": 10)", R"("dtype": 9)", fixture("waves.pt2")),
      "complex32");
}

TEST_F(ComplexPrograms, EffectsLoadAsPlainCallsThatRunInOrder) {
  ExportedProgram program;
  EXPECT_EQ(printed_by([&] { program = load_program(fixture("effects.pt2")); }), "");
  EXPECT_EQ(program.signature.inputs.size(), 1);
  EXPECT_THAT(to_string(program), Not(HasSubstr("zeros")));
  GraphModule tree = unflatten(program.clone());
  const std::array programs = {program.clone(), reloaded(program), decomposed(program.clone()),
                               export_program(tree, ones({2}))};
  use_plans(program);
  const NoGradScope no_grad;
  const auto expect_effects = [](const ExportedProgram& each) {
    Tensor result;
    EXPECT_EQ(printed_by([&] { result = Tensor(each(ones({2}))); }),
              "first\ninside\ninside\nlast\n");
    EXPECT_THAT(result, HasValues({3, 3}));
  };
  std::ranges::for_each(programs, expect_effects);
  expect_effects(program);
  expect_effects(program);  // From the plan that the first call made.
}

TEST_F(ComplexPrograms, AnEffectMayTakeKeywordsAndGiveResults) {
  EXPECT_THAT([] { return load_program(fixture("custom_effects.pt2")); },
              Fails<UnsupportedOperatorsError>("logged::step"));
  Library lib("logged");
  std::vector<int64_t> steps;
  lib.define("step(Tensor x, *, int by=1) -> (Tensor, Tensor)")
      .composite([&](const Tensor& start, int64_t by) {
        steps.push_back(by);
        return std::tuple(start - by, start + by);
      })
      .tag(Tag::effectful);
  EXPECT_THAT(Tensor(load_program(fixture("custom_effects.pt2"))(ones({2}))), HasValues({4, 4}));
  EXPECT_THAT(steps, ::testing::ElementsAre(1, 3));
}

TEST_F(ComplexPrograms, PrintedTextCannotSteerTheTerminal) {
  EXPECT_EQ(printed_by([] { low_level::print("a\x1b[2J\tb"); }), "a?[2J\tb\n");
}

}  // namespace
}  // namespace strata
