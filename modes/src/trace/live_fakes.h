#pragma once

#include <strata/graph/node.h>

#include <memory>
#include <mutex>
#include <unordered_map>

namespace strata::detail {

class Recipe;

/// The tracked fakes of one capture that are still alive. It does not keep them so.
class LiveFakes {
 public:
  /// Sits in a fake's wrapper slot, which its shallow copies share: a tensor that the tape saved is
  /// still the same value of the graph.
  struct Identity final : Attachment {
    Identity(std::shared_ptr<LiveFakes> all, Port source, std::shared_ptr<Recipe> how)
        : capture(std::move(all)), port(source), recipe(std::move(how)) {}

    [[nodiscard]] std::string why_no_data() const override {
      return "it is being traced, and a value read now would be frozen into the graph; compute "
             "with operators, and use item() for a number";
    }

    void take_on(TensorImpl& holder) const {
      const std::scoped_lock lock(capture->mutex_);
      capture->ports_[&holder] = port;
    }

    void let_go(TensorImpl& holder) noexcept override {
      const std::scoped_lock lock(capture->mutex_);
      capture->ports_.erase(&holder);
    }

    std::shared_ptr<LiveFakes> capture;
    Port port;
    std::shared_ptr<Recipe> recipe;
  };

  /// Null unless `tensor` is tracked by some capture.
  [[nodiscard]] static const Identity* identity_of(const Tensor& tensor) {
    return dynamic_cast<const Identity*>(tensor.impl().wrapper.get());
  }

  [[nodiscard]] std::vector<std::pair<Tensor, Port>> all() const {
    std::vector<std::pair<Tensor, Port>> found;
    const std::scoped_lock lock(mutex_);
    found.reserve(ports_.size());
    for (const auto& [impl, port] : ports_) {
      found.emplace_back(Tensor(Ref<TensorImpl>::share(impl)), port);
    }
    return found;
  }

  /// Undefined if there is none.
  [[nodiscard]] Tensor any() const {
    const std::scoped_lock lock(mutex_);
    return ports_.empty() ? Tensor() : Tensor(Ref<TensorImpl>::share(ports_.begin()->first));
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<TensorImpl*, Port> ports_;
};

}  // namespace strata::detail
