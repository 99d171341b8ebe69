#include "jvp_runner.h"

#include <strata/autograd/transforms.h>
#include <strata/higher_order/kernels.h>
#include <strata/kernels/random.h>

#include <algorithm>
#include <cmath>

namespace strata::tools {
namespace {

/// A sum of products, and how far it may be off if one factor of each is only close to the truth.
struct InnerProduct {
  void add(const Tensor& exact, const Tensor& close, Tolerance tolerance) {
    if (exact.sizes() != close.sizes()) {
      throw Finding("shapes {} and {} have no inner product", exact.sizes(), close.sizes());
    }
    // A case that only moves elements allows no error, but tangents and these sums are rounded.
    tolerance.relative = std::max(tolerance.relative, default_tolerance(close.dtype()).relative);
    const std::vector<double> left = exact.to_vector<double>();
    const std::vector<double> right = close.to_vector<double>();
    for (size_t i = 0; i < left.size(); ++i) {
      value += left[i] * right[i];
      slack += std::abs(left[i]) * (tolerance.absolute + (tolerance.relative * std::abs(right[i])));
    }
  }

  double value = 0;
  double slack = 0;
};

class UnderJvp final : public Runner {
 public:
  [[nodiscard]] bool is_transform() const override { return true; }

  void prepare(const RecordedCall& call) override { unchecked_ = &call; }

  Values call(const Op& op, const Values& args) override {
    if (const RecordedCall* const recorded = std::exchange(unchecked_, nullptr)) {
      check(op, map_tensors(args, fresh_copy), *recorded);
    }
    return op.call(args);
  }

 private:
  /// The tensors that have a recorded gradient, or else the first floating one.
  static std::vector<Tensor> primals_of(const Values& args, const RecordedCall& call) {
    std::vector<Tensor> primals;
    if (!call.gradients) {
      for_each_tensor(args, [&](const Tensor& tensor) {
        if (primals.empty() && is_floating(tensor.dtype()) && !tensor.spec().is_number) {
          primals.push_back(tensor);
        }
      });
      return primals;
    }
    for (const RecordedForArgument& input : call.gradients->inputs) {
      if (input.argument >= args.size() || input.item >= args[input.argument].tensors().size()) {
        throw Finding("the case has a gradient for argument {}, which is no tensor",
                      input.argument);
      }
      primals.push_back(args[input.argument].tensors()[input.item]);
    }
    return primals;
  }

  static void check(const Op& op, const Values& args, const RecordedCall& call) {
    const Generator generator(0);
    const std::vector<Tensor> primals = primals_of(args, call);
    const std::vector<Tensor> tangents = tree_map(
        [&](const Tensor& x) { return randn(x.sym_sizes(), x.dtype(), generator); }, primals);
    Values results;
    const detail::FlatJvp duals = detail::jvp_flat(
        [&](std::span<const Tensor> wrapped) {
          results = flatten_lists(op.call(with_duals(args, primals, wrapped)));
          return tensors_of(results);
        },
        primals, tangents);
    if (call.error) {
      throw Finding("under jvp it reports no error");
    }
    if (results.size() != call.results.size()) {
      throw Finding("under jvp it gives {} results, but should give {}", results.size(),
                    call.results.size());
    }
    results = with_tensors(results, duals.outputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* const expected = std::get_if<RecordedTensor>(&call.results[i]);
      if (expected != nullptr && expected->values.defined()) {
        if (const auto difference =
                describe_difference(results[i].as<Tensor>(), expected->values, call.tolerance)) {
          throw Finding("under jvp, result {} is wrong: {}", i, *difference);
        }
      }
    }
    if (call.gradients) {
      check_tangents(*call.gradients, call.tolerance, tangents,
                     with_tensors(results, duals.tangents));
    }
  }

  static void check_tangents(const RecordedGradients& gradients, Tolerance tolerance,
                             const std::vector<Tensor>& tangents, const Values& result_tangents) {
    InnerProduct backward;
    for (size_t i = 0; i < tangents.size(); ++i) {
      backward.add(tangents[i], gradients.inputs[i].tensor.values, tolerance);
    }
    InnerProduct forward;
    for (size_t i = 0; i < result_tangents.size(); ++i) {
      if (const Tensor& cotangent = gradients.cotangents.at(i); cotangent.defined()) {
        forward.add(cotangent, result_tangents[i].as<Tensor>(), tolerance);
      }
    }
    // An infinity may meet its opposite, or a zero, in one of the two orders of summation only.
    const bool agree =
        std::isfinite(backward.value)
            ? std::isfinite(forward.value) &&
                  std::abs(forward.value - backward.value) <= forward.slack + backward.slack
            : !std::isfinite(forward.value);
    if (!agree) {
      throw Finding(
          "the cotangents times the jvp make {}, but the gradients times the tangents make {}",
          forward.value, backward.value);
    }
  }

  /// `args`, with `duals` standing for `primals`.
  static Values with_duals(const Values& args, const std::vector<Tensor>& primals,
                           std::span<const Tensor> duals) {
    return map_tensors(args, [&](const Tensor& given) {
      const auto primal =
          std::ranges::find_if(primals, [&](const Tensor& x) { return x.is_same(given); });
      return primal == primals.end() ? given : duals[primal - primals.begin()];
    });
  }

  const RecordedCall* unchecked_ = nullptr;
};

}  // namespace

std::unique_ptr<Runner> make_jvp_runner() { return std::make_unique<UnderJvp>(); }

}  // namespace strata::tools
