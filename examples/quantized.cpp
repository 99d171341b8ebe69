// A wrapper tensor: a weight that says it is float32, and holds int8 codes with a scale for each
// row. Products read the codes as they are, and every other operator sees them dequantised, so a
// model takes such weights without being changed.

#include <strata/strata.h>

using namespace strata;

namespace {

const Key quantized_key = claim_key("Quantized", KeyPlace::below_autograd);

/// Element [i][j] of the whole weight is `codes[i][j] * scales[i]`.
struct Quantized final : Attachment {
  [[nodiscard]] std::string describe() const override { return "quantized"; }
  [[nodiscard]] std::string why_no_data() const override { return "it is quantized; clone() it"; }

  Tensor codes;
  Tensor scales;
};

/// `weight` is a float32 matrix.
Tensor quantize(const Tensor& weight) {
  const NoGradScope no_grad;
  auto state = std::make_unique<Quantized>();
  state->scales = clamp(amax(abs(weight), {1}) / 127, 1e-30, std::nullopt);
  const Tensor rounded = div(weight / state->scales.unsqueeze(1) + 0.5, ones({}), "floor");
  state->codes = rounded.to(DType::int8).contiguous();
  return make_wrapper(quantized_key, {weight.sym_sizes(), DType::float32}, std::move(state));
}

int dequantizations = 0;

/// The state describes the whole storage, and the tensor's own geometry says which part it shows.
Tensor dequantize(const Tensor& tensor) {
  const auto* const state = wrapper_state<Quantized>(tensor);
  if (state == nullptr) {
    return tensor;
  }
  ++dequantizations;
  return as_strided(state->codes * state->scales.unsqueeze(1), tensor.sym_sizes(),
                    tensor.sym_strides(), tensor.sym_storage_offset());
}

Values dequantizing_fallback(const Op& op, Arguments args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = op.schema().arguments[i];
    if (parameter.is_written() &&
        std::ranges::any_of(args[i].tensors(), wrapper_state<Quantized>)) {
      throw TypeError("argument '{}' is quantized, so it cannot be written; clone() it first",
                      parameter.name);
    }
  }
  // A view reads no elements, and keeps the key and the state. So `weight.t()` is still quantized.
  return op.call(op.has_tag(Tag::view) ? Values(args) : map_tensors(args, dequantize));
}

void int8_mm_cpu(const Tensor& x, const Tensor& codes, const Tensor& scales, Tensor& out) {
  const auto rows = x.accessor<const float, 2>();
  const auto code = codes.accessor<const int8_t, 2>();
  const auto scale = scales.accessor<const float, 1>();
  const auto product = out.accessor<float, 2>();
  const int64_t depth = x.size(1);
  for (int64_t i = 0; i < out.size(0); ++i) {
    for (int64_t j = 0; j < out.size(1); ++j) {
      float total = 0;
      for (int64_t k = 0; k < depth; ++k) {
        total += rows[i][k] * code[j][k];
      }
      product[i][j] = total * scale[j];
    }
  }
}

TensorSpec int8_mm_shape(const TensorSpec& x, const TensorSpec& codes, const TensorSpec& scales) {
  if (x.dim() != 2 || codes.dim() != 2 || !expect(x.shape[1] == codes.shape[1]) ||
      !expect_equal(scales.shape, {codes.shape[0]})) {
    throw ShapeError("the arguments have shapes {}, {} and {}, rather than [n, k], [m, k] and [m]",
                     x.shape, codes.shape, scales.shape);
  }
  return {{x.shape[0], codes.shape[0]}, DType::float32};
}

/// `x` times `weight`. It skips dequantising if that is the transpose of a whole quantized matrix,
/// as in `linear`.
Tensor multiply(const Tensor& x, const Tensor& weight) {
  const auto* const state = wrapper_state<Quantized>(weight);
  if (state == nullptr || x.dtype() != DType::float32 ||
      !identical(weight.spec(), {{state->codes.sym_size(1), state->codes.sym_size(0)},
                                 {1, state->codes.sym_size(1)},
                                 DType::float32})) {
    return mm(dequantize(x), dequantize(weight));
  }
  // The loop is an operator of its own, so that the keys beneath this one, such as Fake, see it.
  static const TypedOp<Tensor(const Tensor&, const Tensor&, const Tensor&)> int8_mm(
      get_op("quantized::int8_mm"));
  return int8_mm(dequantize(x), state->codes, state->scales);
}

/// What `linear` calls if it has a bias.
Tensor multiply_and_add(const Tensor& bias, const Tensor& x, const Tensor& weight,
                        const Scalar& beta, const Scalar& alpha) {
  if (!beta.is(1) || !alpha.is(1) || bias.dtype() != x.dtype()) {
    return addmm(dequantize(bias), dequantize(x), dequantize(weight), beta, alpha);
  }
  return multiply(x, weight).add_(dequantize(bias));
}

Library make_library() {
  Library lib("quantized");
  lib.define("int8_mm(Tensor x, Tensor codes, Tensor scales) -> Tensor")
      .shape(int8_mm_shape)
      .kernel(Key::cpu, int8_mm_cpu);
  lib.extend("aten::mm").kernel(quantized_key, multiply);
  lib.extend("aten::addmm").kernel(quantized_key, multiply_and_add);
  lib.fallback(quantized_key, dequantizing_fallback);
  return lib;
}

// From here on, nothing knows which kind of weights it has.

struct Mlp {
  Tensor operator()(const Tensor& x) const { return linear(tanh(linear(x, first, bias)), second); }

  [[nodiscard]] Tensor input_gradient(const Tensor& x) const {
    const Tensor input = x.clone().requires_grad_();
    (*this)(input).sum().backward();
    return input.grad();
  }

  Tensor first;
  Tensor bias;
  Tensor second;
};

bool agree(std::string_view what, const Tensor& actual, const Tensor& expected,
           Tolerance tolerance = {1e-5, 1e-5}) {
  const auto difference = describe_difference(actual, expected, tolerance);
  fmt::print("{}: {}\n", what, difference.value_or("as expected"));
  return !difference;
}

bool refuses_writes(const Tensor& weight) {
  try {
    weight[0].zero_();
  } catch (const TypeError& error) {
    fmt::print("{}\n", error.what());
    return true;
  }
  return false;
}

}  // namespace

int main() {
  const Library lib = make_library();
  const Mlp exact{randn({32, 64}) / 8, randn({32}), randn({10, 32}) / 6};
  const Mlp small{quantize(exact.first), exact.bias, quantize(exact.second)};
  const Tensor x = randn({5, 64});
  fmt::print("{}\n", small.first);

  const Tensor y = small(x);
  const bool used_codes = dequantizations == 0;
  fmt::print("The model dequantised {} weights\n", dequantizations);

  const Mlp rounded{small.first.clone(), small.bias, small.second.clone()};
  const bool works = agree("Weights, to half a step", rounded.first, exact.first,
                           {0, amax(abs(exact.first)).item<double>() / 254 + 1e-7}) &&
                     agree("Results against the rounded weights", y, rounded(x)) &&
                     agree("Results against the exact weights", y, exact(x), {0, 0.03}) &&
                     agree("Gradients", small.input_gradient(x), rounded.input_gradient(x)) &&
                     agree("Under vmap", vmap(small)(x), y) &&
                     agree("Part of a weight", linear(x, small.first.slice(0, 3, 9)),
                           linear(x, rounded.first.slice(0, 3, 9))) &&
                     refuses_writes(small.first);
  return used_codes && works ? 0 : 1;
}
