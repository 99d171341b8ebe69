#pragma once

#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/dispatch/op.h>

#include <bit>
#include <string_view>
#include <vector>

namespace strata::detail {

/// `where` completes "which cannot be followed ...", as "under vmap" does.
[[noreturn]] inline void refuse_new_geometry(const Op& op, size_t argument,
                                             const TensorSpec& before, const TensorSpec& after,
                                             std::string_view where) {
  ShapeError error(
      "it turns its argument '{}' from {} into {}{}, which cannot be followed {}; pass a tensor "
      "that has the result's shape already",
      op.schema().arguments[argument].name, before, after,
      identical(before, after) ? " in other memory" : "", where);
  error.attribute_to(op.full_name());  // A graph checks outside any call.
  throw ShapeError(error);
}

/// Notices a kernel that resizes or moves an argument that it writes, as PyTorch's do to an empty
/// `out`. That works in a plain call, but is lost wherever the kernel is given a view or a copy of
/// the caller's tensor, or the sizes have been worked out beforehand.
class GeometryWatch {
 public:
  GeometryWatch(const Op& op, Arguments args) : op_(op) {
    if (op.record().written == 0 || builtin_kernel(op) != nullptr ||
        op.has_tag(Tag::changes_metadata)) {
      return;
    }
    for (uint64_t written = op.record().written; written != 0; written &= written - 1) {
      const auto index = static_cast<size_t>(std::countr_zero(written));
      for_each_tensor(args.subspan(index, 1), [&](const Tensor& tensor) {
        watched_.push_back({index, tensor, tensor.spec(), tensor.storage()});
      });
    }
  }

  /// For after the call. Throws ShapeError.
  void check(std::string_view where) const {
    for (const auto& [argument, tensor, spec, storage] : watched_) {
      // A transform may lay its own tensors out anew, and keeps its own watch.
      const bool has_moved = (tensor.keys() & transform_keys).empty() &&
                             !is_known(spec.numel() == 0) &&
                             (tensor.storage() != storage || !identical(tensor.spec(), spec));
      if (has_moved || !identical(tensor.sym_sizes(), spec.shape)) {
        refuse_new_geometry(op_, argument, spec, tensor.spec(), where);
      }
    }
  }

 private:
  struct Watched {
    size_t argument;
    Tensor tensor;
    TensorSpec spec;
    Storage storage;
  };

  Op op_;
  std::vector<Watched> watched_;
};

}  // namespace strata::detail
