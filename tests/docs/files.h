#pragma once

#include "example.h"

namespace docs::files_md {

struct Page : Example {
  // Files are told apart by content, so these may have any name.
  Page() {
    std::filesystem::create_directories("models/llama");
    for (const char* const path :
         {"models/llama/model.safetensors", "weights.safetensors", "last.pt"}) {
      save_safetensors(path, {{"weight", w}});
    }
  }

  Tensor w = randn({2, 3});
  Tensor b = randn({2});
};

}  // namespace docs::files_md
