#include "training/pytorch_state.h"

#include <strata/modes/fake.h>

#include <cmath>
#include <optional>

#include "training/saved_state.h"

namespace strata::nn {
namespace {

/// Moves entries from PyTorch's state to Strata's.
class StateTranslation {
 public:
  StateTranslation(TensorMap state, std::string_view optimizer)
      : rest_(std::move(state)), optimizer_(optimizer) {}

  TensorMap run() && {
    native_[fmt::format("is_{}", optimizer_)] = saved_number(true);
    for (int64_t group = 0; rest_.contains(fmt::format("param_groups.{}.lr", group)); ++group) {
      const std::string prefix = fmt::format("param_groups.{}.", group);
      options(prefix);
      int64_t size = 0;
      while (const std::optional<int64_t> id =
                 take_count(fmt::format("{}params.{}", prefix, size))) {
        parameter(*id);
        ++size;
      }
      native_[prefix + "size"] = saved_number(size);
    }
    for (const auto& [key, tensor] : rest_) {
      if (key.starts_with("state.")) {
        refuse(fmt::format("unexpected: {:?} belongs to no parameter of any group", key));
      }
      native_.emplace(key, tensor);
    }
    return std::move(native_);
  }

 private:
  void options(const std::string& prefix) {
    // How PyTorch runs the formula, and what its schedulers note in the groups.
    for (const char* const name : {"foreach", "fused", "capturable", "initial_lr", "max_lr",
                                   "min_lr", "base_momentum", "max_momentum", "swa_lr"}) {
      rest_.erase(prefix + name);
    }
    if (take(prefix + "differentiable").value_or(0) != 0) {
      refuse(fmt::format("different: {:?} is true, but Strata's steps cannot be differentiated",
                         prefix + "differentiable"));
    }
    const std::optional<double> decay = take(prefix + "weight_decay");
    if (decay) {
      native_[prefix + "weight_decay"] = saved_number(*decay);
    }
    if (optimizer_.starts_with("Adam")) {
      check_decay(prefix + "decoupled_weight_decay", decay.value_or(0));
    }
    // Python's 0 is an integer, and a rate may be a tensor.
    for (const char* const name : {"lr", "momentum", "dampening", "alpha", "eps"}) {
      move_number(prefix + name, prefix + name);
    }
    move_number(prefix + "betas.0", prefix + "beta1");
    move_number(prefix + "betas.1", prefix + "beta2");
    native_[prefix + "maximize"] = saved_number(false);  // It came with PyTorch 1.11.
    for (const char* const name : {"maximize", "amsgrad", "nesterov", "centered"}) {
      if (const std::optional<double> flag = take(prefix + name)) {
        native_[prefix + name] = saved_number(*flag != 0);
      }
    }
  }

  /// Older state does not say whether it is Adam's or AdamW's.
  void check_decay(const std::string& key, double decay) {
    const std::optional<double> flag = take(key);
    if (flag && decay != 0 && (*flag != 0) != (optimizer_ == "AdamW")) {
      refuse(fmt::format("different: {:?} is {}, so load it into an {}", key, *flag != 0,
                         *flag != 0 ? "AdamW" : "Adam"));
    }
  }

  void parameter(int64_t id) {
    const std::string from = fmt::format("state.{}.", id);
    const std::string to = fmt::format("state.{}.", positions_++);
    std::optional<int64_t> steps = take_count(from + "step");
    auto entry = rest_.lower_bound(from);
    const auto is_its = [&] { return entry != rest_.end() && entry->first.starts_with(from); };
    // A parameter that never had a gradient has no state. SGD only needs to know that much.
    if (!steps && (optimizer_ == "SGD" || !is_its())) {
      steps = is_its() ? 1 : 0;
    }
    if (steps) {
      native_[to + "step"] = saved_number(*steps);
    }
    for (; is_its(); entry = rest_.erase(entry)) {
      native_[to + entry->first.substr(from.size())] = entry->second;
    }
  }

  void move_number(const std::string& from, const std::string& to) {
    if (const std::optional<double> number = take(from)) {
      native_[to] = saved_number(*number);
    }
  }

  std::optional<Scalar> take_scalar(const std::string& key) {
    const auto entry = rest_.extract(key);
    if (entry.empty()) {
      return std::nullopt;
    }
    const Tensor& saved = entry.mapped();
    if (!saved.defined() || is_fake(saved) || saved.numel() != 1 || is_complex(saved.dtype())) {
      refuse(fmt::format("misshapen: {:?} must be one real number", key));
    }
    return saved.item();
  }

  std::optional<double> take(const std::string& key) {
    const std::optional<Scalar> number = take_scalar(key);
    return number ? std::optional(number->to<double>()) : std::nullopt;
  }

  /// PyTorch counts steps in a floating tensor.
  std::optional<int64_t> take_count(const std::string& key) {
    const std::optional<Scalar> number = take_scalar(key);
    if (!number) {
      return std::nullopt;
    }
    if (const auto value = number->to<double>();
        value < 0 || value >= 0x1p63 || std::floor(value) != value) {
      refuse(fmt::format("invalid: {:?} is {}, but must be a count", key, value));
    }
    return number->to<int64_t>();
  }

  [[noreturn]] void refuse(const std::string& fault) const {
    throw StateError("the state does not fit this {}, so nothing was loaded:\n  {}", optimizer_,
                     fault);
  }

  TensorMap rest_;
  TensorMap native_;
  std::string_view optimizer_;
  int64_t positions_ = 0;
};

}  // namespace

// Strata saves the size of each group where PyTorch lists its parameters.
TensorMap as_native_state(const TensorMap& state, std::string_view optimizer) {
  const bool is_pytorchs =
      state.contains("param_groups.0.lr") && !state.contains("param_groups.0.size");
  return is_pytorchs ? StateTranslation(state, optimizer).run() : state;
}

}  // namespace strata::nn
