#include "front/signature.h"

#include <strata/autograd/detail/packer_scope.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/graph/detail/admission.h>
#include <strata/plan/detail/typed_call.h>

#include <algorithm>
#include <bit>

#include "ir/geometry.h"
#include "run/routine.h"

namespace strata::planning {
namespace {

TensorSpec example_for(const TensorSpec& given, Variation::const_iterator varies,
                       const ShapeEnv& env) {
  const auto word_for = [&](SymInt number, bool is_varied) {
    return is_varied && number.word() >= 2 ? env.new_symbol(number.word(), {.min = 2}) : number;
  };
  TensorSpec spec = given;
  for (int64_t d = 0; d < given.dim(); ++d) {
    spec.shape[d] = word_for(given.shape[d], varies[d]);
  }
  const bool is_dense = given.is_dense();
  const Shape dense = dense_strides(spec.shape, given.dim_order());
  for (int64_t d = 0; d < given.dim(); ++d) {
    const bool is_varied = varies[given.dim() + d];
    const bool follows = (is_dense || is_varied) && hint(dense[d]) == given.strides[d].word();
    spec.strides[d] = follows ? dense[d] : word_for(given.strides[d], is_varied);
  }
  spec.offset = env.new_symbol(given.offset.word());
  return spec;
}

}  // namespace

void Signature::find_originals(Arguments args) {
  table_.assign(std::bit_ceil((2 * args.size()) + 1), SIZE_MAX);
  originals.resize(args.size());
  for (size_t i = 0; i < args.size(); ++i) {
    originals[i] = i;
    if (args[i].is_tensor()) {
      const auto& tensor = args[i].as<Tensor>();
      size_t slot = (std::bit_cast<size_t>(tensor.impl_or_null()) * 0x9E3779B97F4A7C15U) >> 32U;
      while (table_[slot &= table_.size() - 1] != SIZE_MAX &&
             !args[table_[slot]].as<Tensor>().is_same(tensor)) {
        ++slot;
      }
      originals[i] = table_[slot] = std::min(table_[slot], i);
    }
  }
}

std::string_view Signature::assign(const detail::PlannedCall& call) {
  kind.assign(1, is_grad_enabled() ? 1 : 0);
  layout.clear();
  offsets.clear();
  call.describe(kind);
  find_originals(call.args);
  for (size_t i = 0; const Value& argument : call.args) {
    kind.push_back(
        static_cast<int64_t>((originals[i++] << 8U) | static_cast<size_t>(argument.kind())));
    if (argument.is_tensor()) {
      const auto& tensor = argument.as<Tensor>();
      if (!is_plain(tensor)) {
        return "a tensor is not a plain one on the CPU";
      }
      const TensorSpec& spec = tensor.spec();
      const int history = !detail::tracks_grad(tensor) ? 0 : tensor.is_leaf() ? 1 : 2;
      kind.push_back((((((spec.dim() * 3) + history) * 2) + (spec.is_number ? 1 : 0)) * 256) +
                     static_cast<int64_t>(spec.dtype));
      std::ranges::transform(spec.shape, std::back_inserter(layout), &SymInt::word);
      std::ranges::transform(spec.strides, std::back_inserter(layout), &SymInt::word);
      offsets.push_back(spec.offset.word());
    } else if (argument.kind() > Value::Kind::string ||
               (argument.is_number() && argument.as<Scalar>().is_symbolic())) {
      return "an argument is no tensor, plain number or string";
    } else if (argument.is_number() && !argument.as<Scalar>().is_complex()) {
      (argument.kind() == Value::Kind::integer ? layout : kind)
          .push_back(argument.as<Scalar>().word());
    } else if (!argument.is_none()) {
      detail::describe_text(to_string(argument), kind);
    }
  }
  return {};
}

Variation expected_variation(const detail::PlannedCall& call, bool of_all_sizes) {
  const Arguments args = call.args;
  Variation varies;
  for (size_t i = 0; i < args.size(); ++i) {
    const ResultSpec none = Value();
    const ResultSpec& example = call.graph != nullptr && i < call.graph->inputs().size()
                                    ? call.graph->inputs()[i]->results()[0]
                                    : none;
    if (args[i].is_tensor()) {
      const auto* const spec = std::get_if<TensorSpec>(&example);
      const int64_t rank = args[i].as<Tensor>().dim();
      for (int64_t d = 0; d < 2 * rank; ++d) {
        varies.push_back(
            d < rank &&
            (spec != nullptr ? d < spec->dim() && spec->shape[d].is_symbolic() : of_all_sizes));
      }
    } else if (args[i].kind() == Value::Kind::integer) {
      const auto* const value = std::get_if<Value>(&example);
      varies.push_back(value != nullptr && value->is_number() && value->as<Scalar>().is_symbolic());
    }
  }
  return varies;
}

Graph graph_for(Arguments args, const Variation& varies) {
  Graph graph;
  const ShapeEnv& env = graph.shape_env();
  auto next = varies.begin();
  for (const Value& argument : args) {
    const std::string name = fmt::format("arg{}", graph.inputs().size());
    if (argument.is_tensor()) {
      graph.add_input(example_for(argument.as<Tensor>().spec(), next, env), name);
      next += 2 * argument.as<Tensor>().dim();
    } else if (argument.kind() == Value::Kind::integer && *next++) {
      graph.add_input(Value(env.new_symbol(argument.as<int64_t>(), SymRange::all())), name);
    } else {
      graph.add_input(argument, name);
    }
  }
  return graph;
}

std::optional<Bindings> admit(const Graph& graph, Arguments args) {
  Bindings bindings(graph.shape_env());
  const auto fits = [&](const Scalar& traced, const Scalar& given) {
    return traced.is_symbolic() ? !bindings.bind(traced, given) : traced.word() == given.word();
  };
  for (size_t i = 0; i < args.size(); ++i) {
    if (const TensorSpec* const spec = Port(*graph.inputs()[i]).spec()) {
      const TensorSpec& given = args[i].as<Tensor>().spec();
      if (!std::ranges::equal(spec->shape, given.shape, fits) ||
          !std::ranges::equal(spec->strides, given.strides, fits) ||
          !fits(spec->offset, given.offset)) {
        return std::nullopt;
      }
    } else if (args[i].is_number() &&
               !fits(std::get<Value>(graph.inputs()[i]->results()[0]).as<Scalar>(),
                     args[i].as<Scalar>())) {
      return std::nullopt;
    }
  }
  return bindings.check_guards() ? std::nullopt : std::optional(std::move(bindings));
}

std::string_view obstacle_on_thread(bool reads_variables) {
  const detail::ThreadState& thread = detail::thread_state;
  if (!((thread.keys.included | thread.keys.modes) - thread.keys.excluded).empty()) {
    return "a mode is active";
  }
  if (thread.keys.excluded.has(Key::autograd) && is_grad_enabled()) {
    return "autograd is hidden while grad mode is on";
  }
  if (reads_variables && thread.substitutes != nullptr) {
    return "a module has other tensors standing in for its own";
  }
  return is_grad_enabled() && detail::PackerScope::is_active() ? "saved-tensor hooks are set" : "";
}

}  // namespace strata::planning
