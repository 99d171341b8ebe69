#pragma once

#include "example.h"

namespace docs::rules_md {

struct Page : Example {
  Library lib{"demo", Library::Kind::fragment};
};

}  // namespace docs::rules_md
