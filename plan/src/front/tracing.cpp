#include "front/tracing.h"

#include <strata/autograd/detail/joint_call.h>
#include <strata/autograd/detail/slots.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/read_watch.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/modes/detail/escapes.h>

#include <algorithm>
#include <unordered_set>

namespace strata::planning {
namespace {

using detail::NotRepeatable;

class HostReads final : detail::ReadWatch {
 public:
  explicit HostReads(FunctionTrace& trace) : trace_(trace) {}

 private:
  void hear_layout(SymInt /*offset*/) override {}
  void hear_elements(const Tensor& tensor) override {
    if (tensor.has_data() && seen_.insert(tensor.impl_or_null()).second) {
      trace_.read_on_host.emplace_back(tensor, detail::ContentStamp(tensor));
    }
  }

  FunctionTrace& trace_;
  std::unordered_set<const void*> seen_;
};

std::vector<const Tensor*> captures_of(const Graph& graph) {
  std::vector<const Tensor*> captures;
  for (const Node* const node : graph.nodes()) {
    if (node->kind() == Node::Kind::constant && !node->constant().spec().is_number) {
      captures.push_back(&node->constant());
    }
  }
  return captures;
}

std::vector<History> histories_of(Arguments results, std::vector<Tensor> sources,
                                  const Graph& graph) {
  std::vector<History> histories;
  std::vector<Tensor> tracked;
  for_each_tensor(results, [&](const Tensor& result) {
    histories.push_back(detail::tracks_grad(result) ? History::live : History::none);
    tracked.resize(tracked.size() + (histories.back() == History::live ? 1 : 0), result);
  });
  for (const Tensor* const capture :
       tracked.empty() ? std::vector<const Tensor*>() : captures_of(graph)) {
    sources.push_back(*capture);
  }
  const std::vector<bool> is_spent = detail::survey_tape(tracked, sources).is_spent;
  for (size_t i = 0; History& history : histories) {
    history = history == History::live && is_spent[i++] ? History::spent : history;
  }
  return histories;
}

/// A tensor that the function makes without an operator is new on each call, and its memory may be
/// gone.
void refuse_own_tensors(const Graph& graph, const detail::Aliases& aliases) {
  std::unordered_map<const void*, size_t> sole_holders;
  for (const Node* const node : graph.nodes()) {
    if (node->kind() != Node::Kind::constant || !node->constant().impl().is_unique()) {
      continue;
    }
    const detail::StorageImpl& storage = *node->constant().storage().impl();
    const detail::MemoryUse& use = aliases.use_of(*node);
    if (std::cmp_equal(++sole_holders[&storage], storage.use_count()) &&
        (storage.memory == detail::StorageImpl::Memory::foreign || use.is_written ||
         use.is_returned)) {
      throw NotRepeatable("the function makes a tensor without an operator, as from_blob does");
    }
  }
}

/// A plan's writes are no calls to the tape, so none may give an outside tensor a history.
void refuse_tracked_writes(const Graph& graph, const detail::Aliases& aliases, Arguments args) {
  std::unordered_set<const Node*> tracked;
  bool has_tracked_write = false;
  size_t input = 0;
  for (const Node* const node : graph.nodes()) {
    if (!node->op()) {
      const Value given = node->kind() == Node::Kind::input      ? args[input++]
                          : node->kind() == Node::Kind::constant ? Value(node->constant())
                                                                 : Value();
      if (given.is_tensor() && detail::tracks_grad(given.as<Tensor>())) {
        tracked.insert(node);
        if (!given.as<Tensor>().is_leaf() && aliases.use_of(*node).is_written) {
          throw NotRepeatable("the function writes to an outside tensor that has a history");
        }
      }
      continue;
    }
    const Op& op = *node->op();
    bool is_tracked = false;
    detail::for_each_port(node->operands(), [&](const Port& port) {
      is_tracked = is_tracked || tracked.contains(port.node) ||
                   (has_tracked_write && aliases.use_of(*port.node).is_written &&
                    !aliases.use_of(*port.node).is_outside);
    });
    if (!is_tracked || node->without_grad || op.has_tag(Tag::non_differentiable) ||
        detail::is_host_op(op)) {
      continue;
    }
    tracked.insert(node);
    const bool is_differentiable_write =
        op.name().starts_with("higher_order::") ||
        std::ranges::any_of(op.schema().results, &Parameter::is_written);
    for (size_t i = 0; is_differentiable_write && i < node->operands().size(); ++i) {
      for (const Port& port : op.schema().arguments[i].is_written() ? node->operands()[i].ports()
                                                                    : std::span<const Port>()) {
        has_tracked_write = true;
        if (aliases.use_of(*port.node).is_outside &&
            autograd::has_gradient_dtype(port.spec()->dtype)) {
          throw NotRepeatable(
              "the function writes a value that requires grad to an outside tensor");
        }
      }
    }
  }
}

}  // namespace

std::vector<Tensor> tensors_among(Arguments values) {
  std::vector<Tensor> tensors;
  for_each_tensor(values, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

void FunctionTrace::record(detail::PlannedCall& call, std::span<const size_t> originals) {
  detail::Assumptions assumptions;
  const auto run = [&, with_grad = is_grad_enabled()](Arguments fakes) {
    const GradScope grad_mode(with_grad);
    Values given;
    std::ranges::transform(originals, std::back_inserter(given),
                           [&](size_t original) { return fakes[original]; });
    assumptions.arguments = tensors_among(given);
    Values results = call.trace(given);
    if (is_grad_enabled() != with_grad) {
      throw NotRepeatable("the function switches grad mode for good");
    }
    histories = histories_of(results, std::exchange(assumptions.arguments, {}), graph);
    return results;
  };
  detail::Escapes escapes;
  std::exception_ptr failure;
  try {
    const HostReads reads(*this);
    detail::trace_into(graph, run, call.args, {}, {}, escapes);
  } catch (...) {
    failure = std::current_exception();
  }
  assumptions.arguments.clear();
  std::erase_if(assumptions.conditions,
                [](const auto& holds) { return !holds(); });  // The function's own doing.
  conditions = std::move(assumptions.conditions);
  has_backward_pass = assumptions.has_backward_pass;
  has_stores = escapes.has_stores();
  if (failure || has_stores || !assumptions.refusal.empty()) {
    has_leftovers = escapes.discard();
    if (failure) {
      std::rethrow_exception(failure);
    }
    throw NotRepeatable(has_stores ? "the function assigns a tensor to a variable outside itself"
                                   : assumptions.refusal);
  }
  has_leftovers = true;
  escapes.refuse(graph);
  has_leftovers = false;
  skeleton = call.skeleton();
  captures = captures_of(graph);
  const detail::Aliases aliases(graph, detail::Aliases::Unknown::does_not_alias);
  refuse_own_tensors(graph, aliases);
  refuse_tracked_writes(graph, aliases, call.args);
}

}  // namespace strata::planning
