#include <fmt/ranges.h>
#include <strata/core/detail/mutex.h>
#include <strata/dispatch/detail/geometry_watch.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>

#include <mutex>
#include <set>

#include "vmap/level.h"

namespace strata {
namespace {

thread_local int64_t looped_calls = 0;

void note_loop(const Op& op) {
  ++looped_calls;
  static detail::Mutex mutex;
  static auto& reported = *new std::set<const detail::OpRecord*>;
  const std::scoped_lock lock(mutex);
  if (logs(LogLevel::warn) && reported.insert(&op.record()).second) {
    log_message(LogLevel::warn, "{} has no batch rule, so vmap calls it once for each example", op);
  }
}

/// The results that the shape rule describes, each made for the whole batch by `make`.
template <class Make>
BatchResult from_example_results(const BatchCall& call, const Make& make) {
  if (call.example_results.size() != call.op.schema().results.size()) {
    throw DispatchError("vmap needs a batch rule or a shape rule for this call; add one");
  }
  BatchResult batched;
  for (const ResultSpec& result : call.example_results) {
    if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
      std::vector<Tensor> items(list->size());
      std::ranges::transform(*list, items.begin(), make);
      batched.values.emplace_back(std::move(items));
    } else if (const auto* const spec = std::get_if<TensorSpec>(&result)) {
      batched.values.emplace_back(make(*spec));
    } else {
      batched.values.push_back(std::get<Value>(result));
    }
  }
  return batched;
}

Values example_arguments(const BatchCall& call, int64_t example) {
  Values args;
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.args[i].is_tensor() || call.args[i].kind() == Value::Kind::tensor_list) {
      std::vector<Tensor> tensors;
      for (const Tensor& tensor : call.args[i].tensors()) {
        const BatchDim dim = call.dim_of(i, tensors.size());
        tensors.push_back(dim ? select(tensor, *dim, example) : tensor);
      }
      args.push_back(call.args[i].is_tensor() ? Value(tensors[0]) : Value(std::move(tensors)));
    } else {
      args.push_back(call.args[i]);
    }
  }
  return args;
}

/// Has each example of a shared draw start from the same state of the generator.
class Rewind {
 public:
  explicit Rewind(const BatchCall& call) {
    if (call.op.has_tag(Tag::random) && call.randomness == Randomness::same) {
      const auto* const given =
          std::ranges::find(call.args.data(), call.args.data() + call.args.size(),
                            Value::Kind::generator, &Value::kind);
      generator_ = given != call.args.data() + call.args.size()
                       ? given->as<Generator>()
                       : default_generator(detail::device_of_call(call.args));
      start_ = generator_->state();
    }
  }

  void operator()() const {
    if (generator_) {
      generator_->set_state(start_);
    }
  }

 private:
  std::optional<Generator> generator_;
  Generator::State start_;
};

BatchResult loop(const BatchCall& call) {
  const Rewind rewind(call);
  Values first;
  std::vector<std::vector<Tensor>> columns;
  for (int64_t example = 0; example < call.batch_size.guard(); ++example) {
    rewind();
    const Values args = example_arguments(call, example);
    const detail::GeometryWatch watch(call.op, args);
    const Values results = call.op.call(args);
    watch.check("under vmap");
    size_t column = 0;
    for_each_tensor(results, [&](const Tensor& tensor) {
      columns.resize(std::max(columns.size(), ++column));
      columns[column - 1].push_back(tensor);
    });
    first = example == 0 ? results : first;
    // Printed, a tensor stands as its dtype and shape.
    if (fmt::format("{}", fmt::join(results, ",")) != fmt::format("{}", fmt::join(first, ","))) {
      throw ShapeError(
          "vmap cannot stack its results: example 0 gives ({}), but example {} gives ({})",
          fmt::join(first, ", "), example, fmt::join(results, ", "));
    }
  }
  auto column = columns.begin();
  return {map_tensors(first, [&](const Tensor&) { return stack(*column++); })};
}

}  // namespace

BatchResult batch_without_rule(const BatchCall& call) {
  if (call.op.has_tag(Tag::data_dependent)) {
    throw ValueError(
        "vmap cannot batch it, as each example could give another size or number, as item() and "
        "masks do; compute with tensors of a fixed shape, choosing with where(), or do this "
        "outside vmap");
  }
  const bool is_batched = std::ranges::any_of(call.dims, [](const BatchDims& dims) {
    return std::ranges::any_of(dims, &BatchDim::has_value);
  });
  if (!is_batched && call.randomness == Randomness::same) {
    return {call.op.call(call.args), {std::nullopt}};
  }
  if (call.op.has_tag(Tag::view) || call.op.schema().returns_views()) {
    const auto& self = call.args[0].as<Tensor>();
    return from_example_results(call, [&](const TensorSpec& view) {
      return as_strided(self, with_batch(call.batch_size, view.shape),
                        with_batch(self.sym_stride(call.dim_of(0).value()), view.strides),
                        view.offset);
    });
  }
  note_loop(call.op);
  if (call.batch_size == 0) {
    return from_example_results(call, [&](const TensorSpec& spec) {
      return empty(with_batch(0, spec.shape), {spec.dtype, detail::device_of_call(call.args)});
    });
  }
  return loop(call);
}

int64_t looped_call_count() { return looped_calls; }

}  // namespace strata
