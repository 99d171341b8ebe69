#include <fmt/ranges.h>
#include <strata/autograd/autograd.h>
#include <strata/graph/detail/numbers.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/modes/fake.h>

#include <array>

#include "reference.h"

namespace strata::opchecking {
namespace {

/// One run, real or fake.
struct Run {
  Run(Arguments given, const Values& results, const std::vector<std::string>& names)
      : args(tensors_of(given)) {
    for (size_t i = 0; i < results.size(); ++i) {
      outcome.add(fmt::format("output {}", i), results[i]);
    }
    for (size_t i = 0; i < args.size(); ++i) {
      outcome.add(fmt::format("argument '{}'", names[i]), args[i]);
    }
  }

  Tensors args;
  /// The results, and then the arguments as the call left them.
  Outcome outcome;
};

/// Keeps the numbers that calls return. A composite may work its sizes out from them.
struct NumberLog final : Mode {
  Values handle(const Op& op, Arguments args) override {
    Values results = op.call(args);
    std::ranges::copy_if(results, std::back_inserter(numbers), &Value::is_number);
    return results;
  }

  Values numbers;
};

/// "argument 'x' itself, a view of argument 'y'": how a result relates to the rest of the call.
std::string aliasing_of(const Run& run, size_t index, const std::vector<std::string>& names) {
  const auto& result = run.outcome.values[index].as<Tensor>();
  std::vector<std::string> parts;
  for (size_t i = 0; i < run.args.size(); ++i) {
    if (result.shares_storage(run.args[i])) {
      parts.push_back(result.is_same(run.args[i])
                          ? fmt::format("argument '{}' itself", names[i])
                          : fmt::format("a view of argument '{}'", names[i]));
    }
  }
  for (size_t i = 0; i < index; ++i) {
    if (const Value& other = run.outcome.values[i];
        other.is_tensor() && result.shares_storage(other.as<Tensor>())) {
      parts.push_back(result.is_same(other.as<Tensor>()) ? run.outcome.names[i] + " itself"
                                                         : "a view of " + run.outcome.names[i]);
    }
  }
  return parts.empty() ? "a new tensor" : fmt::format("{}", fmt::join(parts, " and "));
}

class Comparison {
 public:
  Comparison(const Trial& trial, const Run& real, const Run& fake, Bindings symbols)
      : real_(real),
        fake_(fake),
        symbols_(std::move(symbols)),
        names_(trial.tensor_names()),
        is_exact_(trial.recorded != nullptr) {}

  void run() {
    if (fake_.outcome.values.size() != real_.outcome.values.size()) {
      throw Mismatch("the fake call gives ({}), but the real one gives ({})",
                     fmt::join(fake_.outcome.values, ", "), fmt::join(real_.outcome.values, ", "));
    }
    for (index_ = 0; index_ < real_.outcome.values.size(); ++index_) {
      const Value& real = real_.outcome.values[index_];
      const Value& fake = fake_.outcome.values[index_];
      if (real.kind() >= Value::Kind::int_list) {
        require(lists_match(fake, real), "value", fake, real);
        continue;
      }
      require(fake.kind() == real.kind(), "kind", fake, real);
      if (real.is_tensor()) {
        compare(fake.as<Tensor>(), real.as<Tensor>());
      } else if (real.is_number()) {
        require(matches(fake.as<Scalar>(), real.as<Scalar>()), "value", fake, real);
      }
    }
    if (const std::optional<std::string> reason = symbols_.check_guards()) {
      throw Mismatch("a real size is not one that the shape rule allows: {}", *reason);
    }
  }

 private:
  template <class T>
  void require(bool agrees, std::string_view what, const T& fake, const T& real) const {
    if (!agrees) {
      throw Mismatch("the {} of {} is {} when fake, but {} when real", what,
                     real_.outcome.names[index_], fake, real);
    }
  }

  /// A symbol for what only the data can tell takes the real value.
  bool matches(const Scalar& fake, const Scalar& real) { return !symbols_.bind(fake, real); }

  /// By text, since sizes are the same whether a `Shape` or a `Dims` holds them.
  bool lists_match(const Value& fake, const Value& real) {
    const std::vector<Scalar> numbers = detail::numbers_in(real);
    auto next = numbers.begin();
    return std::ranges::equal(detail::numbers_in(fake), numbers,
                              [&](const Scalar& a, const Scalar& b) { return matches(a, b); }) &&
           to_string(detail::map_numbers(fake, [&](const Scalar&) { return *next++; })) ==
               to_string(real);
  }

  void compare(const Tensor& fake, const Tensor& real) {
    if (!is_fake(fake)) {
      throw Mismatch("{} is a real tensor even among fakes", real_.outcome.names[index_]);
    }
    require(fake.dtype() == real.dtype(), "dtype", fake.dtype(), real.dtype());
    require(fake.device() == real.device(), "device", fake.device(), real.device());
    require(std::ranges::equal(fake.sym_sizes(), real.sym_sizes(),
                               [&](SymInt a, SymInt b) { return matches(a, b); }),
            "shape", fake.sym_sizes(), real.sym_sizes());
    if (real.numel() > 0 || is_exact_) {
      for (int64_t d = 0; d < real.dim(); ++d) {
        require(
            (real.size(d) == 1 && !is_exact_) || matches(fake.sym_stride(d), real.sym_stride(d)),
            "list of strides", fake.sym_strides(), real.sym_strides());
      }
      require(matches(fake.sym_storage_offset(), real.sym_storage_offset()), "offset",
              fake.sym_storage_offset(), real.sym_storage_offset());
    }
    require(fake.requires_grad() == real.requires_grad(), "requires_grad flag",
            fake.requires_grad(), real.requires_grad());
    const std::string fake_aliasing = aliasing_of(fake_, index_, names_);
    const std::string real_aliasing = aliasing_of(real_, index_, names_);
    require(fake_aliasing == real_aliasing, "memory", fake_aliasing, real_aliasing);
  }

  const Run& real_;
  const Run& fake_;
  Bindings symbols_;
  std::vector<std::string> names_;
  /// Whether even strides and offsets that place no element must agree.
  bool is_exact_;
  size_t index_ = 0;
};

/// The engine itself checks each gradient's shape.
void run_backward(Arguments args, Arguments results) {
  Tensors inputs = tensors_of(args);
  Tensors outputs = tensors_of(results);
  std::erase_if(inputs, std::not_fn(&Tensor::requires_grad));
  std::erase_if(outputs, std::not_fn(&Tensor::requires_grad));
  (void)gradients(outputs, inputs, tree_map([](const Tensor& y) { return ones_like(y); }, outputs));
}

/// Whether the call succeeds with other elements in its tensors, which fakes cannot know of: zeros,
/// ones, or identity matrices, since both of the others are singular.
bool error_depends_on_data(const Trial& trial) {
  const auto succeeds_with = [&](int filler, bool as_identity) {
    try {
      (void)trial.run(map_tensors(trial.copies(), [&](const Tensor& x) {
        if (as_identity && x.dim() >= 2) {
          return copy_(x, eye(x.size(-2), x.size(-1), x.device()));
        }
        return x.spec().is_number ? Tensor::from_number(filler) : fill_(x, filler);
      }));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  };
  return succeeds_with(0, false) || succeeds_with(1, false) || succeeds_with(1, true);
}

/// Gives each number that fakes had a symbol for its real value.
Bindings bind_numbers(const Trial& trial, const ShapeEnv& env, Arguments fakes) {
  Bindings bindings(env);
  NumberLog real;
  if (!fakes.empty()) {
    const Values args = trial.copies();
    const ModeScope scope(real);
    (void)trial.run(args);
  }
  for (size_t i = 0; i < std::min(fakes.size(), real.numbers.size()); ++i) {
    if (const auto reason = bindings.bind(fakes[i].as<Scalar>(), real.numbers[i].as<Scalar>())) {
      throw Mismatch("a number differs between fakes and the real call: {}", *reason);
    }
  }
  return bindings;
}

/// Makes the call on fakes and then for real, and holds the one to the other.
Values call_beside_fakes(const Trial& trial, Arguments args) {
  FakeMode fakes;
  const Values fake_args = with_tensors(args, fakes.from_real(tensors_of(args)));
  Values fake_results;
  std::optional<std::string> fake_error;
  NumberLog log;
  try {
    const ModeScope scope(fakes);
    {
      const ModeScope logged(log);
      fake_results = trial.op.call(fake_args);
    }
    if (trial.recorded != nullptr) {  // A sample's backward pass meets fakes in the trace check.
      run_backward(fake_args, fake_results);
    }
  } catch (const Error& error) {
    refuse_if_count_is_unknown(trial.op, error);
    if (is_excused_from_fakes(trial, error)) {
      throw NotApplicable(error.what());
    }
    fake_error = error.what();
  }

  Values results;
  try {
    results = trial.op.call(args);
  } catch (const Error& error) {
    if (fake_error ? *fake_error != error.what() : !error_depends_on_data(trial)) {
      throw Mismatch("the real call fails with \"{}\", but fakes give {}", error.what(),
                     fake_error.value_or("no error"));
    }
    throw;
  }
  if (fake_error) {
    throw Mismatch("only fakes fail: {}", *fake_error);
  }
  // A mode may put a view in the place of a constant.
  const Values compared =
      trial.op.has_tag(Tag::adopts_constant)
          ? map_tensors(results, [](const Tensor& x) { return x.shallow_copy(); })
          : results;
  const std::vector<std::string> names = trial.tensor_names();
  Comparison(trial, Run(args, compared, names), Run(fake_args, fake_results, names),
             bind_numbers(trial, fakes.shape_env(), log.numbers))
      .run();
  return results;
}

}  // namespace

void check_fake(const Trial& trial) {
  const Caller call = [&](Arguments args) { return call_beside_fakes(trial, args); };
  if (trial.recorded != nullptr) {
    verify(trial, "beside fakes", call);
    return;
  }
  const Values args = trial.copies();
  const Tensors given = tensors_of(trial.args);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].requires_grad() && !trial.op.schema().is_mutating()) {
      tensors_of(args)[i].requires_grad_();
    }
  }
  (void)trial.run(args, call);
}

}  // namespace strata::opchecking
