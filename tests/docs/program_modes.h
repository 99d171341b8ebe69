#pragma once

#include "example.h"

namespace docs::program_modes_md {

struct Page : ResnetExample {};

}  // namespace docs::program_modes_md
