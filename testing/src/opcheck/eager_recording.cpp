#include <strata/autograd/autograd.h>
#include <strata/kernels/factories.h>

#include <algorithm>

#include "reference.h"

// A sample that comes with no recording is held to one of its own eager call.
namespace strata::opchecking {
namespace {

RecordedTensor contents_of(const Tensor& tensor, bool has_values) {
  RecordedTensor contents;
  contents.dtype = tensor.dtype();
  contents.shape = tensor.sizes();
  contents.values = has_values ? on_host(tensor) : Tensor();
  return contents;
}

/// Only a view's strides and offset are kept: those of a new tensor may follow the mode's.
RecordedResult recorded_result(const Op& op, const Value& result, Arguments args) {
  if (!result.is_tensor()) {
    return result.is_number() ? RecordedResult(result.as<Scalar>()) : RecordedResult();
  }
  const auto& tensor = result.as<Tensor>();
  RecordedTensor recorded = contents_of(tensor, !op.has_tag(Tag::uninitialized));
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(args.subspan(i, 1), [&](const Tensor& argument) {
      if (tensor.shares_storage(argument)) {
        recorded.alias_of = i;
        recorded.strides = tensor.strides();
        recorded.offset = tensor.storage_offset();
      }
    });
  }
  return recorded;
}

/// The place of each of `tensors_of(args)`.
std::vector<RecordedForArgument> places_of(Arguments args) {
  std::vector<RecordedForArgument> places;
  for (size_t i = 0; i < args.size(); ++i) {
    for (size_t item = 0; item < args[i].tensors().size(); ++item) {
      if (args[i].tensors()[item].defined()) {
        places.push_back({.argument = i, .item = item, .tensor = {}});
      }
    }
  }
  return places;
}

std::optional<RecordedGradients> record_gradients(const Trial& trial) {
  RecordedGradients recorded{.cotangents = {},
                             .inputs = chosen(places_of(trial.args), trial.varies)};
  const auto [args, leaves] = with_leaves_at(trial, recorded.inputs);
  Tensors outputs;
  {
    const ForkGenerators draws = trial.same_draws();
    for (const Value& result : flatten_lists(trial.op.call(args))) {
      const bool has_gradient = result.is_tensor() && result.as<Tensor>().requires_grad();
      outputs.push_back(has_gradient ? result.as<Tensor>() : Tensor());
    }
  }
  recorded.cotangents = random_like(outputs, 4);
  if (tree_leaves(outputs).empty()) {
    return std::nullopt;
  }
  const Tensors found = gradients(tree_leaves(outputs), leaves, tree_leaves(recorded.cotangents));
  for (size_t i = 0; i < found.size(); ++i) {
    recorded.inputs[i].tensor =
        contents_of(found[i].defined() ? found[i] : zeros_like(leaves[i]), true);
  }
  return recorded;
}

RecordedCall record_eagerly(const Trial& trial) {
  const Values args = trial.copies();
  const WriteLog writes(trial, args);
  RecordedCall call;
  {
    const ForkGenerators draws = trial.same_draws();
    for (const Value& result : flatten_lists(trial.op.call(args))) {
      call.results.push_back(recorded_result(trial.op, result, args));
    }
  }
  call.after = chosen(places_of(args), writes.written());
  for (RecordedForArgument& place : call.after) {
    place.tensor = contents_of(tensor_at(args, place), !trial.op.has_tag(Tag::uninitialized));
  }
  if (trial.wants_gradients() && trial.is_exhaustive && trial.variant.empty()) {
    try {
      call.gradients = record_gradients(trial);
    } catch (const std::exception&) {
      call.gradients.reset();  // That is for the gradient check to judge.
    }
  }
  return call;
}

}  // namespace

const RecordedCall& Trial::reference() const {
  if (recorded == nullptr && !eager_recording) {
    eager_recording = record_eagerly(*this);
  }
  return recorded != nullptr ? *recorded : *eager_recording;
}

}  // namespace strata::opchecking
