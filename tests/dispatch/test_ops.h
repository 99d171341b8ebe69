#pragma once

#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/library.h>
#include <strata/testing/matchers.h>

#include <string>
#include <vector>

// What the dispatcher's tests share. They use no built-in operator.
namespace strata::test {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

using Unary = Tensor(const Tensor&);
using Events = std::vector<std::string>;

inline Tensor number(float value) { return NestedList(value).to_tensor(); }
inline float value_of(const Tensor& x) { return *x.data<float>(); }
inline Tensor with_keys(const Tensor& x, KeySet keys) { return {x.spec(), x.storage(), keys}; }

inline auto adding(float amount) {
  return [amount](const Tensor& x) { return number(value_of(x) + amount); };
}

inline Key backend_key() { return claim_key("toy", KeyPlace::backend); }
inline Key low_key() { return claim_key("Low", KeyPlace::below_autograd); }
inline Key high_key() { return claim_key("High", KeyPlace::above_autograd); }

/// A boxed kernel that notes "label name" and passes the call on.
inline auto noting(Events& events, const std::string& label) {
  return [&events, label](const Op& op, Arguments args) {
    events.push_back(label + ' ' + std::string(op.schema().bare_name()));
    return op.call(args);
  };
}

/// A library with a primitive `inc`, and a composite `twice` that calls it twice.
class WithOps : public ::testing::Test {
 protected:
  Library lib{"test"};
  OpBuilder<TypedOp<Unary>> inc =
      lib.define<Unary>("inc(Tensor x) -> Tensor").kernel(Key::cpu, adding(1));
  OpBuilder<TypedOp<Unary>> twice =
      lib.define<Unary>("twice(Tensor x) -> Tensor").composite([this](const Tensor& x) {
        return inc(inc(x));
      });
  Tensor zero = number(0);
  Events events;
};

}  // namespace strata::test
