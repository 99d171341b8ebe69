#include <algorithm>
#include <chrono>
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>
#include <vector>

#include "library.h"
#include "row.h"

namespace bench {
namespace {

using Step = std::function<void()>;
using Arguments = std::unordered_map<int, dnnl::memory>;

/// The step keeps alive the engine, and the tensors whose memory the arguments use.
Step executing(const dnnl::primitive& primitive, const dnnl::engine& engine,
               const Arguments& arguments, const std::vector<strata::Tensor>& operands) {
  return [primitive, engine, arguments, operands, stream = dnnl::stream(engine)]() mutable {
    primitive.execute(stream, arguments);
    stream.wait();
  };
}

/// Square row-major matrices for `c = a b`. Tensors only lend their aligned memory.
struct Operands {
  explicit Operands(int64_t size) : n(size) {}

  int64_t n;
  strata::Tensor a = strata::randn({n, n});
  strata::Tensor b = strata::randn({n, n});
  strata::Tensor c = strata::empty({n, n});
};

Step by_sgemm(const Operands& x) {
  return [x] {
    dnnl::sgemm('N', 'N', x.n, x.n, x.n, 1, x.a.data<float>(), x.n, x.b.data<float>(), x.n, 0,
                x.c.data<float>(), x.n);
  };
}

Step by_primitive(const Operands& x) {
  using dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const memory::desc square({x.n, x.n}, memory::data_type::f32, memory::format_tag::ab);
#if DNNL_VERSION_MAJOR < 3
  const dnnl::matmul::primitive_desc plan(dnnl::matmul::desc(square, square, square), engine);
#else
  const dnnl::matmul::primitive_desc plan(engine, square, square, square);
#endif
  const Arguments arguments = {{DNNL_ARG_SRC, memory(square, engine, x.a.raw_data())},
                               {DNNL_ARG_WEIGHTS, memory(square, engine, x.b.raw_data())},
                               {DNNL_ARG_DST, memory(square, engine, x.c.raw_data())}};
  return executing(dnnl::matmul(plan), engine, arguments, {x.a, x.b, x.c});
}

/// The step with the better best time, over turns that last a fifth of a second in all.
Step faster(const Step& first, const Step& second) {
  using Clock = std::chrono::steady_clock;
  const auto time = [](const Step& step) {
    const Clock::time_point start = Clock::now();
    step();
    return Clock::now() - start;
  };
  Clock::duration first_best = time(first);
  Clock::duration second_best = time(second);
  for (const auto end = Clock::now() + std::chrono::milliseconds(200); Clock::now() < end;) {
    first_best = std::min(first_best, time(first));
    second_best = std::min(second_best, time(second));
  }
  return first_best <= second_best ? first : second;
}

Step best_product(int64_t size) {
  const Operands operands(size);
  return faster(by_sgemm(operands), by_primitive(operands));
}

/// The work of `conv3x3_nhwc`, with the filters already in the layout that oneDNN likes best.
Step convolution() {
  using dnnl::memory;
  using Format = memory::format_tag;
  constexpr auto f32 = memory::data_type::f32;
  constexpr auto inference = dnnl::prop_kind::forward_inference;
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const memory::desc images({8, 64, 56, 56}, f32, Format::nhwc);
  const memory::desc filters({64, 64, 3, 3}, f32, Format::any);
  const memory::dims ones = {1, 1};
#if DNNL_VERSION_MAJOR < 3
  const dnnl::convolution_forward::primitive_desc plan(
      {inference, direct, images, filters, images, ones, ones, ones}, engine);
#else
  const dnnl::convolution_forward::primitive_desc plan(engine, inference, direct, images, filters,
                                                       images, ones, ones, ones);
#endif
  // Random values are as good in one layout as in another.
  std::vector<strata::Tensor> operands;
  Arguments arguments;
  for (const int number : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}) {
    const memory::desc layout = plan.query_md(dnnl::query::exec_arg_md, number);
    operands.push_back(strata::randn({layout.get_size() / sizeof(float)}));
    arguments[number] = memory(layout, engine, operands.back().raw_data());
  }
  return executing(dnnl::convolution_forward(plan), engine, arguments, operands);
}

}  // namespace

void add_onednn_rows() {
  onednn.row("mm_256_onednn", [] { return best_product(256); });
  onednn.row("mm_1024_onednn", [] { return best_product(1024); });
  onednn.row("conv3x3_nhwc_onednn", &convolution);
}

}  // namespace bench
