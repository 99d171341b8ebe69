#pragma once

#include <strata/nn/any_module.h>

#include <cstddef>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

// The children of a container, as the type that it holds.
namespace strata::detail {

using NamedChild = nn::AnyModule::Named::value_type;

/// Throws IndexError if there is none.
[[nodiscard]] const NamedChild& child_at(const nn::AnyModule& parent, size_t position);

/// Throws ValueError if the count for a ModuleList is negative.
void check_count(int64_t count);

/// Null if there is none.
[[nodiscard]] const NamedChild* find_child(const nn::AnyModule& parent, std::string_view name);
/// Throws ModuleError if there is none.
[[nodiscard]] const NamedChild& child_named(const nn::AnyModule& parent, std::string_view name);

[[noreturn]] void throw_foreign_child(const NamedChild& child);

template <class M>
[[nodiscard]] M& child_as(const NamedChild& child) {
  M* const typed = dynamic_cast<M*>(child.second.get());
  if (typed == nullptr) {
    throw_foreign_child(child);
  }
  return *typed;
}

/// Gives each child as an `M&`, or that after its name.
template <class M, bool WithNames>
class ChildIterator {
 public:
  using value_type = std::conditional_t<WithNames, std::pair<const std::string&, M&>, M>;
  using difference_type = std::ptrdiff_t;

  ChildIterator() = default;
  explicit ChildIterator(nn::AnyModule::Named::const_iterator place) : place_(place) {}

  decltype(auto) operator*() const {
    if constexpr (WithNames) {
      return value_type(place_->first, child_as<M>(*place_));
    } else {
      return child_as<M>(*place_);
    }
  }
  ChildIterator& operator++() {
    ++place_;
    return *this;
  }
  ChildIterator operator++(int) { return ChildIterator(place_++); }
  friend bool operator==(const ChildIterator&, const ChildIterator&) = default;

 private:
  nn::AnyModule::Named::const_iterator place_;
};

/// What `add_module` takes as an `M`: a module, or a shared pointer to one.
template <class T, class M>
concept ModuleArgument = std::derived_from<std::remove_cvref_t<T>, M> ||
                         std::derived_from<typename std::remove_cvref_t<T>::element_type, M>;

template <class T, class M>
concept NamedModuleArgument = ModuleArgument<typename std::remove_cvref_t<T>::second_type, M>;

}  // namespace strata::detail

#pragma GCC visibility pop
