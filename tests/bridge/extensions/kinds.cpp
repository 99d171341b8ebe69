// An operator for each kind of argument, result, registration and fault.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <omp.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <algorithm>
#include <cstring>

namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

Tensor like(const Tensor& x) { return at::empty(x.sizes(), x.options()); }

Tensor cube(const Tensor& x) { return like(x).copy_(x * x * x); }

/// The derivative is right if `Factor` is 3.
template <int Factor>
struct Cube : torch::autograd::Function<Cube<Factor>> {
  static Tensor forward(AutogradContext* context, const Tensor& x) {
    context->save_for_backward({x});
    const at::AutoDispatchBelowADInplaceOrView below;
    return c10::Dispatcher::singleton()
        .findSchemaOrThrow(Factor == 3 ? "kinds::cube" : "kinds::wrong_cube", "")
        .typed<Tensor(const Tensor&)>()
        .call(x);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return {grads[0] * Factor * context->get_saved_variables()[0].square()};
  }

  static Tensor call(const Tensor& x) { return Cube::apply(x); }
};

enum class Fault : uint8_t { none, wrong_backward, unmarked };

/// `residual += x; x = residual * weight`
template <Fault Kind>
struct AddScale : torch::autograd::Function<AddScale<Kind>> {
  static void kernel(const Tensor& x, const Tensor& residual, const Tensor& weight) {
    x.copy_(residual.add_(x) * weight);
  }

  static variable_list forward(AutogradContext* context, const Tensor& x, const Tensor& residual,
                               const Tensor& weight) {
    context->save_for_backward({x + residual, weight});
    kernel(x, residual, weight);
    const variable_list dirty =
        Kind == Fault::unmarked ? variable_list{x} : variable_list{x, residual};
    context->mark_dirty(dirty);
    return dirty;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const Tensor by_sum =
        Kind == Fault::none ? grads[0] * saved[1] + grads[1] : grads[0] * saved[1];
    return {by_sum, by_sum, grads[0] * saved[0]};
  }

  static void define(torch::Library& m, const std::string& name) {
    m.def((name + "(Tensor! x, Tensor! residual, Tensor weight) -> ()").c_str());
    m.impl(name.c_str(), at::kCPU, kernel);
    m.impl(name.c_str(), c10::DispatchKey::Autograd,
           [](const Tensor& x, const Tensor& residual, const Tensor& weight) {
             AddScale::apply(x, residual, weight);
           });
  }
};

/// Takes untyped pointers, the result's first, which on meta tensors are null.
Tensor raw_copy(const Tensor& x) {
  Tensor out = like(x);
  std::memset(out.data_ptr(), 0, out.nbytes());
  std::memcpy(out.data_ptr(), x.contiguous().const_data_ptr(), out.nbytes());
  return out;
}

/// libtorch's number, and the sizes of the teams of `at::parallel_for` and of a plain region.
std::vector<int64_t> team_sizes() {
  std::vector<int64_t> sizes = {0, 0, 0};
  at::parallel_for(0, 64, 1, [&](int64_t begin, int64_t /*end*/) {
    if (begin == 0) {
      sizes[1] = omp_get_num_threads();
    }
  });
#pragma omp parallel default(shared)
#pragma omp single
  sizes[2] = omp_get_num_threads();
  sizes[0] = at::get_num_threads();
  return sizes;
}

/// Each thread sums into a slot of its own.
Tensor threaded_sum(const Tensor& x) {
  std::vector<double> totals(at::get_num_threads());
  const auto* const data = x.const_data_ptr<double>();
  at::parallel_for(0, x.numel(), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      totals.at(at::get_thread_num()) += data[i];
    }
  });
  return at::tensor(totals).sum();
}

/// Each thread takes an equal share, and nobody takes the remainder.
Tensor shared_copy(const Tensor& x) {
  const Tensor dense = x.contiguous();
  Tensor out = at::zeros_like(dense);
  const auto* const from = dense.const_data_ptr<float>();
  auto* const to = out.mutable_data_ptr<float>();
  const int64_t count = x.numel();
#pragma omp parallel default(shared)
  {
    const int64_t share = count / omp_get_num_threads();
    std::copy_n(from + (share * omp_get_thread_num()), share, to + (share * omp_get_thread_num()));
  }
  return out;
}

/// Writes one element more than its result has.
Tensor overrun(const Tensor& x) {
  Tensor out = like(x);
  std::fill_n(out.mutable_data_ptr<float>(), x.numel() + 1, 0);
  return out;
}

Tensor& kept() {
  static Tensor tensor;
  return tensor;
}

void define_arguments(torch::Library& m) {
  m.def("describe(Tensor x) -> (int[], int[], int, int, str)", [](const Tensor& x) {
    return std::tuple(x.sizes().vec(), x.strides().vec(), x.storage_offset(),
                      reinterpret_cast<int64_t>(x.const_data_ptr()),
                      std::string(c10::toString(x.scalar_type())));
  });
  m.def(
      "echo(Scalar s, bool flag, float[] reals, bool[] flags, ScalarType dtype, Device device, "
      "MemoryFormat format, *, str text=\"a, b\", int? count=None, SymInt[2] pair=3) -> "
      "(Scalar, bool, float[], bool[], ScalarType, Device, MemoryFormat, str, int?, int[])",
      [](const at::Scalar& s, bool flag, const c10::List<double>& reals,
         const c10::List<bool>& flags, at::ScalarType dtype, at::Device device,
         at::MemoryFormat format, std::string text, std::optional<int64_t> count,
         c10::SymIntArrayRef pair) {
        return std::tuple(s, flag, reals, flags, dtype, device, format, std::move(text), count,
                          C10_AS_INTARRAYREF_SLOW(pair).vec());
      });
  m.def(
      "echo_lists(str[] words, Scalar[] numbers, int[][] rows, float real) -> (str[], Scalar, "
      "int[][], float)",
      [](const c10::List<std::string>& words, at::ArrayRef<at::Scalar> numbers,
         std::vector<std::vector<int64_t>> rows,
         double real) { return std::tuple(words, numbers.back(), std::move(rows), real); });
  m.def("add_all(Tensor[] xs, Tensor? bias, Tensor?[] more) -> Tensor[]",
        [](at::TensorList xs, const std::optional<Tensor>& bias,
           const c10::List<std::optional<Tensor>>& more) {
          Tensor total = bias ? xs[0] * *bias : xs[0].clone();
          for (size_t i = 0; i < more.size(); ++i) {
            total += more.get(i).value_or(at::zeros_like(total));
          }
          return std::vector{total, xs[1] * 2};
        });
  m.def("inferred",
        [](const Tensor& a, const Tensor& b, double alpha) { return at::add(a, b, alpha); });
  m.def("are_aliases", [](const Tensor& a, const Tensor& b) { return a.is_alias_of(b); });
  m.def("complex32_result", [](const Tensor& x) { return at::empty_like(x, at::kComplexHalf); });
  m.def("lazy_conjugate", [](const Tensor& x, const c10::Scalar& z) { return (x * z).conj(); });
  m.def("lazy_imag", [](const Tensor& x) { return at::imag((x * 1).conj()); });
  m.def("same_number", [](const Tensor& /*x*/, const c10::Scalar& z) { return z; });
  m.def("takes_dict(Dict(str, Tensor) table) -> Tensor",
        [](const c10::Dict<std::string, Tensor>& table) { return table.at("x"); });
  m.def("only_cuda(Tensor x) -> Tensor");
  m.impl("only_cuda", at::kCUDA, cube);
}

void define_aliases(torch::Library& m) {
  m.def("scale_(Tensor(a!) x, float by) -> Tensor(a!)",
        [](const Tensor& x, double by) { return x.mul_(by); });
  m.def("accumulate(Tensor! total, Tensor x) -> ()",
        [](const Tensor& total, const Tensor& x) { total.add_(x); });
  m.def("twice.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)",
        [](const Tensor& x, const Tensor& out) { return out.resize_(x.sizes()).copy_(x * 2); });
  m.def("twice_on_cpu(Tensor x, Tensor! out) -> ()");
  m.impl("twice_on_cpu", at::kCPU,
         [](const Tensor& x, const Tensor& out) { out.resize_(x.sizes()).copy_(x * 2); });
  m.def("raw_clear_(Tensor! x) -> ()", [](const Tensor& x) { *x.data_ptr<float>() = 0; });
  m.def("first_stored(Tensor(a) x) -> Tensor(a)",
        [](const Tensor& x) { return x.as_strided({1}, {1}, 0); });
  m.def("last_row(Tensor(a) x) -> Tensor(a)", [](const Tensor& x) { return x[-1]; });
  m.def("secret_view", [](const Tensor& x) { return x[-1]; });
  m.def("secret_blob", [](const Tensor& x) { return at::from_blob(x.data_ptr<float>() + 1, {2}); });
  m.def("secret_write", [](const Tensor& x) { return x.add_(1).clone(); });
  m.def("keep", [](const Tensor& x) { kept() = x; });
  m.def("clear_kept", [] { std::exchange(kept(), {}).zero_(); });
  m.def("own_memory", [] {
    auto numbers = std::make_shared<std::vector<float>>(std::vector<float>{1, 2, 3});
    return at::from_blob(numbers->data(), {3}, [numbers](void* /*data*/) {}).slice(0, 1);
  });
}

void define_kernels(torch::Library& m) {
  for (const std::string name : {"cube", "wrong_cube", "bare_cube"}) {
    m.def((name + "(Tensor x) -> Tensor").c_str());
    m.impl(name.c_str(), at::kCPU, cube);
    m.impl(name.c_str(), at::kMeta, like);
  }
  m.impl("cube", c10::DispatchKey::Autograd, Cube<3>::call);
  m.impl("wrong_cube", c10::DispatchKey::Autograd, Cube<2>::call);
  m.def("wrong_meta(Tensor x) -> Tensor");
  m.impl("wrong_meta", at::kCPU, cube);
  m.impl("wrong_meta", at::kMeta, [](const Tensor& x) { return like(x[0]); });
  m.def("calls_bare_cube", [](const Tensor& x) {
    return x + c10::Dispatcher::singleton()
                   .findSchemaOrThrow("kinds::bare_cube", "")
                   .typed<Tensor(const Tensor&)>()
                   .call(x);
  });
  AddScale<Fault::none>::define(m, "add_scale_");
  AddScale<Fault::wrong_backward>::define(m, "wrong_add_scale_");
  AddScale<Fault::unmarked>::define(m, "unmarked_add_scale_");
  m.def("count(Tensor x) -> int", [](const Tensor& x) { return x.gt(1.5).sum().item<int64_t>(); });
  m.def("narrow_sum(Tensor x) -> Tensor");
  m.impl("narrow_sum", at::kCPU, [](const Tensor& x) {
    TORCH_CHECK(x.dim() == 2 && x.scalar_type() != at::kDouble && x.size(1) <= 4096);
    Tensor total = x.new_zeros({x.size(0)});
    for (int64_t column = 0; column < x.size(1); ++column) {
      total += x.select(1, column);
    }
    return total;
  });
  m.def("raw_copy", raw_copy);
  m.def("shared_copy", shared_copy);
  m.def("overrun", overrun);
  m.def("refuses(Tensor x) -> Tensor");
  m.impl("refuses", at::kCPU, [](const Tensor& x) {
    TORCH_CHECK(x.dim() == 7, "x must have rank 7");
    return x;
  });
  m.def("noise(Tensor x) -> Tensor", {at::Tag::nondeterministic_seeded});
  m.impl("noise", at::kCPU, [](const Tensor& x) { return at::rand_like(x); });
  m.def("noise_from(Tensor x, Generator? generator) -> Tensor",
        [](const Tensor& x, const std::optional<at::Generator>& generator) {
          return like(x).uniform_(0, 1, generator);
        });
  m.def("untagged_noise", [](const Tensor& x) { return x * at::rand_like(x); });
  m.def("tagged(Tensor x) -> Tensor",
        {at::Tag::dynamic_output_shape, at::Tag::nondeterministic_bitwise});
  m.impl("tagged", [](const Tensor& x) { return x.nonzero(); });
}

}  // namespace

TORCH_LIBRARY(kinds, m) {
  define_arguments(m);
  define_aliases(m);
  define_kernels(m);
}

TORCH_LIBRARY_FRAGMENT(heavy, m) {
  m.def("team_sizes", team_sizes);
  m.def("threaded_sum", threaded_sum);
  m.def("mm", [](const Tensor& a, const Tensor& b) { return a.mm(b); });
  m.def("linear", [](const Tensor& x, const Tensor& weight) {
    return at::mkldnn_linear(x.to_mkldnn(), weight.to_mkldnn()).to_dense();
  });
  m.def("grouped_conv", [](const Tensor& x, const Tensor& weight) {
    return at::mkldnn_convolution(x, weight, {}, {0, 0}, {1, 1}, {1, 1}, 2);
  });
  m.def("conv", [](const Tensor& x, const Tensor& weight) {
    return at::mkldnn_convolution(x, weight, {}, {0, 0}, {1, 1}, {1, 1}, 1);
  });
}
