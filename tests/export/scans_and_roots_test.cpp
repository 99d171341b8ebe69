#include <strata/export/export.h>
#include <strata/export/pt2.h>
#include <strata/nn.h>
#include <strata/runtime.h>

#include "export/program_file.h"

namespace strata::models {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;
using Recurrence = std::pair<Tensor, Tensor>;

Tensor linear_states(const Tensor& x) {
  const auto compose = [](const Recurrence& f, const Recurrence& g) {
    return Recurrence(f.first * g.first, (g.first * f.second) + g.second);
  };
  return associative_scan(compose, Recurrence(sigmoid(x), x), {.dim = 1, .reverse = true}).second;
}

Tensor matrix_products(const Tensor& x) {
  const Tensor between = sin(x[0]);
  const auto chain = [&](const Tensor& a, const Tensor& b) {
    return matmul(matmul(a, between), b);
  };
  return associative_scan(chain, x);
}

Tensor waves(const Shape& shape, int64_t count) { return sin(arange(count) * 1.3).view(shape); }

/// In value and in gradient.
void expect_same_function(const ExportedProgram& program, const Unary& eager, const Tensor& x) {
  x.requires_grad_();
  const Tensor actual = program(x);
  const Tensor expected = eager(x);
  EXPECT_THAT(actual, IsClose(expected));
  EXPECT_THAT(gradients(sum(sin(actual)), {x})[0], IsClose(gradients(sum(sin(expected)), {x})[0]));
}

struct SavedFunction : ProgramFile {
  /// Saves `f` twice over, with dim 0 dynamic, and gives the text of the file.
  std::string expect_round_trip(const Unary& f, const char* op) {
    nn::Lambda model(f);
    const Tensor x = waves({5, 2, 2}, 20);
    ExportedProgram program = export_program(model, {.dynamic = {{x, 0, "rows"}}}, x);
    for (int round = 0; round < 2; ++round) {
      save_program(program, path);
      program = load_program(path);
      EXPECT_FALSE(program.graph.calls_of(op).empty());
      expect_same_function(program, f, waves({7, 2, 2}, 28));
    }
    const detail::ZipReader zip(path);
    return zip.read_string(zip.top_folder() + "models/model.json");
  }
};

TEST(FromPyTorch, AssociativeScansLoad) {
  expect_same_function(load_program(fixture("associative_scan.pt2")), linear_states,
                       waves({2, 7}, 14));
}

TEST_F(SavedFunction, APointwiseAssociativeScanIsPyTorchsOwn) {
  EXPECT_THAT(expect_round_trip(linear_states, "higher_order::associative_scan"),
              ::testing::HasSubstr("higher_order.associative_scan"));
}

TEST_F(SavedFunction, AnyOtherIsAScanForPyTorchAndComesBackWhole) {
  EXPECT_THAT(expect_round_trip(matrix_products, "higher_order::associative_scan"),
              ::testing::Not(::testing::HasSubstr("higher_order.associative_scan")));
  const auto without_grad = [](const Tensor& x) {
    const Tensor scale = [&] {
      const NoGradScope no_grad;
      return matrix_products(x);
    }();
    return x * scale;
  };
  (void)expect_round_trip(without_grad, "higher_order::associative_scan");
}

TEST_F(SavedFunction, TheGradientOfAnAssociativeScanIsSavedForEveryLength) {
  (void)expect_round_trip(grad([](const Tensor& x) { return sum(sin(matrix_products(x))); }),
                          "higher_order::associative_scan");
}

TEST_F(SavedFunction, ARootKeepsItsImplicitGradient) {
  const auto roots = [](const Tensor& x) {
    const auto f = [&](const Tensor& y) { return exp(y) - x - 2; };
    const auto solve = [&](const Unary& /*f*/, const Tensor& /*y*/) { return log(x + 2); };
    const auto divide = [](const Unary& g, const Tensor& y) { return y / g(ones_like(y)); };
    return custom_root(f, x, solve) * custom_root(f, x, solve, divide);
  };
  (void)expect_round_trip(roots, "higher_order::custom_root");
}

TEST(ConvertedProgram, AnAssociativeScanTakesTheNewDtype) {
  nn::Lambda model([](const Tensor& x) {
    const Tensor step = ones({}, DType::int64);
    const auto add = [&](const Tensor& a, const Tensor& b) { return a + b + x[0] + step; };
    return associative_scan(add, x);
  });
  ExportedProgram program = export_program(model, ones({3}));
  program.to(DType::float64);
  EXPECT_THAT(Tensor(program(ones({3}, DType::float64))),
              IsClose(tensor({1.0, 4.0, 7.0}, DType::float64)));
}

}  // namespace
}  // namespace strata::models
