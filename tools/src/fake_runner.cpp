#include "fake_runner.h"

#include <strata/autograd/autograd.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/modes/fake.h>

#include <optional>

namespace strata::tools {
namespace {

/// The tensors among the arguments, and then those among the results.
std::vector<Tensor> tensors_of(Arguments args, Arguments results) {
  std::vector<Tensor> tensors;
  for (const Arguments values : {args, results}) {
    for_each_tensor(values, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  }
  return tensors;
}

bool agree(const TensorSpec& fake, const TensorSpec& real, Bindings& bindings) {
  if (fake.dtype != real.dtype || fake.dim() != real.dim()) {
    return false;
  }
  const auto same = [&](SymInt traced, SymInt actual) { return !bindings.bind(traced, actual); };
  return std::ranges::equal(fake.shape, real.shape, same) &&
         std::ranges::equal(fake.strides, real.strides, same) && same(fake.offset, real.offset);
}

/// Keeps the numbers that calls return. A composite may work its sizes out from them.
struct NumberLog final : Mode {
  Values handle(const Op& op, Arguments args) override {
    Values results = op.call(args);
    std::ranges::copy_if(results, std::back_inserter(numbers), &Value::is_number);
    return results;
  }

  Values numbers;
};

Bindings bind_numbers(const ShapeEnv& env, Arguments fakes, Arguments reals) {
  Bindings bindings(env);
  for (size_t i = 0; i < std::min(fakes.size(), reals.size()); ++i) {
    if (const auto reason = bindings.bind(fakes[i].as<Scalar>(), reals[i].as<Scalar>())) {
      throw Finding("a number differs between fakes and the real call: {}", *reason);
    }
  }
  return bindings;
}

void compare(const std::vector<Tensor>& fakes, const std::vector<Tensor>& reals,
             Bindings bindings) {
  if (fakes.size() != reals.size()) {
    throw Finding("there are {} tensors with fakes, but {} for real", fakes.size(), reals.size());
  }
  for (size_t i = 0; i < fakes.size(); ++i) {
    if (!is_fake(fakes[i]) || !agree(fakes[i].spec(), reals[i].spec(), bindings) ||
        fakes[i].requires_grad() != reals[i].requires_grad()) {
      throw Finding("tensor {} is {} for real, but its fake is {} ({})", i, reals[i].spec(),
                    fakes[i].spec(), fakes[i]);
    }
    for (size_t j = 0; j < i; ++j) {
      if (fakes[i].shares_storage(fakes[j]) != reals[i].shares_storage(reals[j]) ||
          fakes[i].is_same(fakes[j]) != reals[i].is_same(reals[j])) {
        throw Finding("tensors {} and {} alias otherwise as fakes than for real", j, i);
      }
    }
  }
  if (const auto reason = bindings.check_guards()) {
    throw Finding("a real size is one that the shape rule excludes: {}", *reason);
  }
}

/// Backward must work on fakes too. The engine itself checks each gradient's shape.
void differentiate(Arguments args, Arguments results) {
  std::vector<Tensor> inputs = tensors_of(args, {});
  std::vector<Tensor> outputs = tensors_of({}, results);
  std::erase_if(inputs, std::not_fn(&Tensor::requires_grad));
  std::erase_if(outputs, std::not_fn(&Tensor::requires_grad));
  (void)gradients(outputs, inputs, tree_map([](const Tensor& y) { return ones_like(y); }, outputs));
}

/// Whether the call succeeds with other elements in its tensors, which fakes cannot know of.
bool error_depends_on_data(const Op& op, Arguments args) {
  return std::ranges::any_of(std::array{0, 1}, [&](int filler) {
    try {
      op.call(map_tensors(args, [&](const Tensor& x) { return fill_(fresh_copy(x), filler); }));
      return true;
    } catch (const Error&) {
      return false;
    }
  });
}

class UnderFake final : public Runner {
 public:
  Values call(const Op& op, const Values& args) override {
    FakeMode mode;
    const Values fake_args = map_tensors(args, [&](const Tensor& x) { return mode.from_real(x); });
    Values fake_results;
    std::optional<std::string> fake_error;
    NumberLog fake_log;
    try {
      const ModeScope scope(mode);
      const ModeScope logged(fake_log);
      fake_results = op.call(fake_args);
      differentiate(fake_args, fake_results);
    } catch (const Error& error) {
      if (refuse_for_count(op, error)) {
        return op.call(args);
      }
      fake_error = error.what();
    }

    Values results;
    NumberLog real_log;
    try {
      const ModeScope logged(real_log);
      results = op.call(args);
    } catch (const Error& error) {
      if (fake_error ? *fake_error != error.what() : !error_depends_on_data(op, args)) {
        throw Finding("the real call fails with \"{}\", but fakes give {}", error.what(),
                      fake_error.value_or("no error"));
      }
      throw;
    }
    if (fake_error) {
      throw Finding("only fakes fail: {}", *fake_error);
    }
    compare(tensors_of(fake_args, fake_results), tensors_of(args, results),
            bind_numbers(mode.shape_env(), fake_log.numbers, real_log.numbers));
    return results;
  }
};

}  // namespace

std::unique_ptr<Runner> make_fake_runner() { return std::make_unique<UnderFake>(); }

}  // namespace strata::tools
