#pragma once

#include <thread>

#include "example.h"

namespace docs::serving_md {

struct Page : Example {
  Page() {
    std::filesystem::copy_file(STRATA_TEST_DATA "/decoder/in_place.pt2", "decoder.pt2");
    model = load_program("decoder.pt2");
  }

  ExportedProgram model;
};

}  // namespace docs::serving_md
