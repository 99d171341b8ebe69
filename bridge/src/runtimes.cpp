#include "runtimes.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <link.h>
#include <strata/core/detail/mutex.h>
#include <strata/dispatch/plugin.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "imports.h"

namespace strata::bridge {
namespace {

struct OpenMpRuntime {
  int (*get_max_threads)();
  void (*set_num_threads)(int);
};

// It only grows, so calls read it without a lock.
std::array<OpenMpRuntime, most_openmp_runtimes> openmp_runtimes;
std::atomic<size_t> openmp_runtime_count = 0;

using LibraryHandle = std::unique_ptr<void, int (*)(void*)>;

LibraryHandle handle_of(const std::string& library) {
  return {dlopen(library.empty() ? nullptr : library.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose};
}

/// The library in which a search of `scope` finds the symbol, or nothing.
std::string provider_of(const Import& import, void* scope) {
  void* const address = import.version != nullptr ? dlvsym(scope, import.name, import.version)
                                                  : dlsym(scope, import.name);
  Dl_info info;
  return address != nullptr && dladdr(address, &info) != 0 ? info.dli_fname : "";
}

bool is_openmp(std::string_view name) {
  return name.starts_with("omp_") || name.starts_with("GOMP_") || name.starts_with("__kmpc_");
}

RuntimeBinding binding_of(const std::string& library) {
  RuntimeBinding binding{
      .library = library.empty() ? "the program" : library, .openmp = {}, .onednn = {}};
  const LibraryHandle handle = handle_of(library);
  const LibraryHandle program = handle_of("");
  const char* first_openmp_call = nullptr;
  for (const Import& import : handle ? imports_of(handle.get()) : std::vector<Import>()) {
    const bool is_onednn = std::string_view(import.name).starts_with("dnnl_");
    if (!is_onednn && !is_openmp(import.name)) {
      continue;
    }
    // As the loader does: the program's libraries come before those that this one was linked with.
    const std::string global = provider_of(import, program.get());
    const std::string linked = provider_of(import, handle.get());
    const std::string& bound = global.empty() ? linked : global;
    if (bound.empty()) {
      continue;
    }
    if (is_onednn) {
      if (!linked.empty() && linked != bound) {
        throw PluginError(
            "{} was linked with the oneDNN in {}, but its call of {} would go to the one in {}. "
            "Link it with that one, or with a static oneDNN whose symbols are hidden",
            binding.library, linked, import.name, bound);
      }
      binding.onednn = bound;
    } else if (first_openmp_call == nullptr) {
      first_openmp_call = import.name;
      binding.openmp = bound;
    } else if (bound != binding.openmp) {
      throw PluginError(
          "{} would take {} from {} but {} from {}, so its threads would mistake their share of "
          "the work. Link it with -fopenmp, or have one runtime serve the whole process by naming "
          "libtorch's in LD_PRELOAD",
          binding.library, first_openmp_call, binding.openmp, import.name, bound);
    }
  }
  return binding;
}

/// oneDNN hides its code, but not the standard library's templates that it instantiates with its
/// own types. Through a `std::call_once` of that kind, one copy would run the other's set-up.
void keep_onednns_apart(const std::vector<std::string>& libraries) {
  const auto is_internal = [](std::string_view name) {
    return name.find("4dnnl4impl") != std::string_view::npos ||
           name.find("5Xbyak") != std::string_view::npos;
  };
  for (const std::string& library : libraries) {
    // The program comes first in every search, so it has its own already.
    if (const LibraryHandle handle = handle_of(library); handle && !library.empty()) {
      bind_to_itself(handle.get(), is_internal);
    }
  }
}

// As the bridge is loaded, since Strata may use its oneDNN before any extension is.
[[maybe_unused]] const bool are_kept_apart = (keep_onednns_apart(loaded_libraries()), true);

void add_openmp_runtime(const std::string& library) {
  const LibraryHandle handle = handle_of(library);
  const OpenMpRuntime runtime{
      reinterpret_cast<int (*)()>(dlsym(handle.get(), "omp_get_max_threads")),
      reinterpret_cast<void (*)(int)>(dlsym(handle.get(), "omp_set_num_threads"))};
  static detail::Mutex mutex;
  const std::scoped_lock lock(mutex);
  const size_t count = openmp_runtime_count;
  if (runtime.get_max_threads == nullptr || runtime.set_num_threads == nullptr ||
      std::ranges::count(std::span(openmp_runtimes).first(count), runtime.set_num_threads,
                         &OpenMpRuntime::set_num_threads) > 0) {
    return;
  }
  if (count == most_openmp_runtimes) {
    throw PluginError("the process has more than {} OpenMP runtimes", count);
  }
  openmp_runtimes[count] = runtime;
  openmp_runtime_count = count + 1;
}

}  // namespace

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

void admit_libraries(const std::vector<std::string>& libraries) {
  keep_onednns_apart(libraries);
  for (const std::string& library : libraries) {
    if (const RuntimeBinding binding = binding_of(library); !binding.openmp.empty()) {
      add_openmp_runtime(binding.openmp);
    }
  }
}

ThreadCountScope::ThreadCountScope() : runtimes_(openmp_runtime_count) {
  const int threads = num_threads();
  for (size_t i = 0; i < runtimes_; ++i) {
    counts_before_[i] = openmp_runtimes[i].get_max_threads();
  }
  // libtorch keeps a number for the process, which a thread's first loop in each library takes up,
  // and one for each thread's MKL. Setting them also empties its caches.
  static std::atomic<int> told_by_any = 0;
  thread_local int told_by_this = 0;
  if (told_by_any != threads || told_by_this != threads) {
    at::set_num_threads(threads);
    told_by_any = told_by_this = threads;
  }
  for (size_t i = 0; i < runtimes_; ++i) {
    openmp_runtimes[i].set_num_threads(threads);
  }
}

ThreadCountScope::~ThreadCountScope() {
  for (size_t i = 0; i < runtimes_; ++i) {
    openmp_runtimes[i].set_num_threads(counts_before_[i]);
  }
}

}  // namespace strata::bridge

std::vector<strata::RuntimeBinding> strata::runtime_bindings() {
  std::vector<RuntimeBinding> bindings;
  for (const std::string& library : bridge::loaded_libraries()) {
    RuntimeBinding binding = bridge::binding_of(library);
    if (!binding.openmp.empty() || !binding.onednn.empty()) {
      bindings.push_back(std::move(binding));
    }
  }
  return bindings;
}
