#pragma once

#include <strata/io/detail/elements.h>
#include <strata/io/tensor_files.h>

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "torch/pickle.h"

namespace strata::detail::pickle {

/// The names that `torch.save` uses for tensors, with those of Python's containers and NumPy's
/// values. A tensor is pickled as a call that views a storage, whose bytes lie outside the pickle.
class TorchVocabulary final : public Vocabulary {
 public:
  /// Gives the storage with this key, which must have `bytes` bytes, as elements of `type`.
  using StorageReader =
      std::function<Storage(std::string_view key, int64_t bytes, StoredType type)>;

  explicit TorchVocabulary(Heap& heap) : heap_(&heap) {}

  std::optional<Value> call(std::string_view name, std::span<const Value> arguments) override;
  void build(Container& object) override;
  Value persistent(std::span<const Value> id) override;

  /// The type of each storage, as it was first mentioned.
  [[nodiscard]] std::map<std::string_view, StoredType> storage_types() const;

  /// All that lies below `root`, by name. Equal views give the same Tensor.
  [[nodiscard]] TensorFile contents(const Value& root, StorageReader read_storage,
                                    bool keep_requires_grad);

 private:
  struct SavedStorage {
    std::string_view key;
    StoredType type;
    int64_t numel;
    /// Before PyTorch 0.4.1, a storage could be a part of another.
    int64_t part_offset;
    int64_t part_numel;
  };

  /// What PyTorch has put off, and applies as it reads the elements.
  struct Pending {
    friend auto operator<=>(const Pending&, const Pending&) = default;

    bool conjugation = false;
    bool negation = false;
  };

  struct SavedTensor {
    size_t storage;
    StoredType type;
    TensorSpec spec;
    bool requires_grad;
    Pending pending = {};
  };

  static Pending pending_in(const Value& flags);
  Value rebuild_tensor(std::span<const Value> arguments, bool names_dtype);
  Value rebuild_parameter(std::span<const Value> arguments);
  Value rebuild_with_attributes(std::span<const Value> arguments);
  Value add(SavedTensor tensor);
  const Storage& elements(const SavedStorage& saved, StoredType type, Pending pending);
  Tensor to_tensor(const Object& object, bool keep_requires_grad);

  Heap* heap_;
  StorageReader read_storage_;
  std::vector<SavedStorage> storages_;
  std::vector<SavedTensor> tensors_;
  std::map<std::tuple<std::string_view, DType, bool, Pending>, Storage> elements_;
  std::map<std::tuple<const void*, std::string, bool>, Tensor> views_;
};

}  // namespace strata::detail::pickle
