#include <fmt/ranges.h>
#include <strata/modes/fake.h>

#include "trial.h"

namespace strata::opchecking {
namespace {

/// One run, real or fake, with the tensors that went into it.
struct Run {
  Tensors args;
  Outcome outcome;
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
      parts.push_back("a view of " + run.outcome.names[i]);
    }
  }
  return parts.empty() ? "a new tensor" : fmt::format("{}", fmt::join(parts, " and "));
}

class Comparison {
 public:
  Comparison(const Run& real, const Run& fake, const ShapeEnv& env, std::vector<std::string> names)
      : real_(real), fake_(fake), symbols_(env), names_(std::move(names)) {}

  void run() {
    if (fake_.outcome.values.size() != real_.outcome.values.size()) {
      throw Mismatch("the fake call gives ({}), but the real one gives ({})",
                     fmt::join(fake_.outcome.values, ", "), fmt::join(real_.outcome.values, ", "));
    }
    for (index_ = 0; index_ < real_.outcome.values.size(); ++index_) {
      const Value& real = real_.outcome.values[index_];
      const Value& fake = fake_.outcome.values[index_];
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

  void compare(const Tensor& fake, const Tensor& real) {
    require(fake.dtype() == real.dtype(), "dtype", fake.dtype(), real.dtype());
    require(fake.device() == real.device(), "device", fake.device(), real.device());
    require(std::ranges::equal(fake.sym_sizes(), real.sym_sizes(),
                               [&](SymInt a, SymInt b) { return matches(a, b); }),
            "shape", fake.sym_sizes(), real.sym_sizes());
    if (real.numel() > 0) {  // Otherwise strides and offset place nothing.
      for (int64_t d = 0; d < real.dim(); ++d) {
        require(real.size(d) == 1 || matches(fake.sym_stride(d), real.sym_stride(d)),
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
  size_t index_ = 0;
};

}  // namespace

void check_fake(const Trial& trial) {
  const Values args = trial.copies();
  const Tensors given = tensors_of(trial.args);
  Run real{tensors_of(args), {}};
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].requires_grad() && !trial.op.schema().is_mutating()) {
      real.args[i].requires_grad_();
    }
  }
  FakeMode fakes;
  Run fake{fakes.from_real(real.args), {}};
  {
    const ModeScope scope(fakes);
    fake.outcome = trial.run(with_tensors(args, fake.args));
  }
  real.outcome = trial.run(args);
  if (trial.op.has_tag(Tag::adopts_constant)) {  // A mode may put a view in the constant's place.
    real.outcome.values =
        map_tensors(real.outcome.values, [](const Tensor& x) { return x.shallow_copy(); });
  }
  Comparison(real, fake, fakes.shape_env(), trial.tensor_names()).run();
}

}  // namespace strata::opchecking
