#pragma once

#include <strata/core/stream.h>
#include <strata/core/tensor.h>

#include <vector>

// Copies of tensors, made of a backend's copies of bytes. All go on the current streams.
namespace strata::backend {

/// Copies to the host, for which it then waits together.
class Downloads {
 public:
  Downloads() = default;
  Downloads(const Downloads&) = delete;
  Downloads& operator=(const Downloads&) = delete;
  /// Waits too, so that an exception frees no memory that a copy is about to write.
  ~Downloads();

  /// `to` has the shape, dtype and strides of `from`. The gaps between its elements may be filled
  /// with those of `from`.
  void add(const Tensor& to, const Tensor& from);
  void wait();

 private:
  std::vector<Stream> streams_;
  std::vector<Tensor> targets_;
};

/// `copy_` for valid arguments of which at least one is on a device. With `non_blocking`, this
/// thread waits only where the host needs the elements.
void transfer(const Tensor& to, const Tensor& from, bool non_blocking);

}  // namespace strata::backend
