#include <fmt/ranges.h>
#include <strata/testing/opcheck.h>

#include <algorithm>

#include "checks.h"
#include "runner.h"

namespace strata {
namespace {

using Status = CheckResult::Status;

Op find_overload(const std::string& name) {
  std::vector<Op> overloads = all_ops();
  std::erase_if(overloads, [&](const Op& op) { return op.name() != name; });
  // An `out` form makes no name ambiguous.
  std::erase_if(overloads, [](const Op& op) {
    const auto& arguments = op.schema().arguments;
    return !op.schema().overload.empty() && !arguments.empty() &&
           arguments.back().is_keyword_only && arguments.back().is_written();
  });
  if (overloads.size() > 1) {
    throw DispatchError(
        "opcheck: {} has several overloads; choose one of {}, adding '.default' to one without an "
        "overload name",
        name, fmt::join(overloads, ", "));
  }
  return overloads.empty() ? get_op(name) : overloads[0];
}

std::string indented(std::string_view text, size_t width) {
  std::string result;
  for (const char c : text) {
    result += c == '\n' ? c + std::string(width, ' ') : std::string(1, c);
  }
  return result;
}

}  // namespace

std::string_view to_string(Check check) { return opchecking::info_of(check).name; }

Check parse_check(std::string_view name) {
  const auto* const found =
      std::ranges::find(all_checks, name, [](Check check) { return to_string(check); });
  if (found == all_checks.end()) {
    throw ValueError("there is no check '{}'; the checks are {}", name,
                     fmt::join(all_checks, ", "));
  }
  return *found;
}

std::vector<Check> OpcheckReport::failed() const {
  std::vector<Check> checks;
  for (const CheckResult& result : results) {
    if (result.status == Status::failed) {
      checks.push_back(result.check);
    }
  }
  return checks;
}

const CheckResult& OpcheckReport::operator[](Check check) const {
  const auto found = std::ranges::find(results, check, &CheckResult::check);
  if (found == results.end()) {
    throw ValueError("the check '{}' was not among those to run", check);
  }
  return *found;
}

void OpcheckReport::merge(const OpcheckReport& other) {
  for (const CheckResult& result : other.results) {
    const auto own = std::ranges::find(results, result.check, &CheckResult::check);
    if (own == results.end()) {
      results.push_back(result);
    } else if (result.status > own->status || own->status == Status::skipped) {
      *own = result;
    }
  }
}

std::string to_string(const OpcheckReport& report) {
  std::string text = fmt::format("opcheck of {} {}\n", report.op, report ? "passed" : "failed");
  const std::vector<CheckResult>& results = report.results;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [check, status, input, detail, reproducer] = results[i];
    if (status == Status::failed) {
      text += fmt::format("  {}: FAILED\n    input: {}\n    fault: {}\n", check,
                          indented(input, 11), indented(detail, 11));
      text += reproducer.empty()
                  ? ""
                  : fmt::format("    as a test:\n      {}\n", indented(reproducer, 6));
    } else if (status == Status::passed) {
      text += fmt::format("  {}: passed\n", check);
    } else {
      text += fmt::format("  {}", check);
      while (i + 1 < results.size() && results[i + 1].status == status &&
             results[i + 1].detail == detail) {
        text += fmt::format(", {}", results[++i].check);
      }
      text += fmt::format(": skipped, as {}\n", detail);
    }
  }
  return text;
}

OpOrName::OpOrName(const std::string& name) : op(find_overload(name)) {}

std::function<Values(Arguments)> Reference::bind(const Op& op) const {
  try {
    return [op, kernel = adapt_(op.schema())](Arguments args) {
      return kernel->call(op, args, nullptr);
    };
  } catch (const SchemaError& error) {
    throw SchemaError("the reference must have a signature that a kernel could: {}", error.what());
  }
}

OpcheckReport opcheck(const OpOrName& op, const Sample& sample, const OpcheckOptions& options) {
  const opchecking::Trial trial{op.op, opchecking::arguments_of(op.op.schema(), sample), options};
  return opchecking::run_checks({{.sample = trial}});
}

}  // namespace strata
