// Stands in for libFuzzer: gives the target each file of the folders on the command line.
#include <filesystem>
#include <fstream>
#include <span>
#include <vector>

#include "support.h"

int main(int argc, char** argv) {
  int count = 0;
  for (const char* const folder : std::span(argv, argc).subspan(1)) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      fmt::print(stderr, "{}\n", entry.path().string());
      std::ifstream file(entry.path(), std::ios::binary);
      const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
      ++count;
    }
  }
  strata::fuzz::require(count > 0, "the command line names a folder of inputs");
}
