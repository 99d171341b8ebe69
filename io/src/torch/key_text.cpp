#include "torch/key_text.h"

#include <strata/dispatch/key_scope.h>
#include <strata/io/detail/byte_source.h>
#include <strata/io/detail/limits.h>

namespace strata::detail::pickle {
namespace {

Value number_in(const Tensor& scalar) {
  const CleanStateScope unseen;
  const Scalar number = scalar.item();
  if (number.is_complex()) {
    const auto parts = number.to<std::complex<double>>();
    return ComplexNumber{parts.real(), parts.imag()};
  }
  return number.is_bool()      ? Value(number.to<bool>())
         : number.is_integer() ? Value(number.to<int64_t>())
                               : Value(number.to<double>());
}

class KeySpeller {
 public:
  explicit KeySpeller(const std::function<void(std::string_view)>& write) : write_(&write) {}

  bool operator()(None) const { return put("None"); }
  bool operator()(bool truth) const { return put(truth ? "True" : "False"); }
  bool operator()(int64_t number) const { return put(std::to_string(number)); }
  bool operator()(double number) const { return put(fmt::format("{}", number)); }
  bool operator()(ComplexNumber z) const { return put(fmt::format("({}{:+}j)", z.real, z.imag)); }
  bool operator()(Bytes key) const { return (*this)(key.bytes); }
  bool operator()(Latin1 key) const { return (*this)(key.text); }
  bool operator()(Global key) const { return put(key.name); }
  bool operator()(Object) const { return false; }

  bool operator()(NumpyValue key) const {
    return key.is_scalar && std::visit(*this, number_in(*key.tensor));
  }

  bool operator()(LongInteger key) const {
    if (key.bytes.size() > sizeof(__int128_t)) {
      return false;
    }
    const size_t unused_bits = 8 * (sizeof(__int128_t) - key.bytes.size());
    const __uint128_t bits = (__uint128_t{little_endian(key.bytes.substr(8))} << 64) |
                             little_endian(key.bytes.substr(0, 8));
    return put(fmt::format("{}", static_cast<__int128_t>(bits << unused_bits) >> unused_bits));
  }

  bool operator()(std::string_view text) const {
    if (depth_ == 0) {
      return put(text);
    }
    std::string quoted = "'";
    for (const char c : text) {
      quoted += c == '\'' || c == '\\' ? std::string{'\\', c} : std::string{c};
    }
    return put(quoted + "'");
  }

  bool operator()(const Container* key) const {
    if (key->is_dict || key->holds_tensors || depth_ == limits::pickle_nesting) {
      return false;
    }
    const Instance* const object = key->instance;
    if (object == nullptr) {
      return tuple(key->items, key->items.size() == 1 ? ",)" : ")");
    }
    // Only an object that its arguments make whole, such as an enum or a path, is told by them.
    const Container* const arguments = container_in(object->arguments);
    return arguments != nullptr && !arguments->items.empty() && key->items.empty() &&
           std::holds_alternative<None>(object->state) &&
           put(object->type.substr(object->type.rfind('.') + 1)) && tuple(arguments->items, ")");
  }

 private:
  [[nodiscard]] bool put(std::string_view text) const {
    (*write_)(text);
    return true;
  }

  [[nodiscard]] bool tuple(std::span<const Value> items, std::string_view close) const {
    KeySpeller inner = *this;
    ++inner.depth_;
    bool is_spelt = put("(");
    for (size_t i = 0; is_spelt && i < items.size(); ++i) {
      is_spelt = put(i == 0 ? "" : ", ") && std::visit(inner, items[i]);
    }
    return is_spelt && put(close);
  }

  const std::function<void(std::string_view)>* write_;
  size_t depth_ = 0;
};

}  // namespace

bool spell_key(const Value& key, const std::function<void(std::string_view)>& write) {
  return std::visit(KeySpeller(write), key);
}

}  // namespace strata::detail::pickle
