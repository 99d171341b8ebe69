#include "runner.h"

#include <strata/dispatch/key_scope.h>

#include <algorithm>
#include <list>

#include "checks.h"
#include "sandbox.h"
#include "shrink.h"
#include "variants.h"

namespace strata::opchecking {
namespace {

using Status = CheckResult::Status;

Values all_arguments(const std::vector<Assignment>& assignments) {
  Values all;
  for (const Assignment& assignment : assignments) {
    std::ranges::copy(assignment.sample.args, std::back_inserter(all));
  }
  return all;
}

/// A backward kernel may be wrong in one dtype, but what is derived from it is the same in all.
bool is_worth_another_dtype(Check check, Origin origin) {
  return check == Check::gradient ? origin == Origin::sample
                                  : check != Check::second_gradient && check != Check::forward_mode;
}

class Runner {
 public:
  explicit Runner(const std::vector<Assignment>& assignments)
      : assignments_(assignments),
        op_(assignments[0].sample.op),
        options_(assignments[0].sample.options),
        // What talks to the world outside may be tied to its thread, as MPI can be.
        sandbox_(devices_of(all_arguments(assignments)), op_.has_tag(Tag::effectful), [this] {
          // Without the elements, since reading them allocates tensors.
          const Attempt::Record* const attempt = Attempt::last();
          return describe_call(attempt != nullptr ? attempt->trial : assignments_[0].sample);
        }) {
    report_.op = op_.full_name();
    for (const Check check : all_checks) {
      if (std::ranges::count(options_.checks, check) > 0) {
        report_.results.push_back({.check = check});
      }
    }
  }

  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() { Attempt::forget_all(); }

  OpcheckReport run() && {
    for (const Assignment& assignment : assignments_) {
      try {
        sandbox_.run([&] { check(assignment); });
      } catch (const Crash& crash) {
        note_crash(assignment.sample, crash);
        break;  // What is left of its memory cannot be trusted.
      }
    }
    for (const Failure& failure : failures_) {
      if (CheckResult& result = *find(failure.check); result.status == Status::failed) {
        result.input = to_string(failure.trial);
        result.reproducer = shrink_to_test(failure, sandbox_);
        if (options_.throws) {
          throw OpcheckError(to_string(OpcheckReport{report_.op, {result}}));
        }
      }
    }
    return std::move(report_);
  }

 private:
  CheckResult* find(Check check) {
    const auto found = std::ranges::find(report_.results, check, &CheckResult::check);
    return found != report_.results.end() ? &*found : nullptr;
  }

  [[nodiscard]] bool is_settled(Check check) const {
    return std::ranges::any_of(failures_, [&](const Failure& failure) {
      return options_.throws || failure.check == check ||
             std::ranges::count(info_of(failure.check).explains, check) > 0;
    });
  }

  [[nodiscard]] bool wants(const Assignment& assignment, Check check, Origin origin) const {
    return !is_settled(check) && std::ranges::count(info_of(check).origins, origin) > 0 &&
           (assignment.sample.is_exhaustive || is_worth_another_dtype(check, origin)) &&
           (assignment.varies_modes || origin == Origin::sample || check <= Check::values);
  }

  [[nodiscard]] std::vector<Trial> trials_for(const Assignment& assignment) const {
    const Trial& sample = assignment.sample;
    std::vector<Trial> trials = with_variants(sample);
    const auto is_wanted = [&](Origin origin) {
      return std::ranges::any_of(report_.results, [&](const CheckResult& result) {
        return wants(assignment, result.check, origin);
      });
    };
    if (assignment.resizes && is_wanted(Origin::resized)) {
      std::ranges::move(
          with_other_sizes(sample, assignment.goes_large && is_wanted(Origin::largest)),
          std::back_inserter(trials));
    }
    if (is_wanted(Origin::rescaled)) {
      std::ranges::move(with_other_magnitudes(sample), std::back_inserter(trials));
    }
    return trials;
  }

  void check(const Assignment& assignment) {
    if (is_over()) {
      return;
    }
    const Trial& sample = assignment.sample;
    is_deriving_ = true;
    const bool is_taken = try_kernel(sample).has_value();
    // A kernel that is wrong on the sample might wreck the process on a larger one.
    const auto comes_first = [](Check check, const Trial& trial) {
      return check <= Check::schema && trial.origin == Origin::sample;
    };
    check_trials(assignment, {sample}, is_taken, comes_first);
    if (!is_over()) {
      is_deriving_ = true;
      check_trials(assignment,
                   is_taken && options_.variants ? trials_for(assignment) : std::vector{sample},
                   is_taken, std::not_fn(comes_first));
    }
  }

  [[nodiscard]] bool is_over() const {
    return std::ranges::all_of(report_.results,
                               [&](auto& result) { return is_settled(result.check); });
  }

  template <class IsDue>
  void check_trials(const Assignment& assignment, const std::vector<Trial>& trials, bool is_taken,
                    const IsDue& is_due) {
    is_deriving_ = false;
    for (CheckResult& result : report_.results) {
      current_ = result.check;
      for (const Trial& trial : trials) {
        if (is_due(current_, trial) && wants(assignment, current_, trial.origin) &&
            (!trial.is_for_kernel || current_ <= Check::layout)) {
          note(result, assignment.sample, trial, run_check(current_, trial), is_taken);
        }
      }
    }
  }

  void note(CheckResult& result, const Trial& sample, const Trial& trial, Verdict verdict,
            bool is_taken) {
    if (verdict.status == Status::failed && verdict.cause != Verdict::Cause::finding) {
      if (!is_taken && result.check == Check::memory && find(Check::schema) != nullptr &&
          verdict.cause == Verdict::Cause::exception) {
        verdict = {.status = Status::skipped, .detail = "the operator refuses the sample"};
      } else if (trial.origin == Origin::layout && result.check < Check::layout &&
                 find(Check::layout) != nullptr) {
        return;  // That check will meet the same, and it is the one that explains it.
      }
    }
    if (verdict.status == Status::failed) {
      if (!is_taken && verdict.cause == Verdict::Cause::exception) {
        verdict.detail = "the operator refuses the sample: " + verdict.detail;
      }
      if (result.check == Check::schema && trial.origin == Origin::layout) {
        verdict.detail +=
            "\nOnly this layout shows it, so see whether the kernel follows its arguments' strides";
      }
      add_failure({.check = result.check,
                   .sample = sample,
                   .trial = trial,
                   .fault = verdict.detail,
                   .can_shrink = is_taken});
    } else if (verdict.status == Status::passed) {
      // That a mode takes a variant without elements says little, if it has refused the sample.
      if (result.check > Check::values && trial.origin == Origin::corner &&
          result.status == Status::skipped) {
        return;
      }
      result = {.check = result.check, .status = Status::passed};
    } else if (result.status == Status::skipped &&
               (trial.origin == Origin::sample || result.detail.empty())) {
      result.detail = std::move(verdict.detail);
    }
  }

  void add_failure(Failure failure) {
    *find(failure.check) = {
        .check = failure.check, .status = Status::failed, .detail = failure.fault};
    skip(info_of(failure.check).explains, fmt::format("the check '{}' failed", failure.check));
    failures_.push_back(std::move(failure));
  }

  /// A check that has passed some samples has not passed all.
  void skip(std::span<const Check> checks, const std::string& reason) {
    for (const Check check : checks) {
      if (CheckResult* const result = find(check)) {
        *result = {.check = check, .detail = reason};
      }
    }
  }

  void note_crash(const Trial& sample, const Crash& crash) {
    const Attempt::Record attempt =
        Attempt::last() != nullptr ? *Attempt::last() : Attempt::Record{sample, ""};
    const auto& [trial, manner] = attempt;
    Attempt::forget_all();
    Check blamed = current_;
    if (is_deriving_) {
      blamed = trial.origin == Origin::layout ? Check::layout : Check::memory;
      blamed = manner == on_fakes ? Check::fake : blamed;
      blamed = find(blamed) != nullptr ? blamed : report_.results[0].check;
    }
    for (CheckResult& result : report_.results) {
      if (result.status != Status::failed && (result.check > blamed || is_deriving_) &&
          !is_settled(result.check)) {
        result = {.check = result.check, .detail = fmt::format("the check '{}' failed", blamed)};
      }
    }
    add_failure({.check = blamed,
                 .sample = sample,
                 .trial = trial,
                 .fault = fmt::format("{}{}{}", manner, manner.empty() ? "" : ", ", crash.what()),
                 .is_crash = true});
  }

  const std::vector<Assignment>& assignments_;
  Op op_;
  const OpcheckOptions& options_;
  OpcheckReport report_;
  Sandbox sandbox_;
  std::list<Failure> failures_;
  /// How far the sandbox's job has come, in case that crashes.
  Check current_ = Check::memory;
  bool is_deriving_ = false;
};

}  // namespace

OpcheckReport run_checks(const std::vector<Assignment>& assignments) {
  const Trial& first = assignments.at(0).sample;
  if (first.options.reference) {
    (void)first.options.reference.bind(first.op);  // A wrong signature is the caller's mistake.
  }
  const CleanStateScope clean;
  return Runner(assignments).run();
}

}  // namespace strata::opchecking
