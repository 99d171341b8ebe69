#pragma once

#include <strata/core/closeness.h>
#include <strata/core/fork_generators.h>
#include <strata/dispatch/value_tree.h>
#include <strata/higher_order/kernels.h>
#include <strata/io/recorded_call.h>
#include <strata/testing/opcheck.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "parts.h"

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

/// The mode rightly refuses the call, as it depends on data.
class Refusal : public NotApplicable {
 public:
  using NotApplicable::NotApplicable;
};

/// A way to call a trial's operator, such as through a graph.
using Caller = std::function<Values(Arguments)>;

/// Values, each with what to call it: "output 0", "argument 'self'".
struct Outcome {
  void add(std::string name, const Value& value);

  std::vector<std::string> names;
  /// Without lists of tensors, whose elements stand for themselves.
  Values values;
  /// Kept alive by a guarded call, since a result may wrap their memory without owning it.
  Values arguments = {};
};

/// As in a call, keyword-only arguments may also be given in the schema's order.
[[nodiscard]] Values arguments_of(const Schema& schema, Sample sample);

[[nodiscard]] std::vector<bool> what_varies(Arguments args);

/// How a trial comes from the sample, which decides the checks that it is worth running through.
enum class Origin : uint8_t {
  sample,
  /// With other strides, or one tensor in two places.
  layout,
  /// Without elements or an optional tensor, or with dimensions counted from the end.
  corner,
  // With sizes of up to about a vector, of up to a few tiles, and as large as is still quick.
  resized,
  enlarged,
  largest,
  /// With elements of another magnitude.
  rescaled,
};

[[nodiscard]] bool is_named_as_dim(const Parameter& parameter);

/// Those other than CPU that the tensors are on or that an argument names, each once.
[[nodiscard]] std::vector<Device> devices_of(Arguments args);

/// The whole storage of `tensor`, as a vector.
[[nodiscard]] Tensor storage_of(const Tensor& tensor);

/// Of the tensors among `args` that share the storage of `tensor`, one with the smallest elements,
/// whose `storage_of` leaves no byte out.
[[nodiscard]] Tensor finest_view(const Tensor& tensor, Arguments args);

struct Trial {
  /// A trial of the same operator, with the same options, on `other` arguments.
  [[nodiscard]] Trial derive(Origin how, std::string name, Values other) const;

  /// New arguments like `args`, with the same elements, strides, offsets and aliasing. None
  /// requires grad. `part_of` gives the start of a tensor's storage that is to be copied.
  [[nodiscard]] Values copies(
      const std::function<Tensor(const Tensor&)>& part_of = storage_of) const;

  /// Calls the operator, drawing the same random numbers each time. Gives the results, and then the
  /// written arguments.
  [[nodiscard]] Outcome run(Arguments given) const { return run(given, eager_caller()); }
  [[nodiscard]] Outcome run(Arguments given, const Caller& call) const;

  [[nodiscard]] Caller eager_caller() const {
    return [this](Arguments given) { return op.call(given); };
  }

  /// Has the draws that a call makes start from the same state each time, and moves no generator.
  [[nodiscard]] ForkGenerators same_draws() const;

  /// What every mode must give: the recording, or else what an eager call does.
  [[nodiscard]] const RecordedCall& reference() const;
  [[nodiscard]] bool expects_error() const { return recorded != nullptr && recorded->error; }
  [[nodiscard]] bool wants_gradients() const;

  /// For two runs that should agree.
  [[nodiscard]] Tolerance tolerance_for(DType dtype) const;

  /// How two values that should be equal differ, if they do.
  [[nodiscard]] std::optional<std::string> difference(const Value& actual, const Value& expected,
                                                      bool compares_elements) const;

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
  Origin origin = Origin::sample;
  /// Whether ties or cancellation are so likely, as among zeros or in a row of two, that only a
  /// result which is not finite counts as a wrong value.
  bool is_degenerate = false;
  /// Whether indices that were distinct in the sample now repeat.
  bool repeats_indices = false;
  /// Plain arguments that must give the same results, if there are such.
  std::optional<Values> equivalent = std::nullopt;
  /// Whether the option `huge` applies to it.
  bool may_be_huge = true;
  /// Whether it would show modes and transforms nothing that another layout does not.
  bool is_for_kernel = false;
  /// Whether it may lie on a kink, as a tie does, where finite differences say nothing.
  bool has_ties = false;
  /// Whether vmap tries every position of the batch for each set of tensors, rather than one. Calls
  /// that differ from such a trial only in strides or dtype do not need it again.
  bool is_exhaustive = true;
  /// Whether derivatives are taken by each of `tensors_of(args)`: by those that require grad in the
  /// sample, or if none does, by all the floating and complex ones.
  std::vector<bool> varies = what_varies(args);
  /// Set if the call is being replayed.
  const RecordedCall* recorded = nullptr;
  /// Made by `reference` when first needed.
  mutable std::optional<RecordedCall> eager_recording = std::nullopt;
};

/// While it lives, a crash is reported as one of `trial`, called in that `manner`.
class [[nodiscard]] Attempt {
 public:
  struct Record {
    Trial trial;
    std::string manner;
  };

  explicit Attempt(const Trial& trial, std::string_view manner = {});
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  /// The innermost, or else the one that ended last, or null.
  [[nodiscard]] static const Record* last();
  /// Also those that a crash has left open.
  static void forget_all();
};

/// "demo::cube(x=float32[4, 3]), the sample transposed".
[[nodiscard]] std::string describe_call(const Trial& trial);

/// That, and the elements of small tensors.
[[nodiscard]] std::string to_string(const Trial& trial);

[[nodiscard]] inline bool is_differentiable(const Tensor& tensor) {
  return is_inexact(tensor.dtype()) && !tensor.spec().is_number;
}

/// Tells which tensors a call writes to: those that its schema names, and those, such as running
/// statistics, that a composite writes to without saying so.
class WriteLog {
 public:
  /// Before the call on `args`.
  WriteLog(const Trial& trial, Arguments args);

  /// After it, for each of `tensors_of(args)`.
  [[nodiscard]] std::vector<bool> written() const;

 private:
  std::vector<bool> declared_;
  Tensors tensors_;
  std::vector<uint64_t> versions_;
};

/// Those of `all` at which `flags` is set.
template <class T>
[[nodiscard]] std::vector<T> chosen(const std::vector<T>& all, const std::vector<bool>& flags) {
  std::vector<T> some;
  for (size_t i = 0; i < all.size(); ++i) {
    if (flags[i]) {
      some.push_back(all[i]);
    }
  }
  return some;
}

/// Each tensor of a list becomes a value of its own.
[[nodiscard]] Values flatten_lists(Arguments values);

/// The same as a tree, for a function that is transformed to return.
[[nodiscard]] ValueTree as_tree(Arguments values);

/// The same geometry over a copy of the whole storage, since `as_strided` reads beyond the view.
[[nodiscard]] Tensor copy_with_storage(const Tensor& tensor);

/// Elements are read only from what this gives, since the host may be unable to read a device's.
[[nodiscard]] Tensor on_host(const Tensor& tensor);

/// Floats, or both parts, between 0.5 and 1.5, with the shape, dtype and device of each model.
[[nodiscard]] Tensors random_like(const Tensors& models, uint64_t seed);

/// Whether it is a composite that no backend has a kernel for.
[[nodiscard]] bool is_always_decomposed(const Op& op);

/// Throws NotApplicable for an effectful operator, which may not be called more often in one
/// process than in another.
void require_no_effects(const Trial& trial);

/// Throws Refusal if `error` says that only the data can tell how many results `op` has. Fakes have
/// symbols for sizes, but not for the length of a list.
void refuse_if_count_is_unknown(const Op& op, const Error& error);

// Each returns if the operator passes.
void check_memory(const Trial& trial);
/// A part of the memory check, for arguments that are updated in place.
void check_tails(const Trial& trial);
void check_threads(const Trial& trial);
void check_repeatability(const Trial& trial);
void check_index_width(const Trial& trial);
void check_values(const Trial& trial);
void check_schema(const Trial& trial);
void check_autograd_registration(const Trial& trial);
void check_layout(const Trial& trial);
void check_fake(const Trial& trial);
void check_trace(const Trial& trial);
void check_compile(const Trial& trial);
void check_gradient(const Trial& trial);
void check_second_gradient(const Trial& trial);
void check_forward_mode(const Trial& trial);
void check_vmap(const Trial& trial);
/// opcheck reports it as a part of the trace check.
void check_functionalize(const Trial& trial);
/// The part of the forward-mode check that holds `jvp` to the reference's results and gradients.
void check_dual_call(const Trial& trial);

}  // namespace strata::opchecking
