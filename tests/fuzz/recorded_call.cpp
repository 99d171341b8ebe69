// The input is one line of a file of recorded calls.
#include <strata/io/recorded_call.h>

#include "support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace strata;
  RecordedCall call;
  try {
    call = RecordedCall::parse(fuzz::text_of(data, size));
  } catch (const IoError&) {
    return 0;
  }
  for_each_tensor(call.args, fuzz::read_elements);
  const std::string line = call.to_json();
  fuzz::require(RecordedCall::parse(line).to_json() == line, "a call parses back from its text");
  return 0;
}
