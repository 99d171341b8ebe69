#pragma once

#include <strata/dispatch/detail/signature.h>

#include <functional>
#include <memory>
#include <span>
#include <tuple>
#include <utility>

#pragma GCC visibility push(default)

// A *vjp rule* turns the gradients of an operator's results into those of its tensor arguments. It
// calls public operators, so it can be differentiated in turn. It may return a gradient in a
// broadcast shape or another dtype, which is then summed down and cast, or an undefined tensor for
// zero.
//
// The short form takes the gradient, then the leading arguments and any `Result`. Its signature
// says what is saved: a `Tensor` parameter saves the tensor, a `TensorSpec` its geometry, `Unused`
// nothing.
//
//     .vjp([](const Tensor& grad, const Result& y) { return grad * y; })
//
// With several tensor arguments, return a tuple, or give one function for each. A function then
// saves and runs only if its own gradient is needed.
//
//     .vjp(per_argument([](const Tensor& grad, Unused, const Tensor& b) { return grad * b; },
//                       [](const Tensor& grad, const Tensor& a) { return grad * a; }))
//
// The full form runs at forward time, and returns the function that runs in backward.
//
//     .vjp([](VjpContext& context, const Tensor& x, const Tensor& w) {
//       return [w = context.save(w)](const Tensor& grad, const Needs& needs) { return
//       Gradients{...}; };
//     })
//
// An operator with several tensor results gets their gradients as a `std::span<const Tensor>`.
namespace strata {

// `Needs` and `Gradients` have a *slot* for each tensor argument, present or not, and one for each
// element of a list of tensors.
using Needs = SmallVector<bool, 8>;
using Gradients = SmallVector<Tensor, 4>;

/// In the short form of a rule, the operator's tensor result number `Index`.
template <size_t Index>
struct ResultAt : Tensor {};
using Result = ResultAt<0>;

namespace detail {

class SavedTensor : public Attachment {
 public:
  [[nodiscard]] virtual Tensor unpack() const = 0;
};

}  // namespace detail

/// A tensor kept for backward.
class Saved {
 public:
  Saved() = default;
  explicit Saved(detail::Ref<detail::SavedTensor> tensor) : tensor_(std::move(tensor)) {}

  /// The tensor, or an undefined one if none was saved. Throws if it has been written to since.
  [[nodiscard]] Tensor get() const { return tensor_ ? tensor_->unpack() : Tensor(); }

 private:
  detail::Ref<detail::SavedTensor> tensor_;
};

class VjpContext {
 public:
  VjpContext(const VjpContext&) = delete;
  VjpContext& operator=(const VjpContext&) = delete;

  /// The slots whose gradient some backward pass may ask for.
  [[nodiscard]] const Needs& needs() const { return needs_; }

  /// Keeps `tensor` for the pullback. Unlike a captured tensor, it is checked against later writes
  /// and takes part in higher derivatives.
  [[nodiscard]] virtual Saved save(const Tensor& tensor) = 0;

  /// The same for a result, counted among the tensor results.
  [[nodiscard]] virtual Saved save_result(size_t index = 0) = 0;

 protected:
  VjpContext() = default;
  ~VjpContext() = default;

  Needs needs_;
};

/// The backward half of one call.
class Pullback : public detail::Pooled {
 public:
  Pullback() = default;
  Pullback(const Pullback&) = delete;
  Pullback& operator=(const Pullback&) = delete;
  virtual ~Pullback() = default;

  /// `grads` has one entry for each tensor result: zeros if it went unused, and undefined if its
  /// dtype is neither floating nor complex.
  [[nodiscard]] virtual Gradients run(std::span<const Tensor> grads, const Needs& needs) const = 0;

  /// Whether `run` would rather be given an undefined tensor than zeros.
  [[nodiscard]] virtual bool skips_unused_results() const { return false; }
};

using VjpRule = std::function<std::unique_ptr<Pullback>(VjpContext&, Arguments)>;

template <class... F>
struct PerArgument {
  std::tuple<F...> functions;
};

/// One short-form function for each tensor argument in turn. Arguments past the last get no
/// gradient.
template <class... F>
[[nodiscard]] PerArgument<F...> per_argument(F... functions) {
  return {{std::move(functions)...}};
}

/// For `per_argument`: an argument, such as a mask, that gets no gradient though a later one does.
[[nodiscard]] inline Tensor no_gradient(std::span<const Tensor> /*grads*/) { return {}; }

}  // namespace strata

#pragma GCC visibility pop
