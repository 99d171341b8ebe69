#pragma once

#include <strata/dispatch/library.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// The bridge to libtorch, which makes the operators of a PyTorch extension Strata's own.
//
//     const TorchExtension extension("libnorms.so");
//     EXPECT_THAT(opcheck("norms::rms_norm", randn({4, 19}), randn({19}), 1e-6), Passes());
namespace strata {

/// A kernel of an extension refused its call, as by `TORCH_CHECK`. It is no `Error`, since opcheck
/// takes any other exception for a deliberate refusal of a dtype or a layout.
class TorchError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Defines operators that are registered with libtorch in Strata too, under the same names and
/// schemas. They go when it is destroyed. The extension's code stays in memory.
class TorchExtension {
 public:
  /// An operator that Strata cannot take.
  struct LeftOut {
    std::string name;
    std::string reason;
  };

  /// Loads a shared library, and takes the operators that it registers. Throws PluginError if it
  /// will not load, registers none, is held by another TorchExtension, or cannot safely share this
  /// process's OpenMP runtimes or oneDNN. If a TORCH_LIBRARY block throws, which cannot be caught,
  /// the process prints the message and exits with 1.
  explicit TorchExtension(const std::string& file);

  /// Takes the operators of a namespace whose code is already in the program. Throws PluginError
  /// likewise.
  [[nodiscard]] static TorchExtension from_namespace(std::string_view name_space);

  /// Sorted by full name.
  [[nodiscard]] const std::vector<Op>& ops() const { return ops_; }
  [[nodiscard]] const std::vector<LeftOut>& left_out() const { return left_out_; }

  /// What a composite kernel said on meta tensors, if that has cost `op` its shape rule. Otherwise
  /// empty.
  [[nodiscard]] std::string why_no_shape_rule(const Op& op) const;

  TorchExtension(TorchExtension&&) noexcept = default;
  TorchExtension& operator=(TorchExtension&&) noexcept = default;
  TorchExtension(const TorchExtension&) = delete;
  TorchExtension& operator=(const TorchExtension&) = delete;
  ~TorchExtension() = default;

 private:
  TorchExtension() = default;

  void define(const std::vector<std::string>& names);

  std::vector<Op> ops_;
  std::vector<LeftOut> left_out_;
  /// What keeps each operator defined.
  std::vector<std::shared_ptr<const void>> definitions_;
};

/// Where a loaded library's calls of OpenMP and of oneDNN go. Each field is a path, and is empty
/// for what the library does not call outside itself.
struct RuntimeBinding {
  std::string library;
  std::string openmp;
  std::string onednn;
};

/// For each library in the process that calls either. Throws PluginError for an unsafe one.
[[nodiscard]] std::vector<RuntimeBinding> runtime_bindings();

}  // namespace strata

#pragma GCC visibility pop
