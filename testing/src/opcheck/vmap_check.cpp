#include <fmt/ranges.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>
#include <strata/modes/fake.h>
#include <strata/modes/vmap.h>

#include <algorithm>
#include <map>
#include <typeinfo>

#include "batches.h"
#include "reference.h"

namespace strata::opchecking {
namespace {

/// Whether the data decide the size of a result, or a number that is one, or what a mask selects.
bool depends_on_data(const Trial& trial) {
  const Schema& schema = trial.op.schema();
  if (const std::optional<size_t> indices = schema.find_argument("indices");
      indices && schema.arguments[*indices].type.is_list) {
    return std::ranges::any_of(trial.args[*indices].tensors(), [](const Tensor& x) {
      return x.defined() && (x.dtype() == DType::boolean || x.dtype() == DType::uint8);
    });
  }
  const bool is_tagged = trial.op.has_tag(Tag::data_dependent);
  if (is_tagged && trial.recorded != nullptr) {
    return true;  // It may read an element that this one call's results do not depend on.
  }
  try {
    FakeMode fakes;
    const Values args = with_tensors(trial.args, fakes.from_real(tensors_of(trial.copies())));
    const ModeScope scope(fakes);
    return std::ranges::any_of(trial.run(args).values, [](const Value& result) {
      return result.is_number() ||
             (result.is_tensor() &&
              (result.as<Tensor>().sym_storage_offset().is_symbolic() ||
               std::ranges::any_of(result.as<Tensor>().sym_sizes(), &SymInt::is_symbolic)));
    });
  } catch (const std::exception&) {
    return is_tagged;
  }
}

bool is_about_sizes(const std::exception& error) {
  return dynamic_cast<const DataDependentError*>(&error) != nullptr ||
         std::string_view(error.what()).find("vmap cannot") != std::string_view::npos;
}

/// Whether the examples' results differ in count, in shape or in a number, so that they cannot be
/// stacked. Printed, a tensor stands as its dtype and shape.
bool are_ragged(const std::vector<Values>& examples) {
  const auto text_of = [](const Values& values) {
    return fmt::format("{}", fmt::join(values, ","));
  };
  return std::ranges::any_of(
      examples, [&](const Values& example) { return text_of(example) != text_of(examples[0]); });
}

/// The results, and then every tensor among the arguments as the call leaves it.
Values results_and_inputs(const Trial& trial, const Tensors& inputs) {
  const ForkGenerators draws = trial.same_draws();
  Values outcome = flatten_lists(trial.op.call(with_tensors(trial.args, inputs)));
  std::ranges::copy(inputs, std::back_inserter(outcome));
  return outcome;
}

/// The same for each example, from one call under `vmap`.
std::vector<Values> run_under_vmap(const Trial& trial, const Tensors& inputs,
                                   const std::vector<BatchDim>& dims, Randomness randomness) {
  Values outcome;
  // What is the same for all examples does not pass through vmap, which would copy it.
  const auto is_batched = [](const Value& value) {
    return value.is_tensor() && value.as<Tensor>().keys().has(Key::vmap);
  };
  // The second argument gives the batch its size where the call has no tensor.
  const auto call = [&](const Tensors& tensors, const Tensor& /*size*/) {
    outcome = results_and_inputs(trial, tensors);
    Values batched;
    std::ranges::copy_if(outcome, std::back_inserter(batched), is_batched);
    return tensors_of(batched);
  };
  const DimTree in_dims{std::vector<DimTree>(dims.begin(), dims.end()), 0};
  const Tensors batches = vmap(call, {.in_dims = in_dims, .randomness = randomness})(
      inputs, Tensor::allocate({{batch_size, 0}, default_dtype}));
  std::vector<Values> examples(batch_size, outcome);
  auto next = batches.begin();
  for (size_t i = 0; i < outcome.size(); ++i) {
    if (is_batched(outcome[i])) {
      for (int64_t example = 0; example < batch_size; ++example) {
        examples[example][i] = select(*next, 0, example);
      }
      ++next;
    }
  }
  return examples;
}

/// Whether a result views an argument as elements of another size, which takes adjacent and aligned
/// ones.
bool reinterprets_memory(const Trial& trial) {
  if (!trial.op.schema().returns_views() || trial.expects_error()) {
    return false;
  }
  const Values args = trial.copies();
  return std::ranges::any_of(tensors_of(trial.run(args).values), [&](const Tensor& result) {
    return std::ranges::any_of(tensors_of(args), [&](const Tensor& x) {
      return x.shares_storage(result) && element_size(x.dtype()) != element_size(result.dtype());
    });
  });
}

class VmapCheck {
 public:
  explicit VmapCheck(const Trial& trial)
      : trial_(trial),
        tensors_(tensors_of(trial.args)),
        names_(trial.tensor_names()),
        first_variety_(first_variety(trial)),
        is_aligned_(reinterprets_memory(trial)) {}

  void require_error(const Arrangement& how) {
    try {
      (void)run_under_vmap(trial_, batches(how, Variety::nothing), how.dims, Randomness::same);
    } catch (const Error&) {
      return;
    }
    throw Mismatch("{}, the call reports no error, but a plain one does", describe(how));
  }

  /// Gives the reason if vmap or the operator rightly refuses.
  std::optional<std::string_view> compare_with_loop(const Arrangement& how) {
    const auto& [variety, expected] = loop(how);
    try {
      compare(describe(how),
              run_under_vmap(trial_, batches(how, variety), how.dims, Randomness::same), expected,
              !trial_.op.has_tag(Tag::uninitialized));
      if (!generators_of(trial_.op, trial_.args).empty()) {
        compare(describe(how) + " and different draws",
                run_under_vmap(trial_, batches(how, variety), how.dims, Randomness::different),
                expected, false);
      }
      return std::nullopt;
    } catch (const Mismatch&) {
      throw;
    } catch (const std::exception& error) {
      if (are_ragged(expected) || (is_about_sizes(error) && depends_on_data(trial_))) {
        return "the sizes of the results depend on data";
      }
      if (trial_.recorded == nullptr && refuses_layout(how, error)) {
        return "the operator refuses the layout of a batch's examples";
      }
      throw Mismatch("{}, the call throws: {}", describe(how), error.what());
    }
  }

  /// Makes the call as one example of a batch, and leaves it as if it had been made by itself.
  Values call_as_example(Arguments args) {
    const Tensors given = tensors_of(args);
    Arrangement how;
    for (const Tensor& tensor : given) {
      how.dims.push_back(tensor.spec().is_number ? none : BatchDim(0));
    }
    Tensors inputs = batches(how, loop(how).variety);
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].requires_grad()) {
        inputs[i] = with_gradient_for(given[i], inputs[i]);
      }
    }
    Values outcome = run_under_vmap(trial_, inputs, how.dims, Randomness::same)[own_example];
    if (std::ranges::none_of(given, &Tensor::requires_grad)) {
      for (size_t i = 0; i < given.size(); ++i) {
        if (how.dims[i]) {
          move_to_argument(given[i], inputs[i], outcome);
          given[i].rebind(outcome[outcome.size() - given.size() + i].as<Tensor>().spec(),
                          given[i].storage());
        }
      }
    }
    outcome.resize(outcome.size() - given.size());
    return outcome;
  }

 private:
  struct Loop {
    Variety variety = Variety::all;
    std::vector<Values> outcomes;
  };

  /// The type of what the operator throws for the examples as they lie in a batch, without vmap.
  [[nodiscard]] const std::type_info* error_for_slices(const Arrangement& how) {
    const Tensors inputs = batches(how, Variety::nothing);
    try {
      for (int64_t example = 0; example < batch_size; ++example) {
        Tensors slices;
        for (const BatchDim dim : how.dims) {
          const Tensor& input = inputs[slices.size()];
          slices.push_back(dim ? select(input, *dim, example) : copy_with_storage(input));
        }
        (void)results_and_inputs(trial_, slices);
      }
      return nullptr;
    } catch (const std::exception& error) {
      return &typeid(error);
    }
  }

  /// Whether `error` is the operator's refusal of strides. A batch rule makes some too, when it
  /// moves a batch to the front or expands an argument that has none.
  [[nodiscard]] bool refuses_layout(const Arrangement& how, const std::exception& error) {
    const auto is_same_error = [&](const Arrangement& tried) {
      const std::type_info* const type = error_for_slices(tried);
      return type != nullptr && *type == typeid(error);
    };
    Arrangement in_front;
    for (const Tensor& tensor : tensors_) {
      in_front.dims.push_back(tensor.spec().is_number ? none : BatchDim(0));
    }
    return is_same_error(how) || ((how.dims != in_front.dims || !trial_.variant.empty()) &&
                                  is_same_error({in_front.dims, Placement::interleaved}));
  }

  /// `batch`, with its own example tied to `example` for the tape.
  [[nodiscard]] Tensor with_gradient_for(const Tensor& example, const Tensor& batch) const {
    if (!example.spec().may_self_overlap()) {
      batch[own_example].copy_(example);
      return batch;
    }
    // Elements that repeat cannot be written. Stacking them loses the layout.
    return trial_.op.has_tag(Tag::addresses_storage) ? expand_as(example, batch)
                                                     : stack({batch[0], example, batch[2]});
  }

  /// Writes the own example's part of the storage back, and has what views it view `argument`.
  static void move_to_argument(const Tensor& argument, const Tensor& batch, Values& outcome) {
    const Tensor elements = storage_of(argument);
    const int64_t start = own_example * batch.stride(0);
    elements.copy_(narrow(storage_of(batch), 0, start, elements.numel()));
    outcome = map_tensors(outcome, [&](const Tensor& tensor) {
      if (!tensor.shares_storage(batch) || tensor.numel() == 0) {
        return tensor;
      }
      TensorSpec spec = tensor.spec();
      spec.offset -= start * element_size(batch.dtype()) / element_size(tensor.dtype());
      return argument.make_view(spec);
    });
  }

  const std::vector<Tensors>& examples(Variety variety) {
    std::vector<Tensors>& all = examples_[variety];
    while (all.size() < tensors_.size()) {
      all.push_back(examples_of(trial_, tensors_[all.size()], variety));
    }
    return all;
  }

  [[nodiscard]] Tensors batches(const Arrangement& how, Variety variety) {
    Tensors inputs = tensors_of(trial_.copies());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const BatchDim dim = how.dims[i]) {
        inputs[i] =
            batch_of(examples(variety)[i], *dim, is_aligned_ ? Placement::aligned : how.placement);
      }
    }
    return inputs;
  }

  /// With as much variety as the operator accepts.
  const Loop& loop(const Arrangement& how) {
    std::vector<bool> is_batched;
    std::ranges::transform(how.dims, std::back_inserter(is_batched), &BatchDim::has_value);
    Loop& found = loops_.try_emplace(is_batched, Loop{first_variety_, {}}).first->second;
    while (std::ssize(found.outcomes) < batch_size) {
      Tensors inputs;
      for (const Tensors& each : examples(found.variety)) {
        inputs.push_back(copy_with_storage(
            each[is_batched[inputs.size()] ? found.outcomes.size() : size_t{own_example}]));
      }
      try {
        found.outcomes.push_back(results_and_inputs(trial_, inputs));
      } catch (const std::exception&) {
        if (found.variety == Variety::nothing) {
          throw;
        }
        found = {static_cast<Variety>(static_cast<int>(found.variety) + 1), {}};
      }
    }
    return found;
  }

  void compare(std::string_view whose, const std::vector<Values>& actual,
               const std::vector<Values>& expected, bool has_elements) const {
    for (int64_t example = 0; example < batch_size; ++example) {
      const Values& found = actual[example];
      const Values& wanted = expected[example];
      const size_t results = wanted.size() - tensors_.size();
      if (found.size() != wanted.size()) {
        throw Mismatch("{}, the call gives {} results, but a loop gives {}", whose,
                       found.size() - tensors_.size(), results);
      }
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (const auto difference = trial_.difference(found[i], wanted[i], has_elements)) {
          throw Mismatch("{}, {} of example {} differs from a loop's: {}", whose,
                         i < results ? fmt::format("result {}", i)
                                     : fmt::format("argument '{}'", names_[i - results]),
                         example, *difference);
        }
      }
    }
  }

  [[nodiscard]] std::string describe(const Arrangement& how) const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < how.dims.size(); ++i) {
      if (const BatchDim dim = how.dims[i]) {
        parts.push_back(fmt::format("'{}' along dim {}", names_[i], *dim));
      }
    }
    return fmt::format(
        "under vmap over {}{}", fmt::join(parts, ", "),
        how.placement == Placement::interleaved && !is_aligned_ ? ", interleaved" : "");
  }

  const Trial& trial_;
  Tensors tensors_;
  std::vector<std::string> names_;
  Variety first_variety_;
  bool is_aligned_;
  std::map<Variety, std::vector<Tensors>> examples_;
  /// By which tensors are batched.
  std::map<std::vector<bool>, Loop> loops_;
};

/// A batch gives each tensor a storage of its own, in which no example can grow.
bool can_be_an_example(const Trial& trial) {
  const Tensors tensors = tensors_of(trial.args);
  for (auto tensor = tensors.begin(); tensor != tensors.end(); ++tensor) {
    if (std::any_of(tensors.begin(), tensor,
                    [&](const Tensor& other) { return other.shares_storage(*tensor); })) {
      return false;
    }
  }
  return trial.recorded != nullptr || !trial.op.has_tag(Tag::changes_metadata);
}

/// Runs `check`, and leaves its failure to `other` if that is being run and fails too.
template <class F>
void unless_explained_by(Check other, void (*run_other)(const Trial&), const Trial& trial,
                         const F& check) {
  const auto other_fails = [&] {
    try {
      run_other(trial);
      return false;
    } catch (const std::exception& error) {
      return dynamic_cast<const NotApplicable*>(&error) == nullptr;
    }
  };
  try {
    check();
  } catch (const Mismatch&) {
    if (trial.recorded == nullptr && std::ranges::count(trial.options.checks, other) > 0 &&
        other_fails()) {
      throw NotApplicable("it relies on what the check '{}' found wrong", other);
    }
    throw;
  }
}

}  // namespace

void check_vmap(const Trial& trial) {
  VmapCheck check(trial);
  if (trial.expects_error()) {
    for (const Arrangement& how : arrangements_of(trial, trial.written())) {
      check.require_error(how);
    }
    verify(trial, "outside vmap", trial.eager_caller());
    return;
  }
  const Values args = trial.copies();
  const WriteLog writes(trial, args);
  (void)trial.run(args);
  const std::vector<Arrangement> arrangements = arrangements_of(trial, writes.written());
  if (arrangements.empty() && trial.recorded == nullptr) {
    throw NotApplicable("there is no tensor to batch");
  }
  // vmap lays results out by the shape rule, and differentiates a batch by the vjp rule.
  unless_explained_by(Check::fake, check_fake, trial, [&] {
    std::optional<std::string_view> refusal;
    for (const Arrangement& how : arrangements) {
      const std::optional<std::string_view> reason = check.compare_with_loop(how);
      refusal = &how == arrangements.data() ? reason : refusal;
    }
    if (refusal) {
      throw Refusal("{}", *refusal);
    }
    if (trial.is_exhaustive && trial.variant.empty() && can_be_an_example(trial)) {
      unless_explained_by(Check::gradient, check_gradient, trial, [&] {
        verify(trial, "as an example under vmap",
               [&](Arguments given) { return check.call_as_example(given); });
      });
    }
  });
}

}  // namespace strata::opchecking
