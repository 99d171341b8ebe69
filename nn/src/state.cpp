#include <fmt/ranges.h>
#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/detail/move_leaf.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/tensor_slot.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/nn/detail/quantize.h>
#include <strata/nn/module.h>
#include <strata/ops/detail/copies_with_layout.h>

#include <unordered_map>
#include <unordered_set>

#include "module_core.h"
#include "quantize/stand_in.h"

// A module's tensors taken together: listing, loading, converting and standing in for them.
namespace strata::nn {
namespace {

const void* identity(const Slot& slot) { return slot.tensor->impl_or_null(); }

bool is_parameter(const Slot& slot) { return slot.kind == Slot::Kind::parameter; }
bool is_buffer(const Slot& slot) { return !is_parameter(slot); }
bool is_saved(const Slot& slot) { return slot.kind != Slot::Kind::transient_buffer; }

/// The first slot of each tensor, among those that are `wanted`.
std::vector<Slot> distinct(const AnyModule& module, bool (*wanted)(const Slot&) = nullptr) {
  std::vector<Slot> slots = module.slots();
  std::unordered_set<const void*> seen;
  std::erase_if(slots, [&](const Slot& slot) {
    return (wanted != nullptr && !wanted(slot)) || !seen.insert(identity(slot)).second;
  });
  return slots;
}

TensorMap by_path(const std::vector<Slot>& slots) {
  TensorMap tensors;
  for (const Slot& slot : slots) {
    tensors.emplace(slot.path, *slot.tensor);
  }
  return tensors;
}

bool have_same_values(const Tensor& a, const Tensor& other) {
  const Tensor b = other.to(a.device());
  return (a.shares_storage(b) && identical(a.spec(), b.spec())) ||
         all(logical_or(eq(a, b), logical_and(ne(a, a), ne(b, b)))).item<bool>();
}

/// Each slot that `state` names, or that is tied to one, with the tensor for it.
std::vector<std::pair<Tensor*, Tensor>> substitutions(const AnyModule& module,
                                                      const TensorMap& state) {
  std::unordered_map<const void*, const TensorMap::value_type*> given;
  for (const auto& entry : state) {
    const Tensor& own = module.state(entry.first);
    if (!own.defined()) {
      throw ModuleError("the module was made without its '{}'", entry.first);
    }
    if (strata::detail::is_narrow_weight(own)) {
      throw ModuleError("'{0}' is quantised; give '{0}_codes' and its scales instead", entry.first);
    }
    const auto* const first = given.try_emplace(own.impl_or_null(), &entry).first->second;
    if (const Tensor& tensor = entry.second; !tensor.is_same(first->second)) {
      throw ModuleError("'{}' and '{}' are tied, but are given different tensors; give only one",
                        first->first, entry.first);
    }
  }
  std::vector<std::pair<Tensor*, Tensor>> pairs;
  for (const Slot& slot : module.slots()) {
    if (const auto found = given.find(identity(slot)); found != given.end()) {
      pairs.emplace_back(slot.tensor, found->second->second);
    }
  }
  return pairs;
}

/// Makes `leaf` itself show the elements of `copy`, so that handles on it stay valid.
void rebind_leaf(const Tensor& leaf, const Tensor& copy, const Tensor& grad) {
  strata::detail::TensorImpl& impl = leaf.impl();
  impl.keys = (impl.keys - leaf.device().key()) | copy.device().key();
  impl.storage = copy.storage();  // `rebind` alone keeps a tensor on its device.
  leaf.rebind(copy.spec(), copy.storage());
  autograd::move_leaf(leaf, leaf);
  leaf.set_grad(grad);
}

/// In a trace the copy would be a fake, which must not take the place of real elements.
void check_can_convert(const Tensor& tensor) {
  if (tensor.has_data()) {
    strata::detail::EffectRecorder::refuse("converts or moves a module that it captures",
                                           "do that before");
  }
}

/// Whether a copy would drop fractions or imaginary parts.
bool loses_parts(DType from, DType to) {
  return (is_inexact(from) && !is_inexact(to)) || (is_complex(from) && !is_complex(to));
}

/// Not for a wrapper whose copy is a plain tensor, say.
bool can_rebind(const Tensor& tensor, const Tensor& copy) {
  const auto kind = [](const Tensor& x) { return x.keys() - x.device().key() - Key::autograd; };
  return tensor.is_leaf() && kind(tensor) == kind(copy);
}

/// Old checkpoints have a batch norm's statistics without their count, and PyTorch loads them.
bool is_spare_counter(const Slot& slot, const TensorMap& state) {
  const size_t name = slot.path.rfind('.') + 1;
  return is_buffer(slot) && slot.path.substr(name) == "num_batches_tracked" &&
         state.contains(slot.path.substr(0, name) + "running_mean");
}

/// Pairs the tensors of a state dictionary with a module's, and notes what does not fit.
class Matching {
 public:
  Matching(const AnyModule& module, const TensorMap& state) : module_(module) {
    std::vector<Slot> slots = module.slots();
    std::erase_if(slots, std::not_fn(is_saved));
    for (const Slot& slot : slots) {
      if (const auto given = state.find(slot.path); given != state.end()) {
        match(slot, given->second);
      }
    }
    for (const Slot& slot : slots) {
      if (!state.contains(slot.path) && !sources_.contains(identity(slot)) &&
          !is_spare_counter(slot, state)) {
        unmatched.missing.push_back(slot.path);
      }
    }
    const TensorMap own = by_path(slots);
    for (const auto& [key, tensor] : state) {
      if (!own.contains(key)) {
        unmatched.unexpected.push_back(key);
      }
    }
  }

  /// Each of the module's tensors with its new values.
  std::vector<std::pair<Tensor, Tensor>> copies;
  std::vector<std::string> faults;
  UnmatchedKeys unmatched;

 private:
  /// Their dtype tells their format, so a cast would give other weights.
  [[nodiscard]] bool are_codes(const Slot& slot) const {
    return slot.path.ends_with(strata::detail::codes_suffix) &&
           detail::ModuleCore::find_narrow_part(module_, slot.path) != nullptr;
  }

  void match(const Slot& slot, const Tensor& given) {
    const Tensor& own = *slot.tensor;
    if (!given.defined() || given.sizes() != own.sizes() ||
        loses_parts(given.dtype(), own.dtype()) ||
        (given.dtype() != own.dtype() && are_codes(slot))) {
      faults.push_back(fmt::format("misshapen: {:?} is {}, but must be {}", slot.path, Value(given),
                                   Value(own)));
      return;
    }
    const auto [first, is_new] = sources_.try_emplace(identity(slot), slot.path, given);
    if (is_new) {
      copies.emplace_back(own, given);
    } else if (!have_same_values(first->second.second, given)) {
      faults.push_back(fmt::format("conflicting: {:?} and {:?} are tied, but their values differ",
                                   first->second.first, slot.path));
    }
  }

  const AnyModule& module_;
  std::unordered_map<const void*, std::pair<std::string, Tensor>> sources_;
};

}  // namespace

std::vector<Tensor> AnyModule::parameters() const {
  std::vector<Tensor> tensors;
  for (const Slot& slot : distinct(*this, is_parameter)) {
    tensors.push_back(*slot.tensor);
  }
  return tensors;
}

TensorMap AnyModule::named_parameters() const { return by_path(distinct(*this, is_parameter)); }

TensorMap AnyModule::named_buffers() const { return by_path(distinct(*this, is_buffer)); }

TensorMap AnyModule::state_dict() const {
  TensorMap state;
  std::unordered_map<const void*, Tensor> detached;
  for (const Slot& slot : slots()) {
    if (is_saved(slot)) {
      state[slot.path] = detached.try_emplace(identity(slot), slot.tensor->detach()).first->second;
    }
  }
  return state;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes what the module holds.
UnmatchedKeys AnyModule::load_state_dict(const TensorMap& state, LoadOptions options) {
  const NoGradScope no_grad;
  Matching matching(*this, state);
  if (options.strict) {
    for (const std::string& key : matching.unmatched.missing) {
      matching.faults.push_back(fmt::format("missing: {:?}", key));
    }
    for (const std::string& key : matching.unmatched.unexpected) {
      matching.faults.push_back(fmt::format("unexpected: {:?}", key));
    }
  }
  if (!matching.faults.empty()) {
    throw ModuleError("the state does not fit this {}, so nothing was loaded:\n  {}", type_name(),
                      fmt::join(matching.faults, "\n  "));
  }

  // Whatever can fail, and whatever an earlier copy could overwrite, is read before the first.
  std::unordered_set<const void*> written;
  for (const auto& [own, given] : matching.copies) {
    written.insert(own.storage().impl());
  }
  const bool is_traced = detail::EffectRecorder::current() != nullptr;
  for (auto& [own, given] : matching.copies) {
    if (!is_traced && own.has_data() && !given.has_data() && given.device() == own.device()) {
      throw ModuleError("the state holds a {} tensor without data, so nothing was loaded",
                        Value(given));
    }
    given = written.contains(given.storage().impl()) ? given.clone() : given;
  }
  for (const auto& [own, given] : matching.copies) {
    own.copy_(given);
  }
  return std::move(matching.unmatched);
}

// NOLINTBEGIN(readability-make-member-function-const): these change what the module holds.
void AnyModule::to(DType dtype) {
  if (!is_inexact(dtype)) {
    throw TypeError("a module can be converted only to a floating or complex dtype, not to {}",
                    dtype);
  }
  if (detail::ModuleCore::has_narrow_weights(*this)) {
    throw ModuleError("a quantised module cannot be converted to {}; convert it first", dtype);
  }
  check_conversion(dtype);
  for (const auto& [path, module] : descendants()) {
    module->check_conversion(dtype);
  }
  const NoGradScope no_grad;
  for (const Slot& slot : distinct(*this)) {
    const Tensor& tensor = *slot.tensor;
    const DType target = is_complex(tensor.dtype()) ? to_complex(dtype) : dtype;
    if (!is_inexact(tensor.dtype()) || tensor.dtype() == target) {
      continue;
    }
    check_can_convert(tensor);
    const Tensor converted = tensor.to(target);
    if (!tensor.is_leaf()) {
      *slot.tensor = converted;
      continue;
    }
    rebind_leaf(tensor, converted, tensor.grad().defined() ? tensor.grad().to(target) : Tensor());
  }
  note_conversion(dtype);
  core()->note_change();
  for (const auto& [path, module] : descendants()) {
    module->core()->note_change();
    module->note_conversion(dtype);
  }
}

void AnyModule::to(Device device) {
  const NoGradScope no_grad;
  std::vector<Slot> slots = distinct(*this);
  std::erase_if(slots, [&](const Slot& slot) { return slot.tensor->device() == device; });
  // Everything is copied before anything changes, since the device may run out of memory.
  std::vector<Tensor> tensors;
  std::vector<Tensor> grads;
  for (const Slot& slot : slots) {
    const Tensor& tensor = tensors.emplace_back(*slot.tensor);
    check_can_convert(tensor);
    grads.push_back(tensor.grad().defined() ? tensor.grad().to(device) : Tensor());
  }
  const std::vector<Tensor> copies = strata::detail::copies_with_layout(tensors, device);
  TensorMap replaced;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (can_rebind(tensors[i], copies[i])) {
      rebind_leaf(tensors[i], copies[i], grads[i]);
    } else {
      autograd::move_leaf(tensors[i], copies[i]);
      replaced[slots[i].path] = copies[i].requires_grad_(tensors[i].requires_grad());
      copies[i].set_grad(copies[i].requires_grad() ? grads[i] : Tensor());
    }
  }
  for (const auto& [slot, tensor] : substitutions(*this, replaced)) {
    *slot = tensor;
  }
  note_move(device);
  for (const auto& [path, module] : descendants()) {
    module->note_move(device);
  }
}

void AnyModule::zero_grad() {
  for (const Tensor& parameter : parameters()) {
    parameter.set_grad({});
  }
}

void AnyModule::requires_grad_(bool requires_grad) {
  for (const Tensor& parameter : parameters()) {
    parameter.requires_grad_(requires_grad && is_inexact(parameter.dtype()));
  }
}
// NOLINTEND(readability-make-member-function-const)

StateScope::StateScope(AnyModule& module, const TensorMap& state) {
  const auto pairs = substitutions(module, state);
  substitutes_ = std::make_unique<strata::detail::Substitutes>(
      strata::detail::Substitutes::Map(pairs.begin(), pairs.end()));
}

StateScope::~StateScope() = default;

}  // namespace strata::nn
