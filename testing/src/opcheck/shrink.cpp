#include "shrink.h"

#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <chrono>
#include <numeric>

#include "checks.h"
#include "reproducer.h"
#include "sizes.h"
#include "variants.h"

namespace strata::opchecking {
namespace {

using Clock = std::chrono::steady_clock;

/// What a fault says before its first number, which is the same for faults of one kind.
std::string_view kind_of(std::string_view fault) {
  for (const int64_t position : {0, 1}) {  // Either part of a number shows the same fault.
    const std::string_view part = part_name(DType::complex64, position);
    fault.remove_prefix(fault.starts_with(part) ? part.size() : 0);
  }
  return fault.substr(0, fault.find_first_of("0123456789-"));
}

/// With two significant digits in each float.
Tensor with_round_elements(const Tensor& tensor) {
  if (!is_differentiable(tensor) || tensor.spec().may_self_overlap()) {
    return tensor;
  }
  const Tensor exact = parts_of(to_double(on_host(tensor).detach()));
  const Tensor scale = pow(10.0, 1 - floor(log10(abs(exact))));
  const Tensor rounded = round(exact * scale) / scale;
  const Tensor copy = copy_with_storage(tensor.shallow_copy());
  copy.copy_(from_parts(where(isfinite(rounded), rounded, exact), tensor.dtype()));
  return tensor.requires_grad() ? copy.requires_grad_() : copy;
}

class Shrinker {
 public:
  Shrinker(const Failure& failure, Sandbox& sandbox)
      : failure_(failure),
        sandbox_(sandbox),
        is_layout_(failure.trial.origin == Origin::layout),
        best_(is_layout_ ? failure.sample : failure.trial),
        fault_(failure.fault) {
    // A variant's tensors have no flags of their own.
    const bool is_flagged =
        std::ranges::any_of(tensors_of(failure.sample.args), &Tensor::requires_grad);
    Tensors tensors = tensors_of(best_.args);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (is_flagged && best_.varies[i] && !tensors[i].requires_grad()) {
        tensors[i] = tensors[i].shallow_copy().requires_grad_();
      }
    }
    best_.args = with_tensors(best_.args, tensors);
  }

  std::string run() && {
    // Each process must make the same calls of a collective, and a huge call takes seconds.
    const bool can_try = !best_.op.has_tag(Tag::effectful) &&
                         (!best_.options.huge || failure_.check != Check::index_width);
    if (can_try) {
      // From here on, unless the fault needs these very elements.
      drawn_in_ = ranges_of(best_.args);
      if (!adopt(best_.args)) {
        drawn_in_.reset();
      }
      Dims sizes = sizes_of(best_.args);
      std::ranges::sort(sizes, std::greater());
      std::ranges::for_each(sizes, [&](int64_t size) { shrink(size); });
      if (!shares_memory(best_.args)) {
        (void)adopt(map_tensors(best_.args, with_round_elements));
      }
    }
    return reproducer(best_, failure_.check, fault_, drawn_in_);
  }

 private:
  static bool shares_memory(Arguments args) {
    const Tensors tensors = tensors_of(args);
    return std::ranges::any_of(tensors, [&](const Tensor& x) {
      return std::ranges::count_if(tensors, [&](auto& y) { return y.shares_storage(x); }) > 1;
    });
  }

  /// Tries the least sizes, and then halves the interval in which the fault begins.
  void shrink(int64_t size) {
    const Trial start = best_;
    const auto fails_at = [&](int64_t target) {
      for (Resizing way : resizings_of(start, size, target)) {
        if (std::ranges::any_of(way.sizes, [&](auto& change) {
              return change.second < least_size(start, change.first);
            })) {
          continue;
        }
        for (const bool keeps_end : {false, true}) {
          way.keeps_end = keeps_end;
          if (elements_after(start.args, way) < elements_after(best_.args, {}) &&
              adopt(resized(start, way))) {
            return true;
          }
        }
      }
      return false;
    };
    if (std::ranges::count(sizes_of(start.args), size) == 0) {
      return;
    }
    int64_t passing = least_size(start, size) - 1;
    for (int tries = 0; tries < 3 && passing + 1 < size; ++tries) {
      if (fails_at(++passing)) {
        return;
      }
    }
    // An error in the numbers would only just exceed the tolerance at the very least size.
    const int64_t coarseness = failure_.check == Check::memory ? INT64_MAX : 3;
    for (int64_t failing = size; failing - passing > std::max<int64_t>(failing / coarseness, 1);) {
      const int64_t middle = std::midpoint(passing, failing);
      (fails_at(middle) ? failing : passing) = middle;
    }
  }

  /// Keeps `args` if they fail in the same way.
  bool adopt(Arguments args) {
    // Each crash costs a thread.
    if (Clock::now() > deadline_ || crashes_ >= 16) {
      return false;
    }
    Trial candidate = best_;
    candidate.args = drawn_in_ ? with_long_tensors_drawn(args, *drawn_in_) : Values(args);
    candidate.eager_recording.reset();
    std::string fault;
    try {
      sandbox_.run([&] { fault = fault_of(candidate); }, std::chrono::seconds(10));
    } catch (const Crash& crash) {
      Attempt::forget_all();
      ++crashes_;
      fault = failure_.is_crash && failure_.fault.find(kind_of(crash.what())) != std::string::npos
                  ? failure_.fault
                  : "";
    }
    if (fault.empty() || kind_of(fault) != kind_of(failure_.fault)) {
      return false;
    }
    best_.args = std::move(candidate.args);
    fault_ = std::move(fault);
    return true;
  }

  [[nodiscard]] std::string fault_of(const Trial& candidate) const {
    if (!is_valid(candidate) || !try_kernel(candidate)) {
      return {};
    }
    // A stray access that is new comes from a call that is no longer valid.
    if (failure_.check != Check::memory &&
        run_check(Check::memory, candidate).status == CheckResult::Status::failed) {
      return {};
    }
    for (const Trial& trial : is_layout_ ? with_variants(candidate) : std::vector{candidate}) {
      if (trial.variant == failure_.trial.variant) {
        const Verdict verdict = run_check(failure_.check, trial);
        return verdict.status == CheckResult::Status::failed ? verdict.detail : "";
      }
    }
    return {};
  }

  const Failure& failure_;
  Sandbox& sandbox_;
  /// Such a variant cannot be given as a sample, so it is derived anew from each candidate.
  bool is_layout_;
  Trial best_;
  std::string fault_;
  std::optional<Ranges> drawn_in_;
  int crashes_ = 0;
  Clock::time_point deadline_ = Clock::now() + std::chrono::seconds(10);
};

}  // namespace

std::string shrink_to_test(const Failure& failure, Sandbox& sandbox) {
  if (!failure.can_shrink || !can_be_written(failure.trial.args)) {
    return {};
  }
  return Shrinker(failure, sandbox).run();
}

}  // namespace strata::opchecking
