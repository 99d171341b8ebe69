#include <strata/autograd/detail/node.h>

#include <algorithm>

namespace strata::autograd {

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
}

Observers& Node::observe() {
  if (!observers) {
    observers = std::make_shared<Observers>();
  }
  return *observers;
}

}  // namespace strata::autograd
