#include "trial.h"

#include <fmt/ranges.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include <algorithm>

namespace strata::opchecking {
namespace {

std::vector<detail::DrawMark> marks_for(const Trial& trial) {
  // The default one too, as a composite or an untagged kernel may draw from it.
  std::vector<Generator> generators = generators_of(trial.op, trial.args);
  generators.push_back(default_generator());
  for (const Value& argument : trial.args) {
    if (argument.kind() == Value::Kind::generator) {
      generators.push_back(argument.as<Generator>());
    }
  }
  const detail::HeldDraws held(std::move(generators));
  return {held.marks().begin(), held.marks().end()};
}

/// The whole storage of `tensor`, so that what lies around its elements is copied too.
Tensor storage_of(const Tensor& tensor) {
  return tensor.make_view(
      {{tensor.storage().bytes() / element_size(tensor.dtype())}, tensor.dtype()});
}

}  // namespace

SameDraws::SameDraws(const Trial& trial) : replayed_(marks_for(trial)) {}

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

Values Trial::copies() const {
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
    memory = memory.defined() ? memory : clone(storage_of(original));
    return made.emplace_back(original, memory.make_view(original.spec())).second;
  });
}

Outcome Trial::run(Arguments given) const {
  const SameDraws draws(*this);
  const Values results = op.call(given);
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
    const Value& found = actual.values[i];
    const Value& wanted = expected.values[i];
    // Printed, a tensor stands as its dtype and shape, and a number is exact.
    if (strata::to_string(found) != strata::to_string(wanted)) {
      throw Mismatch("{}, {} is {}, but should be {}", whose, expected.names[i], found, wanted);
    }
    if (!found.is_tensor() || op.has_tag(Tag::uninitialized)) {
      continue;
    }
    if (const auto difference =
            describe_difference(found.as<Tensor>(), wanted.as<Tensor>(), options.tolerance)) {
      throw Mismatch("{}, {} is wrong: {}", whose, expected.names[i], *difference);
    }
  }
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

std::string to_string(const Trial& trial) {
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
  constexpr int64_t few = 12;
  const Tensors tensors = tensors_of(trial.args);
  const std::vector<std::string> names = trial.tensor_names();
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].has_data() && tensors[i].numel() > 0 && tensors[i].numel() <= few) {
      text +=
          fmt::format("\n{} = [{:.6}]", names[i], fmt::join(tensors[i].to_vector<double>(), ", "));
    }
  }
  return text;
}

}  // namespace strata::opchecking
