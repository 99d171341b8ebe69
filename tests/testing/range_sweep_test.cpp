// Every operator in the registry, and its gradient, on huge, tiny and saturating values.
#include "testing/range_sweep.h"

#include <gmock/gmock.h>
#include <strata/kernels/complex.h>
#include <strata/testing/op_database.h>
#include <strata/testing/schema_samples.h>

#include <map>

namespace strata::sweep {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Whether the operator computes numbers of its own from tensors. Writing forms share their
/// functional form's formula, and backward operators are reached through gradients, which give them
/// arguments that belong together.
bool is_swept(const Op& op) {
  const Schema& schema = op.schema();
  const auto has_tensor = [](const std::vector<Parameter>& list) {
    return std::ranges::any_of(list, [](const Parameter& p) { return p.type.holds_tensors(); });
  };
  const bool takes_function = std::ranges::any_of(
      schema.arguments, [](const Parameter& p) { return p.type.base == Type::Base::callable; });
  // These take no float64, so nothing here can be their reference.
  const bool is_narrow =
      op.name() == "aten::_scaled_mm" || op.name() == "aten::_weight_int4pack_mm_for_cpu";
  return !is_narrow && (op.name().starts_with("aten::") || op.name().starts_with("strata::")) &&
         has_tensor(schema.arguments) && has_tensor(schema.results) && !takes_function &&
         !schema.is_mutating() && !schema.returns_views() && !op.has_tag(Tag::random) &&
         !op.has_tag(Tag::uninitialized) && op.name().find("_backward") == std::string::npos &&
         !op.name().ends_with("_grad");
}

/// Calls of the composites for which drawn ones will not do: their arguments must agree too
/// closely, or hold labels, or have rows long enough for the result to depend on them.
std::multimap<std::string, Sample> written_samples() {
  Sampler sampler(DType::float64);
  const auto make = [&](const Shape& shape) { return sampler(shape, -1, 1); };
  const auto leaf = [&](const Shape& shape) { return make(shape).requires_grad_(); };
  const auto cell = [&](int64_t gates, const Value& state) {
    return Sample{make({2, 3}),         state,
                  make({2 * gates, 3}), make({2 * gates, 2}),
                  make({2 * gates}),    make({2 * gates})};
  };
  const Tensor signs = tensor({1, -1, 1});
  const Tensor labels = tensor({{1, 2}, {2, 0}});
  const Tensor steps = tensor({4, 3});
  const Tensor lengths = tensor({2, 1});
  const Tensor places = tensor({0.25, 0.5, 1.25, 1.5}, DType::float64);
  const std::vector edges = {places - 1, places - 0.75};
  const std::vector square = {-1.0, 1.0, -1.0, 1.0};
  const auto evenly = [](const Shape& shape) { return full(shape, 0.25, DType::float64); };
  const Tensor regular =
      tensor({{1.5, 0.1, -0.2}, {0.1, 3.0, 0.3}, {-0.2, 0.3, 4.5}}, DType::float64);
  const Tensor pivots = tensor({2, 3, 3}, DType::int32);
  const Tensor reflectors = tril(regular);
  const Tensor tau = tensor({1.9, 1.8, 0.0}, DType::float64);
  const Tensor right = tensor({{0.7, -0.4}, {0.2, 0.9}, {-0.6, 0.3}}, DType::float64);
  const Tensor codes = tensor({{1, -2, 3}, {0, 2, -1}}, DType::int8);
  const auto varied = [](const Tensor& x) { return x.clone().requires_grad_(); };
  return {
      {"aten::ctc_loss.IntList", {make({4, 2, 3}), labels, Dims{4, 3}, Dims{2, 1}}},
      {"aten::ctc_loss.Tensor", {make({4, 2, 3}), labels, steps, lengths, 0, 0}},
      {"aten::_ctc_loss", {make({4, 2, 3}), labels, Dims{4, 3}, Dims{2, 1}}},
      {"aten::_ctc_loss.Tensor", {make({4, 2, 3}), labels, steps, lengths}},
      {"aten::fractional_max_pool2d", {leaf({1, 4, 4}), Dims{2, 2}, Dims{2, 3}, evenly({1, 1, 2})}},
      {"aten::fractional_max_pool3d",
       {leaf({1, 3, 3, 3}), Dims{2, 2, 2}, Dims{2, 1, 2}, evenly({1, 1, 3})}},
      {"aten::segment_reduce", Sample{make({3, 2}), "mean"}.with("lengths", lengths)},
      {"aten::segment_reduce", Sample{make({3, 2}), "prod"}.with("lengths", lengths)},
      {"aten::gradient.tensorarrayint",
       Sample{make({4})}.with("spacing", std::vector{places}).with("edge_order", 2)},
      {"aten::gradient.tensorarray",
       Sample{make({4})}.with("spacing", std::vector{places}).with("dim", Dims{0})},
      // Edges are rounded to the dtype, so those of a narrow range would coincide.
      {"aten::histogram.bin_ct", Sample{make({6}), 4}.with("range", std::vector{-1.0, 1.0})},
      {"aten::histogramdd", {make({6, 2}), Dims{2, 4}, square, make({6}) + 2, true}},
      {"aten::_histogramdd_from_bin_cts", Sample{make({6, 2}), Dims{2, 4}}.with("range", square)},
      {"aten::histogramdd.TensorList_bins", {make({6, 2}), edges, Value(), make({6}) + 2, true}},
      {"aten::_histogramdd_from_bin_tensors", {make({6, 2}), edges}},
      {"aten::inverse", {regular}},
      {"aten::linalg_eigh", {regular}},
      {"aten::linalg_inv", {regular}},
      {"aten::linalg_pinv.atol_rtol_tensor", {regular}},
      {"aten::linalg_tensorinv", {regular, 1}},
      {"aten::nuclear_norm.dim", {regular, Dims{0, 1}}},
      {"aten::linalg_lstsq", {regular.narrow(1, 0, 2), right}},
      // Pivoting bounds the elements of L, and those of Householder vectors are at most 1 too. So
      // these factors are not scaled.
      {"aten::linalg_ldl_solve", {regular, pivots, varied(right)}},
      {"aten::linalg_lu_solve", {regular, pivots, varied(right)}},
      {"aten::lu_solve", {varied(right), regular, pivots}},
      {"aten::linalg_householder_product", {reflectors, varied(tau.narrow(0, 0, 1))}},
      {"aten::orgqr", {reflectors, varied(tau.narrow(0, 0, 1))}},
      {"aten::ormqr", {reflectors, tau, varied(right)}},
      {"aten::upsample_nearest2d.vec", {make({1, 2, 2, 3}), Dims{3, 4}, std::nullopt}},
      {"aten::_upsample_nearest_exact2d.vec", {make({1, 2, 2, 3}), Dims{3, 4}, std::nullopt}},
      {"aten::layer_norm", {make({2, 6}), Shape{6}, make({6}), make({6})}},
      {"aten::native_layer_norm", {make({2, 6}), Shape{6}, Value(), Value(), 0.0}},
      {"aten::group_norm", {make({1, 4, 3}), 2, make({4}), make({4})}},
      {"aten::native_group_norm", {make({1, 2, 3}), Value(), Value(), 1, 2, 3, 1, 0.0}},
      // The default `eps` depends on the dtype.
      {"aten::rms_norm", {make({2, 6}), Shape{6}, make({6}), 1e-6}},
      {"aten::margin_ranking_loss", {make({3}), make({3}), signs, 0.25}},
      {"aten::istft", {complex(make({3, 4}), make({3, 4})), 4, 2, 4, make({4}) + 2}},
      {"aten::_convert_weight_to_int4pack_for_cpu", {ones({16, 2}, DType::int32), 1}},
      {"aten::_weight_int8pack_mm", {make({2, 3}), codes, make({2})}},
      {"strata::narrow_linear", {make({2, 3}), codes, make({2, 1}), 3, make({2})}},
      {"strata::narrow_matrix", {codes, make({2, 1}), 3, DType::float32}},
      {"strata::narrow_embedding", {codes, make({2, 1}), 3, tensor({1, 0}), DType::float32}},
      {"aten::view_as_real_copy", {complex(make({3}), make({3}))}},
      {"aten::gru_cell", cell(3, make({2, 2}))},
      {"aten::lstm_cell", cell(4, std::vector{make({2, 2}), make({2, 2})})},
      {"aten::affine_grid_generator", {make({1, 2, 3}), Shape{1, 1, 3, 4}, false}},
      {"aten::grid_sampler_3d", {make({1, 1, 2, 4, 2}), make({1, 1, 2, 2, 3}), 0, 1, false}},
      {"aten::cosine_embedding_loss", {make({3, 4}), make({3, 4}), signs, -0.5, 0}},
      {"aten::_native_multi_head_attention",
       {leaf({1, 2, 4}), leaf({1, 3, 4}), leaf({1, 3, 4}), 4, 2, make({12, 4}), make({12}),
        make({4, 4}), make({4})}},
  };
}

/// A sample's gradients are taken by the tensors that require grad, or else by all.
Values with_leaves(const Values& args) {
  const bool is_marked = std::ranges::any_of(reals_of(args), &Tensor::requires_grad);
  return is_marked ? args
                   : with_reals(args, [](const Tensor& x) { return detach(x).requires_grad_(); });
}

/// Those of the op database for a primitive, and for a composite those that its schema leads to.
std::vector<Values> samples_of(const Op& op) {
  static const std::vector<OpEntry> entries = op_entries();
  static const std::multimap<std::string, Sample> written = written_samples();
  std::vector<Values> calls;
  const auto add = [&](const Sample& sample) {
    calls.push_back(op.schema().bind(sample.args, sample.keywords));
  };
  const auto [first, last] = written.equal_range(op.full_name());
  std::for_each(first, last, [&](const auto& each) { add(each.second); });
  if (const auto entry = std::ranges::find(entries, op.full_name(), &OpEntry::op);
      entry != entries.end()) {
    Sampler make(entry->widest_dtype());
    std::ranges::for_each(entry->samples(make), add);
  } else if (calls.empty()) {
    // Each option is another way through the formula.
    const size_t count = op.has_tag(Tag::autocast_wide) ? op.schema().arguments.size() + 2 : 2;
    calls = samples_from_schema(op, DType::float64, count);
    if (calls.empty()) {
      calls = samples_from_schema(op, DType::int64, 1);
    }
  }
  std::ranges::transform(calls, calls.begin(), with_leaves);
  return calls;
}

/// The tails of GELU are documented as accurate in absolute terms only.
double documented_error(const Op& op) { return op.name() == "aten::gelu" ? 1e-6 : 0; }

Outcome outcome_of(const Op& op) {
  const CleanStateScope clean;
  Outcome outcome;
  const std::vector<Values> samples = samples_of(op);
  if (samples.empty()) {
    outcome.faults.push_back(
        fmt::format("{} takes no call that was drawn; add one to written_samples", op));
  }
  for (const Values& sample : samples) {
    const int64_t before = outcome.compared;
    run(op, sample, documented_error(op), outcome);
    if (outcome.compared == before && !reals_of(sample).empty() &&
        std::ranges::any_of(reals_of(op.call(sample)),
                            [](const Tensor& y) { return y.numel() > 0; })) {
      outcome.faults.push_back(fmt::format("{} refused every trial of a sample", op));
    }
  }
  return outcome;
}

TEST(RangeSweep, EveryOperatorIsAsAccurateAsItsArgumentsAllow) {
  for (const Op& op : all_ops()) {
    if (is_swept(op)) {
      for (const std::string& fault : outcome_of(op).faults) {
        ADD_FAILURE() << fault;
      }
    }
  }
}

TEST(RangeSweep, FindsOverflowAndCancellationInANewOperator) {
  Library lib("swept");
  const auto faults_of = [&](const std::string& name, Tensor (*formula)(const Tensor&)) {
    return outcome_of(lib.define(name + "(Tensor x) -> Tensor").composite(formula)).faults;
  };
  EXPECT_THAT(faults_of("length", [](const Tensor& x) { return sqrt(sum(x * x)); }),
              Contains(HasSubstr("swept::length in float32")));
  EXPECT_THAT(faults_of("growth", [](const Tensor& x) { return exp(x) - 1; }),
              Contains(::testing::ContainsRegex("in float32.* of result 0")));
  // Its values are right.
  EXPECT_THAT(
      faults_of("detour", [](const Tensor& x) { return ((sin(x) * 1e10) - (sin(x) * 1e10)) + x; }),
      Contains(::testing::ContainsRegex("in float32.* of gradient 0")));
  EXPECT_THAT(faults_of("sound", [](const Tensor& x) { return expm1(x); }), IsEmpty());
}

}  // namespace
}  // namespace strata::sweep
