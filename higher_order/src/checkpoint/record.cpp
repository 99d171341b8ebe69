#include "checkpoint/record.h"

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/slots.h>
#include <strata/core/device_memory.h>

#include <algorithm>

namespace strata::detail::checkpointing {

Storage copy_bytes(const Storage& storage, int64_t begin, int64_t end) {
  const RestoreKeys restore;
  hide_from(Key::cpu);
  const int64_t count = end - begin;
  const Tensor copy = Tensor::allocate({{count}, DType::uint8}, storage.device());
  copy.copy_(Tensor({{count}, {1}, DType::uint8, begin}, storage));
  return copy.storage();
}

Tensor Held::get() const {
  if (packed_) {
    return packed_();
  }
  if (!tensor_.device().is_cpu()) {
    record_stream(tensor_, current_stream(tensor_.device()));
  }
  try {
    autograd::check_unchanged(tensor_, stamp_);
  } catch (const AutogradError& error) {
    throw AutogradError("a checkpoint needs all that its function read, but {}", error.what());
  }
  return tensor_;
}

bool Held::is(const Tensor& tensor) const {
  return identical(tensor_.spec(), tensor.spec()) &&
         tensor_.spec().is_number == tensor.spec().is_number && stamp_.matches(tensor_);
}

void Held::make_private() {
  if (!stamp_.matches(tensor_)) {
    return;  // Too late, as `get` will say.
  }
  TensorSpec spec = tensor_.spec();
  const int64_t width = element_size(spec.dtype);
  const int64_t end = spec.extent().guard() * width;
  const int64_t begin = std::min(std::exchange(spec.offset, 0).guard() * width, end);
  tensor_ = Tensor(std::move(spec), copy_bytes(tensor_.storage(), begin, end));
  stamp_ = ContentStamp(tensor_);
}

void Held::pack() {
  packed_ = stamp_.matches(tensor_) ? PackerScope::pack(tensor_) : Unpacker();
  if (packed_) {
    tensor_ = Tensor();
  }
}

Record::Saves Record::live_saves() const {
  Saves live;
  for (const std::weak_ptr<const Source>& save : saves) {
    if (std::shared_ptr<const Source> alive = save.lock()) {
      live.push_back(std::move(alive));
    }
  }
  return live;
}

std::vector<size_t> Record::steps_for(const Saves& wanted) const {
  std::vector<bool> is_needed(state_count);
  const auto need = [&](const Source& source) {
    if (!source.held) {
      is_needed[source.made.state] = true;
    }
  };
  for (const std::shared_ptr<const Source>& save : wanted) {
    need(*save);
  }
  std::vector<size_t> positions;
  for (size_t i = steps.size(); i-- > 0;) {
    if (std::ranges::none_of(steps[i].outputs, [&](const Step::Output& output) -> bool {
          return is_needed[output.made.state];
        })) {
      continue;
    }
    positions.push_back(i);
    std::ranges::for_each(steps[i].inputs, need);
  }
  std::ranges::reverse(positions);
  return positions;
}

}  // namespace strata::detail::checkpointing
