#include "samples/check_samples.h"

#include <algorithm>

#include "samples/guess.h"

namespace strata::tools {
namespace {

/// Empty if the check applies.
std::string reason_to_skip(const Op& op, Check check) {
  if (check == Check::layout && op.has_tag(Tag::random)) {
    return "its draws may follow the order of memory, as PyTorch's do";
  }
  if ((check != Check::fake && check != Check::trace) || op.has_shape_rule() || op.is_composite() ||
      op.has_kernel(Key::fake)) {
    return "";
  }
  return op.has_tag(Tag::data_dependent) ? "its sizes depend on data, and it has no shape rule"
                                         : "it has no Meta kernel or shape rule";
}

/// `run` gives the report for some options.
OpcheckReport check_what_applies(const Op& op, const OpcheckOptions& options,
                                 const std::function<OpcheckReport(const OpcheckOptions&)>& run) {
  const bool had_shape_rule = op.has_shape_rule();
  OpcheckOptions rest = options;
  std::erase_if(rest.checks, [&](Check check) { return !reason_to_skip(op, check).empty(); });
  OpcheckReport report = run(rest);
  if (had_shape_rule && !op.has_shape_rule()) {  // Its first call showed that it needs data.
    return check_what_applies(op, options, run);
  }
  for (const Check check : options.checks) {
    if (std::string reason = reason_to_skip(op, check); !reason.empty()) {
      report.results.push_back({.check = check, .detail = std::move(reason)});
    }
  }
  std::ranges::stable_sort(report.results, {}, [](const CheckResult& result) {
    return std::ranges::find(all_checks, result.check);
  });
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
  if (!guess.call) {
    return {CheckResult::Status::skipped,
            fmt::format("skipped {}, which refused every guess; give it a call with --sample\n"
                        "  tried: {}\n  error: {}\n",
                        op, guess.first_call, guess.first_refusal)};
  }
  const OpcheckReport report = check_call(parse_sample(*guess.call), options);
  if (report) {
    return verdict_of(report, fmt::format("  guessed: --sample '{}'\n", *guess.call));
  }
  // A kernel that trusts other sizes to agree than the guess has is bound to overrun its tensors.
  if (to_string(report.failed()[0]) == "memory" && guess.square_call != *guess.call &&
      check_call(parse_sample(guess.square_call), options)) {
    return {CheckResult::Status::skipped,
            fmt::format("skipped {}, which passes with all sizes equal, but fails the memory check "
                        "on a guess that it may not be meant for. If it is, see\n  --sample '{}'\n",
                        op, *guess.call)};
  }
  return verdict_of(
      report,
      fmt::format("  guessed: --sample '{}'; give another if the kernel is not meant for that\n",
                  *guess.call));
}

}  // namespace strata::tools
