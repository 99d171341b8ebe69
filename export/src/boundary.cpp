#include "boundary.h"

#include <strata/autograd/detail/region.h>
#include <strata/core/detail/has_strides.h>
#include <strata/core/detail/may_overlap.h>
#include <strata/core/detail/overlap_sweep.h>
#include <strata/graph/detail/admission.h>
#include <strata/graph/detail/aliases.h>
#include <strata/ops/detail/clone_in_order.h>

#include <algorithm>

#include "free_layout.h"

namespace strata::detail {
namespace {

/// If `result` is a view of `copy`, the same view of `original`, as eager code would give.
Tensor as_view_of(const Tensor& original, const Tensor& copy, const Tensor& result) {
  if (!result.shares_storage(copy)) {
    return result;
  }
  return result.is_same(copy) ? original
                              : Region(copy.spec(), result.spec())
                                    .read(result.requires_grad() ? original : original.detach());
}

/// The arguments of one call on their way in.
class Admission {
 public:
  Admission(const Boundary& boundary, Values args)
      : boundary_(boundary), args_(std::move(args)), bindings_(boundary.graph.shape_env()) {}

  void check(const std::optional<Conversion>& conversion) {
    for (size_t i = 0; i < args_.size(); ++i) {
      const ResultSpec& example = input(i).results()[0];
      const bool is_checked =
          boundary_.checks == Boundary::Checks::all ||
          (boundary_.checks == Boundary::Checks::constants &&
           (!std::holds_alternative<TensorSpec>(example) || !args_[i].is_tensor()));
      if (!is_checked) {
        bind_loosely(example, args_[i], bindings_);
      } else if (const auto reason = misfit(input(i), args_[i], bindings_, conversion)) {
        refuse(i, *reason);
      }
      bind_layout(i);
    }
    if (boundary_.checks == Boundary::Checks::all) {
      if (const auto reason = bindings_.check_guards()) {
        throw GuardError("the program was not exported for these inputs: {}", *reason);
      }
    }
  }

  /// A functional graph takes it that a write to one tensor changes no other.
  void check_overlap(std::span<const Tensor> written_state) const {
    if (written_state.empty() && boundary_.written.empty()) {
      return;
    }
    SmallVector<OwnedTensor, 8> tensors;
    for (const Value& argument : args_) {
      tensors.push_back({argument.is_tensor() ? &argument.as<Tensor>() : nullptr, tensors.size()});
    }
    for (const Tensor& state : written_state) {
      tensors.push_back({&state, args_.size()});
    }
    const SmallVector<bool, 8> is_suspect = may_overlap_others(tensors);
    for (size_t i = 0; i < args_.size(); ++i) {
      if (!is_suspect[i]) {
        continue;
      }
      const auto overlaps = [&](const Tensor& other) {
        return args_[i].is_tensor() && may_overlap(args_[i].as<Tensor>(), other);
      };
      if (std::ranges::any_of(written_state, overlaps)) {
        refuse(i, "it shares memory with state that the program writes to; pass a clone");
      }
      for (const size_t other : boundary_.written) {
        if (other != i && overlaps(args_[other].as<Tensor>())) {
          refuse(i, fmt::format("it shares memory with {}, which the program writes to",
                                input_paths(boundary_.inputs)[other]));
        }
      }
    }
  }

  Values run(const Boundary::Run& run) {
    std::vector<std::pair<Tensor, Tensor>> written_copies;
    // Copies that differ only by their offset, so that each of their views has a counterpart.
    std::vector<std::pair<Tensor, Tensor>> moved;
    Values given;
    for (size_t i = 0; i < args_.size(); ++i) {
      if (const std::optional<Dims> order = order_of_copy(i)) {
        given = given.empty() ? args_ : given;
        const Tensor original = args_[i].as<Tensor>();
        check_can_copy(i, given);
        args_[i] = clone_in_order(original, *order);
        if (use_of(i).is_written || std::ranges::count(boundary_.written, i) > 0) {
          written_copies.emplace_back(original, args_[i].as<Tensor>());
        }
        if (use_of(i).is_returned &&
            has_strides(original.spec(), args_[i].as<Tensor>().sym_strides())) {
          moved.emplace_back(original, args_[i].as<Tensor>());
        }
      }
    }
    Values results = run(std::move(args_), bindings_);
    for (const auto& [original, copy] : written_copies) {
      original.copy_(copy);
    }
    for (const auto& pair : moved) {
      results = map_tensors(results, [&](const Tensor& result) {
        return as_view_of(pair.first, pair.second, result);
      });
    }
    return results;
  }

 private:
  [[nodiscard]] Node& input(size_t leaf) const {
    return *boundary_.graph.inputs()[boundary_.first_input + leaf];
  }

  [[noreturn]] void refuse(size_t leaf, std::string_view reason) const {
    const std::string path = input_paths(boundary_.inputs)[leaf];
    const std::string& name = input(leaf).name();
    throw GuardError("the program was not exported for its input {}: {}",
                     name == input_name(path) ? path : fmt::format("{} ('{}')", path, name),
                     reason);
  }

  /// A copy would part the argument from the others in its memory, and take a change of geometry
  /// that is meant for the caller's tensor.
  void check_can_copy(size_t leaf, Arguments given) {
    const bool is_written = use_of(leaf).is_written;
    for (size_t other = 0; other < given.size(); ++other) {
      if (other != leaf && given[other].is_tensor() && (is_written || use_of(other).is_written) &&
          may_overlap(given[leaf].as<Tensor>(), given[other].as<Tensor>())) {
        refuse(leaf, fmt::format("it shares memory with {}, and the program writes to one of the "
                                 "two, so it must have the strides of its example",
                                 input_paths(boundary_.inputs)[other]));
      }
    }
    const auto changes_geometry = [&](const Node* node) {
      return node->op() && node->op()->has_tag(Tag::changes_metadata) &&
             !node->operands()[0].ports().empty() &&
             maker_of(node->operands()[0].ports()[0]).node == &input(leaf);
    };
    if (is_written && std::ranges::any_of(boundary_.graph.nodes(), changes_geometry)) {
      refuse(leaf, "the program changes its geometry, so it must have the strides of its example");
    }
  }

  /// Guards may name the strides and the offset of an input whose layout is free.
  void bind_layout(size_t leaf) {
    const TensorSpec* const example = Port(input(leaf)).spec();
    if (example != nullptr && has_free_layout(*example) && args_[leaf].is_tensor() &&
        args_[leaf].as<Tensor>().dim() == example->dim()) {
      const TensorSpec& given = args_[leaf].as<Tensor>().spec();
      (void)expected_strides(*example, given, bindings_);
      (void)bindings_.bind(example->offset, given.offset);
    }
  }

  /// Worked out only for an argument in another layout, which few calls have.
  const MemoryUse& use_of(size_t leaf) {
    if (!aliases_) {
      aliases_.emplace(boundary_.graph, Aliases::Unknown::does_not_alias);
    }
    return aliases_->use_of(input(leaf));
  }

  /// The order of the dimensions for a copy, if the graph cannot take the argument as it lies.
  std::optional<Dims> order_of_copy(size_t leaf) {
    const TensorSpec* const example = Port(input(leaf)).spec();
    if (example == nullptr || has_free_layout(*example) || !args_[leaf].is_tensor() ||
        args_[leaf].as<Tensor>().dim() != example->dim()) {
      return std::nullopt;
    }
    const TensorSpec& given = args_[leaf].as<Tensor>().spec();
    const Dims order = order_of(*example, given);
    const bool fits = has_strides(given, dense_strides(given.shape, order)) &&
                      (given.offset.word() == 0 || !use_of(leaf).is_addressed);
    return fits ? std::nullopt : std::optional(order);
  }

  Dims order_of(const TensorSpec& example, const TensorSpec& given) {
    try {
      return TensorSpec(given.shape, expected_strides(example, given, bindings_), given.dtype)
          .dim_order();
    } catch (const ValueError&) {  // Without checks, a symbol may have no value.
      return TensorSpec(given.shape, given.dtype).dim_order();
    }
  }

  const Boundary& boundary_;
  Values args_;
  Bindings bindings_;
  std::optional<Aliases> aliases_;
};

}  // namespace

Values Boundary::leaves_of(const ValueTree& given) const {
  std::optional<Values> leaves = given.leaves_as_in(inputs);
  if (!leaves) {
    throw GuardError(
        "the program was exported for the (positional, keyword) inputs {}, but was given {}",
        inputs.structure(), given.structure());
  }
  return std::move(*leaves);
}

Values Boundary::pass(Values args, const Run& run, std::span<const Tensor> written_state,
                      const std::optional<Conversion>& conversion) const {
  Admission admission(*this, std::move(args));
  admission.check(conversion);
  if (checks == Checks::all) {
    admission.check_overlap(written_state);
  }
  return admission.run(run);
}

Boundary boundary_of(const ExportedProgram& program) {
  if (program.modules.empty() || program.modules[0].calls.empty()) {
    throw ExportError("the program has no signature for its root module");
  }
  const std::vector<InputSpec>& inputs = program.signature.inputs;
  Boundary boundary{
      .graph = program.graph,
      .first_input = static_cast<size_t>(
          std::ranges::find(inputs, InputSpec::Kind::user, &InputSpec::kind) - inputs.begin()),
      .inputs = program.modules[0].calls[0].inputs};
  if (boundary.first_input + boundary.inputs.leaves().size() != program.graph.inputs().size()) {
    throw ExportError("the inputs of the root module, {}, do not match those of the graph",
                      boundary.inputs.structure());
  }
  for (const OutputSpec& output : program.signature.outputs) {
    if (output.kind == OutputSpec::Kind::input_mutation) {
      boundary.written.push_back(program.signature.target_of(output) - boundary.first_input);
    }
  }
  return boundary;
}

std::vector<std::string> input_paths(const ValueTree& inputs) {
  std::vector<std::string> paths = inputs.paths();
  for (std::string& path : paths) {
    path = (path.starts_with("[0]") ? "args" : "kwargs") + path.substr(3);
  }
  return paths;
}

std::string input_name(std::string_view path) {
  std::string name;
  for (const char c : path.substr(path.starts_with("kwargs") ? path.find('[') + 1 : 0)) {
    if (c != ']' && c != '\'') {
      name += c == '[' ? '_' : c;
    }
  }
  return name;
}

void bind_loosely(const ResultSpec& example, const Value& given, Bindings& bindings) {
  const auto bind = [&](const Scalar& target, const Scalar& value) {
    if (symbols_of(target).size() == 1) {
      try {
        (void)bindings.bind(target, value);
      } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch): a use of it will say so.
      }
    }
  };
  if (const auto* const spec = std::get_if<TensorSpec>(&example)) {
    if (given.is_tensor() && given.as<Tensor>().dim() == spec->dim()) {
      for (int64_t d = 0; d < spec->dim(); ++d) {
        bind(spec->shape[d], given.as<Tensor>().sym_size(d));
      }
    }
  } else if (const auto* const value = std::get_if<Value>(&example);
             value != nullptr && value->is_number() && given.is_number()) {
    bind(value->as<Scalar>(), given.as<Scalar>());
  }
}

}  // namespace strata::detail
