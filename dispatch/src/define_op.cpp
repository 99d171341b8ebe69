#include <fmt/ranges.h>
#include <strata/dispatch/define_op.h>

#include <algorithm>

namespace strata::detail {
namespace {

/// It goes by way of text, so that names and defaults are held to the rules of any other schema.
Schema from_signature(const OpDeclaration& declaration, std::span<const CppType> arguments,
                      std::span<const CppType> results) {
  const std::vector<std::string>& names = declaration.arguments;
  if (const size_t count = names.size() - std::ranges::count(names, "*");
      count != arguments.size()) {
    const bool may_fill = count > arguments.size() && count <= arguments.size() + results.size();
    throw SchemaError("{}: the kernel takes {} arguments, but .arguments names {}: [{}]{}",
                      declaration.name, arguments.size(), count, fmt::join(names, ", "),
                      may_fill ? ". A `Tensor&` parameter stands for a result to fill; take an "
                                 "argument as `const Tensor&`, even to write to it"
                               : "");
  }
  const auto text_of = [&](const CppType& type) {
    if (!type) {
      throw SchemaError("{}: no type can be inferred from `Unused`; write the argument's type",
                        declaration.name);
    }
    return to_string(*type);
  };
  std::vector<std::string> parameters(names.size());
  auto type = arguments.begin();
  for (size_t i = 0; i < names.size(); ++i) {
    parameters[i] = names[i] == "*" ? names[i] : text_of(*type++) + ' ' + names[i];
  }
  std::vector<std::string> returned(results.size());
  std::ranges::transform(results, returned.begin(), text_of);
  return Schema::parse(fmt::format("{}({}) -> ({})", declaration.name, fmt::join(parameters, ", "),
                                   fmt::join(returned, ", ")));
}

void check_mutates(const Schema& schema, std::span<const std::string> mutates) {
  for (const std::string& name : mutates) {
    const std::optional<size_t> index = schema.find_argument(name);
    if (!index) {
      throw SchemaError(".mutates names '{}', but there is no such argument in {}", name, schema);
    }
    if (!schema.arguments[*index].type.holds_tensors()) {
      throw SchemaError(".mutates names '{}', but only tensors can be written, in {}", name,
                        schema);
    }
  }
}

}  // namespace

Schema infer_schema(const OpDeclaration& declaration, std::span<const CppType> arguments,
                    std::span<const CppType> results) {
  const bool is_inferred = declaration.schema.empty();
  if (is_inferred ? declaration.name.empty()
                  : !declaration.name.empty() || !declaration.arguments.empty()) {
    throw SchemaError(
        "define_op: give either .name and .arguments, or .schema; .name is '{}' and .schema is "
        "'{}'",
        declaration.name, declaration.schema);
  }
  Schema schema = is_inferred ? from_signature(declaration, arguments, results)
                              : Schema::parse(declaration.schema);
  check_mutates(schema, declaration.mutates);
  for (size_t i = 0; i < schema.arguments.size(); ++i) {
    Parameter& argument = schema.arguments[i];
    const bool is_mutated = std::ranges::count(declaration.mutates, argument.name) > 0;
    if (is_inferred && is_mutated) {
      argument.alias = AliasInfo{.before = {fmt::format("a{}", i)}, .after = {}, .is_write = true};
    } else if (is_mutated != argument.is_written()) {
      throw SchemaError(".mutates {} '{}', but it is {} in {}", is_mutated ? "names" : "leaves out",
                        argument.name, is_mutated ? "not written" : "written", schema);
    }
  }
  return schema;
}

}  // namespace strata::detail
