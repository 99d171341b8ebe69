#include <strata/core/error.h>

namespace strata {

// Out of line, so that the many files that throw need not compile them.
Error::Error(std::string message) : message_(std::move(message)) {}
Error::Error(const Error& other) = default;
Error::Error(Error&& other) noexcept = default;
Error& Error::operator=(const Error& other) = default;
Error& Error::operator=(Error&& other) noexcept = default;
Error::~Error() = default;

const char* Error::what() const noexcept {
  return text_.empty() ? message_.c_str() : text_.c_str();
}

void Error::attribute_to(std::string_view op) {
  if (op_.empty()) {
    op_ = op;
  }
  text_ = op == op_ ? fmt::format("{}: {}", op_, message_)
                    : fmt::format("{}: {} (inside a call of {})", op_, message_, op);
}

}  // namespace strata
