#include "families/reduction.h"

#include <strata/kernels/batching.h>
#include <strata/kernels/views.h>

#include <bit>
#include <map>
#include <string>

#include "families/derived.h"
#include "support/arithmetic_dtype.h"
#include "support/checks.h"

namespace strata {
namespace {

static_assert(max_rank <= 64, "a set of dimensions is one word");

/// By full name. Written only while the built-in operators are defined, and never destroyed.
std::map<std::string, ReductionRule>& reduction_rules() {
  static auto* const rules = new std::map<std::string, ReductionRule>;
  return *rules;
}

uint64_t first_dims(int64_t rank) { return rank == 0 ? 0 : ~uint64_t{0} >> (64 - rank); }

[[gnu::noinline]] ReducedDims dims_of(const Value& dim, int64_t rank, EmptyDims empty) {
  if (dim.is_number()) {
    return ReducedDims(rank, dim.as<int64_t>());
  }
  return {rank, dim.as<std::optional<Dims>>(), empty};
}

[[gnu::noinline]] void require_elements(const Shape& shape, const ReducedDims& dims) {
  for (const int64_t dim : dims.list()) {
    if (!expect(shape[dim] != 0)) {
      throw ShapeError(
          "argument 'self' has shape {}, so dimension {} has no elements to choose from; reduce "
          "only dimensions that are not empty",
          shape, dim);
    }
  }
}

/// Of the first result. Indices that follow a value have its shape.
[[gnu::flatten]] TensorSpec reduction_spec(const ReductionRule& rule, Arguments args) {
  const ReductionCall call(args, rule.empty_dims);
  const Shape& shape = call.self.sym_sizes();
  require_arithmetic(call.self.dtype());
  require_arithmetic(call.dtype.value_or(default_dtype));
  if (rule.needs_elements) {
    require_real(call.self.dtype(), "self");  // Those are the ones that compare.
    require_elements(shape, call.dims);
  }
  const auto dtype = rule.value_dtype != nullptr ? rule.value_dtype : rule.element_dtype;
  return {call.dims.result_shape(shape, call.keepdim),
          rule.finish == Finish::index ? DType::int64 : dtype(call.self.dtype(), call.dtype)};
}

BatchResult reduce_batch(const BatchCall& call, const ReductionRule& rule) {
  Tensor self = batch_first(call, 0);
  Dims dims =
      dims_of(named_argument(call.op, call.args, "dim"), self.dim() - 1, rule.empty_dims).list();
  for (int64_t& dim : dims) {
    ++dim;
  }
  const Op op = rule.over_dims != nullptr ? get_op(rule.over_dims) : call.op;
  const Schema& schema = op.schema();
  const size_t dim_at = schema.find_argument("dim").value_or(1);
  const bool takes_list = schema.arguments[dim_at].type.is_list;
  if (dims.empty()) {  // Reducing a new dimension of size 1 reduces nothing.
    dims = {self.dim()};
    self = unsqueeze(self, -1);
  } else if (dims.size() > 1 && !takes_list) {
    dims = {1};
    self = flatten(self, 1);
  }
  Values args;
  for (const Parameter& parameter : schema.arguments) {
    args.push_back(parameter.name == "keepdim"
                       ? Value(false)
                       : named_argument(call.op, call.args, parameter.name));
  }
  args[0] = self;
  args[dim_at] = takes_list ? Value(dims) : Value(dims[0]);
  const Shape shape = with_batch(call.batch_size, example_result(call).shape);
  return {map_tensors(op.call(args), [&](const Tensor& result) {
    return result.dim() == std::ssize(shape) ? result : view(result, shape);
  })};
}

}  // namespace

ReducedDims::ReducedDims(int64_t rank, std::optional<int64_t> dim)
    : rank_(rank), mask_(first_dims(rank)) {
  if (dim) {
    mask_ &= uint64_t{1} << wrap_dim(*dim, rank);
  }
}

ReducedDims::ReducedDims(int64_t rank, const std::optional<Dims>& dims, EmptyDims empty)
    : ReducedDims(rank) {
  if (dims && (!dims->empty() || empty == EmptyDims::mean_none)) {
    uint64_t named = 0;
    for (const int64_t dim : wrap_dims(*dims, rank)) {
      named |= uint64_t{1} << dim;
    }
    mask_ &= named;
  }
}

Dims ReducedDims::list() const {
  Dims dims;
  for (int64_t dim = 0; dim < rank_; ++dim) {
    if (has(dim)) {
      dims.push_back(dim);
    }
  }
  return dims;
}

SymInt ReducedDims::count(const Shape& shape) const {
  SymInt count = 1;
  for (int64_t dim = 0; dim < rank_; ++dim) {
    if (has(dim)) {
      count *= shape[dim];
    }
  }
  return count;
}

Shape ReducedDims::result_shape(const Shape& shape, bool keepdim) const {
  Shape result;
  for (int64_t dim = 0; dim < rank_; ++dim) {
    if (!has(dim) || keepdim) {
      result.push_back(has(dim) ? 1 : shape[dim]);
    }
  }
  return result;
}

Tensor ReducedDims::align(const Tensor& result, bool keepdim) const {
  Tensor aligned = result;
  // Broadcasting puts back the leading dimensions by itself.
  const int64_t leading = keepdim ? rank_ : std::countr_one(mask_);
  for (int64_t dim = leading; dim < rank_; ++dim) {
    if (has(dim)) {
      aligned = unsqueeze(aligned, dim - leading);
    }
  }
  return aligned;
}

ReductionCall::ReductionCall(Arguments args, EmptyDims empty)
    : self(args[0].as<Tensor>()),
      dims(args.size() < 3 ? ReducedDims(self.dim()) : dims_of(args[1], self.dim(), empty)),
      keepdim(args.size() >= 3 && args[2].as<bool>()) {
  if (args.back().kind() == Value::Kind::dtype) {
    dtype = args.back().as<DType>();
  }
}

BatchResult batch_reduction(const BatchCall& call) { return reduce_batch(call, {}); }

DType total_dtype(DType self, std::optional<DType> dtype) {
  // GCC would test the flag by shifting the payload out, and Valgrind 3.19 then reports each sum
  // for depending on a payload that was never set.
  const volatile bool is_given = dtype.has_value();
  return is_given ? *dtype : is_inexact(self) ? self : DType::int64;
}

Scalar identity_of(Combine how, DType dtype) {
  return visit_dtype(to_real(dtype), [how]<class T>(std::type_identity<T>) {
    return Scalar(identity_of<std::conditional_t<std::is_integral_v<T>, T, double>>(how));
  });
}

const ReductionRule* reduction_rule(const Op& op) {
  const auto found = reduction_rules().find(op.full_name());
  return found == reduction_rules().end() ? nullptr : &found->second;
}

OpBuilder<Op> define_reduction(Library& lib, std::string_view schema, const ReductionRule& rule,
                               SourceLocation where) {
  const OpBuilder<Op> op = lib.define(schema, where);
  reduction_rules().insert_or_assign(op.full_name(), rule);
  if (rule.finish == Finish::value_and_index) {
    op.shape(
        [rule](ShapeContext& /*context*/, Arguments args) -> ResultSpecs {
          const TensorSpec values = reduction_spec(rule, args);
          return {values, TensorSpec(values.shape, DType::int64)};
        },
        where);
  } else {
    op.shape(
        [rule](ShapeContext& /*context*/, Arguments args) { return reduction_spec(rule, args); },
        where);
  }
  return op.tag(Tag::reduction, where)
      .batch([rule](const BatchCall& call) { return reduce_batch(call, rule); }, where);
}

}  // namespace strata
