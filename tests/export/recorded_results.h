#pragma once

#include <strata/io/tensor_files.h>

#include "export/models.h"
#include "io/files.h"

namespace strata::models {

/// The programs in data/modes, and what PyTorch's eager models gave.
class RecordedResults : public ::testing::Test {
 protected:
  [[nodiscard]] static ExportedProgram load(std::string_view name) {
    return load_program(fixture(fmt::format("modes/{}.pt2", name)));
  }

  [[nodiscard]] Tensor recorded(std::string_view run, size_t output,
                                DType dtype = DType::float32) const {
    return results.at(fmt::format("{}.{}", run, output)).to(dtype);
  }

  TensorMap results = load_tensors(fixture("modes/results.npz"));
  Tensor x = results.at("x");
};

}  // namespace strata::models
