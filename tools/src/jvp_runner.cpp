#include "jvp_runner.h"

#include <strata/autograd/transforms.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>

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

  [[nodiscard]] bool takes(const RecordedCall& call) override {
    unchecked_ = &call;
    return call.gradients.has_value();
  }

  Values call(const Op& op, const Values& args) override {
    if (const RecordedCall* const recorded = std::exchange(unchecked_, nullptr);
        recorded != nullptr && recorded->gradients) {
      check(op, map_tensors(args, fresh_copy), *recorded, *recorded->gradients);
    }
    return op.call(args);
  }

 private:
  static void check(const Op& op, const Values& args, const RecordedCall& call,
                    const RecordedGradients& gradients) {
    const Generator generator(0);
    std::vector<Tensor> primals;
    std::vector<Tensor> tangents;
    InnerProduct backward;
    for (const RecordedForArgument& input : gradients.inputs) {
      if (input.argument >= args.size() || input.item >= args[input.argument].tensors().size()) {
        throw Finding("the case has a gradient for argument {}, which is no tensor",
                      input.argument);
      }
      const Tensor& primal = primals.emplace_back(args[input.argument].tensors()[input.item]);
      tangents.push_back(randn(primal.sym_sizes(), primal.dtype(), generator));
      backward.add(tangents.back(), input.tensor.values, call.tolerance);
    }
    const detail::FlatJvp duals = detail::jvp_flat(
        [&](std::span<const Tensor> wrapped) { return results_of(op, args, primals, wrapped); },
        primals, tangents);
    if (duals.outputs.size() != call.results.size()) {
      throw Finding("under jvp it gives {} tensors, but should give {}", duals.outputs.size(),
                    call.results.size());
    }
    InnerProduct forward;
    for (size_t i = 0; i < duals.outputs.size(); ++i) {
      const auto* const expected = std::get_if<RecordedTensor>(&call.results[i]);
      if (expected != nullptr && expected->values.defined()) {
        if (const auto difference =
                describe_difference(duals.outputs[i], expected->values, call.tolerance)) {
          throw Finding("under jvp, result {} is wrong: {}", i, *difference);
        }
      }
      if (const Tensor& cotangent = gradients.cotangents.at(i); cotangent.defined()) {
        forward.add(cotangent, duals.tangents[i], call.tolerance);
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

  /// The tensor results of a call in which `wrapped` stand for `primals`.
  static std::vector<Tensor> results_of(const Op& op, Values args,
                                        const std::vector<Tensor>& primals,
                                        std::span<const Tensor> wrapped) {
    for (size_t i = 0; i < args.size(); ++i) {
      args[i] = map_tensors(args[i], [&](const Tensor& given) {
        const auto primal =
            std::ranges::find_if(primals, [&](const Tensor& x) { return x.is_same(given); });
        Tensor x = primal == primals.end() ? given : wrapped[primal - primals.begin()];
        if (!op.schema().arguments[i].is_written()) {
          return x;
        }
        return op.has_tag(Tag::changes_metadata) ? alias(x) : clone(x);
      });
    }
    std::vector<Tensor> results;
    for_each_tensor(op.call(args), [&](const Tensor& result) { results.push_back(result); });
    return results;
  }

  const RecordedCall* unchecked_ = nullptr;
};

}  // namespace

std::unique_ptr<Runner> make_jvp_runner() { return std::make_unique<UnderJvp>(); }

}  // namespace strata::tools
