#include "operand_layouts.h"

#include <strata/autograd/detail/box.h>
#include <strata/core/detail/declared_range.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/has_strides.h>
#include <strata/core/detail/may_overlap.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/numbers.h>
#include <strata/kernels/factories.h>
#include <strata/ops/detail/clone_in_order.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "input_guards.h"

namespace strata::detail {
namespace {

/// For each symbol that stands for a stride and for no size, the position of its input.
using StrideOwners = std::unordered_map<int64_t, size_t>;

const TensorSpec* example_spec(const Graph& graph, size_t input) {
  return std::get_if<TensorSpec>(graph.inputs()[input]->results().data());
}

StrideOwners stride_owners(const Graph& graph) {
  StrideOwners owners;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (const TensorSpec* const spec = example_spec(graph, i)) {
      for (const SymInt stride : spec->strides) {
        if (is_symbol(stride) &&
            std::ranges::count(spec->shape, stride.word(), &SymInt::word) == 0) {
          owners.emplace(stride.word(), i);
        }
      }
    }
  }
  return owners;
}

std::set<size_t> inputs_named(const std::vector<Scalar>& symbols, const StrideOwners& owners) {
  std::set<size_t> inputs;
  for (const Scalar& symbol : symbols) {
    if (const auto owner = owners.find(symbol.word()); owner != owners.end()) {
      inputs.insert(owner->second);
    }
  }
  return inputs;
}

/// Empty also if the arguments have some other fault, which a plain call reports.
std::set<size_t> inputs_off_their_strides(const Graph& graph, Arguments args,
                                          const StrideOwners& owners) {
  Bindings bindings(graph.shape_env());
  for (size_t i = 0; i < args.size(); ++i) {
    if (misfit(*graph.inputs()[i], args[i], bindings)) {
      return {};
    }
    if (const TensorSpec* const spec = example_spec(graph, i)) {
      const TensorSpec& given = args[i].as<Tensor>().spec();
      (void)expected_strides(*spec, given, bindings);
      (void)bindings.bind(spec->offset, given.offset);
    }
  }
  std::set<size_t> inputs;
  for (const SymBool guard : graph.shape_env().guards()) {
    std::set<size_t> named = inputs_named(symbols_of(guard), owners);
    if (!named.empty() && !guard_or_false(bindings.evaluate(guard).to_sym_bool())) {
      inputs.merge(named);
    }
  }
  return inputs;
}

/// A dense tensor in this order has every view that the example has.
Dims example_order(const TensorSpec& example) {
  const auto plain = [](Shape numbers) {
    for (SymInt& number : numbers) {
      number = declared_example(number).value_or(2);
    }
    return numbers;
  };
  return TensorSpec(plain(example.shape), plain(example.strides), example.dtype).dim_order();
}

const Value* literal_named(const Node& node, std::string_view name) {
  const std::optional<size_t> position = node.op().value().schema().find_argument(name);
  return position ? node.operands()[*position].literal() : nullptr;
}

/// Whether `node`, which reads `given` by raw offsets, would read the same from a copy that lies as
/// `example` does: it counts from the tensor's own offset, and stays out of its gaps.
bool would_read_copy(const Node& node, const TensorSpec& example, const Tensor& given) {
  const TensorSpec* const source = node.operands()[0].ports()[0].spec();
  const Value* const size = literal_named(node, "size");
  const Value* const stride = literal_named(node, "stride");
  const Value* const offset = literal_named(node, "storage_offset");
  if (source == nullptr || size == nullptr || stride == nullptr || offset == nullptr) {
    return false;
  }
  const SymInt start = offset->is_none() ? source->offset : offset->as<SymInt>();
  const bool is_relative =
      std::ranges::count(symbols_of(start), example.offset.word(), &Scalar::word) > 0;
  if (example.is_dense()) {
    return is_relative || is_known(given.sym_storage_offset() == 0);
  }
  return is_relative && !example.may_self_overlap() &&
         find_box(example, {size->as<Shape>(), stride->as<Shape>(), example.dtype, start});
}

/// A run on operands of which some lie otherwise than their examples.
class RelaidRun {
 public:
  RelaidRun(const Graph& graph, Arguments args, std::set<size_t> off_their_guards)
      : graph_(graph),
        args_(args),
        possible_(graph),
        certain_(graph, Aliases::Unknown::does_not_alias),
        copied_(std::move(off_their_guards)) {}

  /// Gives nothing, before any call is made, if the graph might compute something else.
  [[nodiscard]] std::optional<Values> run(const StrideOwners& owners) && {
    const auto names_a_copy = [&](const std::vector<Scalar>& symbols) {
      return std::ranges::any_of(inputs_named(symbols, owners),
                                 [&](size_t input) { return copied_.contains(input); });
    };
    if (std::ranges::any_of(
            graph_.nodes(),
            [&](const Node* node) { return names_a_copy(symbols_used_by(*node)); }) ||
        std::ranges::any_of(
            copied_, [&](size_t input) { return is_tied(input) || use_of(input).is_addressed; }) ||
        !choose_copies()) {
      return std::nullopt;
    }
    Values admitted(args_);
    for (const size_t input : copied_) {
      admitted[input] = copy_of(input);
    }
    Bindings bindings(graph_.shape_env());
    admitted = InputGuards(graph_).bind(admitted, bindings, nullptr, true);
    for (const SymBool guard : graph_.shape_env().guards()) {
      if (names_a_copy(symbols_of(guard))) {
        continue;
      }
      if (const auto reason = bindings.check({guard, {}})) {
        throw GuardError("the graph was not traced for these inputs: {}", *reason);
      }
    }
    return run_on(admitted, bindings);
  }

 private:
  [[nodiscard]] const Tensor& given(size_t input) const { return args_[input].as<Tensor>(); }
  [[nodiscard]] const MemoryUse& use_of(size_t input) const {
    return possible_.use_of(*graph_.inputs()[input]);
  }
  [[nodiscard]] bool is_written(size_t input) const {
    return certain_.use_of(*graph_.inputs()[input]).is_written;
  }

  /// Whether a copy would miss a write, or leave a result viewing the wrong memory.
  [[nodiscard]] bool is_tied(size_t input) const {
    for (size_t other = 0; other < args_.size(); ++other) {
      if (other != input && args_[other].is_tensor() && (is_written(input) || is_written(other)) &&
          may_overlap(given(input), given(other))) {
        return true;
      }
    }
    const Node& node = *graph_.inputs()[input];
    return (is_written(input) && given(input).spec().may_self_overlap()) ||
           std::ranges::any_of(graph_.output().operands(), [&](const Operand& output) {
             return !output.ports().empty() && certain_.may_share(*output.ports()[0].node, node) &&
                    maker_of(output.ports()[0]).node != &node;
           });
  }

  /// An operand that is tied stays as it lies, which only a read by raw offsets would get wrong.
  [[nodiscard]] bool choose_copies() {
    std::vector<Node*> raw_reads = graph_.nodes();
    std::erase_if(raw_reads, [](const Node* node) {
      return !node->op() || !node->op()->has_tag(Tag::addresses_storage);
    });
    Bindings bindings(graph_.shape_env());
    for (size_t i = 0; i < args_.size(); ++i) {
      if (misfit(*graph_.inputs()[i], args_[i], bindings)) {
        return false;
      }
    }
    for (size_t i = 0; i < args_.size(); ++i) {
      const TensorSpec* const example = example_spec(graph_, i);
      if (example == nullptr) {
        continue;
      }
      const Shape& strides = strides_[i] = expected_strides(*example, given(i).spec(), bindings);
      if (has_strides(given(i).spec(), strides)) {
        continue;
      }
      const bool stays = is_tied(i);
      const auto goes_wrong = [&](const Node* read) {
        return stays ||
               (possible_.may_share(*read->operands()[0].ports()[0].node, *graph_.inputs()[i]) &&
                !would_read_copy(*read, *example, given(i)));
      };
      if (std::ranges::any_of(raw_reads, goes_wrong)) {
        return false;
      }
      if (!stays) {
        copied_.insert(i);
      }
    }
    return true;
  }

  [[nodiscard]] Tensor copy_of(size_t input) const {
    const Tensor& original = given(input);
    const TensorSpec& example = *example_spec(graph_, input);
    if (!use_of(input).is_addressed || example.is_dense()) {
      return clone_in_order(original, example_order(example));
    }
    const TensorSpec spec(original.sym_sizes(), strides_.at(input), original.dtype());
    return as_strided(as_strided_scatter(new_zeros(original, {spec.extent()}), original, spec.shape,
                                         spec.strides, 0),
                      spec.shape, spec.strides, 0);
  }

  [[nodiscard]] Values run_on(const Values& admitted, Bindings& bindings) const {
    std::unordered_map<size_t, uint64_t> versions;
    for (const size_t input : copied_) {
      versions[input] = admitted[input].as<Tensor>().storage().version();
    }
    Values results = graph_.run(admitted, bindings, nullptr);
    for (const size_t input : copied_) {
      const auto& copy = admitted[input].as<Tensor>();
      if (copy.storage().version() != versions[input]) {
        copy_(given(input), copy);
      }
      results = map_tensors(results, [&](const Tensor& result) {
        return result.is_same(copy) ? given(input) : result;
      });
    }
    // A graph that is traced from this run is right only for operands that alias as these do.
    for (size_t input = 0; input < args_.size() && !copied_.empty(); ++input) {
      if (FakeStorage* const fake = is_written(input) ? as_fake(given(input).storage()) : nullptr) {
        fake->has_fixed_aliases = true;
      }
    }
    return results;
  }

  const Graph& graph_;
  Arguments args_;
  Aliases possible_;
  Aliases certain_;
  std::set<size_t> copied_;
  /// Those that the graph expects of each tensor.
  std::unordered_map<size_t, Shape> strides_;
};

}  // namespace

Values call_as_body(const Graph& graph, Arguments args) {
  const StrideOwners owners =
      graph.shape_env().guards().empty() ? StrideOwners() : stride_owners(graph);
  std::set<size_t> off_their_guards;
  if (!owners.empty() && args.size() == graph.inputs().size()) {
    off_their_guards = inputs_off_their_strides(graph, args, owners);
  }
  if (off_their_guards.empty()) {
    try {
      return graph.call(args);
    } catch (const StridesError& error) {
      // One for an input of this graph comes before any of its calls.
      if (std::ranges::count(graph.inputs(), error.input) == 0) {
        throw;
      }
    }
  }
  std::optional<Values> results = RelaidRun(graph, args, std::move(off_their_guards)).run(owners);
  return results ? std::move(*results) : graph.call(args);  // Which refuses.
}

}  // namespace strata::detail
