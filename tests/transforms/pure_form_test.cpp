#include <strata/strata.h>

#include <functional>

#include "support.h"

// Pure forms that would not give what the kernel does, if they ran beside it or in its place.
namespace strata {
namespace {

struct PureFormModel : nn::Module<PureFormModel> {
  explicit PureFormModel(std::function<Tensor(const Tensor&)> f) : body(std::move(f)) {}
  [[nodiscard]] Tensor forward(const Tensor& x) const { return body(x); }

  std::function<Tensor(const Tensor&)> body;
};

enum class Tagged : uint8_t { writer, form, both };

/// `total += dropout(x)`. For an `x` of ones, the gradient of what it adds is what it adds.
class DrawingForm : public ::testing::TestWithParam<Tagged> {
 protected:
  DrawingForm() {
    const auto pure = lib.define("drop_add(Tensor total, Tensor x) -> Tensor")
                          .composite([](const Tensor& total, const Tensor& x) {
                            return total + dropout(x, 0.5, true);
                          });
    drop_add.writes_result_of(pure);
    if (GetParam() == Tagged::writer || GetParam() == Tagged::both) {
      drop_add.tag(Tag::random);
    }
    if (GetParam() == Tagged::form || GetParam() == Tagged::both) {
      pure.tag(Tag::random);
    }
    manual_seed(1);
    expected = dropout(ones({64}), 0.5, true);
    after_one_call = default_generator().state();
    manual_seed(1);
  }

  static void drop_add_cpu(const Tensor& total, const Tensor& x) {
    total.add_(dropout(x, 0.5, true));
  }
  [[nodiscard]] Tensor dropped(const Tensor& x) const {
    Tensor total = zeros_like(x);
    drop_add(total, x);
    return total;
  }
  [[nodiscard]] Tensor value_and_gradient(const Tensor& x) const {
    const Tensor leaf = detach(x).requires_grad_();
    const Tensor y = dropped(leaf);
    return stack({detach(y), gradients(sum(y), {leaf})[0]});
  }

  Library lib{"demo"};
  OpBuilder<TypedOp<void(const Tensor&, const Tensor&)>> drop_add = define_op(
      lib, {.name = "drop_add_", .arguments = {"total", "x"}, .mutates = {"total"}}, drop_add_cpu);
  Tensor expected;
  Generator::State after_one_call;
};

INSTANTIATE_TEST_SUITE_P(Tags, DrawingForm,
                         ::testing::Values(Tagged::writer, Tagged::form, Tagged::both));

TEST_P(DrawingForm, DrawsOnceOnTheTape) {
  EXPECT_THAT(value_and_gradient(ones({64})), IsClose(stack({expected, expected})));
  EXPECT_EQ(default_generator().state(), after_one_call);
}

TEST_P(DrawingForm, DrawsOnceInATraceOfTheTape) {
  const auto graph = trace([&](const Tensor& x) { return value_and_gradient(x); }, ones({64}));
  EXPECT_THAT(graph(ones({64})), IsClose(stack({expected, expected})));
}

TEST_P(DrawingForm, DrawsOnceUnderATransform) {
  const auto [y, slope] = jvp([&](const Tensor& x) { return dropped(x); }, ones({64}), ones({64}));
  EXPECT_THAT(y, IsClose(expected));
  EXPECT_THAT(slope, IsClose(expected));
}

TEST_P(DrawingForm, SharesItsDrawAmongExamplesOnRequest) {
  const Tensor x = ones({2, 64}).requires_grad_();
  const Tensor y =
      vmap([&](const Tensor& row) { return dropped(row); }, {.randomness = Randomness::same})(x);
  EXPECT_THAT(y, IsClose(stack({expected, expected})));
  EXPECT_THAT(gradients(sum(y), {x})[0], IsClose(stack({expected, expected})));
}

TEST_P(DrawingForm, DrawsTheSameAgainForACheckpoint) {
  const Tensor x = ones({64}).requires_grad_();
  const Tensor y = checkpoint([&](const Tensor& v) { return dropped(v); }, x);
  EXPECT_THAT(y, IsClose(expected));
  EXPECT_THAT(gradients(sum(y), {x})[0], IsClose(expected));
}

TEST_P(DrawingForm, IsRefusedWhereOnlyTheKernelKnowsTheValues) {
  const auto f = [&](const Tensor& y) {
    drop_add(y.narrow(0, 1, 63), y.narrow(0, 0, 63));
    return sum(y);
  };
  const Tensor y = ones({64}).requires_grad_() * 1;
  EXPECT_THAT([&] { return f(y); }, Fails<AutogradError>("random", "'x'", "clone()"));
  EXPECT_THAT(y, IsClose(ones({64})));
  const auto of_copy = [&](const Tensor& x) { return f(x * 1); };
  EXPECT_THAT([&] { return grad(of_copy)(ones({64})); }, Fails<Error>("random", "clone()"));
  EXPECT_THAT([&] { return jvp(of_copy, ones({64}), ones({64})); },
              Fails<Error>("random", "clone()"));
}

TEST(PureForm, ThatDrawsWithoutATagIsRefusedBeforeAnythingIsWritten) {
  Library lib("demo");
  const auto drop = [](const Tensor& x) { return dropout(x, 0.5, true); };
  const auto op = lib.define<void(const Tensor&)>("drop_(Tensor(a!) x) -> ()")
                      .kernel(Key::cpu, [&](const Tensor& x) { x.copy_(drop(x)); })
                      .writes_result_of(lib.define("drop(Tensor x) -> Tensor").composite(drop));
  const auto refused = Fails<DispatchError>("draws random numbers", ".tag(Tag::random)");
  const Tensor x = ones({8}).requires_grad_();
  const Tensor y = x * 1;
  EXPECT_THAT([&] { op(y); }, refused);
  EXPECT_THAT(y, IsClose(ones({8})));
  const auto f = [&](const Tensor& v) {
    const Tensor copy = v * 1;
    op(copy);
    return sum(copy);
  };
  EXPECT_THAT([&] { return grad(f)(ones({8})); }, refused);
  EXPECT_THAT([&] { return trace(functionalize(f), ones({8})); }, refused);
  EXPECT_THAT([&] { checkpoint(f, x).backward(); }, refused);
}

TEST(PureForm, GivesItsOtherResultsIfItDrawsFromAGeneratorOfItsOwn) {
  Library lib("demo");
  const Generator own(5);
  const auto noisy = [&](const Tensor& x) {
    const Tensor noise = empty_like(x).uniform_(1, 2, own);
    return std::tuple(x * noise, noise);
  };
  const auto op =
      lib.define<Tensor(const Tensor&)>("noisy_(Tensor(a!) x) -> Tensor")
          .kernel(Key::cpu,
                  [&](const Tensor& x) {
                    const auto [scaled, noise] = noisy(x);
                    x.copy_(scaled);
                    return noise;
                  })
          .tag(Tag::random)
          .writes_result_of(lib.define("noisy(Tensor x) -> (Tensor, Tensor)").composite(noisy));
  const Tensor x = full({8}, 3.0).requires_grad_();
  const Tensor y = x * 1;
  const Tensor noise = op(y);
  EXPECT_THAT(y, IsClose(3 * noise));
  EXPECT_THAT(gradients(sum(y), {x})[0], IsClose(noise));
}

TEST(PureForm, IsLeftAloneByAutocastAsTheCallThatWritesIs) {
  Library lib("demo");
  const auto gram = [](const Tensor& x) { return matmul(x, x.t()); };
  const auto gram_out =
      lib.define<void(const Tensor&, const Tensor&)>("gram_out(Tensor(a!) out, Tensor x) -> ()")
          .kernel(Key::cpu, [&](const Tensor& out, const Tensor& x) { out.copy_(gram(x)); })
          .writes_result_of(lib.define("gram(Tensor x) -> Tensor").composite(gram));
  const auto by_parts =
      lib.define<void(const Tensor&, const Tensor&)>("parts_out(Tensor(a!) out, Tensor x) -> ()")
          .composite([&](const Tensor& out, const Tensor& x) { out.copy_(gram(x)); });
  const std::vector<std::function<void(const Tensor&, const Tensor&)>> writers = {
      gram_out, by_parts,
      [](const Tensor& out, const Tensor& x) { get_op("aten::addmm_").call({out, x, x.t()}); }};
  const Tensor x = sin(arange(16).to(DType::float32)).view({4, 4});
  const Tensor expected = gram(x);
  for (const auto& write : writers) {
    const auto f = [&](const Tensor& v) {
      Tensor out = zeros_like(v);
      write(out, v);
      return out;
    };
    const auto graph = trace(functionalize(f), x);
    const auto writing = trace(f, x);
    const auto again = trace([&](const Tensor& v) { return graph(v); }, x);
    const auto batched = trace(vmap(f), x.unsqueeze(0));
    PureFormModel model(f);
    const ExportedProgram program = export_program(model, x);
    Autocast autocast;
    const ModeScope scope(autocast);
    EXPECT_THAT(f(x), IsClose(expected));
    EXPECT_THAT(graph(x), IsClose(expected));
    EXPECT_THAT(writing(x), IsClose(expected));
    EXPECT_THAT(again(x), IsClose(expected));
    EXPECT_THAT(batched(x.unsqueeze(0))[0], IsClose(expected));
    const Tensor exported = program(x);
    EXPECT_THAT(exported, IsClose(expected));
  }
}

}  // namespace
}  // namespace strata
