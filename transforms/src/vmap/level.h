#pragma once

#include <strata/modes/vmap.h>
#include <strata/transforms/detail/level.h>

#include <vector>

#include "vmap/example_overlap.h"

namespace strata {

/// The draws that all examples share, kept so that each later chunk can have the same.
struct SharedDraws {
  std::vector<Values> kept;
  size_t next = 0;
};

/// One call of a vmapped function. A batched tensor is a wrapper with one example's geometry,
/// around a tensor that holds them all.
class VmapLevel final : public detail::Level {
 public:
  VmapLevel(SymInt batch_size, Randomness randomness, SharedDraws* draws = nullptr)
      : Level(Key::vmap), batch_size_(batch_size), randomness_(randomness), draws_(draws) {}

  Values handle(const Op& op, Arguments args) override;

  /// The same for a pure call whose operator brings its own `rule`.
  Values handle(const Op& op, Arguments args, const BatchRule& rule, bool is_random);

  [[nodiscard]] detail::Batched run(const detail::FlatFunction& f, const detail::Batched& inputs);

  [[nodiscard]] BatchDim dim_of(const Tensor& tensor) const;

 private:
  struct BatchedState;

  [[nodiscard]] Tensor wrap(Tensor value, BatchDim dim, Arguments relatives) const;
  [[nodiscard]] Tensor batch_first(const Tensor& tensor);

  void note_uses(const Op& op, Arguments args);
  Values call_pure(const Op& op, Arguments args);
  Values apply(const BatchRule& rule, const Op& op, Arguments args,
               std::span<const ResultSpec> example_results);
  Values call_batched(const Op& op, Arguments args);
  Values call_writing(const Op& op, Arguments args);
  Values write_pure_form(const Op& op, Arguments args, const Op& functional);
  void write(const Tensor& destination, const Tensor& value);
  Values share_draw(const Op& op, Arguments args);
  [[nodiscard]] Values wrap_results(const BatchCall& call, Arguments args,
                                    BatchResult batched) const;

  SymInt batch_size_;
  Randomness randomness_;
  SharedDraws* draws_;
  ExampleOverlap overlap_;
};

/// What stands in for a missing rule: a call for each example, or for a view its geometry.
[[nodiscard]] BatchResult batch_without_rule(const BatchCall& call);

}  // namespace strata
