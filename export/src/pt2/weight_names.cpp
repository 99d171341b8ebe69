#include "weight_names.h"

#include <algorithm>
#include <set>

#include "json.h"

namespace strata::pt2 {
namespace {

using NameMatches = std::map<std::string, std::string>;

/// The empty one, and each other such as "model." that at least half of `count` names start with.
/// One stands before those that start with it.
std::vector<std::string_view> common_prefixes(const std::vector<std::string_view>& names,
                                              size_t count) {
  std::map<std::string_view, size_t> counts;
  for (const std::string_view name : names) {
    for (size_t dot = name.find('.'); dot != std::string_view::npos;
         dot = name.find('.', dot + 1)) {
      ++counts[name.substr(0, dot + 1)];
    }
  }
  std::vector<std::string_view> prefixes{""};
  for (const auto& [prefix, users] : counts) {
    if (2 * users >= count) {
      prefixes.push_back(prefix);
    }
  }
  return prefixes;
}

NameMatches renamed_paths(std::span<const std::string> paths, std::string_view own,
                          std::string_view theirs, const TensorMap& weights) {
  NameMatches matches;
  for (const std::string& path : paths) {
    if (path.starts_with(own)) {
      if (std::string name = std::string(theirs).append(path, own.size()); weights.contains(name)) {
        matches.emplace(path, std::move(name));
      }
    }
  }
  return matches;
}

}  // namespace

std::string some_of(const std::vector<std::string>& names, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) {
    text += (i == 0 ? "" : i + 1 == names.size() ? " and " : ", ") + in_quotes(names[i]);
  }
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

NameMatches match_names(std::span<const std::string> paths, std::span<const std::string> wanted,
                        const TensorMap& weights) {
  NameMatches exact = renamed_paths(paths, "", "", weights);
  if (exact.size() == weights.size() || wanted.empty()) {
    return exact;
  }
  std::vector<std::string_view> names;
  for (const auto& [name, tensor] : weights) {
    names.push_back(name);
  }
  using Change = std::pair<std::string_view, std::string_view>;
  Change best;
  std::optional<Change> rival;
  NameMatches found = renamed_paths(wanted, "", "", weights);
  const std::vector<std::string_view> their_prefixes = common_prefixes(names, wanted.size());
  for (const std::string_view own :
       common_prefixes({wanted.begin(), wanted.end()}, wanted.size())) {
    for (const std::string_view theirs : their_prefixes) {
      NameMatches matches = renamed_paths(wanted, own, theirs, weights);
      if (matches.size() > found.size()) {
        found = std::move(matches);
        best = {own, theirs};
        rival.reset();
      } else if (matches.size() == found.size() && matches != found && best != Change()) {
        rival = {own, theirs};
      }
    }
  }
  if (rival) {
    throw IoError(
        "the weights fit in two ways: with {} for the program's prefix {}, and with {} for {}; "
        "give the right ones under the program's own names",
        in_quotes(best.second), in_quotes(best.first), in_quotes(rival->second),
        in_quotes(rival->first));
  }
  NameMatches matches = renamed_paths(paths, best.first, best.second, weights);
  for (const auto& [path, name] : matches) {
    exact.erase(name);
  }
  matches.merge(exact);
  return matches;
}

}  // namespace strata::pt2
