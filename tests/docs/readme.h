#pragma once

#include "example.h"

namespace docs::README_md {

struct Page : ResnetExample {
  Page() { std::filesystem::copy_file(STRATA_TEST_DATA "/decoder/in_place.pt2", "decoder.pt2"); }
};

}  // namespace docs::README_md
