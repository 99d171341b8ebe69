#pragma once

#include <strata/graph/node.h>

#include <functional>
#include <memory>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

namespace detail {
struct CallEdge;
}

/// The arguments or the results of one call of a module, as operands of the graph that holds that
/// call's nodes. They follow the graph's edits as the operands of a node do, and no pass removes a
/// node that they name. Copies share one list.
class CallOperands {
 public:
  enum class Side : uint8_t { arguments, results };

  CallOperands() = default;
  CallOperands(std::vector<Operand> operands, ModuleFrame call, Side side);

  /// A list for the same call with each port replaced by `f(port)`, which may be another graph's.
  [[nodiscard]] CallOperands map(const std::function<Port(const Port&)>& f) const;

  [[nodiscard]] const std::vector<Operand>& operands() const;
  // NOLINTNEXTLINE(google-explicit-constructor): it reads as the plain list.
  operator const std::vector<Operand>&() const { return operands(); }

  [[nodiscard]] auto begin() const { return operands().begin(); }
  [[nodiscard]] auto end() const { return operands().end(); }
  [[nodiscard]] size_t size() const { return operands().size(); }
  [[nodiscard]] bool empty() const { return operands().empty(); }
  [[nodiscard]] const Operand& operator[](size_t index) const { return operands()[index]; }

 private:
  std::shared_ptr<detail::CallEdge> edge_;
};

}  // namespace strata

#pragma GCC visibility pop
