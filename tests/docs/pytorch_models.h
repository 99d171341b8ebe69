#pragma once

#include "example.h"

namespace docs::pytorch_models_md {

struct Page : ResnetExample {};

}  // namespace docs::pytorch_models_md
