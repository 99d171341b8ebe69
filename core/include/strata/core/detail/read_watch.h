#pragma once

#include <strata/core/tensor.h>

#pragma GCC visibility push(default)

namespace strata::detail {

/// Hears what this thread learns of tensors without calling an operator, which a trace would
/// otherwise miss. Enclosing watches hear it too.
class ReadWatch {
 public:
  ReadWatch(const ReadWatch&) = delete;
  ReadWatch& operator=(const ReadWatch&) = delete;

  /// For code that is about to branch on the strides. Only a spec with a symbolic offset is passed
  /// on: that symbol tells which input of a trace it is a view of.
  static void note_layout(const TensorSpec& spec) {
    if (spec.offset.is_symbolic()) [[unlikely]] {
      note_offset(spec.offset);
    }
  }
  static void note_elements(const Tensor& tensor);

 protected:
  ReadWatch();
  virtual ~ReadWatch();

 private:
  static void note_offset(SymInt offset);

  virtual void hear_layout(SymInt offset) = 0;
  virtual void hear_elements(const Tensor& tensor) = 0;

  ReadWatch* outer_;
};

}  // namespace strata::detail

#pragma GCC visibility pop
