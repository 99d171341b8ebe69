#include "training/loader/batches.h"

#include <strata/core/fork_generators.h>
#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/value.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <mutex>

namespace strata::nn {
namespace {

using FlatExamples = AnyDataLoader::Flat;

int64_t count_parts(int64_t whole, int64_t part, bool drops_last) {
  return (whole / part) + (!drops_last && whole % part != 0 ? 1 : 0);
}

int64_t examples_of_rank(int64_t examples, const DataLoaderOptions& options) {
  return count_parts(examples, options.world_size, options.drop_last);
}

Tensor shuffled_order(int64_t examples, uint64_t seed, int64_t epoch) {
  const CleanStateScope unseen;  // The result outlives the caller's modes.
  // Each epoch has its own stretch of the seed's stream.
  const Generator generator(0);
  generator.set_state({seed, static_cast<uint64_t>(epoch) << 36});
  return randperm(examples, {}, generator);
}

/// Step `number` of SplitMix64 from `seed`.
uint64_t derived_seed(uint64_t seed, int64_t number) {
  uint64_t bits = seed + ((static_cast<uint64_t>(number) + 1) * 0x9E3779B97F4A7C15U);
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

bool has_constant_leaf(const TreeStructure& structure) {
  return structure.kind == TreeStructure::Kind::constant ||
         std::ranges::any_of(structure.children, has_constant_leaf);
}

/// A batch of `count` examples like `first`, whose elements have yet to be written.
FlatExamples batch_like(FlatExamples first, int64_t index, int64_t count) {
  if (first.leaves.empty() || has_constant_leaf(first.structure)) {
    throw TypeError(
        "DataLoader: example {} is {}, but only tensors can be stacked; give a number as "
        "tensor(number)",
        index, first.structure);
  }
  for (Tensor& leaf : first.leaves) {
    Shape shape = leaf.sym_sizes();
    shape.insert(shape.begin(), count);
    strata::detail::replace_leaf(leaf, Tensor::allocate({shape, leaf.dtype()}, leaf.device()));
  }
  return first;
}

void check_stackable(const FlatExamples& batch, int64_t first, const FlatExamples& example,
                     int64_t index) {
  if (example.structure != batch.structure) {
    throw ValueError("DataLoader: example {} is {}, but example {} of the same batch is {}", index,
                     example.structure, first, batch.structure);
  }
  for (size_t i = 0; i < batch.leaves.size(); ++i) {
    const Tensor& given = example.leaves[i];
    const Tensor& all = batch.leaves[i];
    if (given.dtype() != all.dtype() ||
        !std::ranges::equal(given.sizes(), std::span(all.sym_sizes()).subspan(1), {}, {},
                            &SymInt::word)) {
      throw ShapeError(
          "DataLoader: tensor {} of example {} is {}, but that of example {} in the same batch is "
          "{}; pad, crop or convert them in the source",
          i, index, Value(given), first, Value(all.select(0, 0)));
    }
  }
}

}  // namespace

int64_t batches_per_epoch(int64_t examples, const DataLoaderOptions& options) {
  return count_parts(examples_of_rank(examples, options), options.batch_size, options.drop_last);
}

BatchPlace BatchMaker::after(BatchPlace place) const {
  return place.index + 1 < batches_per_epoch(data_->examples, options_)
             ? BatchPlace{place.epoch, place.index + 1}
             : BatchPlace{place.epoch + 1, 0};
}

std::vector<int64_t> BatchMaker::examples_at(BatchPlace place) {
  const int64_t examples = data_->examples;
  if (options_.shuffle && ordered_epoch_ != place.epoch) {
    strata::detail::replace_leaf(order_, shuffled_order(examples, *options_.seed, place.epoch));
    ordered_epoch_ = place.epoch;
  }
  const int64_t first = place.index * options_.batch_size;
  std::vector<int64_t> indices(
      std::min(options_.batch_size, examples_of_rank(examples, options_) - first));
  for (int64_t own = first; int64_t& index : indices) {
    const int64_t turn = ((own++ * options_.world_size) + options_.rank) % examples;
    index = options_.shuffle ? order_.borrowed_data<int64_t>()[turn] : turn;
  }
  return indices;
}

FlatExamples BatchMaker::stack_examples(std::span<const int64_t> indices, int64_t epoch,
                                        const std::atomic<bool>& is_unwanted) const {
  const CleanStateScope as_on_any_thread;
  const std::vector<Generator> generators = default_generators();
  const ForkGenerators private_draws(generators);
  const std::scoped_lock lock(data_->mutex);
  FlatExamples batch;
  for (size_t row = 0; row < indices.size() && !is_unwanted; ++row) {
    const uint64_t seed = derived_seed(derived_seed(*options_.seed, epoch), indices[row]);
    for (int64_t number = 0; const Generator& generator : generators) {
      generator.set_state({.seed = derived_seed(seed, number++)});
    }
    const FlatExamples example = data_->example(indices[row]);
    if (row == 0) {
      batch = batch_like(example, indices[0], std::ssize(indices));
    }
    check_stackable(batch, indices[0], example, indices[row]);
    // At once, since a source may read each example into the same tensor.
    for (size_t i = 0; i < batch.leaves.size(); ++i) {
      batch.leaves[i].select(0, static_cast<int64_t>(row)).copy_(example.leaves[i]);
    }
  }
  return batch;
}

FlatExamples BatchMaker::make(BatchPlace place, const std::atomic<bool>& is_unwanted) {
  const std::vector<int64_t> indices = examples_at(place);
  if (data_->example) {
    return stack_examples(indices, place.epoch, is_unwanted);
  }
  const Tensor rows = Tensor::allocate({{std::ssize(indices)}, DType::int64});
  std::ranges::copy(indices, rows.borrowed_data<int64_t>());
  FlatExamples batch{{}, {}, data_->whole.skeleton};
  for (const Tensor& tensor : data_->whole.leaves) {
    batch.leaves.push_back(index_select(tensor, 0, rows.to(tensor.device())));
  }
  return batch;
}

}  // namespace strata::nn
