#include "vmap_runner.h"

#include <fmt/ranges.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/modes/vmap.h>

#include <algorithm>

namespace strata::tools {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t batch_size = 3;
/// The example that is the recorded call.
constexpr int64_t recorded = 1;

/// Which tensors hold other elements in the other examples.
enum class Variety : uint8_t { all, floating, nothing };

/// How the tensors of a call are batched.
struct Arrangement {
  std::vector<BatchDim> dims;
  /// Whether the examples' storages lie element by element, rather than one after another.
  bool interleaved = false;
};

Tensors tensors_in(Arguments values) {
  Tensors tensors;
  for_each_tensor(values, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

Values with_tensors(Arguments values, std::span<const Tensor> tensors) {
  auto next = tensors.begin();
  return map_tensors(values, [&](const Tensor&) { return *next++; });
}

Tensor whole_storage(const Tensor& x) {
  return {TensorSpec({x.storage().bytes() / element_size(x.dtype())}, x.dtype()), x.storage()};
}

/// `x` in one example: its storage is rotated, and scaled if it is floating.
Tensor example_of(const Tensor& x, int64_t example, Variety variety) {
  Tensor copy = fresh_copy(x);
  const bool is_float = is_floating(x.dtype());
  const Tensor elements = whole_storage(copy);
  if (example == recorded || variety == Variety::nothing || elements.numel() == 0 ||
      (variety == Variety::floating && !is_float)) {
    return copy;
  }
  const std::span bytes(copy.storage().data(), static_cast<size_t>(copy.storage().bytes()));
  std::ranges::rotate(bytes,
                      bytes.begin() + ((example + 1) % elements.numel() * element_size(x.dtype())));
  if (is_float) {
    mul_(elements, example < recorded ? 0.5 : 0.75);
  }
  return copy;
}

/// The examples in one tensor, with all of their storages.
Tensor batch_of(const Tensors& examples, int64_t dim, bool interleaved) {
  TensorSpec spec = examples[0].spec();
  const int64_t extent = whole_storage(examples[0]).numel();
  const int64_t step = interleaved ? batch_size : 1;
  const int64_t apart = interleaved ? 1 : extent;
  const Tensor storages = Tensor::allocate({{batch_size, extent}, {apart, step}, spec.dtype});
  for (int64_t example = 0; example < batch_size; ++example) {
    copy_(storages[example], whole_storage(examples[example]));
  }
  for (SymInt& stride : spec.strides) {
    stride *= step;
  }
  spec.offset *= step;
  spec.shape.insert(spec.shape.begin() + dim, batch_size);
  spec.strides.insert(spec.strides.begin() + dim, apart);
  return storages.make_view(std::move(spec));
}

Tensor example_in(const detail::Batched& batch, size_t index, int64_t example) {
  const BatchDim dim = batch.dims[index];
  return dim ? select(batch.tensors[index], *dim, example) : batch.tensors[index];
}

/// All tensors batched in front, then at the back, and each alone and each left out in between.
std::vector<Arrangement> arrangements_of(const Tensors& tensors,
                                         const std::vector<bool>& is_written, bool may_interleave) {
  std::vector<Arrangement> all;
  const auto add = [&](const auto& is_batched, int64_t halves, bool interleaved) {
    Arrangement& made = all.emplace_back(Arrangement{{}, interleaved && may_interleave});
    for (size_t i = 0; i < tensors.size(); ++i) {
      const bool has_dim = (is_batched(i) || is_written[i]) && !tensors[i].spec().is_number;
      made.dims.push_back(has_dim ? BatchDim(((tensors[i].dim() * halves) + 1) / 2) : none);
    }
  };
  add([](size_t) { return true; }, 0, false);
  add([](size_t) { return true; }, 2, true);
  for (size_t chosen = 0; chosen < tensors.size(); ++chosen) {
    add([&](size_t i) { return i == chosen; }, 1, false);
    if (tensors.size() > 2) {
      add([&](size_t i) { return i != chosen; }, 0, true);
    }
  }
  return all;
}

/// Whether the data decide the size of a result, or a number that is one, or what a mask selects.
bool depends_on_data(const Op& op, const Values& args) {
  const auto is_mask = [](const Tensor& x) {
    return x.defined() && (x.dtype() == DType::boolean || x.dtype() == DType::uint8);
  };
  if (const std::optional<size_t> indices = op.schema().find_argument("indices");
      indices && op.schema().arguments[*indices].type.is_list) {
    return std::ranges::any_of(args[*indices].tensors(), is_mask);
  }
  return op.has_tag(Tag::data_dependent) ||
         std::ranges::any_of(op.schema().results, [](const Parameter& result) {
           return result.type.base != Type::Base::tensor;
         });
}

/// One call, batched in any number of ways. Each run starts from one state of the generator.
class Examples {
 public:
  Examples(const Op& op, const Values& args) : op_(op), args_(args), tensors_(tensors_in(args)) {}

  /// The tensors among the results, and then those among the arguments as the call leaves them.
  [[nodiscard]] Tensors run_plain(const Tensors& inputs) {
    default_generator().set_state(start_);
    results_ = op_.call(with_tensors(args_, inputs));
    Tensors outcome = tensors_in(results_);
    outcome.insert(outcome.end(), inputs.begin(), inputs.end());
    return outcome;
  }

  [[nodiscard]] detail::Batched run_batched(const detail::Batched& inputs) {
    return detail::call_batched(
        [&](std::span<const Tensor> wrapped) {
          return run_plain({wrapped.begin(), wrapped.end()});
        },
        inputs, batch_size, Randomness::same);
  }

  /// Which tensors the call writes to, whatever its schema says. Throws what the call does.
  [[nodiscard]] std::vector<bool> find_writes() {
    const Tensors before = inputs_of(recorded, {}, Variety::nothing);
    Dims versions;
    for (const Tensor& input : before) {
      versions.push_back(static_cast<int64_t>(input.storage().version()));
    }
    (void)run_plain(before);
    std::vector<bool> is_written;
    for (const Tensor& input : before) {
      is_written.push_back(
          std::cmp_not_equal(input.storage().version(), versions[is_written.size()]));
    }
    return is_written;
  }

  [[nodiscard]] Tensors inputs_of(int64_t example, const Arrangement& how, Variety variety) const {
    Tensors inputs;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const bool varies = variety != Variety::nothing && how.dims[i];
      inputs.push_back(example_of(tensors_[i], varies ? example : recorded, variety));
    }
    return inputs;
  }

  [[nodiscard]] detail::Batched batch(const Arrangement& how, Variety variety) const {
    detail::Batched inputs{{}, how.dims};
    for (size_t i = 0; i < tensors_.size(); ++i) {
      Tensors examples;
      for (int64_t example = 0; example < batch_size; ++example) {
        examples.push_back(example_of(tensors_[i], how.dims[i] ? example : recorded, variety));
      }
      inputs.tensors.push_back(how.dims[i] ? batch_of(examples, *how.dims[i], how.interleaved)
                                           : examples[0]);
    }
    return inputs;
  }

  /// The loop's outcomes, with as much variety as the operator accepts.
  [[nodiscard]] std::pair<Variety, std::vector<Tensors>> run_loop(const Arrangement& how) {
    const auto loop = [&](Variety variety) {
      std::vector<Tensors> outcomes(batch_size);
      for (int64_t example = 0; example < batch_size; ++example) {
        outcomes[example] = run_plain(inputs_of(example, how, variety));
      }
      return std::pair(variety, std::move(outcomes));
    };
    for (const Variety variety : {Variety::all, Variety::floating}) {
      try {
        return loop(variety);
      } catch (const Error&) {
        continue;
      }
    }
    return loop(Variety::nothing);
  }

  /// The results of the latest run, with the first of `tensors` for its own.
  [[nodiscard]] Values results_with(const Tensors& tensors) const {
    return with_tensors(results_, tensors);
  }

  [[nodiscard]] const Tensors& tensors() const { return tensors_; }

 private:
  const Op& op_;
  const Values& args_;
  Tensors tensors_;
  Generator::State start_ = default_generator().state();
  Values results_;
};

std::string describe_arrangement(const Arrangement& how) {
  std::vector<std::string> dims;
  dims.reserve(how.dims.size());
  for (const BatchDim dim : how.dims) {
    dims.push_back(dim ? std::to_string(*dim) : "none");
  }
  return fmt::format("with in_dims ({}){}", fmt::join(dims, ", "),
                     how.interleaved ? ", interleaved" : "");
}

class UnderVmap final : public Runner {
 public:
  [[nodiscard]] bool is_transform() const override { return true; }

  void prepare(const RecordedCall& call) override { tolerance_ = call.tolerance; }

  Values call(const Op& op, const Values& args) override {
    Examples examples(op, args);
    const Tensors& tensors = examples.tensors();
    std::vector<bool> is_written(tensors.size());
    try {
      is_written = examples.find_writes();
    } catch (const Error&) {
      for (const Arrangement& how : arrangements_of(tensors, is_written, false)) {
        require_error(examples, how);
      }
      throw;
    }
    const std::vector<Arrangement> arrangements =
        arrangements_of(tensors, is_written, !op.has_tag(Tag::addresses_storage));
    const bool is_differentiated = std::ranges::any_of(tensors, &Tensor::requires_grad);
    for (size_t i = 0; i < arrangements.size() && !is_differentiated; ++i) {
      try {
        compare_with_loop(op, examples, arrangements[i]);
      } catch (const Finding&) {
        throw;
      } catch (const Error& error) {
        if (!depends_on_data(op, args) ||
            std::string_view(error.what()).find("vmap cannot") == std::string_view::npos) {
          throw Finding("{}: {}", describe_arrangement(arrangements[i]), error.what());
        }
        was_refused_ = was_refused_ || i == 0;
      }
    }
    return was_refused_ ? op.call(args) : recorded_example(examples, arrangements[0]);
  }

 private:
  static void require_error(Examples& examples, const Arrangement& how) {
    try {
      (void)examples.run_batched(examples.batch(how, Variety::nothing));
    } catch (const Error&) {
      return;
    }
    throw Finding("{} it reports no error, but a plain call does", describe_arrangement(how));
  }

  void compare_with_loop(const Op& op, Examples& examples, const Arrangement& how) const {
    const auto [variety, looped] = examples.run_loop(how);
    const detail::Batched batched = examples.run_batched(examples.batch(how, variety));
    if (batched.tensors.size() != looped[0].size()) {
      throw Finding("{} it gives another number of tensors than a loop", describe_arrangement(how));
    }
    const size_t results = batched.tensors.size() - how.dims.size();
    for (size_t i = op.has_tag(Tag::uninitialized) ? results : 0; i < batched.tensors.size(); ++i) {
      const Tolerance least = default_tolerance(batched.tensors[i].dtype());
      const Tolerance tolerance{std::max(least.relative, tolerance_.relative),
                                std::max(least.absolute, tolerance_.absolute)};
      for (int64_t example = 0; example < batch_size; ++example) {
        if (const auto difference = describe_difference(example_in(batched, i, example),
                                                        looped[example][i], tolerance)) {
          throw Finding("{}, {} {} of example {} differs from a loop's: {}",
                        describe_arrangement(how), i < results ? "result" : "input",
                        i < results ? i : i - results, example, *difference);
        }
      }
    }
  }

  /// The outcome of the recorded example in a batched run, as if it had been called by itself.
  Values recorded_example(Examples& examples, const Arrangement& how) {
    const Tensors& args = examples.tensors();
    detail::Batched inputs = examples.batch(how, examples.run_loop(how).first);
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].requires_grad()) {
        inputs.tensors[i] = holding_(args[i], inputs.tensors[i]);
      }
    }
    const detail::Batched batched = examples.run_batched(inputs);
    Tensors outcome;
    for (size_t i = 0; i < batched.tensors.size(); ++i) {
      outcome.push_back(example_in(batched, i, recorded));
    }
    if (std::ranges::none_of(args, &Tensor::requires_grad)) {
      move_to_arguments(outcome, inputs, args);
    }
    return examples.results_with(outcome);
  }

  /// Writes the recorded example's part of each storage back, and has what views it view that.
  static void move_to_arguments(Tensors& outcome, const detail::Batched& inputs,
                                const Tensors& args) {
    for (size_t i = 0; i < args.size(); ++i) {
      if (!inputs.dims[i]) {
        continue;
      }
      const Tensor elements = whole_storage(args[i]);
      const int64_t start = recorded * elements.numel();
      copy_(elements, narrow(whole_storage(inputs.tensors[i]), 0, start, elements.numel()));
      for (Tensor& tensor : outcome) {
        if (tensor.shares_storage(inputs.tensors[i]) && tensor.numel() > 0) {
          TensorSpec spec = tensor.spec();
          spec.offset -= start;
          tensor = args[i].make_view(std::move(spec));
        }
      }
      const Tensor& left = outcome[outcome.size() - args.size() + i];
      args[i].rebind(left.spec(), args[i].storage());
    }
  }

  Library library_{"replay_vmap", Library::Kind::fragment};
  /// A batch whose recorded example passes its gradient on. Stacking would lose the layout.
  TypedOp<Tensor(const Tensor&, const Tensor&)> holding_ =
      library_
          .define<Tensor(const Tensor&, const Tensor&)>(
              "holding(Tensor example, Tensor batch) -> Tensor")
          .kernel(Key::cpu,
                  [](const Tensor& /*example*/, const Tensor& batch) { return fresh_copy(batch); })
          .vjp(per_argument([](const Tensor& grad) { return grad[recorded]; }));
  Tolerance tolerance_;
};

}  // namespace

std::unique_ptr<Runner> make_vmap_runner() { return std::make_unique<UnderVmap>(); }

}  // namespace strata::tools
