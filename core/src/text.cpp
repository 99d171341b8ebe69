#include <fmt/format.h>
#include <strata/core/source_location.h>
#include <strata/core/text.h>

namespace strata {

const char* detail::parse_text_format(StringFormatter& formatter,
                                      fmt::format_parse_context& context) {
  return formatter.parse(context);
}

fmt::appender detail::format_text(const StringFormatter& formatter, std::string_view text,
                                  fmt::format_context& context) {
  return formatter.format(text, context);
}

void detail::refuse_number_format() {
  throw fmt::format_error("a precision is written {:[width].digits[e|f|g]}, with plain numbers");
}

std::string to_string(const SourceLocation& location) {
  return fmt::format("{}:{}", location.file, location.line);
}

}  // namespace strata
