#include <strata/autograd/autograd.h>
#include <strata/core/detail/unexpanded.h>
#include <strata/higher_order/low_level.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>
#include <strata/modes/functionalize.h>
#include <strata/transforms/detail/level.h>
#include <strata/transforms/detail/own_kernels.h>

#include <algorithm>

#include "shared.h"
#include "write_check.h"
#include "writing_call.h"

// What functionalize makes of a call that writes. The body of this pure operator copies the written
// memory once, makes that call on the copies, and returns its results and then the copies. So a
// loop still updates its cache in place, whichever operator runs it and however its operands alias.
namespace strata::detail {
namespace {

constexpr std::string_view name = "higher_order::on_copies";

/// A tensor of the call, and its memory as the functionalized function sees it.
struct Use {
  Tensor tensor;
  const void* memory = nullptr;

  [[nodiscard]] bool is_same(const Use& other) const {
    return memory == other.memory && identical(tensor.spec(), other.tensor.spec());
  }
};

/// Gives each of `members`, which lie in one storage, a copy of its value that lies as it does.
void copy_together(std::span<const Use> uses, std::span<const size_t> members, Tensors& values) {
  const TensorSpec& first = uses[members[0]].tensor.spec();
  if (members.size() == 1 && first.is_dense()) {
    values[members[0]] = clone(values[members[0]]);
    return;
  }
  std::vector<TensorSpec> places;
  places.reserve(members.size());
  SymInt begin = 0;
  for (const size_t member : members) {
    TensorSpec& place = places.emplace_back(uses[member].tensor.spec());
    place.offset -= first.offset;
    begin = sym_min(begin, place.offset);
  }
  SymInt extent = 0;
  for (TensorSpec& place : places) {
    place.offset -= begin;
    extent = sym_max(extent, place.extent());
  }
  Tensor memory = new_zeros(values[members[0]], {extent});
  for (size_t i = 0; i < members.size(); ++i) {
    const TensorSpec& place = places[i];
    const Shape once = unexpanded(place).shape;
    Tensor value = values[members[i]];
    for (int64_t d = 0; d < place.dim(); ++d) {
      value = is_known(once[d] == place.shape[d]) ? value : narrow(value, d, 0, once[d]);
    }
    memory = as_strided_scatter(memory, value, once, place.strides, place.offset);
  }
  for (size_t i = 0; i < members.size(); ++i) {
    values[members[i]] = as_strided(memory, places[i].shape, places[i].strides, places[i].offset);
  }
}

class FunctionalizedCall {
 public:
  FunctionalizedCall(Mode& level, const Op& op, Arguments args)
      : level_(level), op_(op), args_(args) {
    for (const Tensor& written : WritingCall(args).written) {
      add({written, functionalized_memory(level, written)});
    }
    written_ = uses_.size();
    Tensors apart;
    for (const Tensor& tensor : tensors_of(args)) {
      const Use use{tensor, functionalized_memory(level, tensor)};
      if (std::ranges::find(uses_, use.memory, &Use::memory) != uses_.end()) {
        add(use);
      } else {
        apart.push_back(tensor);
      }
    }
    copied_ = uses_.size();
    for (const Tensor& tensor : apart) {
      add({tensor, functionalized_memory(level, tensor)});
    }
    for (const Tensor& tensor : tensors_of(args)) {
      places_.push_back(find({tensor, functionalized_memory(level, tensor)}));
    }
  }

  [[nodiscard]] Values run() const {
    static const Op on_copies = get_op(name);
    static const Op copy = get_op("aten::copy_");
    Tensors all(uses_.size());
    std::ranges::transform(uses_, all.begin(), &Use::tensor);
    const Subgraph body =
        recapture([this](std::span<const Tensor> values) { return call(values); }, all);
    Tensors results = tensors_of(level_.handle(
        on_copies, Values{body.share(), slice_of(all, 0, copied_), slice_of(all, copied_)}));
    const size_t count = results.size() - written_;
    for (size_t i = 0; i < written_; ++i) {
      (void)level_.handle(copy, copy.schema().bind(Values{all[i], results[count + i]}));
    }
    results.resize(count);
    return {std::move(results)};
  }

 private:
  [[nodiscard]] size_t find(const Use& use) const {
    return static_cast<size_t>(
        std::ranges::find_if(uses_, [&](const Use& each) { return each.is_same(use); }) -
        uses_.begin());
  }

  void add(const Use& use) {
    if (find(use) == uses_.size()) {
      uses_.push_back(use);
    }
  }

  [[nodiscard]] Tensors call(std::span<const Tensor> given) const {
    Tensors values = slice_of(given, 0);
    for (size_t first = 0; first < written_; ++first) {
      std::vector<size_t> members;
      for (size_t i = 0; i < copied_; ++i) {
        if (uses_[i].memory == uses_[first].memory) {
          members.push_back(i);
        }
      }
      if (members[0] == first) {
        copy_together(uses_, members, values);
      }
    }
    Tensors placed(places_.size());
    std::ranges::transform(places_, placed.begin(), [&](size_t place) { return values[place]; });
    const Tensors results = tensors_of(op_.call(with_tensors(args_, placed)));
    return with_own_memory(joined(results, slice_of(values, 0, written_)), given);
  }

  Mode& level_;
  const Op& op_;
  Arguments args_;
  /// Once each: the written tensors, the others in their memory, and the rest.
  std::vector<Use> uses_;
  size_t written_ = 0;
  size_t copied_ = 0;
  /// Where among them each tensor of the call stands.
  std::vector<size_t> places_;
};

/// Stands for a User mode in the body. Beneath functionalize that mode is promised pure calls, so
/// it gets the pure form of each write.
class WithoutWrites final : public Mode {
 public:
  explicit WithoutWrites(Mode& mode) : mode_(mode) {}

  Values handle(const Op& op, Arguments args) override {
    if (!op.schema().is_mutating()) {
      return mode_.handle(op, args);
    }
    // A trace of the pure form would hold only for operands that do not alias.
    if (is_rewriting_ || current_mode(Key::proxy) != nullptr ||
        std::ranges::any_of(args, Subgraph::find)) {
      return op.call(args);
    }
    const ModeScope again(*this);
    is_rewriting_ = true;
    Values results = call_functionalized([&](Arguments own) { return op.call(own); }, args, {});
    is_rewriting_ = false;
    return results;
  }

 private:
  Mode& mode_;
  bool is_rewriting_ = false;
};

Values under_user_mode(Mode* mode, const Op& op, Arguments args) {
  if (mode == nullptr) {
    return op.call(args);
  }
  WithoutWrites pure(*mode);
  return mode_kernel()->call(op, args, &pure);
}

Values run(const Op& /*op*/, Arguments args) { return {Subgraph::of(args[0])(tensors_of(args))}; }

std::vector<TensorSpec> specs(ShapeContext& context, Arguments args) {
  return Subgraph::of(args[0]).result_specs(context, tensors_of(args));
}

[[noreturn]] void refuse_derivative() {
  throw AutogradError(
      "a call whose functions write has no derivative; make it inside a NoGradScope, or have the "
      "functions return the new values");
}

/// Refuses only once a gradient is wanted, since a program's parameters require grad in inference
/// too.
auto backward(VjpContext& /*context*/, Arguments /*args*/) {
  return [](std::span<const Tensor> /*grads*/) -> Gradients { refuse_derivative(); };
}

Duals forward(Arguments /*args*/, const Duals& /*operands*/) { refuse_derivative(); }

Batched batch(const BatchCall& call) {
  const WritesPermitted permitted;
  const size_t copied = call.args[1].tensors().size();
  Batched all = joined(batched_argument(call, 1), batched_argument(call, 2));
  std::vector<BatchDim> dims;
  const auto batched = [&](std::span<const Tensor> tensors) {
    // Not as a `Subgraph`, which would be functionalized into this operator again.
    const auto body = [&](std::span<const Tensor> own) { return Subgraph::of(call.args[0])(own); };
    const Batched results = run_batched(call, body, {slice_of(tensors, 0), all.dims});
    dims = results.dims;
    return with_own_memory(results.tensors, tensors);
  };
  const Subgraph body = [&] {
    try {
      return recapture(batched, all.tensors);
    } catch (const Error&) {
      // A copy can be repeated for each example, if those write different things to it.
      for (size_t i = 0; i < copied; ++i) {
        all.tensors[i] = at_front(all.tensors[i], std::exchange(all.dims[i], 0), call.batch_size);
      }
      return recapture(batched, all.tensors);
    }
  }();
  return {low_level::on_copies(body.share(), slice_of(all.tensors, 0, copied),
                               slice_of(all.tensors, copied)),
          dims};
}

}  // namespace

BodyKernel on_copies_kernel() {
  return make_any_mode_kernel([](Mode* level, const Op& op, Arguments args) {
    if (level == nullptr) {
      throw_escaped(Key::functionalize);
    }
    return FunctionalizedCall(*level, op, args).run();
  });
}

void define_on_copies(Library& lib) {
  lib.define("on_copies(Callable body, Tensor[] copied, Tensor[] operands) -> Tensor[]")
      .default_kernel(run)
      .vjp(backward)
      .kernel(Key::fake, fake_kernel(specs))
      .kernel(Key::schema_check, mode_kernel())
      .kernel(Key::proxy, proxy_kernel())
      .kernel(Key::user, make_any_mode_kernel(under_user_mode))
      .kernel(Key::jvp, jvp_kernel(forward))
      .kernel(Key::vmap, vmap_kernel(batch))
      .kernel(Key::autocast, autocast_kernel());
}

}  // namespace strata::detail
