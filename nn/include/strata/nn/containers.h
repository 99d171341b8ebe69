#pragma once

#include <strata/nn/detail/children.h>
#include <strata/nn/module.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#pragma GCC visibility push(default)

// Modules that hold others, which they take as `add_module` does. They look each child up as it is
// used, so `replace` works on them.
namespace strata::nn {

/// Calls each of its children on the result of the one before. A child is named by its position,
/// unless it comes in a pair with a name.
///
///     nn::Sequential model(nn::Linear(784, 256), nn::ReLU(), std::pair("out", nn::Linear(256,
///     10)));
class Sequential : public Module<Sequential> {
 public:
  Sequential() = default;

  template <class... Entries>
    requires((detail::ModuleArgument<Entries, AnyModule> ||
              detail::NamedModuleArgument<Entries, AnyModule>) &&
             ...)
  explicit Sequential(Entries&&... entries) {
    (push_back(std::forward<Entries>(entries)), ...);
  }

  template <detail::ModuleArgument<AnyModule> M>
  auto& push_back(M&& module) {
    return add_module(std::to_string(size()), std::forward<M>(module));
  }
  template <class Name, class M>
  auto& push_back(std::pair<Name, M> entry) {
    return add_module(std::string(entry.first), std::forward<M>(entry.second));
  }

  [[nodiscard]] size_t size() const { return children().size(); }
  [[nodiscard]] AnyModule& operator[](size_t position) const;

  /// Any tree may pass between the children. If the last one gives no plain tensor, pass the input
  /// as a `ValueTree`.
  [[nodiscard]] Tensor forward(const Tensor& input) const;
  [[nodiscard]] ValueTree forward(const ValueTree& input) const;

 protected:
  ValueTree forward_trees(const ValueTree& inputs) override;
  [[nodiscard]] bool looks_children_up() const override { return true; }

 private:
  [[nodiscard]] ValueTree run(const ValueTree& inputs) const;
};

/// Children of type `M`, named by their positions. The default holds any kind of module.
///
///     nn::ModuleList<Block>& blocks =
///         add_module("blocks", nn::ModuleList<Block>(4, [&] { return Block(width); }));
///     for (Block& block : blocks) x = block(x);
template <std::derived_from<AnyModule> M = AnyModule>
class ModuleList : public AnyModule {
 public:
  using iterator = detail::ChildIterator<M, false>;

  ModuleList() = default;

  template <detail::ModuleArgument<M>... Modules>
  explicit ModuleList(Modules&&... modules) {
    (push_back(std::forward<Modules>(modules)), ...);
  }

  /// Holds the results of `count` calls of `make`, which may take the position.
  template <class Make>
  ModuleList(int64_t count, Make make) {
    detail::check_count(count);
    for (int64_t position = 0; position < count; ++position) {
      if constexpr (std::invocable<Make&>) {
        push_back(make());
      } else {
        push_back(make(position));
      }
    }
  }

  template <detail::ModuleArgument<M> Given>
  auto& push_back(Given&& module) {
    return add_module(std::to_string(size()), std::forward<Given>(module));
  }

  [[nodiscard]] size_t size() const { return children().size(); }
  [[nodiscard]] M& operator[](size_t position) const {
    return detail::child_as<M>(detail::child_at(*this, position));
  }
  [[nodiscard]] iterator begin() const { return iterator(children().begin()); }
  [[nodiscard]] iterator end() const { return iterator(children().end()); }

  [[nodiscard]] std::string type_name() const override { return "strata::nn::ModuleList"; }

 protected:
  [[nodiscard]] bool looks_children_up() const override { return true; }
};

/// Children of type `M` by name, in the order in which they were added.
///
///     nn::ModuleDict<nn::Linear> heads(std::pair("mean", nn::Linear(8, 2)));
///     for (auto [name, head] : heads) results[name] = head(x);
template <std::derived_from<AnyModule> M = AnyModule>
class ModuleDict : public AnyModule {
 public:
  using iterator = detail::ChildIterator<M, true>;

  ModuleDict() = default;

  template <class... Names, detail::ModuleArgument<M>... Modules>
  explicit ModuleDict(std::pair<Names, Modules>... entries) {
    (insert(std::string(entries.first), std::forward<Modules>(entries.second)), ...);
  }

  template <detail::ModuleArgument<M> Given>
  auto& insert(std::string name, Given&& module) {
    return add_module(std::move(name), std::forward<Given>(module));
  }

  [[nodiscard]] size_t size() const { return children().size(); }
  [[nodiscard]] bool contains(std::string_view name) const {
    return detail::find_child(*this, name) != nullptr;
  }
  [[nodiscard]] M& operator[](std::string_view name) const {
    return detail::child_as<M>(detail::child_named(*this, name));
  }
  [[nodiscard]] iterator begin() const { return iterator(children().begin()); }
  [[nodiscard]] iterator end() const { return iterator(children().end()); }

  [[nodiscard]] std::string type_name() const override { return "strata::nn::ModuleDict"; }

 protected:
  [[nodiscard]] bool looks_children_up() const override { return true; }
};

}  // namespace strata::nn

#pragma GCC visibility pop
