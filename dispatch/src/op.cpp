#include <fmt/ranges.h>
#include <strata/dispatch/op.h>

#include <algorithm>
#include <bit>

#include "registry.h"

namespace strata {

using detail::Registry;

bool detail::Table::lists_as_non_differentiable(size_t index) const {
  return std::ranges::count(non_differentiable_results, index) > 0;
}

std::vector<Tag> Op::tags() const {
  std::vector<Tag> all;
  for (uint32_t bits = detail::TableGuard().load(*record_).tags; bits != 0; bits &= bits - 1) {
    all.push_back(static_cast<Tag>(std::countr_zero(bits)));
  }
  return all;
}

std::optional<Op> Op::functional_form() const {
  const detail::OpRecord* const functional = detail::TableGuard().load(*record_).functional;
  return functional != nullptr ? std::optional(Op(*functional)) : std::nullopt;
}

Values Op::functional_arguments(Arguments args) const {
  const uint64_t taken = detail::TableGuard().load(*record_).functional_arguments;
  Values chosen;
  for (size_t i = 0; i < args.size(); ++i) {
    if (((taken >> i) & 1) != 0) {
      chosen.push_back(args[i]);
    }
  }
  return chosen;
}

std::vector<Registration> Op::registrations() const { return Registry::instance().describe(*this); }

std::optional<Op> find_op(std::string_view full_name) {
  if (constexpr std::string_view suffix = ".default"; full_name.ends_with(suffix)) {
    full_name.remove_suffix(suffix.size());
  }
  return Registry::instance().find(full_name);
}

Op get_op(std::string_view full_name) {
  if (const std::optional<Op> op = find_op(full_name)) {
    return *op;
  }
  std::vector<Op> overloads = all_ops();
  const std::string_view name = full_name.substr(0, full_name.find('.'));
  std::erase_if(overloads, [&](const Op& op) { return op.name() != name; });
  if (overloads.empty()) {
    throw DispatchError("there is no operator '{}'", full_name);
  }
  throw DispatchError("there is no operator '{}'; its overloads are {}", full_name,
                      fmt::join(overloads, ", "));
}

std::vector<Op> all_ops() { return Registry::instance().all(); }

}  // namespace strata
