#pragma once

#include "example.h"

namespace docs::architecture_md {

struct Page : Example {};

}  // namespace docs::architecture_md
