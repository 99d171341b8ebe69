#include <algorithm>
#include <array>

#include "exhibit.h"

// Mistakes in what surrounds a kernel's loop: its draws, its optional arguments and its rules.
namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Oversight : public Exhibit {
 protected:
  /// The operator reads `is_wrong`.
  void expect_found(const Op& op, const Sample& sample, Check check, const std::string& phrase,
                    const OpcheckOptions& options = {}) {
    is_wrong = false;
    EXPECT_THAT(opcheck(op, sample, options), Passes());
    is_wrong = true;
    const OpcheckReport report = opcheck(op, sample, options);
    EXPECT_THAT(report.failed(), ElementsAre(check)) << to_string(report);
    EXPECT_THAT(report[check].detail, HasSubstr(phrase));
  }

  bool is_wrong = false;
};

TEST_F(Oversight, DrawsWithoutTheTag) {
  const Op op = lib.define("jitter(Tensor x) -> Tensor")
                    .shape(same_as_input)
                    .kernel(Key::cpu, [&](const Tensor& x, Tensor& out) {
                      out.copy_(x + (is_wrong ? rand(x.sym_sizes()) : ones(x.sym_sizes())));
                    });
  expect_found(op, {normal({3, 4})}, Check::schema, "needs .tag(Tag::random)");
}

class RandomOversight : public Oversight {
 protected:
  /// `choose` gives the generator to draw from.
  template <class F>
  Op noise(F choose) {
    return lib.define("noise(Tensor x, Generator generator) -> Tensor")
        .shape(same_as_input)
        .tag(Tag::random)
        .kernel(Key::cpu, [choose](const Tensor& x, const Generator& given, Tensor& out) {
          out.copy_(x + rand(x.sym_sizes(), DType::float32, choose(given)));
        });
  }

  OpcheckOptions of_kernel{
      .checks = {Check::memory, Check::schema, Check::threads, Check::repeatability}};
};

TEST_F(RandomOversight, IgnoresItsGenerator) {
  const Op op =
      noise([&](const Generator& given) { return is_wrong ? default_generator() : given; });
  expect_found(op, {normal({3, 4}), Generator(3)}, Check::schema, "although it is given another",
               of_kernel);
}

TEST_F(RandomOversight, DoesNotMoveItsGeneratorOn) {
  const Op op = noise([&](const Generator& given) {
    const Generator copy(0);
    copy.set_state(given.state());
    return is_wrong ? copy : given;
  });
  expect_found(op, {normal({3, 4}), Generator(3)}, Check::repeatability, "does not move it on",
               of_kernel);
}

TEST_F(Oversight, UsesAnAbsentTensor) {
  const Op op = lib.define("shift(Tensor x, Tensor? bias) -> Tensor")
                    .shape(same_as_input)
                    .kernel(Key::cpu, [&](const Tensor& x, const Tensor& bias, Tensor& out) {
                      const float* const first =
                          bias.defined() && bias.numel() > 0 ? bias.data<const float>() : nullptr;
                      out.copy_(x + (first != nullptr || (is_wrong && x.numel() > 0) ? *first : 0));
                    });
  expect_found(op, {normal({3, 4}), normal({1})}, Check::memory, "null pointer");
}

TEST_F(Oversight, LosesTheTailOfAnUpdateInPlace) {
  const Op op = lib.define("halve_(Tensor(a!) x) -> ()").kernel(Key::cpu, [&](const Tensor& x) {
    narrow(x, -1, 0, is_wrong ? x.size(-1) / 8 * 8 : x.size(-1)).mul_(0.5);
  });
  expect_found(op, {normal({3, 16})}, Check::memory, "element 16 was never written");
}

TEST_F(Oversight, AnUpdateOfTheFirstColumnsAloneIsNoLostTail) {
  const Op op =
      lib.define("halve_first_(Tensor(a!) x) -> ()").kernel(Key::cpu, [](const Tensor& x) {
        slice(x, -1, 0, 16).mul_(0.5);
      });
  EXPECT_THAT(opcheck(op, normal({3, 16})), Passes());
}

TEST_F(Oversight, BackwardIgnoresTheStridesOfTheIncomingGradient) {
  const Op backward = lib.define("twice_backward(Tensor grad) -> Tensor")
                          .shape(same_as_input)
                          .kernel(Key::cpu, [&](const Tensor& grad, Tensor& out) {
                            const Tensor dense = is_wrong && grad.spec().is_dense()
                                                     ? as_strided(grad, {grad.numel()}, {1})
                                                     : grad.reshape({-1});
                            out.view({-1}).copy_(dense * 2);
                          });
  const Op op = lib.define("twice(Tensor x) -> Tensor")
                    .shape(same_as_input)
                    .kernel(Key::cpu, [](const Tensor& x, Tensor& out) { out.copy_(x * 2); })
                    .vjp([=](const Tensor& grad) { return backward.call({grad})[0].as<Tensor>(); });
  expect_found(op, {normal({3, 4})}, Check::gradient, "an incoming gradient that is transposed");
}

TEST_F(Oversight, TheGradientLeavesEpsilonOut) {
  const Op op =
      lib.define("length(Tensor x) -> Tensor")
          .shape(same_as_input)
          .kernel(Key::cpu, [](const Tensor& x, Tensor& out) { out.copy_(sqrt((x * x) + 1e-6)); })
          .vjp([&](const Tensor& grad, const Tensor& x) {
            return grad * x / sqrt((x * x) + (is_wrong ? 0 : 1e-6));
          });
  expect_found(op, {tensor({1.0, -2.0, 1.5})}, Check::gradient, "finite differences give");
}

TEST_F(Oversight, AQuantizerCutsOffInBFloat16) {
  const auto scaled = [](const Tensor& x) { return clamp(x.to(DType::float32) * 30, -127, 127); };
  const Op op = lib.define("quantize(Tensor x) -> Tensor").kernel(Key::cpu, [&](const Tensor& x) {
    return (is_wrong ? scaled(x) : round(scaled(x))).to(DType::int8);
  });
  expect_found(op, {normal({4, 8}).to(DType::bfloat16)}, Check::values, "against the reference",
               {.reference = [&](const Tensor& x) { return round(scaled(x)).to(DType::int8); }});
}

TEST_F(Oversight, CountingAndRoundingInHalfPrecisionAreNoFaults) {
  const Op count = lib.define("count(Tensor x) -> int").kernel(Key::cpu, [](const Tensor& x) {
    return sum(x > 1.2).item<int64_t>();
  });
  const Op steps = lib.define("steps(Tensor x) -> Tensor").kernel(Key::cpu, [](const Tensor& x) {
    return round(x / (amax(abs(x), {-1}, true) / 127));
  });
  for (const Op& op : {count, steps}) {
    for (const DType dtype : {DType::bfloat16, DType::float16}) {
      EXPECT_THAT(opcheck(op, Sample{normal({4, 19}, dtype)}, {.checks = {Check::values}}),
                  Passes());
    }
  }
}

TEST_F(Oversight, TheLongestSequenceStaysWithinItsBound) {
  const auto kernel = [](const Tensor& x, const Tensor& offsets, int64_t max_length, Tensor& out) {
    const std::vector<int64_t> starts = offsets.to_vector<int64_t>();
    const Tensor scratch = empty({max_length}, x.dtype());
    for (size_t i = 0; i + 1 < starts.size(); ++i) {
      std::fill_n(scratch.data<float>(), starts[i + 1] - starts[i], 0.0F);
    }
    out.copy_(x);
  };
  const Op op = lib.define("pack(Tensor x, Tensor offsets, int max_length) -> Tensor")
                    .shape(same_as_input)
                    .kernel(Key::cpu, kernel);
  EXPECT_THAT(
      opcheck(op, Sample{normal({7, 8}), tensor({0, 2, 3, 7}), 4}, {.checks = {Check::memory}}),
      Passes());
}

[[gnu::noinline]] void fill_through(float* buffer, int64_t count) {
  std::fill_n(buffer, count, 1.5F);
}

TEST_F(Oversight, OverrunsABufferOnTheStack) {
  const Op op =
      lib.define("staged(Tensor x) -> Tensor")
          .shape(same_as_input)
          .kernel(Key::cpu, [&](const Tensor& x, Tensor& out) {
            std::array<float, 4096> stage{};
            fill_through(stage.data(),
                         is_wrong ? x.numel() : std::min<int64_t>(x.numel(), stage.size()));
            out.copy_(x);
          });
  expect_found(op, {normal({3, 4})}, Check::memory, "it crashed");
}

}  // namespace
}  // namespace strata
