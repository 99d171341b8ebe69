#include <strata/core/detail/mutex.h>
#include <strata/core/error.h>
#include <strata/core/key.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <mutex>
#include <utility>

namespace strata {
namespace {

struct KeyNames {
  KeyNames() {
    for (const auto& [key, name] :
         std::initializer_list<std::pair<Key, const char*>>{{Key::cpu, "CPU"},
                                                            {Key::fake, "Fake"},
                                                            {Key::schema_check, "SchemaCheck"},
                                                            {Key::proxy, "Proxy"},
                                                            {Key::user, "User"},
                                                            {Key::autograd, "Autograd"},
                                                            {Key::functionalize, "Functionalize"},
                                                            {Key::jvp, "Jvp"},
                                                            {Key::grad, "Grad"},
                                                            {Key::vmap, "Vmap"},
                                                            {Key::composite, "Composite"},
                                                            {Key::pre_autograd, "PreAutograd"},
                                                            {Key::autocast, "Autocast"}}) {
      (*this)[key] = name;
    }
  }

  std::string& operator[](Key key) { return names.at(static_cast<size_t>(key)); }

  std::optional<Key> find(std::string_view name) {
    const auto* const found = std::ranges::find(names, name);
    if (name.empty() || found == names.end()) {
      return std::nullopt;
    }
    return static_cast<Key>(found - names.begin());
  }

  detail::Mutex mutex;
  std::array<std::string, key_count> names;
};

KeyNames& key_names() {
  static KeyNames& names = *new KeyNames;  // Never destroyed: static objects may print keys.
  return names;
}

KeySet between(Key low, Key high) { return KeySet::below(high) - KeySet::below(low) - low; }

KeySet slots_of(KeyPlace place) {
  switch (place) {
    case KeyPlace::backend: return between(Key::cpu, Key::fake);
    case KeyPlace::below_autograd: return between(Key::user, Key::autograd);
    case KeyPlace::above_autograd: break;
  }
  return between(Key::composite, Key::pre_autograd);
}

}  // namespace

Key claim_key(std::string_view name, KeyPlace place) {
  const auto is_word_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || name == "cpu" || !std::ranges::all_of(name, is_word_part)) {
    throw ValueError("claim_key: '{}' cannot name a key; use letters, digits and underscores",
                     name);
  }
  KeyNames& names = key_names();
  const std::scoped_lock lock(names.mutex);
  const KeySet slots = slots_of(place);
  if (const auto claimed = names.find(name)) {
    if (!slots.has(*claimed)) {
      throw ValueError("claim_key: the key '{}' already stands in another place", name);
    }
    return *claimed;
  }
  std::optional<Key> lowest_free;
  for (const Key slot : slots) {
    if (names[slot].empty()) {
      lowest_free = slot;
    }
  }
  if (!lowest_free) {
    throw ValueError("claim_key: no slot is left in that place for '{}'", name);
  }
  names[*lowest_free] = name;
  return *lowest_free;
}

std::optional<Key> find_key(std::string_view name) {
  const std::scoped_lock lock(key_names().mutex);
  return key_names().find(name);
}

std::string to_string(Key key) {
  const std::scoped_lock lock(key_names().mutex);
  const std::string& name = key_names()[key];
  return name.empty() ? fmt::format("<unclaimed {}>", static_cast<int>(key)) : name;
}

std::string to_string(KeySet keys) {
  std::string text;
  for (const Key key : keys) {
    text += (text.empty() ? "" : ", ") + to_string(key);
  }
  return text;
}

}  // namespace strata
