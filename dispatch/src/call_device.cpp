#include "call_device.h"

#include <strata/core/device_memory.h>
#include <strata/dispatch/mode.h>
#include <strata/dispatch/result_device.h>

#include <algorithm>

namespace strata {
namespace {

/// A tensor among a call's arguments.
struct Placed {
  const Parameter* parameter = nullptr;
  size_t position = 0;
  Device device;

  [[nodiscard]] std::string name() const {
    return parameter->type.is_list ? fmt::format("{}[{}]", parameter->name, position)
                                   : parameter->name;
  }
};

bool takes_cpu_indices(const Op& op) {
  return op.functional_form().value_or(op).has_tag(Tag::cpu_indices);
}

bool may_stay_on_cpu(const Op& op, const Parameter& parameter, const Tensor& tensor) {
  // A tensor of rank 0 is how a number arrives.
  return !parameter.is_written() &&
         (tensor.dim() == 0 || (parameter.type.has_optional_elements && takes_cpu_indices(op)));
}

bool may_mix_devices(const Op& op, Arguments args) {
  // A body's calls are checked one by one.
  return op.has_tag(Tag::crosses_devices) ||
         std::ranges::find(args, Value::Kind::callable, &Value::kind) != args.end();
}

[[noreturn]] void refuse_mixed_devices(const Placed& first, const Placed& second) {
  // Moving a written argument would leave the caller's own unwritten.
  const bool moves_first =
      second.parameter->is_written() || (first.device.is_cpu() && !first.parameter->is_written());
  throw ValueError(
      "argument '{}' is on {}, but '{}' is on {}; a call runs on one device, so move '{}' to {} "
      "with to()",
      first.name(), first.device, second.name(), second.device,
      (moves_first ? first : second).name(), (moves_first ? second : first).device);
}

void check_devices(const Op& op, Arguments args) {
  std::optional<Placed> first;
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = op.schema().arguments[i];
    const std::span<const Tensor> tensors = args[i].tensors();
    for (size_t position = 0; position < tensors.size(); ++position) {
      const Tensor& tensor = tensors[position];
      if (!tensor.defined() ||
          (tensor.device().is_cpu() && may_stay_on_cpu(op, parameter, tensor))) {
        continue;
      }
      const Placed placed{&parameter, position, tensor.device()};
      if (!first) {
        first = placed;
      } else if (placed.device != first->device) {
        if (may_mix_devices(op, args)) {
          return;
        }
        refuse_mixed_devices(*first, placed);
      }
    }
  }
}

/// The device of `backend` that the call names, or else that of its first tensor there.
std::optional<Device> device_to_run_on(Arguments args, Key backend) {
  std::optional<Device> found;
  for (const Value& argument : args) {
    if (argument.kind() == Value::Kind::device && argument.as<Device>().key() == backend) {
      return argument.as<Device>();
    }
    for (const Tensor& tensor : argument.tensors()) {
      if (!found && tensor.defined() && tensor.device().key() == backend) {
        found = tensor.device();
      }
    }
  }
  return found;
}

bool is_under_transform() {
  const detail::ModeFrame* frame = detail::thread_state.frames;
  while (frame != nullptr && !transform_keys.has(frame->mode->key())) {
    frame = frame->next;
  }
  return frame != nullptr;
}

/// A transform makes tensors that its user cannot name, such as the new value that stands for a
/// write, so it is not left to them to say which streams use those.
void record_current_streams(Arguments args) {
  for_each_tensor(args, [](const Tensor& tensor) {
    if (!tensor.device().is_cpu() && tensor.has_data()) {
      record_stream(tensor, current_stream(tensor.device()));
    }
  });
}

}  // namespace

std::optional<size_t> detail::refused_non_blocking(const Op& op, Arguments args, Key key) {
  for (size_t i = 0; thread_state.copies_block && key != Key::fake && i < args.size(); ++i) {
    if (args[i].kind() == Value::Kind::boolean && op.schema().arguments[i].name == "non_blocking" &&
        args[i].as<bool>()) {
      return i;
    }
  }
  return std::nullopt;
}

void detail::enter_device(const Op& op, Arguments args, Key key,
                          std::optional<DeviceScope>& scope) {
  check_devices(op, args);
  if (is_under_transform()) {
    record_current_streams(args);
  }
  if (const std::optional<Device> device = device_to_run_on(args, key)) {
    scope.emplace(*device);
  }
}

Device result_device(const Op& op, Arguments args) {
  const Device highest = detail::device_of_call(args);
  const bool follows_first =
      !highest.is_cpu() && op.has_tag(Tag::crosses_devices) && args[0].is_tensor() &&
      std::ranges::find(args, Value::Kind::device, &Value::kind) == args.end();
  return follows_first ? args[0].as<Tensor>().device() : highest;
}

}  // namespace strata
