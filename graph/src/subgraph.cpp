#include <strata/graph/subgraph.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "body.h"
#include "operand_layouts.h"

namespace strata {
namespace {

void add_once(std::vector<Generator>& all, const std::vector<Generator>& more) {
  for (const Generator& generator : more) {
    if (std::ranges::find(all, generator) == all.end()) {
      all.push_back(generator);
    }
  }
}

std::vector<Generator> generators_of(const Node& node, const Op& op) {
  Values literals;
  for (const Operand& operand : node.operands()) {
    if (const Value* const literal = operand.literal();
        literal != nullptr &&
        (literal->kind() == Value::Kind::generator || literal->kind() == Value::Kind::callable)) {
      literals.push_back(*literal);
    }
  }
  std::vector<Generator> all = generators_of(op, literals);
  // Attention has no tag, as it mostly draws nothing.
  if (const std::optional<size_t> position = op.schema().find_argument("dropout_p")) {
    const Value* const p = node.operands()[*position].literal();
    if (p != nullptr && p->is_number() && (p->as<Scalar>().is_symbolic() || p->as<double>() != 0)) {
      add_once(all, {default_generator()});
    }
  }
  return all;
}

template <class Test>
bool any_call(const Graph& graph, const Test& test) {
  return std::ranges::any_of(
      graph.nodes(), [&](const Node* node) { return node->op() && test(*node, *node->op()); });
}

/// Carries the sizes of a subgraph's results over into its caller's terms.
class ResultSizes {
 public:
  ResultSizes(const Graph& graph, ShapeContext& context)
      : bindings_(graph.shape_env()), context_(context) {}

  void bind(const Node& input, const Value& given) {
    if (const TensorSpec* const spec = std::get_if<TensorSpec>(input.results().data())) {
      const auto& tensor = given.as<Tensor>();
      if (tensor.dtype() != spec->dtype || tensor.dim() != spec->dim()) {
        throw GuardError("the subgraph's input '{}' is {}, but must be {}{}", input.name(), given,
                         spec->dtype, spec->shape);
      }
      for (int64_t d = 0; d < spec->dim(); ++d) {
        bind(input, spec->shape[d], tensor.sym_size(d));
      }
    } else {
      bind(input, std::get<Value>(input.results()[0]).as<Scalar>(), given.as<Scalar>());
    }
  }

  TensorSpec evaluate(const TensorSpec& traced) {
    TensorSpec spec({}, traced.dtype);
    for (const SymInt size : traced.shape) {
      spec.shape.push_back(is_bound(size) ? bindings_.evaluate(size).to_sym_int() : unknown(size));
    }
    spec.strides = contiguous_strides(spec.shape);
    if (std::ranges::all_of(traced.strides, [&](SymInt stride) { return is_bound(stride); })) {
      std::ranges::transform(traced.strides, spec.strides.begin(), [&](SymInt stride) {
        return bindings_.evaluate(stride).to_sym_int();
      });
    }
    return spec;
  }

 private:
  void bind(const Node& input, const Scalar& traced, const Scalar& given) {
    if (const auto reason = bindings_.bind(traced, given)) {
      throw GuardError("the subgraph was not traced for its input '{}': {}", input.name(), *reason);
    }
    for (const Scalar& symbol : symbols_of(traced)) {
      bound_.insert(symbol.word());
    }
  }

  [[nodiscard]] bool is_bound(SymInt size) const {
    return std::ranges::all_of(
        symbols_of(size), [&](const Scalar& symbol) { return bound_.contains(symbol.word()); });
  }

  SymInt unknown(SymInt size) {
    const auto known = unknowns_.find(size.word());
    return known != unknowns_.end() ? known->second : unknowns_[size.word()] = context_.new_size();
  }

  Bindings bindings_;
  ShapeContext& context_;
  std::unordered_set<int64_t> bound_;
  std::unordered_map<int64_t, SymInt> unknowns_;
};

}  // namespace

Subgraph::Subgraph(Graph graph, std::vector<Scalar> numbers)
    : graph_(std::move(graph)), numbers_(std::move(numbers)) {}

const Subgraph* Subgraph::find(const Value& argument) {
  return argument.kind() == Value::Kind::callable
             ? dynamic_cast<const Subgraph*>(argument.as<CallablePtr>().get())
             : nullptr;
}

const Subgraph& Subgraph::of(const Value& argument) {
  const Subgraph* const subgraph = find(argument);
  if (subgraph == nullptr) {
    throw TypeError("{} is no Subgraph; make one with capture()", argument);
  }
  return *subgraph;
}

Subgraph Subgraph::with_graph(Graph graph) const {
  Subgraph copy = *this;
  copy.graph_ = std::move(graph);
  return copy;
}

Subgraph Subgraph::with_numbers(std::vector<Scalar> numbers) const {
  Subgraph copy = *this;
  copy.numbers_ = std::move(numbers);
  return copy;
}

Subgraph Subgraph::with_name(std::string name) const {
  Subgraph copy = *this;
  copy.name_ = std::move(name);
  return copy;
}

Subgraph Subgraph::under(Mode& mode) const {
  Subgraph copy = *this;
  copy.modes_.insert(copy.modes_.begin(), &mode);
  return copy;
}

Values Subgraph::run(Values args, size_t modes_entered) const {
  if (modes_entered < modes_.size()) {
    const ModeScope scope(*modes_[modes_entered]);
    return run(std::move(args), modes_entered + 1);
  }
  std::ranges::copy(numbers_, std::back_inserter(args));
  return detail::call_as_body(graph_, args);
}

Values Subgraph::call(Arguments args) const { return run(Values(args)); }

std::vector<Tensor> Subgraph::operator()(std::span<const Tensor> operands) const {
  Values args;
  for (const Tensor& operand : operands) {
    args.push_back(Value::borrow(operand));
  }
  Values results = run(std::move(args));
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (Value& result : results) {
    tensors.push_back(std::move(result).take_tensor());
  }
  return tensors;
}

std::vector<TensorSpec> Subgraph::result_specs(ShapeContext& context,
                                               std::span<const Tensor> operands,
                                               size_t skipped) const {
  Values args(operands);
  std::ranges::copy(numbers_, std::back_inserter(args));
  if (args.size() != graph_.inputs().size()) {
    throw GuardError("the subgraph has {} inputs, but was given {}", graph_.inputs().size(),
                     args.size());
  }
  ResultSizes sizes(graph_, context);
  for (size_t i = 0; i < args.size(); ++i) {
    sizes.bind(*graph_.inputs()[i], args[i]);
  }
  std::vector<TensorSpec> specs;
  const std::span<const Operand> outputs = graph_.output().operands();
  for (const Operand& output : outputs.subspan(std::min(skipped, outputs.size()))) {
    const TensorSpec* const traced =
        output.ports().empty() || output.is_list() ? nullptr : output.ports()[0].spec();
    if (traced == nullptr) {
      throw GraphError("the subgraph returns {}, which is not known to be a tensor", output);
    }
    specs.push_back(sizes.evaluate(*traced));
  }
  return specs;
}

bool Subgraph::writes() const {
  return any_call(graph_, [](const Node& node, const Op& op) {
    return op.schema().is_mutating() || std::ranges::any_of(subgraphs_of(node), &Subgraph::writes);
  });
}

std::span<const Scalar> Subgraph::numbers() const { return numbers_; }

std::span<Mode* const> Subgraph::modes() const { return modes_; }

CallablePtr Subgraph::share() const { return std::make_shared<const Subgraph>(*this); }

bool Subgraph::has_effects() const { return any_call(graph_, detail::has_effects); }

std::vector<Generator> Subgraph::generators() const {
  std::vector<Generator> all;
  for (const Node* const node : graph_.nodes()) {
    if (const std::optional<Op>& op = node->op()) {
      add_once(all, generators_of(*node, *op));
    }
  }
  return all;
}

std::string Subgraph::describe() const {
  std::string text = name_;
  for (size_t i = 0; i < numbers_.size(); ++i) {
    text += fmt::format("{}{}", i == 0 ? "[" : ", ", numbers_[i]);
  }
  return numbers_.empty() ? text : text + ']';
}

std::vector<const Subgraph*> subgraphs_of(const Node& node) {
  std::vector<const Subgraph*> found;
  for (const Operand& operand : node.operands()) {
    const Value* const literal = operand.literal();
    if (const Subgraph* const subgraph = literal != nullptr ? Subgraph::find(*literal) : nullptr) {
      found.push_back(subgraph);
    }
  }
  return found;
}

std::vector<Generator> generators_of(const Op& op, Arguments args) {
  std::vector<Generator> all;
  for (const Value& argument : args) {
    if (argument.kind() == Value::Kind::callable && argument.as<CallablePtr>()) {
      add_once(all, argument.as<CallablePtr>()->generators());
    }
  }
  if (op.has_tag(Tag::random) || op.functional_form().value_or(op).has_tag(Tag::random)) {
    const auto given = std::ranges::find(args, Value::Kind::generator, &Value::kind);
    add_once(all, {given != args.end() ? given->as<Generator>() : default_generator()});
  }
  return all;
}

bool detail::has_effects(const Node& node, const Op& op) {
  return op.has_tag(Tag::effectful) ||
         (op.schema().results.empty() && !op.schema().is_mutating()) ||
         !generators_of(node, op).empty() ||
         std::ranges::any_of(subgraphs_of(node), &Subgraph::has_effects);
}

}  // namespace strata
