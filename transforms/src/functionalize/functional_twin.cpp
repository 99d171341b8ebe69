#include <strata/autograd/detail/writing_call.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/detail/unexpanded.h>
#include <strata/core/shape_env.h>
#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/dispatch/detail/geometry_watch.h>
#include <strata/dispatch/detail/twin_names.h>
#include <strata/dispatch/library.h>
#include <strata/dispatch/mode.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/transforms/detail/functional_twin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "functionalize/twin_rules.h"

namespace strata::detail {
namespace {

using MemoryOf = std::function<const void*(const Tensor&)>;

/// A `plain` twin clones each written tensor. An `aliased` one takes a last argument, the
/// *placement*, that says where its tensors lay. For each in turn that holds -1 if it shared no
/// written memory. Otherwise it holds the positions of the first tensor in the same storage and of
/// the first that is the very same tensor, its offset from the former, and its strides.
enum class TwinKind : uint8_t { plain, aliased };

std::string twin_name(const Schema& original, TwinKind kind) {
  std::string name = original.name;
  return fmt::format("{}::{}", twin_namespaces.at(static_cast<size_t>(kind)),
                     name.replace(name.find("::"), 2, "_"));
}

Parameter without_aliasing(Parameter parameter) {
  parameter.alias = parameter.list_alias = std::nullopt;
  return parameter;
}

Schema twin_schema(const Schema& original, TwinKind kind) {
  Schema twin;
  twin.name = twin_name(original, kind);
  twin.overload = original.overload;
  while (find_op(twin.full_name())) {  // An operator of this name had another schema earlier.
    twin.overload += '_';
  }
  std::ranges::transform(original.arguments, std::back_inserter(twin.arguments), without_aliasing);
  if (kind == TwinKind::aliased) {
    twin.arguments.push_back(Schema::parse("f(*, SymInt[] twin_placement) -> ()").arguments[0]);
  }
  for (const Parameter& result : original.results) {
    if (!result.is_written()) {
      twin.results.push_back(without_aliasing(result));
    }
  }
  for (const Parameter& argument : original.arguments) {
    if (argument.is_written()) {
      twin.results.emplace_back().type = argument.type;
    }
  }
  return twin;
}

struct Use {
  Tensor tensor;
  bool is_written;
};

std::vector<Use> uses_in(const Op& op, Arguments args) {
  std::vector<Use> uses;
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(args.subspan(i, 1), [&](const Tensor& tensor) {
      uses.push_back({tensor, op.schema().arguments[i].is_written()});
    });
  }
  return uses;
}

/// Symbolic sizes count as their examples, since asking about them would leave guards behind.
bool overlaps_itself(const TensorSpec& spec) {
  if (!std::ranges::any_of(spec.shape, &SymInt::is_symbolic) &&
      !std::ranges::any_of(spec.strides, &SymInt::is_symbolic)) {
    return spec.may_self_overlap();
  }
  TensorSpec example = spec;
  for (Shape* const numbers : {&example.shape, &example.strides}) {
    for (SymInt& number : *numbers) {
      const std::optional<Scalar> value = example_of(number);
      if (!value) {
        return !identical(unexpanded(spec), spec);
      }
      number = value->to_sym_int();
    }
  }
  return example.may_self_overlap();
}

/// The storages in which a written tensor lies with another, or has elements that share an address.
std::unordered_set<const void*> shared_memory(std::span<const Use> uses,
                                              const MemoryOf& memory_of) {
  std::unordered_map<const void*, size_t> counts;
  for (const Use& use : uses) {
    ++counts[memory_of(use.tensor)];
  }
  std::unordered_set<const void*> shared;
  for (const auto& [tensor, is_written] : uses) {
    if (is_written && (counts[memory_of(tensor)] > 1 || overlaps_itself(tensor.spec()))) {
      shared.insert(memory_of(tensor));
    }
  }
  return shared;
}

/// Empty if no written memory is shared.
Shape placement_of(std::span<const Use> uses, const MemoryOf& memory_of) {
  const std::unordered_set<const void*> shared = shared_memory(uses, memory_of);
  std::unordered_map<const void*, int64_t> first_in_storage;
  std::unordered_map<const void*, int64_t> first_use;
  Shape placement;
  for (int64_t i = 0; i < std::ssize(uses) && !shared.empty(); ++i) {
    const Tensor& tensor = uses[i].tensor;
    if (!shared.contains(memory_of(tensor))) {
      placement.push_back(-1);
      continue;
    }
    const int64_t first = first_in_storage.emplace(memory_of(tensor), i).first->second;
    placement.push_back(first);
    placement.push_back(first_use.emplace(&tensor.impl(), i).first->second);
    placement.push_back(tensor.sym_storage_offset() - uses[first].tensor.sym_storage_offset());
    for (const SymInt stride : tensor.sym_strides()) {
      placement.push_back(stride);
    }
  }
  return placement;
}

struct Place {
  size_t position;
  size_t same_as;
  TensorSpec spec;
};

/// Reads a placement: the places in each storage, by the position of its first tensor.
std::map<int64_t, std::vector<Place>> places_in(std::span<const Use> uses, const Shape& placement) {
  size_t next = 0;
  const auto take = [&](int64_t least = INT64_MIN, int64_t most = INT64_MAX) {
    if (next == placement.size() ||
        (!placement[next].is_symbolic() && (placement[next] < least || placement[next] > most))) {
      throw ValueError("argument 'twin_placement' is {}, which does not fit its {} tensors",
                       placement, uses.size());
    }
    return placement[next++];
  };
  std::map<int64_t, std::vector<Place>> storages;
  for (int64_t i = 0; i < std::ssize(uses); ++i) {
    if (const int64_t first = take(-1, i).guard(); first >= 0) {
      Place place{static_cast<size_t>(i), static_cast<size_t>(take(first, i).guard()),
                  uses[i].tensor.spec()};
      place.spec.offset = take();
      std::ranges::generate(place.spec.strides, [&] { return take(0); });
      storages[first].push_back(std::move(place));
    }
  }
  return storages;
}

/// For each of `uses`, a copy that lies where `placement` says. Undefined if that says nothing.
std::vector<Tensor> placed_copies(std::span<const Use> uses, const Shape& placement) {
  std::map<int64_t, std::vector<Place>> storages = places_in(uses, placement);
  std::vector<Tensor> copies(uses.size());
  for (auto& [first, places] : storages) {
    SymInt begin = 0;
    for (const Place& place : places) {
      begin = sym_min(begin, place.spec.offset);
    }
    SymInt extent = 0;
    for (Place& place : places) {
      place.spec.offset -= begin;
      extent = sym_max(extent, place.spec.extent());
    }
    const Tensor memory = new_empty(uses[first].tensor, {extent});
    for (const auto& [position, same_as, spec] : places) {
      if (copies[same_as].defined()) {
        copies[position] = copies[same_as];
        continue;
      }
      const Tensor& value = uses[position].tensor;
      const TensorSpec once = unexpanded(spec);
      copy_(memory.make_view(once), value.make_view({once.shape, value.sym_strides(), value.dtype(),
                                                     value.sym_storage_offset()}));
      copies[position] = memory.make_view(spec);
    }
  }
  return copies;
}

Values call_on_copies(const Op& op, Arguments twin_args) {
  const Schema& schema = op.schema();
  const Arguments args = twin_args.first(schema.arguments.size());
  const std::vector<Use> uses = uses_in(op, args);
  // Fakes have no elements to share.
  const auto is_fake = [](const Tensor& tensor) { return tensor.keys().has(Key::fake); };
  const bool is_placed = twin_args.size() > args.size() &&
                         std::ranges::none_of(uses, is_fake, &Use::tensor) &&
                         current_mode(Key::fake) == nullptr;
  const std::vector<Tensor> placed = is_placed ? placed_copies(uses, twin_args.back().as<Shape>())
                                               : std::vector<Tensor>(uses.size());
  size_t next = 0;
  const Values copies = map_tensors(args, [&](const Tensor& tensor) {
    const size_t i = next++;
    return placed[i].defined() ? placed[i] : uses[i].is_written ? clone(tensor) : tensor;
  });
  const GeometryWatch watch(op, copies);
  const Values returned = op.call(copies);
  watch.check("under functionalize, grad or jvp");
  Values results;
  for (size_t i = 0; i < returned.size(); ++i) {
    if (const Parameter& result = schema.results[i]; !result.is_written()) {
      results.push_back(
          result.alias ? map_tensors(returned[i], [](const Tensor& view) { return clone(view); })
                       : returned[i]);
    }
  }
  next = 0;
  for (size_t i = 0; i < args.size(); ++i) {
    const bool is_written = schema.arguments[i].is_written();
    Value value = map_tensors(copies[i], [&](const Tensor& written) {
      const size_t at = next++;  // A result has its own memory, laid out as a clone's is.
      return is_written && placed[at].defined() ? copy(uses[at].tensor, written) : written;
    });
    if (is_written) {
      results.push_back(std::move(value));
    }
  }
  return results;
}

/// Throws if a rule of `op` cannot serve this call of its twin.
void check_differentiable(const Op& op, Arguments twin_args) {
  const Arguments args = twin_args.first(op.schema().arguments.size());
  if (twin_args.size() == args.size() || !autograd::declares_derivative(op)) {
    return;
  }
  const std::vector<Use> uses = uses_in(op, args);
  std::vector<autograd::WrittenPlace> written;
  std::vector<size_t> arguments;
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(args.subspan(i, 1), [&](const Tensor&) { arguments.push_back(i); });
  }
  for (const auto& [first, places] : places_in(uses, twin_args.back().as<Shape>())) {
    written.clear();
    for (const Place& place : places) {
      if (uses[place.position].is_written) {
        written.push_back({arguments[place.position], place.spec});
      }
    }
    autograd::check_places_apart(op, written);
  }
}

Op twin_of(const Op& op, TwinKind kind) {
  struct Twin {
    Op op;
    TwinRules rules = {};
  };
  struct Twins {
    Mutex mutex;
    std::array<Library, 2> libraries{
        Library(std::string(twin_namespaces[0]), Library::Kind::fragment),
        Library(std::string(twin_namespaces[1]), Library::Kind::fragment)};
    std::map<std::pair<const OpRecord*, TwinKind>, Twin> made;
  };
  static Twins& twins = *new Twins;  // Never destroyed: graphs hold these operators.

  const std::scoped_lock lock(twins.mutex);
  const std::pair key(&op.record(), kind);
  auto found = twins.made.find(key);
  if (found == twins.made.end()) {
    const auto kernel = [op](const Op& /*twin*/, Arguments args) {
      return call_on_copies(op, args);
    };
    const Op made = twins.libraries.at(static_cast<size_t>(kind))
                        .define(twin_schema(op.schema(), kind))
                        .default_kernel(kernel)
                        .kernel(Key::fake, kernel);
    found = twins.made.emplace(key, Twin{made}).first;
  }
  Twin& twin = found->second;
  twin.rules.refresh(twin.op, op, [op](Arguments args) { check_differentiable(op, args); });
  return twin.op;
}

}  // namespace

bool writes_functional_result(const Op& op, Arguments args, const MemoryOf& memory_of) {
  if (builtin_kernel(op) == nullptr) {
    return shared_memory(uses_in(op, args), memory_of).empty();
  }
  // A built-in operator refuses an expanded tensor, or gives its repeats one value.
  const auto& written = args[std::countr_zero(op.record().written)].as<Tensor>();
  return written.impl().is_contiguous || !overlaps_itself(unexpanded(written.spec()));
}

Values call_twin(const Op& op, Arguments args, Values values, const MemoryOf& memory_of) {
  Shape placement = placement_of(uses_in(op, args), memory_of);
  if (placement.empty()) {
    return twin_of(op, TwinKind::plain).call(values);
  }
  values.emplace_back(std::move(placement));
  return twin_of(op, TwinKind::aliased).call(values);
}

std::optional<Op> find_twin(std::string_view full_name) {
  const auto* const space =
      std::ranges::find(twin_namespaces, full_name.substr(0, full_name.find("::")));
  if (space == twin_namespaces.end()) {
    return std::nullopt;
  }
  const auto kind = static_cast<TwinKind>(space - twin_namespaces.begin());
  const size_t dot = std::min(full_name.find('.'), full_name.size());
  const auto trimmed = [](std::string_view overload) {
    return overload.substr(0, overload.find_last_not_of('_') + 1);
  };
  const std::string_view overload = trimmed(full_name.substr(std::min(dot + 1, full_name.size())));
  std::vector<Op> originals = all_ops();
  std::erase_if(originals, [&](const Op& op) {
    return op.record().written == 0 || trimmed(op.schema().overload) != overload ||
           twin_name(op.schema(), kind) != full_name.substr(0, dot);
  });
  if (originals.size() > 1) {
    throw DispatchError("'{}' may stand for {} or for {}; define only the one that is meant",
                        full_name, originals[0], originals[1]);
  }
  return originals.empty() ? std::nullopt : std::optional(twin_of(originals[0], kind));
}

}  // namespace strata::detail
