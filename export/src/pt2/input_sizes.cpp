#include "input_sizes.h"

#include <strata/core/log.h>

#include <algorithm>

#include "modules.h"

namespace strata::pt2 {
namespace {

SymRange range_in(const Json& constraint) {
  const Json* const min = constraint.find("min_val");
  const Json* const max = constraint.find("max_val");
  SymRange range{min != nullptr ? min->integer() : INT64_MIN,
                 max != nullptr ? max->integer() : INT64_MAX};
  // PyTorch writes 2 where it merely traced with a size above 1, and does not enforce that.
  if (range.min == 2 && constraint.find("strata_name") == nullptr) {
    range.min = 1;
  }
  if (range.min > range.max) {
    throw IoError("the range {} is empty", range);
  }
  return range;
}

/// The numbers that guards can name, such as "L['x'].size()[0]".
std::map<std::string, Scalar, std::less<>> sources_of(const Json& signature,
                                                      const ValueTree& inputs, const Graph& graph) {
  std::vector<std::string> paths;
  const Json* const names = signature.find("forward_arg_names");
  for (const ValueTree& group : inputs.items()) {
    for (size_t i = 0; i < group.items().size(); ++i) {
      const bool is_named = names != nullptr && i < names->items().size();
      const std::string name = !group.keys().empty() ? group.keys()[i]
                               : is_named            ? names->items()[i].string()
                                                     : "";
      for (const std::string& path : group.items()[i].paths()) {
        paths.push_back(fmt::format("L['{}']{}", name, path));
      }
    }
  }
  std::map<std::string, Scalar, std::less<>> sources;
  auto input = graph.inputs().rbegin();  // The user's come last.
  for (auto path = paths.rbegin(); path != paths.rend() && input != graph.inputs().rend(); ++path) {
    const ResultSpec& example = (*input++)->results()[0];
    if (const auto* const spec = std::get_if<TensorSpec>(&example)) {
      for (int64_t d = 0; d < spec->dim(); ++d) {
        sources.emplace(fmt::format("{}.size()[{}]", *path, d), spec->shape[d]);
      }
    } else if (const auto& value = std::get<Value>(example); value.is_number()) {
      sources.emplace(*path, value.as<Scalar>());
    }
  }
  return sources;
}

}  // namespace

InputSizes::InputSizes(const Json& program, GraphReader& reader)
    : program_(program), reader_(reader), symbols_(reader.symbols()) {}

ResultSpec InputSizes::example(const Json& argument) {
  if (argument.find("as_tensor") != nullptr) {
    return symbols_.spec(reader_.meta_of(argument),
                         [&](const Json& size) { return size_for(size, {}); });
  }
  return name_in(argument) != nullptr ? size_for(reader_.meta_of(argument), SymRange::all())
                                      : read_literal(argument);
}

SymInt InputSizes::new_symbol(std::string_view name, std::optional<int64_t> example,
                              SymRange otherwise) const {
  if (symbols_.env().symbols().size() == limits::dynamic_sizes) {
    throw IoError("the inputs have more than {} dynamic sizes, which is the limit",
                  limits::dynamic_sizes);
  }
  const Json* const constraint = program_["range_constraints"].find(name);
  const Json* const own_name = constraint != nullptr ? constraint->find("strata_name") : nullptr;
  const SymRange range = constraint != nullptr ? range_in(*constraint) : otherwise;
  return symbols_.env().new_symbol(std::clamp(example.value_or(2), range.min, range.max), range,
                                   checked_name(own_name != nullptr ? own_name->string() : name));
}

/// Defines the symbol of a size such as `2*s0 + 1`, if a run can solve the size for it.
bool InputSizes::define_sole_symbol(const Json& size) {
  const ShapeEnv scratch;
  const Scalar unknown = scratch.new_unbacked_int("", SymRange::all());
  std::string name;
  const auto expression = parse_expression(text_of(size), [&](std::string_view found) {
    name = name.empty() ? found : name;
    return name == found && !symbols_.named(found) ? std::optional(unknown) : std::nullopt;
  });
  if (!expression || !expression->is_symbolic()) {
    return false;
  }
  try {
    Bindings bindings(scratch);
    const std::optional<int64_t> hint = hint_of(size);
    const bool is_solved = !bindings.bind(*expression, hint.value_or(0)) && hint;
    const auto example =
        is_solved ? std::optional(bindings.evaluate(unknown).to<int64_t>()) : std::nullopt;
    symbols_.remember(name, new_symbol(name, example, {}));
    return true;
  } catch (const ValueError&) {
    return false;
  }
}

SymInt InputSizes::size_for(const Json& size, SymRange otherwise) {
  if (const std::optional<SymInt> known = symbols_.find(size)) {
    return *known;
  }
  const std::string& text = text_of(size);
  if (const std::string_view name = expression_name(text); name != text) {
    symbols_.remember(name, new_symbol(name, hint_of(size), otherwise));
  } else if (!define_sole_symbol(size)) {
    const std::string stand_in = fmt::format("size{}", stand_ins_.size());
    stand_ins_.emplace_back(text, new_symbol(stand_in, hint_of(size), otherwise));
    symbols_.remember(text, stand_ins_.back().second);
  }
  const std::optional<SymInt> made = symbols_.find(size);
  if (!made) {
    throw IoError("{} is no size", in_quotes(text));
  }
  return *made;
}

void InputSizes::require(const std::string& text, const Lookup& lookup) {
  const std::optional<Scalar> condition = parse_expression(text, lookup);
  if (condition && condition->is_bool()) {
    reader_.require(condition->to_sym_bool(), text);
  } else {
    log_message(LogLevel::info, "the guard {} is not about sizes alone, and is not enforced",
                in_quotes(text));
  }
}

void InputSizes::add_guards(const Json& signature, const ValueTree& inputs) {
  const Lookup by_name = [&](std::string_view name) { return symbols_.named(name); };
  for (const auto& [text, symbol] : stand_ins_) {
    if (const auto value = parse_expression(text, by_name); value && value->is_integer()) {
      reader_.require(symbol == value->to_sym_int(), text);
    }
  }
  for (const auto& [text, constraint] : program_["range_constraints"].members()) {
    if (const auto value = symbols_.evaluate(text); value && value->is_integer()) {
      const SymRange range = range_in(constraint);
      const SymInt size = value->to_sym_int();
      reader_.require(range.min == INT64_MIN ? true : size >= range.min, text);
      reader_.require(range.max == INT64_MAX ? true : size <= range.max, text);
    }
  }
  if (const Json* const guards = program_.find("guards_code")) {
    const auto sources = sources_of(signature, inputs, reader_.graph());
    for (const Json& guard : guards->items()) {
      require(guard.string(), [&](std::string_view name) {
        const auto found = sources.find(name);
        return found != sources.end() ? std::optional(found->second) : std::nullopt;
      });
    }
  }
}

}  // namespace strata::pt2
