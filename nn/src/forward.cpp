#include <strata/nn/detail/forward.h>

#include <utility>

namespace strata::detail {
namespace {

constinit thread_local ModuleObserver* innermost = nullptr;

}  // namespace

ModuleObserver::ModuleObserver() : outer_(std::exchange(innermost, this)) {}

ModuleObserver::~ModuleObserver() { innermost = outer_; }

ModuleObserver* ModuleObserver::current() { return innermost; }

ModuleObserver* observer_of_trees(const nn::AnyModule& module) {
  return innermost != nullptr && innermost->wants_trees(module) ? innermost : nullptr;
}

ValueTree positional_arguments(const ValueTree& inputs) {
  if (inputs[1].size() == 0) {
    return inputs[0];
  }
  std::vector<ValueTree> arguments = inputs[0].items();
  const std::vector<ValueTree> keywords = inputs[1].items();
  arguments.insert(arguments.end(), keywords.begin(), keywords.end());
  return {ValueTree::Kind::tuple, arguments};
}

void throw_cannot_forward(const nn::AnyModule& module, const ValueTree& arguments) {
  throw TypeError(
      "a {} cannot be called with {}: it has no public forward() that takes {} trees and returns "
      "one",
      module.type_name(), arguments, arguments.size());
}

}  // namespace strata::detail
