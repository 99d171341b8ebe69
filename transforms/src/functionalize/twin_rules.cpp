#include "functionalize/twin_rules.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/slots.h>
#include <strata/autograd/detail/writing_call.h>

#include <algorithm>
#include <memory>

// The rules of an operator count its written tensors first, and its twin returns them last.
namespace strata::detail {
namespace {

/// Shows the operator's vjp rule the results of a twin in the rule's own order.
class TwinVjpContext final : public VjpContext {
 public:
  TwinVjpContext(VjpContext& twin, const Op& op, size_t written)
      : twin_(twin), op_(op), written_(written) {
    needs_ = twin.needs();
  }

  Saved save(const Tensor& tensor) override { return twin_.save(tensor); }

  Saved save_result(size_t index) override {
    if (index >= written_) {
      return twin_.save_result(index - written_);
    }
    for (const Parameter& result : op_.schema().results) {
      if (!result.is_written() && result.type.holds_tensors()) {
        if (result.type.is_list) {
          throw AutogradError(
              "under a transform, the vjp rule of an operator that returns a new list cannot save "
              "the new value of a written argument; compute that from the arguments");
        }
        ++index;
      }
    }
    return twin_.save_result(index);
  }

 private:
  VjpContext& twin_;
  Op op_;
  size_t written_;
};

auto twin_pullback(const Op& op, VjpContext& context, Arguments args) {
  const size_t written = autograd::written_slots(op, args).size();
  TwinVjpContext reordered(context, op, written);
  const TableGuard guard;
  const VjpRule* const rule = guard.load(op.record()).vjp;
  const std::shared_ptr<Pullback> pullback = rule != nullptr ? (*rule)(reordered, args) : nullptr;
  return [op, pullback, written](std::span<const Tensor> grads, const Needs& needs) {
    if (!pullback) {
      autograd::throw_missing_vjp_rule(op);
    }
    std::vector<Tensor> in_order(grads.begin(), grads.end());
    std::ranges::rotate(in_order, in_order.end() - static_cast<ptrdiff_t>(written));
    return pullback->run(in_order, needs);
  };
}

Gradients twin_tangents(const Op& op, std::span<const Tensor> tangents, Arguments args) {
  const TableGuard guard;
  const JvpRule* const rule = guard.load(op.record()).jvp;
  if (rule == nullptr || !*rule) {
    autograd::throw_missing_rule(op, "the operator has lost its jvp rule; add one with .jvp()");
  }
  Gradients out = (*rule)(tangents, args);
  // The caller reports a wrong count.
  const size_t written = std::min(autograd::written_slots(op, args).size(), out.size());
  std::ranges::rotate(out, out.begin() + written);
  return out;
}

}  // namespace

void TwinRules::refresh(const Op& twin, const Op& op, const Check& check) {
  const TableGuard guard;
  const Table& table = guard.load(op.record());
  Facts facts{.tags = table.tags,
              // With a pure form, the rule is there to say why that could not be used.
              .has_jvp = table.jvp != nullptr ||
                         (table.functional != nullptr && !table.has_tag(Tag::linear)),
              .derives_jvp = table.jvp != nullptr && !*table.jvp,
              .non_differentiable_results = table.non_differentiable_results};
  if (library_ && facts == facts_) {
    return;
  }
  Library library("functional", Library::Kind::implementation);
  const auto builder = library.extend(twin);
  for (const Tag tag :
       {Tag::random, Tag::data_dependent, Tag::non_differentiable, Tag::linear, Tag::effectful,
        Tag::crosses_devices, Tag::cpu_indices, Tag::nondeterministic}) {
    if (table.has_tag(tag)) {
      builder.tag(tag);
    }
  }
  for (const size_t index : facts.non_differentiable_results) {
    const auto earlier = std::span(op.schema().results).first(index);
    builder.non_differentiable_result(index -
                                      std::ranges::count_if(earlier, &Parameter::is_written));
  }
  const size_t count = op.schema().arguments.size();
  builder.vjp([op, check, count](VjpContext& context, Arguments args) {
    check(args);
    return twin_pullback(op, context, args.first(count));
  });
  if (facts.derives_jvp) {
    builder.jvp(from_vjp);
  } else if (facts.has_jvp) {
    builder.jvp(JvpRule([op, check, count](std::span<const Tensor> tangents, Arguments args) {
      check(args);
      return twin_tangents(op, tangents, args.first(count));
    }));
  }
  library_ = std::move(library);
  facts_ = std::move(facts);
}

}  // namespace strata::detail
