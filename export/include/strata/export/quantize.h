#pragma once

#include <strata/export/program.h>
#include <strata/nn/quantize.h>

#pragma GCC visibility push(default)

namespace strata {

/// Converts in place the matrices that the program's products and embeddings read and that it does
/// not write, and gives their paths.
///
///     ExportedProgram model = load_program("llama.pt2");
///     quantize_weights(model, WeightFormat::int4);
///     save_program(model, "llama-int4.pt2");
///
/// In its state, "fc.weight" gives way to the buffers "fc.weight_codes" and "fc.weight_scales". It
/// gets a new graph, with plans if the old one had them. Throws, and changes nothing, for a joint
/// program and for a weight that the format cannot hold.
std::vector<std::string> quantize_weights(ExportedProgram& program, WeightFormat format,
                                          const QuantizeOptions& options = {});

}  // namespace strata

#pragma GCC visibility pop
