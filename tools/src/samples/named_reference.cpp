#include "samples/named_reference.h"

#include <algorithm>

#include "samples/sample_text.h"

namespace strata::tools {
namespace {

/// A call converts between kinds of numbers, and says so if it cannot.
bool can_stand_for(const Parameter& other, const Parameter& own) {
  return other.type.holds_tensors() == own.type.holds_tensors() &&
         (other.type.is_list == own.type.is_list || other.type.length > 0) &&
         other.is_written() == own.is_written();
}

bool can_serve_as_reference(const Schema& other, const Schema& own) {
  const std::span<const Parameter> arguments = other.arguments;
  const size_t count = std::min(arguments.size(), own.arguments.size());
  return std::ranges::equal(arguments.first(count), own.arguments, can_stand_for) &&
         std::ranges::all_of(
             arguments.subspan(count),
             [](const Parameter& each) { return each.default_value.has_value(); }) &&
         std::ranges::equal(other.results, own.results, can_stand_for);
}

NamedReference parse_reference(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    throw ValueError("write it as OP=OTHER, such as ext::my_silu=aten::silu");
  }
  const Op op = parse_op(text.substr(0, equals));
  const Op other = parse_op(text.substr(equals + 1));
  if (other == op) {
    throw ValueError("an operator always agrees with itself; name another");
  }
  if (!can_serve_as_reference(other.schema(), op.schema())) {
    throw ValueError("{} does not have the arguments and results of {}", other.schema(),
                     op.schema());
  }
  return {op, [other](const Op& /*op*/, Arguments args) -> Values { return other.call(args); }};
}

}  // namespace

std::vector<NamedReference> parse_references(std::span<const std::string> texts) {
  std::vector<NamedReference> references;
  for (const std::string& text : texts) {
    try {
      NamedReference named = parse_reference(text);
      if (std::ranges::count(references, named.op, &NamedReference::op) > 0) {
        throw ValueError("{} has one already", named.op);
      }
      references.push_back(std::move(named));
    } catch (const Error& error) {
      throw ValueError("cannot use the reference '{}': {}", text, error.what());
    }
  }
  return references;
}

}  // namespace strata::tools
