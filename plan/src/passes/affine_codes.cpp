#include "passes/affine_codes.h"

#include <algorithm>

#include "ir/geometry.h"

namespace strata::planning {
namespace {

/// Whether a byte less a zero point neither wraps nor loses bits in it.
bool holds_centred_codes(DType dtype) {
  return dtype == DType::int32 || dtype == DType::int64 || dtype == DType::float32 ||
         dtype == DType::float64;
}

class CodeFinder {
 public:
  /// The product sums along dimension `inner` of the operand.
  CodeFinder(const Program& program, const Uses& uses, const Nesting& nesting, const Step& product,
             size_t inner)
      : program_(program), uses_(uses), nesting_(nesting), product_(product), inner_(inner) {}

  [[nodiscard]] std::optional<AffineCodes> find(const View& view, int depth = 0) const {
    constexpr int most_steps = 12;
    if (view.spec.dtype == DType::int8 || view.spec.dtype == DType::uint8) {
      return AffineCodes{view};
    }
    const Step* const step = uses_.definition(view.buffer);
    if (step == nullptr || !step->is<Copy, Map>() || depth > most_steps ||
        !holds_centred_codes(view.spec.dtype) || step->writes[0].spec.dtype != view.spec.dtype ||
        !program_.is_own(step->writes[0]) || step->position > product_.position ||
        uses_.is_cut(step->position, product_.position) ||
        std::ranges::count(nesting_.blocks, uses_[view.buffer].home) == 0) {
      return std::nullopt;
    }
    const auto follow = [&](const View* read) {
      const std::optional<View> source =
          read != nullptr ? part_of(*read, *step, view) : std::nullopt;
      return source ? find(*source, depth + 1) : std::nullopt;
    };
    if (step->is<Copy>()) {
      const View& from = step->reads[0];
      const bool may_wrap = !is_floating(view.spec.dtype) && from.spec.dtype != view.spec.dtype &&
                            element_size(from.spec.dtype) > 1;
      return may_wrap ? std::nullopt : follow(&from);
    }
    const bool is_scaling = step->is_plain_map("mul") && is_floating(step->as<Map>()->working);
    if (!holds_centred_codes(step->as<Map>()->working) ||
        (!is_scaling && !step->is_plain_map("sub"))) {
      return std::nullopt;
    }
    for (size_t side = 0; side < (is_scaling ? 2U : 1U); ++side) {
      std::optional<AffineTerm> term = term_of(*step, 1 - side, view);
      std::optional<AffineCodes> found = term ? follow(step->tensor(side)) : std::nullopt;
      if (found && is_scaling) {
        found->scales.push_back(std::move(*term));
        return found;
      }
      if (found && !found->zero && found->scales.empty()) {
        found->zero = std::move(term);
        return found;
      }
    }
    return std::nullopt;
  }

 private:
  /// The elements of `read` from which `step` makes those of `view`, if they are still there.
  [[nodiscard]] std::optional<View> part_of(const View& read, const Step& step,
                                            const View& view) const {
    std::optional<TensorSpec> spec = restride(view.spec, step.writes[0].spec, read.spec);
    if (!spec || uses_.may_change(read.buffer, step.position, last_moment(step))) {
      return std::nullopt;
    }
    spec->dtype = read.spec.dtype;
    return View{read.buffer, std::move(*spec)};
  }

  /// The product's position, or the end of a loop around it that `step` lies outside of.
  [[nodiscard]] size_t last_moment(const Step& step) const {
    return uses_[step.writes[0].buffer].home == nesting_.blocks.back() ? product_.position
                                                                       : nesting_.end;
  }

  /// An argument of `step`, if it is the same for all the terms of a sum.
  [[nodiscard]] std::optional<AffineTerm> term_of(const Step& step, size_t argument,
                                                  const View& view) const {
    if (step.tensor(argument) == nullptr) {
      return step.literal(argument).as<Scalar>();
    }
    const std::optional<View> part = part_of(*step.tensor(argument), step, view);
    return part && part->spec.strides[inner_].word() == 0 ? std::optional<AffineTerm>(*part)
                                                          : std::nullopt;
  }

  const Program& program_;
  const Uses& uses_;
  const Nesting& nesting_;
  const Step& product_;
  size_t inner_;
};

}  // namespace

std::optional<AffineCodes> find_affine_codes(const Program& program, const Uses& uses,
                                             const Nesting& nesting, const Step& product,
                                             size_t operand) {
  return CodeFinder(program, uses, nesting, product, 2 - operand).find(product.reads[operand]);
}

}  // namespace strata::planning
