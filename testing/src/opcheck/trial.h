#pragma once

#include <strata/core/closeness.h>
#include <strata/core/detail/draws.h>
#include <strata/higher_order/kernels.h>
#include <strata/testing/opcheck.h>

#include <optional>
#include <string>
#include <vector>

// One call that the checks are run on, and what they share.
namespace strata::opchecking {

/// A check throws this, or lets the operator's own error through.
class Mismatch : public Error {
 public:
  using Error::Error;
};

/// A check throws this if it does not apply.
class NotApplicable : public Error {
 public:
  using Error::Error;
};

/// Values, each with what to call it: "output 0", "argument 'self'".
struct Outcome {
  void add(std::string name, const Value& value);

  std::vector<std::string> names;
  /// Without lists of tensors, whose elements stand for themselves.
  Values values;
};

/// As in a call, keyword-only arguments may also be given in the schema's order.
[[nodiscard]] Values arguments_of(const Schema& schema, Sample sample);

[[nodiscard]] std::vector<bool> what_varies(Arguments args);

struct Trial {
  /// New arguments like `args`, with the same elements, strides, offsets and aliasing. None
  /// requires grad.
  [[nodiscard]] Values copies() const;

  /// Calls the operator, drawing the same random numbers each time. Gives the results, and then the
  /// written arguments.
  [[nodiscard]] Outcome run(Arguments given) const;

  /// Throws Mismatch unless `actual`, which `whose` introduces, equals `expected`.
  void compare(std::string_view whose, const Outcome& actual, const Outcome& expected) const;

  /// The schema's name for each of `tensors_of(args)`.
  [[nodiscard]] std::vector<std::string> tensor_names() const;
  /// Whether each of `tensors_of(args)` is written.
  [[nodiscard]] std::vector<bool> written() const;

  Op op;
  /// One for each argument of the schema.
  Values args;
  const OpcheckOptions& options;
  /// How it was derived from the sample. Empty for the sample itself.
  std::string variant = {};
  /// Plain arguments that must give the same results, if there are such.
  std::optional<Values> equivalent = std::nullopt;
  /// Whether it may lie on a kink, as a tie does, where finite differences say nothing.
  bool has_ties = false;
  /// Whether vmap tries every position of the batch for each set of tensors, rather than one. Calls
  /// that differ from such a trial only in strides or dtype do not need it again.
  bool is_exhaustive = true;
  /// Whether derivatives are taken by each of `tensors_of(args)`: by those that require grad in the
  /// sample, or if none does, by all the floating ones.
  std::vector<bool> varies = what_varies(args);
};

/// "demo::cube(x=float32[4, 3]), transposed", and the elements of small tensors.
[[nodiscard]] std::string to_string(const Trial& trial);

[[nodiscard]] inline bool is_differentiable(const Tensor& tensor) {
  return is_floating(tensor.dtype()) && !tensor.spec().is_number;
}

/// The sample itself, and then each variant of it that the operator accepts.
[[nodiscard]] std::vector<Trial> with_variants(const Trial& sample);

/// Runs the checks that its options ask for on the sample and its variants.
[[nodiscard]] OpcheckReport run_checks(const Trial& sample);

// Each returns if the operator passes.
void check_schema(const Trial& trial);
void check_autograd_registration(const Trial& trial);
void check_layout(const Trial& trial);
void check_fake(const Trial& trial);
void check_trace(const Trial& trial);
void check_gradient(const Trial& trial);
void check_second_gradient(const Trial& trial);
void check_forward_mode(const Trial& trial);
void check_vmap(const Trial& trial);

/// Has the draws that a call makes start from the same state each time, and moves no generator.
class [[nodiscard]] SameDraws {
 public:
  explicit SameDraws(const Trial& trial);

 private:
  detail::ReplayedDraws replayed_;
};

}  // namespace strata::opchecking
