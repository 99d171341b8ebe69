#include <strata/kernels/low_level.h>

#include <algorithm>
#include <cstdio>

#include "builtin.h"
#include "functions/boxed_call.h"

namespace strata {
namespace {

/// The text may come from a file, and so must not steer the terminal.
Values print_line(const Op& /*op*/, Arguments args) {
  auto line = args[0].as<std::string>();
  std::ranges::replace_if(
      line, [](unsigned char c) { return (c < ' ' && c != '\n' && c != '\t') || c == 0x7f; }, '?');
  fmt::print("{}\n", line);
  (void)std::fflush(stdout);
  return {};
}

}  // namespace

void define_printing_ops(Builtins& libs) {
  libs.aten.define("_print(str s) -> ()")
      .shape([](const std::string& /*s*/) {})
      .default_kernel(print_line)
      .tag(Tag::effectful);
}

void low_level::print(std::string_view s) { call_boxed<"aten::_print", void>(s); }

}  // namespace strata
