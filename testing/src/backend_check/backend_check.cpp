#include <strata/backend/cpu_fallback.h>
#include <strata/dispatch/key_scope.h>
#include <strata/testing/backend_check.h>

#include <algorithm>
#include <array>
#include <map>

#include "probe.h"

namespace strata {
namespace {

constexpr std::array coverage_names{"native", "generic", "decomposed", "fallback", "missing"};

bool lacks_kernel(Coverage coverage) {
  return coverage == Coverage::fallback || coverage == Coverage::missing;
}

/// Aligns the later lines of `text` with its first, which follows "    input: ".
std::string under_label(std::string text) {
  for (size_t at = text.find('\n'); at != std::string::npos; at = text.find('\n', at + 1)) {
    text.insert(at + 1, 11, ' ');
  }
  return text;
}

OpConformance check_on_device(const Op& op, const OpEntry* entry, Device device,
                              const BackendCheckOptions& options) {
  OpConformance result{.op = op.full_name(), .coverage = coverage_of(op, device)};
  if (op.has_tag(Tag::effectful) && entry == nullptr) {
    return result;
  }
  std::set<std::string> reached = {op.full_name()};
  const backend_checking::Probe* current = nullptr;
  std::vector<backend_checking::Probe> probes;
  try {
    probes = backend_checking::probes_for(op, entry, result.coverage, options.dtypes);
    for (const backend_checking::Probe& probe : probes) {
      current = &probe;
      const FallbackCounter fallbacks;
      result.calls += compare_with_cpu(op, probe, device, options.tolerance, reached) ? 1 : 0;
      if (result.coverage == Coverage::native && fallbacks.counts().contains(op.full_name())) {
        ++result.calls_fallen_back;
      }
    }
  } catch (const std::exception& error) {
    result.input = current != nullptr ? describe_probe(op, *current) : "its samples";
    result.fault = error.what();
  }
  if (probes.empty() && entry == nullptr && result.coverage == Coverage::native &&
      !result.has_failed()) {
    result.input = "none";
    result.fault =
        "the backend has a kernel for it, but it has no samples; give it some with "
        "add_op_entry()";
  }
  std::ranges::copy_if(reached, std::back_inserter(result.reached), [&](const std::string& name) {
    return lacks_kernel(coverage_of(get_op(name), device));
  });
  return result;
}

}  // namespace

std::string_view to_string(Coverage coverage) {
  return coverage_names.at(static_cast<size_t>(coverage));
}

Coverage coverage_of(const Op& op, Device device) {
  if (op.has_kernel(device.key())) {
    return Coverage::native;
  }
  if (op.is_composite()) {
    return Coverage::decomposed;
  }
  const std::vector<Registration> lines = op.registrations();
  const auto line = std::ranges::find(lines, std::optional(device.key()), &Registration::key);
  if (line == lines.end()) {
    return Coverage::missing;
  }
  return line->detail == "default kernel" ? Coverage::generic : Coverage::fallback;
}

BackendReport::operator bool() const {
  return std::ranges::none_of(ops, &OpConformance::has_failed);
}

std::vector<BackendReport::Demand> BackendReport::most_wanted() const {
  std::map<std::string, int64_t> counts;
  for (const OpConformance& result : ops) {
    for (const std::string& primitive : result.reached) {
      ++counts[primitive];
    }
  }
  std::vector<Demand> demands;
  demands.reserve(counts.size());
  for (const auto& [primitive, count] : counts) {
    demands.push_back({primitive, count});
  }
  std::ranges::sort(demands, [](const Demand& a, const Demand& b) {
    return a.operators != b.operators ? a.operators > b.operators : a.primitive < b.primitive;
  });
  return demands;
}

std::string BackendReport::summary() const {
  std::string text = fmt::format("{} has", device);
  for (size_t i = 0; i < coverage_names.size(); ++i) {
    text += fmt::format("{} {} {}", i == 0 ? "" : ",",
                        std::ranges::count(ops, static_cast<Coverage>(i), &OpConformance::coverage),
                        coverage_names[i]);
  }
  constexpr size_t shown = 15;
  const std::vector<Demand> demands = most_wanted();
  text += demands.empty() ? "\n" : "\nmost wanted kernels, by the operators that reach them:\n";
  for (const Demand& demand : std::span(demands).first(std::min(shown, demands.size()))) {
    text += fmt::format("{:6}  {}\n", demand.operators, demand.primitive);
  }
  const int64_t failed = std::ranges::count_if(ops, &OpConformance::has_failed);
  const int64_t skipped = std::ranges::count_if(
      ops, [](const OpConformance& result) { return result.calls == 0 && !result.has_failed(); });
  return text + fmt::format("{} passed, {} failed, {} skipped\n",
                            std::ssize(ops) - failed - skipped, failed, skipped);
}

std::string to_string(const OpConformance& result) {
  const std::string head = fmt::format("{:<10}  {}", to_string(result.coverage), result.op);
  if (result.has_failed()) {
    return fmt::format("{}: FAILED\n    input: {}\n    fault: {}\n", head,
                       under_label(result.input), under_label(result.fault));
  }
  if (result.calls == 0) {
    return head + ": skipped, as it has no samples\n";
  }
  const std::string fallen_back =
      result.calls_fallen_back == 0
          ? ""
          : fmt::format(", of which {} fell back", result.calls_fallen_back);
  return fmt::format("{}: passed {} calls{}\n", head, result.calls, fallen_back);
}

std::string to_string(const BackendReport& report) {
  std::string text;
  for (const OpConformance& result : report.ops) {
    text += to_string(result);
  }
  return text + report.summary();
}

BackendReport check_backend(Device device, const BackendCheckOptions& options) {
  if (device.is_cpu()) {
    throw ValueError(
        "check_backend: argument 'device' is the CPU, which is what a backend is compared with; "
        "use opcheck() for its operators");
  }
  const CleanStateScope clean;
  const backend_checking::GeneratorRestorer generators(device);  // Samples may draw too.
  std::map<std::string, OpEntry> entries;
  for (OpEntry& entry : op_entries()) {
    entries.emplace(get_op(entry.op).full_name(), std::move(entry));
  }
  for (OpEntry& entry : backend_checking::composite_entries()) {
    entries.try_emplace(std::string(entry.op), std::move(entry));
  }
  BackendReport report{.device = device};
  for (const Op& op : options.ops.empty() ? all_ops() : options.ops) {
    const auto entry = entries.find(op.full_name());
    report.ops.push_back(
        check_on_device(op, entry != entries.end() ? &entry->second : nullptr, device, options));
  }
  return report;
}

}  // namespace strata
