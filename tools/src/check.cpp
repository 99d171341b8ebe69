#include "check.h"

#include <strata/testing/op_database.h>

#include <algorithm>
#include <ostream>

#include "ops.h"

namespace strata::tools {
namespace {

std::vector<Op> chosen_ops(std::span<const std::string> names, std::span<const Plugin> plugins,
                           std::span<const OpEntry> entries) {
  std::vector<Op> ops;
  if (!names.empty()) {
    for (const std::string& name : names) {
      std::ranges::copy(find_ops(name), std::back_inserter(ops));
    }
  } else if (!plugins.empty()) {
    for (const Plugin& plugin : plugins) {
      std::ranges::copy(plugin.ops(), std::back_inserter(ops));
    }
  } else {
    for (const OpEntry& entry : entries) {
      ops.push_back(get_op(entry.op));
    }
  }
  std::ranges::sort(ops, {}, &Op::full_name);
  ops.erase(std::ranges::unique(ops).begin(), ops.end());
  return ops;
}

std::string ask_for_entry(const Op& op) {
  return fmt::format(
      "FAILED {0} has no samples. Add them where it is defined:\n"
      "  add_op_entry({{.op = \"{0}\", .samples = [](Sampler& make) {{ return Samples{{...}}; "
      "}}}});",
      op);
}

/// Empty if the entry passes.
std::string failure_of(const OpEntry& entry, const OpcheckOptions& options) {
  try {
    const OpcheckReport report = opcheck(entry, options);
    return report ? "" : to_string(report);
  } catch (const std::exception& error) {
    return fmt::format("FAILED {} has an entry that cannot be checked: {}", entry.op, error.what());
  }
}

}  // namespace

std::vector<std::string> check_names() {
  std::vector<std::string> names(all_checks.size());
  std::ranges::transform(all_checks, names.begin(), [](Check check) { return to_string(check); });
  return names;
}

bool check_ops(const CheckOptions& options, std::span<const Plugin> plugins, std::ostream& out,
               std::ostream& err) {
  OpcheckOptions chosen;
  std::erase_if(chosen.checks, [&](Check check) {
    return !options.checks.empty() && std::ranges::count(options.checks, to_string(check)) == 0;
  });
  const std::vector<OpEntry> entries = op_entries();
  int passed = 0;
  int failed = 0;
  int skipped = 0;
  for (const Op& op : chosen_ops(options.names, plugins, entries)) {
    const auto entry =
        std::ranges::find(entries, op, [](const OpEntry& each) { return get_op(each.op); });
    if (entry == entries.end() && op.is_composite()) {
      ++skipped;
      continue;
    }
    const std::string failure =
        entry == entries.end() ? ask_for_entry(op) : failure_of(*entry, chosen);
    ++(failure.empty() ? passed : failed);
    if (!failure.empty()) {
      // Flushed, so that it is not lost if the next kernel crashes.
      out << failure << (failure.ends_with('\n') ? "" : "\n") << std::flush;
    }
  }
  out << fmt::format("{} passed, {} failed, {} skipped\n", passed, failed, skipped);
  if (passed + failed == 0) {
    err << "strata: there was nothing to check; a composite is checked only if it has an entry\n";
  }
  return passed > 0 && failed == 0;
}

}  // namespace strata::tools
