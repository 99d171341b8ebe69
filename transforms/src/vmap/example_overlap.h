#pragma once

#include <strata/core/tensor.h>
#include <strata/dispatch/batch_rule.h>

#include <algorithm>
#include <vector>

namespace strata {

/// Examples run together where a loop would run them in turn, so the two differ if one writes what
/// another uses. This watches the memory of the mapped inputs, and throws ValueError before the
/// call that would make it so. It looks at elements only in a storage that is written to and that
/// examples can reach in more than one way.
class ExampleOverlap {
 public:
  void add_input(const Tensor& all, int64_t dim) {
    const auto found = std::ranges::find(watched_, all.storage(), &Watched::storage);
    (found != watched_.end() ? *found : watched_.emplace_back(all.storage()))
        .inputs.push_back({all.spec(), dim});
  }

  /// `all` holds every example, at `dim`, or is used by each if there is none.
  void note_use(const Tensor& all, BatchDim dim, bool is_written) {
    const auto found = std::ranges::find(watched_, all.storage(), &Watched::storage);
    if (found != watched_.end()) {
      found->add({all.spec(), dim, is_written});
    }
  }

 private:
  struct Use {
    TensorSpec spec;
    BatchDim dim;
    bool is_written = false;
  };

  /// Who uses one element of a storage.
  struct Element {
    static constexpr int64_t nobody = -1;
    static constexpr int64_t several = -2;

    int64_t example : 62 = nobody;
    bool is_mapped : 1 = false;
    bool is_written : 1 = false;
  };

  struct Watched {
    explicit Watched(Storage memory) : storage(std::move(memory)) {}

    void add(Use use) {
      has_write = has_write || use.is_written;
      has_unbatched_use = has_unbatched_use || !use.dim;
      pending.push_back(std::move(use));
      if (!has_write || (!has_unbatched_use && inputs.size() == 1 && !overlaps_itself(inputs[0]))) {
        return;
      }
      if (elements.empty()) {
        map_inputs();
      }
      for (const Use& each : std::exchange(pending, {})) {
        mark(each);
      }
    }

    static bool overlaps_itself(const Use& use) {
      const auto is_fixed = [](const Shape& numbers) {
        return std::ranges::none_of(numbers, &SymInt::is_symbolic);
      };
      return is_fixed(use.spec.shape) && is_fixed(use.spec.strides) && use.spec.may_self_overlap();
    }

    void map_inputs() {
      int64_t end = 0;
      for (const Use& input : inputs) {
        first = std::min(first, input.spec.offset.guard());
        end = std::max(end, input.spec.extent().guard());
      }
      elements.resize(std::max<int64_t>(end - first, 1));
      for (const Use& input : inputs) {
        mark(input);
      }
    }

    void mark(const Use& use) {
      if (inputs[0].spec.shape[*inputs[0].dim] > 1) {
        mark_from(use, 0, use.spec.offset.guard() - first, Element::several);
      }
    }

    void mark_from(const Use& use, int64_t dim, int64_t position, int64_t example) {
      if (dim < use.spec.dim()) {
        const int64_t stride = use.spec.strides[dim].guard();
        for (int64_t i = 0, size = use.spec.shape[dim].guard(); i < size; ++i) {
          mark_from(use, dim + 1, position + (i * stride), use.dim == dim ? i : example);
        }
      } else if (position >= 0 && position < std::ssize(elements)) {
        Element& element = elements[position];
        const bool is_own = element.example == Element::nobody || element.example == example;
        element.example = is_own ? example : Element::several;
        element.is_mapped = element.is_mapped || use.dim.has_value();
        element.is_written = element.is_written || use.is_written;
        if (element.is_mapped && element.is_written && element.example == Element::several) {
          throw ValueError(
              "under vmap, one example writes to memory that another one uses, which would not "
              "give what a loop does; clone() one of the tensors that share it");
        }
      }
    }

    Storage storage;
    std::vector<Use> inputs;
    /// Those that have not been marked in `elements`.
    std::vector<Use> pending;
    bool has_write = false;
    bool has_unbatched_use = false;
    /// The storage from its element `first` on, as far as the inputs reach.
    std::vector<Element> elements;
    int64_t first = INT64_MAX;
  };

  std::vector<Watched> watched_;
};

}  // namespace strata
