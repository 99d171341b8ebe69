// The input is an IDX file, which may be gzipped.
#include <strata/io/idx.h>

#include "support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace strata;
  fuzz::try_loading(fuzz::text_of(data, size), [](const std::string& path, const LoadOptions&) {
    return TensorMap{{"", load_idx(path)}};
  });
  return 0;
}
