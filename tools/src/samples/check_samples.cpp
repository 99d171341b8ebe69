#include "samples/check_samples.h"

#include <algorithm>

#include "samples/guess.h"

namespace strata::tools {
namespace {

/// `run` gives the report for some options.
OpcheckReport check_what_applies(const Op& op, const OpcheckOptions& options,
                                 const std::function<OpcheckReport(const OpcheckOptions&)>& run) {
  OpcheckOptions rest = options;
  if (!op.has_tag(Tag::random) || std::erase(rest.checks, Check::layout) == 0) {
    return run(options);
  }
  OpcheckReport report = run(rest);
  report.results.push_back({.check = Check::layout,
                            .detail = "its draws may follow the order of memory, as PyTorch's do"});
  std::ranges::sort(report.results, {}, &CheckResult::check);
  return report;
}

OpcheckReport check_call(const SampleCall& call, const OpcheckOptions& options) {
  return check_what_applies(call.op, options, [&](const OpcheckOptions& these) {
    return opcheck(call.op, Sample(call.args), these);
  });
}

Verdict verdict_of(const OpcheckReport& report, std::string_view note = {}) {
  return {report ? CheckResult::Status::passed : CheckResult::Status::failed,
          fmt::format("{}{}", report, note)};
}

}  // namespace

Verdict check_samples(const Op& op, std::span<const SampleCall> calls,
                      const OpcheckOptions& options) {
  OpcheckReport report{.op = op.full_name(), .results = {}};
  for (const SampleCall& call : calls) {
    if (call.op == op) {
      report.merge(check_call(call, options));
    }
  }
  return verdict_of(report);
}

Verdict check_bridged_entry(const OpEntry& entry, const OpcheckOptions& options) {
  const Op op = get_op(entry.op);
  OpEntry adapted = entry;
  // The bridge gives a first derivative at most.
  const auto has = [&](std::string_view rule) {
    return std::ranges::count(op.registrations(), rule, &Registration::subject) > 0;
  };
  adapted.supports.gradient = entry.supports.gradient && has("vjp");
  adapted.supports.second_gradient = false;
  adapted.supports.forward_mode = entry.supports.forward_mode && has("jvp");
  return verdict_of(check_what_applies(
      op, options, [&](const OpcheckOptions& these) { return opcheck(adapted, these); }));
}

Verdict check_guessed_sample(const Op& op, const OpcheckOptions& options) {
  const Guess guess = guess_sample(op);
  if (guess.calls.empty()) {
    return {CheckResult::Status::skipped,
            fmt::format("skipped {}, which refused every guess; give it a call with --sample\n"
                        "  tried: {}\n  error: {}\n",
                        op, guess.first_call, guess.first_refusal)};
  }
  OpcheckReport report{.op = op.full_name(), .results = {}};
  std::string note;
  for (const std::string& call : guess.calls) {
    report.merge(check_call(parse_sample(call), options));
    if (report) {
      note += fmt::format("  guessed: --sample '{}'\n", call);
      continue;
    }
    // A kernel that trusts its sizes to be related otherwise is bound to miss or overrun elements.
    if (note.empty() && report.failed()[0] == Check::memory) {
      for (const std::string& other : guess.alternatives) {
        if (check_call(parse_sample(other), options)) {
          return {CheckResult::Status::skipped,
                  fmt::format("skipped {}, since it is not clear which sizes it is meant for\n"
                              "  passes:       --sample '{}'\n  fails memory: --sample '{}'\n",
                              op, other, call)};
        }
      }
    }
    note = fmt::format(
        "  guessed: --sample '{}'; give another if the kernel is not meant for that\n", call);
    break;
  }
  return verdict_of(report, note);
}

}  // namespace strata::tools
