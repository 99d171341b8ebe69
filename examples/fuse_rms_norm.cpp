// Loads a transformer, and puts a fused operator of our own in the place of each residual add with
// the RMSNorm that follows it. The outputs and the gradients stay the same.
//
//     fuse_rms_norm [llama.pt2]
//
// Without a file, it first exports and saves a small transformer.

#include <strata/strata.h>

#include <cmath>
#include <filesystem>
#include <string>
#include <tuple>

using namespace strata;

namespace {

/// As Llama's code has it.
Tensor plain_rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  const Tensor wide = x.to(DType::float32);
  return weight * (wide * rsqrt(pow(wide, 2).mean(-1, true) + eps)).to(x.dtype());
}

// The fused operator gives the sum and its normalized rows, in one pass over memory.

std::tuple<TensorSpec, TensorSpec> fused_shape(const TensorSpec& x, const TensorSpec& residual,
                                               const TensorSpec& weight) {
  if (x.dtype != DType::float32 || residual.dtype != x.dtype || weight.dtype != x.dtype) {
    throw TypeError("all arguments must be float32");
  }
  if (weight.dim() != 1 || x.dim() == 0 || !expect(weight.shape[0] == x.shape.back()) ||
      !expect_equal(x.shape, residual.shape)) {
    throw ShapeError("the shapes {}, {} and {} do not fit", x.shape, residual.shape, weight.shape);
  }
  return {{x.shape, x.dtype}, {x.shape, x.dtype}};
}

void fused_cpu(const Tensor& x, const Tensor& residual, const Tensor& weight, double eps,
               Tensor& sum, Tensor& normalized) {
  const Tensor dense_x = x.contiguous();
  const Tensor dense_residual = residual.contiguous();
  const Tensor dense_weight = weight.contiguous();
  const auto a = dense_x.span<const float>();
  const auto b = dense_residual.span<const float>();
  const auto w = dense_weight.span<const float>();
  const auto sums = sum.span<float>();
  const auto out = normalized.span<float>();
  for (size_t row = 0; row < a.size(); row += w.size()) {
    double squares = 0;
    for (size_t i = row; i < row + w.size(); ++i) {
      sums[i] = a[i] + b[i];
      squares += static_cast<double>(sums[i]) * sums[i];
    }
    const auto scale =
        static_cast<float>(1 / std::sqrt((squares / static_cast<double>(w.size())) + eps));
    for (size_t i = 0; i < w.size(); ++i) {
      out[row + i] = w[i] * sums[row + i] * scale;
    }
  }
}

Gradients fused_vjp(std::span<const Tensor> grads, const ResultAt<0>& result, Unused /*x*/,
                    Unused /*residual*/, const Tensor& weight, double eps) {
  const Tensor& sum = result;
  const Tensor scale = rsqrt(square(sum).mean(-1, true) + eps);
  const Tensor unit = sum * scale;
  const Tensor grad_unit = grads[1] * weight;
  const Tensor grad_sum = grads[0] + scale * (grad_unit - unit * (grad_unit * unit).mean(-1, true));
  return {grad_sum, grad_sum, grads[1] * unit};  // The last is summed down to the weight's shape.
}

constexpr int64_t vocabulary = 50;
constexpr int64_t width = 16;

struct Norm : nn::Module<Norm> {
  Tensor& weight = add_parameter("weight", 1 + (0.1 * randn({width})));

  [[nodiscard]] Tensor forward(const Tensor& x) const { return plain_rms_norm(x, weight, 1e-6); }
};

struct Block : nn::Module<Block> {
  Norm& attention_norm = add_module("attention_norm", Norm());
  nn::MultiheadAttention& attention =
      add_module("attention", nn::MultiheadAttention(width, 2, {.batch_first = true}));
  nn::Sequential& mlp = add_module("mlp", nn::Sequential{Norm(), nn::Linear(width, 2 * width),
                                                         nn::GELU(), nn::Linear(2 * width, width)});

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    const Tensor h = attention_norm(x);
    const Tensor y =
        x + std::get<0>(attention(h, h, h, {.need_weights = false, .is_causal = true}));
    return y + mlp(y);
  }
};

std::string save_small_transformer() {
  nn::Sequential model{nn::Embedding(vocabulary, width), Block(), Block(), Norm(),
                       nn::Linear(width, vocabulary)};
  const Tensor tokens = randint(vocabulary, {2, 7});
  std::string file = std::filesystem::read_symlink("/proc/self/exe").string() + ".pt2";
  save_program(export_program(model, {.dynamic = {{tokens, 1, "length"}}}, tokens), file);
  return file;
}

/// Tensors like those that the program was exported with. Integers are 0 or 1, so any table has
/// them.
ValueTree random_inputs(const ExportedProgram& program) {
  Values leaves;
  for (size_t i = 0; i < program.signature.inputs.size(); ++i) {
    const ResultSpec& example = program.graph.inputs()[i]->results()[0];
    const auto* const spec = std::get_if<TensorSpec>(&example);
    if (program.signature.inputs[i].kind != InputSpec::Kind::user) {
      continue;
    }
    if (spec == nullptr) {
      leaves.push_back(std::get<Value>(example));
      continue;
    }
    Shape shape = spec->shape;
    for (SymInt& size : shape) {
      size = example_of(size).value().to_sym_int();
    }
    leaves.emplace_back(
        (is_floating(spec->dtype) ? randn(shape) : randint(2, shape)).to(spec->dtype));
  }
  return program.modules[0].calls[0].inputs.with_leaves(leaves);
}

/// The model's first output, and then the gradient of each parameter.
std::vector<Tensor> output_and_gradients(GraphModule model, const ValueTree& inputs) {
  const Tensor output = model.call(inputs).leaves()[0].as<Tensor>();
  std::vector<Tensor> all = gradients(square(output).mean(), model.parameters());
  all.insert(all.begin(), output.detach());
  return all;
}

void run(const std::string& file) {
  Library lib("demo");
  const auto add_rms_norm =
      lib.define<std::tuple<Tensor, Tensor>(const Tensor&, const Tensor&, const Tensor&, double)>(
             "add_rms_norm(Tensor x, Tensor residual, Tensor weight, float eps) -> (Tensor, "
             "Tensor)")
          .shape(fused_shape)
          .kernel(Key::cpu, fused_cpu)
          .vjp(fused_vjp);

  ExportedProgram program = load_program(file);
  const ValueTree inputs = random_inputs(program);
  const std::vector<Tensor> before = output_and_gradients(unflatten(program), inputs);

  // The next block reads the sum, so that is a result too. `eps` is whatever each norm has.
  const size_t matches = replace_pattern(
      program,
      [](const Tensor& x, const Tensor& residual, const Tensor& weight, double eps) {
        const Tensor sum = x + residual;
        return std::tuple(sum, plain_rms_norm(sum, weight, eps));
      },
      add_rms_norm);
  fmt::print("Fused an add and an RMSNorm in {} places\n", matches);
  if (matches == 0) {
    throw Error("{} has nothing to fuse", file);
  }

  const std::vector<Tensor> after = output_and_gradients(unflatten(program), inputs);
  double output_error = 0;
  double gradient_error = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    if (const auto difference = describe_difference(after[i], before[i], Tolerance{1e-4, 1e-5})) {
      throw Error("the fused model's {} differs: {}", i == 0 ? "output" : "gradient", *difference);
    }
    double& error = i == 0 ? output_error : gradient_error;
    error = std::max(error, abs(after[i] - before[i]).max().item<double>());
  }
  fmt::print("The output differs by {:.1e} at most, and the {} gradients by {:.1e}\n", output_error,
             before.size() - 1, gradient_error);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    manual_seed(0);
    run(argc > 1 ? argv[1] : save_small_transformer());
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
