#pragma once

#include <strata/dispatch/detail/precision_scope.h>

#include <deque>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rewrite/fragment.h"

// A graph with each composite seen as its parts, so that a pattern and a graph compare equal
// whichever of them holds a call whole.
namespace strata::rewriting {

struct Term;

/// What the graph does with one piece of memory, through any view of it.
struct Memory {
  /// That of an input, a constant or a module. Two of those may turn out to be the same.
  bool is_outside = false;
  /// Returned, hooked, or given to a module.
  bool is_exposed = false;
  /// Read by raw offsets.
  bool is_addressed = false;
  /// The positions of the nodes that write to it, in order.
  std::vector<size_t> writes = {};
};

/// One result of a term.
struct Source {
  const Term* term = nullptr;
  size_t index = 0;
};

/// One tensor. Several ports give it if a call, such as an idle cast, passes it on.
struct Item {
  /// Unset if it is not known to be a tensor.
  std::optional<Example> example;
  Memory* memory = nullptr;
  Source source = {};
  /// The composites whose parts end in it.
  std::vector<Source> wholes = {};
  /// In order.
  std::vector<const Term*> users = {};
  std::optional<size_t> input = std::nullopt;
  /// Defined for a constant, and for an input or attribute whose tensor is known.
  Tensor held = {};
  /// A hook sees its gradient.
  bool is_hooked = false;
};

struct TermOperand {
  std::optional<Value> literal;
  /// Null for an absent tensor of a list.
  std::vector<const Item*> items;
};

/// A call. One that overwrites a tensor that nothing else can see stands as its functional form.
struct Term {
  /// The tensor that it only views, copies or casts, if it does no more.
  [[nodiscard]] const Item* passed_on() const;
  /// Whether its first two operands may be exchanged.
  [[nodiscard]] bool commutes() const;

  Op op;
  std::vector<TermOperand> operands = {};
  std::vector<const Item*> results = {};
  /// The node that it is or is part of, and where that stands.
  Node* node = nullptr;
  size_t position = 0;
  /// Rises from term to term.
  size_t serial = 0;
  bool without_grad = false;
  detail::PrecisionNote note = detail::PrecisionNote::none;
  /// It draws random numbers or has another effect, so it must keep its place among such calls.
  bool is_ordered = false;
};

/// What one node of the graph comes to.
struct Step {
  Node* node = nullptr;
  /// Empty for a call that only passes on its argument or checks its metadata.
  std::vector<const Term*> terms = {};
  /// It is a call that writes to nothing that others see, and defines no symbol.
  bool is_pure = false;
};

struct TermOptions {
  bool expands = true;
  Device device = {};
  /// For a fragment, the examples of its inputs.
  std::span<const Example> inputs = {};
  /// Whether this call of a module may write to its arguments and to state. If unset, any may.
  std::function<bool(const Node&)> may_write = {};
  /// The tensor of an input or an attribute, if that is known.
  std::function<Tensor(const Node&)> tensor_of = {};
};

class Terms {
 public:
  Terms(const Graph& graph, const TermOptions& options);
  Terms(const Terms&) = delete;
  Terms& operator=(const Terms&) = delete;
  ~Terms() = default;

  /// Null if no node reads or describes it.
  [[nodiscard]] const Item* item_of(const Port& port) const;
  [[nodiscard]] size_t position_of(const Node& node) const { return positions_.at(&node); }
  [[nodiscard]] Device device_of(const Node& node) const { return places_.device_of(node); }

  /// Whether a node from `first` to `last` may write to `memory`.
  [[nodiscard]] bool is_written(const Memory& memory, size_t first = 0,
                                size_t last = SIZE_MAX) const;
  /// How many nodes from `first` to `last` are ordered.
  [[nodiscard]] size_t ordered_between(size_t first, size_t last) const;
  [[nodiscard]] bool has_writes() const { return has_writes_; }
  [[nodiscard]] bool is_ordered(size_t position) const {
    return ordered_between(position, position) > 0;
  }

  [[nodiscard]] const std::deque<Item>& items() const { return items_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }

 private:
  Item& add_item(const Port& port, Memory* shared);
  Item& item_at(const Port& port);
  void write(Memory& memory);
  void note_ordered();
  [[nodiscard]] std::optional<Op> pure_form(const Node& node);
  Term& make_term(const Node& node, const Op& op);
  Term& add_term(Node& node, const Op& op, const std::vector<Item*>& hidden_sources = {});
  void add_call(Node& node);
  [[nodiscard]] bool add_parts(Node& node, const Op& op, const Fragment& parts);
  void add_whole(Node& node, const Op& op, const Fragment* parts);
  void add_other(Node& node, const TermOptions& options);

  ShapeEnv env_;
  Places places_;
  bool expands_;
  std::vector<Step> steps_;
  std::unordered_map<const Node*, size_t> positions_;
  std::deque<Item> items_;
  std::deque<Term> terms_;
  std::deque<Memory> memories_;
  /// Their nodes are keys of the maps below.
  std::deque<Fragment> expansions_;
  detail::PortMap<Item*> by_port_;
  /// The calls that give new memory, as far as any reader can tell.
  std::unordered_map<const Node*, bool> is_fresh_;
  std::vector<size_t> outside_writes_;
  std::vector<size_t> ordered_;
  size_t inputs_ = 0;
  bool has_writes_ = false;
};

}  // namespace strata::rewriting
