#include "registry.h"

#include <strata/dispatch/library.h>

#include <algorithm>
#include <array>

#include "composite.h"
#include "reclaim.h"

namespace strata::detail {
namespace {

using Slot = Entry::Slot;

/// Holds the registry's lock, and frees the tables replaced under it once it is released.
class Edit {
 public:
  explicit Edit(Mutex& mutex) : lock_(mutex) {}
  Edit(const Edit&) = delete;
  Edit& operator=(const Edit&) = delete;
  ~Edit() {
    lock_.unlock();
    reclaim_tables();
  }

 private:
  std::unique_lock<Mutex> lock_;
};

const Entry* latest(const std::list<Entry>& entries, Slot slot, Key key = Key::cpu) {
  const auto found = std::ranges::find_if(
      entries.rbegin(), entries.rend(),
      [&](const Entry& entry) { return entry.slot == slot && entry.key == key; });
  return found == entries.rend() ? nullptr : &*found;
}

/// The slots that hold one thing for the whole operator.
constexpr std::array named_slots = {std::pair{Slot::definition, "definition"},
                                    std::pair{Slot::shape, "shape"},
                                    std::pair{Slot::vjp, "vjp"},
                                    std::pair{Slot::jvp, "jvp"},
                                    std::pair{Slot::batch, "batch"},
                                    std::pair{Slot::flops, "flops"},
                                    std::pair{Slot::functional, "functional"}};

/// What `entry` would override. Nothing for a tag or the like, which only adds a fact.
std::optional<std::string> overridable_name(const Entry& entry) {
  if (entry.slot == Slot::kernel) {
    return fmt::format("kernel for {}", entry.key);
  }
  if (entry.slot == Slot::default_kernel) {
    return "default kernel";
  }
  for (const auto& [slot, subject] : named_slots) {
    if (slot == entry.slot) {
      return fmt::format("{} {}", subject, slot == Slot::functional ? "form" : "rule");
    }
  }
  return std::nullopt;
}

const Kernel& kernel_of(const Entry& entry) {
  return *static_cast<const Kernel*>(entry.payload.get());
}

const Entry* decomposition_in(const std::list<Entry>& entries) {
  const Entry* const entry = latest(entries, Slot::kernel, Key::composite);
  return entry != nullptr && !kernel_of(*entry).falls_through ? entry : nullptr;
}

/// Moves the entries of `owner` to `removed`, and says whether there were any.
bool extract(std::list<Entry>& entries, const void* owner, std::list<Entry>& removed) {
  const size_t before = removed.size();
  for (auto next = entries.begin(); next != entries.end();) {
    if (const auto entry = next++; entry->owner == owner) {
      removed.splice(removed.end(), entries, entry);
    }
  }
  return removed.size() != before;
}

uint32_t accepted_kinds(const Type& type) {
  uint32_t kinds = 0;
  for (int kind = 0; kind <= static_cast<int>(Value::Kind::sym_int_lists); ++kind) {
    kinds |= uint32_t{type.accepts(static_cast<Value::Kind>(kind))} << kind;
  }
  return kinds;
}

void place_decomposition(Table& table) {
  table.implied = Key::composite;
  table.decomposition = table.kernel(Key::composite);
  const bool has_rival = !(table.own & KeySet::below(Key::composite)).empty() ||
                         table.vjp != nullptr || table.jvp != nullptr || table.batch != nullptr;
  if (has_rival) {
    table.kernels[static_cast<size_t>(Key::composite)] = &composite_chooser();
  }
}

}  // namespace

Registry& Registry::instance() {
  static Registry& registry = *new Registry;  // Never destroyed: static libraries outlive it.
  // The built-ins come back here to register, and must not wait for themselves.
  thread_local bool is_registering = false;
  if (!is_registering) {
    [[maybe_unused]] static const bool registered = [] {
      Mutex unfinished;  // A child that was forked meanwhile would wait here for ever.
      const std::scoped_lock lock(unfinished);
      is_registering = true;
      try {
        register_builtins();
      } catch (...) {
        is_registering = false;  // The next use tries again.
        throw;
      }
      is_registering = false;
      return true;
    }();
  }
  return registry;
}

void Registry::claim_namespace(const std::string& name, const void* owner, SourceLocation where) {
  const std::scoped_lock lock(mutex_);
  const auto [claim, is_new] =
      namespaces_.emplace(name, Entry{.slot = Slot::definition, .location = where, .owner = owner});
  if (!is_new) {
    throw DispatchError(
        "the namespace '{}' already has a Library, made at {}; add to it with "
        "Library::Kind::fragment",
        name, claim->second.location);
  }
}

Registry::Operator& Registry::record_for(Schema schema) {
  const std::string text = to_string(schema);
  if (!records_.contains(text)) {
    decltype(records_) fresh;  // So that a record that fails half made is not kept.
    Operator& op = fresh[text];
    uint64_t bit = 1;
    for (const Parameter& argument : schema.arguments) {
      const Type& type = argument.type;
      const bool may_be_undefined = type.is_list ? type.has_optional_elements : type.is_optional;
      op.required_tensors |= type.holds_tensors() && !may_be_undefined ? bit : 0;
      op.written |= argument.is_written() ? bit : 0;
      op.argument_kinds.push_back(accepted_kinds(type));
      bit <<= 1;
    }
    for (const Parameter& result : schema.results) {
      Type type = result.type;
      // As in ATen, a Tensor result may be undefined.
      type.is_optional = type.is_optional || (type.holds_tensors() && !type.is_list);
      op.result_kinds.push_back(accepted_kinds(type));
    }
    op.full_name = schema.full_name();
    op.schema = std::move(schema);
    rebuild(op);
    records_.merge(fresh);
  }
  return records_.at(text);
}

Op Registry::define(Schema schema, const void* owner, SourceLocation where) {
  const Edit edit(mutex_);
  if (const auto taken = defined_.find(schema.full_name()); taken != defined_.end()) {
    throw DispatchError("{} is already defined, at {}", taken->first,
                        latest(taken->second->entries, Slot::definition)->location);
  }
  Operator& op = record_for(std::move(schema));
  decltype(defined_) name{{op.full_name, &op}};
  append(op, {.slot = Slot::definition, .location = where, .owner = owner});
  defined_.merge(name);
  return Op(op);
}

void Registry::add(const Op& op, const Entry& entry, bool may_override) {
  const Edit edit(mutex_);
  const auto found = defined_.find(op.full_name());
  if (found == defined_.end() || found->second != &op.record()) {
    throw DispatchError("{} is no longer defined: its Library has been destroyed", op);
  }
  if (!may_override) {
    const Entry* const earlier = latest(found->second->entries, entry.slot, entry.key);
    if (const auto name = overridable_name(entry); name && earlier != nullptr) {
      throw DispatchError(
          "{} already has a {}, registered at {}, and without_override() forbids replacing it", op,
          *name, earlier->location);
    }
  }
  append(*found->second, entry);
}

void Registry::append(Operator& op, const Entry& entry) {
  op.entries.push_back(entry);
  try {
    rebuild(op);
  } catch (...) {
    op.entries.pop_back();
    throw;
  }
  refresh_stale();
}

void Registry::add_fallback(const Entry& entry) {
  const Edit edit(mutex_);
  const auto refresh_all = [this] {
    for (const auto& [name, op] : defined_) {
      mark_stale(*op);
    }
    refresh_stale();
  };
  fallbacks_.push_back(entry);
  refresh_all();
  if (first_stale_ != nullptr) {
    fallbacks_.pop_back();
    refresh_all();
    throw std::bad_alloc();
  }
}

void Registry::remove_all(const void* owner) noexcept {
  std::list<Entry> removed;  // Declared first, so users' kernels die outside the lock.
  const Edit edit(mutex_);
  std::erase_if(namespaces_, [&](const auto& claim) { return claim.second.owner == owner; });
  const bool affects_all = extract(fallbacks_, owner, removed);
  for (auto next = defined_.begin(); next != defined_.end();) {
    const auto position = next++;
    Operator& op = *position->second;
    if (!extract(op.entries, owner, removed) && !affects_all) {
      continue;
    }
    if (latest(op.entries, Slot::definition) == nullptr) {
      // What others added goes too, rather than reappear under a later definition.
      removed.splice(removed.end(), op.entries);
      defined_.erase(position);
    }
    mark_stale(op);
  }
  refresh_stale();
}

void Registry::mark_stale(Operator& op) noexcept {
  if (!std::exchange(op.is_stale, true)) {
    op.next_stale = std::exchange(first_stale_, &op);
  }
}

void Registry::refresh_stale() noexcept {
  try {
    for (; first_stale_ != nullptr; first_stale_ = first_stale_->next_stale) {
      rebuild(*first_stale_);
      first_stale_->is_stale = false;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next change tries again.
  }
}

const Entry* Registry::kernel_entry(const Operator& op, Key key) const {
  const Entry* entry = latest(op.entries, Slot::kernel, key);
  if (entry == nullptr && key < Key::fake) {
    entry = latest(op.entries, Slot::default_kernel);
  }
  if (entry == nullptr && key < Key::fake) {  // A backend's fallback is for primitives.
    entry = decomposition_in(op.entries);
  }
  return entry != nullptr ? entry : latest(fallbacks_, Slot::kernel, key);
}

void Registry::rebuild(Operator& op) const {
  auto table = std::make_unique<Table>();
  table->is_defined = !op.entries.empty();
  for (const Entry& entry : op.entries) {
    table->owners.push_back(entry.payload);
    switch (entry.slot) {
      case Slot::tag: table->tags |= uint32_t{1} << static_cast<int>(entry.tag); break;
      case Slot::non_differentiable_result:
        table->non_differentiable_results.push_back(entry.result);
        break;
      case Slot::shape:
        table->shape = static_cast<const ShapeRule*>(entry.payload.get());
        table->only_spec = table->shape->target<OnlySpecRule>();
        break;
      case Slot::vjp: table->vjp = static_cast<const VjpRule*>(entry.payload.get()); break;
      case Slot::jvp: table->jvp = static_cast<const JvpRule*>(entry.payload.get()); break;
      case Slot::batch: table->batch = static_cast<const BatchRule*>(entry.payload.get()); break;
      case Slot::flops: table->flops = static_cast<const FlopRule*>(entry.payload.get()); break;
      case Slot::functional:
        table->functional = entry.functional;
        table->functional_arguments = entry.functional_arguments;
        break;
      case Slot::kernel: table->own |= entry.key; break;
      case Slot::default_kernel: table->own |= Key::cpu; break;
      case Slot::definition: break;
    }
  }
  KeySet served = table->own;
  for (const Entry& fallback : fallbacks_) {
    served |= fallback.key;
  }
  if (table->own.has(Key::composite) || latest(op.entries, Slot::default_kernel) != nullptr) {
    served |= KeySet::below(Key::fake);
  }
  for (const Key key : table->is_defined ? served : KeySet()) {
    if (const Entry* const entry = kernel_entry(op, key)) {
      table->kernels[static_cast<size_t>(key)] = &kernel_of(*entry);
      if (table->owners.back() != entry->payload) {
        table->owners.push_back(entry->payload);
      }
      // Skipping a transform's key would skip the levels outside it too, so that kernel does run.
      if (kernel_of(*entry).falls_through && !transform_keys.has(key)) {
        table->active -= key;
      }
    }
  }
  if (decomposition_in(op.entries) != nullptr) {
    place_decomposition(*table);
  }
  // A composite's kernel may return a view as its decomposition does, without a word in the schema.
  const bool may_return_view =
      op.schema.returns_views() || (table->decomposition != nullptr && op.written == 0);
  if (may_return_view && !table->always_decomposes()) {
    // A view is recorded even where nothing requires grad yet: a later write may change that.
    table->implied |= Key::autograd;
    if (const Kernel* const tape = table->kernel(Key::autograd);
        tape != nullptr && op.written == 0 && table->decomposition == nullptr) {
      table->observe_view = tape->observe_view;
    }
  }
  if (const Kernel* const kernel = table->kernel(Key::cpu)) {
    table->cpu_signature = kernel->signature;
  }
  publish(op, std::move(table));
}

std::optional<Op> Registry::find(std::string_view full_name) {
  const std::scoped_lock lock(mutex_);
  const auto found = defined_.find(full_name);
  return found == defined_.end() ? std::nullopt : std::optional(Op(*found->second));
}

std::vector<Op> Registry::all(const void* owner) {
  const std::scoped_lock lock(mutex_);
  std::vector<Op> ops;
  for (const auto& [name, op] : defined_) {
    if (owner == nullptr || std::ranges::count(op->entries, owner, &Entry::owner) > 0) {
      ops.emplace_back(*op);
    }
  }
  return ops;
}

std::vector<Registration> Registry::describe(const Op& handle) {
  const std::scoped_lock lock(mutex_);
  const auto& op = static_cast<const Operator&>(handle.record());
  std::vector<Registration> lines;
  for (const auto& [slot, subject] : named_slots) {
    if (const Entry* const entry = latest(op.entries, slot)) {
      lines.push_back({subject, entry->functional != nullptr ? entry->functional->full_name : "",
                       std::nullopt, entry->location});
    }
  }
  for (const Key key : op.entries.empty() ? KeySet() : KeySet::all()) {
    const Entry* const entry = kernel_entry(op, key);
    if (entry == nullptr || !find_key(to_string(key)) ||
        (entry->key == Key::composite && key != Key::composite)) {
      continue;
    }
    const char* how = latest(op.entries, Slot::kernel, key) != nullptr ? "kernel" : "fallback";
    if (kernel_of(*entry).falls_through) {
      how = "fallthrough";
    } else if (entry->slot == Slot::default_kernel) {
      how = "default kernel";
    }
    lines.push_back({to_string(key), how, key, entry->location});
  }
  return lines;
}

}  // namespace strata::detail
