#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <strata/core/shape_env.h>
#include <strata/core/tensor_spec.h>

#include <array>
#include <random>
#include <set>

// Each property draws one seed from RapidCheck and grows its case from that.
namespace strata {
namespace {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }

 private:
  std::minstd_rand engine_;
};

void for_many_seeds(void (*property)(Dice&)) {
  EXPECT_TRUE(rc::check([property] {
    Dice dice(*rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
    for (int round = 0; round < 5; ++round) {
      property(dice);
    }
  }));
}

void require(bool holds, const std::string& what) {
  if (!holds) {
    RC_FAIL(what);
  }
}

using Point = std::array<SymInt, 3>;
constexpr std::array<SymRange, 3> ranges = {SymRange{}, SymRange{1, 5}, SymRange::all()};

Point random_point(Dice& dice) {
  return {dice.between(0, 6), dice.between(1, 5), dice.between(-4, 6)};
}

/// The same dice give the same expression, over symbols or over plain integers.
SymInt random_integer(Dice& dice, const Point& leaves, int depth) {
  const int64_t choice = dice.between(depth == 0 ? 8 : 0, 10);
  if (choice >= 8) {
    return choice == 8 ? dice.between(-3, 4) : leaves[dice.between(0, 2)];
  }
  const SymInt a = random_integer(dice, leaves, depth - 1);
  const SymInt b = random_integer(dice, leaves, depth - 1);
  switch (choice) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return a / b;
    case 4: return a % b;
    case 5: return sym_min(a, b);
    case 6: return sym_max(a, b);
    default: return a / dice.between(2, 3);
  }
}

SymBool random_condition(Dice& dice, const Point& leaves, int depth) {
  const int64_t choice = dice.between(depth == 0 ? 2 : 0, 9);
  if (choice < 2) {
    const SymBool a = random_condition(dice, leaves, depth - 1);
    const SymBool b = random_condition(dice, leaves, depth - 1);
    return choice == 0 ? a & b : a | b;
  }
  const SymInt a = random_integer(dice, leaves, static_cast<int>(dice.between(0, 2)));
  const SymInt b = random_integer(dice, leaves, static_cast<int>(dice.between(0, 1)));
  const SymBool comparison = choice < 5 ? a == b : a < b;
  return dice.between(0, 1) == 0 ? comparison : !comparison;
}

/// One step of a random program: an integer to compute, or a condition to ask about or assume.
Scalar random_step(uint64_t seed, const Point& leaves) {
  Dice dice(seed);
  return seed % 3 == 0 ? Scalar(random_integer(dice, leaves, 3))
                       : Scalar(random_condition(dice, leaves, 1));
}

/// Nothing if the step divides by zero.
std::optional<int64_t> plain_step(uint64_t seed, const Point& point) {
  try {
    return random_step(seed, point).word();
  } catch (const ValueError&) {
    return std::nullopt;
  }
}

bool passes_assumptions(const ShapeEnv& env, Bindings& bindings) {
  try {
    return !bindings.check_guards() &&
           std::ranges::none_of(env.assertions(),
                                [&](const auto& each) { return bindings.check(each).has_value(); });
  } catch (const ValueError&) {
    return false;  // A guard that relies on an assertion may divide by zero where that fails.
  }
}

void symbolic_agrees_with_plain(Dice& dice) {
  const ShapeEnv env;
  const Point example = random_point(dice);
  const Point symbols = {env.new_symbol(example[0].word(), ranges[0]),
                         env.new_symbol(example[1].word(), ranges[1]),
                         dice.between(0, 1) == 0 ? env.new_symbol(example[2].word(), ranges[2])
                                                 : env.new_unbacked_int("test", ranges[2])};
  std::vector<Point> points{example};
  std::generate_n(std::back_inserter(points), 40, [&] { return random_point(dice); });
  std::vector<std::pair<uint64_t, Scalar>> steps;

  for (int count = 0; count < 8; ++count) {
    const auto seed = static_cast<uint64_t>(dice.between(0, INT32_MAX));
    const std::optional<int64_t> at_example = plain_step(seed, example);
    if (!at_example) {
      continue;
    }
    std::erase_if(points, [&](const Point& point) { return !plain_step(seed, point); });
    const Scalar step = random_step(seed, symbols);
    steps.emplace_back(seed, step);
    if (step.is_bool() && dice.between(0, 1) == 0) {
      const SymBool fact = *at_example == 1 ? step.to_sym_bool() : !step.to_sym_bool();
      require(expect(fact), to_string(fact) + " holds for the example");
      const size_t assumed = env.guards().size() + env.assertions().size();
      require(expect(fact) && env.guards().size() + env.assertions().size() == assumed,
              to_string(fact) + " is assumed once");
    }
    for (const Point& point : points) {
      Bindings bindings(env);
      for (size_t i = 0; i < point.size(); ++i) {
        require(!bindings.bind(symbols[i], point[i]), "a new symbol takes any value");
      }
      if (!passes_assumptions(env, bindings)) {
        require(&point != points.data(), "the example passes its own guards");
        continue;
      }
      for (const auto& [old_seed, old] : steps) {
        const int64_t wanted = plain_step(old_seed, point).value_or(0);
        const SymRange range = old.is_bool() ? SymRange{0, 1} : range_of(old.to_sym_int());
        if (bindings.evaluate(old).word() != wanted ||
            bindings.evaluate(simplify(old)).word() != wanted || wanted < range.min ||
            wanted > range.max) {
          RC_FAIL(fmt::format("{}, now {} in {}, should be {} at ({}) given {}", old, simplify(old),
                              range, wanted, fmt::join(point, ", "),
                              fmt::join(env.guards(), ", ")));
        }
      }
    }
  }
}

TEST(SymbolicProperty, AgreesWithPlainArithmeticWhereverTheGuardsHold) {
  for_many_seeds(symbolic_agrees_with_plain);
}

void small_vector_acts_as_vector(Dice& dice) {
  SmallVector<std::string, 2> small;
  std::vector<std::string> model;
  for (int step = 0; step < 40; ++step) {
    const std::string item(30, static_cast<char>('a' + step % 26));
    const int64_t first = dice.between(0, std::ssize(model));
    const int64_t last = dice.between(first, std::ssize(model));
    const int64_t choice = dice.between(0, 6);
    const auto act = [&]<class List>(List& list) {
      switch (choice) {
        case 0: list.push_back(list.empty() ? item : list.front()); break;
        case 1: list.insert(list.begin() + first, item); break;
        case 2: list.erase(list.begin() + first, list.begin() + last); break;
        case 3: list.resize(static_cast<size_t>(first + last), item); break;
        case 4: list = List(list); break;
        case 5: list.resize(list.size() + 3, list.empty() ? item : list.back()); break;
        default: {
          const List moved = std::move(list);
          list = moved;
        }
      }
    };
    act(small);
    act(model);
    require(std::ranges::equal(small, model), fmt::format("action {} differs", choice));
  }
}

TEST(SmallVectorProperty, ActsAsAVectorDoes) { for_many_seeds(small_vector_acts_as_vector); }

void spec_predicates_match_addresses(Dice& dice) {
  for (int round = 0; round < 20; ++round) {
    TensorSpec spec({}, {}, DType::float32, dice.between(0, 2));
    std::vector<int64_t> addresses{spec.offset.word()};
    for (int64_t rank = dice.between(0, 3); rank > 0; --rank) {
      const int64_t size = dice.between(0, 3);
      const int64_t stride = dice.between(0, 6);
      spec.shape.push_back(size);
      spec.strides.push_back(stride);
      for (const int64_t base : std::exchange(addresses, {})) {
        for (int64_t i = 0; i < size; ++i) {
          addresses.push_back(base + (i * stride));
        }
      }
    }
    const std::set<int64_t> distinct(addresses.begin(), addresses.end());
    const int64_t extent = distinct.empty() ? 0 : *distinct.rbegin() + 1;
    const bool overlaps = distinct.size() != addresses.size();
    const bool dense =
        distinct.empty() || (!overlaps && extent - spec.offset.word() == std::ssize(addresses));
    require(spec.extent().word() == extent && spec.is_dense() == dense &&
                spec.is_contiguous() == (dense && std::ranges::is_sorted(addresses)) &&
                (spec.may_self_overlap() ? !dense : !overlaps) && spec.like(spec.dtype).is_dense(),
            to_string(spec));
  }
}

TEST(TensorSpecProperty, PredicatesMatchTheAddressesVisited) {
  for_many_seeds(spec_predicates_match_addresses);
}

}  // namespace
}  // namespace strata
