// Saves the files that tests/compatibility opens, into the folder given. Run once for a release.
#include <strata/strata.h>
#include <strata/testing/op_database.h>

#include <filesystem>

#include "compatibility/training_run.h"

namespace strata {
namespace {

/// Every program takes named tensors and a dtype, which is a constant that PyTorch cannot hold.
struct Program : nn::Module<Program> {
  [[nodiscard]] TensorMap forward(const TensorMap& inputs, DType /*dtype*/) const {
    return body(inputs);
  }
  std::function<TensorMap(const TensorMap&)> body;
};

/// Saves `module`, exported on the first of `calls`, with what the module itself gives for each.
void save(const std::string& name, Program& module, const ExportOptions& options,
          const std::vector<TensorMap>& calls) {
  save_program(export_program(module, options, calls[0], DType::float64), name + ".pt2");
  TensorMap record;
  for (size_t call = 0; call < calls.size(); ++call) {
    for (const auto& [key, input] : calls[call]) {
      record[fmt::format("{}.input.{}", call, key)] = input.clone();
    }
    manual_seed(call);
    const TensorMap outputs = module(calls[call], DType::float64);
    for (const auto& [key, output] : outputs) {
      record[fmt::format("{}.output.{}", call, key)] = output.detach().clone();
    }
    if (options.loss) {
      for (const auto& [key, parameter] : module.named_parameters()) {
        record[fmt::format("{}.gradient.{}", call, key)] =
            gradients(outputs.begin()->second, {parameter}, {}, {.retain_graph = true})[0];
      }
    }
  }
  save_safetensors(name + ".safetensors", record);
}

void save_dynamic_sizes() {
  Program module;
  auto& head = module.add_module("head", nn::Linear(3, 2));
  module.add_module("again", head);
  auto& norm = module.add_module("norm", nn::LayerNorm(3));
  const Tensor& count = module.add_buffer("count", zeros({1}));
  const Tensor& alias =
      module.add_buffer("alias", head.weight.detach()[0], {.is_persistent = false});
  const Tensor& number = module.add_buffer("number", Tensor::from_number(0.5));
  module.body = [&](const TensorMap& in) -> TensorMap {
    const Tensor& x = in.at("x");
    const SymInt rows = x.sym_size(0);
    count.add_(1);
    const Tensor scale = [&] {
      const NoGradScope no_grad;
      return head.bias.sum();
    }();
    const Tensor odd = rows % 3 == 0 ? -in.at("odd") : in.at("odd");
    return {{"head", head(norm(x)) * count * scale},
            {"odd", odd.narrow(0, 1, rows * 2).view({rows, 2}) * number / rows},
            {"positive", masked_select(x + alias, x > 0)}};
  };
  const auto inputs = [](int64_t rows) -> TensorMap {
    return {{"x", randn({rows, 3})}, {"odd", randn({(2 * rows) + 1})}};
  };
  const std::vector<TensorMap> calls = {inputs(4), inputs(7)};
  const DynamicSize n("n", {.min = 2, .max = 64});
  save("dynamic_sizes", module,
       {.dynamic = {{calls[0].at("x"), 0, n}, {calls[0].at("odd"), 0, (2 * n) + 1}},
        .preserved = {"head"}},
       calls);
}

void save_control_flow() {
  Program module;
  const Tensor& w = module.add_parameter("w", randn({3, 3}));
  module.body = [&](const TensorMap& in) -> TensorMap {
    const Tensor& x = in.at("x");
    const auto layer = [&](const Tensor& v) { return tanh(matmul(v, w)); };
    const auto step = [&](const Tensor& h, const Tensor& row) {
      return std::pair(layer(h + row), h.sum());
    };
    const auto grown = [](const Tensor& start) {
      return while_loop([](const Tensor& v) { return v.sum() < 40; },
                        [](const Tensor& v) { return (2 * v) + 1; }, abs(start));
    };
    const auto [last, sums] = scan(step, zeros({3}), x, {.reverse = true});
    return {{"map", map({.batch_size = 2}, layer, x)},
            {"strided_map",
             map([](const Tensor& row) { return as_strided(row.t().clone(), {2}, {2}); }, x)},
            {"cond", cond(
                         x.sum() > 0, layer, [](const Tensor& v) { return v * v.sym_size(0); }, x)},
            {"scan.last", last},
            {"scan.sums", sums},
            {"while_loop", grown(x)},
            {"batched_while_loop", vmap(grown)(x)},
            {"checkpoint", checkpoint(layer, x)}};
  };
  const std::vector<TensorMap> calls = {{{"x", rand({4, 3})}}, {{"x", -rand({5, 3})}}};
  save("control_flow", module, {.dynamic = {{calls[0].at("x"), 0, "rows"}}}, calls);
}

void save_joint() {
  Program module;
  auto& convolution = module.add_module("convolution", nn::Conv2d(1, 2, 3));
  auto& norm = module.add_module("norm", nn::LayerNorm(4));
  module.body = [&](const TensorMap& in) -> TensorMap {
    const Tensor y = norm(elu(convolution(in.at("x"))));
    const Tensor grown =
        while_loop([](const Tensor& v) { return (v * v).sum() < 500; },
                   [](const Tensor& v) { return v * 2; }, scaled_dot_product_attention(y, y, y));
    return {{"loss", sin(grown * 0.1).mean()}};
  };
  save("joint", module, {.loss = 0}, {{{"x", randn({2, 1, 5, 6})}}, {{"x", randn({2, 1, 5, 6})}}});
}

/// A call of each `strata::` operator, on a sample from the op database.
void save_operators() {
  struct Call {
    Op op;
    Values args;
  };
  std::vector<Call> calls;
  TensorMap inputs;
  const auto key = [](const Op& op, size_t position) {
    return fmt::format("{}.{}", op.full_name().substr(8), position);
  };
  for (const OpEntry& entry : op_entries("strata")) {
    Sampler make(std::ranges::count(entry.dtypes, DType::float32) != 0 ? DType::float32
                                                                       : entry.dtypes.back());
    const Sample sample = entry.samples(make).front();
    const Op op = get_op(entry.op);
    Values& args = calls.emplace_back(op, op.schema().bind(sample.args, sample.keywords)).args;
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].is_tensor()) {
        inputs[key(op, i)] = args[i].as<Tensor>().clone(MemoryFormat::contiguous);
      } else if (args[i].kind() == Value::Kind::generator) {
        args[i] = Value();  // A file holds none.
      }
    }
  }
  Program module;
  module.body = [&](const TensorMap& in) {
    TensorMap outputs;
    for (auto [op, args] : calls) {
      Values written;
      for (size_t i = 0; i < args.size(); ++i) {
        if (args[i].is_tensor()) {
          args[i] = in.at(key(op, i)).clone();
        }
        if (op.schema().arguments[i].is_written()) {
          written.push_back(args[i]);
        }
      }
      const Values results = op.call(args);
      size_t position = 0;
      for_each_tensor(written.empty() ? results : written,
                      [&](const Tensor& result) { outputs[key(op, position++)] = result; });
    }
    return outputs;
  };
  save("operators", module, {.functional = false}, {inputs});
  save("functional_operators", module, {}, {inputs});
}

void save_checkpoint() {
  TrainingRun run(1);
  for (int step = 0; step < 4; ++step) {
    run.step();
  }
  run.checkpoint().save("checkpoint.safetensors");
  for (int step = 0; step < 6; ++step) {
    run.step();
  }
  run.checkpoint().save("checkpoint_6_steps_later.safetensors");
}

void save_calls() {
  const Tensor w = randn({2, 3}).requires_grad_();
  const Tensor x = randn({3, 4}).t();
  CallRecorder recorder("calls.jsonl");
  const ModeScope scope(recorder);
  cross_entropy_loss(relu_(linear(x, w)), tensor({0, 1, 1, 0})).backward();
  try {
    (void)mm(x, x);
  } catch (const ShapeError& error) {
    fmt::print("recorded the error: {}\n", error.what());
  }
}

}  // namespace
}  // namespace strata

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: save_release_files FOLDER\n");
    return 2;
  }
  std::filesystem::current_path(argv[1]);
  strata::manual_seed(0);
  strata::save_dynamic_sizes();
  strata::save_control_flow();
  strata::save_joint();
  strata::save_operators();
  strata::save_checkpoint();
  strata::save_calls();
}
