#include "rewrite/translation.h"

#include <strata/graph/detail/body_holder.h>
#include <strata/graph/detail/numbers.h>

#include <algorithm>
#include <unordered_set>

namespace strata::rewriting {
namespace {

/// A module that the function called is none of the graph's. A call that lists none counts as one
/// of the module that holds its subgraph.
Subgraph without_modules(const Subgraph& body) {
  Graph graph = body.graph().clone();
  for (Node* const node : graph.nodes()) {
    node->modules.clear();
    for (size_t i = 0; i < node->operands().size(); ++i) {
      const Value* const literal = node->operands()[i].literal();
      if (literal != nullptr && literal->kind() == Value::Kind::callable) {
        graph.set_operand(*node, i, detail::edit_body(*literal, without_modules));
      }
    }
  }
  return body.with_graph(std::move(graph));
}

class Translation {
 public:
  Translation(const Graph& traced, std::span<const detail::NestedEnv::Import> imports, Graph graph,
              const FragmentOptions& options)
      : traced_(traced), graph_(std::move(graph)), options_(options), outer_(traced.shape_env()) {
    for (const auto& [outer, inner] : imports) {
      bind(inner, outer);
    }
  }

  void run() && {
    if (options_.original != nullptr) {
      adopt_symbols(*options_.original);
    }
    for (const Node* const node : traced_.nodes()) {
      add(*node);
    }
    for (const SymBool guard : traced_.shape_env().guards()) {
      const SymBool needed = outer_.evaluate(guard).to_sym_bool();
      if (!is_known_if(needed, [&](const Scalar& symbol) { return empties_results(symbol); })) {
        throw AssumptionError(
            "{} assumes {}, which the graph does not; have it use sym_size() rather than size(), "
            "and not branch on the result",
            options_.subject, needed);
      }
    }
  }

 private:
  /// Whether no result has an element if `symbol` is 0, so that none can be wrong then.
  [[nodiscard]] bool empties_results(const Scalar& symbol) const {
    const auto vanishes = [&](SymInt size) {
      Bindings zero(graph_.shape_env());
      for (const Scalar& each : symbols_of(size)) {
        (void)zero.bind(each, each.word() == symbol.word() ? Scalar(0) : each);
      }
      return zero.evaluate(size).is(0);
    };
    return std::ranges::all_of(graph_.output().operands(), [&](const Operand& result) {
      return !result.ports().empty() &&
             std::ranges::any_of(result.ports()[0].spec()->shape, vanishes);
    });
  }

  /// A file may state no range for a size, but none is negative.
  [[nodiscard]] bool is_given(SymBool condition) const {
    const auto is_about = [&](SymInt size) { return (size >= 0).word() == condition.word(); };
    return is_known(condition) || std::ranges::any_of(graph_.inputs(), [&](Node* input) {
             return std::ranges::any_of(Port(*input).spec()->shape, is_about);
           });
  }

  void bind(const Scalar& inner, const Scalar& outer) {
    if (is_symbol(inner) && bound_.insert(inner.word()).second) {
      (void)outer_.bind(inner, outer);  // It has no value yet to clash with.
    }
  }

  /// Later nodes know the sizes and numbers of the results by the symbols of `original`.
  void adopt_symbols(const Node& original) {
    std::span<const Operand> outputs = traced_.output().operands();
    const auto adopt = [&](const ResultSpec& result) {
      const Operand& output = outputs.front();
      outputs = outputs.subspan(1);
      const auto* const value = std::get_if<Value>(&result);
      if (value != nullptr && value->is_number() && output.literal() != nullptr) {
        bind(output.literal()->as<Scalar>(), value->as<Scalar>());
      } else if (value == nullptr && !output.ports().empty()) {
        const Shape& sizes = std::get<TensorSpec>(result).shape;
        const Shape& own = output.ports()[0].spec()->shape;
        for (size_t d = 0; d < std::min(sizes.size(), own.size()); ++d) {
          bind(own[d], sizes[d]);
        }
      }
    };
    for (const ResultSpec& result : original.results()) {
      const auto* const list = std::get_if<std::vector<TensorSpec>>(&result);
      if (outputs.size() < (list != nullptr ? list->size() : 1)) {
        return;
      }
      if (list != nullptr) {
        std::ranges::for_each(*list, adopt);
      } else {
        adopt(result);
      }
    }
  }

  std::vector<Scalar> define(std::span<const Scalar> symbols) {
    if (!symbols.empty() && !options_.allows_data) {
      throw AssumptionError("{} has a size or a number that depends on data", options_.subject);
    }
    std::vector<Scalar> defined;
    for (const Scalar& symbol : symbols) {
      if (!bound_.contains(symbol.word())) {
        // Without its range, which may hold only after the assertions that follow.
        bind(symbol, graph_.shape_env().new_unbacked_number(options_.subject, symbol.kind()));
      }
      std::ranges::copy(symbols_of(outer_.evaluate(symbol)), std::back_inserter(defined));
    }
    return defined;
  }

  ResultSpec translated(ResultSpec result) {
    const auto number = [&](const Scalar& own) { return outer_.evaluate(own); };
    if (const auto* const value = std::get_if<Value>(&result)) {
      return detail::map_numbers(*value, number);
    }
    if (auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
      for (TensorSpec& spec : *list) {
        spec = map_sizes(spec, number);
      }
      return result;
    }
    return map_sizes(std::get<TensorSpec>(result), number);
  }

  Port twin_of(const Port& port) {
    Node*& twin = twins_[port.node];
    if (twin == nullptr) {
      twin = &graph_.add_constant(port.node->constant());
    }
    return {*twin, port.result, port.item};
  }

  std::vector<Operand> operands_of(const Node& node) {
    std::vector<Operand> operands(node.operands().begin(), node.operands().end());
    for (Operand& operand : operands) {
      const Node* const source = operand.ports().empty() ? nullptr : operand.ports()[0].node;
      if (operand.literal() != nullptr) {
        operand =
            detail::edit_body(std::get<Value>(translated(*operand.literal())), without_modules);
      } else if (node.op() && !operand.is_list() && source != nullptr &&
                 source->constant().defined() && source->constant().spec().is_number) {
        operand = source->constant().item();
      }
    }
    return detail::map_ports(operands, [&](const Port& port) { return twin_of(port); });
  }

  void add(const Node& node) {
    if (node.kind() == Node::Kind::input) {
      twins_[&node] = &graph_.add_input(translated(node.results()[0]));
      twins_[&node]->metadata = node.metadata;
    } else if (node.kind() == Node::Kind::output) {
      graph_.set_outputs(operands_of(node));
    } else if (node.kind() == Node::Kind::assertion) {
      std::vector<Operand> operands = operands_of(node);
      if (const SymBool condition = operands[0].literal()->as<SymBool>(); !is_given(condition)) {
        if (!options_.allows_data) {
          throw AssumptionError("{} asserts {}", options_.subject, condition);
        }
        graph_.insert_copy(graph_.output(), node, std::move(operands));
      }
    } else if (const std::optional<Op>& op = node.op()) {
      std::vector<Scalar> defined = define(node.defined_symbols());
      std::vector<ResultSpec> results(node.results().size());
      std::ranges::transform(node.results(), results.begin(),
                             [&](const ResultSpec& result) { return translated(result); });
      Node& twin =
          graph_.record_call(*op, operands_of(node), std::move(results), std::move(defined));
      twin.without_grad = node.without_grad;
      twin.metadata = node.metadata;
      twins_[&node] = &twin;
    }
  }

  const Graph& traced_;
  Graph graph_;
  const FragmentOptions& options_;
  Bindings outer_;
  std::unordered_set<int64_t> bound_;
  std::unordered_map<const Node*, Node*> twins_;
};

}  // namespace

void translate(const Graph& traced, std::span<const detail::NestedEnv::Import> imports,
               const Graph& graph, const FragmentOptions& options) {
  Translation(traced, imports, graph, options).run();
}

}  // namespace strata::rewriting
