#include "functional_form.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace strata::detail {
namespace {

/// Finds the ways in which `pure` can take the arguments of `writing`: in order, leaving out only
/// written ones and the last ones.
struct ArgumentMatcher {
  void search(size_t own, size_t next, uint64_t taken) {
    if (next == pure.size()) {
      found.push_back(taken);
      return;
    }
    if (own == writing.size() || found.size() > 1) {
      return;
    }
    if (writing[own].type == pure[next].type &&
        (!by_name || writing[own].name == pure[next].name)) {
      search(own + 1, next + 1, taken | (uint64_t{1} << own));
    }
    if (writing[own].is_written()) {
      search(own + 1, next, taken);
    }
  }

  std::span<const Parameter> writing;
  std::span<const Parameter> pure;
  bool by_name;
  std::vector<uint64_t> found = {};
};

std::string argument_names(const Schema& schema, uint64_t chosen) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < schema.arguments.size(); ++i) {
    if (((chosen >> i) & 1) != 0) {
      names.emplace_back(schema.arguments[i].name);
    }
  }
  return fmt::format("({})", fmt::join(names, ", "));
}

[[noreturn]] void refuse_form(const Schema& writing, const Schema& pure, std::string_view reason) {
  throw SchemaError("{} cannot write the result of {}: {}", writing, pure, reason);
}

/// Any tensor result may be undefined, so it need not say that it is optional.
Type as_result_type(Type type) {
  if (type.holds_tensors()) {
    type.is_optional = type.has_optional_elements = false;
  }
  return type;
}

void check_form_results(const Schema& writing, const Schema& pure) {
  const std::vector<Parameter> outputs = outputs_of(writing);
  const auto type_of = [](const Parameter& parameter) { return as_result_type(parameter.type); };
  if (std::ranges::equal(outputs, pure.results, {}, type_of, type_of)) {
    return;
  }
  std::vector<std::string> expected;
  expected.reserve(outputs.size());
  for (const Parameter& output : outputs) {
    expected.push_back(to_string(output.type) + (output.name.empty() ? "" : ' ' + output.name));
  }
  refuse_form(writing, pure,
              fmt::format("the pure form must return ({}): the new value of each written argument, "
                          "and then any other results",
                          fmt::join(expected, ", ")));
}

}  // namespace

std::vector<Parameter> outputs_of(const Schema& schema) {
  std::vector<Parameter> outputs;
  std::ranges::copy_if(schema.arguments, std::back_inserter(outputs), &Parameter::is_written);
  std::ranges::remove_copy_if(schema.results, std::back_inserter(outputs), &Parameter::is_written);
  return outputs;
}

void check_outputs_are_separate(const Schema& writing) {
  for (size_t i = 0; i < writing.results.size(); ++i) {
    for (const Parameter& argument : writing.arguments) {
      if (!writing.results[i].is_written() && may_alias(writing.results[i], argument)) {
        throw SchemaError(
            "{} cannot be given a derivative, since it both writes and returns a view: result {} "
            "may share memory with '{}'. Make it a composite, or take the view outside it",
            writing, i, argument.name);
      }
    }
  }
}

uint64_t match_functional_form(const Schema& writing, const Schema& pure) {
  if (!writing.is_mutating()) {
    refuse_form(writing, pure, "it writes to no argument; mark those that it does as Tensor(a!)");
  }
  if (pure.is_mutating()) {
    refuse_form(writing, pure, "that writes to an argument too, but must be pure");
  }
  check_outputs_are_separate(writing);
  check_form_results(writing, pure);
  for (const bool by_name : {true, false}) {
    ArgumentMatcher matcher{writing.arguments, pure.arguments, by_name};
    matcher.search(0, 0, 0);
    if (matcher.found.size() > 1) {
      refuse_form(writing, pure,
                  fmt::format("the pure form could take {} or {}; give its arguments the names of "
                              "those that are meant",
                              argument_names(writing, matcher.found[0]),
                              argument_names(writing, matcher.found[1])));
    }
    if (!matcher.found.empty()) {
      return matcher.found[0];
    }
  }
  refuse_form(writing, pure,
              "the pure form must take the same types of arguments in the same order, and may "
              "leave out only written ones and the last ones");
}

}  // namespace strata::detail
