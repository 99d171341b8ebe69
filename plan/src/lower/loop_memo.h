#pragma once

#include <strata/graph/detail/ports.h>

#include <string>
#include <unordered_map>

#include "ir/program.h"

// The gradient of a loop is another loop, which computes each step's values again from its carry.
// This finds the values that an earlier loop has had, so that that one can keep them instead.
namespace strata::planning {

class Lowering;

/// Adds a stack for values like `row` to what `loop` writes. Gives it, and its current row.
std::pair<View, View> add_stack(Program& program, Step& loop, const TensorSpec& row);
/// Has `loop` go through the rows of `stack`, and gives the current one.
View add_rows(Program& program, Step& loop, const View& stack);

class LoopMemo {
 public:
  /// Two values of loops with one term are equal for each row.
  using Term = uint32_t;

  /// A loop whose body has no effects.
  struct Loop {
    detail::PortMap<Term> terms;
    /// Loops with one course carry the same values.
    Term course = 0;
    SymInt length = 0;
  };

  /// What a body takes, in this order.
  struct Operands {
    std::span<const View> init;
    std::span<const View> xs;
    std::span<const View> shared;
  };

  [[nodiscard]] Loop describe(const Graph& body, const Operands& operands, const Repeat& repeat);

  /// The last carry of an earlier loop on that course, or null.
  [[nodiscard]] const std::vector<View>* last_carry(const Loop& loop) const;

  /// Whether an earlier loop could give the stack of this value of `loop`.
  [[nodiscard]] bool has(const Loop& loop, const Port& port) const;
  /// Has it do so, in rows that lie as `row` does.
  [[nodiscard]] View stack_of(const Loop& loop, const Port& port, const TensorSpec& row,
                              Program& program);

  /// Notes that `stack` is a copy of that.
  void note_copy(const Loop& loop, const Port& port, const View& stack) {
    rows_[text_of(stack)] = loop.terms.at(port);
  }

  /// The values of `body` that are cheaper to keep than to compute again.
  [[nodiscard]] std::vector<Port> worth_keeping(const Loop& loop, const Graph& body);

  /// Call once `loop` has been lowered to `step`, whose body ends with `closing` steps that
  /// overwrite the carry.
  void remember(const Loop& loop, Step& step, size_t closing, const Lowering& body,
                const std::vector<View>& carry, std::span<const std::pair<Port, View>> stacks);

  /// Call when something is written, which the terms would not show.
  void forget();

 private:
  /// Where an earlier loop has a value.
  struct Source {
    Step* step;
    size_t closing;
    View view;
  };

  [[nodiscard]] Term intern(const std::string& text);
  [[nodiscard]] static std::string text_of(const View& view);
  void name_calls(const Graph& body, Loop& loop);
  void note_stack(Term term, const View& stack);

  std::unordered_map<std::string, Term> terms_;
  std::unordered_map<Term, Source> values_;
  std::unordered_map<Term, std::vector<View>> carries_;
  std::unordered_map<Term, View> stacks_;
  /// For each stack, by its text, the term of its rows.
  std::unordered_map<std::string, Term> rows_;
  int64_t bytes_kept_ = 0;
};

}  // namespace strata::planning
