#pragma once

#include <strata/autograd/autograd.h>
#include <strata/kernels/copy.h>

#include "functionalize/level.h"

namespace strata {

/// The state of a functionalized tensor.
struct FunctionalizeLevel::AliasState final : State, AliasGroup::Reader {
  [[nodiscard]] std::string describe() const override { return "functionalized"; }
  [[nodiscard]] std::string why_no_data() const override {
    return "it belongs to a functionalized function; use item() inside that, or return the tensor";
  }

  Tensor current(const Tensor& wrapper) override {
    if (is_stale()) {
      (void)clone(wrapper);  // Any call has the level, with the right modes hidden, read it afresh.
    }
    return value;
  }
  [[nodiscard]] bool requires_grad(const Tensor& wrapper) override {
    if (leaf.defined() || !is_stale()) {
      return (leaf.defined() ? leaf : value).requires_grad();
    }
    return detached ? detached->has_history() : group->requires_grad(base_for(wrapper));
  }
  [[nodiscard]] bool is_leaf() const override {
    return leaf.defined() || (!is_stale() && value.is_leaf());
  }
  [[nodiscard]] Tensor former_leaf() const override { return leaf; }
  [[nodiscard]] Tensor written_through() const override { return base ? base->origin : Tensor(); }
  [[nodiscard]] std::vector<Tensor> held() const override {
    std::vector<Tensor> all = group->held();
    all.push_back(value);
    return all;
  }

  [[nodiscard]] HookHandle add_hook(const Tensor& wrapper,
                                    std::function<Tensor(const Tensor&)> hook) override {
    const auto is_value = [now = current(wrapper)](const Tensor& x) { return x.is_same(now); };
    if (group->removes_views() && !leaf.defined() &&
        std::ranges::none_of(group->held(), is_value)) {
      throw AutogradError(
          "register_hook: functionalize removes this view, so views of it would pass the hook by; "
          "register it on a clone(), and compute from that");
    }
    return State::add_hook(wrapper, std::move(hook));
  }

  [[nodiscard]] bool is_stale() const {
    return !value.defined() || generation != group->generation();
  }

  void set_value(Tensor latest) {
    if (value.defined() && !leaf.defined() && detail::tracks_grad(value) && value.is_leaf()) {
      leaf = value;
    }
    value = std::move(latest);
    generation = group->generation();
    join_readers();
  }

  void drop_value() override { set_value({}); }

  void join_readers() {
    if (value.defined() && group->may_reuse_contents()) {
      reader = std::shared_ptr<Reader>(this, [](Reader* /*unowned*/) {});
      group->add_reader(reader);
    }
  }

  /// Made on first need, since most tensors are never viewed or written.
  const ViewBase& base_for(const Tensor& wrapper) {
    if (!base) {
      base = std::make_shared<const ViewBase>(ViewBase{wrapper.spec(), {}});
    }
    return *base;
  }

  detail::Ref<AliasGroup> group;
  std::shared_ptr<const ViewBase> base;
  /// That of the group when `value` was read. Unless views are removed, the value has the wrapper's
  /// strides.
  uint64_t generation = 0;
  Tensor leaf;
  /// The group refers to it weakly, and so not beyond the life of this state.
  std::shared_ptr<Reader> reader;
  /// Set for a view through which no gradient reaches the rest of the group.
  std::shared_ptr<DetachedView> detached;
};

}  // namespace strata
