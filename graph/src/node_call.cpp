#include <strata/dispatch/mode.h>
#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/precision_note.h>
#include <strata/graph/graph.h>
#include <strata/kernels/copy.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace strata::detail {
namespace {

constinit std::atomic<BodyCaller> body_caller{nullptr};
constinit thread_local bool takes_any_precision = false;

constexpr std::string_view idle_cast_key = "idle_cast";

/// An `Autocast` counts even where it is switched off, since operands come from where it is on.
bool may_change_calls(KeySet keys) {
  return takes_any_precision || !(thread_state.keys.modes & keys).empty();
}

std::span<const TensorSpec> specs_in(const ResultSpec& result) {
  if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
    return *list;
  }
  const auto* const single = std::get_if<TensorSpec>(&result);
  return {single, single != nullptr ? 1U : 0U};
}

/// An idle cast gives back its argument, so a graph does not tell the readers of the two apart.
/// A sole reader must have been that of the cast.
bool has_one_reader(const Node& node) {
  return node.results().size() == 1 && specs_in(node.results()[0]).size() == 1 &&
         std::ranges::all_of(node.users(), [&](Node* user) { return user == node.users()[0]; });
}

}  // namespace

void set_body_caller(BodyCaller caller) { body_caller.store(caller); }

Values call_node(const Node& node, Arguments args) {
  if (may_change_calls(KeySet::all() - KeySet::below(Key::composite)) &&
      std::ranges::find(args, Value::Kind::callable, &Value::kind) != args.end()) [[unlikely]] {
    return body_caller.load()(node, args);
  }
  return node.op().value().call(args);
}

AnyPrecisionScope::AnyPrecisionScope() : outer_(std::exchange(takes_any_precision, true)) {}

AnyPrecisionScope::~AnyPrecisionScope() { takes_any_precision = outer_; }

bool AnyPrecisionScope::is_active() { return takes_any_precision; }

void forget_asserted_dtype(const Op& op, Values& args) {
  if (op.name() == "aten::_assert_tensor_metadata") {
    Value& dtype = args[op.schema().find_argument("dtype").value()];
    dtype = !dtype.is_none() && is_floating(dtype.as<DType>()) ? Value() : dtype;
  }
}

void set_idle_cast(Node& node) { node.metadata.emplace(idle_cast_key, ""); }

bool has_idle_cast(const Node& node) { return node.metadata.contains(idle_cast_key); }

void repeat_idle_cast(const Node& node, std::span<Value> results) {
  if (!has_idle_cast(node)) {
    return;
  }
  auto* const watch = dynamic_cast<CastWatch*>(current_mode(Key::proxy));
  for (size_t i = 0; i < node.results().size(); ++i) {
    const std::span<const TensorSpec> specs = specs_in(node.results()[i]);
    size_t item = 0;
    results[i] = map_tensors(results[i], [&](const Tensor& result) {
      const DType traced = item < specs.size() ? specs[item++].dtype : result.dtype();
      if (result.dtype() == traced || !may_change_calls(Key::autocast)) {
        if (watch != nullptr) {
          watch->hear_idle_cast(result);
        }
        return result;
      }
      if (!has_one_reader(node)) {
        throw GuardError(
            "Autocast has made '{}' {}. The function cast it to {}, which did nothing in the "
            "trace, so the graph cannot tell which calls read that cast; enter Autocast inside the "
            "traced function, or export it",
            node.name(), result.dtype(), traced);
      }
      return to(result, traced);
    });
  }
}

bool is_bookkeeping(std::string_view key, std::string_view value) {
  return key == idle_cast_key ||
         (key == precision_note_key && is_part_of_composite(parse_precision_note(value)));
}

}  // namespace strata::detail
