#include <fmt/ranges.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/fakes.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/modes/fake.h>

#include <algorithm>

#include "body.h"

// Keeps the recorded results of calls true to their operands. Only a call that an edit has touched
// is worked out again, so a graph that was just traced or loaded costs nothing here.
namespace strata::detail {
namespace {

/// Two expressions for one size may have forms that the prover cannot match, so the examples
/// decide.
bool are_other_sizes(SymInt a, SymInt b) {
  const std::optional<Scalar> first = example_of(a);
  const std::optional<Scalar> second = example_of(b);
  return first && second ? first->to<int64_t>() != second->to<int64_t>() : is_known(a != b);
}

bool has_other_type(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype != b.dtype || !std::ranges::equal(a.shape, b.shape, std::not_fn(&are_other_sizes));
}

bool has_other_layout(const TensorSpec& a, const TensorSpec& b) {
  for (int64_t d = 0; d < std::min(a.dim(), b.dim()); ++d) {
    if (!is_known(a.shape[d] == 1) && are_other_sizes(a.strides[d], b.strides[d])) {
      return true;
    }
  }
  return a.dim() != b.dim() || !is_known(a.offset == b.offset);
}

template <class Result>
auto tensors_in(Result& result) {
  auto* const single = std::get_if<TensorSpec>(&result);
  auto* const list = std::get_if<std::vector<TensorSpec>>(&result);
  return list != nullptr ? std::span(*list) : std::span(single, single != nullptr ? 1 : 0);
}

bool has_other_types(const ResultSpec& a, const ResultSpec& b) {
  return !std::holds_alternative<Value>(a) && !std::holds_alternative<Value>(b) &&
         !std::ranges::equal(tensors_in(a), tensors_in(b), std::not_fn(&has_other_type));
}

std::string types_text(std::span<const ResultSpec> results) {
  std::vector<std::string> texts;
  for (const ResultSpec& result : results) {
    for (const TensorSpec& spec : tensors_in(result)) {
      texts.push_back(fmt::format("{}{}", spec.dtype, spec.shape));
    }
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

/// Throws DataDependentError for a result that depends on data, unless it `allows_unbacked`
/// symbols.
std::vector<ResultSpec> call_on_fakes(const ShapeEnv& env, const Op& op,
                                      std::span<const Operand> operands, bool allows_unbacked) {
  Values args;
  for (const Operand& operand : operands) {
    std::vector<Tensor> fakes;
    for (const Port& port : operand.ports()) {
      fakes.push_back(port.node != nullptr
                          ? Tensor(*port.spec(), make_fake_storage(env, INT64_MAX, {}), Key::fake)
                          : Tensor());
    }
    if (operand.literal() != nullptr) {
      args.push_back(*operand.literal());
    } else {
      args.push_back(operand.is_list() ? Value(std::move(fakes)) : Value(fakes[0]));
    }
  }
  FakeMode mode(env, {.allows_unbacked = allows_unbacked});
  const CleanStateScope clean;
  const ModeScope scope(mode);
  std::vector<ResultSpec> results;
  std::ranges::transform(op.call(args), std::back_inserter(results), result_spec_of);
  return results;
}

}  // namespace

ResultSpec result_spec_of(const Value& result) {
  if (result.is_tensor()) {
    return result.as<Tensor>().spec();
  }
  if (result.kind() == Value::Kind::tensor_list) {
    return unbox<std::vector<TensorSpec>>(result);
  }
  return result;
}

std::vector<ResultSpec> infer_results(const ShapeEnv& env, const Op& op,
                                      std::span<const Operand> operands, bool allows_unbacked) {
  bool is_known = op.has_shape_rule() || op.is_composite() || op.has_kernel(Key::fake);
  for_each_port(operands, [&](const Port& port) { is_known = is_known && port.spec() != nullptr; });
  if (!is_known || is_host_op(op) || (op.has_tag(Tag::data_dependent) && !allows_unbacked)) {
    return {};
  }
  try {
    return call_on_fakes(env, op, operands, allows_unbacked);
  } catch (const DataDependentError&) {
    return {};
  } catch (const DataAccessError&) {  // A composite that reads elements.
    return {};
  } catch (const DispatchError&) {  // A composite with a part that has no shape rule.
    return {};
  }
}

void GraphBody::note_operand(const Node& user, const Port& port, const TensorSpec* before) {
  const TensorSpec* const after = port.spec();
  if (before != nullptr && after != nullptr && identical(*before, *after)) {
    return;
  }
  Change& change = changes[&user];
  change.is_layout_only = change.is_layout_only && before != nullptr && after != nullptr &&
                          before->dtype == after->dtype && before->is_number == after->is_number &&
                          identical(before->shape, after->shape);
  if (before != nullptr && !change.addressed && user.op() &&
      user.op()->has_tag(Tag::addresses_storage) && user.operands()[0].ports().data() == &port) {
    change.addressed = *before;
  }
}

uint64_t GraphBody::revision_of_subgraphs(const Node& node) {
  uint64_t sum = 0;
  for (const Subgraph* const subgraph : subgraphs_of(node)) {
    sum += of(subgraph->graph().output()).output_revision;
  }
  return sum;
}

void GraphBody::check_results(bool overwrites) {
  const std::scoped_lock lock(changes_mutex);
  for (auto& [node, revision] : subgraph_revisions) {
    for (const Subgraph* const subgraph : subgraphs_of(*node)) {
      of(subgraph->graph().output()).check_results(overwrites);
    }
    if (const uint64_t now = revision_of_subgraphs(*node); std::exchange(revision, now) != now) {
      changes[node].is_layout_only = false;
    }
  }
  for (Node* node = first; node != nullptr && !changes.empty(); node = node->next_) {
    if (const auto found = changes.find(node); found != changes.end()) {
      if (node == output) {
        ++output_revision;
      } else if (node->op()) {
        check_call(*node, Change(found->second), overwrites);
      }
      changes.erase(node);
    }
  }
}

void GraphBody::check_call(Node& node, const Change& change, bool overwrites) {
  if (change.addressed && !change.has_new_literal) {
    const std::span<const Port> source = node.operands()[0].ports();
    const TensorSpec* const spec = source.empty() ? nullptr : source[0].spec();
    if (spec != nullptr && has_other_layout(*change.addressed, *spec)) {
      throw GraphError(
          "the node '{}' is invalid: it reads {} by raw offsets, which were worked out for {}, but "
          "that is now {}; give it a tensor with the old layout",
          node.name(), source[0], *change.addressed, *spec);
    }
  }
  const bool defines_symbols = !node.defined_symbols_.empty();
  std::vector<ResultSpec> inferred;
  try {
    inferred = infer_results(env, node.op().value(), node.operands(), defines_symbols);
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error& error) {
    throw GraphError("the node '{}' is invalid: its operands no longer suit it: {}", node.name(),
                     error.what());
  }
  if (inferred.empty()) {
    return;
  }
  std::vector<ResultSpec> updated = node.results_;
  const bool is_stale = updated.size() != inferred.size() ||
                        (!change.is_layout_only &&
                         !std::ranges::equal(updated, inferred, std::not_fn(&has_other_types)));
  if (is_stale && !updated.empty() && (!overwrites || defines_symbols)) {
    throw GraphError(
        "the node '{}' is invalid: it is recorded as giving {}, but its operands now make that {}; "
        "if the edit was meant to change it, {}",
        node.name(), types_text(updated), types_text(inferred),
        defines_symbols ? "trace the function again" : "call update_results()");
  }
  if (defines_symbols) {  // The inferred sizes are in terms of other symbols.
    return;
  }
  if (is_stale || (overwrites && !change.is_layout_only)) {
    updated = std::move(inferred);
  } else {
    // Other strides are no fault by themselves, so they are passed on to the readers.
    for (size_t r = 0; r < updated.size(); ++r) {
      const std::span<TensorSpec> own = tensors_in(updated[r]);
      const std::span<TensorSpec> found = tensors_in(inferred[r]);
      for (size_t i = 0; i < std::min(own.size(), found.size()); ++i) {
        if (!has_other_type(own[i], found[i]) && has_other_layout(own[i], found[i])) {
          own[i].strides = found[i].strides;
          own[i].offset = found[i].offset;
        }
      }
    }
  }
  const std::vector<ResultSpec> before = std::exchange(node.results_, std::move(updated));
  for (size_t i = 0; i < node.users_.size(); ++i) {
    const Port& port = *node.uses_[i].port;
    const auto specs = port.result < before.size() ? tensors_in(before[port.result])
                                                   : std::span<const TensorSpec>();
    const size_t item = port.item.value_or(0);
    note_operand(*node.users_[i], port, item < specs.size() ? &specs[item] : nullptr);
  }
}

}  // namespace strata::detail
