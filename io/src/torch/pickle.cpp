#include "torch/pickle.h"

#include <strata/core/error.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "torch/opcode.h"
#include "torch/pickle_input.h"

namespace strata::detail::pickle {
namespace {

/// From two's complement of any length.
Value long_integer(std::string_view bytes) {
  if (bytes.size() > 8) {
    return LongInteger{bytes};
  }
  const size_t unused_bits = 64 - (8 * std::max<size_t>(bytes.size(), 1));
  return static_cast<int64_t>(little_endian(bytes) << unused_bits) >> unused_bits;
}

/// Python 2 wrote integers of more than 32 bits as text.
int64_t decimal_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw_misplaced("an integer");
  }
  return value;
}

class Machine {
 public:
  Machine(PickleInput& input, Heap& heap, Vocabulary& vocabulary)
      : input_(&input), heap_(&heap), vocabulary_(&vocabulary) {}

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
    if (!marks_.empty() || stack_.size() != 1) {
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

      case none: push(None()); break;
      case newtrue: push(true); break;
      case newfalse: push(false); break;
      case binint1: push(static_cast<int64_t>(number(1))); break;
      case binint2: push(static_cast<int64_t>(number(2))); break;
      case binint: push(long_integer(input_->bytes(4))); break;
      case decimal_int: push(decimal_integer(input_->line())); break;
      case long1: push(long_integer(counted(1))); break;
      case long4: push(long_integer(counted(4))); break;
      case binfloat: push(std::bit_cast<double>(__builtin_bswap64(number(8)))); break;
      case short_binunicode:
      case short_binstring: push(counted(1)); break;
      case binunicode:
      case binstring: push(counted(4)); break;
      case binunicode8: push(counted(8)); break;
      case short_binbytes: push(Bytes{counted(1)}); break;
      case binbytes: push(Bytes{counted(4)}); break;
      case binbytes8:
      case bytearray8: push(Bytes{counted(8)}); break;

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
      case reduce: call(take(2), /*is_new=*/false); break;
      case newobj: call(take(2), /*is_new=*/true); break;
      case newobj_ex: call_with_keywords(); break;
      case obj: call_old_class(); break;
      case binpersid: push(vocabulary_->persistent(as_sequence(take(), "a storage's id"))); break;
      case build: set_state(); break;
      default:
        throw IoError("the pickle has the opcode {:#04x}, which plain data does not use",
                      static_cast<int>(opcode));
    }
  }

  uint64_t number(uint64_t width) { return input_->number(width); }
  std::string_view counted(uint64_t width) { return input_->counted(width); }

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

  void extend(const std::vector<Value>& more, bool is_dict) const {
    if (is_dict && more.size() % 2 != 0) {
      throw IoError("the pickle is malformed: a key has no value");
    }
    const std::string_view wanted = is_dict ? "a dict" : "a list";
    Container& container = *as<Container*>(top(), wanted);
    // Only its first items tell whether a class derives from dict or from list.
    if (container.instance != nullptr && container.items.empty()) {
      container.is_dict = is_dict;
    }
    if (container.is_dict != is_dict) {
      throw_misplaced(wanted);
    }
    container.items.insert(container.items.end(), more.begin(), more.end());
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

  void push_global(std::string_view module, std::string_view name) {
    if (name.empty() || module.size() + name.size() > limits::name_bytes) {
      throw_misplaced("the name of a class");
    }
    heap_->charge((module.size() + name.size()) / 32);
    const bool is_builtin = module == "builtins" || module == "__builtin__";
    push(Global{is_builtin ? name : heap_->keep(fmt::format("{}.{}", module, name))});
  }

  void global_from_lines() {
    const std::string_view module = input_->line();
    push_global(module, input_->line());
  }

  void global_from_stack() {
    const auto name = as<std::string_view>(take(), "a name");
    push_global(as<std::string_view>(take(), "a module's name"), name);
  }

  // (callee, arguments)
  void call(std::vector<Value> parts, bool is_new) {
    const std::span<const Value> arguments = as_sequence(parts[1], "a tuple of arguments");
    const auto* const callee = std::get_if<Global>(parts.data());
    if (callee == nullptr) {
      push_object("object", std::move(parts));
    } else if (const std::optional<Value> known = vocabulary_->call(callee->name, arguments)) {
      push(*known);
    } else {
      push(heap_->make(
          Instance{.type = callee->name, .is_from_new = is_new, .arguments = parts[1]}));
    }
  }

  // (class, arguments, keywords)
  void call_with_keywords() {
    std::vector<Value> parts = take(3);
    const auto* const callee = std::get_if<Global>(parts.data());
    const std::string_view type = callee != nullptr ? callee->name : "object";
    push_object(type, std::move(parts));
  }

  // A class of Python 2 that has no base, and then its arguments.
  void call_old_class() {
    std::vector<Value> parts = take_to_mark();
    require_count(parts, 1, SIZE_MAX, "an object");
    const std::string_view type = as<Global>(parts[0], "a class").name;
    parts.erase(parts.begin());
    push_object(type, std::move(parts));
  }

  void push_object(std::string_view type, std::vector<Value> arguments) {
    push(
        heap_->make(Instance{.type = type, .arguments = heap_->make(false, std::move(arguments))}));
  }

  void set_state() {
    const Value state = take();
    Container& object = *as<Container*>(top(), "an object");
    heap_->instance_of(object).state = state;
    vocabulary_->build(object);
  }

  PickleInput* input_;
  Heap* heap_;
  Vocabulary* vocabulary_;
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  std::vector<std::optional<Value>> memo_;
};

}  // namespace

Value load(std::string_view bytes, Heap& heap, Vocabulary& vocabulary) {
  PickleInput input(bytes);
  const Value value = Machine(input, heap, vocabulary).run();
  if (input.position() != std::ssize(bytes)) {
    throw IoError("the pickle is malformed: it stops before its end");
  }
  return value;
}

Value load(const InputFile& file, int64_t& offset, Heap& heap, Vocabulary& vocabulary) {
  PickleInput input(file, offset, heap);
  const Value value = Machine(input, heap, vocabulary).run();
  offset = input.position();
  return value;
}

}  // namespace strata::detail::pickle
