#include "products/matmul.h"

#include <strata/kernels/detail/products.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <cmath>

#include "onednn/onednn.h"
#include "products/gemm.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// Up to this many multiplications, calling oneDNN and starting its threads cost more than they
/// save.
constexpr double small_product = 64 * 64 * 64;

/// Whether to prefer the own kernel, which unlike oneDNN does not wait for a thread whose core is
/// busy. At these sizes it is as fast.
bool is_moderate(const Gemm<float>& task) {
  const bool is_thin = std::min(task.m, task.n) < 16;
  return task.work() <= (is_thin ? small_product : 1 << 23);
}

/// The stride of a dimension counted from the end, as broadcasting sees it.
int64_t broadcast_stride(const Tensor& x, int64_t dim) {
  return x.dim() < -dim || x.size(dim) == 1 ? 0 : x.stride(dim);
}

template <class T>
Matrix<T> last_two_dims(const Tensor& x) {
  const SymInt* const end = x.sym_strides().end();
  return {x.borrowed_data<T>(), end[-2].word(), end[-1].word()};
}

/// The task for the first matrix of `out`. `addend` is undefined or has contiguous rows.
template <class T>
Gemm<T> make_task(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta,
                  const Scalar& alpha, const Tensor& out) {
  const SymInt* const sizes_end = a.sym_sizes().end();
  return {.m = sizes_end[-2].word(),
          .n = b.sym_sizes().back().word(),
          .k = sizes_end[-1].word(),
          .a = last_two_dims<T>(a),
          .b = last_two_dims<T>(b),
          .addend = addend.defined()
                        ? Matrix<T>{addend.borrowed_data<T>(), broadcast_stride(addend, -2), 1}
                        : Matrix<T>(),
          .alpha = alpha.to<T>(),
          .beta = beta.to<T>(),
          .c = out.borrowed_data<T>()};
}

template <class T>
void run(const Gemm<T>& task) {
  if constexpr (std::is_same_v<T, float>) {
    if (!is_moderate(task) && task.m * task.n > 1 && try_onednn(task)) {
      return;
    }
  }
  gemm(task);
}

template <class T>
void run_batch(const Gemm<T>& first, int64_t count, std::array<int64_t, 3> strides,
               void (*multiply)(const Gemm<T>&)) {
  // Threads take whole matrices, unless there are too few of them to go round evenly.
  const int threads = num_threads();
  const bool is_even = count % threads == 0 || count >= int64_t{4} * threads;
  const auto grain = static_cast<int64_t>(std::ceil(gemm_work_per_thread / first.work()));
  parallel_for(count, is_even || grain > 1 ? grain : count, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      Gemm<T> task = first;
      task.a.data += index * strides[0];
      task.b.data += index * strides[1];
      task.addend.data += index * strides[2];
      task.c += index * task.m * task.n;
      multiply(task);
    }
  });
}

bool has_contiguous_rows(const Tensor& addend, const Tensor& out) {
  return out.size(-1) == 1 || broadcast_stride(addend, -1) == 1;
}

template <class T>
void multiply_as(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta,
                 const Scalar& alpha, const Tensor& out) {
  Tensor rows;
  if (addend.defined()) {
    rows = has_contiguous_rows(addend, out) && addend.dtype() == out.dtype() ? addend
                                                                             : copy_(out, addend);
  }
  const Gemm<T> task = make_task<T>(rows, a, b, beta, alpha, out);
  if (out.dim() == 2) {
    run(task);
  } else {
    run_batch(task, out.size(0), {a.stride(0), b.stride(0), 0}, run<T>);
  }
}

bool try_bfloat16(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta,
                  const Scalar& alpha, const Tensor& out) {
  // Other factors would be rounded to bfloat16.
  const bool is_plain =
      alpha.is(1) && (!addend.defined() || (beta.is(1) && has_contiguous_rows(addend, out)));
  if (!is_plain || out.dim() != 2) {
    return false;
  }
  const Gemm<BFloat16> task = make_task<BFloat16>(addend, a, b, beta, alpha, out);
  return task.work() > small_product && try_onednn(task);
}

/// On the own kernel, since oneDNN allocates in each call, unless its tiles would be mostly empty.
template <class T>
class ProductTask final : public detail::Task {
 public:
  explicit ProductTask(const detail::ProductShape& shape)
      : batch_(shape.batch),
        has_addend_(!shape.addend_strides.empty()),
        strides_{shape.a_strides[0], shape.b_strides[0], has_addend_ ? shape.addend_strides[0] : 0},
        first_{.m = shape.m,
               .n = shape.n,
               .k = shape.k,
               .a = {nullptr, shape.a_strides[1], shape.a_strides[2]},
               .b = {nullptr, shape.b_strides[1], shape.b_strides[2]},
               .addend = {nullptr, has_addend_ ? shape.addend_strides[1] : 0, 1},
               .alpha = 1,
               .beta = 1} {}

  void run(std::byte* const* operands, std::byte* /*scratch*/) override {
    first_.c = reinterpret_cast<T*>(operands[0]);
    first_.a.data = reinterpret_cast<const T*>(operands[1]);
    first_.b.data = reinterpret_cast<const T*>(operands[2]);
    first_.addend.data = has_addend_ ? reinterpret_cast<const T*>(operands[3]) : nullptr;
    void (*const multiply)(const Gemm<T>&) = first_.k < 8 || (first_.n > 1 && first_.n < 8)
                                                 ? &cpu::run<T>
                                                 : static_cast<void (*)(const Gemm<T>&)>(gemm);
    batch_ == 1 ? multiply(first_) : run_batch<T>(first_, batch_, strides_, multiply);
  }

 private:
  int64_t batch_;
  bool has_addend_;
  std::array<int64_t, 3> strides_;
  Gemm<T> first_;
};

}  // namespace

void matmul(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta,
            const Scalar& alpha, const Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  const Tensor used = beta.is(0) ? Tensor() : addend;
  // As in BLAS, a factor of 0 hides any NaN in what it multiplies.
  if (a.sym_sizes().back().word() == 0 || alpha.is(0)) {
    if (used.defined()) {
      copy_(out, is_inexact(out.dtype()) ? used * beta : used * beta.to<int64_t>());
    } else {
      zero_(out);
    }
    return;
  }
  if (is_complex(out.dtype())) {
    complex_matmul(used, a, b, beta, alpha, out);
    return;
  }
  if (out.dtype() == DType::bfloat16 && try_bfloat16(used, a, b, beta, alpha, out)) {
    return;
  }
  visit_accumulator(out.dtype(), [&]<class T>(std::type_identity<T>) {
    if (out.dtype() == dtype_of<T>) {  // Staging would show in the time of a small product.
      multiply_as<T>(used, a, b, beta, alpha, out);
      return;
    }
    fill_staged<T>(out, [&](const Tensor& stage) {
      multiply_as<T>(used, staged<T>(a), staged<T>(b), beta, alpha, stage);
    });
  });
}

}  // namespace strata::cpu

strata::detail::TaskPtr strata::detail::make_product(const ProductShape& shape) {
  if (shape.dtype == DType::float64) {
    return std::make_unique<cpu::ProductTask<double>>(shape);
  }
  return std::make_unique<cpu::ProductTask<float>>(shape);
}
