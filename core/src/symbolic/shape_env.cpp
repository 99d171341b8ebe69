#include <strata/core/detail/declared_range.h>
#include <strata/core/detail/nested_env.h>
#include <strata/core/shape_env.h>

#include "env.h"

// The ways into an environment: the slow paths of SymInt and SymBool, and ShapeEnv.
namespace strata {

using symbolic::Env;
using symbolic::Node;

namespace {

const Node& node_of(const Scalar& value) { return Env::of(value.word()).node(value.word()); }

/// `word` in the environment that the thread computes in. It may turn out to be plain there.
int64_t local(int64_t word) {
  return detail::is_symbolic_word(word)
             ? detail::NestedEnv::localize(Env::of(word).to_scalar(word)).word()
             : word;
}

/// What `method` of its environment says of `word`, or the word itself if it is plain.
template <class Result>
Result ask(Result (Env::*method)(int64_t), int64_t word) {
  word = local(word);
  return detail::is_symbolic_word(word) ? (Env::of(word).*method)(word) : word;
}

}  // namespace

int64_t detail::sym_apply(SymOp op, int64_t a, int64_t b) {
  if (is_symbolic_word(a) || is_symbolic_word(b)) {
    a = local(a);
    b = local(b);
    if (!is_symbolic_word(a) && !is_symbolic_word(b)) {
      return symbolic::compute(op, a, b);
    }
    return Env::of(is_symbolic_word(a) ? a : b).apply(op, a, b);
  }
  switch (op) {
    case SymOp::floor_divide: return SymInt(symbolic::floor_quotient(a, b)).word();
    case SymOp::modulo: return SymInt(symbolic::floor_remainder(a, b)).word();
    default: symbolic::throw_overflow(a, b);
  }
}

int64_t detail::sym_negate(int64_t condition) {
  condition = local(condition);
  return is_symbolic_word(condition) ? Env::of(condition).negate(condition) : 1 - condition;
}

int64_t detail::sym_guard(int64_t word) { return ask(&Env::guard, word); }

std::optional<int64_t> detail::sym_known(int64_t word) { return ask(&Env::known, word); }

std::optional<int64_t> detail::sym_try_guard(int64_t word) { return ask(&Env::try_guard, word); }

bool symbolic::expect(SymBool condition, std::string_view message) {
  const int64_t word = local(condition.word());
  return is_symbolic_word(word) ? Env::of(word).expect(word, message) : word != 0;
}

bool detail::sym_expect(int64_t condition) {
  return symbolic::expect(SymBool::from_word(condition), {});
}

std::string detail::sym_text(int64_t word) {
  const Env* const env = Env::find(word);
  return env != nullptr ? env->text(word) : "<expired symbol>";
}

void check(SymBool condition, std::string_view message) {
  if (!symbolic::expect(condition, message)) {
    throw ValueError("check failed: {}", message.empty() ? to_string(condition) : message);
  }
}

std::string to_string(SymRange range) {
  return fmt::format("{}, {}", range.min == INT64_MIN ? "(-inf" : fmt::format("[{}", range.min),
                     range.max == INT64_MAX ? "inf)" : fmt::format("{}]", range.max));
}

ShapeEnv::ShapeEnv() : env_(std::make_shared<Env>()) {}

ShapeEnv::ShapeEnv(std::shared_ptr<Env> env) : env_(std::move(env)) {}

std::optional<ShapeEnv> ShapeEnv::of(const Scalar& value) {
  if (!value.is_symbolic()) {
    return std::nullopt;
  }
  return ShapeEnv(Env::of(value.word()).shared_from_this());
}

SymInt ShapeEnv::new_symbol(int64_t example, SymRange range, std::string_view name) const {
  if (example < range.min || example > range.max) {
    throw ValueError("new_symbol: argument 'example' is {}, which lies outside the range {}",
                     example, range);
  }
  return env_
      ->add_symbol(
          {.example = SymInt(example).word(), .name = std::string(name), .declared = range})
      .to_sym_int();
}

SymInt ShapeEnv::new_unbacked_int(std::string_view origin, SymRange range) const {
  if (range.min > range.max) {
    throw ValueError("new_unbacked_int: argument 'range' is {}, which is empty", range);
  }
  return env_->add_symbol({.origin = std::string(origin), .declared = range}).to_sym_int();
}

Scalar ShapeEnv::new_unbacked_number(std::string_view origin, Scalar::Kind kind) const {
  return env_->add_symbol({.kind = kind, .origin = std::string(origin)});
}

std::span<const Scalar> ShapeEnv::symbols() const { return env_->symbols(); }

std::span<const SymBool> ShapeEnv::guards() const { return env_->guards(); }

std::span<const Assertion> ShapeEnv::assertions() const { return env_->assertions(); }

bool is_symbol(const Scalar& value) {
  return value.is_symbolic() && node_of(value).form == Node::Form::symbol;
}

std::vector<Scalar> symbols_of(const Scalar& value) {
  std::vector<Scalar> symbols;
  if (value.is_symbolic()) {
    for (const int64_t symbol : node_of(value).symbols) {
      symbols.push_back(Env::of(symbol).to_scalar(symbol));
    }
  }
  return symbols;
}

SymRange detail::declared_range(const Scalar& symbol) { return node_of(symbol).declared; }

std::optional<int64_t> detail::declared_example(SymInt value) {
  return value.is_symbolic() ? node_of(value).example : value.word();
}

std::optional<Scalar> example_of(const Scalar& value) {
  const Scalar simplest = simplify(value);
  if (!simplest.is_symbolic()) {
    return simplest;
  }
  const std::optional<int64_t> example = node_of(simplest).example;
  return example ? std::optional(symbolic::scalar_of(value.kind(), *example)) : std::nullopt;
}

SymRange range_of(SymInt value) {
  if (!value.is_symbolic()) {
    return {value.word(), value.word()};
  }
  const detail::NestedEnv::Pause in_its_own_terms;
  Env& env = Env::of(value.word());
  return env.range(env.current(value.word()));
}

Scalar simplify(const Scalar& value) {
  if (!value.is_symbolic() || value.is_floating()) {
    return value;
  }
  const detail::NestedEnv::Pause in_its_own_terms;
  return symbolic::scalar_of(value.kind(), Env::of(value.word()).current(value.word()));
}

}  // namespace strata
