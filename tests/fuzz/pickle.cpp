// The input is a file from torch.save, in either format, or a listing of its entries.
#include <strata/io/torch_weights.h>

#include "support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace strata;
  const std::string_view input = fuzz::text_of(data, size);
  fuzz::try_loading(input, load_torch_weights);
  fuzz::try_loading(fuzz::zip_of(input), load_torch_weights);
  return 0;
}
