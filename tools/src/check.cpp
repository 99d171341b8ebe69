#include "check.h"

#include <fmt/ranges.h>
#include <strata/testing/backend_check.h>
#include <strata/testing/op_database.h>
#include <strata/testing/test_device.h>

#include <algorithm>
#include <map>
#include <ostream>

#include "ops.h"
#include "samples/check_samples.h"
#include "samples/named_reference.h"

namespace strata::tools {
namespace {

using Status = CheckResult::Status;

std::vector<Op> sorted_once(std::vector<Op> ops) {
  std::ranges::sort(ops, {}, &Op::full_name);
  ops.erase(std::ranges::unique(ops).begin(), ops.end());
  return ops;
}

std::vector<Op> named_ops(std::span<const std::string> names) {
  std::vector<Op> ops;
  for (const std::string& name : names) {
    std::ranges::copy(find_ops(name), std::back_inserter(ops));
  }
  return sorted_once(std::move(ops));
}

std::vector<Op> chosen_ops(std::span<const std::string> names, std::span<const SampleCall> calls,
                           std::span<const NamedReference> references, const Libraries& libraries,
                           std::span<const OpEntry> entries) {
  std::vector<Op> ops = named_ops(names);
  std::ranges::transform(calls, std::back_inserter(ops), &SampleCall::op);
  std::ranges::transform(references, std::back_inserter(ops), &NamedReference::op);
  if (!ops.empty()) {
    return sorted_once(std::move(ops));
  }
  std::ranges::transform(libraries.bridged, std::back_inserter(ops), &ExtensionOp::op);
  for (const Plugin& plugin : libraries.plugins) {
    std::ranges::copy(plugin.ops(), std::back_inserter(ops));
  }
  if (libraries.plugins.empty() && libraries.extensions.empty()) {
    for (const OpEntry& entry : entries) {
      ops.push_back(get_op(entry.op));
    }
  }
  return sorted_once(std::move(ops));
}

std::string ask_for_entry(const Op& op) {
  return fmt::format(
      "FAILED {0} has no samples. Add them where it is defined:\n"
      "  add_op_entry({{.op = \"{0}\", .samples = [](Sampler& make) {{ return Samples{{...}}; "
      "}}}});",
      op);
}

Verdict check_entry(const OpEntry& entry, const OpcheckOptions& options) {
  try {
    const OpcheckReport report = opcheck(entry, options);
    return report ? Verdict{Status::passed, ""} : Verdict{Status::failed, to_string(report)};
  } catch (const std::exception& error) {
    return {Status::failed, fmt::format("FAILED {} has an entry that cannot be checked: {}",
                                        entry.op, error.what())};
  }
}

Verdict check_op(const Op& op, bool is_bridged, std::span<const SampleCall> calls,
                 std::span<const OpEntry> entries, const OpcheckOptions& options) {
  if (std::ranges::count(calls, op, &SampleCall::op) > 0) {
    return check_samples(op, calls, options);
  }
  const auto entry =
      std::ranges::find(entries, op, [](const OpEntry& each) { return get_op(each.op); });
  if (entry != entries.end()) {
    return is_bridged ? check_bridged_entry(*entry, options) : check_entry(*entry, options);
  }
  if (is_bridged) {
    return check_guessed_sample(op, options);
  }
  return op.is_composite() ? Verdict{Status::skipped, ""}
                           : Verdict{Status::failed, ask_for_entry(op)};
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

bool check_ops(const CheckOptions& options, const Libraries& libraries, std::ostream& out,
               std::ostream& err) {
  OpcheckOptions chosen{.huge = options.huge};
  std::erase_if(chosen.checks, [&](Check check) {
    return !options.checks.empty() && std::ranges::count(options.checks, to_string(check)) == 0;
  });
  std::vector<SampleCall> calls;
  std::ranges::transform(options.samples, std::back_inserter(calls), parse_sample);
  const std::vector<OpEntry> entries = op_entries();
  const std::vector<NamedReference> references = parse_references(options.references);
  const auto verdict_on = [&](const Op& op) {
    const auto named = std::ranges::find(references, op, &NamedReference::op);
    chosen.reference = named != references.end() ? named->reference : Reference();
    const auto bridged = std::ranges::find(libraries.bridged, op, &ExtensionOp::op);
    const bool is_bridged = bridged != libraries.bridged.end();
    Verdict verdict = check_op(op, is_bridged, calls, entries, chosen);
    if (const std::string cause = is_bridged ? bridged->why_no_shape_rule() : ""; !cause.empty()) {
      verdict.text += fmt::format("  it has no shape rule, since {}\n", cause);
    }
    return verdict;
  };

  std::map<Status, int> counts;
  for (const Op& op : chosen_ops(options.names, calls, references, libraries, entries)) {
    const auto [status, text] = verdict_on(op);
    ++counts[status];
    if (!text.empty()) {
      // Flushed, so that it is not lost if the next kernel crashes.
      out << text << (text.ends_with('\n') ? "" : "\n") << std::flush;
    }
  }
  const int passed = counts[Status::passed];
  const int failed = counts[Status::failed];
  out << fmt::format("{} passed, {} failed, {} skipped\n", passed, failed, counts[Status::skipped]);
  if (passed + failed == 0) {
    err << "strata: there was nothing to check; "
        << (libraries.extensions.empty() ? "a composite is checked only if it has an entry\n"
                                         : "give a call with --sample\n");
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
  for (const Op& op : options.names.empty() ? all_ops() : named_ops(options.names)) {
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
