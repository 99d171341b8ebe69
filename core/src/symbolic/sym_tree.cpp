#include <strata/core/detail/sym_tree.h>

#include "env.h"

namespace strata::detail {
namespace {

using symbolic::Node;
using symbolic::Word;

class TreeBuilder {
 public:
  explicit TreeBuilder(int64_t most_leaves) : leaves_left_(most_leaves) {}

  [[nodiscard]] bool is_exhausted() const { return leaves_left_ < 0; }

  SymTree build(Word word) {
    if (!is_symbolic_word(word) || is_exhausted()) {
      return leaf(word);
    }
    const symbolic::Env& env = symbolic::Env::of(word);
    const Node& node = env.node(word);
    switch (node.form) {
      case Node::Form::symbol: return leaf(env.to_scalar(word));
      case Node::Form::formula:
        leaves_left_ -= node.formula.value().size();
        for (const Word operand : node.operands) {
          (void)build(operand);  // Only to count its leaves.
        }
        return {.leaf = env.to_scalar(word)};
      case Node::Form::sum: return sum(node.polynomial);
      case Node::Form::negation:
        return {.form = SymTree::Form::negation, .operands = {build(node.operands[0])}};
      case Node::Form::operation: break;
    }
    std::optional<SymTree> whole;
    for (const Word operand : node.operands) {
      append(whole, node.op, operand);
    }
    return std::move(whole).value_or(SymTree());
  }

 private:
  SymTree leaf(const Scalar& value) {
    --leaves_left_;
    return {.leaf = value};
  }

  static void append(std::optional<SymTree>& whole, SymOp op, SymTree part) {
    if (!whole) {
      whole = std::move(part);
      return;
    }
    SymTree joined{.form = SymTree::Form::operation, .op = op};
    joined.operands.push_back(std::move(*whole));
    joined.operands.push_back(std::move(part));
    whole = std::move(joined);
  }

  void append(std::optional<SymTree>& whole, SymOp op, Word part) {
    if (!is_exhausted()) {
      append(whole, op, build(part));
    }
  }

  SymTree sum(const symbolic::Polynomial& polynomial) {
    std::optional<SymTree> total;
    for (const symbolic::Term& term : polynomial.terms()) {
      std::optional<SymTree> product;
      if (term.coefficient != 1 || term.factors.empty()) {
        append(product, SymOp::multiply, leaf(term.coefficient));
      }
      for (const Word factor : term.factors) {
        append(product, SymOp::multiply, factor);
      }
      if (!product || is_exhausted()) {
        break;
      }
      append(total, SymOp::add, std::move(*product));
    }
    return std::move(total).value_or(SymTree());
  }

  int64_t leaves_left_;
};

}  // namespace

std::optional<SymTree> tree_of(const Scalar& value, int64_t most_leaves) {
  if (!value.is_symbolic()) {
    return SymTree{.leaf = value};
  }
  TreeBuilder builder(most_leaves);
  SymTree tree = builder.build(value.word());
  return builder.is_exhausted() ? std::nullopt : std::optional(std::move(tree));
}

}  // namespace strata::detail
