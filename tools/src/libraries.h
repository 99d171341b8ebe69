#pragma once

#include <strata/dispatch/plugin.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace strata::tools {

/// An operator of a PyTorch extension.
struct ExtensionOp {
  Op op;
  /// As `TorchExtension` gives it, which takes a first call.
  std::function<std::string()> why_no_shape_rule;
};

/// What `--load` has loaded.
struct Libraries {
  /// Each a `TorchExtension`. They come first, as a plugin may add to their operators.
  std::vector<std::shared_ptr<const void>> extensions;
  std::vector<Plugin> plugins;
  std::vector<ExtensionOp> bridged;
  /// A line for each of theirs that Strata cannot take.
  std::vector<std::string> left_out;
};

/// How a program gets at libtorch. That may need a newer C++ runtime than a running process has,
/// so a program that was not linked with it starts another.
struct Bridge {
  /// For one that was: loads an extension.
  std::function<void(const std::string& file, Libraries&)> load = {};
  /// For one that was not. It returns only if there is no other.
  std::function<void()> hand_over = {};
};

/// Whether a word on the command line is a file rather than an operator.
[[nodiscard]] bool is_library_name(const std::string& word);

/// Loads each file as a plugin or as a PyTorch extension, whichever it is. Throws PluginError.
[[nodiscard]] Libraries load_libraries(std::span<const std::string> files, const Bridge& bridge);

}  // namespace strata::tools
