#include <fmt/ranges.h>
#include <strata/autograd/autograd.h>
#include <strata/core/stream.h>
#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/result_device.h>
#include <strata/graph/subgraph.h>
#include <strata/kernels/copy.h>

#include <algorithm>
#include <typeinfo>

#include "probe.h"

// Making one call on the CPU and on a device, and comparing all that it did. Nothing here
// synchronises between a call and the reading of its results, just as a program would not.
namespace strata::backend_checking {
namespace {

using TensorList = std::vector<Tensor>;

bool has_complex_tensor(Arguments values) {
  bool has_one = false;
  for_each_tensor(values, [&](const Tensor& x) { has_one = has_one || is_complex(x.dtype()); });
  return has_one;
}

/// Lists the primitives that are called on one device.
struct PrimitiveLog final : Mode {
  explicit PrimitiveLog(Device watched) : device(watched) {}

  [[nodiscard]] bool needs_parts(const Op& composite) const override {
    return !composite.has_kernel(device.key());
  }

  Values handle(const Op& op, Arguments args) override {
    if (result_device(op, args) == device) {
      calls.push_back(op);
    }
    Values results = op.call(args);
    has_made_complex = has_made_complex || has_complex_tensor(results);
    return results;
  }

  Device device;
  std::vector<Op> calls;
  bool has_made_complex = false;
};

Tensor flat_storage(const Storage& storage, DType dtype, int64_t bytes) {
  return {{{bytes / element_size(dtype)}, dtype}, storage};
}

/// Copies of `args` on `device`, with the same strides, offsets, aliasing and memory around them.
Values place_arguments(const Op& op, Arguments args, Device device) {
  std::vector<std::pair<Tensor, Tensor>> made;
  Values placed = map_tensors(args, [&](const Tensor& original) {
    if (original.spec().is_number) {
      return original;
    }
    Storage memory;
    for (const auto& [earlier, copy] : made) {
      if (earlier.is_same(original)) {
        return copy;
      }
      memory = earlier.shares_storage(original) ? copy.storage() : memory;
    }
    if (const Storage& own = original.storage(); !memory.defined()) {
      memory = to_copy(flat_storage(own, DType::uint8, own.bytes()), {}, device).storage();
    }
    return made.emplace_back(original, Tensor(original.spec(), memory)).second;
  });
  for (size_t i = 0; i < placed.size(); ++i) {
    Value& argument = placed[i];
    if (op.schema().arguments[i].type.base == Type::Base::device) {
      argument = argument.is_none() && !made.empty() ? argument : Value(device);
    } else if (argument.kind() == Value::Kind::generator) {
      argument = Generator(argument.as<Generator>().state().seed);
    } else if (const Subgraph* const body = Subgraph::find(argument)) {
      Graph graph = body->graph().clone();
      graph.move_to(device);
      argument = body->with_graph(std::move(graph)).share();
    }
  }
  return placed;
}

/// What one call did.
struct Observation {
  /// As the call left them.
  Values args;
  Values results = {};
  const std::type_info* error_type = nullptr;
  std::string error = {};
  bool has_drawn = false;
  bool has_made_complex = false;
  /// Filled only on request, since a mode may change what runs.
  std::vector<Op> primitives = {};
};

template <class Call>
Observation observe(Values args, Device device, bool logs_primitives, const Call& call) {
  Observation seen{.args = std::move(args)};
  const GeneratorRestorer generators(device);
  PrimitiveLog log(device);
  try {
    std::optional<ModeScope> scope;
    if (logs_primitives) {
      scope.emplace(log);
    }
    seen.results = call(seen.args);
  } catch (const Error& error) {
    seen.error_type = &typeid(error);
    seen.error = error.what();
  }
  seen.has_drawn = generators.has_drawn() ||
                   std::ranges::count(seen.args, Value::Kind::generator, &Value::kind) > 0;
  seen.has_made_complex = log.has_made_complex || has_complex_tensor(seen.results);
  seen.primitives = std::move(log.calls);
  return seen;
}

/// The tensors of a call, arguments first, with what to call each.
struct CallTensors {
  CallTensors(const Op& op, const Observation& seen, std::string_view result_noun) {
    for (size_t i = 0; i < seen.args.size(); ++i) {
      add(fmt::format("argument '{}'", op.schema().arguments[i].name), seen.args[i]);
    }
    argument_count = tensors.size();
    for (size_t i = 0; i < seen.results.size(); ++i) {
      add(fmt::format("{} {}", result_noun, i), seen.results[i]);
    }
  }

  void add(const std::string& name, const Value& value) {
    for (size_t item = 0; item < value.tensors().size(); ++item) {
      if (value.tensors()[item].defined()) {
        names.push_back(value.is_tensor() ? name : fmt::format("{}[{}]", name, item));
        tensors.push_back(value.tensors()[item]);
      }
    }
  }

  /// How tensor `i` is related to those before it.
  [[nodiscard]] std::string aliasing(size_t i) const {
    std::string text = "has its own memory";
    for (size_t earlier = i; earlier-- > 0;) {
      if (tensors[i].is_same(tensors[earlier])) {
        return "is " + names[earlier];
      }
      if (tensors[i].shares_storage(tensors[earlier])) {
        text = "shares memory with " + names[earlier];
      }
    }
    return text;
  }

  std::vector<std::string> names;
  TensorList tensors;
  size_t argument_count = 0;
};

/// The stride of a dimension with one element says nothing, nor does any of an empty tensor.
bool addresses_alike(const Tensor& a, const Tensor& b) {
  for (int64_t d = 0; d < a.dim() && a.numel() > 0; ++d) {
    if (a.size(d) > 1 && a.stride(d) != b.stride(d)) {
      return false;
    }
  }
  return a.numel() == 0 || a.storage_offset() == b.storage_offset();
}

class CpuComparison {
 public:
  CpuComparison(const Op& op, const Probe& probe, Device device, std::optional<Tolerance> tolerance,
                std::set<std::string>& reached)
      : op_(op), probe_(probe), device_(device), tolerance_(tolerance), reached_(reached) {}

  [[nodiscard]] bool run() {
    const Observation expected = forward(Device(), op_.is_composite());
    if ((probe_.is_spoilt && expected.error_type == nullptr) ||
        (expected.has_made_complex && !probe_.allows_complex)) {
      return false;
    }
    if (probe_.variant.empty() && expected.error_type != nullptr) {
      throw Divergence("the CPU refuses the sample: {}", expected.error);
    }
    const Observation actual = forward(device_, coverage_of(op_, device_) == Coverage::decomposed);
    note_reached(actual);
    if (!compare_errors(actual, expected)) {
      return true;
    }
    const bool is_uninitialized =
        op_.has_tag(Tag::uninitialized) ||
        (!expected.primitives.empty() && expected.primitives.back().has_tag(Tag::uninitialized));
    compare_layouts(actual, expected);
    if (is_uninitialized) {
      return true;
    }
    if (expected.has_drawn) {
      // A backend may draw other numbers than the CPU, but the same ones from the same seed.
      compare_values(forward(device_, false), actual, "output", "when it is run again, ",
                     Tolerance());
      if (coverage_of(op_, device_) == Coverage::native) {  // Others draw through such kernels.
        compare_draws();
      }
      return true;
    }
    compare_values(actual, expected, "output", "", tolerance_);
    compare_memory(actual, expected);
    if (probe_.checks_gradient && !op_.schema().is_mutating()) {
      compare_gradients();
    }
    return true;
  }

 private:
  [[nodiscard]] Observation forward(Device device, bool logs_primitives) const {
    return observe(place_arguments(op_, probe_.args, device), device, logs_primitives,
                   [&](Arguments args) { return op_.call(args); });
  }

  /// Its results are the gradients of the floating arguments, for one fixed weighting of the
  /// outputs.
  [[nodiscard]] Observation backward(Device device) const {
    Values placed = place_arguments(op_, probe_.args, device);
    TensorList inputs;
    for_each_tensor(placed, [&](const Tensor& tensor) {
      if (is_inexact(tensor.dtype()) && !tensor.spec().is_number) {
        inputs.push_back(tensor.requires_grad_());
      }
    });
    return observe(std::move(placed), device, !device.is_cpu(), [&](Arguments args) {
      TensorList outputs;
      TensorList weights;
      for_each_tensor(op_.call(args), [&](const Tensor& output) {
        if (output.requires_grad()) {
          const CleanStateScope unseen;
          outputs.push_back(output);
          weights.push_back(Sampler(output.dtype())(output.sym_sizes(), -1, 1).to(device));
        }
      });
      return outputs.empty() ? Values() : Values(gradients(outputs, inputs, weights));
    });
  }

  void compare_draws() const {
    const GeneratorRestorer restorer(device_);
    const Generator on_cpu(1);
    const Generator on_device(2);
    default_generator().set_state({.seed = 3});
    default_generator(device_).set_state({.seed = 4});
    compare_distributions(device_, [&](Device device) {
      Values args = place_arguments(op_, probe_.args, device);
      for (Value& argument : args) {
        if (argument.kind() == Value::Kind::generator) {
          argument = device.is_cpu() ? on_cpu : on_device;
        }
      }
      return op_.call(args);
    });
  }

  void compare_gradients() {
    const Observation expected = backward(Device());
    if (expected.error_type != nullptr || expected.results.empty()) {
      return;  // It has no gradient.
    }
    const Observation actual = backward(device_);
    note_reached(actual);
    if (actual.error_type != nullptr) {
      throw Divergence("its gradient throws, but does not on the CPU: {}", actual.error);
    }
    compare_kinds(actual, expected, "gradients");
    compare_values(actual, expected, "gradient", "", tolerance_);
  }

  void note_reached(const Observation& seen) {
    for (const Op& primitive : seen.primitives) {
      reached_.insert(primitive.full_name());
    }
  }

  /// Gives whether there are results to compare.
  [[nodiscard]] bool compare_errors(Observation actual, const Observation& expected) const {
    if (expected.error_type == nullptr) {
      if (actual.error_type != nullptr) {
        throw Divergence("it throws, but does not on the CPU: {}", actual.error);
      }
      return true;
    }
    if (actual.error_type == nullptr) {  // A queued kernel reports its error later.
      actual = observe({}, device_, false, [&](Arguments) {
        synchronize(device_);
        return Values();
      });
    }
    if (actual.error_type == nullptr) {
      throw Divergence("it takes arguments that the CPU refuses: {}", expected.error);
    }
    if (*actual.error_type != *expected.error_type) {
      throw Divergence("its error ({}) is of another class than the CPU's ({})", actual.error,
                       expected.error);
    }
    return false;
  }

  /// Printed, a tensor stands as its dtype and shape, and a number is exact.
  static void compare_kinds(const Observation& actual, const Observation& expected,
                            std::string_view noun) {
    const auto text = [](const Values& results) {
      return fmt::format("{}", fmt::join(map_tensors(results,
                                                     [](const Tensor& tensor) {
                                                       return Tensor(
                                                           {tensor.sym_sizes(), tensor.dtype()},
                                                           Storage::placeholder(INT64_MAX));
                                                     }),
                                         ", "));
    };
    if (text(actual.results) != text(expected.results)) {
      throw Divergence("its {} are ({}), but on the CPU they are ({})", noun, text(actual.results),
                       text(expected.results));
    }
  }

  void compare_layouts(const Observation& actual, const Observation& expected) const {
    compare_kinds(actual, expected, "outputs");
    const CallTensors found(op_, actual, "output");
    const CallTensors wanted(op_, expected, "output");
    for (size_t i = 0; i < found.tensors.size(); ++i) {
      const Tensor& tensor = found.tensors[i];
      const Tensor& model = wanted.tensors.at(i);
      if (tensor.sizes() != model.sizes() || !addresses_alike(tensor, model)) {
        throw Divergence("{} is {}, but on the CPU it is {}", found.names[i], tensor.spec(),
                         model.spec());
      }
      if (found.aliasing(i) != wanted.aliasing(i)) {
        throw Divergence("{} {}, but on the CPU it {}", found.names[i], found.aliasing(i),
                         wanted.aliasing(i));
      }
      if (!tensor.spec().is_number && tensor.device() != result_device(op_, actual.args)) {
        throw Divergence("{} is on {}", found.names[i], tensor.device());
      }
    }
  }

  void compare_values(const Observation& actual, const Observation& expected, std::string_view noun,
                      std::string_view when, std::optional<Tolerance> tolerance) const {
    const CallTensors found(op_, actual, noun);
    const CallTensors wanted(op_, expected, noun);
    // The results come first, while a kernel that nothing waits for is most likely still running.
    for (size_t i = wanted.tensors.size(); i-- > 0;) {
      if (const auto difference =
              describe_difference(found.tensors.at(i), wanted.tensors[i], tolerance)) {
        throw Divergence("{}{} is wrong: {}", when, found.names[i], *difference);
      }
    }
  }

  /// Finds a write that strays beyond an argument's elements.
  void compare_memory(const Observation& actual, const Observation& expected) const {
    const CallTensors found(op_, actual, "output");
    const CallTensors wanted(op_, expected, "output");
    const CallTensors before(op_, {.args = probe_.args}, "output");
    for (size_t i = 0; i < found.argument_count; ++i) {
      const int64_t bytes = before.tensors[i].storage().bytes();
      const auto memory = [&](const Tensor& tensor) {
        return flat_storage(tensor.storage(),
                            tensor.dtype() == DType::boolean ? DType::uint8 : tensor.dtype(),
                            std::min(bytes, tensor.storage().bytes()));
      };
      if (bytes == found.tensors[i].numel() * element_size(found.tensors[i].dtype())) {
        continue;
      }
      if (const auto difference = describe_difference(memory(found.tensors[i]),
                                                      memory(wanted.tensors[i]), tolerance_)) {
        throw Divergence("the memory around {} has changed: {}", found.names[i], *difference);
      }
    }
  }

  const Op& op_;
  const Probe& probe_;
  Device device_;
  std::optional<Tolerance> tolerance_;
  std::set<std::string>& reached_;
};

}  // namespace

GeneratorRestorer::GeneratorRestorer(Device device) {
  for (const Generator& generator : {default_generator(), default_generator(device)}) {
    saved_.emplace_back(generator, generator.state());
  }
}

GeneratorRestorer::~GeneratorRestorer() {
  for (const auto& [generator, state] : saved_) {
    generator.set_state(state);
  }
}

bool GeneratorRestorer::has_drawn() const {
  return std::ranges::any_of(saved_,
                             [](const auto& each) { return each.first.state() != each.second; });
}

bool compare_with_cpu(const Op& op, const Probe& probe, Device device,
                      std::optional<Tolerance> tolerance, std::set<std::string>& reached) {
  return CpuComparison(op, probe, device, tolerance, reached).run();
}

}  // namespace strata::backend_checking
