#include "libraries.h"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace strata::tools {
namespace {

/// The names of the symbols and libraries that a shared library gives and needs, each ending in a
/// zero. Empty if it is no such file, which loading it will then explain.
std::string dynamic_names(const std::string& file) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(file, error);
  if (error) {
    return {};
  }
  std::ifstream stream(file, std::ios::binary);
  const auto read = [&](uint64_t offset, void* to, uint64_t bytes) {
    return offset <= size && stream.seekg(static_cast<std::streamoff>(offset))
                                 .read(static_cast<char*>(to), static_cast<std::streamsize>(bytes))
                                 .good();
  };
  ElfW(Ehdr) header;
  if (!read(0, &header, sizeof header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return {};
  }
  ElfW(Shdr) section;
  const auto read_section = [&](size_t index) {
    return read(header.e_shoff + (index * sizeof section), &section, sizeof section);
  };
  for (size_t i = 0; i < header.e_shnum && read_section(i); ++i) {
    if (section.sh_type == SHT_DYNSYM && read_section(section.sh_link) && section.sh_size <= size) {
      std::string names(section.sh_size, '\0');
      return read(section.sh_offset, names.data(), names.size()) ? names : "";
    }
  }
  return {};
}

bool mentions_any(std::string_view names, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return names.find(part) != std::string_view::npos; });
}

}  // namespace

bool is_library_name(const std::string& word) {
  return word.find('/') != std::string::npos ||
         ((word.ends_with(".so") || word.find(".so.") != std::string::npos) &&
          word.find("::") == std::string::npos);
}

Libraries load_libraries(std::span<const std::string> files, const Bridge& bridge) {
  Libraries libraries;
  std::vector<std::string> plugin_files;
  for (const std::string& file : files) {
    const std::string names = dynamic_names(file);
    const bool needs_libtorch = mentions_any(
        names, {"libtorch", "libc10", "libstrata_torch.so", "_ZN5torch7Library", "aoti_torch_"});
    if (needs_libtorch && !bridge.load) {
      if (bridge.hand_over) {
        bridge.hand_over();
      }
      throw PluginError(
          "cannot load '{}': it needs libtorch, but there is no strata-torch beside this program. "
          "Build Strata with -DSTRATA_PEER=FOLDER, where FOLDER has libtorch's include/ and lib/",
          file);
    }
    if (needs_libtorch && !mentions_any(names, {"strata_plugin_entry"})) {
      bridge.load(file, libraries);
    } else {
      plugin_files.push_back(file);
    }
  }
  for (const std::string& file : plugin_files) {
    try {
      libraries.plugins.emplace_back(file);
    } catch (const PluginError& error) {
      if (!mentions_any(error.what(), {"it has no entry point"})) {
        throw;
      }
      throw PluginError(
          "cannot load '{}': it is no plugin, as it has no entry point, and no PyTorch extension, "
          "as it does not use libtorch. Define its operators in STRATA_PLUGIN(plugin) {{ ... }} or "
          "in TORCH_LIBRARY(name, m) {{ ... }}",
          file);
    }
  }
  return libraries;
}

}  // namespace strata::tools
