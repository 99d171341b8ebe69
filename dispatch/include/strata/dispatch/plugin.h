#pragma once

#include <strata/dispatch/library.h>

#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// A *plugin* is a shared library of operators, which a program loads while it runs.
//
//     STRATA_PLUGIN(plugin) {
//       plugin.library("demo").define("cube(Tensor x) -> Tensor").kernel(Key::cpu, cube_cpu);
//     }
//
//     const Plugin plugin("libdemo.so");
//     Values results = get_op("demo::cube").call({x});
namespace strata {

/// A plugin will not load.
class PluginError : public Error {
 public:
  using Error::Error;
};

/// A loaded plugin. It owns the plugin's libraries, so what they registered goes when it is
/// destroyed. The code stays in memory, since a tape, a graph or a tensor may still point into it.
class Plugin {
 public:
  /// Loads `file` and runs its entry point. Throws PluginError, and leaves nothing of its libraries
  /// registered, if it is no plugin for this version of Strata, if another Plugin holds it, or if
  /// the entry point throws.
  explicit Plugin(const std::string& file);

  /// For the entry point: a new library, which lives as long as this does.
  [[nodiscard]] Library& library(std::string_view name_space,
                                 Library::Kind kind = Library::Kind::definition,
                                 SourceLocation where = {});

  /// The operators that its libraries defined or added to, sorted by full name.
  [[nodiscard]] std::vector<Op> ops() const;

  Plugin(Plugin&&) noexcept = default;
  Plugin& operator=(Plugin&&) noexcept = default;
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() = default;

 private:
  /// The name under which it was loaded. While this lives, the file cannot be loaded again.
  std::shared_ptr<const std::string> claim_;
  std::list<Library> libraries_;
};

namespace detail {

/// An address that tells one copy of Strata from another.
[[nodiscard]] const void* this_copy();

/// Throws PluginError unless `file` is a shared library, and all there. The loader maps segments
/// without looking at the file's size, so one that was cut short would end the process.
void check_is_whole_library(const std::string& file);

struct PluginEntry {
  /// Comes first in every version, so that any can read it.
  const char* version;
  const void* (*linked_copy)();
  void (*run)(Plugin&);
};

}  // namespace detail

}  // namespace strata

/// Begins a plugin's entry point: a function at global scope whose parameter, a `Plugin&`, has the
/// given name.
#define STRATA_PLUGIN(plugin)                                                                     \
  namespace {                                                                                     \
  struct StrataPlugin {                                                                           \
    static void run(::strata::Plugin&);                                                           \
  };                                                                                              \
  }                                                                                               \
  extern "C" [[gnu::visibility("default")]] const ::strata::detail::PluginEntry*                  \
  strata_plugin_entry() {                                                                         \
    static const ::strata::detail::PluginEntry entry{STRATA_VERSION, ::strata::detail::this_copy, \
                                                     StrataPlugin::run};                          \
    return &entry;                                                                                \
  }                                                                                               \
  void StrataPlugin::run(                                                                         \
      [[maybe_unused]] ::strata::Plugin& plugin) /* NOLINT(bugprone-macro-parentheses): a name. */

#pragma GCC visibility pop
