#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "json.h"

namespace strata::pt2 {

/// A number that a guard names.
struct GuardSource {
  enum class Part : uint8_t { whole, size, stride, offset };

  [[nodiscard]] bool is_about_layout() const { return part >= Part::stride; }

  /// The position among the user's inputs.
  size_t input = 0;
  Part part = Part::whole;
  size_t dim = 0;
  /// The file only implies it, so the guard must bear it out on the example.
  bool is_inferred = false;
};

/// Finds what the Python source in a guard refers to. PyTorch spells it from the parameters of
/// `forward`, which the file keeps only in part:
///
///     L['x'].size()[0]         L['cache']['key_cache'][1].size()[2]    L['pair'].left.stride()[0]
///     L['flat_args'][3]        L['args'][1] and L['kwargs']['mask'], for `*args` and `**kwargs`
class GuardSources {
 public:
  /// `module` is the file's graph module.
  explicit GuardSources(const Json& module);

  /// The graph's name for each of the user's inputs. Empty for a constant.
  [[nodiscard]] const std::vector<std::string>& input_names() const { return input_names_; }

  /// Nothing if the file does not tell.
  [[nodiscard]] std::optional<GuardSource> find(std::string_view source);

 private:
  /// A subscript or an attribute.
  struct Key {
    /// As the context of a container would have it.
    std::string json;
    std::optional<size_t> index;
    /// What it adds to the name of an input.
    std::string word;
  };
  using Path = std::span<const Key>;

  /// An input, or a container of some.
  struct Item {
    bool is_leaf = false;
    /// Of a type that somebody registered, whose context may mean anything.
    bool is_custom = false;
    bool is_mapping = false;
    size_t first_input = 0;
    size_t end_input = 0;
    std::vector<Item> items = {};
    std::map<std::string, size_t> positions = {};
  };

  [[nodiscard]] static std::optional<std::vector<Key>> keys_of(std::string_view path);
  [[nodiscard]] Item read_item(const Json& spec, size_t first_input) const;
  [[nodiscard]] std::optional<size_t> input_at(Path path) const;
  [[nodiscard]] std::optional<size_t> input_in(const Item& item, Path path,
                                               const std::string& name) const;
  [[nodiscard]] std::optional<GuardSource> size_of_base(size_t input, size_t dim);

  const Json& module_;
  std::vector<std::string> input_names_;
  std::map<std::string, size_t> inputs_by_name_;
  /// The positional arguments, and the keyword ones.
  Item arguments_;
  /// The position of each positional argument.
  std::map<std::string, size_t> parameters_;
  /// The dimension of its base that stands for a part of an input. Only one can.
  std::map<std::pair<size_t, GuardSource::Part>, size_t> base_dims_;
};

}  // namespace strata::pt2
