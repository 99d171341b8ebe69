#include "given_weights.h"

#include <strata/graph/detail/aliases.h>
#include <strata/kernels/factories.h>

#include <algorithm>

#include "json.h"
#include "paths.h"
#include "weight_names.h"

namespace strata::pt2 {
namespace {

/// One path in a program's state or constants.
struct WeightSlot {
  Tensor* tensor;
  bool is_state;
  bool lacks_data;
  /// Null for the second path of a tied tensor, in a file of Strata's.
  const Node* input = nullptr;
  bool is_parameter = false;
  bool is_read = false;
  bool is_written = false;
  /// Its name among the weights. Empty if it has none.
  std::string source = {};
};

using WeightSlots = std::map<std::string, WeightSlot>;
using SlotGroup = std::vector<WeightSlots::value_type*>;

/// Equal for two parameters that could be one.
std::string likeness_of(const std::string& path, const WeightSlot& slot) {
  return fmt::format("{} {}", detail::last_name_of(path), slot.tensor->spec());
}

/// `given` itself, or a view of it, unless the graph needs another dtype or layout.
Tensor fitted_to(const Tensor& place, const Tensor& given) {
  if (!given.defined() || !given.has_data() || !given.device().is_cpu()) {
    throw IoError("it must be a tensor with data on the CPU");
  }
  const TensorSpec& spec = place.spec();
  const bool converts = is_floating(given.dtype()) && is_floating(spec.dtype);
  if (!identical(given.spec().shape, spec.shape) || (given.dtype() != spec.dtype && !converts)) {
    throw IoError("it is {}{}, but the program was exported with {}{}", given.dtype(),
                  given.spec().shape, spec.dtype, spec.shape);
  }
  const bool has_layout = !spec.is_dense() || identical(given.spec().strides, spec.strides) ||
                          (given.is_contiguous() && spec.is_contiguous());
  if (given.dtype() != spec.dtype || !has_layout) {
    const TensorSpec wanted = spec.like(spec.dtype);
    const Tensor copy = empty_strided(wanted.shape, wanted.strides, wanted.dtype);
    copy.copy_(given.detach());
    return copy.requires_grad_(place.requires_grad());
  }
  return given.is_leaf() && given.requires_grad() == place.requires_grad()
             ? given
             : given.detach().requires_grad_(place.requires_grad());
}

class WeightGiver {
 public:
  WeightGiver(ExportedProgram& program, TensorMap& weights,
              const std::function<bool(const Tensor&)>& lacks_data)
      : weights_(weights) {
    for (TensorMap* const tensors : {&program.state, &program.constants}) {
      for (auto& [path, tensor] : *tensors) {
        slots_.emplace(path, WeightSlot{&tensor, tensors == &program.state, lacks_data(tensor)});
      }
    }
    note_uses(program);
    find_sources();
    find_ties();
  }

  std::set<std::string> give(bool allows_unused) && {
    std::map<const void*, SlotGroup> groups;
    std::map<const void*, std::set<const void*>> views;
    std::set<const void*> written;
    for (auto& named : slots_) {
      const Tensor& tensor = *named.second.tensor;
      groups[tensor.impl_or_null()].push_back(&named);
      views[tensor.storage().impl()].insert(tensor.impl_or_null());
      if (named.second.is_written) {
        written.insert(tensor.storage().impl());
      }
    }
    const std::set<std::string> unread = check_names(groups, allows_unused);
    for (const auto& [path, slot] : slots_) {
      if (const void* const memory = slot.tensor->storage().impl();
          !slot.source.empty() && views[memory].size() > 1 && written.contains(memory)) {
        throw IoError(
            "{} shares memory with another tensor, and the program writes to it; leave it out of "
            "the weights",
            in_quotes(path));
      }
    }
    for (const auto& [path, slot] :
         slots_) {  // By name, so that the same error always comes first.
      if (!slot.source.empty() && weights_.contains(slot.source)) {
        fill(groups.at(slot.tensor->impl_or_null()), slot);
      }
    }
    weights_.clear();
    return unread;
  }

 private:
  void note_uses(const ExportedProgram& program) {
    const detail::Aliases aliases(program.graph, detail::Aliases::Unknown::does_not_alias);
    for (size_t i = 0; i < program.signature.inputs.size(); ++i) {
      if (const InputSpec& input = program.signature.inputs[i];
          input.kind != InputSpec::Kind::user) {
        WeightSlot& slot = slots_.at(input.path);
        slot.input = program.graph.inputs()[i];
        slot.is_parameter = input.kind == InputSpec::Kind::parameter;
        slot.is_read = !slot.input->users().empty();
        slot.is_written = aliases.use_of(*slot.input).is_written;
      }
    }
    for (const OutputSpec& output : program.signature.outputs) {
      if (output.is_mutation() || output.is_gradient()) {
        const InputSpec& target = program.signature.inputs[program.signature.target_of(output)];
        if (target.kind != InputSpec::Kind::user) {
          slots_.at(target.path).is_read = true;
          slots_.at(target.path).is_written |= output.is_mutation();
        }
      }
    }
  }

  void find_sources() {
    std::vector<std::string> paths;
    std::vector<std::string> state;
    std::vector<std::string> lacking;
    for (const auto& [path, slot] : slots_) {
      paths.push_back(path);
      if (slot.is_state) {
        (slot.lacks_data ? lacking : state).push_back(path);
      }
    }
    for (auto& [path, name] : match_names(paths, lacking.empty() ? state : lacking, weights_)) {
      slots_.at(path).source = std::move(name);
    }
  }

  /// Tensors without data have no memory to share, so the file does not say which are tied. But its
  /// graph reads only one path of a tied parameter, even in the modules that hold the others.
  void find_ties() {
    std::map<std::string, SlotGroup> unread;
    for (auto& named : slots_) {
      if (const auto& [path, slot] = named; slot.is_parameter && slot.lacks_data && !slot.is_read) {
        unread[likeness_of(path, slot)].push_back(&named);
      }
    }
    std::vector<std::pair<WeightSlots::value_type*, bool>> unsourced;
    for (auto& named : slots_) {
      const auto& [path, slot] = named;
      if (!slot.is_parameter || !slot.lacks_data || !slot.is_read) {
        continue;
      }
      bool is_tied = false;
      bool has_source = !slot.source.empty();
      SlotGroup& alike = unread[likeness_of(path, slot)];
      for (const Node* const user : slot.input->users()) {
        const auto twin = user->modules.empty() ? slots_.end() : beside(user->modules.back(), path);
        if (twin != slots_.end() && std::erase(alike, &*twin) != 0) {
          *twin->second.tensor = *slot.tensor;
          is_tied = true;
          has_source = has_source || !twin->second.source.empty();
        }
      }
      if (!has_source) {
        unsourced.emplace_back(&named, is_tied);
      }
    }
    // A checkpoint keeps one path of a tie, and that may be in a module that never reads it: one
    // around the reader, or one that only holds it for several others.
    for (const auto& [named, is_tied] : unsourced) {
      SlotGroup& alike = unread[likeness_of(named->first, named->second)];
      SlotGroup holders;
      for (auto* const other : alike) {
        if (!other->second.source.empty() &&
            (is_tied || detail::is_beneath(named->first, detail::parent_of(other->first)))) {
          holders.push_back(other);
        }
      }
      if (holders.size() == 1) {
        *holders[0]->second.tensor = *named->second.tensor;
        std::erase(alike, holders[0]);
      }
    }
  }

  /// The tensor of the module in `frame` whose own name is that of `path`.
  WeightSlots::iterator beside(const ModuleFrame& frame, const std::string& path) {
    return slots_.find(fmt::format("{}{}{}", frame.path, frame.path.empty() ? "" : ".",
                                   detail::last_name_of(path)));
  }

  /// Gives the paths that have no values, and need none.
  [[nodiscard]] std::set<std::string> check_names(const std::map<const void*, SlotGroup>& groups,
                                                  bool allows_unused) const {
    std::set<std::string> unread;
    std::vector<std::string> missing_state;
    std::vector<std::string> missing_constants;
    std::set<std::string_view> sources;
    for (const auto& [path, slot] : slots_) {
      sources.insert(slot.source);
      if (!slot.lacks_data ||
          std::ranges::any_of(groups.at(slot.tensor->impl_or_null()),
                              [](const auto* named) { return !named->second.source.empty(); })) {
        continue;
      }
      if (slot.is_read) {
        (slot.is_state ? missing_state : missing_constants).push_back(path);
      } else {
        unread.insert(path);
      }
    }
    std::vector<std::string> unused;
    for (const auto& [name, tensor] : weights_) {
      if (name.empty() || !sources.contains(name)) {
        unused.push_back(name);
      }
    }
    if (!missing_state.empty() && weights_.empty()) {
      throw IoError(
          "it was exported on the meta device or with fake tensors, and has no data for {}; give "
          "it "
          "a checkpoint, as {{.weights = load_tensors(path)}} or the command's --checkpoint",
          some_of(missing_state, 2));
    }
    if (!missing_state.empty()) {
      throw IoError(
          "the weights lack {}{}; add each under that name, even one that is tied to another",
          some_of(missing_state),
          unused.empty() ? "" : fmt::format(", and it has no place for {}", some_of(unused)));
    }
    if (!missing_constants.empty()) {
      throw IoError(
          "it has no data for {}. A checkpoint holds no constants or non-persistent buffers; add "
          "them to the weights, or export on the CPU and move only the parameters in the "
          "program's state_dict to the meta device",
          some_of(missing_constants));
    }
    if (!unused.empty() && unused.size() == weights_.size()) {
      throw IoError("it has a place for none of the weights, such as {}", some_of(unused, 2));
    }
    if (!unused.empty() && !allows_unused) {
      throw IoError(
          "it has no place for the weights {}; leave them out, or pass them over with "
          "{{.allows_unused_weights = true}} or the command's --allow-unused",
          some_of(unused));
    }
    return unread;
  }

  /// A checkpoint may tie what the program keeps apart, and training one must not change the other.
  /// But a tensor that the graph never reads is only another name.
  Tensor untied(const Tensor& tensor, const SlotGroup& group) {
    const bool is_read =
        std::ranges::any_of(group, [](const auto* named) { return named->second.is_read; });
    const auto [place, is_new] = taken_.try_emplace(
        fmt::format("{} {}", static_cast<const void*>(tensor.borrowed_raw_data()), tensor.spec()),
        tensor, is_read);
    auto& [earlier, is_earlier_read] = place->second;
    if (is_new) {
      return tensor;
    }
    if ((is_read && is_earlier_read) || earlier.requires_grad() != tensor.requires_grad()) {
      return tensor.detach().clone().requires_grad_(tensor.requires_grad());
    }
    is_earlier_read = is_earlier_read || is_read;
    return earlier;
  }

  /// Gives the weight of `first` to all paths of one tensor. It lets go of the weights as it takes
  /// them, so that a conversion holds only one of them twice.
  void fill(const SlotGroup& group, const WeightSlot& first) {
    const Tensor place = *first.tensor;
    const auto take = [&](const std::string& name) {
      return concerning("the weight", name,
                        [&] { return fitted_to(place, weights_.extract(name).mapped()); });
    };
    const Tensor tensor = untied(take(first.source), group);
    for (const auto* const named : group) {
      const WeightSlot& slot = named->second;
      if (&slot != &first && !slot.source.empty()) {
        const Tensor other = take(slot.source);
        const bool is_same_view =
            other.shares_storage(tensor) && identical(other.spec(), tensor.spec());
        if (!is_same_view && !other.equal(tensor)) {
          throw IoError(
              "the weights {} and {} differ, but the program ties them; export a model that does "
              "not, or leave one out",
              in_quotes(first.source), in_quotes(slot.source));
        }
      }
      *slot.tensor = tensor;
    }
  }

  TensorMap& weights_;
  WeightSlots slots_;
  /// By their memory, with whether the graph reads them.
  std::map<std::string, std::pair<Tensor, bool>> taken_;
};

}  // namespace

std::set<std::string> give_weights(ExportedProgram& program, ProgramOptions& options,
                                   const std::function<bool(const Tensor&)>& lacks_data) {
  return WeightGiver(program, options.weights, lacks_data).give(options.allows_unused_weights);
}

}  // namespace strata::pt2
