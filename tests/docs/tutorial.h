#pragma once

#include "example.h"

namespace docs::tutorial_md {

// Compiled only, since some steps fail on purpose. tests/testing/tutorial_test.cpp runs them.

inline Library lib("tutorial", Library::Kind::fragment);
inline const auto softsign = lib.extend("aten::abs");

}  // namespace docs::tutorial_md
