#pragma once

#include <strata/strata.h>

/// Prints what `measure` says of a copy of the program in each narrow format.
template <class Measure>
void show_narrow_weights(const strata::ExportedProgram& program, const Measure& measure) {
  using strata::WeightFormat;
  for (const auto& [format, name] : {std::pair(WeightFormat::bfloat16, "bfloat16"),
                                     {WeightFormat::int8, "int8"},
                                     {WeightFormat::int4, "int4"}}) {
    strata::ExportedProgram narrow = program.clone();
    quantize_weights(narrow, format);
    strata::GraphModule model = unflatten(std::move(narrow));
    fmt::print("With {} weights: {}\n", name, measure(model));
  }
}
