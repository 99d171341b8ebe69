#pragma once

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <strata/runtime.h>

#include <array>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

// Checks which call a C++ function makes, by stopping it on entry. Nothing runs, so the arguments
// need not make sense; they only have to differ from each other and from the defaults.
namespace strata {

class StoppedCall : public std::exception {
 public:
  StoppedCall(const Op& called, Arguments given) : op(called), args(given.begin(), given.end()) {}

  Op op;
  Values args;
};

class CallStopper final : public Mode {
 public:
  CallStopper() : Mode(Key::pre_autograd) {}
  // NOLINTNEXTLINE(bugprone-exception-copy-constructor-throws): only a test copies it.
  Values handle(const Op& op, Arguments args) override { throw StoppedCall(op, args); }
};

class Forwarding : public ::testing::Test {
 protected:
  Forwarding() {
    for (int64_t i = 0; i < 16; ++i) {
      x.push_back(zeros({i + 1}));
      out.push_back(zeros({i + 1, 2}));
      list.push_back({x.back(), out.back()});
      dims.push_back({i + 20, i + 40});
    }
  }

  /// A lambda that is called without instantiating anything for it but one function.
  class Statement {
   public:
    template <class F>
    explicit Statement(const F& f)
        : lambda_(&f), run_([](const void* lambda) { (*static_cast<const F*>(lambda))(); }) {}

    /// The first call that it makes.
    [[nodiscard]] StoppedCall first_call() const {
      CallStopper stopper;
      const ModeScope scope(stopper);
      try {
        run_(lambda_);
      } catch (const StoppedCall& call) {
        return call;
      }
      throw std::logic_error("no operator was called");
    }

   private:
    const void* lambda_;
    void (*run_)(const void*);
  };

  /// A value prints a tensor's shape, which tells the tensors here apart.
  [[nodiscard]] static std::string text_of(const Op& op, Arguments args) {
    return fmt::format("{}({})", op, fmt::join(args, ", "));
  }

  static void expect_same_call(const StoppedCall& a, const StoppedCall& b) {
    EXPECT_EQ(text_of(a.op, a.args), text_of(b.op, b.args));
  }

  /// The schema's arguments that these C++ arguments stand for.
  template <class... Args>
  [[nodiscard]] static Values schema_arguments(const Args&... args) {
    Values values;
    (append(values, args), ...);
    return values;
  }

  /// `call` must be of the operator that `function` names, with the arguments `given` and then the
  /// schema's defaults. An `_out` function is given its `out` tensors first.
  void expect_call(const StoppedCall& call, std::string_view function, Values given) const {
    const Schema& schema = call.op.schema();
    EXPECT_EQ(plain_name(schema.bare_name()), plain_name(function));

    const auto is_out = [&](const Value& value) {
      return value.is_tensor() && value.as<Tensor>().dim() == out[0].dim();
    };
    const Values outs(given.begin(), std::ranges::find_if_not(given, is_out));
    Values expected(given.begin() + outs.size(), given.end());
    const size_t written = schema.is_mutating() ? outs.size() : 0;
    while (expected.size() + written < schema.arguments.size()) {
      const Parameter& left = schema.arguments[expected.size()];
      ASSERT_TRUE(left.default_value) << function << " leaves out " << left.name;
      expected.push_back(*left.default_value);
    }
    for (size_t i = 0; i < written; ++i) {
      expected.push_back(outs[i]);
    }
    EXPECT_EQ(text_of(call.op, call.args), text_of(call.op, expected));

    if (outs.size() != written) {
      for (const Op& op : all_ops()) {
        EXPECT_FALSE(adds_arguments(op.schema(), schema, outs.size()))
            << function << " copies, although there is " << op;
      }
    }
  }

  std::vector<Tensor> x;
  std::vector<Tensor> out;
  std::vector<std::vector<Tensor>> list;
  std::vector<Dims> dims;
  std::vector<double> scales = {0.25, 0.75};
  std::array<bool, 3> mask = {true, true, false};
  TensorOptions options = {DType::int16, Device()};
  Generator generator{1};

 private:
  /// Without a namespace, a leading underscore or `_out`.
  static std::string_view plain_name(std::string_view name) {
    name.remove_prefix(name.rfind(':') + 1);
    name.remove_prefix(name.starts_with('_') ? 1 : 0);
    name.remove_suffix(name.ends_with("_out") ? 4 : 0);
    return name;
  }

  /// Whether `longer` is `schema` with `count` more arguments, of which the last is written.
  static bool adds_arguments(const Schema& longer, const Schema& schema, size_t count) {
    return longer.name == schema.name &&
           longer.arguments.size() == schema.arguments.size() + count &&
           longer.arguments.back().is_written() &&
           std::ranges::equal(std::span(longer.arguments).first(schema.arguments.size()),
                              schema.arguments, {}, &Parameter::type, &Parameter::type);
  }

  template <class T>
  static void append(Values& values, const T& argument) {
    if constexpr (std::is_same_v<T, TensorOptions>) {
      values.push_back(argument.dtype);
      values.emplace_back();
      values.push_back(argument.device);
      values.emplace_back();
    } else if constexpr (std::is_same_v<T, std::array<bool, 3>>) {
      values.push_back(std::vector<bool>(argument.begin(), argument.end()));
    } else if constexpr (std::is_same_v<T, std::tuple<Tensor, Tensor>>) {
      values.push_back(std::vector{std::get<0>(argument), std::get<1>(argument)});
    } else if constexpr (std::is_constructible_v<Value, T>) {
      values.emplace_back(argument);
    } else {
      values.push_back(static_cast<int64_t>(argument));
    }
  }
};

}  // namespace strata

// Macros, because only a call that is written out gets the function's default arguments.

#define FIRST_CALL(expression) Statement([&] { (void)(expression); }).first_call()

/// `expression` calls the operator `name` with these arguments, and then the schema's defaults.
#define EXPECT_CALLS_AS(expression, name, ...) \
  expect_call(FIRST_CALL(expression), name, schema_arguments(__VA_ARGS__))

#define EXPECT_CALLS(function, ...) EXPECT_CALLS_AS(function(__VA_ARGS__), #function, __VA_ARGS__)

#define EXPECT_SAME_CALL(a, b) expect_same_call(FIRST_CALL(a), FIRST_CALL(b))
