#pragma once

#include <strata/dispatch/library.h>

#include <cstdint>
#include <string_view>

#include "pointwise/block.h"

namespace strata::cpu {

/// When a loop may throw. A destination is then written only once the loop has finished.
enum class Throws : uint8_t { never, on_integers, on_any_dtype };

/// Makes `loop` the CPU kernel of all the `pointwise_forms(name)`. A name without a namespace is in
/// `aten`. Argument i of the schema is input i of the loop, and a string is the block's `option`.
void register_loop(Library& lib, std::string_view name, BlockFunction loop,
                   Throws throws = Throws::never, SourceLocation where = {});

/// The loop that a functional form was given, or null.
[[nodiscard]] BlockFunction find_loop(const Op& op, DType working);
/// For one that has a loop.
[[nodiscard]] bool loop_may_throw(const Op& op, DType working);

/// The loop for complex numbers of the operator of this bare name, or null if it takes none.
[[nodiscard]] BlockFunction complex_loop_of(std::string_view name);
/// The part of that for the loops that work on vectors.
[[nodiscard]] BlockFunction complex_vector_loop_of(std::string_view name);

// One for each file of loops.
void register_activation_loops(Library& lib);
void register_arithmetic_loops(Library& lib);
void register_bound_loops(Library& lib);
void register_division_loops(Library& lib);
void register_elementary_loops(Library& lib);
void register_logic_loops(Library& lib);
void register_rectifier_loops(Library& lib);
void register_rounding_loops(Library& lib);
void register_special_function_loops(Library& lib);
void register_trigonometric_loops(Library& lib);

}  // namespace strata::cpu
