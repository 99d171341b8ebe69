#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/testing/op_database.h>
#include <strata/testing/schema_samples.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

// Finds calls that an operator accepts, by drawing arguments that suit its schema.
namespace strata {
namespace {

class SchemaSampler {
 public:
  SchemaSampler(const Op& op, DType dtype) : op_(op), make_(dtype) {}

  /// Up to `count` calls that give finite results.
  [[nodiscard]] std::vector<Values> calls(size_t count) {
    constexpr int most_attempts = 600;
    std::vector<Values> found;
    for (int attempt = 0; attempt < most_attempts && found.size() < count; ++attempt) {
      rank_ = pick<int64_t>({1, 2, 2, 2, 3, 4, 5, 0});
      size_ = rank_ > 3 ? 2 : pick<int64_t>({3, 3, 2, 4});
      Values args;
      for (const Parameter& parameter : op_.schema().arguments) {
        const bool keeps_default = parameter.default_value && pick({true, false});
        args.push_back(keeps_default ? *parameter.default_value : draw(parameter));
      }
      if (gives_finite_results(args)) {
        found.push_back(args);
      }
    }
    return found;
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  [[nodiscard]] bool gives_finite_results(const Values& args) const {
    try {
      bool is_finite = true;
      for_each_tensor(op_.call(args), [&](const Tensor& x) {
        is_finite = is_finite && all(isfinite(x)).item<bool>();
      });
      return is_finite;
    } catch (const Error&) {
      return false;
    }
  }

  Tensor draw_tensor(const std::string& name) {
    const auto rank =
        pick<int64_t>({rank_, rank_, rank_, rank_, 1, 1, 2, std::max<int64_t>(rank_ - 1, 0), 0});
    const Shape shape(static_cast<size_t>(rank), size_);
    if (name == "condition" || name == "mask") {
      return make_.mask(shape);
    }
    if (name == "offsets") {
      return tensor({0, 1});
    }
    if (name.starts_with("ind") || name == "repeats" || (name == "target" && pick({true, false}))) {
      return make_.indices(shape, size_);
    }
    return pick({true, true, false}) ? make_(shape, -3, 3) : make_(shape, 0.05, 0.95);
  }

  /// Numbers are short binary fractions, which every dtype holds.
  Value draw(const Parameter& parameter) {
    const Type& type = parameter.type;
    if (type.is_optional && pick({true, false, false})) {
      return {};
    }
    if (type.is_list && !type.holds_tensors() && !type.accepts(Value::Kind::int_list)) {
      return draw_elements(parameter);
    }
    switch (type.base) {
      case Type::Base::tensor:
        return type.is_list
                   ? Value(std::vector{draw_tensor(parameter.name), draw_tensor(parameter.name)})
                   : Value(draw_tensor(parameter.name));
      case Type::Base::integer:
      case Type::Base::sym_int: {
        const auto number = pick<int64_t>({0, 1, 1, 2, size_, 5});
        const int64_t length = type.length > 0 ? type.length : pick<int64_t>({1, 1, 2, 3, rank_});
        return type.is_list ? Value(Dims(static_cast<size_t>(length), number)) : Value(number);
      }
      case Type::Base::floating:
      case Type::Base::sym_float: return pick({0.0, 0.125, 0.5, 1.0, 3.0});
      case Type::Base::scalar: return pick<Value>({1, 2, 3, 0.5, -1.5});
      case Type::Base::boolean:
      case Type::Base::sym_bool: return pick({true, false});
      case Type::Base::int_list:
      case Type::Base::sym_int_list: {
        Dims row(pick<size_t>({2, 2, 1, static_cast<size_t>(rank_)}));
        std::ranges::generate(row, [&] { return pick<int64_t>({0, 1, 1, 2}); });
        return row;
      }
      case Type::Base::string:
        return pick({"floor", "mean", "prod", "add", "multiply", "fro", "ij", "ij,jk", "same",
                     "lower", "midpoint"});
      case Type::Base::dtype: return make_.dtype();
      case Type::Base::device: return type.is_optional ? Value() : Value(Device());
      default: return {};
    }
  }

  /// A list whose elements are drawn one by one. It often has one for each dimension, or for each
  /// tensor of a list.
  Value draw_elements(const Parameter& list) {
    Parameter element = list;
    element.type = {.base = list.type.base};
    const int64_t length =
        list.type.length > 0 ? list.type.length : pick<int64_t>({2, 2, 1, 3, rank_});
    std::vector<Value> items(static_cast<size_t>(length));
    std::ranges::generate(items, [&] { return draw(element); });
    return detail::make_list(items, list.type.base);
  }

  Op op_;
  Sampler make_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): every run is the same.
  int64_t rank_ = 0;
  int64_t size_ = 0;
};

}  // namespace

std::vector<Values> samples_from_schema(const Op& op, DType dtype, size_t count) {
  return SchemaSampler(op, dtype).calls(count);
}

}  // namespace strata
