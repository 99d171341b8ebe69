#include "draws.h"

#include <algorithm>

#include "guarded_call.h"

namespace strata::opchecking {
namespace {

/// Unlike `Trial::run`, it goes on from where the generators are.
Outcome draw_next(const Trial& trial) {
  const Values args = trial.copies();
  const Values results = trial.op.call(args);
  Outcome outcome;
  for (const Value& value : results.empty() ? args : results) {
    outcome.add({}, value);
  }
  return snapshot(std::move(outcome));
}

}  // namespace

void require_declared_draws(const Trial& trial) {
  // The parts of a composite have their own tags, and graphs know attention by this argument.
  if (trial.op.is_composite() || trial.op.schema().find_argument("dropout_p")) {
    return;
  }
  std::vector<Generator> undeclared = default_generators();
  for (const Value& argument : trial.args) {
    if (argument.kind() == Value::Kind::generator) {
      undeclared.push_back(argument.as<Generator>());
    }
  }
  const std::vector<Generator> declared = generators_of(trial.op, trial.args);
  if (std::ranges::count(declared, default_generator()) > 0) {
    return;
  }
  std::erase_if(undeclared,
                [&](const Generator& x) { return std::ranges::count(declared, x) > 0; });
  const auto states = [&] {
    std::vector<Generator::State> all(undeclared.size());
    std::ranges::transform(undeclared, all.begin(), &Generator::state);
    return all;
  };
  const ForkGenerators draws = trial.same_draws();
  const std::vector<Generator::State> before = states();
  (void)trial.op.call(trial.copies());
  if (states() != before) {
    throw Mismatch(
        declared.empty()
            ? "the kernel draws random numbers, so the operator needs .tag(Tag::random)"
            : "the kernel draws from the default generator, although it is given another");
  }
}

void require_fresh_draws(const Trial& trial) {
  const std::vector<Generator> generators = generators_of(trial.op, trial.args);
  if (generators.empty() || trial.op.has_tag(Tag::uninitialized)) {
    return;
  }
  // So many repeats that a likely result, such as a mask of ones, does not recur by chance.
  const ForkGenerators draws = trial.same_draws();
  std::vector<Outcome> outcomes = {draw_next(trial)};
  for (int again = 0; again < 8; ++again) {
    if (difference_in_bits(outcomes[0], draw_next(trial))) {
      return;
    }
  }
  while (outcomes.size() < 4) {
    std::ranges::for_each(generators, [](const Generator& x) { (void)x.reserve(1 << 20); });
    Outcome next = draw_next(trial);
    if (!std::ranges::all_of(
            outcomes, [&](const Outcome& x) { return difference_in_bits(x, next).has_value(); })) {
      return;
    }
    outcomes.push_back(std::move(next));
  }
  throw Mismatch(
      "the kernel reads its generator but does not move it on, so each call draws the same "
      "numbers; take the state from Generator::reserve(count)");
}

}  // namespace strata::opchecking
