#include <algorithm>
#include <chrono>
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>

#include "library.h"
#include "row.h"

namespace bench {
namespace {

using Step = std::function<void()>;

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
  const std::unordered_map<int, memory> arguments = {
      {DNNL_ARG_SRC, memory(square, engine, x.a.raw_data())},
      {DNNL_ARG_WEIGHTS, memory(square, engine, x.b.raw_data())},
      {DNNL_ARG_DST, memory(square, engine, x.c.raw_data())}};
  // The operands and the engine are captured to keep them alive.
  return [x, engine, arguments, product = dnnl::matmul(plan),
          stream = dnnl::stream(engine)]() mutable {
    product.execute(stream, arguments);
    stream.wait();
  };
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

}  // namespace

void add_onednn_rows() {
  onednn.row("mm_256_onednn", [] { return best_product(256); });
  onednn.row("mm_1024_onednn", [] { return best_product(1024); });
}

}  // namespace bench
