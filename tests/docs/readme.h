#pragma once

#include "example.h"

namespace docs::README_md {

struct Page : ResnetExample {};

}  // namespace docs::README_md
