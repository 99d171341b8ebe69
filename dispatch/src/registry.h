#pragma once

#include <strata/core/detail/mutex.h>
#include <strata/dispatch/op.h>

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace strata::detail {

/// One thing that a library registered.
struct Entry {
  enum class Slot : uint8_t {
    definition,
    tag,
    non_differentiable_result,
    shape,
    vjp,
    jvp,
    batch,
    flops,
    functional,
    kernel,
    default_kernel
  };

  Slot slot;
  SourceLocation location;
  /// The kernel or the rule.
  std::shared_ptr<const void> payload = nullptr;
  Key key = Key::cpu;
  Tag tag = Tag::pointwise;
  size_t result = 0;
  const OpRecord* functional = nullptr;
  uint64_t functional_arguments = 0;
  const void* owner = nullptr;
};

/// Every operator's entries, oldest first, from which its table is worked out. All of it is behind
/// one lock, which calls never take.
class Registry {
 public:
  /// The registry, with the built-in operators in it.
  static Registry& instance();

  void claim_namespace(const std::string& name, const void* owner, SourceLocation where);
  Op define(Schema schema, const void* owner, SourceLocation where);
  void add(const Op& op, const Entry& entry, bool may_override);
  void add_fallback(const Entry& entry);
  void remove_all(const void* owner) noexcept;

  [[nodiscard]] std::optional<Op> find(std::string_view full_name);
  /// With an `owner`, only the operators in which it has an entry.
  [[nodiscard]] std::vector<Op> all(const void* owner = nullptr);
  [[nodiscard]] std::vector<Registration> describe(const Op& handle);

 private:
  struct Operator : OpRecord {
    std::list<Entry> entries;
    bool is_stale = false;
    Operator* next_stale = nullptr;
  };

  /// The entry that decides what runs at `key`, or null.
  [[nodiscard]] const Entry* kernel_entry(const Operator& op, Key key) const;
  [[nodiscard]] Operator& record_for(Schema schema);
  void rebuild(Operator& op) const;
  /// Adds `entry` and publishes the new table, or does neither.
  void append(Operator& op, const Entry& entry);

  // A Library's destructor cannot fail. So an operator whose new table there is no memory for keeps
  // its old one, and waits in a list.
  void mark_stale(Operator& op) noexcept;
  void refresh_stale() noexcept;

  Mutex mutex_;
  /// By schema text. A definition that comes and goes reuses its record, so records stay few.
  std::map<std::string, Operator> records_;
  /// By full name.
  std::map<std::string, Operator*, std::less<>> defined_;
  std::map<std::string, Entry> namespaces_;
  std::list<Entry> fallbacks_;
  Operator* first_stale_ = nullptr;
};

}  // namespace strata::detail
