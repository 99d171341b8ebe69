#include "torch/flatten.h"

#include <strata/io/detail/file_errors.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <set>

#include "readers.h"
#include "torch/key_text.h"

namespace strata::detail::pickle {
namespace {

/// For a value that is no container. Empty if it loads.
std::string_view left_out_type(const Value& value) {
  if (const auto* const global = std::get_if<Global>(&value)) {
    return global->name;
  }
  const bool is_bytes =
      std::holds_alternative<Bytes>(value) || std::holds_alternative<Latin1>(value);
  return is_bytes                                          ? "bytes"
         : std::holds_alternative<None>(value)             ? "None"
         : std::holds_alternative<std::string_view>(value) ? "str"
         : std::holds_alternative<LongInteger>(value)      ? "int beyond int64"
                                                           : "";
}

/// A named tuple's are its fields, which are all that the pickle says of it.
const Container* tuple_fields(const Container& container) {
  const Instance* const object = container.instance;
  if (object == nullptr || !object->is_from_new || !container.items.empty() ||
      !std::holds_alternative<None>(object->state)) {
    return nullptr;
  }
  const Container* const fields = container_in(object->arguments);
  return fields != nullptr && !fields->items.empty() ? fields : nullptr;
}

/// Python finds a module's members as attributes, though they lie in these dicts.
bool is_table_of_members(const Value& attribute) {
  const auto* const name = std::get_if<std::string_view>(&attribute);
  return name != nullptr && (*name == "_parameters" || *name == "_buffers" || *name == "_modules");
}

/// Visits each value once for each path that leads to it. Without a visitor it only checks.
class Unfolding {
 public:
  Unfolding(int64_t max_values, const FlatVisitor* visitor)
      : max_values_(max_values), visitor_(visitor) {}

  /// How much of a value is wanted.
  enum class Part : uint8_t { all, tensors, attributes };

  void walk(const Value& value, Part part) {
    ++values_;
    check_limits();
    if (part != Part::all && !holds_tensors(value)) {
      return;
    }
    if (const Container* const container = container_in(value)) {
      enter(*container, part);
    } else if (const std::string_view type = left_out_type(value); !type.empty()) {
      leave_out(type);
    } else {
      load(value);
    }
  }

  /// Throws for a tensor that was only passed to some function. That function is not run, and so
  /// the tensor has no place.
  void check_arguments() const {
    std::set<const Container*> seen;
    for (const auto& [name, object] : called_with_tensors_) {
      std::vector<const Container*> open;
      const auto visit = [&, &name = name, type = object->type](const Value& value) {
        const auto* const tensor = std::get_if<Object>(&value);
        if (tensor != nullptr && !named_.contains(*tensor)) {
          throw IoError(
              "{} is made by calling {} with a tensor, but nothing in a file is run, so that "
              "tensor "
              "would be lost; save it in a dict, a list or an attribute",
              name.empty() ? "its value" : in_quotes(name), in_quotes(type));
        }
        const Container* const inner = container_in(value);
        if (inner != nullptr && inner->holds_tensors && seen.insert(inner).second) {
          open.push_back(inner);
        }
      };
      for (visit(object->arguments); !open.empty();) {
        const Container& next = *open.back();
        open.pop_back();
        for_each_member(next, visit);
      }
    }
  }

 private:
  void enter(const Container& container, Part part) {
    const bool is_open = std::ranges::find(open_, &container) != open_.end();
    if (is_open && part != Part::all) {
      return;  // An object refers to its parent, whose tensors get their names anyway.
    }
    if (is_open || open_.size() == limits::pickle_nesting) {
      throw IoError("its containers hold themselves, or nest deeper than the limit of {}",
                    limits::pickle_nesting);
    }
    open_.push_back(&container);
    const Instance* const object = container.instance;
    if (const Container* const fields = tuple_fields(container)) {
      sequence(fields->items, object->type, part);
    } else {
      if (object != nullptr) {
        instance(*object, part);
      }
      if (container.is_dict) {
        dict(container.items, part);
      } else {
        sequence(container.items, "list", part);
      }
    }
    open_.pop_back();
  }

  void instance(const Instance& object, Part part) {
    if (!object.is_known && part == Part::all) {
      leave_out(object.type);
    }
    if (object.wrapped) {
      walk(*object.wrapped, part);
    }
    if (visitor_ == nullptr && holds_tensors(object.arguments)) {
      count_leaf(0);
      called_with_tensors_.emplace_back(name(), &object);
    }
    // A class with slots has a pair: its dict or None, and its slots.
    const Container* const pair = container_in(object.state);
    const auto is_dict_or_none = [](const Value& half) {
      return container_in(half) != nullptr ? container_in(half)->is_dict
                                           : std::holds_alternative<None>(half);
    };
    if (pair != nullptr && !pair->is_dict && pair->items.size() == 2 && pair->instance == nullptr &&
        std::ranges::all_of(pair->items, is_dict_or_none)) {
      walk(pair->items[0], Part::attributes);
      walk(pair->items[1], Part::attributes);
    } else {
      walk(object.state, Part::attributes);
    }
  }

  void sequence(std::span<const Value> items, std::string_view type, Part part) {
    const auto first_other = std::ranges::find_if_not(
        items, [](const Value& item) { return std::holds_alternative<std::string_view>(item); });
    values_ += first_other - items.begin();
    if (part == Part::all && !items.empty() && first_other == items.end()) {
      leave_out(type == "list" ? "list of str" : type);  // A vocabulary is listed once.
      return;
    }
    for (size_t i = 0; i < items.size(); ++i) {
      const size_t start = path_.size();
      append(std::to_string(i));
      member(start, items[i], part);
    }
  }

  void dict(std::span<const Value> items, Part part) {
    std::optional<std::set<std::string>> taken;
    for (size_t i = 0; i < items.size(); i += 2) {
      const Value& key = items[i];
      if (part == Part::attributes && is_table_of_members(key)) {
        walk(items[i + 1], Part::tensors);
        continue;
      }
      const size_t start = path_.size();
      if (holds_tensors(key)) {
        append(fmt::format("#{}:key", i / 2));
        member(start, key, Part::tensors);
      }
      bool is_spelt = spell_key(key, [&](std::string_view piece) { append(piece); });
      if (is_spelt && !std::holds_alternative<std::string_view>(key)) {  // As 1 beside "1".
        if (!taken) {
          taken = string_keys(items);
        }
        is_spelt = taken->insert(path_.substr(start)).second;
      }
      if (!is_spelt) {
        path_.resize(start);
        append(fmt::format("#{}", i / 2));
      }
      member(start, items[i + 1], part);
    }
  }

  std::set<std::string> string_keys(std::span<const Value> items) {
    std::set<std::string> keys;
    for (size_t i = 0; i < items.size(); i += 2) {
      if (const auto* const text = std::get_if<std::string_view>(&items[i])) {
        count_name(*text);
        keys.emplace(*text);
      }
    }
    return keys;
  }

  /// For a value whose key is in the path from `start` on. Takes that key off again.
  void member(size_t start, const Value& value, Part part) {
    path_ += '.';
    walk(value, part == Part::all ? Part::all : Part::tensors);
    path_.resize(start);
  }

  void count_name(std::string_view piece) {
    name_bytes_ += 1 + std::ssize(piece);
    check_limits();
  }

  void append(std::string_view piece) {
    count_name(piece);
    path_ += piece;
  }

  [[nodiscard]] std::string name() const { return path_.substr(0, path_.size() - 1); }

  void load(const Value& leaf) {
    count_leaf(0);
    if (visitor_ != nullptr) {
      visitor_->load(path_.empty() ? sole_tensor_name : name(), leaf);
    } else if (const auto* const tensor = std::get_if<Object>(&leaf)) {
      named_.insert(*tensor);
    }
  }

  void leave_out(std::string_view type) {
    count_leaf(std::ssize(type));
    if (visitor_ != nullptr) {
      visitor_->leave_out(name(), type);
    }
  }

  void count_leaf(int64_t more_bytes) {
    ++leaves_;
    name_bytes_ += std::ssize(path_) + more_bytes;
    check_limits();
  }

  void check_limits() const {
    const int64_t max_leaves = std::min(max_values_, limits::pickle_leaves);
    const int64_t max_name_bytes = max_values_ * limits::pickle_name_bytes_per_step;
    if (values_ > max_values_ || leaves_ > max_leaves || name_bytes_ > max_name_bytes) {
      throw IoError(
          "its containers unfold beyond the limits of {} values, {} names, or {} bytes of names",
          max_values_, max_leaves, max_name_bytes);
    }
  }

  int64_t max_values_;
  const FlatVisitor* visitor_;
  /// Each key with a dot after it.
  std::string path_;
  std::vector<const Container*> open_;
  std::set<Object> named_;
  std::vector<std::pair<std::string, const Instance*>> called_with_tensors_;
  int64_t values_ = 0;
  int64_t leaves_ = 0;
  int64_t name_bytes_ = 0;
};

}  // namespace

void flatten(const Value& root, Heap& heap, const FlatVisitor& visitor) {
  heap.find_tensors();
  Unfolding check(heap.max_steps(), nullptr);
  check.walk(root, Unfolding::Part::all);
  check.check_arguments();
  Unfolding(heap.max_steps(), &visitor).walk(root, Unfolding::Part::all);
}

}  // namespace strata::detail::pickle
