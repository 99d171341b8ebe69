#pragma once

#include <strata/core/detail/fake_storage.h>
#include <strata/dispatch/op.h>

#include <optional>
#include <vector>

// What fakes know of their elements. It is kept with a storage's version, so a write through any
// alias ends it.
namespace strata::detail {

/// Has `fake`, which is new, know the elements of `real` if that is small enough.
void remember_constant(const Tensor& fake, const Tensor& real);

/// One call on fakes that are all constants, made for real beside the shape rule.
class ConstantCall {
 public:
  /// Nothing unless the call is repeatable and small, and succeeds.
  [[nodiscard]] static std::optional<ConstantCall> make(const Op& op, Arguments args,
                                                        const ShapeRule& rule);

  /// Set if the rule would need symbols.
  std::optional<ResultSpecs> specs;

  /// Call just before the handler returns `results`.
  void remember(Arguments args, Arguments results) const;

 private:
  explicit ConstantCall(const Op& op) : op_(op) {}

  Op op_;
  Values args_;
  Values results_;
};

/// A call whose symbols depend on the elements of one tensor alone.
struct DataQuestion {
  [[nodiscard]] static std::optional<DataQuestion> of(const Op& op, Arguments args);

  /// The symbols that it was given before, or none. `home` is the subject's fake storage.
  [[nodiscard]] std::vector<Scalar> recall(const FakeStorage& home) const;
  void remember(FakeStorage& home, std::vector<Scalar> symbols) const;

  Tensor subject;
  std::string text;
};

/// For a call that runs a function other than a subgraph, which may write to them.
void forget_elements(Arguments args);

/// The symbols that a call's results take from an earlier call's. Its node defines them again, so
/// that it does not rely on that one.
[[nodiscard]] std::vector<Scalar> recalled_symbols(const Op& op, Arguments args, Arguments results);

/// The inputs and constants of a graph may share memory on a later run, so in a trace a write to
/// one ends what is known of all.
class OutsideAnswers {
 public:
  void note_call(const Op& op, Arguments args);
  void forget();

 private:
  std::vector<Storage> asked_;
};

}  // namespace strata::detail
