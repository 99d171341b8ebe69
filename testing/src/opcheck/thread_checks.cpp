#include <strata/kernels/parallel.h>

#include <algorithm>

#include "agreement.h"
#include "draws.h"
#include "guarded_call.h"

// The checks that run a kernel again: on several threads, and just as before.
namespace strata::opchecking {
namespace {

/// Whether it is worth looking for a race, which takes several slow runs.
bool is_long(const Trial& trial) {
  return trial.origin == Origin::largest || (trial.origin == Origin::sample && trial.is_exhaustive);
}

Oracle same_kernel(const Trial& trial, std::string_view whose) {
  Oracle oracle = same_operator(trial, whose, trial.args);
  oracle.is_same_kernel = !trial.op.has_tag(Tag::nondeterministic);
  return oracle;
}

std::string_view diagnose(const Trial& trial, const Outcome& together, const Outcome& alone) {
  if (poisoned_elements(together) > poisoned_elements(alone)) {
    return "Some elements were never written, so see where each thread's share begins and ends";
  }
  for (int again = 0; again < 4; ++again) {
    if (difference_in_bits(together, run_on_team(trial, /*interrupts=*/true))) {
      return "It changes from run to run, so the threads race";
    }
  }
  return "It is the same on each run, so see how the threads divide the work";
}

bool can_have_a_team() {
  const ForceThreads team(team_size);
  return num_threads() > 1;
}

}  // namespace

void check_threads(const Trial& trial) {
  require_no_effects(trial);
  if (!can_have_a_team()) {
    throw NotApplicable("OpenMP is limited to one thread");
  }
  if (trial.repeats_indices) {
    throw NotApplicable("the kernel may count on distinct indices");
  }
  const Oracle oracle = same_kernel(trial, "on four threads against one");
  const Outcome alone = run_guarded(trial);
  // A pause cannot split one instruction, so a race within one needs threads that run at once.
  const int runs = !is_long(trial) ? 1 : trial.origin == Origin::largest ? 9 : 5;
  for (int run = 0; run < runs; ++run) {
    const Outcome together = run_on_team(trial, /*interrupts=*/run % 2 == 1);
    const std::optional<std::string> found = disagreement(trial, together, alone, oracle);
    if (!found) {
      continue;
    }
    if (disagreement(trial, run_guarded(trial), alone, oracle)) {
      throw NotApplicable("the results vary even on one thread");
    }
    throw Mismatch("{}\n{}", *found, diagnose(trial, together, alone));
  }
}

void check_repeatability(const Trial& trial) {
  require_no_effects(trial);
  const bool is_tagged = trial.op.has_tag(Tag::nondeterministic);
  const auto require_same = [&](const Outcome& first, const Outcome& again, std::string_view how) {
    if (is_tagged || trial.op.has_tag(Tag::uninitialized)) {
      require_agreement(trial, again, first, same_kernel(trial, "against an earlier run"));
    } else if (const auto difference = difference_in_bits(first, again)) {
      throw Mismatch("in two runs on the same arguments, {}\n{}", *difference, how);
    }
  };
  require_same(run_guarded(trial), run_guarded(trial),
               trial.op.has_tag(Tag::random)
                   ? "A random kernel must draw from a Generator, so that a seed repeats it"
                   : "The kernel keeps something between calls, reads a buffer of its own before "
                     "it writes it, or races on threads of its own");
  if (is_long(trial)) {
    require_fresh_draws(trial);
  }
  if (is_long(trial) && !trial.repeats_indices && can_have_a_team()) {
    const Outcome first = run_on_team(trial, /*interrupts=*/false);
    for (int run = 0; run < 3; ++run) {
      require_same(first, run_on_team(trial, /*interrupts=*/true),
                   "That is on four threads. They race, or add in the order in which they arrive, "
                   "for which an operator needs the tag `nondeterministic`");
    }
  }
}

}  // namespace strata::opchecking
