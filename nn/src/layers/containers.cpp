#include <fmt/ranges.h>
#include <strata/nn/containers.h>

#include <algorithm>
#include <ranges>

namespace strata::detail {

const NamedChild& child_at(const nn::AnyModule& parent, size_t position) {
  if (position >= parent.children().size()) {
    throw IndexError("there is no module at position {}; this {} holds {}",
                     static_cast<int64_t>(position), parent.type_name(), parent.children().size());
  }
  return parent.children()[position];
}

void check_count(int64_t count) {
  if (count < 0) {
    throw ValueError("ModuleList: argument 'count' is {}, but must be at least 0", count);
  }
}

const NamedChild* find_child(const nn::AnyModule& parent, std::string_view name) {
  const std::optional<size_t> position = parent.find_child(name);
  return position ? &parent.children()[*position] : nullptr;
}

const NamedChild& child_named(const nn::AnyModule& parent, std::string_view name) {
  if (const NamedChild* const child = find_child(parent, name)) {
    return *child;
  }
  throw nn::ModuleError("there is no module '{}'; this {} holds [{}]", name, parent.type_name(),
                        fmt::join(std::views::keys(parent.children()), ", "));
}

void throw_foreign_child(const NamedChild& child) {
  throw nn::ModuleError(
      "'{}' is a {}, which is not the type that its container holds; to mix types, use "
      "ModuleList<> or ModuleDict<>",
      child.first, child.second->type_name());
}

}  // namespace strata::detail

namespace strata::nn {

AnyModule& Sequential::operator[](size_t position) const {
  return *detail::child_at(*this, position).second;
}

ValueTree Sequential::run(const ValueTree& inputs) const {
  if (children().empty()) {
    const ValueTree arguments = detail::positional_arguments(inputs);
    return arguments.size() == 1 ? arguments[0] : arguments;
  }
  ValueTree result = children().front().second->call(inputs);
  for (size_t position = 1; position < size(); ++position) {
    result = (*this)[position](result);
  }
  return result;
}

Tensor Sequential::forward(const Tensor& input) const {
  const ValueTree result = run(call_inputs(input));
  if (result.kind() != ValueTree::Kind::leaf) {
    throw TypeError("this Sequential gives {} rather than a tensor; call it with ValueTree(input)",
                    result);
  }
  return result;
}

ValueTree Sequential::forward(const ValueTree& input) const { return run(call_inputs(input)); }

ValueTree Sequential::forward_trees(const ValueTree& inputs) { return run(inputs); }

}  // namespace strata::nn
