#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include <algorithm>

#include "agreement.h"
#include "guarded_call.h"

// A kernel's numbers against all else that can compute them.
namespace strata::opchecking {
namespace {

/// The coarsest dtype among the floating arguments, if there are any.
std::optional<DType> coarsest_dtype(Arguments args) {
  std::optional<DType> coarsest;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (is_differentiable(tensor) &&
        (!coarsest || dtype_traits(tensor.dtype()).digits < dtype_traits(*coarsest).digits)) {
      coarsest = tensor.dtype();
    }
  });
  return coarsest;
}

Values widened(Arguments args, DType dtype) {
  return map_tensors(args, [&](const Tensor& tensor) {
    const bool widens = is_differentiable(tensor) && is_narrower(tensor.dtype(), dtype);
    return widens ? tensor.detach().to(with_precision(tensor.dtype(), dtype)) : tensor;
  });
}

Values moved_to_cpu(Arguments args) {
  Values moved = map_tensors(args, [](const Tensor& tensor) {
    return tensor.device().is_cpu() ? tensor : on_host(storage_of(tensor)).make_view(tensor.spec());
  });
  std::ranges::replace_if(
      moved, [](const Value& x) { return x.kind() == Value::Kind::device; }, Device());
  return moved;
}

std::optional<Outcome> unless_refused(const Oracle& oracle) {
  try {
    return oracle.call(oracle.args);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

/// Cutting digits off is never more than a rounding wrong, but always in the same direction.
void require_rounding(const Outcome& actual, const Outcome& wide) {
  for (size_t i = 0; i < std::min(actual.values.size(), wide.values.size()); ++i) {
    if (!actual.values[i].is_tensor() || !wide.values[i].is_tensor()) {
      continue;
    }
    const auto& narrow = actual.values[i].as<Tensor>();
    const auto& exact = wide.values[i].as<Tensor>();
    if (!is_half_precision(narrow.dtype()) || exact.dtype() != DType::float32 ||
        narrow.sizes() != exact.sizes()) {
      continue;
    }
    const Tensor rounded = exact.to(narrow.dtype());
    const Tensor rounds_up = abs(rounded.to(DType::float32)) > abs(exact);
    const Tensor truncated = bits_of(rounded) - rounds_up.to(DType::int16);
    const auto chances = sum(rounds_up).item<int64_t>();
    const auto exceptions = sum(bits_of(narrow) != truncated).item<int64_t>();
    // Few distinct values could all come out low by chance.
    const bool is_varied = narrow.numel() > 1 && (max(exact) != min(exact)).item<bool>();
    if (is_varied && chances >= 64 && chances * 4 > narrow.numel() && exceptions * 64 < chances) {
      throw Mismatch(
          "against the call in float32, {} is cut off to {} and not rounded to the nearest, so {} "
          "of its {} elements are a step too near to zero",
          actual.names[i], narrow.dtype(), chances, narrow.numel());
    }
  }
}

class ValuesCheck {
 public:
  explicit ValuesCheck(const Trial& trial) : trial_(trial), op_(trial.op) {}

  void run() {
    if (op_.is_composite() && !is_always_decomposed(op_)) {
      compare(oracle_from(trial_, "with the backend's kernel in the place of the decomposition",
                          trial_.args, [&](Arguments args) { return op_.decompose(args); }));
    }
    // Draws differ between devices and dtypes, and a view computes nothing.
    if (generators_of(op_, trial_.args).empty() && !op_.has_tag(Tag::effectful) &&
        !op_.has_tag(Tag::uninitialized)) {
      if (!devices_of(trial_.args).empty()) {
        compare(same_operator(trial_, "against the call on CPU", moved_to_cpu(trial_.args)));
      }
      if (trial_.options.widens && !op_.has_tag(Tag::view)) {
        compare_with_wider_dtype();
      }
    }
    if (trial_.options.reference) {
      compare_with_reference();
    }
    if (!has_compared_) {
      throw NotApplicable("there is no reference, decomposition or wider dtype to hold it to");
    }
  }

 private:
  const Outcome& actual() {
    if (!actual_) {
      actual_ = run_guarded(trial_);
    }
    return *actual_;
  }

  void compare(const Oracle& oracle) {
    if (const std::optional<Outcome> expected = unless_refused(oracle)) {
      require_agreement(trial_, actual(), *expected, oracle);
      has_compared_ = true;
    }
  }

  /// It is called as the kernel is, and then in float64, where its own roundings are no excuse for
  /// failing a better kernel.
  void compare_with_reference() {
    const Caller call = trial_.options.reference.bind(op_);
    std::optional<std::string> first_fault;
    std::exception_ptr refusal;
    for (const Values& args : {trial_.args, widened(trial_.args, DType::float64)}) {
      const Oracle oracle = oracle_from(trial_, "against the reference", args, call);
      Outcome expected;
      try {
        expected = oracle.call(args);
      } catch (const std::exception&) {
        refusal = refusal ? refusal : std::current_exception();
        continue;
      }
      const std::optional<std::string> fault = disagreement(trial_, actual(), expected, oracle);
      if (!fault) {
        has_compared_ = true;
        return;
      }
      first_fault = first_fault ? first_fault : fault;
    }
    if (first_fault) {
      throw Mismatch(std::move(*first_fault));
    }
    try {
      std::rethrow_exception(refusal);
    } catch (const std::exception& error) {
      if (trial_.origin == Origin::sample) {
        throw Mismatch("the reference throws where the kernel does not: {}", error.what());
      }
    }
  }

  void compare_with_wider_dtype() {
    const std::optional<DType> dtype = coarsest_dtype(trial_.args);
    if (!dtype || to_real(*dtype) == DType::float64) {
      return;
    }
    const bool is_half = is_half_precision(*dtype);
    Oracle oracle = same_operator(trial_,
                                  is_half              ? "against the call in float32"
                                  : is_complex(*dtype) ? "against the call in complex128"
                                                       : "against the call in float64",
                                  widened(trial_.args, is_half ? DType::float32 : DType::float64));
    oracle.least_error = is_half ? 0 : 1e-3;  // Quick approximations are usual in float32.
    oracle.judges_only_overflow = !is_half && trial_.origin == Origin::rescaled;
    const std::optional<Outcome> wide = unless_refused(oracle);
    // A kernel that takes any memory for its own dtype fills only half of a wider result.
    if (!wide || poisoned_elements(*wide) > poisoned_elements(actual())) {
      return;
    }
    require_agreement(trial_, actual(), *wide, oracle);
    require_rounding(actual(), *wide);
    has_compared_ = true;
  }

  const Trial& trial_;
  const Op& op_;
  std::optional<Outcome> actual_;
  bool has_compared_ = false;
};

}  // namespace

void check_values(const Trial& trial) { ValuesCheck(trial).run(); }

}  // namespace strata::opchecking
