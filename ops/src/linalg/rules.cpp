#include "linalg/rules.h"

#include <strata/kernels/batching.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "linalg/define_linalg.h"

namespace strata {
namespace linalg_ops {
namespace {

class MatrixPullback final : public Pullback {
 public:
  MatrixPullback(VjpContext& context, Arguments args, const Kept& kept, Derivative derivative)
      : derivative_(derivative), input_(args[0].as<Tensor>().spec()), tensors_(args.size()) {
    for (const Value& argument : args) {
      args_.push_back(argument.is_tensor() ? Value() : argument);
    }
    for (const int64_t position : kept.arguments) {
      tensors_[position] = context.save(args[position].as<Tensor>());
    }
    for (const int64_t position : kept.results) {
      results_.resize(std::max<size_t>(results_.size(), position + 1));
      results_[position] = context.save_result(position);
    }
  }

  [[nodiscard]] bool skips_unused_results() const override { return true; }

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    if (std::ranges::none_of(grads, &Tensor::defined)) {
      return Gradients(needs.size());
    }
    Backward backward{args_, {}, input_, grads, needs};
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (const Tensor tensor = tensors_[i].get(); tensor.defined()) {
        backward.args[i] = tensor;
      }
    }
    for (const Saved& result : results_) {
      backward.results.push_back(result.get());
    }
    return derivative_(backward);
  }

 private:
  Derivative derivative_;
  TensorSpec input_;
  Values args_;
  std::vector<Saved> tensors_;
  std::vector<Saved> results_;
};

/// What a vjp rule returns. The dispatcher would wrap a plain function so that it is given zeros
/// for unused results, but finds this `adapt_pullback` by its argument.
struct ReadyPullback {
  Gradients operator()(std::span<const Tensor> grads, const Needs& needs) const {
    return pullback->run(grads, needs);
  }

  friend std::unique_ptr<Pullback> adapt_pullback(
      ReadyPullback ready, detail::TypeList<std::span<const Tensor>, const Needs&> /*parameters*/) {
    return std::move(ready.pullback);
  }

  std::unique_ptr<Pullback> pullback;
};

/// A result with the rank of one example's does not depend on the example.
BatchResult with_batch_dims(const BatchCall& call, Values results) {
  BatchDims dims;
  for (size_t i = 0; i < results.size(); ++i) {
    const int64_t rank = std::get<TensorSpec>(call.example_results[i]).dim();
    Tensor result = results[i].as<Tensor>();
    while (result.dim() > rank + 1) {
      result = squeeze(result, 1);
    }
    dims.push_back(result.dim() == rank ? BatchDim() : 0);
    results[i] = result;
  }
  return {results, dims};
}

}  // namespace

OpBuilder<Op> define_wide(Library& lib, std::string_view schema, SourceLocation where) {
  return lib.define(schema, where).tag(Tag::autocast_wide, where);
}

OpBuilder<Op> define_checking(Library& lib, std::string_view schema, SourceLocation where) {
  return define_wide(lib, schema, where).tag(Tag::effectful, where);
}

void add_derivative(const OpBuilder<Op>& op, const std::function<Kept(Arguments)>& kept,
                    Derivative derivative, SourceLocation where) {
  const auto rule = [kept, derivative](VjpContext& context, Arguments args) {
    return ReadyPullback{std::make_unique<MatrixPullback>(context, args, kept(args), derivative)};
  };
  op.vjp(rule, where).jvp(from_vjp, where);
}

void add_derivative(const OpBuilder<Op>& op, const Kept& kept, Derivative derivative,
                    SourceLocation where) {
  add_derivative(op, [kept](Arguments) { return kept; }, derivative, where);
}

BatchResult batch_stacked(const BatchCall& call) {
  Values args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].is_tensor()) {
      args[i] = batch_first(call, i);
    }
  }
  return with_batch_dims(call, call.op.call(args));
}

BatchResult batch_system(const BatchCall& call) {
  Values args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < 2; ++i) {
    args[i] = batch_aligned(call, example_result(call).dim(), i);
  }
  return with_batch_dims(call, call.op.call(args));
}

}  // namespace linalg_ops

void define_linalg_ops(Builtins& libs) {
  linalg_ops::define_solves(libs);
  linalg_ops::define_cholesky(libs);
  linalg_ops::define_lu(libs);
  linalg_ops::define_ldl(libs);
  linalg_ops::define_determinants(libs);
  linalg_ops::define_qr(libs);
  linalg_ops::define_eigenproblems(libs);
  linalg_ops::define_svd(libs);
  linalg_ops::define_least_squares(libs);
  linalg_ops::define_pseudoinverse(libs);
  linalg_ops::define_square_roots(libs);
  linalg_ops::define_powers(libs);
}

}  // namespace strata
