#include <strata/runtime.h>

#include "support.h"

// Operators that are each broken in one way, and the check that must be the first to notice.
namespace strata {
namespace {

using Builder = OpBuilder<Op>;

struct Broken {
  std::string name;
  Check caught_by;
  /// Spoils the operator that `make_sound` gives for the schema.
  std::function<void(const Builder&)> spoil;
  std::string schema = "(Tensor x) -> Tensor";
};

std::ostream& operator<<(std::ostream& out, const Broken& broken) { return out << broken.name; }

Tensor doubled(const Tensor& x) { return (x * 2).contiguous(); }

Tensor reversed(const Tensor& x, int64_t dim) {
  return index_select(x, dim, arange(x.sym_size(dim) - 1, -1, -1)).contiguous();
}

constexpr const char* along_a_dim = "(Tensor x, int dim) -> Tensor";
constexpr const char* of_two = "(Tensor x, Tensor y) -> Tensor";
constexpr const char* in_place = "(Tensor(a!) x, Tensor y) -> ()";

/// Gives the operator a right kernel and right rules for its schema.
void make_sound(const Builder& op, const std::string& schema) {
  if (schema == in_place) {
    op.kernel(Key::cpu, [](const Tensor& x, const Tensor& y) { x.add_(reversed(y, 0)); });
    return;
  }
  op.shape(same_as_input);
  if (schema == along_a_dim) {
    op.kernel(Key::cpu, reversed)
        .vjp([](const Tensor& grad, Unused, int64_t dim) { return reversed(grad, dim); })
        .batch(batch_along("dim"));
  } else if (schema == of_two) {
    op.kernel(Key::cpu, [](const Tensor& x, const Tensor& y) { return (x * y).contiguous(); })
        .vjp([](const Tensor& grad, const Tensor& x, const Tensor& y) {
          return std::pair(grad * y, grad * x);
        })
        .batch(batch_pointwise);
  } else {
    op.kernel(Key::cpu, doubled)
        .vjp([](const Tensor& grad) { return 2 * grad; })
        .batch(batch_pointwise);
  }
  op.jvp(from_vjp);
}

template <class F>
auto kernel(F f) {
  return [=](const Builder& op) { op.kernel(Key::cpu, f); };
}

template <class F>
auto shape(F f) {
  return [=](const Builder& op) { op.shape(f); };
}

template <class F>
auto vjp_rule(F f) {
  return [=](const Builder& op) { op.vjp(f); };
}

auto batch(const BatchRule& rule) {
  return [=](const Builder& op) { op.batch(rule); };
}

const std::vector<Broken> kernel_faults = {
    {"HiddenMutation", Check::schema,
     kernel([](const Tensor& x) { return doubled(x.add_(1) - 1); })},
    {"HiddenMutationOfOneBit", Check::schema, kernel([](const Tensor& x) {
       Tensor y = doubled(x);
       if (x.numel() > 0) {
         *x.raw_data() ^= std::byte{1};
       }
       return y;
     })},
    {"HiddenTranspose", Check::schema, kernel([](const Tensor& x) { return doubled(t_(x).t()); })},
    {"HiddenAlias", Check::schema, kernel([](const Tensor& x) { return alias(x); })},
    {"ReturnsItsArgumentWhenThatIsEmpty", Check::schema,
     kernel([](const Tensor& x) { return x.numel() == 0 ? x : doubled(x); })},
    {"WritesToTheWrongArgument", Check::schema,
     kernel([](const Tensor& x, const Tensor& y) { x.add_(y.mul_(2)); }), in_place},
    {"WritesAsIfThereWereNoGaps", Check::schema,
     kernel([](const Tensor& x, const Tensor& /*y*/) { as_strided(x, {x.numel()}, {1}).zero_(); }),
     in_place},
    {"RecordsGradientsInItsKernel", Check::autograd_registration, kernel([](const Tensor& x) {
       const GradScope recorded(true);
       return doubled(x);
     })},
    {"IgnoresStrides", Check::layout, kernel([](const Tensor& x) {
       return doubled(x.spec().is_dense() ? as_strided(x, {x.numel()}, {1}).view(x.sym_sizes())
                                          : x);
     })},
    {"IgnoresTheOffset", Check::layout, kernel([](const Tensor& x) {
       return doubled(as_strided(x, x.sym_sizes(), x.sym_strides(), 0));
     })},
    {"ReadsWhatItHasJustWritten", Check::layout, kernel([](const Tensor& x, const Tensor& y) {
       for (int64_t row = 0; row < x.size(0); ++row) {
         x[row].add_(y[-1 - row]);
       }
     }),
     in_place},
};

const std::vector<Broken> rule_faults = {
    {"WrongFakeShape", Check::fake,
     shape([](const TensorSpec& x) { return TensorSpec({x.numel()}, x.dtype); })},
    {"WrongFakeDtype", Check::fake,
     shape([](const TensorSpec& x) { return TensorSpec(x.shape, DType::float16); })},
    {"WrongFakeStrides", Check::fake, shape([](const TensorSpec& x) { return x.like(x.dtype); })},
    {"WrongFakeOffset", Check::fake, shape([](const TensorSpec& x) {
       return TensorSpec(x.shape, contiguous_strides(x.shape), x.dtype, x.offset);
     })},
    {"WrongFakeShapeWithoutElements", Check::fake, shape([](const TensorSpec& x) {
       return TensorSpec({sym_max(x.shape[0], 1), x.shape[1]}, x.dtype);
     })},
    {"ASizeFromDataOutsideItsRange", Check::fake,
     shape([](ShapeContext& context, const TensorSpec& x) {
       return TensorSpec({context.new_size(0, 2), x.shape[1]}, x.dtype);
     })},
    {"ItsProxyKernelRecordsSomethingElse", Check::trace,
     [](const Builder& op) { op.kernel(Key::proxy, [](const Tensor& x) { return x * 3; }); }},
    {"TheGradientReadsData", Check::trace, vjp_rule([](const Tensor& grad) {
       return tensor(grad.to_vector<double>(), grad.dtype()).view(grad.sym_sizes()) * 2;
     })},
    {"WrongGradient", Check::gradient, vjp_rule([](const Tensor& grad) { return 7 * grad; })},
    {"TheGradientIgnoresTheIncomingOne", Check::gradient,
     vjp_rule([](const Tensor& grad) { return full_like(grad, 2); })},
    {"SwappedGradients", Check::gradient,
     vjp_rule([](const Tensor& grad, const Tensor& x, const Tensor& y) {
       return std::pair(grad * x, grad * y);
     }),
     of_two},
    {"TheGradientHasDetachedParts", Check::second_gradient,
     vjp_rule([](const Tensor& grad, const Tensor& x, const Tensor& y) {
       return std::pair(grad * detach(y), grad * detach(x));
     }),
     of_two},
    {"WrongTangent", Check::forward_mode,
     [](const Builder& op) { op.jvp([](const Tensor& tangent) { return 3 * tangent; }); }},
    {"TheTangentOfTheSecondArgumentIsForgotten", Check::forward_mode,
     [](const Builder& op) {
       op.jvp([](std::span<const Tensor> tangents, Unused, const Tensor& y) {
         return tangents[0].defined() ? tangents[0] * y : Tensor();
       });
     },
     of_two},
    {"TheBatchRuleDropsTheGradient", Check::vmap, batch([](const BatchCall& call) {
       return BatchResult{{doubled(detach(batch_first(call, 0)))}};
     })},
    {"TheBatchRuleWritesToItsArgument", Check::vmap, batch([](const BatchCall& call) {
       return BatchResult{{detach(batch_first(call, 0)).mul_(2).clone()}};
     })},
    {"TheBatchIsTakenToBeFirst", Check::vmap,
     batch([](const BatchCall& call) { return BatchResult{call.op.call(call.args)}; })},
    {"BothArgumentsAreTakenToBeBatched", Check::vmap, batch([](const BatchCall& call) {
       const auto first = [&](size_t i) {
         return movedim(call.args[i].as<Tensor>(), call.dim_of(i).value(), 0);
       };
       return BatchResult{call.op.call({first(0), first(1)})};
     }),
     of_two},
    {"TheDimIsNotShifted", Check::vmap, batch([](const BatchCall& call) {
       return BatchResult{call.op.call({batch_first(call, 0), call.args[1]})};
     }),
     along_a_dim},
    {"ANegativeDimIsShifted", Check::vmap, batch([](const BatchCall& call) {
       return BatchResult{call.op.call({batch_first(call, 0), call.args[1].as<int64_t>() + 1})};
     }),
     along_a_dim},
};

class Gallery : public ::testing::TestWithParam<Broken> {};

TEST_P(Gallery, IsCaughtByTheRightCheck) {
  const Broken& broken = GetParam();
  Library lib("gallery");
  const Builder op = lib.define("op" + broken.schema);
  const Generator generator(1);
  const auto make = [&] {
    return randn({3, 4}, {}, generator).requires_grad_(broken.schema != in_place);
  };
  Sample sample{make()};
  if (op.schema().arguments.size() > 1) {
    sample.args.push_back(broken.schema == along_a_dim ? Value(1) : Value(make()));
  }

  make_sound(op, broken.schema);
  ASSERT_THAT(opcheck(op, sample), Passes());
  broken.spoil(op);
  EXPECT_THAT(opcheck(op, sample), FailsAt(broken.caught_by));
}

INSTANTIATE_TEST_SUITE_P(Kernels, Gallery, ::testing::ValuesIn(kernel_faults),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Rules, Gallery, ::testing::ValuesIn(rule_faults),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace strata
