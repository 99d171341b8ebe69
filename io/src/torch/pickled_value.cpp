#include "torch/pickled_value.h"

#include <strata/core/error.h>
#include <strata/io/detail/limits.h>

#include <algorithm>

namespace strata::detail::pickle {

Heap::Heap(int64_t input_bytes)
    : max_steps_(limits::pickle_steps.for_bytes(input_bytes)),
      array_bytes_left_(limits::pickle_array_bytes.for_bytes(input_bytes)) {}

Container* Heap::make(bool is_dict, std::vector<Value> items) {
  return &containers_.emplace_back(Container{.is_dict = is_dict, .items = std::move(items)});
}

Container* Heap::make(const Instance& instance) {
  Container* const object = make(/*is_dict=*/false);
  instance_of(*object) = instance;
  return object;
}

Instance& Heap::instance_of(Container& container) {
  if (container.instance == nullptr) {
    charge(2);  // It takes more memory than other steps.
    container.instance = &instances_.emplace_back(Instance{.type = "list", .is_known = true});
  }
  return *container.instance;
}

std::string_view Heap::keep(std::string text) { return texts_.emplace_back(std::move(text)); }

const Tensor* Heap::keep(Tensor array) {
  charge(4 + array.dim());
  return &arrays_.emplace_back(std::move(array));
}

void Heap::charge(size_t steps) {
  steps_ += static_cast<int64_t>(steps);
  if (steps_ > max_steps_) {
    throw IoError("the pickle takes more than {} steps, which is the limit for its size",
                  max_steps_);
  }
}

void Heap::charge_array(size_t bytes) {
  array_bytes_left_ -= static_cast<int64_t>(bytes);
  if (array_bytes_left_ < 0) {
    throw IoError("its NumPy values share their bytes, beyond the limit for its size");
  }
}

// Objects refer to their parents, so the mark spreads from each tensor against the references.
void Heap::find_tensors() {
  struct Reference {
    Container* to;
    Container* from;
  };
  std::vector<Reference> references;
  std::vector<Container*> marked;
  const auto mark = [&](Container* container) {
    if (!std::exchange(container->holds_tensors, true)) {
      marked.push_back(container);
    }
  };
  for (Container& container : containers_) {
    for_each_member(container, [&](const Value& member) {
      if (Container* const inner = container_in(member)) {
        references.push_back({inner, &container});
      } else if (holds_tensors(member)) {
        mark(&container);
      }
    });
  }
  std::ranges::sort(references, {}, &Reference::to);
  while (!marked.empty()) {
    Container* const inner = marked.back();
    marked.pop_back();
    auto reference = std::ranges::lower_bound(references, inner, {}, &Reference::to);
    for (; reference != references.end() && reference->to == inner; ++reference) {
      mark(reference->from);
    }
  }
}

bool holds_tensors(const Value& value) {
  if (const Container* const container = container_in(value)) {
    return container->holds_tensors;
  }
  const auto* const numpy = std::get_if<NumpyValue>(&value);
  return numpy != nullptr ? !numpy->is_scalar : std::holds_alternative<Object>(value);
}

void throw_misplaced(std::string_view wanted) {
  throw IoError("the pickle is malformed: it has something else in the place of {}", wanted);
}

void require_count(std::span<const Value> values, size_t least, size_t most,
                   std::string_view what) {
  if (values.size() < least || values.size() > most) {
    throw IoError("the pickle is malformed: it makes {} from {} values", what, values.size());
  }
}

std::span<const Value> as_sequence(const Value& value, std::string_view wanted) {
  const Container& container = *as<Container*>(value, wanted);
  if (container.is_dict || (container.instance != nullptr && !container.instance->is_known)) {
    throw_misplaced(wanted);
  }
  return container.items;
}

int64_t as_natural(const Value& value) {
  const auto number = as<int64_t>(value, "a size, a stride or an offset");
  if (number < 0) {
    throw IoError("a tensor has a size, a stride or an offset of {}", number);
  }
  return number;
}

Shape as_naturals(const Value& value) {
  const std::span<const Value> items = as_sequence(value, "sizes or strides");
  if (std::ssize(items) > max_rank) {
    throw IoError("a tensor has rank {}, and the limit is {}", items.size(), max_rank);
  }
  Shape numbers;
  for (const Value& item : items) {
    numbers.push_back(as_natural(item));
  }
  return numbers;
}

}  // namespace strata::detail::pickle
