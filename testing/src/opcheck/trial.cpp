#include "trial.h"

#include <fmt/ranges.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "magnitudes.h"

namespace strata::opchecking {

Values flatten_lists(Arguments values) {
  Values flat;
  for (const Value& value : values) {
    if (value.kind() != Value::Kind::tensor_list) {
      flat.push_back(value);
      continue;
    }
    for (const Tensor& tensor : value.tensors()) {
      flat.push_back(tensor);
    }
  }
  return flat;
}

ValueTree as_tree(Arguments values) {
  const Values flat = flatten_lists(values);
  return std::vector<Value>(flat.begin(), flat.end());
}

Tensor storage_of(const Tensor& tensor) {
  return tensor.make_view(
      {{tensor.storage().bytes() / element_size(tensor.dtype())}, tensor.dtype()});
}

Tensor finest_view(const Tensor& tensor, Arguments args) {
  Tensor finest = tensor;
  for_each_tensor(args, [&](const Tensor& other) {
    if (other.shares_storage(tensor) &&
        element_size(other.dtype()) < element_size(finest.dtype())) {
      finest = other;
    }
  });
  return finest;
}

Tensor copy_with_storage(const Tensor& tensor) {
  return tensor.spec().is_number ? tensor : clone(storage_of(tensor)).make_view(tensor.spec());
}

Tensor on_host(const Tensor& tensor) {
  if (tensor.device().is_cpu()) {
    return tensor;
  }
  // Not `to`, which trusts the backend's `copy_` to return its destination.
  Tensor host = Tensor::allocate({tensor.sym_sizes(), tensor.dtype()});
  host.copy_(tensor.shallow_copy());
  return host;
}

Tensors random_like(const Tensors& models, uint64_t seed) {
  const Generator generator(seed);
  const auto draw = [&](const Tensor& model) {
    const Tensor parts = rand(parts_of(model).sym_sizes(), DType::float64, generator) + 0.5;
    return from_parts(parts, model.dtype()).to(model.device());
  };
  return tree_map(draw, models);
}

bool is_always_decomposed(const Op& op) {
  for (const Key key : backend_keys - Key::fake) {
    if (op.has_kernel(key)) {
      return false;
    }
  }
  return op.is_composite();
}

void require_no_effects(const Trial& trial) {
  if (trial.op.has_tag(Tag::effectful)) {
    throw NotApplicable("the operator is tagged effectful");
  }
}

void refuse_if_count_is_unknown(const Op& op, const Error& error) {
  if (dynamic_cast<const DataDependentError*>(&error) == nullptr ||
      !op.has_tag(Tag::data_dependent)) {
    return;
  }
  for (const Parameter& result : op.schema().results) {
    if (result.type.is_list) {
      throw Refusal("the number of results depends on data");
    }
    // Nor is there a symbol for a complex number, or for a plain bool.
    if (!result.type.holds_tensors()) {
      throw Refusal("it gives a number that depends on data, and that no symbol can stand for");
    }
  }
}

void Outcome::add(std::string name, const Value& value) {
  if (value.kind() != Value::Kind::tensor_list) {
    names.push_back(std::move(name));
    values.push_back(value);
    return;
  }
  for (size_t i = 0; i < value.tensors().size(); ++i) {
    add(fmt::format("{}[{}]", name, i), value.tensors()[i]);
  }
}

Values arguments_of(const Schema& schema, Sample sample) {
  while (!sample.args.empty() && sample.args.size() <= schema.arguments.size() &&
         schema.arguments[sample.args.size() - 1].is_keyword_only) {
    sample.keywords.emplace_back(schema.arguments[sample.args.size() - 1].name, sample.args.back());
    sample.args.pop_back();
  }
  return schema.bind(sample.args, sample.keywords);
}

std::vector<bool> what_varies(Arguments args) {
  const Tensors tensors = tensors_of(args);
  const bool is_stated = std::ranges::any_of(tensors, &Tensor::requires_grad);
  std::vector<bool> flags;
  for (const Tensor& tensor : tensors) {
    flags.push_back(is_stated ? tensor.requires_grad() : is_differentiable(tensor));
  }
  return flags;
}

bool is_named_as_dim(const Parameter& parameter) {
  return parameter.name.find("dim") != std::string::npos || parameter.name.starts_with("ax");
}

std::vector<Device> devices_of(Arguments args) {
  std::vector<Device> devices;
  const auto add = [&](Device device) {
    if (!device.is_cpu() && std::ranges::count(devices, device) == 0) {
      devices.push_back(device);
    }
  };
  for_each_tensor(args, [&](const Tensor& tensor) { add(tensor.device()); });
  for (const Value& argument : args) {
    add(argument.kind() == Value::Kind::device ? argument.as<Device>() : Device());
  }
  return devices;
}

namespace {

/// Copies on the heap, as a kernel that crashes may have overrun the stack. Only the one sandbox
/// makes attempts.
std::vector<Attempt::Record>& attempts() {
  static std::vector<Attempt::Record> records;
  return records;
}

/// A kernel that has overrun the heap makes something else crash later.
std::optional<Attempt::Record>& finished_attempt() {
  static std::optional<Attempt::Record> record;
  return record;
}

}  // namespace

Attempt::Attempt(const Trial& trial, std::string_view manner) {
  attempts().push_back(
      {trial.derive(trial.origin, trial.variant, trial.args), std::string(manner)});
}

Attempt::~Attempt() {
  if (attempts().size() == 1) {
    finished_attempt().emplace(std::move(attempts()[0]));
    finished_attempt()->manner = "after the call had returned";
  }
  attempts().pop_back();
}

const Attempt::Record* Attempt::last() {
  if (attempts().empty()) {
    return finished_attempt() ? &*finished_attempt() : nullptr;
  }
  return &attempts().back();
}

void Attempt::forget_all() {
  attempts().clear();
  finished_attempt().reset();
}

Trial Trial::derive(Origin how, std::string name, Values other) const {
  return {.op = op,
          .args = std::move(other),
          .options = options,
          .variant = std::move(name),
          .origin = how,
          .is_exhaustive = false,
          .varies = varies};
}

Values Trial::copies(const std::function<Tensor(const Tensor&)>& part_of) const {
  std::vector<std::pair<Tensor, Tensor>> made;
  return map_tensors(args, [&](const Tensor& original) {
    if (original.spec().is_number) {
      return original;
    }
    Tensor memory;
    for (const auto& [earlier, copy] : made) {
      if (earlier.is_same(original)) {
        return copy;
      }
      memory = earlier.shares_storage(original) ? copy : memory;
    }
    memory = memory.defined() ? memory : clone(part_of(finest_view(original, args)));
    return made.emplace_back(original, memory.make_view(original.spec())).second;
  });
}

ForkGenerators Trial::same_draws() const {
  // The default ones too, as a composite or an untagged kernel may draw from them.
  std::vector<Generator> generators = generators_of(op, args);
  std::ranges::copy(default_generators(), std::back_inserter(generators));
  for (const Value& argument : args) {
    if (argument.kind() == Value::Kind::generator) {
      generators.push_back(argument.as<Generator>());
    }
  }
  return ForkGenerators(std::move(generators));
}

bool Trial::wants_gradients() const {
  return std::ranges::find(options.checks, Check::gradient) != options.checks.end() ||
         std::ranges::any_of(tensors_of(args), &Tensor::requires_grad);
}

Tolerance Trial::tolerance_for(DType dtype) const {
  const Tolerance own = options.tolerance.value_or(default_tolerance(dtype));
  const Tolerance least = recorded != nullptr ? recorded->tolerance : own;
  return {std::max(own.relative, least.relative), std::max(own.absolute, least.absolute)};
}

Outcome Trial::run(Arguments given, const Caller& call) const {
  const ForkGenerators draws = same_draws();
  const Values results = call(given);
  Outcome outcome;
  for (size_t i = 0; i < results.size(); ++i) {
    outcome.add(fmt::format("output {}", i), results[i]);
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (const Parameter& argument = op.schema().arguments[i]; argument.is_written()) {
      outcome.add(fmt::format("argument '{}'", argument.name), given[i]);
    }
  }
  return outcome;
}

void Trial::compare(std::string_view whose, const Outcome& actual, const Outcome& expected) const {
  if (actual.values.size() != expected.values.size()) {
    throw Mismatch("{}, the call gives ({}), but should give ({})", whose,
                   fmt::join(actual.values, ", "), fmt::join(expected.values, ", "));
  }
  for (size_t i = 0; i < actual.values.size(); ++i) {
    if (const auto found =
            difference(actual.values[i], expected.values[i], !op.has_tag(Tag::uninitialized))) {
      throw Mismatch("{}, {} is wrong: {}", whose, expected.names[i], *found);
    }
  }
}

std::optional<std::string> Trial::difference(const Value& actual, const Value& expected,
                                             bool compares_elements) const {
  if (compares_elements && actual.is_tensor() && expected.is_tensor()) {
    const auto& found = actual.as<Tensor>();
    const auto& wanted = expected.as<Tensor>();
    if (found.device() != wanted.device()) {
      return fmt::format("it is on {}, but should be on {}", found.device(), wanted.device());
    }
    return describe_difference(on_host(found), on_host(wanted), tolerance_with_sums(*this, wanted));
  }
  // Printed, a tensor stands as its dtype and shape, and a number is exact.
  if (strata::to_string(actual) != strata::to_string(expected)) {
    return fmt::format("it is {}, but should be {}", actual, expected);
  }
  return std::nullopt;
}

std::vector<std::string> Trial::tensor_names() const {
  Outcome all;
  for (size_t i = 0; i < args.size(); ++i) {
    all.add(op.schema().arguments[i].name, args[i]);
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < all.names.size(); ++i) {
    if (all.values[i].is_tensor()) {
      names.push_back(all.names[i]);
    }
  }
  return names;
}

std::vector<bool> Trial::written() const {
  std::vector<bool> flags;
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(Arguments(args).subspan(i, 1),
                    [&](const Tensor&) { flags.push_back(op.schema().arguments[i].is_written()); });
  }
  return flags;
}

WriteLog::WriteLog(const Trial& trial, Arguments args)
    : declared_(trial.written()), tensors_(tensors_of(args)) {
  for (const Tensor& tensor : tensors_) {
    versions_.push_back(tensor.storage().version());
  }
}

std::vector<bool> WriteLog::written() const {
  std::vector<bool> flags = declared_;
  for (size_t i = 0; i < flags.size(); ++i) {
    flags[i] = flags[i] || tensors_[i].storage().version() != versions_[i];
  }
  return flags;
}

std::string describe_call(const Trial& trial) {
  std::vector<std::string> shown;
  for (size_t i = 0; i < trial.args.size(); ++i) {
    const Value& argument = trial.args[i];
    shown.push_back(fmt::format("{}={}", trial.op.schema().arguments[i].name,
                                argument.is_tensor()
                                    ? strata::to_string(argument.as<Tensor>().spec())
                                    : strata::to_string(argument)));
  }
  std::string text = fmt::format("{}({})", trial.op, fmt::join(shown, ", "));
  if (!trial.variant.empty()) {
    text += fmt::format(", the sample {}", trial.variant);
  }
  return text;
}

std::string to_string(const Trial& trial) {
  std::string text = describe_call(trial);
  constexpr int64_t few = 12;
  const Tensors tensors = tensors_of(trial.args);
  const std::vector<std::string> names = trial.tensor_names();
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].has_data() && tensors[i].numel() > 0 && tensors[i].numel() <= few) {
      const Tensor flat = on_host(tensors[i]).shallow_copy().reshape({-1});
      std::vector<std::string> elements;
      elements.reserve(static_cast<size_t>(flat.numel()));
      for (int64_t at = 0; at < flat.numel(); ++at) {
        elements.push_back(element_text(flat[at]));
      }
      text += fmt::format("\n{} = [{}]", names[i], fmt::join(elements, ", "));
    }
  }
  return text;
}

}  // namespace strata::opchecking
