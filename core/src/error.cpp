#include <strata/core/error.h>

namespace strata {

void Error::attribute_to(std::string_view op) {
  if (op_.empty()) {
    op_ = op;
  }
  text_ = op == op_ ? fmt::format("{}: {}", op_, message_)
                    : fmt::format("{}: {} (inside a call of {})", op_, message_, op);
}

}  // namespace strata
