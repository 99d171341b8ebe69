#pragma once

#include <strata/testing/op_database.h>

#include <vector>

namespace strata::entries {

using Entries = std::vector<OpEntry>;

/// An entry for each built-in primitive. That of an in-place or `out=` form is derived from the
/// entry of its functional form, unless a family lists it.
[[nodiscard]] Entries builtin();

// One for each file in entries/.
[[nodiscard]] Entries activations();
[[nodiscard]] Entries arithmetic();
[[nodiscard]] Entries attention();
[[nodiscard]] Entries complex_numbers();
[[nodiscard]] Entries copies();
[[nodiscard]] Entries factories();
[[nodiscard]] Entries fourier();
[[nodiscard]] Entries gathering();
[[nodiscard]] Entries higher_order();
[[nodiscard]] Entries indexing();
[[nodiscard]] Entries layers();
[[nodiscard]] Entries linalg();
[[nodiscard]] Entries logic();
[[nodiscard]] Entries narrow_products();
[[nodiscard]] Entries norms();
[[nodiscard]] Entries optimizers();
[[nodiscard]] Entries ordering();
[[nodiscard]] Entries rearranging();
[[nodiscard]] Entries reductions();
[[nodiscard]] Entries special();
[[nodiscard]] Entries views();
[[nodiscard]] Entries windows();

}  // namespace strata::entries
