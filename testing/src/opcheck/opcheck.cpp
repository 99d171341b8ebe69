#include <fmt/ranges.h>
#include <strata/dispatch/key_scope.h>
#include <strata/testing/opcheck.h>

#include <algorithm>

#include "trial.h"

namespace strata {
namespace {

using opchecking::Trial;
using Status = CheckResult::Status;

struct CheckInfo {
  std::string_view name;
  void (*run)(const Trial&);
};

const CheckInfo& info_of(Check check) {
  using namespace opchecking;  // NOLINT(google-build-using-namespace): they are all listed here.
  static constexpr std::array<CheckInfo, all_checks.size()> infos = {{
      {"schema", check_schema},
      {"autograd_registration", check_autograd_registration},
      {"layout", check_layout},
      {"fake", check_fake},
      {"trace",
       [](const Trial& trial) {
         check_functionalize(trial);
         check_trace(trial);
       }},
      {"gradient", check_gradient},
      {"second_gradient", check_second_gradient},
      {"forward_mode", check_forward_mode},
      {"vmap", check_vmap},
  }};
  return infos.at(static_cast<size_t>(check));
}

CheckResult run_check(Check check, const std::vector<Trial>& trials) {
  CheckResult result{.check = check};
  for (const Trial& trial : trials) {
    try {
      info_of(check).run(trial);
      result = {.check = check, .status = Status::passed};
    } catch (const opchecking::NotApplicable& reason) {
      if (&trial == trials.data()) {
        result.detail = reason.what();
      }
    } catch (const std::exception& error) {
      return {check, Status::failed, to_string(trial), error.what()};
    }
  }
  return result;
}

std::vector<Trial> trials_for(const Trial& sample) {
  try {
    (void)sample.run(sample.copies());
    return sample.options.variants ? with_variants(sample) : std::vector{sample};
  } catch (const std::exception&) {
    return {sample};  // The checks will meet the error again, and report it.
  }
}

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

std::string indented(std::string_view text) {
  std::string result;
  for (const char c : text) {
    result += c == '\n' ? "\n           " : std::string(1, c);
  }
  return result;
}

}  // namespace

std::string_view to_string(Check check) { return info_of(check).name; }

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
  for (const auto& [check, status, input, detail] : report.results) {
    if (status == Status::failed) {
      text += fmt::format("  {}: FAILED\n    input: {}\n    fault: {}\n", check, indented(input),
                          indented(detail));
    } else {
      text += fmt::format("  {}: {}\n", check,
                          status == Status::passed ? "passed" : "skipped, as " + detail);
    }
  }
  return text;
}

OpOrName::OpOrName(const std::string& name) : op(find_overload(name)) {}

OpcheckReport opcheck(const OpOrName& op, const Sample& sample, const OpcheckOptions& options) {
  return run_checks(Trial{op.op, opchecking::arguments_of(op.op.schema(), sample), options});
}

OpcheckReport opchecking::run_checks(const Trial& sample) {
  const OpcheckOptions& options = sample.options;
  const CleanStateScope clean;
  const std::vector<Trial> trials = trials_for(sample);
  OpcheckReport report{.op = sample.op.full_name(), .results = {}};
  for (const Check check : all_checks) {
    if (std::ranges::find(options.checks, check) == options.checks.end()) {
      continue;
    }
    const CheckResult& result = report.results.emplace_back(run_check(check, trials));
    if (options.throws && result.status == Status::failed) {
      throw OpcheckError(to_string(OpcheckReport{report.op, {result}}));
    }
  }
  return report;
}

}  // namespace strata
