#include "check.h"

#include <fmt/ranges.h>
#include <strata/testing/backend_check.h>
#include <strata/testing/op_database.h>
#include <strata/testing/test_device.h>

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

Device find_device(const std::string& name) {
  if (name == "test" || name.starts_with("test:")) {
    (void)test_device();  // Its first use registers it.
  }
  const std::optional<Device> device = parse_device(name);
  if (!device) {
    throw ValueError(
        "there is no device '{}'; load the plugin that provides it with --load, or use 'test'",
        name);
  }
  return *device;
}

DType find_dtype(const std::string& name) {
  const std::optional<DType> found = parse_dtype(name);
  if (!found) {
    throw ValueError("there is no dtype '{}'; the dtypes are {}", name,
                     fmt::join(all_dtypes, ", "));
  }
  return *found;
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

bool check_device(const CheckOptions& options, std::ostream& out) {
  BackendReport report{.device = find_device(options.device)};
  BackendCheckOptions chosen;
  if (!options.dtypes.empty()) {
    chosen.dtypes.resize(options.dtypes.size());
    std::ranges::transform(options.dtypes, chosen.dtypes.begin(), find_dtype);
  }
  for (const Op& op : options.names.empty() ? all_ops() : chosen_ops(options.names, {}, {})) {
    chosen.ops = {op};
    // Flushed, so that the last line tells where a kernel crashed.
    out << to_string(report.ops.emplace_back(check_backend(report.device, chosen).ops[0]))
        << std::flush;
  }
  out << report.summary();
  return report && std::ranges::any_of(
                       report.ops, [](const OpConformance& result) { return result.calls > 0; });
}

}  // namespace strata::tools
