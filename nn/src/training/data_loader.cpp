#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/random.h>
#include <strata/nn/data_loader.h>

#include "arguments.h"
#include "training/saved_state.h"

namespace strata::nn {
namespace {

int64_t count_examples(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) {
    throw ValueError("DataLoader: argument 'data' holds no tensor");
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].dim() == 0) {
      throw ShapeError("DataLoader: tensor {} has no dimension to count examples along", i);
    }
    if (tensors[i].size(0) != tensors[0].size(0)) {
      throw ShapeError(
          "DataLoader: tensor {} has shape {}, but tensor 0 has shape {}; their first sizes count "
          "the examples, and must be equal",
          i, tensors[i].sym_sizes(), tensors[0].sym_sizes());
    }
  }
  return tensors[0].size(0);
}

uint64_t draw_seed() {
  const CleanStateScope unseen;
  return static_cast<uint64_t>(randint(INT64_MAX, {}).item<int64_t>());
}

Tensor order_of_epoch(int64_t examples, const DataLoaderOptions& options, int64_t epoch) {
  const CleanStateScope unseen;  // The result outlives the caller's modes.
  if (!options.shuffle) {
    return arange(examples);
  }
  // Each epoch has its own stretch of the seed's stream.
  const Generator generator(0);
  generator.set_state({*options.seed, static_cast<uint64_t>(epoch) << 36});
  return randperm(examples, {}, generator);
}

}  // namespace

AnyDataLoader::AnyDataLoader(std::vector<Tensor> tensors, const DataLoaderOptions& options)
    : tensors_(std::move(tensors)), options_(options), examples_(count_examples(tensors_)) {
  Checks{"DataLoader"}.size("batch_size", options.batch_size, 1);
  if (size() == 0) {
    throw ValueError("DataLoader: {} examples make no batch of {}", examples_, options.batch_size);
  }
  if (!options.seed) {
    options_.seed = options.shuffle ? draw_seed() : 0;
  }
}

int64_t AnyDataLoader::size() const {
  const bool has_short_batch = !options_.drop_last && examples_ % options_.batch_size != 0;
  return (examples_ / options_.batch_size) + (has_short_batch ? 1 : 0);
}

std::vector<Tensor> AnyDataLoader::take(int64_t index) {
  detail::Assumptions::refuse("takes a batch from a DataLoader");
  if (index >= size()) {
    throw IndexError("DataLoader: there is no batch {}; an epoch has {}", index, size());
  }
  if (!order_.defined()) {
    order_ = order_of_epoch(examples_, options_, epoch_);
  }
  const int64_t first = index * options_.batch_size;
  const Tensor indices = order_.narrow(0, first, std::min(options_.batch_size, examples_ - first));
  std::vector<Tensor> batch;
  batch.reserve(tensors_.size());
  for (const Tensor& tensor : tensors_) {
    batch.push_back(index_select(tensor, 0, indices.to(tensor.device())));
  }
  position_ = index + 1;
  return batch;
}

bool AnyDataLoader::seek(int64_t index) {
  detail::Assumptions::refuse("takes a batch from a DataLoader");
  if (index < size()) {
    position_ = index;
    return true;
  }
  ++epoch_;
  position_ = 0;
  order_ = {};
  return false;
}

TensorMap AnyDataLoader::state_dict() const {
  return {{"examples", saved_number(examples_)},
          {"batch_size", saved_number(options_.batch_size)},
          {"shuffle", saved_number(options_.shuffle)},
          {"drop_last", saved_number(options_.drop_last)},
          {"seed", saved_number(static_cast<int64_t>(*options_.seed))},
          {"epoch", saved_number(epoch_)},
          {"position", saved_number(position_)}};
}

void AnyDataLoader::load_state_dict(const TensorMap& state) {
  StateReader reader(state);
  reader.match("examples", examples_);
  reader.match("batch_size", options_.batch_size);
  reader.match("shuffle", options_.shuffle);
  reader.match("drop_last", options_.drop_last);
  int64_t seed = 0;
  int64_t epoch = 0;
  int64_t position = 0;
  reader.read("seed", seed);
  reader.read_count("epoch", epoch);
  reader.read_count("position", position, size());
  reader.finish("DataLoader");
  options_.seed = static_cast<uint64_t>(seed);
  epoch_ = epoch;
  position_ = position;
  order_ = {};
}

}  // namespace strata::nn
