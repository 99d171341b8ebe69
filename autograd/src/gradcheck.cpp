#include <strata/autograd/gradcheck.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <cmath>

namespace strata::detail {
namespace {

using Vector = std::vector<double>;

bool is_float(const Tensor& tensor) { return is_floating(tensor.dtype()); }

/// Copies for one call of the function, which may write to them.
std::vector<Tensor> clones_of(const std::vector<Tensor>& inputs) {
  return tree_map([](const Tensor& input) { return input.clone(); }, inputs);
}

/// A float64 tensor with the shape and the device of `model`.
Tensor float64_like(const Tensor& model, const Vector& elements) {
  const Tensor on_host = Tensor::allocate({model.sym_sizes(), DType::float64});
  std::ranges::copy(elements, on_host.borrowed_data<double>());
  return on_host.to(model.device());
}

/// `jacobian[i][o]` holds the derivatives of output `o` by input `i`, one row for each output
/// element.
using Jacobian = std::vector<std::vector<Vector>>;

Jacobian jacobian_by_backward(const std::vector<Tensor>& outputs,
                              const std::vector<Tensor>& inputs) {
  Jacobian jacobian(inputs.size(), std::vector<Vector>(outputs.size()));
  for (size_t o = 0; o < outputs.size(); ++o) {
    for (int64_t element = 0; element < outputs[o].numel(); ++element) {
      Vector weights(static_cast<size_t>(outputs[o].numel()));
      weights[element] = 1;
      const Tensor one_hot = float64_like(outputs[o], weights);
      const std::vector<Tensor> grads =
          outputs[o].requires_grad()
              ? gradients(outputs[o], inputs, one_hot, {.retain_graph = true})
              : std::vector<Tensor>(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Vector row = grads[i].defined() ? grads[i].to_vector<double>()
                                              : Vector(static_cast<size_t>(inputs[i].numel()));
        jacobian[i][o].insert(jacobian[i][o].end(), row.begin(), row.end());
      }
    }
  }
  return jacobian;
}

class Check {
 public:
  Check(const FlatFunction& f, std::vector<Tensor> inputs, const GradcheckOptions& options)
      : f_(f), inputs_(std::move(inputs)), options_(options) {
    for (size_t position = 0; position < inputs_.size(); ++position) {
      Tensor& input = inputs_[position];
      if (is_float(input)) {
        input = input.detach().to(DType::float64).clone(MemoryFormat::contiguous).requires_grad_();
        variables_.push_back(input);
        positions_.push_back(position);
      }
    }
    if (variables_.empty()) {
      throw ValueError("gradcheck: no input is a floating tensor, so there is nothing to check");
    }
  }

  [[nodiscard]] std::string first_order() const {
    const std::vector<Tensor> outputs = evaluate(inputs_);
    if (outputs.empty()) {
      throw ValueError("gradcheck: no result is a floating tensor, so there is nothing to check");
    }
    const Jacobian jacobian = jacobian_by_backward(outputs, variables_);
    for (size_t i = 0; i < variables_.size(); ++i) {
      for (int64_t element = 0; element < variables_[i].numel(); ++element) {
        if (std::string failure = compare_column(jacobian[i], i, element); !failure.empty()) {
          return failure;
        }
      }
    }
    return {};
  }

  /// Checks the function from the inputs and some output gradients to the input gradients.
  [[nodiscard]] std::string second_order() const {
    std::vector<Tensor> arguments = inputs_;
    double phase = 0;
    for (const Tensor& output : evaluate(inputs_)) {
      Vector weights(static_cast<size_t>(output.numel()));
      std::ranges::generate(weights, [&] { return std::sin(++phase); });
      arguments.push_back(float64_like(output, weights));
    }
    const FlatFunction backward = [this](std::span<const Tensor> all) {
      return input_gradients({all.begin(), all.begin() + std::ssize(inputs_)},
                             all.subspan(inputs_.size()));
    };
    const std::string failure = Check(backward, std::move(arguments), options_).first_order();
    return failure.empty() ? "" : "in the gradient of the gradient, " + failure;
  }

 private:
  /// The floating results.
  [[nodiscard]] std::vector<Tensor> evaluate(const std::vector<Tensor>& inputs) const {
    std::vector<Tensor> outputs = f_(clones_of(inputs));
    std::erase_if(outputs, std::not_fn(is_float));
    return outputs;
  }

  [[nodiscard]] std::vector<Tensor> input_gradients(const std::vector<Tensor>& inputs,
                                                    std::span<const Tensor> weights) const {
    std::vector<Tensor> variables = inputs;
    std::erase_if(variables, std::not_fn(is_float));
    std::vector<Tensor> outputs;
    std::vector<Tensor> output_grads;
    size_t next = 0;
    for (const Tensor& output : evaluate(inputs)) {
      if (const Tensor& weight = weights[next++]; output.requires_grad()) {
        outputs.push_back(output);
        output_grads.push_back(weight);
      }
    }
    std::vector<Tensor> grads = gradients(std::span(outputs), std::span(variables),
                                          std::span(output_grads), {.create_graph = true});
    for (size_t i = 0; i < grads.size(); ++i) {
      grads[i] = grads[i].defined() ? grads[i] : zeros_like(variables[i]);
    }
    return grads;
  }

  [[nodiscard]] std::vector<Vector> evaluate_nudged(size_t i, int64_t element, double by) const {
    Vector elements = variables_[i].to_vector<double>();
    elements[element] += by;
    std::vector<Tensor> inputs = inputs_;
    inputs[positions_[i]] = float64_like(variables_[i], elements).requires_grad_();
    std::vector<Vector> values;
    for (const Tensor& output : evaluate(inputs)) {
      values.push_back(output.to_vector<double>());
    }
    return values;
  }

  [[nodiscard]] std::string compare_column(const std::vector<Vector>& by_backward, size_t i,
                                           int64_t element) const {
    const std::vector<Vector> above = evaluate_nudged(i, element, options_.step);
    const std::vector<Vector> below = evaluate_nudged(i, element, -options_.step);
    const auto columns = static_cast<size_t>(variables_[i].numel());
    for (size_t o = 0; o < by_backward.size(); ++o) {
      for (size_t row = 0; row < by_backward[o].size() / columns; ++row) {
        const double expected = (above.at(o).at(row) - below.at(o).at(row)) / (2 * options_.step);
        const double actual = by_backward[o][(row * columns) + static_cast<size_t>(element)];
        const auto [relative, absolute] = options_.tolerance;
        if (!(std::abs(actual - expected) <= absolute + (relative * std::abs(expected)))) {
          return fmt::format(
              "the derivative of element {} of floating result {} by element {} of input {} is {} "
              "by backward, but {} by finite differences",
              row, o, element, positions_[i], actual, expected);
        }
      }
    }
    return {};
  }

  const FlatFunction& f_;
  std::vector<Tensor> inputs_;
  GradcheckOptions options_;
  /// The floating inputs, and where they stand among all.
  std::vector<Tensor> variables_;
  std::vector<size_t> positions_;
};

}  // namespace

GradcheckResult check_gradients(const FlatFunction& f, std::vector<Tensor> inputs,
                                const GradcheckOptions& options) {
  const GradScope recorded(true);
  const Check check(f, std::move(inputs), options);
  std::string failure = check.first_order();
  if (failure.empty() && options.second_order) {
    failure = check.second_order();
  }
  return {std::move(failure)};
}

}  // namespace strata::detail
