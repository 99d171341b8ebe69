#pragma once

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// One call of a module.
struct ModuleFrame {
  friend bool operator==(const ModuleFrame&, const ModuleFrame&) = default;

  /// From the root, whose own is empty: "blocks.0.attention".
  std::string path;
  std::string type;
  /// How often the module at this path had been called before.
  int64_t call = 0;
};

/// The calls of modules that are under way, outermost first.
using ModuleStack = std::vector<ModuleFrame>;

/// Dictates, while it lives, on behalf of which modules this thread calls operators, as export
/// does. An empty `stack` only hides the calls that are under way. It must outlive the scope, and
/// may change meanwhile.
class [[nodiscard]] ModuleScope {
 public:
  explicit ModuleScope(const ModuleStack& stack);
  ModuleScope(const ModuleScope&) = delete;
  ModuleScope& operator=(const ModuleScope&) = delete;
  ~ModuleScope();

 private:
  const ModuleStack* outer_;
};

/// The calls of modules that this thread is in, whether eagerly or at a node of a graph. The root
/// is the outermost one. In backward, they are those that made the call being differentiated. Empty
/// outside any. The reference lasts as long as the innermost call.
[[nodiscard]] const ModuleStack& current_modules();

}  // namespace strata

#pragma GCC visibility pop
