#pragma once

#include <strata/core/tensor_map.h>
#include <strata/core/tree.h>
#include <strata/nn/state_error.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::nn {

struct DataLoaderOptions {
  int64_t batch_size = 1;
  /// Whether each epoch has a new order, which depends only on the seed and the epoch.
  bool shuffle = false;
  /// Whether a last batch that is smaller than the others is left out.
  bool drop_last = false;
  /// Without one, a loader that shuffles draws it from the default generator.
  std::optional<uint64_t> seed = std::nullopt;
};

/// The part of a `DataLoader` that does not depend on its type.
class AnyDataLoader {
 public:
  /// The number of batches in an epoch.
  [[nodiscard]] int64_t size() const;
  /// How many epochs it has finished.
  [[nodiscard]] int64_t epoch() const { return epoch_; }
  /// How many batches of this epoch it has given.
  [[nodiscard]] int64_t position() const { return position_; }

  /// The seed, the epoch and the position.
  [[nodiscard]] TensorMap state_dict() const;
  /// Throws StateError, also if the number of examples or another option than the seed differs.
  void load_state_dict(const TensorMap& state);

 protected:
  AnyDataLoader(std::vector<Tensor> tensors, const DataLoaderOptions& options);

  /// Gives batch `index` of this epoch, and stands after it.
  [[nodiscard]] std::vector<Tensor> take(int64_t index);
  /// Stands before batch `index`. If the epoch has none, it begins the next epoch, and gives false.
  bool seek(int64_t index);

 private:
  std::vector<Tensor> tensors_;
  DataLoaderOptions options_;
  int64_t examples_;
  int64_t epoch_ = 0;
  int64_t position_ = 0;
  /// This epoch's, made on first use.
  Tensor order_;
};

/// Gives batches of a tensor, or of a tree of tensors, whose first dimension counts the examples.
/// Each batch is a copy. A loop runs to the end of the epoch, from where the last one stopped or
/// the loaded state stood.
///
///     nn::DataLoader loader(std::pair(images, labels), {.batch_size = 128, .shuffle = true});
///     while (loader.epoch() < 3) {
///       for (const auto& [x, y] : loader) { ... }
///     }
template <class Tree>
class DataLoader : public AnyDataLoader {
 public:
  class Iterator {
   public:
    using value_type = Tree;
    using difference_type = std::ptrdiff_t;

    Iterator(DataLoader& loader, int64_t index)
        : loader_(&loader), index_(index), has_batch_(loader.seek(index)) {}

    Tree operator*() const { return tree_unflatten(loader_->data_, loader_->take(index_)); }
    Iterator& operator++() { return *this = Iterator(*loader_, index_ + 1); }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !has_batch_; }

   private:
    DataLoader* loader_;
    int64_t index_;
    bool has_batch_;
  };

  /// Throws ShapeError if the tensors' first sizes differ, and ValueError if there is no batch.
  explicit DataLoader(Tree data, const DataLoaderOptions& options = {})
      : AnyDataLoader(tree_leaves(data), options), data_(std::move(data)) {}

  [[nodiscard]] Iterator begin() { return {*this, position()}; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

  /// The next batch, of this epoch or else of the next.
  [[nodiscard]] Tree next() {
    seek(position());
    return *begin();
  }

 private:
  Tree data_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
