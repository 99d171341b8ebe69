#include <strata/graph/detail/aliases.h>
#include <strata/higher_order/detail/writing_form.h>
#include <strata/higher_order/scan.h>
#include <strata/higher_order/writes.h>
#include <strata/kernels/factories.h>

#include <algorithm>
#include <set>

#include "shared.h"
#include "write_check.h"
#include "writing_call.h"

// The writing form of a higher-order operator, and its kernels.
namespace strata {
namespace {

std::string writing_overload(const Schema& schema) {
  return schema.overload.empty() ? "writing" : schema.overload + "_writing";
}

Schema writing_schema(Schema schema) {
  schema.overload = writing_overload(schema);
  for (Parameter& argument : schema.arguments) {
    argument.default_value.reset();
    argument.default_text.clear();
    argument.is_keyword_only = false;
  }
  std::ranges::copy(Schema::parse("f(Tensor(a!)[] written, int[] positions) -> ()").arguments,
                    std::back_inserter(schema.arguments));
  return schema;
}

Tensors listed_tensors(Arguments args) {
  Tensors all;
  for (const Value& argument : args) {
    if (!argument.is_tensor()) {
      all = joined(all, argument.tensors());
    }
  }
  return all;
}

/// `args` with each written tensor at its position, since a mode may have put a copy there.
Values with_written_in_place(Arguments args) {
  const detail::WritingCall call(args);
  Tensors operands = listed_tensors(call.own);
  const auto is_operand = [&](int64_t at) { return at >= 0 && at < std::ssize(operands); };
  if (call.positions.size() != call.written.size() ||
      !std::ranges::all_of(call.positions, is_operand)) {
    throw ValueError("argument 'positions' is {}, but must place {} tensors among {} operands",
                     args.back(), call.written.size(), operands.size());
  }
  for (size_t i = 0; i < call.written.size(); ++i) {
    operands[call.positions[i]] = call.written[i];
  }
  Values placed(args);
  auto next = operands.begin();
  for (Value& argument : std::span(placed).first(call.own.size())) {
    if (!argument.is_tensor()) {
      argument = map_tensors(argument, [&](const Tensor&) { return *next++; });
    }
  }
  return placed;
}

BodyKernel for_writing_form(BodyKernel kernel) {
  return detail::make_any_mode_kernel(
      [kernel = std::move(kernel)](Mode* mode, const Op& op, Arguments args) {
        const detail::WritesPermitted permitted;
        return kernel->call(op, with_written_in_place(args), mode);
      });
}

Values run_writing(const Op& pure, Arguments given) {
  const Values args = with_written_in_place(given);
  return {detail::with_own_memory(tensors_of(pure.call(detail::WritingCall(args).own)),
                                  tensors_of(args))};
}

/// A written operand is never a copy in another layout, as a carry that is only read may be.
ExampleRule examples_as_they_lie(ExampleRule rule) {
  return [rule = std::move(rule)](Arguments args) {
    const detail::WritingCall call(args);
    Tensors examples = rule(call.own);
    for (size_t i = 0; i < call.written.size(); ++i) {
      if (Tensor& example = examples.at(call.positions[i]);
          example.dim() == call.written[i].dim()) {
        example = call.written[i];
      }
    }
    return examples;
  };
}

BodyKernel writing_vmap_kernel(BatchedRule rule) {
  const BodyKernel kernel = vmap_kernel([rule = std::move(rule)](const BatchCall& call) {
    bool goes_by_example = !rule;
    for (size_t i = 0; i < call.args.size(); ++i) {
      goes_by_example = goes_by_example || (call.args[i].is_tensor() && call.dim_of(i));
    }
    return goes_by_example ? batch_by_example(call) : rule(call);
  });
  return detail::make_any_mode_kernel([kernel](Mode* level, const Op& op, Arguments args) {
    Values results = kernel->call(op, args, level);
    for (const Tensor& written : detail::WritingCall(args).written) {
      if (written.keys().has(Key::vmap)) {  // A wrapper counts its own writes.
        written.storage().note_write(op.full_name().c_str());
      }
    }
    return results;
  });
}

Values refuse_to_functionalize(const Op& /*op*/, Arguments args) {
  throw BodyError(
      "the function writes to operand {}, which cannot be functionalized, as it is for grad, jvp "
      "and export; return the new value instead",
      detail::WritingCall(args).positions.front());
}

void add_written(const Graph& graph, size_t count, std::set<int64_t>& written) {
  const detail::Aliases aliases(graph, detail::Aliases::Unknown::does_not_alias);
  const std::span<const Operand> outputs = graph.output().operands();
  for (size_t i = 0; i < count; ++i) {
    const Node& input = *graph.inputs()[i];
    const auto becomes = [&](int64_t carry) {
      return carry < std::ssize(outputs) && !outputs[carry].ports().empty() &&
             aliases.may_share(*outputs[carry].ports()[0].node, input);
    };
    if (aliases.use_of(input).is_written || std::ranges::any_of(written, becomes)) {
      written.insert(static_cast<int64_t>(i));
    }
  }
}

/// The schema of a composite such as `contiguous` says only that it may give a view, and its parts
/// say whether it does.
Subgraph without_composite_views(const Subgraph& body) {
  if (!body.writes() || std::ranges::none_of(body.graph().nodes(), [](const Node* node) {
        return node->op() && node->op()->is_composite() && node->op()->schema().returns_views();
      })) {
    return body;
  }
  Tensors examples;
  std::vector<Scalar> numbers;
  for (Node* const input : body.graph().inputs()) {
    if (const TensorSpec* const spec = Port(*input).spec()) {
      examples.push_back(example_tensor({spec->shape, spec->dtype}));
    } else {
      numbers.push_back(std::get<Value>(input->results()[0]).as<Scalar>());
    }
  }
  try {
    return detail::recapture(body.with_numbers(std::move(numbers)), examples);
  } catch (const Error&) {
    return body;
  }
}

}  // namespace

Dims detail::written_operands(std::span<const Subgraph* const> bodies) {
  if (std::ranges::none_of(bodies, &Subgraph::writes)) {
    return {};
  }
  std::vector<Subgraph> parts;
  parts.reserve(bodies.size());
  for (const Subgraph* const body : bodies) {
    parts.push_back(without_composite_views(*body));
  }
  std::set<int64_t> written;
  for (size_t before = SIZE_MAX; std::exchange(before, written.size()) != written.size();) {
    for (const Subgraph& body : parts) {
      add_written(body.graph(), body.graph().inputs().size() - body.numbers().size(), written);
    }
  }
  Dims positions;
  std::ranges::copy(written, std::back_inserter(positions));
  return positions;
}

Op detail::writing_form_of(const Op& op) {
  if (const std::optional<Op> form =
          find_op(fmt::format("{}.{}", op.name(), writing_overload(op.schema())))) {
    return *form;
  }
  throw BodyError(
      "the function writes to an operand, but {} has no writing form; add one with "
      "define_writing_form()",
      op);
}

void define_writing_form(Library& lib, std::string_view full_name, const WritingRules& rules,
                         SourceLocation where) {
  const Op pure = lib.extend(full_name);
  const ExampleRule examples = examples_as_they_lie(rules.examples);
  const SpecRule specs = [rule = rules.specs](ShapeContext& context, Arguments args) {
    return rule(context, detail::WritingCall(args).own);
  };
  const BodyKernel functionalized = rules.functionalizes
                                        ? detail::on_copies_kernel()
                                        : detail::make_boxed_kernel(refuse_to_functionalize);
  lib.define(writing_schema(pure.schema()), where)
      .default_kernel([pure](const Op& /*op*/, Arguments args) { return run_writing(pure, args); },
                      where)
      .kernel(Key::fake, for_writing_form(fake_kernel(specs, examples)), where)
      .kernel(Key::schema_check, mode_kernel(), where)
      .kernel(Key::proxy, for_writing_form(proxy_kernel(examples)), where)
      .kernel(Key::user, mode_kernel(), where)
      .kernel(Key::functionalize, for_writing_form(functionalized), where)
      .kernel(Key::vmap, for_writing_form(writing_vmap_kernel(rules.batch)), where)
      .kernel(Key::autocast, for_writing_form(autocast_kernel()), where);
}

Tensors call_with_bodies(const Op& op, Arguments args) {
  std::vector<const Subgraph*> bodies;
  for (const Value& argument : args) {
    if (const Subgraph* const body = Subgraph::find(argument)) {
      bodies.push_back(body);
    }
  }
  const Dims positions = detail::written_operands(bodies);
  if (positions.empty()) {
    return tensors_of(op.call(args));
  }
  Values all = op.schema().bind(args);
  const Tensors operands = listed_tensors(all);
  Tensors written(positions.size());
  std::ranges::transform(positions, written.begin(), [&](int64_t at) { return operands.at(at); });
  all.emplace_back(std::move(written));
  all.emplace_back(positions);
  return tensors_of(detail::writing_form_of(op).call(all));
}

Batched batch_by_example(const BatchCall& call) {
  const Batched written = batched_argument(call, call.args.size() - 2);
  for (size_t i = 0; i < written.tensors.size(); ++i) {
    if (!written.dims[i]) {
      detail::refuse_shared_write(written.tensors[i]);
    }
  }
  if (call.randomness != Randomness::different && !generators_of(call.op, call.args).empty()) {
    throw ValueError(
        "the examples run one after another, so they cannot share their draws; set .randomness to "
        "Randomness::different");
  }
  Batched all;
  for (size_t i = 0; i < call.args.size(); ++i) {
    all = joined(all, batched_argument(call, i));
  }
  Tensors rows(all.tensors.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = all.dims[i] ? all.tensors[i] : Tensor();
  }
  const auto step = [&](const Tensor& unused, Tensors own) {
    for (size_t i = 0; i < own.size(); ++i) {
      own[i] = all.dims[i] ? own[i] : all.tensors[i];
    }
    return std::pair(unused, tensors_of(call.op.call(with_tensors(call.args, own))));
  };
  Tensors results = scan(step, zeros({}, detail::device_of(all.tensors)), rows).second;
  std::vector<BatchDim> dims(results.size(), 0);
  return {std::move(results), std::move(dims)};
}

void detail::refuse_shared_write(const Tensor& written) {
  throw BodyError(
      "under vmap the examples would write different things to a {} tensor that is not batched; "
      "pass it to vmap as a batched argument, or make it from one with zeros_like()",
      Value(written));
}

}  // namespace strata
