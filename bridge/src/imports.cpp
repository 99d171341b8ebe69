#include "imports.h"

#include <dlfcn.h>
#include <link.h>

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

}  // namespace

std::vector<Import> imports_of(void* handle) {
  link_map* library = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library)) != 0 ||
      library->l_ld == nullptr) {
    return {};
  }
  const DynamicSection dynamic(*library);
  const auto* const strings = dynamic.table<char>(DT_STRTAB);
  const auto* const symbols = dynamic.table<Elf64_Sym>(DT_SYMTAB);
  const auto* const versions = dynamic.table<Elf64_Versym>(DT_VERSYM);
  std::map<Elf64_Half, const char*> version_names = needed_versions(dynamic);
  const auto relocations = [&](Elf64_Sxword table, Elf64_Sxword bytes) {
    return std::span(dynamic.table<Elf64_Rela>(table), dynamic.number(bytes) / sizeof(Elf64_Rela));
  };
  std::vector<Import> imports;
  // The relative relocations come first, are most of them, and name no symbol.
  for (const auto some : {relocations(DT_RELA, DT_RELASZ).subspan(dynamic.number(DT_RELACOUNT)),
                          relocations(DT_JMPREL, DT_PLTRELSZ)}) {
    for (const Elf64_Rela& relocation : some) {
      const size_t index = ELF64_R_SYM(relocation.r_info);
      if (index != 0 && symbols[index].st_shndx == SHN_UNDEF) {
        imports.push_back({strings + symbols[index].st_name,
                           versions != nullptr ? version_names[versions[index]] : nullptr});
      }
    }
  }
  return imports;
}

}  // namespace strata::bridge
