#include <strata/autograd/gradcheck.h>
#include <strata/core/detail/element_parts.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace strata::detail {
namespace {

using Vector = std::vector<double>;

bool is_float(const Tensor& tensor) { return is_inexact(tensor.dtype()); }

// A complex number counts as two real ones. Its gradient is dL/dre + i dL/dim, so a row of the
// Jacobian is the parts of a gradient.
int64_t part_count(const Tensor& tensor) { return is_complex(tensor.dtype()) ? 2 : 1; }

Vector zero_parts(const Tensor& tensor) {
  return Vector(static_cast<size_t>(tensor.numel() * part_count(tensor)));
}

Vector listed_parts(const Tensor& tensor) {
  return (is_complex(tensor.dtype()) ? tensor.make_view(as_real(tensor.spec())) : tensor)
      .to_vector<double>();
}

DType double_dtype(const Tensor& tensor) {
  return is_complex(tensor.dtype()) ? DType::complex128 : DType::float64;
}

/// "element 3", or "the real part of element 1".
std::string name_of_part(const Tensor& tensor, int64_t part) {
  return is_complex(tensor.dtype()) ? fmt::format("the {} part of element {}",
                                                  part % 2 == 0 ? "real" : "imaginary", part / 2)
                                    : fmt::format("element {}", part);
}

/// The derivatives of the parts of one result by those of one input. They are 0 for a missing part.
using PartSlopes = std::array<std::array<double, 2>, 2>;

/// Names the usual mistakes of a complex rule.
std::string_view diagnose_parts(const PartSlopes& actual, const PartSlopes& expected) {
  double scale = 0;
  for (const auto& row : expected) {
    scale += std::abs(row[0]) + std::abs(row[1]);
  }
  const auto is_near = [&](double a, double b) { return std::abs(a - b) <= 1e-3 * scale; };
  const auto is_holomorphic = [&](const PartSlopes& slopes) {
    return is_near(slopes[0][0], slopes[1][1]) && is_near(slopes[0][1], -slopes[1][0]);
  };
  const auto agrees_with_signs = [&](double of_result, double of_input) {
    return is_near(actual[0][0], expected[0][0]) &&
           is_near(actual[0][1] * of_input, expected[0][1]) &&
           is_near(actual[1][0] * of_result, expected[1][0]) &&
           is_near(actual[1][1] * of_result * of_input, expected[1][1]);
  };
  if (actual != PartSlopes() && is_holomorphic(actual) && !is_holomorphic(expected)) {
    return "; the function is not holomorphic, but the rule treats it as if it were";
  }
  if (agrees_with_signs(-1, -1) || agrees_with_signs(1, -1) || agrees_with_signs(-1, 1)) {
    return "; the rule forgets a conjugation, or has one too many";
  }
  return "; the gradient of a complex number is dL/dre + i dL/dim";
}

/// Copies for one call of the function, which may write to them.
std::vector<Tensor> clones_of(const std::vector<Tensor>& inputs) {
  return tree_map([](const Tensor& input) { return input.clone(); }, inputs);
}

/// A float64 or complex128 tensor with the shape and the device of `model`.
Tensor doubles_like(const Tensor& model, const Vector& parts) {
  const Tensor on_host = Tensor::allocate({model.sym_sizes(), double_dtype(model)});
  std::ranges::copy(parts, reinterpret_cast<double*>(on_host.storage().borrowed_data()));
  return on_host.to(model.device());
}

/// `jacobian[i][o]` holds the derivatives of output `o` by input `i`, one row for each output
/// element.
using Jacobian = std::vector<std::vector<Vector>>;

Jacobian jacobian_by_backward(const std::vector<Tensor>& outputs,
                              const std::vector<Tensor>& inputs) {
  Jacobian jacobian(inputs.size(), std::vector<Vector>(outputs.size()));
  for (size_t o = 0; o < outputs.size(); ++o) {
    for (int64_t element = 0; element < outputs[o].numel() * part_count(outputs[o]); ++element) {
      Vector weights = zero_parts(outputs[o]);
      weights[element] = 1;
      const Tensor one_hot = doubles_like(outputs[o], weights);
      const std::vector<Tensor> grads =
          outputs[o].requires_grad()
              ? gradients(outputs[o], inputs, one_hot, {.retain_graph = true})
              : std::vector<Tensor>(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Vector row = grads[i].defined() ? listed_parts(grads[i]) : zero_parts(inputs[i]);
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
        input =
            input.detach().to(double_dtype(input)).clone(MemoryFormat::contiguous).requires_grad_();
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
      for (int64_t element = 0; element < variables_[i].numel() * part_count(variables_[i]);
           ++element) {
        if (std::string failure = compare_column(outputs, jacobian[i], i, element);
            !failure.empty()) {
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
      Vector weights = zero_parts(output);
      std::ranges::generate(weights, [&] { return std::sin(++phase); });
      arguments.push_back(doubles_like(output, weights));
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
    Vector elements = listed_parts(variables_[i]);
    elements[element] += by;
    std::vector<Tensor> inputs = inputs_;
    inputs[positions_[i]] = doubles_like(variables_[i], elements).requires_grad_();
    std::vector<Vector> values;
    for (const Tensor& output : evaluate(inputs)) {
      values.push_back(listed_parts(output));
    }
    return values;
  }

  /// The slopes of each output by one part of variable `i`.
  [[nodiscard]] std::vector<Vector> differences(size_t i, int64_t column) const {
    std::vector<Vector> slopes = evaluate_nudged(i, column, options_.step);
    const std::vector<Vector> below = evaluate_nudged(i, column, -options_.step);
    for (size_t o = 0; o < slopes.size(); ++o) {
      for (size_t row = 0; row < slopes[o].size(); ++row) {
        slopes[o][row] = (slopes[o][row] - below.at(o).at(row)) / (2 * options_.step);
      }
    }
    return slopes;
  }

  [[nodiscard]] std::string compare_column(const std::vector<Tensor>& outputs,
                                           const std::vector<Vector>& by_backward, size_t i,
                                           int64_t column) const {
    const std::vector<Vector> slopes = differences(i, column);
    const int64_t width = part_count(variables_[i]);
    const int64_t columns = variables_[i].numel() * width;
    for (size_t o = 0; o < by_backward.size(); ++o) {
      for (int64_t row = 0; row < std::ssize(by_backward[o]) / columns; ++row) {
        const double expected = slopes.at(o).at(row);
        const double actual = by_backward[o][(row * columns) + column];
        const auto [relative, absolute] = options_.tolerance;
        if (std::abs(actual - expected) <= absolute + (relative * std::abs(expected))) {
          continue;
        }
        const int64_t height = part_count(outputs[o]);
        PartSlopes found{};
        PartSlopes wanted{};
        for (int64_t c = 0; c < width; ++c) {
          const Vector along = differences(i, (column / width * width) + c).at(o);
          for (int64_t r = 0; r < height; ++r) {
            const int64_t at = (row / height * height) + r;
            found.at(r).at(c) = by_backward[o][(at * columns) + (column / width * width) + c];
            wanted.at(r).at(c) = along.at(at);
          }
        }
        return fmt::format(
            "the derivative of {} of floating result {} by {} of input {} is {} by backward, but "
            "{} "
            "by finite differences{}",
            name_of_part(outputs[o], row), o, name_of_part(variables_[i], column), positions_[i],
            actual, expected, width * height > 1 ? diagnose_parts(found, wanted) : "");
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
