#include <strata/autograd/detail/stand_in.h>
#include <strata/core/detail/draws.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/dispatch/detail/geometry_watch.h>
#include <strata/dispatch/result_device.h>
#include <strata/graph/detail/fake_knowledge.h>
#include <strata/graph/detail/fakes.h>
#include <strata/modes/fake.h>

#include <bit>

namespace strata {
namespace {

/// " at file:line". An operator's own kernel at this key takes the place of its shape rule.
std::string where_rule_was_registered(const Op& op) {
  const bool has_own_kernel = op.has_kernel(Key::fake);
  for (const Registration& line : op.registrations()) {
    if (has_own_kernel ? line.key == Key::fake : line.subject == "shape") {
      return fmt::format(" at {}", line.location);
    }
  }
  return "";
}

class SymbolicContext final : public ShapeContext {
 public:
  /// It gives the `recalled` symbols before any new one.
  SymbolicContext(const Op& op, const ShapeEnv& env, FakeOptions options,
                  std::vector<Scalar> recalled)
      : ShapeContext(op), symbols(std::move(recalled)), env_(env), options_(options) {}

  SymInt new_size(int64_t min, std::optional<int64_t> max) override {
    if (min < 0 || min > max.value_or(min)) {
      throw ValueError("the shape rule asked for a size between {} and {}", min,
                       max.value_or(INT64_MAX));
    }
    check_allowed("size");
    if (next_ == symbols.size()) {
      symbols.emplace_back(
          env_.new_unbacked_int(op().full_name(), {.min = min, .max = max.value_or(INT64_MAX)}));
    }
    return symbols[next_++].to_sym_int();
  }

  Scalar new_number(Scalar::Kind kind) override {
    check_allowed("number");
    if (next_ == symbols.size()) {
      symbols.push_back(env_.new_unbacked_number(op().full_name(), kind));
    }
    return symbols[next_++];
  }

  std::vector<Scalar> symbols;

 private:
  void check_allowed(std::string_view what) const {
    if (!options_.allows_unbacked) {
      throw DataDependentError(
          "the shape rule{} asked for a {} that depends on data, but this FakeMode has "
          ".allows_unbacked = false",
          where_rule_was_registered(op()), what);
    }
  }

  const ShapeEnv& env_;
  FakeOptions options_;
  size_t next_ = 0;
};

void check_writes(const Op& op, Arguments args) {
  for (uint64_t written = op.record().written; written != 0; written &= written - 1) {
    const auto index = static_cast<size_t>(std::countr_zero(written));
    for_each_tensor(args.subspan(index, 1), [&](const Tensor& tensor) {
      // A new geometry for a view of a real tensor changes nothing real.
      if (!is_fake(tensor) ||
          (as_fake(tensor.storage())->is_read_only && !op.has_tag(Tag::changes_metadata))) {
        throw DataAccessError(
            "argument '{}' is a real tensor or a view of one, which a fake call cannot write to; "
            "pass "
            "it to trace() as an argument, or convert it with FakeMode::from_real()",
            op.schema().arguments[index].name);
      }
    });
  }
}

/// The argument whose storage the result shares, if any.
const Value* source_of(const Op& op, Arguments args, size_t result) {
  const detail::TableGuard guard;
  if (const detail::Table& table = guard.load(op.record());
      table.has_tag(Tag::view) || table.has_tag(Tag::hides_view)) {
    return args.data();
  }
  const auto index =
      op.schema().results[result].alias ? op.schema().aliased_argument(result) : std::nullopt;
  return index && !args[*index].tensors().empty() ? &args[*index] : nullptr;
}

Tensor make_fresh(TensorSpec&& spec, const ShapeEnv& env, Device device) {
  // The tensor first, so that a bad spec gives the error that it gives a real call.
  Tensor fresh(std::move(spec), make_fake_storage(env, INT64_MAX, device), Key::fake);
  const SymInt extent = fresh.impl().is_contiguous && fresh.sym_storage_offset().word() == 0
                            ? fresh.sym_numel()
                            : fresh.spec().extent();
  fresh.storage().impl()->bytes = extent * element_size(fresh.dtype());
  as_fake(fresh.storage())->is_fresh = true;
  return fresh;
}

void change_geometry(const Op& op, const Tensor& tensor, TensorSpec spec) {
  if (!op.functional_form()) {  // Not a view, so it may take more memory, as `resize_` does.
    const Tensor trial(spec, Storage::placeholder(INT64_MAX));
    tensor.storage().grow(spec.extent() * element_size(spec.dtype));
  }
  tensor.rebind(std::move(spec), tensor.storage());
}

/// A fake that is written keeps its sizes, so the rule must not describe others. Examples stand for
/// symbols, so that no guard is left.
void check_written_results(const Op& op, Arguments args, const ResultSpecs& specs) {
  const auto may_be_equal = [](SymInt a, SymInt b) {
    const std::optional<Scalar> first = example_of(a);
    const std::optional<Scalar> second = example_of(b);
    return !first || !second || first->to<int64_t>() == second->to<int64_t>();
  };
  for (size_t i = 0; i < std::min(specs.size(), op.schema().results.size()); ++i) {
    const auto* const spec = std::get_if<TensorSpec>(&specs[i]);
    const auto index = op.schema().aliased_argument(i);
    if (spec == nullptr || !op.schema().results[i].is_written() || !index ||
        !args[*index].is_tensor()) {
      continue;
    }
    if (const TensorSpec& given = args[*index].as<Tensor>().spec();
        !std::ranges::equal(given.shape, spec->shape, may_be_equal)) {
      detail::refuse_new_geometry(op, *index, given, *spec, "on fake tensors");
    }
  }
}

/// A written tensor of shape [0], beside tensors that all have elements, is how a caller asks a
/// kernel to choose its size.
void check_nothing_awaits_a_size(const Op& op, Arguments args) {
  const Parameter* awaiting = nullptr;
  bool has_elements = false;
  bool is_empty_call = false;
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& argument = op.schema().arguments[i];
    for_each_tensor(args.subspan(i, 1), [&](const Tensor& tensor) {
      if (!is_known(tensor.sym_numel() == 0)) {
        has_elements = has_elements || !tensor.spec().is_number;
      } else if (argument.is_written() && tensor.dim() == 1) {
        awaiting = &argument;
      } else {
        is_empty_call = true;
      }
    });
  }
  if (awaiting != nullptr && has_elements && !is_empty_call) {
    throw DispatchError(
        "it has no shape rule to say whether it resizes its empty argument '{}'; pass a tensor "
        "that has the result's shape, or add a rule with .shape()",
        awaiting->name);
  }
}

ResultSpecs describe_results(ShapeContext& context, Arguments args) {
  const Op& op = context.op();
  const std::vector<Parameter>& declared = op.schema().results;
  const bool may_resize_unseen = op.record().written != 0 && !op.has_tag(Tag::changes_metadata) &&
                                 detail::builtin_kernel(op) == nullptr;
  // An operator that only writes has nothing for a rule to describe.
  if (op.has_shape_rule() || !std::ranges::all_of(declared, &Parameter::is_written) ||
      op.has_tag(Tag::changes_metadata)) {
    ResultSpecs specs = op.result_specs(context, args);
    if (may_resize_unseen) {
      check_written_results(op, args, specs);
    }
    return specs;
  }
  if (may_resize_unseen) {
    check_nothing_awaits_a_size(op, args);
  }
  return ResultSpecs(declared.size());
}

/// For fakes that meet no `FakeMode`.
class FakeFallback final : public detail::Kernel {
 public:
  Values call(const Op& op, Arguments args, Mode* /*mode*/) const override {
    return FakeMode(detail::shape_env_of_fakes(args)).handle(op, args);
  }

  [[nodiscard]] bool finds_hidden_effects(const Op& op, Arguments args) const override {
    return detail::decomposition_hides_effects(op, args);
  }
};

}  // namespace

ShapeEnv detail::shape_env_of_fakes(Arguments args) {
  std::optional<ShapeEnv> env;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (!env && is_fake(tensor)) {
      env = as_fake(tensor.storage())->env;
    }
  });
  return env ? *env : ShapeEnv();
}

FakeMode::FakeMode(ShapeEnv env, FakeOptions options)
    : Mode(Key::fake), env_(std::move(env)), options_(options) {}

FakeMode::~FakeMode() = default;

Values FakeMode::handle(const Op& op, Arguments args) { return handle(op, args, describe_results); }

Values FakeMode::handle(const Op& op, Arguments args, const ShapeRule& rule) {
  check_writes(op, args);
  if (op.has_tag(Tag::random)) {
    detail::DrawWatch::note_draw();
  }
  const std::vector<Parameter>& declared = op.schema().results;
  const auto constant = detail::ConstantCall::make(op, args, rule);
  const auto question = detail::DataQuestion::of(op, args);
  FakeStorage* home = question ? as_fake(fake_storage_of(question->subject)) : nullptr;
  home = home != nullptr && home->env == env_ ? home : nullptr;
  SymbolicContext context(op, env_, options_,
                          home != nullptr ? question->recall(*home) : std::vector<Scalar>());
  const size_t recalled = context.symbols.size();
  ResultSpecs specs = constant && constant->specs ? *constant->specs : rule(context, args);
  if (home != nullptr && context.symbols.size() > recalled) {
    question->remember(*home, std::move(context.symbols));
  }
  if (specs.size() != declared.size()) {
    throw DispatchError("the shape rule describes {} results, but there are {}", specs.size(),
                        declared.size());
  }
  Values results;
  for (size_t i = 0; i < specs.size(); ++i) {
    results.push_back(make_result(op, args, i, specs[i]));
  }
  if (constant) {
    constant->remember(args, results);
  } else if (op.has_tag(Tag::adopts_constant) && args[0].is_tensor() && results[0].is_tensor()) {
    detail::remember_constant(results[0].as<Tensor>(), args[0].as<Tensor>());
  }
  detail::forget_elements(args);
  return results;
}

Value FakeMode::make_result(const Op& op, Arguments args, size_t index, ResultSpec& spec) {
  const Value* source = source_of(op, args, index);
  if (source != nullptr && op.schema().results[index].is_written()) {
    if (op.has_tag(Tag::changes_metadata)) {
      change_geometry(op, source->as<Tensor>(), std::get<TensorSpec>(std::move(spec)));
    }
    return *source;
  }
  if (source != nullptr && op.has_tag(Tag::adopts_constant) && !is_fake(source->as<Tensor>())) {
    source = nullptr;  // Nobody else holds the constant, so its fake may be written.
  }
  const auto make = [&](TensorSpec& one) {
    return source != nullptr
               ? Tensor(std::move(one), fake_storage_of(source->tensors()[0]), Key::fake)
               : make_fresh(std::move(one), env_, result_device(op, args));
  };
  if (auto* const single = std::get_if<TensorSpec>(&spec)) {
    return make(*single);
  }
  if (auto* const list = std::get_if<std::vector<TensorSpec>>(&spec)) {
    std::vector<Tensor> tensors(list->size());
    std::ranges::transform(*list, tensors.begin(), make);
    return tensors;
  }
  return std::get<Value>(std::move(spec));
}

Storage FakeMode::fake_storage_of(const Tensor& tensor) {
  const Storage& real = tensor.storage();
  if (is_fake(tensor)) {
    return real;
  }
  auto& [kept, fake] = storages_[real.impl()];
  if (!fake.defined()) {
    kept = real;
    fake = make_fake_storage(env_, real.sym_bytes(), real.device());
    as_fake(fake)->is_read_only = true;
  }
  fake.grow(real.sym_bytes());
  return fake;
}

Tensor FakeMode::convert(const Tensor& real) {
  if (is_fake(real)) {
    return real;
  }
  auto& [kept, fake] = tensors_[real.impl_or_null()];
  if (!fake.defined()) {
    kept = real;
    fake = Tensor(real.spec(), fake_storage_of(real), Key::fake);
    as_fake(fake.storage())->is_read_only = false;
    detail::mirror_grad_state(fake, real);
    if (real.requires_grad() && (real.keys() & transform_keys).empty()) {
      if (const Tensor grad = real.grad(); grad.defined()) {
        fake.retain_grad();
        fake.set_grad(convert(grad));
      }
    }
  }
  return fake;
}

void detail::register_fake(Library& lib) {
  lib.add_fallback(Key::fake, std::make_shared<FakeFallback>());
}

}  // namespace strata
