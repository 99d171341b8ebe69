#include <fmt/ranges.h>
#include <strata/export/instance.h>
#include <strata/io/dlpack.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>

#include <algorithm>
#include <unordered_set>

#include "programs.h"
#include "status.h"

struct StrataInstance {
  explicit StrataInstance(const StrataProgram& source)
      : instance(source.program), interface(source.interface) {
    const strata::TensorMap own = instance.state();
    for (const auto* const tensors : {&source.program.state, &source.program.constants}) {
      for (const auto& [path, tensor] : *tensors) {
        kept.insert((own.contains(path) ? own.at(path) : tensor).storage().impl());
      }
    }
  }

  strata::ProgramInstance instance;
  std::shared_ptr<const strata::capi::Interface> interface;
  /// The storages of its weights and its state, which no output may hand out.
  std::unordered_set<const void*> kept;
};

namespace strata::capi {
namespace {

void check_slot_count(std::string_view name, size_t given, const std::deque<Slot>& slots) {
  if (given != slots.size()) {
    std::vector<std::string_view> names;
    std::ranges::transform(slots, std::back_inserter(names),
                           [](const Slot& slot) { return std::string_view(slot.name); });
    throw ValueError("argument '{}' is {}, but the program has {}: {}", name, given, slots.size(),
                     fmt::join(names, ", "));
  }
}

Value input_value(const DLTensor& given, const Slot& slot) {
  auto loan = std::make_unique<DLManagedTensor>(
      DLManagedTensor{given, nullptr, [](DLManagedTensor* self) { delete self; }});
  Tensor tensor;
  try {
    tensor = from_dlpack(loan.get());
  } catch (const Error& error) {
    throw ValueError("input '{}': {}", slot.name, error.what());
  }
  [[maybe_unused]] const DLManagedTensor* const now_the_tensors = loan.release();
  if (!slot.is_number) {
    return tensor;
  }
  if (tensor.dim() != 0 || tensor.dtype() != slot.dtype) {
    throw TypeError("input '{}' is {}, but stands for a number, and so must be {}", slot.name,
                    Value(tensor), TensorSpec({}, slot.dtype));
  }
  return tensor.item();
}

Tensor output_tensor(const Value& result, const Slot& slot, const StrataInstance& source,
                     Arguments inputs) {
  if (result.is_number()) {
    return full({}, result.as<Scalar>(), slot.dtype);
  }
  const auto& tensor = result.as<Tensor>();
  const bool is_shared = source.kept.contains(tensor.storage().impl()) ||
                         std::ranges::any_of(inputs, [&](const Value& input) {
                           return input.is_tensor() && input.as<Tensor>().shares_storage(tensor);
                         });
  return is_shared || !tensor.is_contiguous()
             ? Tensor::allocate({tensor.sym_sizes(), tensor.dtype()}).copy_(tensor)
             : tensor;
}

void run_instance(StrataInstance& source, std::span<const DLTensor> inputs,
                  std::span<DLManagedTensor*> outputs) {
  const Interface& interface = *source.interface;
  Values leaves = interface.fixed_inputs.leaves();
  for (size_t i = 0; const Slot& slot : interface.inputs) {
    leaves[slot.leaf] = input_value(inputs[i++], slot);
  }
  const Values results = source.instance.call(interface.fixed_inputs.with_leaves(leaves)).leaves();
  std::vector<std::unique_ptr<DLManagedTensor, decltype(&strata_tensor_free)>> lent;
  lent.reserve(outputs.size());
  for (const Slot& slot : interface.outputs) {
    lent.emplace_back(to_dlpack(output_tensor(results[slot.leaf], slot, source, leaves)),
                      strata_tensor_free);
  }
  std::ranges::transform(lent, outputs.begin(), [](auto& tensor) { return tensor.release(); });
}

}  // namespace
}  // namespace strata::capi

using namespace strata::capi;

StrataStatus strata_instance_create(const StrataProgram* program, StrataInstance** instance) {
  return guarded(__func__, [&] {
    StrataInstance*& result = result_place(instance, "instance");
    result = new StrataInstance(*non_null(program, "program"));
  });
}

StrataStatus strata_instance_reset(StrataInstance* instance) {
  return guarded(__func__, [&] { non_null(instance, "instance")->instance.reset(); });
}

void strata_instance_free(StrataInstance* instance) { delete instance; }

StrataStatus strata_instance_run(StrataInstance* instance, const DLTensor* inputs,
                                 size_t input_count, DLManagedTensor** outputs,
                                 size_t output_count) {
  return guarded(__func__, [&] {
    const Interface& interface = *non_null(instance, "instance")->interface;
    check_slot_count("output_count", output_count, interface.outputs);  // Before it is trusted.
    const std::span results(output_count > 0 ? non_null(outputs, "outputs") : outputs,
                            output_count);
    std::ranges::fill(results, nullptr);
    check_slot_count("input_count", input_count, interface.inputs);
    run_instance(*instance, {input_count > 0 ? non_null(inputs, "inputs") : inputs, input_count},
                 results);
  });
}

void strata_tensor_free(DLManagedTensor* tensor) {
  if (tensor != nullptr && tensor->deleter != nullptr) {
    tensor->deleter(tensor);
  }
}
