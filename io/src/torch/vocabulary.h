#pragma once

#include <strata/io/detail/elements.h>
#include <strata/io/detail/zip.h>

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "torch/pickle.h"

namespace strata::detail::pickle {

/// The names that `torch.save` uses for tensors and containers. A tensor is pickled as a call that
/// views a storage, whose bytes are an entry in the archive's folder `data/`.
class TorchVocabulary final : public Vocabulary {
 public:
  TorchVocabulary(const ZipReader& archive, Heap& heap);

  Value global(std::string_view module, std::string_view name) override;
  Value call(const Value& callee, std::span<const Value> arguments) override;
  Value persistent(std::span<const Value> id) override;

  /// A tensor, or a whole storage as one. Equal views give the same Tensor.
  [[nodiscard]] Tensor to_tensor(const Object& object, bool keep_requires_grad);

 private:
  struct SavedStorage {
    std::string_view key;
    StoredType type;
    int64_t numel;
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
  Value ordered_dict(std::span<const Value> arguments);
  Value add(SavedTensor tensor);
  const Storage& elements(const SavedStorage& saved, StoredType type, Pending pending);

  const ZipReader* archive_;
  Heap* heap_;
  bool is_big_endian_;
  std::vector<SavedStorage> storages_;
  std::vector<SavedTensor> tensors_;
  std::map<std::tuple<std::string_view, DType, bool, Pending>, Storage> elements_;
  std::map<std::tuple<const void*, std::string, bool>, Tensor> views_;
};

}  // namespace strata::detail::pickle
