#include <strata/export.h>
#include <strata/io.h>
#include <strata/kernels/quantized_matmul.h>
#include <strata/runtime.h>
#include <strata/testing/replay.h>

#include "scratch_folder.h"
#include "support.h"

// PyTorch made these files: see data/quantized/README.md.
namespace strata {
namespace {

std::string quantized_file(std::string_view name) {
  return fmt::format(STRATA_TEST_DATA "/quantized/{}", name);
}

void expect_pytorchs_result(const ExportedProgram& program, std::string_view name) {
  const TensorMap saved = load_safetensors(quantized_file(fmt::format("{}.safetensors", name)));
  EXPECT_THAT(Tensor(program(saved.at("x"))), IsClose(saved.at("y"), Tolerance{1e-5, 1e-5}));
}

TEST(QuantizedFiles, OperatorsGivePyTorchsVeryNumbersUnderEveryMode) {
  RecordedCallReader calls(quantized_file("calls.jsonl"));
  int count = 0;
  while (const std::optional<RecordedCall> call = calls.next()) {
    for (const ReplayMode mode : all_replay_modes) {
      EXPECT_THAT(replay_call(*call, mode).mismatches, ::testing::IsEmpty())
          << call->op << " at " << calls.location() << " under " << to_string(mode);
    }
    ++count;
  }
  EXPECT_GT(count, 80);
}

TEST(QuantizedFiles, Float8CastsGivePyTorchsVeryBits) {
  const TensorMap saved = load_torch_weights(quantized_file("float8.pt"));
  const Tensor lows = tensor({0, 1, (1 << 19) - 1, 1 << 19, (1 << 19) + 1}).unsqueeze(1);
  const Tensor floats = (arange(4096) * (1 << 20) + lows).to(DType::int32).view(DType::float32);
  for (const DType dtype : storage_dtypes) {
    const auto part = [&](std::string_view name) {
      return saved.at(fmt::format("{}.{}", dtype, name));
    };
    SCOPED_TRACE(to_string(dtype));
    EXPECT_EQ(part("codes").dtype(), dtype);
    EXPECT_THAT(part("codes").to(DType::float32).view(DType::int32),
                IsClose(part("numbers").view(DType::int32)));
    EXPECT_THAT(floats.to(dtype).view(DType::uint8), IsClose(part("rounded").view(DType::uint8)));
  }
  const TensorMap named = load_safetensors(quantized_file("float8.safetensors"));
  EXPECT_EQ(named.size(), 3);
  for (const auto& [name, codes] : named) {
    EXPECT_THAT(codes, IsClose(saved.at(name)));
  }
}

TEST(QuantizedFiles, AnExportRunsOnIntegerProductsAndIsSavedAgain) {
  const CleanStateScope clean;
  const ScratchFolder folder;
  save_program(load_program(quantized_file("mixed.pt2")), folder.path() + "/again.pt2");
  ExportedProgram program = load_program(folder.path() + "/again.pt2");
  EXPECT_EQ(program.state.at("narrow").dtype(), DType::float8_e4m3fn);
  expect_pytorchs_result(program, "mixed");
  use_plans(program);
  expect_pytorchs_result(program, "mixed");
  EXPECT_THAT(plan_report(program.graph).steps, ::testing::Contains("_int_mm").Times(2));
  EXPECT_THAT(plan_report(program.graph).boxed, ::testing::IsEmpty());
}

TEST(QuantizedFiles, Int4WeightsOfAnyProcessorRunInTheirLayout) {
  const Int4Layout before = int4_layout();
  for (const auto& [layout, name] : {std::pair(Int4Layout::portable, "int4_default"),
                                     {Int4Layout::avx2, "int4_avx2"},
                                     {Int4Layout::avx512, "int4_avx512"}}) {
    const std::string path = quantized_file(fmt::format("{}.pt2", name));
    set_int4_layout(layout);
    expect_pytorchs_result(load_program(path), name);
    set_int4_layout(layout == Int4Layout::avx512 ? Int4Layout::avx2 : Int4Layout::avx512);
    EXPECT_THAT([&] { return load_program(path); }, Fails<IoError>("'packed'", "set_int4_layout"));
  }
  set_int4_layout(before);
}

}  // namespace
}  // namespace strata
