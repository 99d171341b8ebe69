#include <strata/autograd/detail/node.h>
#include <strata/core/detail/mutex.h>

#include <algorithm>

namespace strata::autograd {
namespace {

/// The handles of the streams that calls were recorded on, which last as long as the process.
struct StreamNumbers {
  detail::Mutex mutex;
  std::vector<void*> handles = {nullptr};
};

StreamNumbers& stream_numbers() {
  static StreamNumbers& numbers = *new StreamNumbers;  // Never destroyed, so usable at exit.
  return numbers;
}

}  // namespace

void GradientSpec::note_current_stream() {
  if (void* const handle = current_stream(device).handle()) {
    auto& [mutex, handles] = stream_numbers();
    const std::scoped_lock lock(mutex);
    stream_number_ = static_cast<uint32_t>(std::ranges::find(handles, handle) - handles.begin());
    if (stream_number_ == handles.size()) {
      handles.push_back(handle);
    }
  }
}

Stream GradientSpec::stream() const {
  if (stream_number_ == 0) {
    return default_stream(device);
  }
  auto& [mutex, handles] = stream_numbers();
  const std::scoped_lock lock(mutex);
  return {device, handles[stream_number_]};
}

// NOLINTNEXTLINE(misc-use-internal-linkage): the variable below would get that linkage too.
struct ThreadTape {
  uint64_t last_sequence = 0;
  Node* to_destroy = nullptr;
  bool is_destroying = false;
};

// Inline, since the gold linker gives one with internal linkage the wrong offset.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadTape thread_tape;

void Node::destroy(Node* node) noexcept {
  ThreadTape& tape = thread_tape;
  node->next_to_destroy = std::exchange(tape.to_destroy, node);
  if (std::exchange(tape.is_destroying, true)) {
    return;  // An outer call is already working through the list.
  }
  while (Node* const next = tape.to_destroy) {
    tape.to_destroy = next->next_to_destroy;
    delete next;
  }
  tape.is_destroying = false;
}

void Node::take_sequence_number() {
  uint64_t& last = thread_tape.last_sequence;
  for (const Edge& input : inputs) {  // An input may have been recorded on another thread.
    last = input ? std::max(last, input.node->sequence) : last;
  }
  sequence = ++last;
  if (!is_leaf()) {
    place = detail::PlaceScope::current_place();
  }
}

Observers& Node::observe() {
  if (!observers) {
    observers = std::make_unique<Observers>();
  }
  return *observers;
}

}  // namespace strata::autograd
