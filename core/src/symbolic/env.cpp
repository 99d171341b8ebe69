#include "env.h"

#include <algorithm>
#include <atomic>
#include <bit>

namespace strata::symbolic {
namespace {

constexpr uint32_t id_count = uint32_t{1} << 24;
constexpr uint32_t most_alive = uint32_t{1} << 16;

/// Finds an environment from the id in a word, without a lock. Ids are handed out in turn, so a
/// stale word matches no entry until all 16 million have been used.
struct Directory {
  struct Entry {
    std::atomic<uint32_t> id{0};
    std::atomic<Env*> env{nullptr};
  };

  Entry& entry(uint32_t id) { return entries[id % most_alive]; }

  uint32_t add(Env* env) {
    for (uint32_t tries = 0; tries < most_alive; ++tries) {
      const uint32_t id = next_id.fetch_add(1) % id_count;
      Env* vacant = nullptr;
      if (id != 0 && entry(id).env.compare_exchange_strong(vacant, env)) {
        entry(id).id = id;
        return id;
      }
    }
    throw ValueError("at most {} ShapeEnvs can be alive at once", most_alive);
  }

  void remove(uint32_t id) {
    entry(id).id = 0;
    entry(id).env = nullptr;
  }

  std::atomic<uint32_t> next_id{0};
  std::array<Entry, most_alive> entries{};
};

constinit Directory directory;
std::atomic<uint64_t> envs_made{0};

void add_identity(const detail::Formula& formula, std::vector<int64_t>& identity) {
  identity.insert(identity.end(),
                  {static_cast<int64_t>(formula.kind()), std::ssize(formula.operands()),
                   formula.number().word(), std::ssize(formula.function())});
  identity.insert(identity.end(), formula.function().begin(), formula.function().end());
  for (const detail::Formula& operand : formula.operands()) {
    add_identity(operand, identity);
  }
}

/// Ascending.
Words distinct_words(Words words) {
  std::ranges::sort(words);
  return {words.begin(), std::ranges::unique(words).begin()};
}

/// What tells one node from another.
std::vector<int64_t> identity_of(const Node& node) {
  std::vector<int64_t> identity{static_cast<int64_t>(node.form), static_cast<int64_t>(node.op)};
  identity.insert(identity.end(), node.operands.begin(), node.operands.end());
  if (node.form == Node::Form::sum) {
    for (const Term& term : node.polynomial.terms()) {
      identity.push_back(term.coefficient);
      identity.push_back(std::ssize(term.factors));
      identity.insert(identity.end(), term.factors.begin(), term.factors.end());
    }
  }
  if (node.formula) {
    add_identity(*node.formula, identity);
  }
  return identity;
}

}  // namespace

Env::Env() : id_(directory.add(this)), serial_(envs_made++) {}

uint64_t Env::next_serial() { return envs_made; }

Env::~Env() { directory.remove(id_); }

Env* Env::find(Word word) {
  const auto id = static_cast<uint32_t>(word >> position_bits) % id_count;
  const Directory::Entry& entry = directory.entry(id);
  Env* const env = id != 0 && entry.id == id ? entry.env.load() : nullptr;
  return env != nullptr && position_of(word) < env->nodes_.size() ? env : nullptr;
}

Env& Env::of(Word word) {
  Env* const env = find(word);
  if (env == nullptr) [[unlikely]] {
    throw ValueError(
        "a symbolic value was used after its ShapeEnv was destroyed; it has outlived the trace "
        "that made it");
  }
  return *env;
}

void Env::require_own(Word word) const {
  if (is_symbolic_word(word) && &of(word) != this) [[unlikely]] {
    throw ValueError("{} belongs to another ShapeEnv; the symbols of two traces cannot be mixed",
                     of(word).text(word));
  }
}

Word Env::append(Node added) {
  if (nodes_.size() >> position_bits != 0) {
    throw ValueError("a ShapeEnv can hold at most {} expressions", nodes_.size());
  }
  const auto word = static_cast<Word>(detail::symbolic_tag << 48 | uint64_t{id_} << position_bits |
                                      nodes_.size());
  const bool is_integer = added.kind == Scalar::Kind::integer;
  if (added.form == Node::Form::symbol || (is_integer && added.form != Node::Form::sum)) {
    added.slot = slot_count_++;
    added.polynomial = Polynomial::of_atom(word);
  }
  if (added.form == Node::Form::symbol) {
    added.symbols = {word};
  }
  nodes_.push_back(std::make_unique<Node>(std::move(added)));
  return word;
}

Scalar Env::add_symbol(Node symbol) {
  if (symbol.name.empty()) {
    symbol.name = symbol.example ? fmt::format("s{}", backed_count_++)
                                 : fmt::format("u{}", unbacked_count_++);
  }
  return symbols_.emplace_back(to_scalar(append(std::move(symbol))));
}

Word Env::intern(Node wanted) {
  std::vector<int64_t> identity = identity_of(wanted);
  if (const auto found = interned_.find(identity); found != interned_.end()) {
    return found->second;
  }
  // Each part once: an atom of many symbols may be a factor of each term.
  Words parts = wanted.operands;
  for (const Term& term : wanted.polynomial.terms()) {
    std::ranges::copy(term.factors, std::back_inserter(parts));
  }
  bool is_backed = true;
  Words symbols;
  for (const Word part : distinct_words(std::move(parts))) {
    if (is_symbolic_word(part)) {
      is_backed = is_backed && node(part).example;
      std::ranges::copy(node(part).symbols, std::back_inserter(symbols));
    }
  }
  wanted.symbols = distinct_words(std::move(symbols));
  if (is_backed) {
    // This throws where the untraced program would: on overflow and on division by zero.
    wanted.example = compute(wanted, [&](Word part) {
      return is_symbolic_word(part) ? node(part).example.value_or(0) : part;
    });
  }
  const Word word = append(std::move(wanted));
  interned_.emplace(std::move(identity), word);
  return word;
}

Word Env::intern(const Polynomial& value) {
  if (value.is_constant()) {
    return SymInt(value.constant()).word();
  }
  const std::optional<Atom> alone = value.as_atom();
  return alone ? *alone : intern(Node{.form = Node::Form::sum, .polynomial = value});
}

Scalar Env::to_scalar(Word word) const { return Scalar::from_symbolic_word(node(word).kind, word); }

Polynomial Env::polynomial(Word word) const {
  return is_symbolic_word(word) ? node(word).polynomial : word;
}

std::optional<int64_t> Env::example(const Polynomial& value) const {
  for (const Term& term : value.terms()) {
    if (!std::ranges::all_of(term.factors, [&](Atom x) { return node(x).example.has_value(); })) {
      return std::nullopt;
    }
  }
  return compute(value, [&](Atom x) { return node(x).example.value_or(0); });
}

size_t Env::CallHash::operator()(const Call& call) const noexcept {
  uint64_t hash = 0;
  for (const int64_t part : call) {
    hash = (hash + static_cast<uint64_t>(part)) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

Scalar scalar_of(Scalar::Kind kind, Word word) {
  if (is_symbolic_word(word)) {
    return Scalar::from_symbolic_word(kind, word);
  }
  if (kind == Scalar::Kind::floating) {
    return std::bit_cast<double>(word);
  }
  return kind == Scalar::Kind::boolean ? Scalar(word != 0) : Scalar(word);
}

Word compute_formula(const Node& node, const Words& values) {
  const auto value_of = [&](const Scalar& number) {
    const auto* const operand = std::ranges::lower_bound(node.operands, number.word());
    return scalar_of(number.kind(), values[operand - node.operands.begin()]);
  };
  const Scalar result = node.formula.value().with_numbers(value_of).value();
  // SymInt refuses a plain number that would be taken for the name of a node.
  return result.is_symbolic() ? result.word() : SymInt(result.word()).word();
}

Word compute(SymOp op, Word a, Word b) {
  const SymInt x = SymInt::from_word(a);
  const SymInt y = SymInt::from_word(b);
  switch (op) {
    case SymOp::add: return (x + y).word();
    case SymOp::subtract: return (x - y).word();
    case SymOp::multiply: return (x * y).word();
    case SymOp::floor_divide: return (x / y).word();
    case SymOp::modulo: return (x % y).word();
    case SymOp::min: return sym_min(x, y).word();
    case SymOp::max: return sym_max(x, y).word();
    case SymOp::equal: return (x == y).word();
    case SymOp::less: return (x < y).word();
    case SymOp::logical_and: return (SymBool::from_word(a) & SymBool::from_word(b)).word();
    case SymOp::logical_or: break;
  }
  return (SymBool::from_word(a) | SymBool::from_word(b)).word();
}

}  // namespace strata::symbolic
