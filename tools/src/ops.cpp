#include "ops.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace strata::tools {
namespace {

/// "aten::add.Tensor" in its parts, of which the outer two may be empty.
struct OpName {
  explicit OpName(std::string_view text) {
    if (const size_t colons = text.find("::"); colons != std::string_view::npos) {
      name_space = text.substr(0, colons);
      text.remove_prefix(colons + 2);
    }
    const size_t dot = text.find('.');
    base = text.substr(0, dot);
    overload = dot == std::string_view::npos ? "" : text.substr(dot + 1);
  }

  [[nodiscard]] bool fits(const Op& op) const {
    const OpName full(op.full_name());
    return base == full.base && (name_space.empty() || name_space == full.name_space) &&
           (overload.empty() || overload == (full.overload.empty() ? "default" : full.overload));
  }

  std::string_view name_space;
  std::string_view base;
  std::string_view overload;
};

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

/// The overloads of a name that is spelled right, otherwise the few names nearest to it.
std::vector<std::string> near_names(std::string_view wanted) {
  constexpr size_t most = 6;
  std::vector<std::string> overloads;
  std::set<std::pair<size_t, std::string>> by_distance;
  for (const Op& op : all_ops()) {
    const std::string_view base = OpName(op.full_name()).base;
    const size_t distance = edit_distance(wanted, base);
    if (distance == 0) {
      overloads.push_back(op.full_name());
    } else if (distance <= 1 + (wanted.size() / 4) || base.find(wanted) != std::string_view::npos) {
      by_distance.emplace(distance, op.name());
    }
  }
  if (!overloads.empty()) {
    return overloads;
  }
  std::vector<std::string> names;
  for (auto near = by_distance.begin(); near != by_distance.end() && names.size() < most; ++near) {
    names.push_back(near->second);
  }
  return names;
}

std::string describe_op(const Op& op) {
  std::string text = fmt::format("{}\n", op.schema());
  if (const std::vector<Tag> tags = op.tags(); !tags.empty()) {
    text += fmt::format("  {:<14}{}\n", "tags", fmt::join(tags, ", "));
  }
  const std::vector<Registration> registrations = op.registrations();
  size_t width = 0;
  for (const Registration& entry : registrations) {
    width = std::max(width, entry.detail.size());
  }
  for (const Registration& entry : registrations) {
    text +=
        fmt::format("  {:<13} {:<{}}  {}\n", entry.subject, entry.detail, width, entry.location);
  }
  return text;
}

}  // namespace

std::string list_ops() {
  std::string text;
  for (const Op& op : all_ops()) {
    text += fmt::format("{}\n", op.schema());
  }
  return text;
}

std::vector<Op> find_ops(std::string_view name) {
  const OpName wanted(name);
  std::vector<Op> found = all_ops();
  std::erase_if(found, [&](const Op& op) { return !wanted.fits(op); });
  if (!found.empty()) {
    return found;
  }
  const std::vector<std::string> near = near_names(wanted.base);
  if (near.empty()) {
    throw ValueError("there is no operator '{}'; `strata ops` lists them all", name);
  }
  throw ValueError("there is no operator '{}'; did you mean {}?", name, fmt::join(near, ", "));
}

std::string describe_ops(std::string_view name) {
  std::vector<std::string> descriptions;
  std::ranges::transform(find_ops(name), std::back_inserter(descriptions), describe_op);
  return fmt::format("{}", fmt::join(descriptions, "\n"));
}

}  // namespace strata::tools
