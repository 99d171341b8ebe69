#include <dlfcn.h>
#include <link.h>
#include <strata/core/detail/mutex.h>
#include <strata/dispatch/plugin.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>

namespace strata {
namespace {

namespace fs = std::filesystem;
using detail::PluginEntry;

template <class T>
bool read_at(std::ifstream& stream, uint64_t offset, T& out) {
  return stream.seekg(static_cast<std::streamoff>(offset))
      .read(reinterpret_cast<char*>(&out), sizeof(T))
      .good();
}

const PluginEntry& open_entry(const fs::path& file) {
  detail::check_is_whole_library(file);
  // Binding now makes a missing symbol an error here, rather than an abort in some later call. The
  // path is absolute because the loader would search its own folders for a bare name.
  void* const handle = dlopen(fs::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) {
    throw PluginError(
        dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
  }
  void* const symbol = dlsym(handle, "strata_plugin_entry");
  dlclose(handle);  // Unmaps nothing, for RTLD_NODELETE.
  if (symbol == nullptr) {
    throw PluginError("it has no entry point; declare one with STRATA_PLUGIN(plugin) { ... }");
  }
  const PluginEntry& entry = *reinterpret_cast<const PluginEntry* (*)()>(symbol)();
  if (std::string_view(entry.version) != version()) {
    throw PluginError("it was built for Strata {}, but this is {}; build it again", entry.version,
                      version());
  }
  if (entry.linked_copy() != detail::this_copy()) {
    throw PluginError(
        "it has a copy of Strata of its own; link both it and the program to the shared library");
  }
  return entry;
}

/// Goes by the entry point, which is the same by whichever path or link the file is reached.
std::shared_ptr<const std::string> claim(const PluginEntry& entry, const std::string& file) {
  static detail::Mutex mutex;
  static std::map<const PluginEntry*, std::weak_ptr<const std::string>> claims;
  const std::scoped_lock lock(mutex);
  if (const auto holder = claims[&entry].lock()) {
    throw PluginError("it is already loaded, as '{}'", *holder);
  }
  auto held = std::make_shared<const std::string>(file);
  claims[&entry] = held;
  return held;
}

void run_entry(const PluginEntry& entry, Plugin& plugin) {
  try {
    entry.run(plugin);
  } catch (const std::exception& error) {
    throw PluginError("its entry point threw: {}", error.what());
  } catch (...) {
    throw PluginError("its entry point threw something that is no std::exception");
  }
}

}  // namespace

void detail::check_is_whole_library(const std::string& file) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) {
    throw PluginError(fs::exists(file, error) ? "it is not a regular file"
                                              : "there is no such file");
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    throw PluginError("it cannot be read");
  }
  ElfW(Ehdr) header;
  if (!read_at(stream, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_type != ET_DYN || header.e_phentsize != sizeof(ElfW(Phdr))) {
    throw PluginError("it is not a shared library for this kind of machine");
  }
  const uint64_t size = fs::file_size(file, error);
  for (size_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment;
    if (!read_at(stream, header.e_phoff + (i * sizeof segment), segment) ||
        segment.p_filesz > size - std::min<uint64_t>(size, segment.p_offset)) {
      throw PluginError("it has been cut short, at {} bytes", size);
    }
  }
}

const void* detail::this_copy() {
  static const char mark = 0;
  return &mark;
}

Plugin::Plugin(const std::string& file) {
  try {
    const PluginEntry& entry = open_entry(file);
    claim_ = claim(entry, file);
    run_entry(entry, *this);
  } catch (const PluginError& error) {
    throw PluginError("cannot load the plugin '{}': {}", file, error.what());
  }
}

Library& Plugin::library(std::string_view name_space, Library::Kind kind, SourceLocation where) {
  return libraries_.emplace_back(name_space, kind, where);
}

std::vector<Op> Plugin::ops() const {
  std::vector<Op> all;
  for (const Library& library : libraries_) {
    std::ranges::copy(library.ops(), std::back_inserter(all));
  }
  std::ranges::sort(all, {}, &Op::full_name);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

}  // namespace strata
