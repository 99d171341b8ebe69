#pragma once

#include <strata/runtime.h>

#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace strata {

/// Custom operators that read after they have written, so that their results show which of their
/// arguments share memory.
struct WritingOperators {
  using Step = std::function<void(const Tensor&)>;
  using Binary = void(const Tensor&, const Tensor&);
  using Tensors = std::vector<Tensor>;

  static constexpr size_t step_count = 11;

  [[nodiscard]] static Tensor start() { return tensor({1.0F, 2.0F, 3.0F, 4.0F}); }

  static void double_then_add(const Tensor& y, const Tensor& x) { y.mul_(2).add_(x); }

  /// Each writes to a vector of four elements, and comes with what it makes of `start()`.
  [[nodiscard]] std::vector<std::pair<Step, Tensor>> steps() const {
    const auto part = [](const Tensor& x, int64_t from) { return x.slice(0, from, from + 2); };
    return {
        {[this](const Tensor& x) { step(x, x); }, tensor({4.0F, 8.0F, 12.0F, 16.0F})},
        {[=, this](const Tensor& x) { step(part(x, 1), part(x, 0)); },
         tensor({1.0F, 5.0F, 10.0F, 4.0F})},
        {[=, this](const Tensor& x) { step(part(x, 0), part(x, 2)); },
         tensor({5.0F, 8.0F, 3.0F, 4.0F})},
        {[this](const Tensor& x) { step(x.view({2, 2}), x.view({2, 2}).t()); },
         tensor({4.0F, 10.0F, 10.0F, 16.0F})},
        {[this](const Tensor& x) { step(x, x.slice(0, 3).expand({4})); },
         tensor({10.0F, 12.0F, 14.0F, 16.0F})},
        {[this](const Tensor& x) { both(x, x); }, tensor({3.0F, 5.0F, 7.0F, 9.0F})},
        {[=, this](const Tensor& x) { both(part(x, 1), part(x, 0)); },
         tensor({2.0F, 5.0F, 6.0F, 4.0F})},
        {[=, this](const Tensor& x) {
           each(Tensors{part(x, 0), part(x, 1)}, Tensor(), part(x, 1));
         },
         tensor({3.0F, 10.0F, 6.0F, 4.0F})},
        {[=, this](const Tensor& x) { each(Tensors{part(x, 2)}, part(x, 1), part(x, 2)); },
         tensor({1.0F, -2.0F, -6.0F, 8.0F})},
        {[this](const Tensor& x) { declared_step(x, x); }, tensor({4.0F, 8.0F, 12.0F, 16.0F})},
        {[this](const Tensor& x) { count_up(x.slice(0, 1, 2).expand({3})); },
         tensor({1.0F, 5.0F, 3.0F, 4.0F})},
    };
  }

  Library lib{"writing"};
  TypedOp<Binary> step =
      lib.define<Binary>("step(Tensor(a!) y, Tensor x) -> ()").kernel(Key::cpu, double_then_add);
  TypedOp<Binary> both = lib.define<Binary>("both(Tensor(a!) a, Tensor(b!) b) -> ()")
                             .kernel(Key::cpu, [](const Tensor& a, const Tensor& b) {
                               a.mul_(2);
                               b.add_(1);
                             });
  TypedOp<void(const Tensors&, const std::optional<Tensor>&, const Tensor&)> each_op =
      lib.define<void(const Tensors&, const std::optional<Tensor>&, const Tensor&)>(
             "each(Tensor(a!)[] ys, Tensor(b!)? negated, Tensor x) -> ()")
          .kernel(Key::cpu,
                  [](const Tensors& ys, const std::optional<Tensor>& negated, const Tensor& x) {
                    for (const Tensor& y : ys) {
                      y.add_(x);
                    }
                    if (negated) {
                      negated->mul_(-1);
                    }
                  });
  void each(const Tensors& ys, const Tensor& negated, const Tensor& x) const {
    each_op(ys, negated.defined() ? std::optional(negated) : std::nullopt, x);
  }
  TypedOp<void(const Tensor&)> count_up =
      lib.define<void(const Tensor&)>("count_up(Tensor(a!) y) -> ()")
          .kernel(Key::cpu, [](const Tensor& y) {
            for (int64_t i = 0; i < y.size(0); ++i) {
              y[i].add_(1);
            }
          });
  Op pure_step = lib.define("pure_step(Tensor y, Tensor x) -> Tensor")
                     .kernel(Key::cpu, [](const Tensor& y, const Tensor& x) { return 2 * y + x; })
                     .shape(same_as_input)
                     .vjp([](const Tensor& grad) { return std::tuple(2 * grad, grad); });
  TypedOp<Binary> declared_step = lib.define<Binary>("declared_step(Tensor(a!) y, Tensor x) -> ()")
                                      .kernel(Key::cpu, double_then_add)
                                      .writes_result_of(pure_step);
};

}  // namespace strata
