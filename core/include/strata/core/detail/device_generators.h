#pragma once

#include <strata/core/generator.h>

#include <map>
#include <string>

#pragma GCC visibility push(default)

namespace strata::detail {

/// The states of the devices' default generators, by names such as "npu:0". A device whose backend
/// has not registered yet can have one too, which it starts from.
using DeviceGeneratorStates = std::map<std::string, Generator::State>;

[[nodiscard]] DeviceGeneratorStates device_generator_states();

/// Each device that is not among `states` starts afresh from `seed`.
void set_device_generator_states(DeviceGeneratorStates states, uint64_t seed);

}  // namespace strata::detail

#pragma GCC visibility pop
