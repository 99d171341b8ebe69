#include "functionalize/functional_twin.h"

#include <strata/core/detail/mutex.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/copy.h>

#include <map>
#include <mutex>

namespace strata {
namespace {

Parameter without_aliasing(Parameter parameter) {
  parameter.alias = parameter.list_alias = std::nullopt;
  return parameter;
}

Schema twin_schema(const Schema& original) {
  Schema twin;
  std::string name = original.name;
  twin.name = "functional::" + name.replace(name.find("::"), 2, "_");
  twin.overload = original.overload;
  while (find_op(twin.full_name())) {  // An operator of this name had another schema earlier.
    twin.overload += '_';
  }
  std::ranges::transform(original.arguments, std::back_inserter(twin.arguments), without_aliasing);
  for (const Parameter& result : original.results) {
    if (!result.is_written()) {
      twin.results.push_back(without_aliasing(result));
    }
  }
  for (const Parameter& argument : original.arguments) {
    if (argument.is_written()) {
      twin.results.emplace_back().type = argument.type;
    }
  }
  return twin;
}

Values call_on_copies(const Op& op, Arguments args) {
  const Schema& schema = op.schema();
  Values copies(args);
  for (size_t i = 0; i < args.size(); ++i) {
    if (schema.arguments[i].is_written()) {
      copies[i] = map_tensors(args[i], [](const Tensor& tensor) { return clone(tensor); });
    }
  }
  const Values returned = op.call(copies);
  Values results;
  for (size_t i = 0; i < returned.size(); ++i) {
    if (!schema.results[i].is_written()) {
      results.push_back(returned[i]);
    }
  }
  for (size_t i = 0; i < args.size(); ++i) {
    if (schema.arguments[i].is_written()) {
      results.push_back(copies[i]);
    }
  }
  return results;
}

}  // namespace

Op functional_twin(const Op& op) {
  struct Twins {
    detail::Mutex mutex;
    Library library{"functional", Library::Kind::fragment};
    std::map<const detail::OpRecord*, Op> made;
  };
  static Twins& twins = *new Twins;  // Never destroyed: graphs hold these operators.

  const std::scoped_lock lock(twins.mutex);
  if (const auto found = twins.made.find(&op.record()); found != twins.made.end()) {
    return found->second;
  }
  const auto kernel = [op](const Op& /*twin*/, Arguments args) { return call_on_copies(op, args); };
  const auto twin = twins.library.define(twin_schema(op.schema()))
                        .default_kernel(kernel)
                        .kernel(Key::fake, kernel);
  for (const Tag tag :
       {Tag::random, Tag::data_dependent, Tag::non_differentiable, Tag::effectful}) {
    if (op.has_tag(tag)) {
      twin.tag(tag);
    }
  }
  return twins.made.emplace(&op.record(), twin).first->second;
}

}  // namespace strata
