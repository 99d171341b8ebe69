#include <algorithm>
#include <bit>
#include <ranges>
#include <string>
#include <unordered_map>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

/// Equal for two pure steps only if they compute the same.
class StepKey {
 public:
  StepKey(const Step& step, const Uses& uses) {
    add(step.work.index());
    if (const OpCall* const call = step.builtin_call()) {
      add(std::bit_cast<intptr_t>(&call->op.record()));
      for (const CallArgument& argument : call->args) {
        add(argument.reads.size());
        std::ranges::for_each(argument.reads, [&](int32_t read) { add(read); });
        add_literal(argument.literal);
      }
    }
    if (const auto* const map = step.as<Map>()) {
      add(map->working);
      std::ranges::for_each(map->via, [&](DType dtype) { add(dtype); });
    } else if (const auto* const fill = step.as<Fill>()) {
      add_literal(fill->value);
    } else if (const auto* const reduce = step.as<Reduce>()) {
      add(reduce->combine);
      add(reduce->element);
      add(reduce->is_mean);
    } else if (const auto* const pack = step.as<Pack>()) {
      add(pack->packing);
    }
    for (const View& view : step.reads) {
      add(view.buffer);
      add(uses.version(view.buffer, step.position));
      add(view.spec.offset.word());
      add_layout(view.spec);
    }
    std::ranges::for_each(step.writes, [&](const View& view) { add_layout(view.spec); });
  }

  std::string bytes;

 private:
  template <class Word>
  void add(Word word) {
    bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
  }

  void add_literal(const Value& literal) {
    add(literal.kind());
    if (literal.is_number()) {
      add(literal.as<Scalar>().is_symbolic());
      add(literal.as<Scalar>().word());
      add(literal.as<Scalar>().imag_word());
    } else if (!literal.is_none()) {
      bytes += to_string(literal);
    }
  }

  void add_layout(const TensorSpec& spec) {
    add(spec.dtype);
    add(spec.is_number);
    add(spec.dim());
    for (int64_t d = 0; d < spec.dim(); ++d) {
      add(spec.shape[d].word());
      add(spec.shape[d].word() == 1 ? 0 : spec.strides[d].word());
    }
  }
};

/// Whether `from` is read in the order in which the dense `to` lies, if with gaps and repeats.
bool keeps_order(const TensorSpec& from, const TensorSpec& to) {
  Dims order = stepping_dims(to);
  drop_dims(order, [&](int64_t d) { return from.strides[d].word() == 0; });
  return order == stepping_dims(from);
}

class Simplifier {
 public:
  explicit Simplifier(Program& program) : program_(program), uses_(program) {}

  void visit(Block& block) {
    std::unordered_map<std::string, const Step*> known;
    for (Step& step : block) {
      std::ranges::for_each(step.blocks, [&](Block& inner) { visit(inner); });
      if (const View* const operand = unchanged_operand(step)) {
        become_copy(step, *operand);
      }
      double_by_product(step);
      if (step.is<Copy>() && read_through(step)) {
        continue;
      }
      if (!step.is_pure() || step.is<Layer, Attention>() || step.writes.empty()) {
        continue;
      }
      const auto [place, is_new] = known.try_emplace(StepKey(step, uses_).bytes, &step);
      if (!is_new && !reuse(step, *place->second)) {
        place->second = &step;
      }
    }
  }

 private:
  [[nodiscard]] bool is_number(const Step& step, size_t argument, int number) const {
    const View* const view = step.tensor(argument);
    const Step* const source = view != nullptr && program_.buffers[view->buffer].is_private()
                                   ? uses_.definition(view->buffer)
                                   : nullptr;
    const Value value = source != nullptr && source->is<Fill>() ? source->as<Fill>()->value
                                                                : step.literal(argument);
    return value.is_number() && value.as<Scalar>().is(number);
  }

  /// The operand of a product with 1, or a quotient by it.
  [[nodiscard]] const View* unchanged_operand(const Step& step) const {
    const bool is_product = step.is_plain_map("mul");
    // An infinite complex number times 1 has a NaN.
    if ((!is_product && !step.is_plain_map("div")) || is_complex(step.writes[0].spec.dtype)) {
      return nullptr;
    }
    const View* const other = is_number(step, 1, 1)                 ? step.tensor(0)
                              : is_product && is_number(step, 0, 1) ? step.tensor(1)
                                                                    : nullptr;
    return other != nullptr && other->spec.dtype == step.writes[0].spec.dtype ? other : nullptr;
  }

  /// The gradient of a square has `x + x`. With one reader, `x` need not be stored.
  void double_by_product(Step& step) {
    static const Op product = get_op("aten::mul.Scalar");
    if (!step.is_plain_map("add") || step.reads.size() != 2 ||
        step.reads[0].buffer != step.reads[1].buffer ||
        !coincide(step.reads[0].spec, step.reads[1].spec) ||
        !is_floating(step.reads[0].spec.dtype)) {
      return;
    }
    Map map = *step.as<Map>();
    map.op = product;
    map.args = {{.reads = {0}}, {.literal = 2}};
    uses_.replace(step, {step.name, std::move(map), {step.reads[0]}, step.writes});
  }

  void become_copy(Step& step, View source) {
    uses_.replace(
        step, {.name = {}, .work = Copy(), .reads = {std::move(source)}, .writes = step.writes});
  }

  [[nodiscard]] bool is_only_write(const Step& step, const View& view) const {
    return program_.is_own(view) && uses_.definition(view.buffer) == &step;
  }

  /// Has the readers of a copy read its source.
  bool read_through(Step& copy) {
    const View& from = copy.reads[0];
    const View& to = copy.writes[0];
    if (copy.as<Copy>()->is_required || from.spec.dtype != to.spec.dtype ||
        !is_only_write(copy, to) ||
        uses_.may_change(from.buffer, copy.position, uses_[to.buffer].last)) {
      return false;
    }
    const auto& all = uses_[to.buffer].all;
    const auto can_follow = [&](const Uses::Use& use) {
      if (use.step->is_fusible()) {
        return all.size() == 2 || keeps_order(from.spec, to.spec);
      }
      const std::optional<TensorSpec> matrices =
          use.step->is<Product>() ? restride(use.view->spec, to.spec, from.spec) : std::nullopt;
      return matrices && use.step->reads.size() == 2 &&
             std::min(hint(matrices->strides[1]), hint(matrices->strides[2])) == 1;
    };
    if ((!lie_alike(from.spec, to.spec) && !std::ranges::all_of(all, can_follow)) ||
        !uses_.move(to, from, &copy)) {
      return false;
    }
    uses_.cancel(copy);
    return true;
  }

  /// Has `step` give what the same step gave before, if that is still there.
  bool reuse(Step& step, const Step& earlier) {
    const auto is_gone = [&](const View& view) {
      return uses_.may_change(view.buffer, earlier.position, step.position);
    };
    if (std::ranges::any_of(earlier.writes, is_gone)) {
      return false;
    }
    const auto is_free = [&](size_t i) {
      const View& view = step.writes[i];
      return is_only_write(step, view) &&
             !uses_.may_change(earlier.writes[i].buffer, step.position, uses_[view.buffer].last);
    };
    if (std::ranges::all_of(std::views::iota(size_t{0}, step.writes.size()), is_free)) {
      for (size_t i = 0; i < step.writes.size(); ++i) {
        uses_.move(step.writes[i], earlier.writes[i], &step);  // They lie alike, so it cannot fail.
      }
      uses_.cancel(step);
    } else if (step.writes.size() == 1 && !step.is<Copy, Fill>()) {
      become_copy(step, earlier.writes[0]);
    }
    return true;
  }

  Program& program_;
  Uses uses_;
};

}  // namespace

void simplify(Program& program) { Simplifier(program).visit(program.steps); }

}  // namespace strata::planning
