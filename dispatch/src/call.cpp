#include <fmt/ranges.h>
#include <strata/dispatch/detail/capture_watch.h>
#include <strata/dispatch/detail/kernel_adapter.h>
#include <strata/dispatch/detail/precision_scope.h>
#include <strata/dispatch/detail/result_places.h>
#include <strata/dispatch/detail/whole_call.h>
#include <strata/dispatch/op.h>

#include "call_device.h"
#include "composite.h"
#include "mode_stack.h"
#include "schema_syntax.h"

// The boxed path of a call: choosing what runs, and checking what goes in and comes out.
namespace strata {
namespace {

using detail::Kernel;
using detail::Table;

constinit thread_local const Op* kept_whole = nullptr;
constinit thread_local const detail::ResultPlaces* result_places = nullptr;

bool have_kinds(Arguments values, std::span<const uint32_t> accepted) {
  if (values.size() != accepted.size()) {
    return false;
  }
  uint32_t all_fit = 1;
  for (size_t i = 0; i < values.size(); ++i) {
    all_fit &= accepted[i] >> static_cast<int>(values[i].kind());
  }
  return all_fit != 0;
}

[[gnu::always_inline]] inline detail::ArgumentScan scan(Arguments args) {
  detail::ArgumentScan found;
  for (size_t i = 0; i < args.size(); ++i) {
    const Value& argument = args[i];
    if (argument.is_tensor()) [[likely]] {
      found.keys |= argument.tensors()[0].impl_or_null()->all_keys();
    } else if (argument.kind() == Value::Kind::tensor_list) {
      found.add(argument.tensors(), i);
    } else if (argument.kind() == Value::Kind::device) {
      found.add(argument.as<Device>(), i);
    }
  }
  return found;
}

/// Logs one step of a call, and indents the steps that it leads to.
class TraceStep {
 public:
  TraceStep(const Op& op, Arguments args, Key key, std::string_view how) {
    log_message(LogLevel::trace, "{:{}}{}({}) at {}: {}", "", 2 * depth, op, fmt::join(args, ", "),
                key, how);
    ++depth;
  }
  TraceStep(const TraceStep&) = delete;
  TraceStep& operator=(const TraceStep&) = delete;
  ~TraceStep() { --depth; }

 private:
  static inline thread_local int depth = 0;
};

[[noreturn]] void throw_no_kernel(const Table& table, Key key) {
  if (!table.is_defined) {
    throw DispatchError("the operator is no longer defined: its Library has been destroyed");
  }
  if (table.own.has(key)) {
    throw DispatchError("its kernel for {} takes a mode, but none of that class is active", key);
  }
  const KeySet served = table.own & table.active;
  if (served.empty()) {
    throw DispatchError("no kernel for {}, nor for any other key; add one with .kernel()", key);
  }
  throw DispatchError(
      "no kernel for {0}. It has kernels for: {1}. Add one with .kernel(), or give {0} a fallback",
      key, served);
}

[[noreturn]] void throw_bad_results(const Op& op, Key key, bool by_mode, Arguments results) {
  throw DispatchError("the {} {} returned ({}), which does not fit {}", key,
                      by_mode ? "mode" : "kernel", fmt::join(results, ", "), op.schema());
}

/// What runs a call: `kernel`, or else the mode of `frame`.
struct Target {
  Key key;
  const Kernel* kernel;
  const detail::ModeFrame* frame;
  Mode* mode;
  /// Whether it ends here with tensors on a device, which may be fakes.
  bool ends_on_device;
};

[[gnu::always_inline]] inline Target find_target(const Op& op, const Table& table, KeySet keys) {
  Key key = keys.highest();
  if (key == Key::composite && detail::is_kept_whole(op)) [[unlikely]] {
    key = (keys - Key::composite).highest();
  }
  const detail::ModeFrame* const frame = detail::visible_frame(key);
  Mode* const mode = frame != nullptr ? frame->mode : nullptr;
  if (mode != nullptr) {
    key = mode->key();  // Among transforms the innermost runs, not the highest.
  }
  const Kernel* kernel = table.kernel(key);
  // The operator's own kernel comes first, then the mode, then the key's fallback.
  if (kernel != nullptr && (table.own.has(key) ? !kernel->serves(mode) : mode != nullptr)) {
    kernel = nullptr;
  }
  if (!table.is_defined || (kernel == nullptr && mode == nullptr)) [[unlikely]] {
    throw_no_kernel(table, key);
  }
  const bool has_device = !(keys & (backend_keys - Key::cpu - Key::fake)).empty();
  return {key, kernel, frame, mode, has_device && backend_keys.has(key)};
}

template <class F>
void for_each_written(const detail::OpRecord& op, Arguments args, const F& visit) {
  for (uint64_t written = op.written; written != 0; written &= written - 1) {
    visit(args[static_cast<size_t>(std::countr_zero(written))]);
  }
}

[[gnu::always_inline]] inline Values enter(const Op& op, Arguments args, const Target& target) {
  if (target.kernel != nullptr) {
    return target.kernel->call(op, args, target.mode);
  }
  detail::CaptureWatch* const watch = detail::CaptureWatch::current();
  return watch == nullptr ? target.mode->handle(op, args) : watch->pass_to(*target.mode, op, args);
}

Values enter_writing(const Op& op, Arguments args, const Target& target) {
  try {
    Values results = enter(op, args, target);
    for_each_written(op.record(), args,
                     [&](const Value& argument) { detail::note_write(op.record(), argument); });
    return results;
  } catch (...) {
    detail::note_interrupted_writes(op.record(), args);
    throw;
  }
}

[[gnu::noinline]] Values enter_parts_of_write(const Op& op, Arguments args, const Target& target) {
  const detail::PartsOfWriteScope noted;
  return enter(op, args, target);
}

/// Whether the current exception is one that Strata's own kernels throw before they write.
bool is_argument_error() {
  try {
    throw;
  } catch (const ShapeError&) {
    return true;
  } catch (const TypeError&) {
    return true;
  } catch (...) {
    return false;
  }
}

[[gnu::noinline]] Values enter_on_device(const Op& op, Arguments args, const Target& target) {
  Values changed;
  if (const std::optional<size_t> refused = detail::refused_non_blocking(op, args, target.key)) {
    changed = args;
    changed[*refused] = false;
    args = changed;
  }
  std::optional<DeviceScope> device;
  detail::enter_device(op, args, target.key, device);
  return op.record().written != 0 ? enter_writing(op, args, target) : enter(op, args, target);
}

[[gnu::always_inline]] inline Values run(const Op& op, Arguments args, const Target& target) {
  const auto [key, kernel, frame, mode, ends_on_device] = target;
  const detail::HandlerScope scope(key, frame);
  // Autocast only changes arguments. Any other mode may read the results.
  const detail::BlockingCopies blocking(mode != nullptr && key != Key::autocast);
  const bool writes = op.record().written != 0 && backend_keys.has(key);
  const bool writes_by_parts = op.record().written != 0 && key == Key::composite;
  const bool is_traced = key == Key::composite && detail::thread_state.keys.modes.has(Key::proxy);
  Values results = ends_on_device    ? enter_on_device(op, args, target)
                   : writes_by_parts ? enter_parts_of_write(op, args, target)
                   : writes          ? enter_writing(op, args, target)
                   : is_traced       ? detail::decompose_for_trace(*kernel, op, args)
                                     : enter(op, args, target);
  if (!have_kinds(results, op.record().result_kinds)) [[unlikely]] {
    throw_bad_results(op, key, kernel == nullptr, results);
  }
  return results;
}

[[gnu::always_inline]] inline Values dispatch(const Op& op, Arguments args, KeySet argument_keys,
                                              KeySet allowed) {
  const detail::TableGuard guard;
  const Table& table = guard.load(op.record());
  const KeySet keys = detail::keys_of_call(table, argument_keys) & allowed;
  const Kernel* const kernel = table.kernel(Key::cpu);
  // Where most calls end. Registration has checked a typed kernel's results.
  if (keys.highest() == Key::cpu && kernel != nullptr && kernel->typed_entry != nullptr &&
      op.record().written == 0 && !detail::thread_state.keys.modes.has(Key::cpu)) {
    const detail::HandlerScope scope(Key::cpu, nullptr);
    return kernel->call(op, args, nullptr);
  }
  return run(op, args, find_target(op, table, keys));
}

/// For arguments that need completing, and for the trace log.
[[gnu::noinline]] Values dispatch_with_care(const Op& op, Arguments given, bool fit,
                                            KeySet allowed) {
  const Values bound = fit ? Values() : detail::complete_arguments(op.schema(), given, {});
  const Arguments args = fit ? given : Arguments(bound);
  const detail::TableGuard guard;
  const Table& table = guard.load(op.record());
  const Target target =
      find_target(op, table, detail::keys_of_call(table, scan(args).keys) & allowed);
  std::optional<TraceStep> step;
  if (logs(LogLevel::trace)) {
    const std::string_view how = table.own.has(target.key) ? "kernel" : "fallback";
    step.emplace(op, args, target.key, target.kernel == nullptr ? "mode" : how);
  }
  return run(op, args, target);
}

template <class F>
class BoxedKernel final : public Kernel {
 public:
  explicit BoxedKernel(F function) : function_(std::move(function)) {}

  Values call(const Op& op, Arguments args, Mode* mode) const override {
    if constexpr (std::is_invocable_v<F, Mode*, const Op&, Arguments>) {
      return function_(mode, op, args);
    } else {
      return function_(op, args);
    }
  }

 private:
  F function_;
};

}  // namespace

Values Op::call_within(KeySet allowed, Arguments args) const {
  try {
    if (!have_kinds(args, record_->argument_kinds)) [[unlikely]] {
      return dispatch_with_care(*this, args, false, allowed);
    }
    const detail::ArgumentScan found = scan(args);
    const bool fit = (found.undefined & record_->required_tensors) == 0;
    if (!fit || logs(LogLevel::trace)) [[unlikely]] {
      return dispatch_with_care(*this, args, fit, allowed);
    }
    return dispatch(*this, args, found.keys, allowed);
  } catch (Error& error) {
    error.attribute_to(full_name());
    throw;
  }
}

[[gnu::flatten]] void detail::observe_call(const Op& op, const Table& table, Key key,
                                           Arguments args, Tensor& result) {
  try {
    Value boxed = std::move(result);
    table.kernel(key)->observe(op, table, args, {&boxed, 1});
    result = std::move(boxed).take_tensor();
  } catch (Error& error) {
    error.attribute_to(op.full_name());
    throw;
  }
}

detail::WholeCallScope::WholeCallScope(const Op* op) : outer_(std::exchange(kept_whole, op)) {}

detail::WholeCallScope::~WholeCallScope() { kept_whole = outer_; }

bool detail::is_kept_whole(const Op& op) { return kept_whole != nullptr && *kept_whole == op; }

ResultSpecs Op::result_specs(ShapeContext& context, Arguments args) const {
  const detail::TableGuard guard;
  const ShapeRule* const rule = guard.load(*record_).shape;
  if (rule == nullptr) [[unlikely]] {
    throw DispatchError("{} has no shape rule; add one with .shape()", *this);
  }
  if (!have_kinds(args, record_->argument_kinds)) [[unlikely]] {
    return (*rule)(context, detail::complete_arguments(schema(), args, {}));
  }
  return (*rule)(context, args);
}

std::optional<SymInt> Op::flops(Arguments args) const {
  const detail::TableGuard guard;
  const FlopRule* const rule = guard.load(*record_).flops;
  if (rule == nullptr) {
    return std::nullopt;
  }
  return (*rule)(detail::complete_arguments(schema(), args, {}));
}

[[gnu::flatten]] Device detail::device_of_call(Arguments args) {
  Device device;
  for (const Value& argument : args) {
    if (argument.kind() == Value::Kind::device) {
      return argument.as<Device>();
    }
    for (const Tensor& tensor : argument.tensors()) {
      const TensorImpl* const impl = tensor.impl_or_null();
      if (impl != nullptr && impl->storage.device().key() > device.key()) {
        device = impl->storage.device();
      }
    }
  }
  return device;
}

void detail::note_write(const OpRecord& op, const Value& argument) {
  for_each_tensor({&argument, 1},
                  [&](const Tensor& tensor) { tensor.storage().note_write(op.full_name.c_str()); });
}

void detail::note_interrupted_writes(const OpRecord& op, Arguments args) {
  const bool was_refused = is_argument_error();
  for_each_written(op, args, [&](const Value& argument) {
    for_each_tensor({&argument, 1}, [&](const Tensor& tensor) {
      // A user's kernel writes through operators, which count for themselves, or exposes its
      // target.
      if (!was_refused || tensor.storage().is_exposed()) {
        tensor.storage().note_write(op.full_name.c_str());
      }
    });
  });
}

detail::KernelPtr detail::make_boxed_kernel(std::function<Values(const Op&, Arguments)> function) {
  return std::make_shared<BoxedKernel<decltype(function)>>(std::move(function));
}

detail::KernelPtr detail::make_any_mode_kernel(
    std::function<Values(Mode*, const Op&, Arguments)> function) {
  return std::make_shared<BoxedKernel<decltype(function)>>(std::move(function));
}

detail::ResultPlaces::ResultPlaces(const Op& op, std::span<const Tensor> places)
    : op_(op), places_(places) {
  result_places = this;
}

detail::ResultPlaces::~ResultPlaces() { result_places = nullptr; }

std::span<const Tensor> detail::ResultPlaces::take(const Op& op) {
  return result_places != nullptr && result_places->op_ == op
             ? std::exchange(result_places, nullptr)->places_
             : std::span<const Tensor>();
}

[[gnu::flatten]] Tensor detail::allocate_result(const Op& op, Arguments args) {
  if (const std::span<const Tensor> places = ResultPlaces::take(op); !places.empty()) {
    return places[0];
  }
  const TableGuard guard;
  const OnlySpecRule* const rule = guard.load(op.record()).only_spec;
  if (rule == nullptr) {
    Tensor result;
    allocate_results(op, args, {&result, 1});
    return result;
  }
  ShapeContext context(op);
  return Tensor::allocate(rule->spec(context, args), device_of_call(args));
}

[[gnu::noinline]] void detail::allocate_results(const Op& op, Arguments args,
                                                std::span<Tensor> results) {
  if (const std::span<const Tensor> places = ResultPlaces::take(op); !places.empty()) {
    std::ranges::copy(places, results.begin());
    return;
  }
  ShapeContext context(op);
  const ResultSpecs specs = op.result_specs(context, args);
  if (specs.size() != results.size()) [[unlikely]] {
    throw DispatchError("the shape rule describes {} results, but the kernel fills {}",
                        specs.size(), results.size());
  }
  const Device device = device_of_call(args);
  for (size_t i = 0; i < results.size(); ++i) {
    // A rule leaves a result out by giving None for it.
    if (const auto* const spec = std::get_if<TensorSpec>(&specs[i])) {
      results[i] = Tensor::allocate(*spec, device);
    } else if (const auto* const value = std::get_if<Value>(&specs[i]);
               value == nullptr || !value->is_none()) [[unlikely]] {
      throw DispatchError("the shape rule must give a TensorSpec for result {}", i);
    }
  }
}

}  // namespace strata
