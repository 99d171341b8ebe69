// The input is an index of the shards "a" and "b", or the names of a folder's files, one a line.
#include <strata/io/safetensors.h>
#include <strata/io/tensor_files.h>
#include <strata/kernels/factories.h>

#include <sstream>

#include "../scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

const ScratchFolder& shards() {
  static const ScratchFolder folder;
  if (!std::filesystem::exists(folder.path() + "/a")) {
    save_safetensors(folder.path() + "/a", {{"x", ones({2})}, {"z", ones({1})}});
    save_safetensors(folder.path() + "/b", {{"y", ones({3})}, {"z", ones({1})}});
  }
  return folder;
}

void load_as_index(std::string_view input) {
  std::filesystem::remove(shards().path() + "/index");
  const std::string index = shards().write("index", input);
  fuzz::check_loading([&] { return load_tensors(index); });
}

void load_as_names(std::string_view input) {
  constexpr int most_files = 8;
  const ScratchFolder folder;
  std::istringstream lines{std::string(input)};
  std::string name;
  for (int i = 0; i < most_files && std::getline(lines, name); ++i) {
    std::erase(name, '/');
    std::error_code is_no_name;
    std::filesystem::create_symlink(shards().path() + (i % 2 == 0 ? "/a" : "/b"),
                                    folder.path() + "/" + name, is_no_name);
  }
  fuzz::check_loading([&] { return load_tensors(folder.path()); });
}

}  // namespace
}  // namespace strata

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  strata::load_as_index(strata::fuzz::text_of(data, size));
  strata::load_as_names(strata::fuzz::text_of(data, size));
  return 0;
}
