#pragma once

#include <gmock/gmock.h>
#include <strata/strata.h>

#include <algorithm>
#include <vector>

#include "heap.h"
#include "small_model.h"
#include "support.h"

namespace strata {

/// What a fault must leave as it was on its thread.
inline auto thread_settings() {
  const detail::ThreadState& state = detail::thread_state;
  return std::tuple(state.keys.included, state.keys.excluded, state.keys.modes, state.frames,
                    state.grad_enabled, state.reading_since.load(), current_modules().size());
}

/// A model in the middle of training, whose parameters already have gradients.
struct Training {
  Training() {
    model.head.weight.register_hook([](const Tensor& grad) { return grad * 2; });
    loss().backward();
    for (const Tensor& parameter : parameters) {
      gradients.push_back(parameter.grad().clone());
    }
  }

  [[nodiscard]] Tensor loss() const { return cross_entropy_loss(model(images), labels); }

  void step() {
    loss().backward();
    is_past_backward = true;
    nn::clip_grad_norm_(parameters, 1);
    optimizer.step();
  }

  /// After a step that has failed.
  void expect_to_carry_on() {
    for (size_t i = 0; !is_past_backward && i < parameters.size(); ++i) {
      EXPECT_THAT(parameters[i].grad(), IsClose(gradients[i], Tolerance{0, 0}));
    }
    const auto before = loss().item<double>();
    optimizer.zero_grad();
    step();
    EXPECT_LT(loss().item<double>(), before);
  }

  bool is_seeded = (manual_seed(1), true);
  SmallModel model;
  std::vector<Tensor> parameters = model.parameters();
  nn::AdamW optimizer{parameters, {.lr = 1e-4}};
  Tensor images = randn({4, 3, 8, 8});
  Tensor labels = tensor({0, 1, 2, 4});
  std::vector<Tensor> gradients;
  bool is_past_backward = false;
};

}  // namespace strata
