#include "trace/tracer.h"

#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/nested_env.h>
#include <strata/core/detail/tensor_holder.h>
#include <strata/dispatch/detail/geometry_watch.h>
#include <strata/dispatch/detail/whole_call.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/fakes.h>
#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/numbers.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>
#include <strata/modes/detail/own_kernels.h>

#include "trace/recipe.h"
#include "trace/surroundings.h"

namespace strata {
namespace {

bool may_be_autocast(const Op& op) {
  return !op.schema().is_mutating() && !op.schema().returns_views() &&
         (op.has_tag(Tag::autocast_narrow) || op.has_tag(Tag::autocast_wide) || op.is_composite());
}

/// Whether `Autocast` would treat a call of `op` otherwise without the note.
bool needs_note(const Op& op, detail::PrecisionNote note) {
  using enum detail::PrecisionNote;
  const bool may_be_cast = !op.schema().is_mutating() && !op.schema().returns_views() &&
                           !op.has_tag(Tag::hides_view) && !op.has_tag(Tag::addresses_storage);
  switch (note) {
    case part_of_write:
    case part_of_typed: return may_be_autocast(op);
    case part_of_narrow: return may_be_cast && !op.has_tag(Tag::autocast_narrow);
    case part_of_wide: return may_be_cast && !op.has_tag(Tag::autocast_wide);
    default: return true;
  }
}

/// The calls that stand for `op` are to be cast as it would have been.
detail::PrecisionNote note_for_decomposition(const Op& op, Arguments args) {
  using enum detail::PrecisionNote;
  const detail::PrecisionNote outer = detail::PrecisionNoteScope::current();
  if (outer != none || !may_be_autocast(op)) {
    return outer;
  }
  if (std::ranges::find(args, Value::Kind::dtype, &Value::kind) != args.end()) {
    return part_of_typed;
  }
  return op.has_tag(Tag::autocast_narrow) ? part_of_narrow : part_of_wide;
}

}  // namespace

Tracer::Tracer(Graph graph, const Decompositions& decompositions,
               std::shared_ptr<detail::LiveFakes> live)
    : Mode(Key::proxy),
      graph_(std::move(graph)),
      decompositions_(decompositions),
      live_(std::move(live)) {}

SymInt Tracer::symbol_like(SymInt example, SymRange range, std::string_view name) const {
  // One that depends on data has no example. Guards that follow from this stand-in become
  // assertions there.
  const Scalar plain = example_of(example).value_or(2);
  return graph_.shape_env().new_symbol(plain.to<int64_t>(), range, name);
}

TensorSpec Tracer::input_spec(
    const TensorSpec& example, const std::optional<Dims>& order, const std::string& name,
    const std::function<SymInt(SymInt, std::string_view)>& size_for) const {
  TensorSpec spec = example;
  std::ranges::transform(example.shape, spec.shape.begin(),
                         [&](SymInt size) { return size_for(size, {}); });
  if (order) {
    spec.strides = dense_strides(spec.shape, *order);
  } else {
    for (int64_t d = 0; d < spec.dim(); ++d) {
      const SymInt stride = example.strides[d];
      spec.strides[d] =
          stride.word() == 0 ? 0 : size_for(stride, fmt::format("{}_stride{}", name, d));
    }
  }
  // Always a symbol, so that any graph serves every row of a data set.
  spec.offset = symbol_like(example.offset, {}, name + "_offset");
  return spec;
}

void Tracer::track(const Tensor& fake, Port port, std::shared_ptr<detail::Recipe> recipe) const {
  auto identity = detail::make_ref<detail::LiveFakes::Identity>(live_, port, std::move(recipe));
  identity->take_on(fake.impl());
  fake.impl().wrapper = std::move(identity);
}

bool Tracer::tracks(const Tensor& tensor) const {
  const auto* const identity = detail::LiveFakes::identity_of(tensor);
  return identity != nullptr && identity->capture == live_;
}

Node& Tracer::record_effect(const Op& op, Arguments args) {
  std::vector<Operand> operands =
      operands_of(map_tensors(args, [&](const Tensor& tensor) { return tracked(tensor); }));
  Node& node = graph_.record_call(op, std::move(operands), {}, {});
  node.modules = current_modules();
  node.without_grad = !detail::thread_state.grad_enabled;
  return node;
}

Values Tracer::handle(const Op& op, Arguments args) {
  Values results = record_or_decompose(op, args);
  for (const Listener* each = listener_; each != nullptr; each = each->outer_) {
    each->hear_(op, args, results);
  }
  return results;
}

Values Tracer::record_or_decompose(const Op& op, Arguments args) {
  if (op.has_tag(Tag::adopts_constant) && !is_fake(args[0].as<Tensor>())) {
    // A tensor made from host data is new on each call, and may be written, so each run copies it.
    static const Op clone = get_op("aten::clone");
    Values copy =
        record(clone, clone.schema().bind(Values{as_constant(args[0].as<Tensor>(), true)}));
    detail::remember_constant(copy[0].as<Tensor>(), args[0].as<Tensor>());
    return copy;
  }
  const detail::Kernel* const decomposition = decompositions_.find(op);
  if (decomposition != nullptr &&
      std::ranges::find(being_decomposed_, op) == being_decomposed_.end()) {
    return decompose(*decomposition, op, args);
  }
  return record(op, args);
}

void Tracer::hear_idle_cast(const Tensor& tensor) {
  const Attachment* const attached = tensor.impl().wrapper.get();
  if (const auto* const identity = detail::LiveFakes::identity_of(tensor)) {
    if (tracks(tensor) && is_floating(tensor.dtype())) {
      detail::set_idle_cast(*identity->port.node);
    }
  } else if (const auto* const wrapper = dynamic_cast<const detail::TensorHolder*>(attached)) {
    const std::vector<Tensor> held = wrapper->held();
    const Tensor& value = tensor.keys().has(Key::functionalize) ? held.back() : held.front();
    if (value.defined()) {
      hear_idle_cast(value);
    }
  }
}

Values Tracer::decompose(const detail::Kernel& decomposition, const Op& op, Arguments args) {
  const ModeScope again(*this);
  const detail::PrecisionNoteScope noted(note_for_decomposition(op, args));
  being_decomposed_.push_back(op);
  try {
    Values results = decomposition.call(op, args, this);
    being_decomposed_.pop_back();
    return results;
  } catch (...) {
    being_decomposed_.pop_back();
    throw;
  }
}

Value Tracer::admit(const Parameter& declared, const Value& argument) {
  if (argument.tensors().empty()) {
    return detail::map_numbers(argument, [&](const Scalar& number) { return admit(number); });
  }
  return map_tensors(argument, [&](const Tensor& tensor) {
    if (declared.is_written() && surroundings == nullptr && !lift && is_outside(tensor)) {
      throw TraceError(
          "argument '{}' is a tensor from outside the trace, which cannot be written; pass it to "
          "trace() as an argument, or make it a buffer of the module that is exported",
          declared.name);
    }
    return tracked(tensor);
  });
}

Scalar Tracer::admit(const Scalar& number) const {
  if (surroundings == nullptr || !number.is_symbolic() ||
      !surroundings->is_enclosing(ShapeEnv::of(number).value())) {
    return detail::NestedEnv::localize(number);
  }
  // No run of this graph could give it a value.
  if (number.is_floating()) {
    return number.to<double>();
  }
  return number.is_bool() ? Scalar(number.to<bool>()) : Scalar(number.to<int64_t>());
}

Values Tracer::record(const Op& op, Arguments given) {
  Values args;
  for (const Value& argument : given) {
    args.push_back(admit(op.schema().arguments[args.size()], argument));
  }
  if (before_write && op.record().written != 0) {
    before_write(op, args);
  }
  std::vector<Operand> operands = operands_of(args);
  answers.note_call(op, args);
  if (surroundings != nullptr) {
    surroundings->note_call(op, given, args);
  }
  record_assertions();
  const ShapeEnv& env = graph_.shape_env();
  const size_t symbols_before = env.symbols().size();

  const detail::GeometryWatch watch(op, args);
  Values results = detail::is_kept_whole(op) ? expand_unseen(op, args) : op.call(args);
  watch.check("in a trace");

  std::vector<ResultSpec> described;
  described.reserve(results.size());
  std::ranges::transform(results, std::back_inserter(described), detail::result_spec_of);
  const std::span<const Scalar> defined = env.symbols().subspan(symbols_before);
  if (op.has_tag(Tag::data_dependent) && results.size() == 1 && results[0].is_number() &&
      args[0].is_tensor() && !results[0].as<Scalar>().is_symbolic() &&
      constant_of_fake(args[0].as<Tensor>()).defined()) {
    return results;  // The `item()` of a constant, which is the same on every run.
  }
  Node& node = graph_.record_call(op, std::move(operands), std::move(described),
                                  defined.empty() ? detail::recalled_symbols(op, args, results)
                                                  : std::vector(defined.begin(), defined.end()));
  node.modules = current_modules();
  node.without_grad = !detail::thread_state.grad_enabled;
  if (const detail::PrecisionNote note = detail::PrecisionNoteScope::current();
      needs_note(op, note)) {
    detail::set_precision_note(node, note);
  }
  const bool gives_one_tensor = results.size() == 1 && results[0].is_tensor();
  const auto recipe = gives_one_tensor ? detail::Recipe::of_call(op, args) : nullptr;
  for (uint32_t r = 0; r < results.size(); ++r) {
    const std::span<const Tensor> tensors = results[r].tensors();
    for (uint32_t item = 0; item < tensors.size(); ++item) {
      track(tensors[item], {node, r, results[r].is_tensor() ? std::nullopt : std::optional(item)},
            recipe);
    }
    if (surroundings != nullptr && op.schema().results[r].is_written()) {
      // A captured tensor itself, which has the history, and not its stand-in.
      results[r] = given[op.schema().aliased_argument(r).value()];
    }
  }
  return results;
}

Values Tracer::expand_unseen(const Op& op, Arguments args) const {
  const auto changes_so_far = [&] {
    uint64_t count = graph_.shape_env().symbols().size();
    for_each_tensor(args, [&](const Tensor& tensor) { count += tensor.storage().version(); });
    return count;
  };
  const uint64_t before = changes_so_far();
  const detail::WholeCallScope expanding(nullptr);
  Values results = op.call(args);
  bool is_honest = changes_so_far() == before;
  // A cast or a dropout with nothing to do gives back its argument. A node has its own result.
  if (is_honest && results.size() == 1 && results[0].is_tensor() && args[0].is_tensor() &&
      results[0].as<Tensor>().is_same(args[0].as<Tensor>())) {
    if (op.schema().returns_views()) {
      return {alias(args[0].as<Tensor>())};
    }
    if (op.has_tag(Tag::random)) {
      return {clone(args[0].as<Tensor>())};
    }
  }
  for_each_tensor(results, [&](const Tensor& result) {
    for_each_tensor(args, [&](const Tensor& given) { is_honest &= !result.shares_storage(given); });
  });
  if (!is_honest) {
    throw TraceError(
        "this call cannot be kept whole, as it writes to an argument, returns a view of one or "
        "depends on data");
  }
  return results;
}

void Tracer::record_assertions() {
  for (const Assertion& assertion : graph_.shape_env().assertions().subspan(assertions_recorded_)) {
    graph_.insert_assertion(graph_.output(), assertion).modules = current_modules();
    ++assertions_recorded_;
  }
}

void Tracer::finish(Arguments results) {
  record_assertions();
  graph_.set_outputs(
      operands_of(map_tensors(results, [&](const Tensor& tensor) { return tracked(tensor); })));
}

bool Tracer::is_outside(const Tensor& tensor) const {
  if (!is_fake(tensor)) {
    return tensor.defined();
  }
  const ShapeEnv& env = as_fake(tensor.storage())->env;
  return surroundings != nullptr ? surroundings->is_enclosing(env)
                                 : lift && env != graph_.shape_env();
}

Tensor Tracer::tracked(const Tensor& tensor) {
  if (!is_outside(tensor)) {
    return tensor;
  }
  if (!lift || tensor.spec().is_number) {
    return as_constant(tensor, tensor.spec().is_number);
  }
  Tensor& stand_in = constants_[tensor.impl_or_null()];
  stand_in = stand_in.defined() ? stand_in : lift(tensor);
  return stand_in;
}

Tensor Tracer::as_constant(const Tensor& tensor, bool is_fixed) {
  if (!(tensor.keys() & transform_keys).empty()) {
    throw TraceError(
        "a {} tensor of a transform outside the trace was used; pass it to trace() as an argument",
        tensor.spec());
  }
  Tensor& fake = constants_[tensor.impl_or_null()];
  if (!fake.defined()) {
    Node& constant =
        graph_.add_constant(tensor);  // It also keeps the address in the key from reuse.
    const Storage storage =
        surroundings != nullptr
            ? surroundings->stand_in_for(constant)
            : make_fake_storage(graph_.shape_env(), tensor.storage().sym_bytes(), tensor.device());
    as_fake(storage)->is_read_only = surroundings == nullptr;
    fake = Tensor(*Port(constant).spec(), storage, Key::fake);
    track(fake, constant,
          is_fixed && tensor.has_data() ? std::make_shared<detail::Recipe>(tensor) : nullptr);
  }
  return fake;
}

Port Tracer::port_of(const Tensor& fake) const {
  if (!fake.defined()) {
    return {};
  }
  const auto* const identity = detail::LiveFakes::identity_of(fake);
  if (!tracks(fake) || !identical(*identity->port.spec(), fake.spec())) {
    throw TraceError(
        "a fake {}{} tensor was used that no call of this trace made; if it comes from outside, "
        "pass it to trace() as an argument",
        fake.dtype(), fake.sym_sizes());
  }
  return identity->port;
}

std::vector<Operand> Tracer::operands_of(Arguments values) const {
  std::vector<Operand> operands;
  operands.reserve(values.size());
  for (const Value& value : values) {
    if (value.is_tensor()) {
      operands.emplace_back(port_of(value.as<Tensor>()));
    } else if (value.kind() == Value::Kind::tensor_list) {
      std::vector<Port> ports;
      for (const Tensor& tensor : value.tensors()) {
        ports.push_back(port_of(tensor));
      }
      operands.emplace_back(std::move(ports));
    } else {
      operands.emplace_back(value);
    }
  }
  return operands;
}

bool detail::is_tracing_without_grad() {
  const auto* const tracer = dynamic_cast<const Tracer*>(current_mode(Key::proxy));
  return tracer != nullptr && tracer->began_without_grad;
}

Decompositions detail::decompositions_of(const Mode& tracer) {
  const auto* const own = dynamic_cast<const Tracer*>(&tracer);
  return own != nullptr ? own->decompositions() : Decompositions();
}

}  // namespace strata
