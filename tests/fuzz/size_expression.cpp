// Each line of the input is an expression over s0 to s5, u0 and u1, which may be a formula. A
// condition becomes a guard, with which the lines after it are simplified.
#include <strata/core/shape_env.h>

#include <cmath>
#include <map>
#include <sstream>

#include "pt2/arithmetic.h"
#include "pt2/expression.h"
#include "support.h"

namespace strata::fuzz {
namespace {

class Expressions {
 public:
  Expressions() {
    for (const int64_t example : {2, 3, 12, 1, 1, 0}) {
      const SymInt symbol = env_.new_symbol(example, {});
      symbols_.emplace(to_string(symbol), symbol);
    }
    for (const SymRange range : {SymRange(), SymRange::all()}) {
      const SymInt symbol = env_.new_unbacked_int("the data", range);
      symbols_.emplace(to_string(symbol), symbol);
    }
  }

  void add(std::string_view text) const {
    const std::optional<Scalar> value = parse(text, /*with_examples=*/false);
    if (!value) {
      return;
    }
    require(agree(value, parse(text, /*with_examples=*/true)), "simplifying keeps the value");
    require(agree(value, parse(to_string(*value), /*with_examples=*/false)),
            "printing keeps the value");
    if (value->is_bool() && example_of(*value)) {
      (void)static_cast<bool>(value->to_sym_bool());
    }
  }

 private:
  [[nodiscard]] std::optional<Scalar> parse(std::string_view text, bool with_examples) const {
    const auto formula =
        pt2::parse_formula(text, [&](std::string_view name) -> std::optional<Scalar> {
          const auto found = symbols_.find(name);
          if (found == symbols_.end()) {
            return std::nullopt;
          }
          return with_examples ? example_of(found->second) : found->second;
        });
    // The examples take Python's arithmetic, and so check that of a SymInt.
    std::optional<Scalar> value = formula && !with_examples ? pt2::fold(*formula) : std::nullopt;
    if (formula && !value) {
      (void)succeeds([&] { value = formula->value(); });
    }
    return value;
  }

  /// Either may be missing, as one form can overflow or pass a limit where the other does not.
  static bool agree(const std::optional<Scalar>& a, const std::optional<Scalar>& b) {
    const std::optional<Scalar> x = a ? example_of(*a) : std::nullopt;
    const std::optional<Scalar> y = b ? example_of(*b) : std::nullopt;
    if (!x || !y || (x->kind() == y->kind() && x->word() == y->word())) {
      return true;
    }
    // A power is a float only if its exponent is a negative constant.
    const auto first = x->to<double>();
    const auto second = y->to<double>();
    return (x->is_floating() || y->is_floating()) &&
           (first == second || (std::isnan(first) && std::isnan(second)));
  }

  ShapeEnv env_;
  std::map<std::string, Scalar, std::less<>> symbols_;
};

}  // namespace
}  // namespace strata::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const strata::fuzz::Expressions expressions;
  std::istringstream lines(std::string(strata::fuzz::text_of(data, size)));
  for (std::string line; std::getline(lines, line);) {
    // A guard may overflow.
    if (!strata::fuzz::succeeds([&] { expressions.add(line); })) {
      break;
    }
  }
  return 0;
}
