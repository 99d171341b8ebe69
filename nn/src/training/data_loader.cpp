#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/random.h>
#include <strata/nn/data_loader.h>

#include "arguments.h"
#include "training/loader/feed.h"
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

std::shared_ptr<AnyDataLoader::Data> data_in_memory(AnyDataLoader::Flat whole) {
  auto data = std::make_shared<AnyDataLoader::Data>();
  data->examples = count_examples(whole.leaves);
  data->whole = std::move(whole);
  return data;
}

std::shared_ptr<AnyDataLoader::Data> data_in_source(
    int64_t count, std::function<AnyDataLoader::Flat(int64_t)> example) {
  auto data = std::make_shared<AnyDataLoader::Data>();
  data->examples = Checks{"DataLoader"}.size("count", count);
  data->example = std::move(example);
  return data;
}

uint64_t draw_seed() {
  const CleanStateScope unseen;
  return static_cast<uint64_t>(randint(INT64_MAX, {}).item<int64_t>());
}

}  // namespace

AnyDataLoader::AnyDataLoader(Flat data, const DataLoaderOptions& options)
    : AnyDataLoader(data_in_memory(std::move(data)), options) {}

AnyDataLoader::AnyDataLoader(int64_t count, std::function<Flat(int64_t)> example,
                             const DataLoaderOptions& options)
    : AnyDataLoader(data_in_source(count, std::move(example)), options) {}

AnyDataLoader::AnyDataLoader(std::shared_ptr<Data> data, const DataLoaderOptions& options)
    : data_(std::move(data)), options_(options) {
  const Checks checks{"DataLoader"};
  checks.size("batch_size", options.batch_size, 1);
  checks.size("prefetch", options.prefetch);
  checks.size("world_size", options.world_size, 1);
  checks.require(options.rank >= 0 && options.rank < options.world_size, "rank", options.rank,
                 fmt::format("be from 0 to {}, as 'world_size' is {}", options.world_size - 1,
                             options.world_size));
  if (size() == 0) {
    throw ValueError(
        "DataLoader: {} examples make no batch of {}{}", data_->examples, options.batch_size,
        options.world_size > 1 ? fmt::format(" for each of {} ranks", options.world_size) : "");
  }
  if (!options.seed) {
    const bool draws = options.world_size == 1 && (options.shuffle || data_->example);
    options_.seed = draws ? draw_seed() : 0;
  }
}

int64_t AnyDataLoader::size() const { return batches_per_epoch(data_->examples, options_); }

AnyDataLoader::Flat AnyDataLoader::take(int64_t index) {
  detail::Assumptions::refuse("takes a batch from a DataLoader");
  if (index >= size()) {
    throw IndexError("DataLoader: there is no batch {}; an epoch has {}", index, size());
  }
  if (!own_.feed) {
    own_.feed = std::make_shared<Feed>(BatchMaker(data_, options_), options_.prefetch);
  }
  Flat batch = own_.feed->take({epoch_, index});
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
  return false;
}

TensorMap AnyDataLoader::state_dict() const {
  TensorMap state{{"examples", saved_number(data_->examples)},
                  {"batch_size", saved_number(options_.batch_size)},
                  {"shuffle", saved_number(options_.shuffle)},
                  {"drop_last", saved_number(options_.drop_last)},
                  {"seed", saved_number(static_cast<int64_t>(*options_.seed))},
                  {"epoch", saved_number(epoch_)},
                  {"position", saved_number(position_)}};
  if (options_.world_size > 1) {
    state["world_size"] = saved_number(options_.world_size);
  }
  return state;
}

void AnyDataLoader::load_state_dict(const TensorMap& state) {
  StateReader reader(state);
  reader.match("examples", data_->examples);
  reader.match("batch_size", options_.batch_size);
  reader.match("shuffle", options_.shuffle);
  reader.match("drop_last", options_.drop_last);
  if (options_.world_size > 1 || state.contains("world_size")) {
    reader.match("world_size", options_.world_size);
  }
  int64_t seed = 0;
  int64_t epoch = 0;
  int64_t position = 0;
  reader.read("seed", seed);
  reader.read_count("epoch", epoch);
  reader.read_count("position", position, size());
  reader.finish("DataLoader");
  own_.feed.reset();
  options_.seed = static_cast<uint64_t>(seed);
  epoch_ = epoch;
  position_ = position;
}

}  // namespace strata::nn
