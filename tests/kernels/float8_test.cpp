#include <strata/io.h>
#include <strata/runtime.h>

#include <cmath>

#include "scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

constexpr DType e4m3 = DType::float8_e4m3fn;

/// Every code but that of a NaN, which some paths may give another sign.
Tensor all_float8_codes(DType dtype) {
  const Tensor codes = arange(256).to(DType::uint8);
  return where(isnan(codes.view(dtype).to(DType::float32)), 1, codes).view(dtype).view({16, 16});
}

TEST(Float8, IsReadAndPrintedAsNumbers) {
  const Tensor x = tensor({0.3, -1.5, 1000.0}, e4m3);
  EXPECT_EQ(x.to_vector<double>(), (std::vector{0.3125, -1.5, 448.0}));
  EXPECT_EQ(x[1].item<double>(), -1.5);
  EXPECT_EQ(to_string(x), "tensor([  0.3125,  -1.5000, 448.0000], float8_e4m3fn[3])");
  EXPECT_THAT(x.view(DType::uint8), HasValues({0x2A, 0xBC, 0x7E}));
  EXPECT_NE(describe_difference(x, tensor({0.25, -1.5, 448.0}, e4m3)), std::nullopt);
  EXPECT_EQ(parse_dtype("float8_e5m2fnuz"), DType::float8_e5m2fnuz);
}

TEST(Float8, ConvertsToAndFromEveryDTypeByWayOfFloat32) {
  const Tensor x = (arange(600).view({20, 30}) % 17).t();
  for (const DType narrow : storage_dtypes) {
    for (const DType dtype : all_dtypes) {
      const Tensor codes = x.to(dtype).to(narrow);
      EXPECT_THAT(codes, IsClose(x.to(dtype).to(DType::float32).to(narrow)));
      EXPECT_THAT(codes.to(dtype), IsClose(codes.to(DType::float32).to(dtype)));
    }
  }
  EXPECT_THAT(tensor({0.3, 448.0}, e4m3).to(DType::float8_e5m2), HasValues({0.3125, 448.0}));
}

TEST(Float8, IsFilledWithWhatItHasRoomFor) {
  EXPECT_THAT(zeros({2}, e4m3), HasValues({0.0, 0.0}));
  EXPECT_THAT(full({2}, 0.3, e4m3), HasValues({0.3125, 0.3125}));
  EXPECT_THAT(full({1}, INFINITY, DType::float8_e5m2), HasValues({INFINITY}));
  EXPECT_THAT([] { return full({2}, 449, e4m3); }, Fails<ValueError>("449", "no room"));
  EXPECT_THAT([] { return full({2}, INFINITY, e4m3); }, Fails<ValueError>("no room"));
}

TEST(Float8, ArithmeticSaysToConvertEvenOnFakes) {
  const auto check = [](const Tensor& x) {
    const auto says_so = Fails<TypeError>("float8_e4m3fn", "to(DType::float32)");
    EXPECT_THAT([&] { return x + x; }, says_so);
    EXPECT_THAT([&] { return x * 2; }, says_so);
    EXPECT_THAT([&] { return exp(x); }, says_so);
    EXPECT_THAT([&] { return sum(x); }, says_so);
    EXPECT_THAT([&] { return mm(x, x); }, says_so);
    EXPECT_THAT([&] { return cat({x, x.to(DType::float32)}); }, says_so);
  };
  check(ones({2, 2}, e4m3));
  FakeMode fakes;
  const ModeScope scope(fakes);
  check(ones({2, 2}, e4m3));
}

TEST(Float8, MovesAlikeEagerBatchedAndCompiled) {
  const CleanStateScope clean;
  for (const DType dtype : storage_dtypes) {
    const auto shuffle = [](const Tensor& x) {
      const Tensor rows = cat({x.t(), full({1, 16}, 0.3, x.dtype()), zeros_like(x)});
      const Tensor padded = constant_pad_nd(rows, {1, 0}, 2);
      padded[3].copy_(padded[5]);
      return embedding(padded, tensor({3, 16, 0, 20})).to(DType::float32);
    };
    const Tensor x = all_float8_codes(dtype);
    const Tensor wanted = shuffle(x.to(DType::float32)).to(dtype).to(DType::float32);
    EXPECT_THAT(shuffle(x), IsClose(wanted, Tolerance()));
    EXPECT_THAT(vmap(shuffle)(stack({x, x}))[1], IsClose(wanted, Tolerance()));
    const auto compiled = compile(shuffle);
    EXPECT_THAT(compiled(x), IsClose(wanted, Tolerance()));
    EXPECT_EQ(plan_report(compiled).planned_runs, 1) << plan_report(compiled).why_interpreted;
  }
}

TEST(Float8, RoundsGradientsAsPyTorchDoes) {
  const CleanStateScope clean;
  const Tensor factors = tensor({0.3F, 1e-4F, 1e4F});
  const auto loss = [&](const Tensor& x) {
    return sum((x * 1).to(e4m3).view({1, 3}).to(DType::float32) * factors);
  };
  const auto rounded = HasValues({0.3125, 0.0, 448.0});
  EXPECT_THAT(grad(loss)(ones({3})), rounded);
  for (const bool is_compiled : {false, true}) {
    const Tensor x = ones({3}).requires_grad_();
    (is_compiled ? compile(loss)(x) : loss(x)).backward();
    EXPECT_THAT(x.grad(), rounded);
  }
  const auto through = [](const Tensor& x) { return x.to(e4m3).to(DType::float32); };
  EXPECT_THAT(std::get<1>(jvp(through, std::tuple(ones({3})), std::tuple(factors))), rounded);
}

TEST(Float8, SurvivesFilesDLPackAndRecordedCalls) {
  const ScratchFolder folder;
  for (const DType dtype : storage_dtypes) {
    const Tensor x = all_float8_codes(dtype).t();
    save_safetensors(folder.path() + "/x", {{"x", x}});
    EXPECT_THAT(load_safetensors(folder.path() + "/x").at("x"), IsClose(x));
    EXPECT_THAT(from_dlpack(to_dlpack(x)), IsClose(x));
    RecordedCall call;
    call.op = "aten::clone";
    call.args = {x};
    EXPECT_THAT(RecordedCall::parse(call.to_json()).args[0].as<Tensor>().view(DType::uint8),
                IsClose(x.view(DType::uint8)));
    EXPECT_THAT([&] { save_npy(folder.path() + "/x", x); }, Fails<IoError>("NumPy has no float8"));
  }
}

}  // namespace
}  // namespace strata
