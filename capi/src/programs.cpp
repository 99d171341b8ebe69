#include "programs.h"

#include <strata/export/plans.h>
#include <strata/export/pt2.h>
#include <strata/export/quantize.h>
#include <strata/io/dlpack.h>

#include <algorithm>
#include <cstring>

#include "status.h"

namespace strata::capi {
namespace {

DLDataType dlpack_type_of(DType dtype) {
  DLManagedTensor* const sample = to_dlpack(Tensor::allocate({{}, dtype}));
  const DLDataType type = sample->dl_tensor.dtype;
  sample->deleter(sample);
  return type;
}

/// Adds a tensor or a number, and passes anything else over.
void add_slot(std::deque<Slot>& slots, std::string name, const ResultSpec& example, size_t leaf) {
  if (const auto* const spec = std::get_if<TensorSpec>(&example)) {
    slots.emplace_back(std::move(name), *spec, leaf);
  } else if (const auto* const value = std::get_if<Value>(&example);
             value != nullptr && value->is_number()) {
    using enum Value::Kind;
    const DType type = value->kind() == boolean    ? DType::boolean
                       : value->kind() == integer  ? DType::int64
                       : value->kind() == floating ? DType::float64
                                                   : DType::complex128;
    slots.emplace_back(std::move(name), TensorSpec({}, type), leaf).is_number = true;
  }
}

ResultSpec example_of_output(const Operand& output) {
  if (const Value* const literal = output.literal()) {
    return *literal;
  }
  if (output.is_list() || output.ports()[0].node == nullptr) {
    return Value();
  }
  const Port& port = output.ports()[0];
  return port.spec() != nullptr ? ResultSpec(*port.spec()) : port.node->results()[port.result];
}

/// "['cache'][0]" becomes "cache.0". A result that is a single leaf is "0".
std::string dotted_name(std::string_view path) {
  std::string name;
  for (const char c : path) {
    if (c != ']' && c != '\'') {
      name += c == '[' ? '.' : c;
    }
  }
  return name.empty() ? "0" : name.substr(1);
}

/// The caller's struct may be that of an earlier or a later release.
StrataLoadOptions read_options(const StrataLoadOptions* given) {
  StrataLoadOptions options{};
  if (given == nullptr) {
    return options;
  }
  constexpr size_t largest = 1024;
  if (given->size < sizeof given->size || given->size > largest) {
    throw ValueError("option 'size' is {}, but must be sizeof(StrataLoadOptions), which is {}",
                     given->size, sizeof options);
  }
  const std::span bytes(reinterpret_cast<const unsigned char*>(given), given->size);
  const size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), [](unsigned char byte) { return byte != 0; })) {
    throw ValueError("argument 'options' sets a field that this release of Strata lacks");
  }
  std::memcpy(&options, given, known);
  return options;
}

/// `source` is a path, or a file's bytes.
template <class Source>
StrataProgram* open_program(const Source& source, const StrataLoadOptions* given) {
  const StrataLoadOptions options = read_options(given);
  ExportedProgram program = load_program(
      source,
      {.name = options.name != nullptr ? options.name : "", .memory_map = options.memory_map != 0});
  if (options.weights != nullptr) {
    quantize_weights(program, parse_weight_format(options.weights));
  }
  if (options.interpret == 0) {
    use_plans(program);
  }
  auto interface = std::make_shared<const Interface>(program);
  return new StrataProgram{std::move(program), std::move(interface)};
}

const StrataTensorInfo* info_at(const std::deque<Slot>& slots, size_t index,
                                std::string_view what) {
  if (index >= slots.size()) {
    throw IndexError("argument 'index' is {}, but the program has {} {}", index, slots.size(),
                     what);
  }
  return &slots[index].info;
}

}  // namespace

Slot::Slot(std::string given_name, const TensorSpec& spec, size_t given_leaf)
    : name(std::move(given_name)), dtype(spec.dtype), leaf(given_leaf), info() {
  for (const SymInt size : spec.shape) {
    shape.push_back(size.known().value_or(-1));
    max_shape.push_back(range_of(size).max);
  }
  info = {name.c_str(), dlpack_type_of(dtype), static_cast<int32_t>(shape.size()), shape.data(),
          max_shape.data()};
}

Interface::Interface(const ExportedProgram& program) {
  const CallSignature& root = program.modules[0].calls[0];
  Values leaves = root.inputs.leaves();
  const auto users = std::span(program.graph.inputs()).last(leaves.size());
  for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    const ResultSpec& example = users[leaf]->results()[0];
    const auto* const value = std::get_if<Value>(&example);
    if (value != nullptr && !(value->is_number() && value->as<Scalar>().is_symbolic())) {
      leaves[leaf] = *value;
    } else {
      add_slot(inputs, users[leaf]->name(), example, leaf);
    }
  }
  fixed_inputs = root.inputs.with_leaves(leaves);

  const std::vector<std::string> paths = root.outputs.paths();
  for (size_t i = 0, leaf = 0; i < program.signature.outputs.size(); ++i) {
    if (const OutputSpec& output = program.signature.outputs[i]; !output.is_mutation()) {
      add_slot(outputs, output.is_gradient() ? "grad." + output.target : dotted_name(paths[leaf]),
               example_of_output(program.graph.output().operands()[i]), leaf);
      ++leaf;
    }
  }
}

}  // namespace strata::capi

using namespace strata::capi;

StrataStatus strata_program_load(const char* path, const StrataLoadOptions* options,
                                 StrataProgram** program) {
  return guarded(__func__, [&] {
    StrataProgram*& result = result_place(program, "program");
    result = open_program(std::string(non_null(path, "path")), options);
  });
}

StrataStatus strata_program_load_buffer(const void* data, size_t size,
                                        const StrataLoadOptions* options, StrataProgram** program) {
  return guarded(__func__, [&] {
    StrataProgram*& result = result_place(program, "program");
    result = open_program(std::span(static_cast<const std::byte*>(non_null(data, "data")), size),
                          options);
  });
}

void strata_program_free(StrataProgram* program) { delete program; }

StrataStatus strata_program_input_count(const StrataProgram* program, size_t* count) {
  return guarded(__func__, [&] {
    size_t& result = result_place(count, "count");
    result = non_null(program, "program")->interface->inputs.size();
  });
}

StrataStatus strata_program_output_count(const StrataProgram* program, size_t* count) {
  return guarded(__func__, [&] {
    size_t& result = result_place(count, "count");
    result = non_null(program, "program")->interface->outputs.size();
  });
}

StrataStatus strata_program_input(const StrataProgram* program, size_t index,
                                  const StrataTensorInfo** info) {
  return guarded(__func__, [&] {
    const StrataTensorInfo*& result = result_place(info, "info");
    result = info_at(non_null(program, "program")->interface->inputs, index, "inputs");
  });
}

StrataStatus strata_program_output(const StrataProgram* program, size_t index,
                                   const StrataTensorInfo** info) {
  return guarded(__func__, [&] {
    const StrataTensorInfo*& result = result_place(info, "info");
    result = info_at(non_null(program, "program")->interface->outputs, index, "outputs");
  });
}
