#pragma once

#include <strata/dispatch/detail/flat_call.h>
#include <strata/higher_order/body.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// The checks on the trees of a call, whose errors name the leaf.
namespace strata::detail {

/// Calls the tensors of `tree` "xs[0]", "xs.weight" and so on, for the `root` "xs".
[[nodiscard]] OperandNames leaf_names(std::string_view root, TreeStructure tree);

/// The same for a tuple of arguments, of which the first have `roots` and the rest are in "args".
[[nodiscard]] OperandNames argument_names(std::initializer_list<std::string_view> roots,
                                          TreeStructure arguments);

/// `tree` with tensors in the place of its other leaves.
[[nodiscard]] TreeStructure with_all_leaves(TreeStructure tree);

/// Those of the leaves that are neither tensors nor null.
[[nodiscard]] std::vector<std::string> paths_of_constants(TreeStructure tree);

/// Throws TypeError for a leaf that is neither a tensor nor null.
void require_tensors(std::string_view root, const TreeStructure& tree);

/// The size that all of `xs` have along `dim`. Throws if there is none.
[[nodiscard]] SymInt common_length(std::span<const Tensor> xs, int64_t dim = 0,
                                   const OperandNames& names = {});

// Both throw BodyError unless `next` can take the place of `carry`.
void check_carry(std::string_view root, const TreeStructure& carry, const TreeStructure& next);
void check_carry(std::span<const Tensor> carry, std::span<const Tensor> next,
                 const OperandNames& names);

/// Holds the result of each call against that of the first.
class ResultCheck {
 public:
  enum class Between : uint8_t { iterations, branches };

  explicit ResultCheck(Between between) : between_(between) {}

  /// `f` with the check. Both must outlive it.
  [[nodiscard]] TensorFunction around(const TreeFunction& f);

 private:
  struct Leaf {
    DType dtype;
    Device device;
    int64_t rank;
    /// Unless it is symbolic.
    std::optional<Shape> shape;
    std::string text;
  };

  void check(const TreeStructure& structure, std::span<const Tensor> results);

  Between between_;
  std::optional<TreeStructure> structure_;
  std::vector<Leaf> leaves_;
};

}  // namespace strata::detail
