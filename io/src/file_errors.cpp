#include <strata/io/detail/file_errors.h>

#include <cerrno>
#include <system_error>

namespace strata::detail {

std::string in_quotes(std::string_view text) {
  constexpr size_t longest = 200;
  std::string shown = "'";
  for (const char c : text.substr(0, longest)) {
    if (c == '\'' || c == '\\') {
      shown += {'\\', c};
    } else if (c >= ' ' && c <= '~') {
      shown += c;
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return shown + (text.size() > longest ? "'..." : "'");
}

void throw_system_error() {
  const int code = errno;
  throw IoError(std::generic_category().message(code));
}

}  // namespace strata::detail
