#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

using detail::Epilogue;

/// The first stage of `epilogue` that is still free, by its order there.
int next_stage(const Epilogue& epilogue) {
  const std::array taken = {
      epilogue.bias != Epilogue::absent,   epilogue.centre != Epilogue::absent,
      epilogue.scale != Epilogue::absent,  epilogue.shift != Epilogue::absent,
      epilogue.addend != Epilogue::absent, epilogue.rectifies || !epilogue.calls.empty()};
  return static_cast<int>(taken.rend() - std::ranges::find(taken.rbegin(), taken.rend(), true));
}

/// A layer or a product as it takes in one pointwise call after another, and moves to their place.
class Growth {
 public:
  Growth(const Program& program, const Uses& uses, Step step)
      : grown(std::move(step)), program_(program), uses_(uses) {}

  /// The only reader of the result, if that is a `Map` in `block` which the step could replace.
  [[nodiscard]] const Uses::Use* follower(const std::unordered_set<const Step*>& candidates) const {
    const View& result = grown.writes[0];
    const Uses::Use* const read =
        program_.is_own(result) ? uses_.only_read(result.buffer) : nullptr;
    if (read == nullptr || !candidates.contains(read->step) || !program_.is_own(*read->view)) {
      return nullptr;
    }
    const Step& map = *read->step;
    const auto is_other = [&](const View& view) { return view.spec.dtype != result.spec.dtype; };
    const auto is_disturbed = [&](const View& view) {
      return uses_.may_change(view.buffer, grown.position, map.position);
    };
    const auto is_target = [&](const View& view) {
      return uses_.root(view.buffer) == uses_.root(map.writes[0].buffer);
    };
    return map.as<Map>()->working != result.spec.dtype || is_other(map.writes[0]) ||
                   std::ranges::any_of(map.reads, is_other) ||
                   std::ranges::any_of(map.reads, is_target) ||
                   std::ranges::any_of(grown.reads, is_disturbed)
               ? nullptr
               : read;
  }

  [[nodiscard]] bool take(const Uses::Use& read) {
    const Step& map = *read.step;
    const std::optional<View> result = aligned(read, map.writes[0]);
    if (!result || !(grown.is<Layer>() ? add_to_layer(read)
                                       : is_row_major(result->spec) && add_to_product(read))) {
      return false;
    }
    grown.writes[0] = {result->buffer, result->spec};
    grown.position = map.position;
    append_name(grown.name, map.name);
    return true;
  }

  Step grown;

 private:
  /// An operand of the follower, in the shape of the result.
  [[nodiscard]] std::optional<View> aligned(const Uses::Use& read, const View& operand) const {
    const std::optional<TensorSpec> spec =
        restride(grown.writes[0].spec, read.view->spec, operand.spec);
    const bool has_rows =
        spec && (grown.is<Layer>() ? row_stride(*spec).has_value() : spec->strides[2].word() == 1);
    return has_rows ? std::optional(View{operand.buffer, *spec, true}) : std::nullopt;
  }

  /// The other operand of a call with two tensors.
  [[nodiscard]] std::optional<View> partner(const Uses::Use& read) const {
    const std::vector<View>& reads = read.step->reads;
    return reads.size() == 2 ? aligned(read, reads[read.view == reads.data() ? 1 : 0])
                             : std::nullopt;
  }

  bool add_to_product(const Uses::Use& read) {
    const std::optional<View> addend =
        grown.reads.size() == 2 && read.step->is_plain_map("add") ? partner(read) : std::nullopt;
    if (addend) {
      grown.reads.push_back(*addend);
    }
    return addend.has_value();
  }

  int32_t add_operand(View view) {
    grown.reads.push_back(std::move(view));
    return static_cast<int32_t>(grown.reads.size());
  }

  bool add_to_layer(const Uses::Use& read) {
    Epilogue& epilogue = grown.as<Layer>()->epilogue;
    const Step& map = *read.step;
    const int free = next_stage(epilogue);
    if (const std::optional<View> other = partner(read)) {
      const bool is_per_channel = row_stride(other->spec)->word() == 0;
      const bool adds = map.is_plain_map("add");
      const std::array<std::pair<int32_t*, bool>, 5> stages = {
          {{&epilogue.bias, adds && is_per_channel},
           {&epilogue.centre,
            map.is_plain_map("sub") && is_per_channel && read.view == map.reads.data()},
           {&epilogue.scale, map.is_plain_map("mul") && is_per_channel},
           {&epilogue.shift, adds && is_per_channel},
           {&epilogue.addend, adds}}};
      for (int stage = free; stage < std::ssize(stages); ++stage) {
        if (stages[stage].second) {
          *stages[stage].first = add_operand(*other);
          return true;
        }
      }
    }
    if (map.calls("aten::relu") && epilogue.calls.empty()) {
      epilogue.rectifies = true;
      return true;
    }
    return add_call(read, epilogue);
  }

  bool add_call(const Uses::Use& read, Epilogue& epilogue) {
    using Kind = Epilogue::Call::Input::Kind;
    const Step& map = *read.step;
    const auto is_symbolic = [](const CallArgument& argument) {
      return argument.literal.is_number() && argument.literal.as<Scalar>().is_symbolic();
    };
    if (std::ranges::any_of(map.as<Map>()->args, is_symbolic) ||
        !std::ranges::all_of(map.reads,
                             [&](const View& view) { return aligned(read, view).has_value(); })) {
      return false;
    }
    Epilogue::Call& call = epilogue.calls.emplace_back(Epilogue::Call{map.as<Map>()->op});
    for (size_t i = 0; i < map.as<Map>()->args.size(); ++i) {
      if (map.tensor(i) == read.view) {
        call.inputs[i].kind = Kind::result;
      } else if (map.tensor(i) != nullptr) {
        call.inputs[i] = {.kind = Kind::operand,
                          .operand = add_operand(aligned(read, *map.tensor(i)).value())};
      } else if (map.literal(i).is_number()) {
        call.inputs[i] = {.kind = Kind::number, .number = map.literal(i).as<Scalar>()};
      } else if (!map.literal(i).is_none()) {
        call.option = map.literal(i).as<std::string>();
      }
    }
    return true;
  }

  const Program& program_;
  const Uses& uses_;
};

using Replacements = std::vector<std::pair<Step*, Step>>;

void grow_in(Block& block, const Program& program, const Uses& uses, Replacements& replacements) {
  std::unordered_set<const Step*> maps;
  for (Step& step : block) {
    std::ranges::for_each(step.blocks,
                          [&](Block& inner) { grow_in(inner, program, uses, replacements); });
    if (step.is<Map>()) {
      maps.insert(&step);
    }
  }
  for (Step& step : block) {
    if (!step.is<Layer, Product>()) {
      continue;
    }
    Growth growth(program, uses, step);
    Step* place = &step;
    for (const Uses::Use* read = nullptr;
         (read = growth.follower(maps)) != nullptr && growth.take(*read); place = read->step) {
      maps.erase(read->step);
      replacements.emplace_back(place, Step{"", Declare()});
    }
    replacements.emplace_back(place, std::move(growth.grown));
  }
}

/// For `total = a @ b + total` in a loop, where a copy follows the product.
void accumulate_in_place(const Block& block, Block::iterator product, const Program& program,
                         Uses& uses) {
  const Uses::Use* const read =
      product->reads.size() == 3 ? uses.only_read(product->writes[0].buffer) : nullptr;
  if (read == nullptr || !read->step->is<Copy>() || !program.is_own(*read->view) ||
      program.buffers[read->step->writes[0].buffer].kind != Buffer::Kind::temporary) {
    return;
  }
  Step& copy = *read->step;
  const View& total = product->reads[2];
  const bool is_near = std::ranges::any_of(
      std::ranges::subrange(Block::const_iterator(product), block.end()) | std::views::take(8),
      [&](const Step& step) { return &step == &copy; });
  if (is_near && copy.writes[0].buffer == total.buffer &&
      coincide(read->view->spec, copy.writes[0].spec) &&
      coincide(total.spec, product->writes[0].spec) &&
      std::ranges::count(product->reads, total.buffer, &View::buffer) == 1 &&
      !uses.is_touched(total.buffer, product->position, copy.position - 1) &&
      uses.move(copy.reads[0], copy.writes[0], &copy)) {
    uses.cancel(copy);
  }
}

}  // namespace

void take_epilogues(Program& program) {
  Replacements replacements;
  grow_in(program.steps, program, Uses(program), replacements);
  for (auto& [step, replacement] : replacements) {
    *step = std::move(replacement);
  }
}

void add_in_place(Program& program) {
  Uses uses(program);
  for_each_step(program.steps, [&](Block& block, Block::iterator step) {
    if (step->is<Product>()) {
      accumulate_in_place(block, step, program, uses);
    }
    // Winograd's method may have to compute a result twice.
    const auto* const layer = step->as<Layer>();
    if (layer == nullptr || layer->packing == detail::Packing::winograd ||
        layer->epilogue.addend == Epilogue::absent) {
      return;
    }
    const View& addend = step->reads[layer->epilogue.addend - 1];
    const View& result = step->writes[0];
    if (program.is_own(addend) && program.is_own(result) && lie_alike(addend.spec, result.spec) &&
        uses[result.buffer].touches[0] == step->position &&
        uses[addend.buffer].last == step->position &&
        !uses.is_cut(uses[addend.buffer].touches[0], step->position) &&
        std::ranges::count(step->reads, addend.buffer, &View::buffer) == 1) {
      uses.move(result, addend);
    }
  });
}

}  // namespace strata::planning
