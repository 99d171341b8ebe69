#include <fmt/ranges.h>
#include <strata/core/detail/device_generators.h>
#include <strata/io/safetensors.h>
#include <strata/io/tensor_files.h>
#include <strata/nn/checkpoint.h>

#include <ranges>
#include <set>

#include "arguments.h"
#include "member_path.h"
#include "training/saved_state.h"

namespace strata::nn {
namespace {

template <class T>
auto number_getter(const T& number) {
  return [&number] { return TensorMap{{"value", saved_number(number)}}; };
}

template <class T>
auto number_setter(T& number) {
  return [&number](const TensorMap& state) {
    StateReader reader(state);
    T saved{};
    reader.read(state.contains("") ? "" : "value", saved);  // PyTorch saves the bare number.
    reader.finish("number");
    number = saved;
  };
}

/// The devices' generators are saved with the default one, so that a program resumes on whichever
/// it runs.
TensorMap generator_state(const Generator& generator) {
  TensorMap saved;
  const auto add = [&](const std::string& prefix, Generator::State state) {
    saved[prefix + "seed"] = saved_number(static_cast<int64_t>(state.seed));
    saved[prefix + "counter"] = saved_number(static_cast<int64_t>(state.counter));
  };
  add("", generator.state());
  if (generator != default_generator()) {
    return saved;
  }
  for (const auto& [device, state] : strata::detail::device_generator_states()) {
    // One that stands where `manual_seed` left it needs no entry.
    if (state != Generator::State{.seed = generator.state().seed}) {
      add(device + '.', state);
    }
  }
  return saved;
}

void load_generator_state(const Generator& generator, const TensorMap& saved) {
  StateReader reader(saved);
  const auto read = [&](const std::string& prefix) {
    int64_t seed = 0;
    int64_t counter = 0;
    reader.read(prefix + "seed", seed);
    reader.read(prefix + "counter", counter);
    return Generator::State{static_cast<uint64_t>(seed), static_cast<uint64_t>(counter)};
  };
  const Generator::State own = read("");
  strata::detail::DeviceGeneratorStates of_devices;
  for (const auto& [key, tensor] : saved) {
    if (key.find(':') != std::string::npos && key.ends_with(".seed")) {
      const std::string device = key.substr(0, key.rfind('.'));
      of_devices[device] = read(device + '.');
    }
  }
  reader.finish("Generator");
  generator.set_state(own);
  if (generator == default_generator()) {
    strata::detail::set_device_generator_states(std::move(of_devices), own.seed);
  }
}

/// The state of each part, under its own keys.
std::map<std::string, TensorMap> by_part(const TensorMap& state) {
  std::map<std::string, TensorMap> parts;
  for (const auto& [key, tensor] : state) {
    const size_t dot = key.find('.');
    parts[key.substr(0, dot)][dot == std::string::npos ? "" : key.substr(dot + 1)] = tensor;
  }
  return parts;
}

std::string indented(std::string text) {
  for (size_t at = text.find('\n'); at != std::string::npos; at = text.find('\n', at + 1)) {
    text.insert(at + 1, "  ");
  }
  return text;
}

}  // namespace

Checkpoint::Part::Part(std::string name, const Generator& generator)
    : name_(std::move(name)),
      get_([generator] { return generator_state(generator); }),
      set_([generator](const TensorMap& state) { load_generator_state(generator, state); }) {}

Checkpoint::Part::Part(std::string name, int64_t& number)
    : name_(std::move(name)), get_(number_getter(number)), set_(number_setter(number)) {}

Checkpoint::Part::Part(std::string name, double& number)
    : name_(std::move(name)), get_(number_getter(number)), set_(number_setter(number)) {}

Checkpoint::Checkpoint(std::initializer_list<Part> parts) : parts_(parts) {
  std::set<std::string> seen;
  for (const Part& part : parts) {
    const std::string& name = part.name_;
    Checks{"Checkpoint"}.require(
        !name.empty() && name.find('.') == std::string::npos && seen.insert(name).second, "name",
        fmt::format("{:?}", name), "be new, not be empty, and have no dot");
  }
}

void Checkpoint::save(const std::string& path) const { save_safetensors(path, state_dict()); }

void Checkpoint::load(const std::string& path, LoadOptions options) const {
  const TensorMap state = load_tensors(path);
  try {
    load_state_dict(state, options);
  } catch (const StateError& error) {
    throw StateError("{}: {}", path, error.what());
  }
}

TensorMap Checkpoint::state_dict() const {
  TensorMap state;
  for (const Part& part : parts_) {
    for (const auto& [key, tensor] : part.get_()) {
      state[join_path(part.name_, key)] = tensor;
    }
  }
  return state;
}

void Checkpoint::load_state_dict(const TensorMap& state, LoadOptions options) const {
  // A part can tell whether state fits only by taking it, so all are copied first.
  std::map<std::string, TensorMap> before =
      by_part(tree_map([](const Tensor& tensor) { return tensor.detach().clone(); }, state_dict()));
  std::map<std::string, TensorMap> given = by_part(state);
  std::vector<std::string> faults;
  for (const Part& part : parts_) {
    if (!given.contains(part.name_) && before.contains(part.name_)) {
      faults.push_back(fmt::format("missing: all of {:?}", part.name_));
      continue;
    }
    try {
      part.set_(given[part.name_]);
    } catch (const std::exception& error) {
      faults.push_back(fmt::format("{}: {}", part.name_, indented(error.what())));
    }
    given.erase(part.name_);
  }
  for (const auto& [name, unused] : given) {
    if (options.strict) {
      faults.push_back(fmt::format("unexpected: all of {:?}", name));
    }
  }
  if (faults.empty()) {
    return;
  }
  // Backward, so that an optimiser has the last word over the schedule that follows it.
  for (const auto& part : std::views::reverse(parts_)) {
    part.set_(before[part.name_]);
  }
  throw StateError("the checkpoint does not fit, so nothing was loaded:\n  {}",
                   fmt::join(faults, "\n  "));
}

}  // namespace strata::nn
