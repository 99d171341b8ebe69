#include <fmt/format.h>
#include <strata/graph/printable.h>

namespace strata {

std::string printable(std::string_view text, bool keeps_lines) {
  // fmt knows what can be printed. Its escapes for quotes and backslashes are not wanted here.
  const std::string quoted = fmt::format("{:?}", text);
  std::string plain;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] != '\\') {
      plain += quoted[i];
    } else if (const char next = quoted[++i]; next == '"' || next == '\\') {
      plain += next;
    } else {
      plain += next == 'n' && keeps_lines ? std::string("\n") : std::string{'\\', next};
    }
  }
  return plain;
}

}  // namespace strata
