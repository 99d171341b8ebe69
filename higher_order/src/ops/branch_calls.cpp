#include <strata/dispatch/detail/assumptions.h>
#include <strata/higher_order/cond.h>
#include <strata/higher_order/switch_case.h>
#include <strata/higher_order/writes.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include "branching.h"
#include "leaves.h"
#include "returned_numbers.h"
#include "shared.h"

// From a call of `cond` or `switch_case` to one of its operator.
namespace strata::detail {
namespace {

using Bodies = std::span<const CallablePtr>;

/// The functions of one call, with the checks on their results.
class BranchCall {
 public:
  BranchCall(const Branches& branches, const FlatTrees& inputs)
      : branches_(branches),
        operands_(inputs.leaves),
        names_(leaf_names("operands", inputs.structure)),
        numbers_(branches) {}

  [[nodiscard]] BranchResult run_as_it_is(size_t branch) {
    Tensors results = call_uncaptured(check_.around(branches_.functions[branch]), operands_, names_,
                                      Writable::all());
    (void)numbers_.latest();
    return {std::move(results)};
  }

  /// Hands the graphs of all the functions to `call`. If there can be none, it runs the `taken`,
  /// which is most `likely` that one.
  [[nodiscard]] BranchResult run(const std::function<Tensors(Bodies, const Tensors&)>& call,
                                 const std::function<size_t()>& taken, size_t likely) {
    bool is_plain = false;
    bool is_packed = true;
    std::vector<TensorFunction> functions;
    functions.reserve(branches_.functions.size());
    for (const TreeFunction& f : branches_.functions) {
      functions.emplace_back([&, checked = check_.around(f)](std::span<const Tensor> operands) {
        is_packed = !is_plain;
        return is_packed ? numbers_.packed(checked(operands)) : checked(operands);
      });
    }
    Tensors results = capture_or_run(
        functions, operands_, names_, Writable::all(),
        [&](const Captured& captured) {
          return call(captured.bodies, joined(operands_, captured.outside));
        },
        [&](std::span<const TensorFunction> plain) {
          const size_t branch = taken();
          is_plain = true;
          return plain[branch](operands_);
        },
        likely);
    if (is_packed) {
      return numbers_.unpacked(std::move(results), is_plain);
    }
    (void)numbers_.latest();
    return {std::move(results)};
  }

 private:
  const Branches& branches_;
  const Tensors& operands_;
  OperandNames names_;
  ResultCheck check_{ResultCheck::Between::branches};
  ReturnedNumbers numbers_;
};

/// More branches than the operator takes are chosen from in groups, each a switch of its own.
Tensors call_switch(const Tensor& index, Bodies bodies, const Tensors& operands) {
  if (bodies.size() <= switch_width) {
    static const Op op = get_op(switch_name);
    Values args{index, operands};
    std::ranges::copy(bodies, std::back_inserter(args));
    return call_with_bodies(op, args);
  }
  const size_t each = (bodies.size() + switch_width - 1) / switch_width;
  const Tensors all = joined(operands, Tensors{to(index, DType::int64)});
  std::vector<CallablePtr> groups;
  groups.reserve(switch_width);
  for (size_t start = 0; start < bodies.size(); start += each) {
    const Bodies group = bodies.subspan(start, std::min(each, bodies.size() - start));
    const auto within = [&](std::span<const Tensor> given) {
      const Tensors own = slice_of(given, 0, operands.size());
      return group.size() == 1 ? Subgraph::of(group[0])(own)
                               : call_switch(given.back() - start, group, own);
    };
    groups.push_back(recapture(within, all).share());
  }
  return call_switch(floor_divide(all.back(), each), groups, all);
}

/// A plan is made again when a size takes the other branch, which then leaves no zero gradients.
bool is_worth_guarding(const Scalar& selector) {
  return detail::Assumptions::current() != nullptr && example_of(selector).has_value();
}

}  // namespace

BranchResult cond_trees(const Predicate& pred, const Branches& branches, const FlatTrees& inputs) {
  return as_operator(cond_name, [&] {
    BranchCall call(branches, inputs);
    const auto* const truth = std::get_if<SymBool>(&pred.value);
    if (truth != nullptr && (is_known(*truth) || is_known(!*truth) || is_worth_guarding(*truth))) {
      return call.run_as_it_is(static_cast<bool>(*truth) ? 0 : 1);
    }
    const Tensor flag = truth != nullptr
                            ? scalar_tensor(*truth, {DType::boolean, device_of(inputs.leaves)})
                            : std::get<Tensor>(pred.value);
    check_pred(flag);
    return call.run(
        [&](Bodies bodies, const Tensors& operands) {
          static const Op op = get_op(cond_name);
          return call_with_bodies(op, Values{flag, bodies[0], bodies[1], operands});
        },
        [&] { return (truth != nullptr ? static_cast<bool>(*truth) : flag.item<bool>()) ? 0 : 1; },
        peek(flag).value_or(1) != 0 ? 0 : 1);
  });
}

BranchResult switch_trees(const BranchIndex& index, const Branches& branches,
                          const FlatTrees& inputs) {
  return as_operator(switch_name, [&] {
    const size_t count = branches.functions.size();
    if (count == 0) {
      throw ValueError("there are no branches; give it at least one");
    }
    BranchCall call(branches, inputs);
    const auto* const number = std::get_if<SymInt>(&index.value);
    if (number != nullptr && is_worth_guarding(*number)) {
      size_t branch = 0;
      while (branch + 1 < count && *number > static_cast<int64_t>(branch)) {
        ++branch;
      }
      return call.run_as_it_is(branch);
    }
    if (number != nullptr) {
      const SymRange range = range_of(*number);
      if (const size_t branch = branch_at(range.min, count);
          branch == branch_at(range.max, count)) {
        return call.run_as_it_is(branch);
      }
    }
    const Tensor tensor = number != nullptr
                              ? scalar_tensor(*number, {DType::int64, device_of(inputs.leaves)})
                              : std::get<Tensor>(index.value);
    check_branch_index(tensor);
    if (count == 1) {
      return call.run_as_it_is(0);
    }
    return call.run(
        std::bind_front(call_switch, tensor),
        [&] {
          return branch_at(number != nullptr ? number->guard() : tensor.item<int64_t>(), count);
        },
        static_cast<size_t>(
            std::clamp(peek(tensor).value_or(0), 0.0, static_cast<double>(count - 1))));
  });
}

}  // namespace strata::detail

namespace strata {

Predicate::Predicate(SymBool truth) : value(truth) {}
Predicate::Predicate(Tensor truth) : value(std::move(truth)) {}

BranchIndex::BranchIndex(SymInt index) : value(index) {}
BranchIndex::BranchIndex(Tensor index) : value(std::move(index)) {}

}  // namespace strata
