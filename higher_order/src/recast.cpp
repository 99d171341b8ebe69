#include "recast.h"

#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>

#include <algorithm>

#include "shared.h"
#include "writing_call.h"

namespace strata::detail {
namespace {

const Op& cast_op() {
  static const Op op = get_op("aten::_to_copy");
  return op;
}

std::vector<DType> result_dtypes(const Value& body) {
  std::vector<DType> dtypes;
  for (const Operand& output : Subgraph::of(body).graph().output().operands()) {
    dtypes.push_back(output.ports()[0].spec()->dtype);
  }
  return dtypes;
}

/// Has each of the first results of `body` take its dtype among `others`, if that is wider.
void widen_results(const Value& body, std::span<const DType> others) {
  Graph graph = Subgraph::of(body).graph();
  Node& output = graph.output();
  const std::vector<DType> own = result_dtypes(body);
  for (size_t i = 0; i < others.size(); ++i) {
    if (const DType wider = promote_types(own[i], others[i]); wider != own[i]) {
      graph.set_operand(output, i,
                        graph.insert_call(output, cast_op(), {output.operands()[i], wider}));
    }
  }
}

/// Subgraphs whose results agreed in `original` may be branches.
void keep_results_alike(Arguments original, Arguments traced) {
  for (size_t i = 0; i < traced.size(); ++i) {
    for (size_t other = 0; other < traced.size(); ++other) {
      if (other != i && Subgraph::find(traced[i]) != nullptr &&
          Subgraph::find(traced[other]) != nullptr &&
          result_dtypes(original[i]) == result_dtypes(original[other])) {
        widen_results(traced[i], result_dtypes(traced[other]));
      }
    }
  }
}

/// Whether all the subgraphs do nothing with an input but cast it to `dtype`.
bool is_only_cast(Arguments bodies, size_t input, DType dtype) {
  return std::ranges::all_of(bodies, [&](const Value& body) {
    return std::ranges::all_of(
        Subgraph::of(body).graph().inputs()[input]->users(),
        [&](Node* user) { return user->op() == cast_op() && Port(*user).spec()->dtype == dtype; });
  });
}

/// For a loop, whose arguments start with its subgraphs and then what the last one gives anew. A
/// carry takes the wider of its first dtype and its next. But if it `may_narrow` and is only read
/// in the next, it takes that, and so has the dtypes and values of a plain loop.
Values with_steady_carry(const Op& op, Arguments args, const Retrace& retrace, bool may_narrow) {
  const auto carry_at =
      static_cast<size_t>(std::ranges::find_if_not(args, Subgraph::find) - args.begin());
  const auto& first = args[carry_at].as<Tensors>();
  const std::span<const Tensor> written =
      op.schema().is_mutating() ? WritingCall(args).written : std::span<const Tensor>();
  const auto may_be_written = [&](DType dtype) {
    return std::ranges::count(written, dtype, &Tensor::dtype) > 0;
  };
  std::vector<DType> dtypes(first.size());
  std::ranges::transform(first, dtypes.begin(), &Tensor::dtype);

  // After the first round a dtype can only grow, so this ends.
  for (Values traced = retrace(args);; may_narrow = false) {
    const std::vector<DType> before = dtypes;
    const std::vector<DType> next = result_dtypes(traced[carry_at - 1]);
    for (size_t i = 0; i < first.size(); ++i) {
      if (next[i] == dtypes[i]) {
        continue;
      }
      const bool takes_next = may_narrow && !may_be_written(dtypes[i]) &&
                              is_only_cast(Arguments(traced).first(carry_at), i, next[i]);
      dtypes[i] = takes_next ? next[i] : promote_types(dtypes[i], next[i]);
      if (may_be_written(dtypes[i] == before[i] ? next[i] : first[i].dtype())) {
        throw BodyError(
            "a mode has made a carry of {} start as {} and go on as {}, and a cast could lose the "
            "loop's writes to it; cast it in the function that is traced",
            op.name(), first[i].dtype(), next[i]);
      }
    }
    if (dtypes == before) {
      widen_results(traced[carry_at - 1], dtypes);
      return traced;
    }
    Tensors carry = first;
    for (size_t i = 0; i < carry.size(); ++i) {
      carry[i] = carry[i].dtype() == dtypes[i] ? carry[i] : to(carry[i], dtypes[i]);
    }
    Values cast(args);
    cast[carry_at] = std::move(carry);
    traced = retrace(cast);
  }
}

}  // namespace

Values with_fitting_dtypes(const Op& op, Arguments args, const Retrace& retrace) {
  const std::string_view name = op.schema().name;
  if (name == "higher_order::scan" || name == "higher_order::while_loop") {
    return with_steady_carry(op, args, retrace, true);
  }
  if (name == "higher_order::associative_scan") {  // Its first row is a result as it is.
    return with_steady_carry(op, args, retrace, false);
  }
  Values traced = retrace(args);
  keep_results_alike(args, traced);
  return traced;
}

}  // namespace strata::detail
