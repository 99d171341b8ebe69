#pragma once

#include <strata/dispatch/library.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/ops/detail/part_pullbacks.h>

#include <memory>
#include <tuple>
#include <utility>

#include "families/view.h"

// Vjp rules whose pullbacks can work in place.
namespace strata {

/// What a rule in the full form returns if it makes its `Pullback` itself.
struct MadePullback {
  Gradients operator()(const Tensor& grad, const Needs& needs) const {
    return pullback->run({&grad, 1}, needs);
  }

  /// Chosen over the adapter for functions, which would hide the pullback's type.
  friend std::unique_ptr<Pullback> adapt_pullback(
      MadePullback made, detail::TypeList<const Tensor&, const Needs&> /*parameters*/) {
    return std::move(made.pullback);
  }

  std::unique_ptr<Pullback> pullback;
};

/// For `view_vjp`: the view keeps the elements in their order.
struct SameOrder {};

template <class Adjoint, class View>
class ShortViewPullback final : public detail::ViewPullback {
 public:
  ShortViewPullback(const Adjoint& adjoint, const View& view, VjpContext& context, Arguments args)
      : adjoint_(adjoint, context, args), view_(keep(view, context, args)) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads,
                              const Needs& /*needs*/) const override {
    Gradients out;
    adjoint_.run(grads, out);
    return out;
  }

  [[nodiscard]] Tensor view_of(const Tensor& whole, const Shape& shape) const override {
    if constexpr (std::is_same_v<View, SameOrder>) {
      return reshape(whole, shape);
    } else {
      Gradients out;
      view_.run({&whole, 1}, out);
      return out[0];
    }
  }

 private:
  static auto keep(const View& view, VjpContext& context, Arguments args) {
    if constexpr (std::is_same_v<View, SameOrder>) {
      return view;
    } else {
      return detail::Closure<View>(view, context, args.subspan(1));
    }
  }

  detail::Closure<Adjoint> adjoint_;
  decltype(keep(std::declval<View>(), std::declval<VjpContext&>(), {})) view_;
};

/// The rule of a view that shows no element twice. `adjoint` is in the short form, and `view` is
/// the function that calls the operator.
template <class Adjoint, class View = SameOrder>
auto view_vjp(Adjoint adjoint, View view = {}) {
  return [adjoint, view](VjpContext& context, Arguments args) {
    return MadePullback{
        std::make_unique<ShortViewPullback<Adjoint, View>>(adjoint, view, context, args)};
  };
}

/// `Places` names elements of a tensor by arguments of the types `Args`. It has `read(whole)`, the
/// pure `add(whole, part)`, and `put_(whole, part, accumulate)`.
template <class Places, class... Args>
class PlacesPullback final : public detail::GatherPullback {
 public:
  explicit PlacesPullback(Shape whole, detail::Kept<Args>... args)
      : whole_(std::move(whole)), args_(std::move(args)...) {}

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    Gradients out(needs.size());
    out[0] = unpack().add(expanded_zeros(grads[0], whole_), grads[0]);
    return out;
  }

  void add_to(const Tensor& total, const Tensor& grad) const override {
    const Places places = unpack();
    if constexpr (requires { places.has_mask(); }) {
      if (places.has_mask()) {  // Each of the calls below would search all of it.
        total.add_(places.add(expanded_zeros(grad, whole_), grad));
        return;
      }
    }
    // The terms of a repeated position are summed before they meet the total, as they are by `run`.
    const Tensor before = places.read(total);
    places.put_(total, expanded_zeros(grad, grad.sym_sizes()), false);
    places.put_(total, grad, true);
    places.put_(total, before + places.read(total), false);
  }

 private:
  [[nodiscard]] Places unpack() const {
    return std::apply([](const auto&... each) { return Places{each.get()...}; }, args_);
  }

  Shape whole_;
  std::tuple<detail::Kept<Args>...> args_;
};

/// The rule of an operator that reads `Places` of its first argument. `Args` come after that.
template <class Places, class... Args>
MadePullback gather_vjp(VjpContext& context, Arguments args) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return MadePullback{std::make_unique<PlacesPullback<Places, Args...>>(
        args[0].as<Tensor>().sym_sizes(), detail::Kept<Args>(context, args[I + 1])...)};
  }(std::index_sequence_for<Args...>());
}

}  // namespace strata
