#include <strata/core/unravel.h>
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>

#include "guarded_call.h"

// Accesses outside tensors, and elements that are read before they are written, or never written.
namespace strata::opchecking {
namespace {

/// As floats: NaN, zero and a huge number. A sum, a maximum or a flag that starts from memory as it
/// finds it can hide one or two of them, but not all.
const std::array<GuardedCall, 3> poisonings = {{{.poison = 0xFF, .fit = Fit::aligned_end},
                                                {.poison = 0x00, .fit = Fit::start},
                                                {.poison = 0x7B, .fit = Fit::aligned_end}}};

using Outcomes = std::array<Outcome, poisonings.size()>;

/// Throws Mismatch if an element of value `i` holds the poison after each run.
void require_written(const Outcomes& runs, size_t i) {
  Tensor untouched;
  for (size_t run = 0; run < runs.size(); ++run) {
    if (i >= runs[run].values.size() ||
        strata::to_string(runs[run].values[i]) != strata::to_string(runs[0].values[i])) {
      return;
    }
    const auto& tensor = runs[run].values[i].as<Tensor>();
    const Tensor is_poison =
        bits_of(tensor) == poison_bits(poisonings.at(run).poison, tensor.dtype());
    untouched = run == 0 ? is_poison : logical_and(untouched, is_poison);
  }
  const Tensor positions = nonzero(untouched.view({-1}));
  if (const int64_t count = positions.size(0); count > 0) {
    const auto& tensor = runs[0].values[i].as<Tensor>();
    const auto part = positions[0].item<int64_t>();
    const int64_t first = part / parts_per_element(tensor.dtype());
    throw Mismatch("in {} ({}), {}element {} was never written: the one at {}{}", runs[0].names[i],
                   runs[0].values[i], part_name(tensor.dtype(), part), first,
                   unravel(first, tensor.sizes()),
                   count > 1 ? fmt::format(", and {} more", count - 1) : "");
  }
}

void check_results(const Trial& trial) {
  Outcomes runs;
  std::ranges::transform(poisonings, runs.begin(),
                         [&](const GuardedCall& how) { return run_guarded(trial, how); });
  for (size_t run = 1; run < runs.size() && !trial.op.has_tag(Tag::uninitialized); ++run) {
    const std::optional<std::string> difference = difference_in_bits(runs[0], runs[run]);
    if (!difference) {
      continue;
    }
    for (size_t i = 0; i < runs[0].values.size(); ++i) {
      if (runs[0].values[i].is_tensor()) {
        require_written(runs, i);
      }
    }
    // A difference that does not follow the poison is for the repeatability check.
    const auto repeats = [&](size_t which) {
      return !difference_in_bits(runs.at(which), run_guarded(trial, poisonings.at(which)));
    };
    if (repeats(run) && repeats(0) && repeats(0) && repeats(run)) {
      throw Mismatch(
          "the kernel reads memory that nothing has written, such as a result that it adds to "
          "without clearing it: with other leftovers there, {}",
          *difference);
    }
  }
}

/// Whether the kernel must fill argument `i`. A schema only says that it may write there, as an
/// update of a cache does to a few rows. So this goes by the names that are usual for a result, and
/// by there being no indices to choose rows with, and enough elements to fill them all from.
bool is_filled(const Trial& trial, size_t i) {
  const Parameter& parameter = trial.op.schema().arguments[i];
  if (!parameter.is_written() || !trial.args[i].is_tensor()) {
    return false;
  }
  const auto& target = trial.args[i].as<Tensor>();
  Tensors others = tensors_of(trial.args);
  others.erase(std::ranges::find_if(others, [&](const Tensor& x) { return x.is_same(target); }));
  if (std::ranges::any_of(others, [&](const Tensor& x) { return x.shares_storage(target); })) {
    return false;
  }
  const std::string& name = parameter.name;
  if (name != "out" && name != "output" && name != "result") {
    return parameter.is_keyword_only && trial.op.functional_form();
  }
  return trial.op.functional_form() ||
         (std::ranges::all_of(others, [](const Tensor& x) { return is_inexact(x.dtype()); }) &&
          std::ranges::any_of(others,
                              [&](const Tensor& x) { return x.numel() >= target.numel(); }));
}

void check_filled_argument(const Trial& trial, size_t i) {
  Outcomes runs;
  for (size_t run = 0; run < runs.size(); ++run) {
    GuardedCall how = poisonings.at(run);
    how.arguments = [&] {
      Values args = trimmed_copies(trial);
      const auto& target = args[i].as<Tensor>();
      const Tensor poison = Tensor::allocate({target.sym_sizes(), target.dtype()});
      (target.device().is_cpu() ? bits_of(target) : target)
          .copy_(target.device().is_cpu() ? bits_of(poison) : poison);
      return args;
    };
    runs.at(run) = run_guarded(trial, how);
  }
  const std::string name = fmt::format("argument '{}'", trial.op.schema().arguments[i].name);
  require_written(runs, std::ranges::find(runs[0].names, name) - runs[0].names.begin());
}

/// Only here does a read just past an argument meet a guard zone, rather than poison.
void check_exact_bounds(const Trial& trial) {
  try {
    const Attempt attempt(trial, "with its tensors at addresses that are not multiples of 64");
    (void)run_guarded_in_place(trial, {.fit = Fit::exact_end});
  } catch (const Mismatch&) {
    throw;
  } catch (const std::exception&) {
    return;  // A kernel may refuse such addresses.
  }
}

}  // namespace

void check_memory(const Trial& trial) {
  check_exact_bounds(trial);
  check_results(trial);
  for (size_t i = 0; i < trial.args.size() && !trial.op.has_tag(Tag::uninitialized); ++i) {
    if (is_filled(trial, i)) {
      check_filled_argument(trial, i);
    }
  }
  check_tails(trial);
}

}  // namespace strata::opchecking
