#pragma once

#include <strata/nn/optimizers.h>
#include <strata/ops/detail/optimizer_steps.h>

#include <array>

#include "arguments.h"

namespace strata::nn {

/// Which of a method's `buffer_names` its options call for.
using BufferUse = std::array<bool, 3>;
/// Undefined where one is not used.
using StepBuffers = std::array<Tensor, std::tuple_size_v<BufferUse>>;

/// What tells one optimiser from another. This is Adam and AdamW.
template <class Options>
struct Method {
  static constexpr bool is_decoupled = std::is_same_v<Options, AdamWOptions>;
  static constexpr const char* name = is_decoupled ? "AdamW" : "Adam";
  static constexpr std::array buffer_names{"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};

  static BufferUse buffer_use(const Options& options) { return {true, true, options.amsgrad}; }
  static double& momentum(Options& options) { return options.betas.first; }

  static void for_each_option(auto& options, const auto& visit) {
    visit("lr", options.lr);
    visit("beta1", options.betas.first);
    visit("beta2", options.betas.second);
    visit("eps", options.eps);
    visit("weight_decay", options.weight_decay);
    visit("amsgrad", options.amsgrad);
    visit("maximize", options.maximize);
  }

  static void check(const Options& options) {
    for (const double beta : {options.betas.first, options.betas.second}) {
      Checks{name}.require(beta < 1, "betas", beta, "be less than 1");
    }
  }

  static void update(const Tensor& parameter, const Tensor& grad, const StepBuffers& buffers,
                     int64_t step, const Options& options) {
    detail::adam_step_(parameter, grad, buffers[0], buffers[1], buffers[2],
                       {step, options.lr, options.betas.first, options.betas.second, options.eps,
                        options.weight_decay, is_decoupled, options.maximize});
  }
};

template <>
struct Method<SGDOptions> {
  static constexpr const char* name = "SGD";
  static constexpr std::array buffer_names{"momentum_buffer"};

  static BufferUse buffer_use(const SGDOptions& options) { return {options.momentum != 0}; }
  static double& momentum(SGDOptions& options) { return options.momentum; }

  static void for_each_option(auto& options, const auto& visit) {
    visit("lr", options.lr);
    visit("momentum", options.momentum);
    visit("dampening", options.dampening);
    visit("weight_decay", options.weight_decay);
    visit("nesterov", options.nesterov);
    visit("maximize", options.maximize);
  }

  static void check(const SGDOptions& options) {
    Checks{name}.require(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
                         "nesterov", true, "come with momentum and without dampening");
  }

  static void update(const Tensor& parameter, const Tensor& grad, const StepBuffers& buffers,
                     int64_t step, const SGDOptions& options) {
    // The buffer starts as the whole of the first gradient.
    detail::sgd_step_(parameter, grad, buffers[0],
                      {options.lr, options.momentum, step == 1 ? 0 : options.dampening,
                       options.weight_decay, options.nesterov, options.maximize});
  }
};

template <>
struct Method<RMSpropOptions> {
  static constexpr const char* name = "RMSprop";
  static constexpr std::array buffer_names{"square_avg", "momentum_buffer", "grad_avg"};

  static BufferUse buffer_use(const RMSpropOptions& options) {
    return {true, options.momentum != 0, options.centered};
  }
  static double& momentum(RMSpropOptions& options) { return options.momentum; }

  static void for_each_option(auto& options, const auto& visit) {
    visit("lr", options.lr);
    visit("alpha", options.alpha);
    visit("eps", options.eps);
    visit("weight_decay", options.weight_decay);
    visit("momentum", options.momentum);
    visit("centered", options.centered);
    visit("maximize", options.maximize);
  }

  static void check(const RMSpropOptions& options) {
    Checks{name}.fraction("alpha", options.alpha);
  }

  static void update(const Tensor& parameter, const Tensor& grad, const StepBuffers& buffers,
                     int64_t /*step*/, const RMSpropOptions& options) {
    detail::rmsprop_step_(parameter, grad, buffers[0], buffers[1], buffers[2],
                          {options.lr, options.alpha, options.eps, options.weight_decay,
                           options.momentum, options.maximize});
  }
};

}  // namespace strata::nn
