#pragma once

#include "example.h"

namespace docs::plans_md {

struct Page : ResnetExample {};

}  // namespace docs::plans_md
