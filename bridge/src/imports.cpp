#include "imports.h"

#include <dlfcn.h>
#include <link.h>
#include <strata/dispatch/plugin.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>

namespace strata::bridge {
namespace {

class DynamicSection {
 public:
  explicit DynamicSection(const link_map& library) : library_(library) {}

  [[nodiscard]] size_t number(Elf64_Sxword tag) const {
    for (const Elf64_Dyn* entry = library_.l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) {
        return entry->d_un.d_val;
      }
    }
    return 0;
  }

  template <class T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    const size_t address = number(tag);
    // The loader makes only some of the addresses absolute.
    const bool is_relative = address != 0 && address < library_.l_addr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives addresses as numbers.
    return reinterpret_cast<const T*>(is_relative ? library_.l_addr + address : address);
  }

 private:
  const link_map& library_;
};

template <class T>
const T* bytes_after(const void* start, size_t bytes) {
  return reinterpret_cast<const T*>(static_cast<const std::byte*>(start) + bytes);
}

std::map<Elf64_Half, const char*> needed_versions(const DynamicSection& dynamic) {
  const auto* const strings = dynamic.table<char>(DT_STRTAB);
  std::map<Elf64_Half, const char*> names;
  const auto* file = dynamic.table<Elf64_Verneed>(DT_VERNEED);
  for (size_t left = dynamic.number(DT_VERNEEDNUM); left > 0; --left) {
    const auto* version = bytes_after<Elf64_Vernaux>(file, file->vn_aux);
    for (size_t i = 0; i < file->vn_cnt; ++i) {
      names[version->vna_other] = strings + version->vna_name;
      version = bytes_after<Elf64_Vernaux>(version, version->vna_next);
    }
    file = bytes_after<Elf64_Verneed>(file, file->vn_next);
  }
  return names;
}

const link_map* library_of(void* handle) {
  link_map* library = nullptr;
  return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library)) == 0 &&
                 library->l_ld != nullptr
             ? library
             : nullptr;
}

/// Calls `visit(relocation, index of its symbol)`.
template <class Visit>
void for_each_reference(const DynamicSection& dynamic, const Visit& visit) {
  const auto relocations = [&](Elf64_Sxword table, Elf64_Sxword bytes) {
    return std::span(dynamic.table<Elf64_Rela>(table), dynamic.number(bytes) / sizeof(Elf64_Rela));
  };
  // The relative relocations come first, are most of them, and name no symbol.
  for (const auto some : {relocations(DT_RELA, DT_RELASZ).subspan(dynamic.number(DT_RELACOUNT)),
                          relocations(DT_JMPREL, DT_PLTRELSZ)}) {
    for (const Elf64_Rela& relocation : some) {
      if (const size_t index = ELF64_R_SYM(relocation.r_info); index != 0) {
        visit(relocation, index);
      }
    }
  }
}

/// Whether the loader made this page read-only once it had filled in the addresses there.
bool is_sealed(uintptr_t page, size_t page_bytes) {
  uintptr_t page_end = page + page_bytes;
  const auto search = [](dl_phdr_info* info, size_t /*size*/, void* data) -> int {
    const uintptr_t end = *static_cast<uintptr_t*>(data);
    return static_cast<int>(std::ranges::any_of(
        std::span(info->dlpi_phdr, info->dlpi_phnum), [&](const Elf64_Phdr& part) {
          const uintptr_t start = info->dlpi_addr + part.p_vaddr;
          return part.p_type == PT_GNU_RELRO && start < end && end <= start + part.p_memsz;
        }));
  };
  return dl_iterate_phdr(search, &page_end) != 0;
}

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers.
void store_address(uintptr_t slot, uintptr_t address) {
  const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t page = slot / page_bytes * page_bytes;
  if (mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) {
    throw PluginError("the system does not let two copies of oneDNN be kept apart");
  }
  *reinterpret_cast<uintptr_t*>(slot) = address;
  if (is_sealed(page, page_bytes)) {
    mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ);
  }
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace

std::vector<Import> imports_of(void* handle) {
  const link_map* const library = library_of(handle);
  if (library == nullptr) {
    return {};
  }
  const DynamicSection dynamic(*library);
  const auto* const strings = dynamic.table<char>(DT_STRTAB);
  const auto* const symbols = dynamic.table<Elf64_Sym>(DT_SYMTAB);
  const auto* const versions = dynamic.table<Elf64_Versym>(DT_VERSYM);
  std::map<Elf64_Half, const char*> version_names = needed_versions(dynamic);
  std::vector<Import> imports;
  for_each_reference(dynamic, [&](const Elf64_Rela& /*relocation*/, size_t index) {
    if (symbols[index].st_shndx == SHN_UNDEF) {
      imports.push_back({strings + symbols[index].st_name,
                         versions != nullptr ? version_names[versions[index]] : nullptr});
    }
  });
  return imports;
}

void bind_to_itself(void* handle, bool (*is_private)(std::string_view name)) {
  const link_map* const library = library_of(handle);
  if (library == nullptr) {
    return;
  }
  const DynamicSection dynamic(*library);
  const auto* const strings = dynamic.table<char>(DT_STRTAB);
  const auto* const symbols = dynamic.table<Elf64_Sym>(DT_SYMTAB);
  for_each_reference(dynamic, [&](const Elf64_Rela& relocation, size_t index) {
    const Elf64_Sym& symbol = symbols[index];
    const int kind = ELF64_ST_TYPE(symbol.st_info);
    if (symbol.st_shndx != SHN_UNDEF && (kind == STT_FUNC || kind == STT_OBJECT) &&
        is_private(strings + symbol.st_name)) {
      store_address(library->l_addr + relocation.r_offset,
                    library->l_addr + symbol.st_value + relocation.r_addend);
    }
  });
}

}  // namespace strata::bridge
