#include "write_check.h"

#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/modes/detail/own_kernels.h>

#include <algorithm>
#include <unordered_set>

namespace strata::detail {
namespace {

constinit thread_local bool is_in_rule_that_writes = false;

template <class Visit>
void for_each_target(const Op& op, Arguments args, const Visit& visit) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (op.schema().arguments[i].is_written()) {
      for_each_tensor(args.subspan(i, 1), visit);
    }
  }
}

/// The tensor that a write to `tensor` reaches beneath the transforms.
Tensor beneath_transforms(const Tensor& tensor) {
  const auto* const state = dynamic_cast<const TransformWrapper*>(tensor.impl().wrapper.get());
  const Tensor wrapped = state != nullptr ? state->written_through() : Tensor();
  return wrapped.defined() ? beneath_transforms(wrapped) : tensor;
}

bool lies_in(const Tensor& part, const Tensor& whole) {
  return part.shares_storage(whole) &&
         !is_known((part.sym_numel() > 0) &
                   ((part.sym_storage_offset() < whole.sym_storage_offset()) |
                    (part.spec().extent() > whole.spec().extent())));
}

}  // namespace

WritesPermitted::WritesPermitted() : outer_(std::exchange(is_in_rule_that_writes, true)) {}

WritesPermitted::~WritesPermitted() { is_in_rule_that_writes = outer_; }

bool WritesPermitted::is_active() { return is_in_rule_that_writes; }

bool writes_are_permitted() {
  return !is_grad_enabled() || is_in_rule_that_writes || is_tracing_without_grad();
}

/// Stands beneath the composites and the transforms, where it sees each real write, and all the
/// memory that the function makes.
class WriteCheck::Guard final : public Mode {
 public:
  Guard(const WriteCheck& check, std::span<const Tensor> operands)
      : check_(check), operands_(operands.size()) {
    std::ranges::transform(operands, operands_.begin(), beneath_transforms);
  }

  Values handle(const Op& op, Arguments args) override {
    // The calls of an inner body, whose operator has declared what they write.
    if (is_in_call_ || current_mode(Key::proxy) != nullptr) {
      return op.call(args);
    }
    for_each_target(op, args, [&](const Tensor& target) { admit(op, target); });
    Values results = pass_on(op, args);
    for_each_tensor(results, [&](const Tensor& result) {
      bool is_new = true;
      for_each_tensor(args, [&](const Tensor& given) { is_new &= !result.shares_storage(given); });
      if (is_new || op.has_tag(Tag::adopts_constant)) {
        made_.insert(result.storage().impl());
      }
    });
    return results;
  }

 private:
  void admit(const Op& op, const Tensor& target) const {
    if (made_.contains(target.storage().impl())) {
      return;
    }
    size_t blamed = operands_.size();
    for (size_t i = operands_.size(); i-- > 0;) {
      if (check_.allows(i) ? lies_in(target, operands_[i]) : target.shares_storage(operands_[i])) {
        blamed = i;
      }
    }
    if (!check_.allows(blamed)) {
      check_.refuse(blamed, target, op.full_name());
    }
  }

  Values pass_on(const Op& op, Arguments args) {
    is_in_call_ = true;
    try {
      Values results = op.call(args);
      is_in_call_ = false;
      return results;
    } catch (...) {
      is_in_call_ = false;
      throw;
    }
  }

  const WriteCheck& check_;
  Tensors operands_;
  /// Addresses keep nothing alive, and one that is used again is again that of a new storage.
  std::unordered_set<const void*> made_;
  bool is_in_call_ = false;
};

std::string WriteCheck::name_of(size_t position, const Tensor& tensor) const {
  if (position >= count_) {
    return fmt::format("a {} tensor that it captures", Value(tensor));
  }
  return names_ ? names_(position) : fmt::format("operand {}", position);
}

void WriteCheck::refuse(size_t position, const Tensor& tensor, std::string_view writer) const {
  throw BodyError("the function writes to {}, with {}; write to a clone{}",
                  name_of(position, tensor), writer,
                  covers(position) ? ", or make the whole call inside a NoGradScope" : "");
}

void WriteCheck::admit(std::span<const Tensor> operands, const Op& op, Arguments args) {
  for_each_target(op, args, [&](const Tensor& target) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!target.shares_storage(operands[i])) {
        continue;
      }
      if (op.has_tag(Tag::changes_metadata) && target.is_same(operands[i])) {
        throw BodyError("the function changes the geometry of {}, with {}; work on a view of it",
                        name_of(i, operands[i]), op);
      }
      if (!allows(i)) {
        refuse(i, operands[i], op.full_name());
      }
      has_seen_write_ = true;
    }
  });
}

Tensors WriteCheck::run(const TensorFunction& f, std::span<const Tensor> operands) const {
  if (allows(count_) && writable_.operands >= count_) {
    return f(operands);
  }
  std::vector<uint64_t> versions(operands.size());
  std::ranges::transform(operands, versions.begin(),
                         [](const Tensor& operand) { return operand.storage().version(); });
  Guard guard(*this, operands);
  std::optional<ModeScope> guarded;
  if (current_mode(Key::proxy) == nullptr) {
    guarded.emplace(guard);
  }
  Tensors results = f(operands);
  // A trace or functionalize keeps a write from the guard, but has not made it yet either.
  for (size_t i = 0; i < operands.size(); ++i) {
    const Storage& storage = operands[i].storage();
    const auto first = std::ranges::find(operands, storage, &Tensor::storage) - operands.begin();
    if (!storage.has_data() && storage.version() != versions[i] &&
        !allows(static_cast<size_t>(first))) {
      refuse(i, operands[i], storage.last_writer());
    }
  }
  return results;
}

}  // namespace strata::detail
