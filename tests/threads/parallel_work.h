#pragma once

#include <strata/strata.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

namespace strata {

/// Calls that are large enough for oneDNN and for a team, with their results in float64. They take
/// small integers, so any order of summing gives those results exactly.
class ParallelWork {
 public:
  ParallelWork() {
    const auto convolve = [](const Tensor& x, const Tensor& w) {
      return conv2d(x, w, {}, {1}, {w.size(2) / 2});
    };
    const auto multiply = [](const Tensor& x, const Tensor& w) { return linear(x, w); };
    add("3x3 convolution", convolve, {4, 32, 14, 14}, {32, 32, 3, 3});
    add("1x1 convolution", convolve, {4, 64, 14, 14}, {64, 64, 1, 1});
    add("product", multiply, {96, 520}, {200, 520});
    add("product with a vector", multiply, {1, 2048}, {1024, 2048});
    add("product with a long sum", multiply, {24, 16384}, {24, 16384});
  }

  /// The names of the calls whose result, gradient or planned result is wrong.
  [[nodiscard]] std::vector<std::string> faults() const {
    std::vector<std::string> names;
    for (const Call& call : calls_) {
      const Results results = run(call.f, call.x, call.w, call.grad, DType::float32);
      const NoGradScope no_grad;
      if (!std::ranges::equal(results, call.expected, is_equal) ||
          !is_equal(call.planned(call.x), call.expected[0])) {
        names.push_back(call.name);
      }
    }
    return names;
  }

 private:
  using Function = std::function<Tensor(const Tensor&, const Tensor&)>;
  using Results = std::array<Tensor, 3>;

  struct Call {
    std::string name;
    Function f;
    Tensor x;
    Tensor w;
    Tensor grad;
    Results expected;
    std::function<Tensor(const Tensor&)> planned;
  };

  static bool is_equal(const Tensor& a, const Tensor& b) { return all(a == b).item<bool>(); }

  static Results run(const Function& f, const Tensor& x, const Tensor& w, const Tensor& grad,
                     DType dtype) {
    const Tensor a = x.to(dtype).detach().requires_grad_();
    const Tensor b = w.to(dtype).detach().requires_grad_();
    const Tensor y = f(a, b);
    sum(y * grad).backward();
    return {y.detach(), a.grad(), b.grad()};
  }

  void add(const std::string& name, const Function& f, const Shape& input, const Shape& weight) {
    const auto integers = [&](const Shape& shape) {
      return randint(-3, 4, shape, {}, generator_).to(DType::float32);
    };
    const Tensor x = integers(input);
    const Tensor w = integers(weight);
    const Tensor grad = integers(f(x, w).sym_sizes());
    auto graph = trace([&](const Tensor& each) { return f(each, w); }, x);
    use_plans(graph);
    calls_.push_back({name, f, x, w, grad, run(f, x, w, grad, DType::float64),
                      [shared = std::make_shared<decltype(graph)>(std::move(graph))](
                          const Tensor& each) { return (*shared)(each); }});
  }

  Generator generator_{1};
  std::vector<Call> calls_;
};

}  // namespace strata
