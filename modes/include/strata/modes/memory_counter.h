#pragma once

#include <strata/dispatch/mode.h>

#include <memory>

#pragma GCC visibility push(default)

namespace strata {

/// Follows the bytes of the storages that calls make while it is entered, and of those that they
/// grow. Views and in-place results add nothing, and neither does a kernel's scratch memory. It
/// works on fakes, where symbolic sizes give symbolic counts.
///
/// A storage leaves the count whenever it dies, on any thread. It may outlive the counter.
class MemoryCounter final : public Mode {
 public:
  MemoryCounter();

  Values handle(const Op& op, Arguments args) override;
  [[nodiscard]] bool is_thread_safe() const override { return true; }

  [[nodiscard]] SymInt live_bytes() const;
  [[nodiscard]] SymInt peak_bytes() const;

 private:
  class Ledger;

  std::shared_ptr<Ledger> ledger_;
};

}  // namespace strata

#pragma GCC visibility pop
