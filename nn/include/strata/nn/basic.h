#pragma once

#include <strata/nn/module.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#pragma GCC visibility push(default)

// Small layers without parameters.
namespace strata::nn {

struct Identity : Module<Identity> {
  [[nodiscard]] static Tensor forward(const Tensor& input) { return input; }
};

/// Merges dimensions: by default, all but the batch.
class Flatten : public Module<Flatten> {
 public:
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  int64_t start_dim_;
  int64_t end_dim_;
};

/// Splits a dimension into `sizes`, of which one may be -1.
class Unflatten : public Module<Unflatten> {
 public:
  Unflatten(int64_t dim, Shape sizes);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  int64_t dim_;
  Shape sizes_;
};

/// In training mode, zeroes each element with probability `p`, and divides the others by `1 - p`.
class Dropout : public Module<Dropout> {
 public:
  explicit Dropout(double p = 0.5);
  [[nodiscard]] Tensor forward(const Tensor& input) const;

 private:
  double p_;
};

/// Any function as a module. A generic lambda is taken to map one tensor to another. Tensors that
/// it captures are no part of any module's state.
///
///     nn::Lambda([](const Tensor& x) { return x.mean({2, 3}); })
template <class Function>
class Lambda;

template <class Result, class... Args>
class Lambda<std::function<Result(Args...)>>
    : public Module<Lambda<std::function<Result(Args...)>>> {
 public:
  explicit Lambda(std::function<Result(Args...)> function) : function_(std::move(function)) {
    if (!function_) {
      throw ValueError("Lambda: argument 'function' is empty");
    }
  }

  [[nodiscard]] Result forward(Args... args) const {
    return function_(std::forward<Args>(args)...);
  }
  [[nodiscard]] std::string type_name() const override { return "strata::nn::Lambda"; }

 private:
  std::function<Result(Args...)> function_;
};

template <class F>
Lambda(F function) -> Lambda<decltype(std::function(function))>;
template <class F>
  requires(!requires(F function) { std::function(function); })
Lambda(F) -> Lambda<std::function<Tensor(const Tensor&)>>;

}  // namespace strata::nn

#pragma GCC visibility pop
