#include <strata/runtime.h>

#include <any>
#include <deque>
#include <memory>
#include <set>
#include <variant>

#include "support.h"

// Classes in a tree that are no trees themselves. tests/messages has those that do not compile.
namespace strata {
namespace {

struct UnlistedWeight {
  Tensor weight;
};

struct LossSettings {
  enum class Kind : uint8_t { sum, mean };

  double scale = 1;
  std::string name = {};
  std::optional<int64_t> limit = {};
  Kind kind = Kind::sum;
  Shape shape = {};
  Scalar shift = 0;
  TensorOptions options = {};
  std::function<Tensor(const Tensor&)> activation = {};
  std::map<std::string, std::variant<int, std::string>> extras = {};
  std::vector<LossSettings> children = {};
};

template <class T>
struct AfterSettings {
  LossSettings settings;
  Scalar number;
  std::optional<double> rate;
  T last;
};

template <class T>
class PrivateHolder {
  [[maybe_unused]] T held_;
};

struct DeclaredEmpty : PrivateHolder<std::string> {
  [[maybe_unused]] static constexpr std::tuple<> tree_fields{};
};

template <class T>
struct ListedBranch {
  T value;
  std::vector<ListedBranch> children = {};
  static constexpr std::tuple tree_fields{Field{"value", &ListedBranch::value},
                                          Field{"children", &ListedBranch::children}};
};

template <class... T>
constexpr bool all_hide = (detail::hides_tensors<T>() && ...);
template <class... T>
constexpr bool none_hides = (!detail::hides_tensors<T>() && ...);

static_assert(all_hide<UnlistedWeight, std::pair<Tensor, UnlistedWeight>,
                       std::map<std::string, std::vector<std::optional<UnlistedWeight>>>,
                       ListedBranch<UnlistedWeight>>);
static_assert(all_hide<AfterSettings<Tensor>, AfterSettings<UnlistedWeight>,
                       AfterSettings<std::optional<Tensor>>, AfterSettings<std::vector<Tensor>>,
                       AfterSettings<std::array<Tensor, 2>>, AfterSettings<const Tensor&>,
                       AfterSettings<ListedBranch<Tensor>>, AfterSettings<Value>>);
static_assert(all_hide<std::deque<Tensor>, std::span<const Tensor>, SmallVector<Tensor, 2>, Values,
                       const Tensor*, std::shared_ptr<UnlistedWeight>, std::variant<int, Tensor>,
                       std::reference_wrapper<const Tensor>, std::any, PrivateHolder<Tensor>>);
static_assert(none_hides<double, const char*, std::string, std::string_view, DType, Device, Shape,
                         Dims, SymInt, SymBool, Scalar, Generator, TensorSpec, TensorOptions,
                         std::vector<bool>, std::set<int>, std::nullopt_t, ValueTree>);
static_assert(none_hides<LossSettings, const LossSettings*, AfterSettings<int>, PrivateHolder<int>,
                         DeclaredEmpty, ListedBranch<Tensor>, ListedBranch<LossSettings>>);

TEST(HiddenTensors, AreNotSuspectedInOptions) {
  using Input = std::pair<Tensor, LossSettings>;
  const auto f = [](const Input& in) { return sum(in.first * in.first) * in.second.scale; };
  const Input input(tensor({3.0, 4.0}), {.scale = 5, .name = "square"});
  const Input gradient = grad(f)(input);
  EXPECT_THAT(gradient.first, HasValues({30, 40}));
  EXPECT_EQ(gradient.second.name, "square");
  EXPECT_THAT(jvp(f, input, Input(ones({2}), {})).second, HasValues(70));
  EXPECT_THAT(vmap(f)(input), HasValues({45, 80}));
}

TEST(HiddenTensors, MayBeInAnArgumentThatIsPassedWhole) {
  const auto f = [](const Tensor& x, const UnlistedWeight& p) { return sum(x * p.weight); };
  const UnlistedWeight p{tensor({3.0, 4.0})};
  EXPECT_THAT(grad(f)(ones({2}), p), HasValues({3, 4}));
  EXPECT_THAT(jacfwd(f)(ones({2}), p), HasValues({3, 4}));
  EXPECT_THAT(vmap(f, {.in_dims = {0, none}})(tensor({1.0, 2.0}), p), HasValues({7, 14}));
}

TEST(HiddenTensors, CannotBeMappedOver) {
  using Input = std::pair<Tensor, std::optional<UnlistedWeight>>;
  const auto f = [](const Input& in) {
    return in.second ? in.first * in.second->weight : in.first;
  };
  const Input input(tensor({1.0, 2.0}), UnlistedWeight{tensor({3.0, 4.0})});
  EXPECT_THAT([&] { return vmap(f)(input); }, Fails<ValueError>("[0][1]", "tree_fields", "none"));
  EXPECT_THAT(vmap(f)(Input(input.first, std::nullopt)), HasValues({1, 2}));
}

}  // namespace
}  // namespace strata
