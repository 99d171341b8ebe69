#pragma once

#include <strata/core/shape_env.h>
#include <strata/higher_order/body.h>
#include <strata/higher_order/detail/branches.h>

#include <string>
#include <vector>

namespace strata::detail {

/// The numbers that the branches of one call return. An operator gives tensors alone, so each
/// travels in one of rank 0, after the result's own.
class ReturnedNumbers {
 public:
  explicit ReturnedNumbers(const Branches& branches) : branches_(branches) {}

  /// Those of the latest result. Throws TypeError if it has a leaf of any other kind.
  [[nodiscard]] std::vector<OtherLeaf> latest() const;

  /// `results` with a tensor for each of those. Throws BodyError if an earlier branch gave a number
  /// of another kind.
  [[nodiscard]] Tensors packed(Tensors results);

  /// Reads the numbers back from the results of the operator. Unless it `reads_all`, one that
  /// all the branches agree on is not read.
  [[nodiscard]] BranchResult unpacked(Tensors results, bool reads_all) const;

 private:
  /// What the branches so far have returned in one place.
  struct Place {
    OtherLeaf first;
    SymRange range;
    bool varies = false;
  };

  [[nodiscard]] std::string name_of(size_t leaf) const;
  [[nodiscard]] Scalar read(size_t leaf, const Tensor& tensor) const;

  const Branches& branches_;
  std::vector<Place> places_;
};

}  // namespace strata::detail
