#include "rewrite/fragment.h"

#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/nested_env.h>
#include <strata/graph/detail/fakes.h>
#include <strata/graph/detail/numbers.h>
#include <strata/ops/detail/clone_in_order.h>

#include <algorithm>
#include <array>

#include "rewrite/translation.h"
#include "training/mode_calls.h"

namespace strata::rewriting {
namespace {

using detail::NestedEnv;

/// A dense tensor's strides as Strata spells them, or each test of them would be a guard.
TensorSpec with_own_strides(TensorSpec spec) {
  if (std::ranges::any_of(spec.strides, &SymInt::is_symbolic)) {
    const Shape dense = dense_strides(spec.shape, example_order(spec));
    spec.strides = std::ranges::equal(dense, spec.strides, are_same_steps) ? dense : spec.strides;
  }
  return spec;
}

bool stays_whole(const Op& op, Arguments args) {
  if (op.schema().is_mutating()) {
    return false;
  }
  if (op.has_tag(Tag::random) && detail::is_mode_call(op, args) &&
      op.schema().results.size() == 1) {
    return true;
  }
  // A cast that does nothing here still counts once the program is converted.
  if (op.full_name() == "aten::to.dtype") {
    return args[0].is_tensor() && !args[0].as<Tensor>().spec().is_number &&
           args[0].as<Tensor>().dtype() == args[1].as<DType>() && !args[3].as<bool>() &&
           args[4].is_none();
  }
  const auto gives_tensors = [](const Parameter& result) { return result.type.holds_tensors(); };
  return !op.schema().returns_views() && !op.schema().results.empty() &&
         std::ranges::all_of(op.schema().results, gives_tensors) &&
         !detail::decomposition_hides_effects(op, args);
}

/// The position of the first of `tensors` that lies in the memory of `result`.
std::optional<size_t> first_sharer(const Tensor& result, std::span<const Value> tensors) {
  const auto found = std::ranges::find_if(tensors, [&](const Value& other) {
    return other.is_tensor() && other.as<Tensor>().shares_storage(result);
  });
  return found != tensors.end() ? std::optional<size_t>(found - tensors.begin()) : std::nullopt;
}

Tensor as_promised(const Tensor& result, const Promise& promise, Arguments earlier,
                   const std::string& subject) {
  const TensorSpec wanted = map_sizes(promise.spec, NestedEnv::localize);
  if (result.dtype() != wanted.dtype || result.dim() != wanted.dim() ||
      !std::ranges::equal(result.sym_sizes(), wanted.shape,
                          [](SymInt a, SymInt b) { return expect(a == b); })) {
    const auto plain = [](const Scalar& size) { return example_of(size).value_or(size); };
    throw GraphError("{} gives {}{} in the place of {}{}; it must give the same shape and dtype",
                     subject, result.dtype(), map_sizes(result.spec(), plain).shape, wanted.dtype,
                     map_sizes(wanted, plain).shape);
  }
  bool may_stay = have_same_strides(result.spec(), wanted);
  const std::optional<size_t> sharer = first_sharer(result, earlier);
  if (sharer && *sharer < promise.may_share.size()) {
    may_stay = may_stay && promise.may_share[*sharer];
  } else if (!promise.may_share_others) {
    may_stay = may_stay && !sharer && !shows_constant(detail::traced_port(result)) &&
               (result.sym_storage_offset().word() == 0 ||
                are_same_steps(result.sym_storage_offset(), wanted.offset));
  }
  if (may_stay) {
    return result;
  }
  // A dense tensor in this order has every view that the promised one has.
  const Dims order = example_order(wanted);
  return std::ranges::is_sorted(order) ? clone(result, MemoryFormat::contiguous)
                                       : detail::clone_in_order(result, order);
}

void keep_promises(Values& results, Arguments inputs, const FragmentOptions& options) {
  if (results.size() != options.promises.size()) {
    throw GraphError("{} gives {} results in the place of {}", options.subject, results.size(),
                     options.promises.size());
  }
  Values earlier(inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].is_tensor()) {
      throw GraphError("{} gives {} in the place of a tensor", options.subject, results[i]);
    }
    results[i] =
        as_promised(results[i].as<Tensor>(), options.promises[i], earlier, options.subject);
    earlier.push_back(results[i]);
  }
}

}  // namespace

Fragment trace_fragment(const ShapeEnv& env, const detail::BoxedFunction& f,
                        std::span<const Example> examples, const FragmentOptions& options) {
  Fragment fragment{Graph(env)};
  std::optional<NestedEnv> symbols(std::in_place);
  const Graph traced(symbols->env());
  std::vector<NestedEnv::Import> imports;
  // Code that meets a symbol without an example takes the path that suits all of its values.
  const auto unknown = [&](SymInt guess) {
    imports.push_back({guess, symbols->env().new_unbacked_int("the layout of an operand")});
    return imports.back().inner.to_sym_int();
  };
  Values tensors;
  for (const Example& example : examples) {
    if (!example.number) {
      TensorSpec spec = with_own_strides(map_sizes(example.spec, NestedEnv::localize));
      for (int64_t d = 0; example.lies_anyhow && d < spec.dim(); ++d) {
        spec.strides[d] = unknown(example.spec.strides[d]);
      }
      spec.offset = range_of(spec.offset).min < 0 ? unknown(example.spec.offset) : spec.offset;
      Graph(traced).add_input(spec);
      tensors.emplace_back(
          Tensor(spec, make_fake_storage(symbols->env(), INT64_MAX, example.device), Key::fake));
    }
  }
  const auto watched = [&](Arguments inputs) {
    Values args;
    size_t next = 0;
    for (const Example& example : examples) {
      args.push_back(example.number ? NestedEnv::localize(*example.number) : inputs[next++]);
    }
    Values results = f(args);
    if (!options.promises.empty()) {
      keep_promises(results, inputs, options);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& input = inputs[i].as<Tensor>();
      fragment.written.push_back(input.storage().version() != 0 ||
                                 !identical(input.spec(), tensors[i].as<Tensor>().spec()));
    }
    Values earlier(inputs);
    for (const Value& result : results) {
      fragment.sources.push_back(result.is_tensor() ? first_sharer(result.as<Tensor>(), earlier)
                                                    : std::nullopt);
      earlier.push_back(result);
    }
    return results;
  };
  TraceOptions tracing{.decompositions = options.decompositions};
  if (options.keeps_composites) {
    tracing.keeps = stays_whole;
  }
  (void)detail::trace_boxed(watched, tensors, {}, tracing, traced);
  imports.insert(imports.end(), symbols->imports().begin(), symbols->imports().end());
  symbols.reset();
  translate(traced, imports, fragment.graph, options);
  return fragment;
}

Fragment trace_call(const ShapeEnv& env, const Op& op, std::span<const Operand> operands,
                    std::span<const Example> examples, const FragmentOptions& options) {
  const auto call = [&](Arguments inputs) {
    Values args;
    size_t next = 0;
    for (const Operand& operand : operands) {
      std::vector<Tensor> tensors;
      for (const Port& port : operand.ports()) {
        tensors.push_back(port.node != nullptr ? inputs[next++].as<Tensor>() : Tensor());
      }
      if (operand.literal() != nullptr) {
        args.push_back(detail::map_numbers(*operand.literal(), NestedEnv::localize));
      } else {
        args.push_back(operand.is_list() ? Value(std::move(tensors)) : Value(tensors[0]));
      }
    }
    if (options.casts_first) {
      static const Op cast = get_op("aten::_to_copy");
      const std::array dtype{Keyword{"dtype", args[0].as<Tensor>().dtype()}};
      args[0] = cast.call(cast.schema().bind(Values{args[0]}, dtype))[0];
    }
    Values results;
    for (const Value& result : op.call(args)) {
      if (result.kind() == Value::Kind::tensor_list) {
        std::ranges::copy(result.tensors(), std::back_inserter(results));
      } else {
        results.push_back(result);
      }
    }
    return results;
  };
  return trace_fragment(env, call, examples, options);
}

}  // namespace strata::rewriting
