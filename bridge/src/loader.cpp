#include "loader.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>
#include <strata/core/detail/mutex.h>
#include <strata/dispatch/plugin.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "runtimes.h"

namespace strata::bridge {
namespace {

namespace fs = std::filesystem;

fs::path libtorch_folder() {
  Dl_info info{};
  dladdr(c10::GetDefaultCPUAllocator(), &info);
  return fs::path(info.dli_fname).parent_path();
}

/// An extension that was built for Python counts on what `import torch` has loaded, so that is
/// taken from libtorch's folder as it turns out to be missing. No interpreter is started.
void* open_with_dependencies(const fs::path& file, int visibility = RTLD_LOCAL) {
  for (std::set<fs::path> tried;;) {
    if (void* const handle = dlopen(file.c_str(), RTLD_NOW | RTLD_NODELETE | visibility)) {
      return handle;
    }
    const std::string error = dlerror();  // NOLINT(concurrency-mt-unsafe): it is the thread's own.
    const bool needs_python = error.find("undefined symbol: Py") != std::string::npos ||
                              error.find("undefined symbol: _Py") != std::string::npos;
    const size_t name_end = error.find(": cannot open shared object");
    const fs::path missing =
        libtorch_folder() / (needs_python ? "libpython3.so" : error.substr(0, name_end));
    std::error_code ignored;
    if ((!needs_python && name_end == std::string::npos) || missing == file ||
        !fs::exists(missing, ignored) || !tried.insert(missing).second) {
      throw PluginError(
          "{}. {}", error,
          needs_python ? "It is a Python module: name Python's library in LD_PRELOAD, or build it "
                         "without the bindings"
                       : "It must be built for the libtorch in " + libtorch_folder().string());
    }
    open_with_dependencies(missing, needs_python ? RTLD_GLOBAL : RTLD_LOCAL);
  }
}

/// An exception from a library's initializers, as from a TORCH_LIBRARY block, cannot be caught: it
/// would leave the dynamic loader locked. While this lasts, it ends the process with its message
/// and a plain failure, in the place of an abort.
class InitializerFailures {
 public:
  explicit InitializerFailures(const std::string& file) {
    file_ = &file;
    outer_ = std::set_terminate(report);
  }

  ~InitializerFailures() {
    std::set_terminate(outer_);
    file_ = nullptr;
  }

  InitializerFailures(const InitializerFailures&) = delete;
  InitializerFailures& operator=(const InitializerFailures&) = delete;

 private:
  static std::string cause() {
    try {
      throw;
    } catch (const c10::Error& error) {
      return error.what_without_backtrace();
    } catch (const std::exception& error) {
      return error.what();
    } catch (...) {
      return "something that is no std::exception";
    }
  }

  static void report() {
    if (file_ == nullptr || !std::current_exception()) {
      outer_();
      return;
    }
    fmt::print(stderr, "strata: cannot load the extension '{}': its initialization threw: {}\n",
               *file_, cause());
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);
  }

  static inline thread_local const std::string* file_ = nullptr;
  static inline std::terminate_handler outer_ = nullptr;
};

void* open_extension(const std::string& file) {
  const InitializerFailures failures(file);
  return open_with_dependencies(fs::absolute(file));
}

std::set<std::string> registered_names() {
  std::set<std::string> names;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    if (c10::Dispatcher::singleton().findSchema(name)) {
      names.insert(c10::toString(name));
    }
  }
  return names;
}

/// What the first loading of a library showed, since a second runs none of its code.
struct LoadOutcome {
  std::vector<std::string> names;
  std::string refusal;
};

/// For what the process had before its first extension.
void admit_process() {
  [[maybe_unused]] static const bool is_admitted = (admit_libraries(loaded_libraries()), true);
}

}  // namespace

std::vector<std::string> load_extension(const std::string& file) {
  static detail::Mutex mutex;
  static std::map<void*, LoadOutcome> outcomes;
  const std::scoped_lock lock(mutex);
  admit_process();
  detail::check_is_whole_library(file);

  const std::set<std::string> names_before = registered_names();
  const std::vector<std::string> libraries_before = loaded_libraries();
  const auto [found, is_new] = outcomes.try_emplace(open_extension(file));
  LoadOutcome& outcome = found->second;
  if (is_new) {
    std::ranges::set_difference(registered_names(), names_before,
                                std::back_inserter(outcome.names));
    std::vector<std::string> libraries = loaded_libraries();
    std::erase_if(libraries, [&](const std::string& library) {
      return std::ranges::count(libraries_before, library) > 0;
    });
    try {
      admit_libraries(libraries);
    } catch (const PluginError& error) {
      outcome.refusal = error.what();
    }
  }
  if (!outcome.refusal.empty()) {
    throw PluginError(outcome.refusal);
  }
  if (outcome.names.empty()) {
    throw PluginError(
        "loading it defined no operator. Define them with TORCH_LIBRARY, since functions that only "
        "pybind11 binds have no schema. If the program has loaded it already, use "
        "TorchExtension::from_namespace");
  }
  return outcome.names;
}

std::vector<std::string> find_namespace(std::string_view name_space) {
  admit_libraries(loaded_libraries());
  std::vector<std::string> names;
  std::ranges::copy_if(registered_names(), std::back_inserter(names),
                       [prefix = fmt::format("{}::", name_space)](const std::string& name) {
                         return name.starts_with(prefix);
                       });
  if (names.empty()) {
    throw PluginError(
        "libtorch has no operator in it. A linker drops a library that nothing refers to, unless "
        "it "
        "is given --no-as-needed or --whole-archive");
  }
  return names;
}

}  // namespace strata::bridge
