#include <strata/core/sym_int.h>

namespace strata::detail {
namespace {

[[noreturn]] void throw_no_symbols() { throw ValueError("no symbol has this name"); }

}  // namespace

int64_t sym_apply(SymOp op, int64_t a, int64_t b) {
  if (is_symbolic_word(a) || is_symbolic_word(b)) {
    throw_no_symbols();
  }
  if (op != SymOp::floor_divide && op != SymOp::modulo) {
    throw ShapeError("size arithmetic on {} and {} overflows 64 bits", a, b);
  }
  if (b == 0) {
    throw ValueError("size arithmetic divides {} by zero", a);
  }
  if (b == -1) {
    return op == SymOp::modulo ? 0 : (-SymInt(a)).word();
  }
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return op == SymOp::modulo ? (a % b) + (rounded_up ? b : 0) : (a / b) - (rounded_up ? 1 : 0);
}

int64_t sym_negate(int64_t) { throw_no_symbols(); }
int64_t sym_guard(int64_t) { throw_no_symbols(); }
std::optional<int64_t> sym_known(int64_t) { throw_no_symbols(); }
std::optional<int64_t> sym_try_guard(int64_t) { throw_no_symbols(); }
bool sym_expect(int64_t) { throw_no_symbols(); }
std::string sym_text(int64_t) { throw_no_symbols(); }

}  // namespace strata::detail
