// The input is a safetensors file, or a line with its header and then its data.
#include <strata/io/safetensors.h>

#include <algorithm>

#include "support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace strata;
  const std::string_view input = fuzz::text_of(data, size);
  fuzz::try_loading(input, load_safetensors);

  // The newline stays in the header, as padding.
  const uint64_t length = std::min(input.find('\n'), input.size() - 1) + 1;
  const std::string start(reinterpret_cast<const char*>(&length), sizeof length);
  fuzz::try_loading(start + std::string(input), load_safetensors);
  return 0;
}
