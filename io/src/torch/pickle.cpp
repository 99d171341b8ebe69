#include "torch/pickle.h"

#include <strata/core/error.h>
#include <strata/io/detail/byte_source.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "torch/opcode.h"

namespace strata::detail::pickle {
namespace {

/// From two's complement of any length.
Value long_integer(std::string_view bytes) {
  if (bytes.size() > 8) {
    return Ignored();
  }
  const size_t unused_bits = 64 - (8 * std::max<size_t>(bytes.size(), 1));
  return static_cast<int64_t>(little_endian(bytes) << unused_bits) >> unused_bits;
}

class Machine {
 public:
  Machine(std::string_view bytes, Heap& heap, Vocabulary& vocabulary)
      : rest_(bytes), heap_(&heap), vocabulary_(&vocabulary) {}

  Value run() {
    if (Opcode(number(1)) != Opcode::proto) {
      throw IoError("it is not a pickle of protocol 2 to 5");
    }
    if (const uint64_t protocol = number(1); protocol < 2 || protocol > 5) {
      throw IoError("the pickle has protocol {}, but only 2 to 5 are read", protocol);
    }
    for (auto opcode = Opcode(number(1)); opcode != Opcode::stop; opcode = Opcode(number(1))) {
      heap_->charge(1);
      step(opcode);
    }
    if (!rest_.empty() || !marks_.empty() || stack_.size() != 1) {
      throw IoError("the pickle is malformed: it stops before its end");
    }
    return top();
  }

 private:
  void step(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case frame: number(8); break;  // Only a hint for buffering.
      case mark: marks_.push_back(stack_.size()); break;
      case pop: take(); break;
      case pop_mark: take_to_mark(); break;
      case dup: push(top()); break;

      case none: push(Ignored()); break;
      case newtrue: push(true); break;
      case newfalse: push(false); break;
      case binint1: push(static_cast<int64_t>(number(1))); break;
      case binint2: push(static_cast<int64_t>(number(2))); break;
      case binint: push(long_integer(bytes(4))); break;
      case long1: push(long_integer(counted(1))); break;
      case long4: push(long_integer(counted(4))); break;
      case binfloat: push(std::bit_cast<double>(__builtin_bswap64(number(8)))); break;
      case short_binunicode:
      case short_binstring:
      case short_binbytes: push(counted(1)); break;
      case binunicode:
      case binstring:
      case binbytes: push(counted(4)); break;
      case binunicode8:
      case binbytes8:
      case bytearray8: push(counted(8)); break;

      case empty_dict: push(heap_->make(/*is_dict=*/true)); break;
      case empty_tuple:
      case empty_list:
      case empty_set: push_sequence({}); break;
      case tuple1: push_sequence(take(1)); break;
      case tuple2: push_sequence(take(2)); break;
      case tuple3: push_sequence(take(3)); break;
      case tuple:
      case frozenset: push_sequence(take_to_mark()); break;
      case append: extend(take(1), /*is_dict=*/false); break;
      case appends:
      case additems: extend(take_to_mark(), /*is_dict=*/false); break;
      case setitem: extend(take(2), /*is_dict=*/true); break;
      case setitems: extend(take_to_mark(), /*is_dict=*/true); break;

      case binput: remember(number(1)); break;
      case long_binput: remember(number(4)); break;
      case memoize: remember(memo_.size()); break;
      case binget: recall(number(1)); break;
      case long_binget: recall(number(4)); break;

      case global: global_from_lines(); break;
      case stack_global: global_from_stack(); break;
      case reduce:
      case newobj: call(); break;
      case binpersid: push(vocabulary_->persistent(as_sequence(take(), "a storage's id"))); break;
      case build: drop_attributes(); break;
      default:
        throw IoError("the pickle has the opcode {:#04x}, which plain data does not use",
                      static_cast<int>(opcode));
    }
  }

  std::string_view bytes(uint64_t count) {
    if (count > rest_.size()) {
      throw IoError("the pickle is truncated");
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number(uint64_t width) { return little_endian(bytes(width)); }
  std::string_view counted(uint64_t width) { return bytes(number(width)); }

  std::string_view line() {
    const std::string_view text = bytes(rest_.find('\n'));
    bytes(1);
    return text;
  }

  void push(Value value) { stack_.push_back(value); }
  void push_sequence(std::vector<Value> items) { push(heap_->make(false, std::move(items))); }

  void require_values(size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) {
      throw IoError("the pickle is malformed: it takes more from its stack than is there");
    }
  }

  [[nodiscard]] Value top() const {
    require_values(1);
    return stack_.back();
  }

  Value take() { return take(1).front(); }

  std::vector<Value> take(size_t count) {
    require_values(count);
    std::vector<Value> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<Value> take_to_mark() {
    if (marks_.empty()) {
      throw IoError("the pickle is malformed: it ends a group that it did not start");
    }
    std::vector<Value> items = take(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  [[nodiscard]] Container& top_container(bool is_dict) const {
    const std::string_view wanted = is_dict ? "a dict" : "a list";
    Container& container = *as<Container*>(top(), wanted);
    if (container.is_dict != is_dict) {
      throw_misplaced(wanted);
    }
    return container;
  }

  void extend(const std::vector<Value>& more, bool is_dict) const {
    if (is_dict && more.size() % 2 != 0) {
      throw IoError("the pickle is malformed: a key has no value");
    }
    std::vector<Value>& items = top_container(is_dict).items;
    items.insert(items.end(), more.begin(), more.end());
  }

  void remember(uint64_t slot) {
    if (slot >= memo_.size()) {
      heap_->charge(slot - memo_.size());  // For the slots that it skips.
      memo_.resize(slot + 1);
    }
    memo_[slot] = top();
  }

  void recall(uint64_t slot) {
    if (slot >= memo_.size() || !memo_[slot]) {
      throw IoError("the pickle is malformed: it recalls value {}, which it never stored", slot);
    }
    push(*memo_[slot]);
  }

  void global_from_lines() {
    const std::string_view module = line();
    push(vocabulary_->global(module, line()));
  }

  void global_from_stack() {
    const auto name = as<std::string_view>(take(), "a name");
    push(vocabulary_->global(as<std::string_view>(take(), "a module's name"), name));
  }

  void call() {
    const std::span<const Value> arguments = as_sequence(take(), "a tuple of arguments");
    push(vocabulary_->call(take(), arguments));
  }

  /// A state dict has the attribute `_metadata`, with the versions of its modules.
  void drop_attributes() {
    take();
    (void)top_container(/*is_dict=*/true);
  }

  std::string_view rest_;
  Heap* heap_;
  Vocabulary* vocabulary_;
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  std::vector<std::optional<Value>> memo_;
};

}  // namespace

Container* Heap::make(bool is_dict, std::vector<Value> items) {
  return &containers_.emplace_back(Container{is_dict, std::move(items)});
}

void Heap::charge(size_t steps) {
  steps_ += static_cast<int64_t>(steps);
  if (steps_ > max_steps_) {
    throw IoError("the pickle takes more than {} steps, which is the limit for its size",
                  max_steps_);
  }
}

Value load(std::string_view bytes, Heap& heap, Vocabulary& vocabulary) {
  return Machine(bytes, heap, vocabulary).run();
}

void throw_misplaced(std::string_view wanted) {
  throw IoError("the pickle is malformed: it has something else in the place of {}", wanted);
}

std::span<const Value> as_sequence(const Value& value, std::string_view wanted) {
  const Container& container = *as<Container*>(value, wanted);
  if (container.is_dict) {
    throw_misplaced(wanted);
  }
  return container.items;
}

}  // namespace strata::detail::pickle
