#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/host_copy.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/key_scope.h>
#include <strata/export/instance.h>
#include <strata/graph/detail/edit_count.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>

#include <unordered_map>

#include "state/written_state.h"
#include "state/zero_pages.h"

namespace strata {
namespace {

/// An instance's state outlives the caller's modes, and has no history.
class PlainStateScope {
 public:
  /// `what` completes "the function ...", for a trace, which would not see it.
  explicit PlainStateScope(std::string_view what) {
    detail::Assumptions::refuse(what);
    detail::EffectRecorder::refuse(what, "do that outside");
    clean_.emplace();
    no_grad_.emplace();
  }

 private:
  std::optional<CleanStateScope> clean_;
  std::optional<NoGradScope> no_grad_;
};

/// Storages are copied whole, which keeps the offsets and the overlaps of views of any dtype.
Tensor bytes_of_storage(const Storage& storage) {
  return {TensorSpec({storage.bytes()}, DType::uint8), storage};
}

}  // namespace

struct ProgramInstance::Body {
  /// One storage that the program writes to.
  struct Memory {
    Tensor bytes;
    /// Undefined for zeros. It is never written, so clones share it.
    Tensor initial;
  };

  /// A tensor in such a storage, with the geometry that it starts with.
  struct View {
    Tensor tensor;
    TensorSpec spec;
    size_t memory;
  };

  /// Takes from `source` all that a run needs, with copies of the `written` storages.
  Body(const ExportedProgram& source, const detail::StorageSet& written) {
    program.graph = source.graph;
    program.signature = source.signature;
    const CallSignature& root = source.modules[0].calls[0];
    program.modules = {{.path = "", .calls = {{root.inputs, root.outputs}}}};
    program.state = source.state;
    program.constants = source.constants;
    program.converted_to = source.converted_to;

    // Each tensor gets one new handle. That keeps ties, and leaves `source.to(...)` without effect.
    std::unordered_map<const void*, Tensor> handles;
    std::unordered_map<const void*, size_t> positions;
    const auto handle_for = [&](const Tensor& tensor) {
      if (!written.contains(tensor.storage().impl())) {
        return tensor.shallow_copy();
      }
      const auto [place, is_new] = positions.try_emplace(tensor.storage().impl(), memories.size());
      if (is_new) {
        memories.push_back({bytes_of_storage(tensor.storage()).clone(), {}});
        detail::release_zero_pages(memories.back().bytes.storage());
      }
      const Tensor own(tensor.spec(), memories[place->second].bytes.storage());
      return views.emplace_back(View{own, own.spec(), place->second}).tensor;
    };
    auto all = std::tie(program.state, program.constants);
    for_each_leaf(all, [&](Tensor& tensor) {
      auto found = handles.find(tensor.impl_or_null());
      if (found == handles.end()) {
        found = handles.emplace(tensor.impl_or_null(), handle_for(tensor)).first;
      }
      detail::replace_leaf(tensor, found->second);
    });
  }

  [[nodiscard]] detail::StorageSet own_storages() const {
    detail::StorageSet storages;
    for (const View& view : views) {
      storages.insert(view.tensor.storage().impl());
    }
    return storages;
  }

  ExportedProgram program;
  std::vector<Memory> memories;
  std::vector<View> views;
  /// Which tensors are written is known only for the graph as it was.
  uint64_t edits = 0;
};

ProgramInstance::ProgramInstance(const ExportedProgram& program) {
  const PlainStateScope plain("makes a program instance");
  program.verify();
  body_ = std::make_unique<Body>(program, detail::written_storages(program));
  body_->edits = detail::edit_count(program.graph);
  for (Body::Memory& memory : body_->memories) {
    const Tensor on_host = detail::readable_on_host(memory.bytes);
    memory.initial =
        detail::has_only_zero_bytes(on_host.storage()) ? Tensor() : memory.bytes.clone();
  }
}

ProgramInstance::ProgramInstance(std::unique_ptr<Body> body) : body_(std::move(body)) {}
ProgramInstance::ProgramInstance(ProgramInstance&&) noexcept = default;
ProgramInstance& ProgramInstance::operator=(ProgramInstance&&) noexcept = default;
ProgramInstance::~ProgramInstance() = default;

ProgramInstance ProgramInstance::clone() const {
  const PlainStateScope plain("clones a program instance");
  auto copy = std::make_unique<Body>(body_->program, body_->own_storages());
  copy->edits = body_->edits;
  for (size_t i = 0; i < copy->views.size(); ++i) {
    Body::View& view = copy->views[i];
    view.spec = body_->views.at(i).spec;
    copy->memories[view.memory].initial = body_->memories[body_->views[i].memory].initial;
  }
  return ProgramInstance(std::move(copy));
}

ValueTree ProgramInstance::call(const ValueTree& inputs) {
  if (detail::edit_count(body_->program.graph) != body_->edits) {
    throw ExportError(
        "the program has been edited since this instance was made, as by train(), eval() or a "
        "rewrite; make instances after the last edit");
  }
  const NoGradScope no_grad;
  return body_->program.call(inputs);
}

void ProgramInstance::reset() {
  const PlainStateScope plain("resets a program instance");
  for (const auto& [bytes, initial] : body_->memories) {
    initial.defined() ? bytes.narrow(0, 0, initial.numel()).copy_(initial) : bytes.zero_();
    detail::release_zero_pages(bytes.storage());
  }
  for (const auto& [tensor, spec, memory] : body_->views) {  // A call may have transposed one.
    tensor.rebind(spec, body_->memories[memory].bytes.storage());
  }
}

TensorMap ProgramInstance::state() const {
  const detail::StorageSet storages = body_->own_storages();
  TensorMap own;
  for (const TensorMap* const tensors : {&body_->program.state, &body_->program.constants}) {
    for (const auto& [path, tensor] : *tensors) {
      if (tensor.defined() && storages.contains(tensor.storage().impl())) {
        own[path] = tensor;
      }
    }
  }
  return own;
}

}  // namespace strata
