#pragma once

#include <strata/core/tensor_map.h>
#include <strata/core/tree.h>
#include <strata/nn/state_error.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::nn {

struct DataLoaderOptions {
  /// Of one rank.
  int64_t batch_size = 1;
  /// Whether each epoch has a new order, which depends only on the seed and the epoch.
  bool shuffle = false;
  /// Whether a last batch that is smaller than the others is left out.
  bool drop_last = false;
  /// For the order, and for what a source draws. A loader that needs one and has none draws it from
  /// the default generator, or with several ranks takes 0, since they must agree.
  std::optional<uint64_t> seed = std::nullopt;
  /// How many batches a thread makes ahead of their use. With 0 there is no thread.
  int64_t prefetch = 0;
  /// The loader gives every `world_size`th example of an epoch, from number `rank` on. So that all
  /// ranks get equally many, the first examples are repeated, or with `drop_last` the last left
  /// out.
  int64_t rank = 0;
  int64_t world_size = 1;
};

/// What has `size()`, and an `operator[]` that gives one example, and is no tree. A vector of
/// examples is a tree, so pass a `std::span` of it.
template <class T>
concept DataSource = strata::detail::tree_kind<T>() == TreeStructure::Kind::constant &&
                     !strata::detail::DynamicTree<T> && requires(T& source, int64_t index) {
                       { source.size() } -> std::convertible_to<int64_t>;
                       source[index];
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

  /// The seed, the epoch and the position. They are the same on all ranks.
  [[nodiscard]] TensorMap state_dict() const;
  /// Throws StateError, also if the number of examples differs, or an option other than `seed`,
  /// `prefetch` and `rank`.
  void load_state_dict(const TensorMap& state);

  // For the layers of Strata itself.

  /// An example or a batch: its tensors, and a tree of the loader's type with that structure.
  struct Flat {
    template <class Tree>
    [[nodiscard]] static Flat of(Tree tree) {
      return {tree_leaves(tree), tree_structure(tree), std::make_shared<Tree>(std::move(tree))};
    }

    std::vector<Tensor> leaves;
    TreeStructure structure;
    std::shared_ptr<const void> skeleton;
  };
  struct Data;
  class Feed;

 protected:
  AnyDataLoader(Flat data, const DataLoaderOptions& options);
  AnyDataLoader(int64_t count, std::function<Flat(int64_t)> example,
                const DataLoaderOptions& options);

  /// Gives batch `index` of this epoch, and stands after it.
  [[nodiscard]] Flat take(int64_t index);
  /// Stands before batch `index`. If the epoch has none, it begins the next epoch, and gives false.
  bool seek(int64_t index);

 private:
  /// A copy of a loader makes a feed of its own.
  struct OwnFeed {
    OwnFeed() = default;
    OwnFeed(const OwnFeed& /*other*/) {}
    OwnFeed(OwnFeed&&) = default;
    OwnFeed& operator=(OwnFeed other) noexcept {
      feed = std::move(other.feed);
      return *this;
    }
    ~OwnFeed() = default;

    std::shared_ptr<Feed> feed;
  };

  AnyDataLoader(std::shared_ptr<Data> data, const DataLoaderOptions& options);

  std::shared_ptr<Data> data_;
  DataLoaderOptions options_;
  int64_t epoch_ = 0;
  int64_t position_ = 0;
  /// Made on first use.
  OwnFeed own_;
};

/// Gives batches of a tensor, or of a tree of tensors, whose first dimension counts the examples;
/// or of a source that gives one example at a time. Each batch is a copy. A loop runs to the end of
/// the epoch, from where the last one stopped or the loaded state stood.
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

    Tree operator*() const {
      const Flat batch = loader_->take(index_);
      return tree_unflatten(*static_cast<const Tree*>(batch.skeleton.get()), batch.leaves);
    }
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
      : AnyDataLoader(Flat::of<Tree>(std::move(data)), options) {}

  /// Over `example(0)` to `example(count - 1)`, which are trees of tensors, and are stacked. One
  /// call runs at a time, under no mode. What it draws from the default generator depends only on
  /// the seed, the epoch and the index.
  template <std::invocable<int64_t> F>
  DataLoader(int64_t count, F example, const DataLoaderOptions& options = {})
      : AnyDataLoader(
            count,
            [shared = std::make_shared<F>(std::move(example))](int64_t index) {
              return Flat::of<Tree>((*shared)(index));
            },
            options) {}

  /// The same for `source[index]`. The loader keeps the source, and its copies share that.
  template <DataSource Source>
  explicit DataLoader(Source source, const DataLoaderOptions& options = {})
      : DataLoader(Shared<Source>{std::make_shared<Source>(std::move(source))}, options) {}

  [[nodiscard]] Iterator begin() { return {*this, position()}; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

  /// The next batch, of this epoch or else of the next.
  [[nodiscard]] Tree next() {
    seek(position());
    return *begin();
  }

 private:
  template <class Source>
  struct Shared {
    Tree operator()(int64_t index) const { return (*source)[index]; }
    std::shared_ptr<Source> source;
  };

  template <class Source>
  DataLoader(const Shared<Source>& shared, const DataLoaderOptions& options)
      : DataLoader(static_cast<int64_t>(shared.source->size()), shared, options) {}
};

template <DataSource Source>
DataLoader(Source, const DataLoaderOptions& = {})
    -> DataLoader<std::decay_t<decltype(std::declval<Source&>()[int64_t{0}])>>;

template <std::invocable<int64_t> F>
DataLoader(int64_t, F, const DataLoaderOptions& = {})
    -> DataLoader<std::decay_t<std::invoke_result_t<F&, int64_t>>>;

}  // namespace strata::nn

#pragma GCC visibility pop
