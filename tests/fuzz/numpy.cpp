// The input is a .npy or .npz file, or a listing of the entries of a .npz file.
#include <strata/io/numpy.h>
#include <strata/io/tensor_files.h>

#include "support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace strata;
  const std::string_view input = fuzz::text_of(data, size);
  fuzz::try_loading(input, load_tensors);
  fuzz::try_loading(fuzz::zip_of(input), load_npz);
  fuzz::check_loading([&] { return load_tensors(std::as_bytes(std::span(data, size))); });
  return 0;
}
