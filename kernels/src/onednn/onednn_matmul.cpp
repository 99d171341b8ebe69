#include <strata/core/error.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <compare>
#include <optional>
#include <utility>

#include "onednn/onednn.h"
#include "onednn/onednn_cache.h"
#include "onednn/onednn_primitive.h"

// oneDNN offers two ways to multiply. The matmul primitive is generated for one shape, adds a bias
// as it goes, and is the faster where the right operand is transposed. `sgemm` needs no set-up,
// takes padded rows and any scaling, and is far the faster where one operand is a vector.
namespace strata::cpu {
namespace {

using onednn::DataType;
using onednn::Descriptor;

/// For longer sums, oneDNN's float32 kernels move the stack pointer into a block of the heap, which
/// any signal handler would then overrun.
constexpr int64_t longest_sum = 2048;

/// A matrix as BLAS describes it.
struct BlasLayout {
  bool is_transposed;
  int64_t leading;
  bool is_dense;
};

template <class T>
std::optional<BlasLayout> blas_layout(const Matrix<T>& x, int64_t rows, int64_t columns) {
  // The stride of a dimension of size 1 says nothing.
  const auto lay_out = [](bool is_transposed, int64_t lines, int64_t line_stride, int64_t length,
                          int64_t stride) -> std::optional<BlasLayout> {
    const int64_t leading = lines == 1 ? length : line_stride;
    if ((length != 1 && stride != 1) || leading < length) {
      return std::nullopt;
    }
    return BlasLayout{is_transposed, leading, leading == length};
  };
  const auto by_rows = lay_out(false, rows, x.row_stride, columns, x.column_stride);
  return by_rows ? by_rows : lay_out(true, columns, x.column_stride, rows, x.row_stride);
}

/// All that a primitive is generated for.
struct MatmulKey {
  auto operator<=>(const MatmulKey&) const = default;

  DataType type;
  int64_t m;
  int64_t n;
  int64_t k;
  bool transposes_a;
  bool transposes_b;
  bool has_bias;
  int threads;
};

Descriptor describe_matrix(DataType type, int64_t rows, int64_t columns,
                           bool is_transposed = false) {
  using Format = dnnl::memory::format_tag;
  return {{rows, columns}, type, is_transposed ? Format::ba : Format::ab};
}

class Matmul {
 public:
  explicit Matmul(const MatmulKey& key)
      : a_(describe_matrix(key.type, key.m, key.k, key.transposes_a)),
        b_(describe_matrix(key.type, key.k, key.n, key.transposes_b)),
        bias_(key.has_bias ? describe_matrix(key.type, 1, key.n) : Descriptor()),
        c_(describe_matrix(key.type, key.m, key.n)) {
    const auto choice = onednn::choose<dnnl::matmul>(a_, b_, bias_, c_);
    if (onednn::is_fast(choice)) {
      primitive_.emplace(choice);
    }
  }

  [[nodiscard]] bool is_fast() const { return primitive_.has_value(); }
  [[nodiscard]] size_t bytes() const { return primitive_ ? primitive_->bytes() : 0; }

  void run(const void* a, const void* b, const void* bias, void* c) const {
    onednn::Primitive::Arguments arguments = {{DNNL_ARG_SRC, onednn::wrap(a_, a)},
                                              {DNNL_ARG_WEIGHTS, onednn::wrap(b_, b)},
                                              {DNNL_ARG_DST, onednn::wrap(c_, c)}};
    // oneDNN 2 counts even an empty bias as an argument too many.
    if (bias != nullptr) {
      arguments.emplace(DNNL_ARG_BIAS, onednn::wrap(bias_, bias));
    }
    primitive_->run(std::move(arguments));
  }

 private:
  Descriptor a_;
  Descriptor b_;
  Descriptor bias_;
  Descriptor c_;
  std::optional<onednn::Primitive> primitive_;
};

template <class T>
bool try_primitive(const Gemm<T>& task, DataType type) {
  constexpr int64_t thinnest = 8;
  const auto a = blas_layout(task.a, task.m, task.k);
  const auto b = blas_layout(task.b, task.k, task.n);
  const bool has_bias = task.addend.data != nullptr;
  const bool is_plain =
      static_cast<float>(task.alpha) == 1 &&
      (!has_bias || (task.addend.row_stride == 0 && static_cast<float>(task.beta) == 1));
  if (!a || !a->is_dense || !b || !b->is_dense || !is_plain ||
      std::min(task.m, task.n) < thinnest || !onednn::can_run_primitives()) {
    return false;
  }
  try {
    const auto matmul = onednn::cached<Matmul>(MatmulKey{
        type, task.m, task.n, task.k, a->is_transposed, b->is_transposed, has_bias, num_threads()});
    if (matmul->is_fast()) {
      matmul->run(task.a.data, task.b.data, task.addend.data, task.c);
    }
    return matmul->is_fast();
  } catch (const dnnl::error& error) {
    throw Error("oneDNN failed to multiply [{}, {}] by [{}, {}]: {}", task.m, task.k, task.k,
                task.n, error.what());
  }
}

bool try_sgemm(const Gemm<float>& task) {
  const auto a = blas_layout(task.a, task.m, task.k);
  const auto b = blas_layout(task.b, task.k, task.n);
  if (!a || !b) {
    return false;
  }
  const bool accumulates = task.addend.data != nullptr;
  if (accumulates && task.addend.data != task.c) {
    for (int64_t row = 0; row < task.m; ++row) {
      std::copy_n(task.addend.at(row, 0), task.n, task.c + (row * task.n));
    }
  }
  const TeamScope team(num_threads());
  const int64_t pieces = (task.k + longest_sum - 1) / longest_sum;
  const int64_t length = (task.k + pieces - 1) / pieces;
  for (int64_t done = 0; done < task.k; done += length) {
    const dnnl::status status =
        dnnl::sgemm(a->is_transposed ? 'T' : 'N', b->is_transposed ? 'T' : 'N', task.m, task.n,
                    std::min(length, task.k - done), task.alpha, task.a.at(0, done), a->leading,
                    task.b.at(done, 0), b->leading,
                    done > 0      ? 1
                    : accumulates ? task.beta
                                  : 0,
                    task.c, task.n);
    if (status != dnnl::status::success) {
      throw Error("oneDNN failed to multiply [{}, {}] by [{}, {}], with status {}", task.m, task.k,
                  task.k, task.n, static_cast<int>(status));
    }
  }
  return true;
}

}  // namespace

bool onednn::try_task(const Gemm<float>& task) {
  // sgemm packs both operands, which pays once they outgrow a core's cache.
  constexpr int64_t packing_pays = 512;
  const bool is_large = std::min({task.m, task.n, task.k}) > packing_pays;
  return (!is_large && task.k <= longest_sum && try_primitive(task, DataType::f32)) ||
         try_sgemm(task);
}

bool onednn::try_task(const Gemm<BFloat16>& task) {
  // The instructions sum in pairs. On AMX, oneDNN 2 crashes over some odd lengths, such as 63.
  return task.k % 2 == 0 && onednn::has_bfloat16_instructions() &&
         try_primitive(task, DataType::bf16);
}

}  // namespace strata::cpu
