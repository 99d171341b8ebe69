#include "fused/tile_program.h"

#include <algorithm>

#include "fused/pairing.h"
#include "pointwise/kernel.h"
#include "pointwise/loop_program.h"
#include "support/geometry.h"

namespace strata::cpu {
namespace {

/// Where the elements of a tile lie.
struct TilePlace {
  TileInstruction::Address address;
  /// In bytes.
  Dims strides;
};

/// Turns nodes into instructions. A value stays where it is, in an operand or in a buffer, and is
/// gathered only for a loop that could not read it there in long runs.
class TileCompiler {
 public:
  TileCompiler(const FusedBody& body, const Nest& nest, const Dims& extents,
               std::span<const RunningTotals> totals, TileProgram& program)
      : nodes_(body.nodes),
        nest_(nest),
        extents_(extents),
        totals_(totals),
        program_(program),
        values_(nodes_.size()) {
    int64_t widest = 1;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      widest = std::max(widest, element_size(nodes_[i].dtype));
      values_[i].axes = nest.translate(nodes_[i].axes);
      for (const int32_t input : nodes_[i].inputs) {
        if (input != FusedNode::absent) {
          values_[input].last_use = i;
        }
      }
      if (nodes_[i].kind == FusedNode::Kind::store) {
        values_[nodes_[i].inputs[0]].store = i;
      }
    }
    // Buffers that lay a multiple of a page apart would make loads wait for unrelated stores.
    constexpr int64_t line = 64;
    buffer_size_ = (divide_up(Nest::count(extents) * widest, 2 * line) * 2 * line) + line;
  }

  void compile() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      compile(i, nodes_[i]);
      for (const int32_t input : nodes_[i].inputs) {
        if (input != FusedNode::absent && values_[input].last_use == i) {
          std::ranges::copy(std::exchange(values_[input].buffers, {}), std::back_inserter(free_));
        }
      }
    }
    fetch_next_tile();
  }

 private:
  using Kind = TileInstruction::Kind;

  /// Shorter runs are gathered into one.
  static constexpr int64_t shortest_run = 64;
  static constexpr int64_t longest_unrolled = 8;
  /// A smaller operand is likely to be in the L2 cache.
  static constexpr int64_t least_fetched = 1 << 20;

  struct NodeValue {
    AxisSet axes = 0;
    size_t last_use = 0;
    /// A node that stores it, or 0.
    size_t store = 0;
    /// A reduction across tiles has none, nor has what follows from it.
    std::optional<TilePlace> place = {};
    /// Dense copies, by the axes that they were spread over.
    SmallVector<std::pair<AxisSet, TileInstruction::Address>, 2> copies = {};
    /// The offsets of those that are free after its last use.
    Dims buffers = {};
  };

  /// A call either waits for memory or computes. So the operands of the next tile are fetched, a
  /// little after each call, while this one is worked on.
  void fetch_next_tile() {
    std::vector<TileInstruction> runs;
    int64_t total = 0;
    for (const FusedNode& node : nest_.order.empty() ? std::span<const FusedNode>() : nodes_) {
      const AxisSet axes = nest_.translate(node.axes);
      if ((node.kind != FusedNode::Kind::load && node.kind != FusedNode::Kind::store) ||
          !has_axis(axes, nest_.order[0]) ||
          Nest::count(nest_.sizes, axes) * element_size(node.dtype) < least_fetched) {
        continue;
      }
      TilePlace next = operand(node);
      next.address.offset = next.strides[nest_.order[0]] * extents_[nest_.order[0]];
      if (const Axes loops = loops_over(axes, std::array{static_cast<const TilePlace*>(&next)});
          loops.size() == 1 && loops[0].strides[0] == element_size(node.dtype)) {
        runs.push_back({.kind = Kind::fetch,
                        .addresses = {next.address},
                        .block = {.count = loops[0].size * element_size(node.dtype)}});
        total += runs.back().block.count;
      }
    }
    if (runs.empty() || std::ranges::count(nodes_, FusedNode::Kind::apply, &FusedNode::kind) < 3) {
      return;
    }
    const int64_t share = divide_up(total, 64 * std::ssize(program_.instructions)) * 64;
    auto run = runs.begin();
    for (const TileInstruction& call : std::exchange(program_.instructions, {})) {
      for (int64_t left = share; left > 0 && run != runs.end();) {
        const int64_t bytes = program_.instructions.emplace_back(*run).block.count =
            std::min(left, run->block.count);
        left -= bytes;
        run->addresses[0].offset += bytes;
        run += (run->block.count -= bytes) == 0 ? 1 : 0;
      }
      program_.instructions.push_back(call);
    }
  }

  void compile(size_t index, const FusedNode& node) {
    NodeValue& value = values_[index];
    if (node.inputs[0] != FusedNode::absent && !values_[node.inputs[0]].place) {
      return;
    }
    switch (node.kind) {
      case FusedNode::Kind::load:
        value.place = operand(node);
        if (node.overwritten_by) {
          value.place = gathered(index, value.axes);
        }
        break;
      case FusedNode::Kind::number: value.place = constant(index); break;
      case FusedNode::Kind::convert:
      case FusedNode::Kind::apply: map(index, node); break;
      case FusedNode::Kind::reduce: reduce(index, node); break;
      case FusedNode::Kind::store:
        if (const TilePlace& from = *values_[node.inputs[0]].place;
            from.address.base != operand(node).address.base) {
          copy(program_.instructions, operand(node), from, value.axes, node.dtype);
        }
        break;
    }
  }

  [[nodiscard]] TilePlace operand(const FusedNode& node) const {
    return {{static_cast<uint32_t>(Bases::corners + node.index), 0}, nest_.strides[node.index]};
  }

  [[nodiscard]] TilePlace constant(size_t index) const {
    return {{Bases::constants, static_cast<int64_t>(index * sizeof(LoopConstant))},
            Dims(extents_.size(), 0)};
  }

  [[nodiscard]] bool is_steady(size_t index) const {
    return !nest_.order.empty() && !has_axis(values_[index].axes, nest_.order[0]);
  }

  [[nodiscard]] std::vector<TileInstruction>& list_for(size_t index) {
    return is_steady(index) ? program_.prelude : program_.instructions;
  }

  [[nodiscard]] Dims packed_strides(AxisSet axes, DType dtype) const {
    Dims strides(extents_.size(), 0);
    for (int64_t axis = 0, stride = element_size(dtype); axis < std::ssize(extents_); ++axis) {
      if (has_axis(axes, axis)) {
        strides[axis] = std::exchange(stride, stride * extents_[axis]);
      }
    }
    return strides;
  }

  /// One that belongs to the node `owner`. That of a steady one is never used for another.
  TilePlace new_buffer(size_t owner, AxisSet axes, DType dtype) {
    int64_t offset = program_.buffer_bytes;
    if (is_steady(owner) || free_.empty()) {
      program_.buffer_bytes += buffer_size_;
    } else {
      offset = free_.back();
      free_.pop_back();
    }
    if (!is_steady(owner)) {
      values_[owner].buffers.push_back(offset);
    }
    return {{Bases::buffers, offset}, packed_strides(axes, dtype)};
  }

  /// The loops over `axes` of a tile, in the order in which the first place lies. Null is absent.
  [[nodiscard]] Axes loops_over(AxisSet axes, std::span<const TilePlace* const> places) const {
    Axes loops;
    for (size_t axis = 0; axis < extents_.size(); ++axis) {
      if (has_axis(axes, axis)) {
        Axis& loop = loops.emplace_back(Axis{extents_[axis]});
        for (size_t i = 0; i < places.size(); ++i) {
          loop.strides[i] = places[i] != nullptr ? places[i]->strides[axis] : 0;
        }
      }
    }
    simplify(loops);
    return loops;
  }

  /// Appends `call` for each position of `loops`. Short ones are unrolled, so that fetches can go
  /// between the calls.
  static void repeat(std::vector<TileInstruction>& list, TileInstruction call,
                     std::span<const TilePlace* const> places, std::span<const Axis> loops) {
    if (count_positions(loops) > longest_unrolled) {
      call.repeats = loops[0].size;
      for (size_t i = 0; i < places.size(); ++i) {
        call.steps[i] = places[i] != nullptr ? loops[0].strides[i] : 0;
      }
      loops = loops.subspan(1);
    }
    Odometer at(loops, 0);
    for (int64_t left = count_positions(loops); left > 0; --left, at.advance()) {
      TileInstruction& added = list.emplace_back(call);
      for (size_t i = 0; i < places.size(); ++i) {
        if (places[i] != nullptr) {
          added.addresses[i] = {places[i]->address.base,
                                places[i]->address.offset + at.offsets()[i]};
        }
      }
    }
  }

  /// Takes the first of the outer loops that `is_wanted` out, or else gives one of one position.
  template <class Test>
  static Axis take_loop(Axes& loops, const Test& is_wanted) {
    const auto found = std::find_if(loops.begin() + 1, loops.end(), is_wanted);
    if (found == loops.end()) {
      return {};
    }
    const Axis taken = *found;
    loops.erase(found);
    return taken;
  }

  void copy(std::vector<TileInstruction>& list, const TilePlace& to, const TilePlace& from,
            AxisSet axes, DType dtype) const {
    const std::array places = {&to, &from};
    Axes loops = loops_over(axes, places);
    Axis rows =
        take_loop(loops, [&](const Axis& loop) { return loop.strides[1] == element_size(dtype); });
    rows = rows.size > 1 ? rows : take_loop(loops, [](const Axis&) { return true; });
    repeat(list,
           {.kind = Kind::copy,
            .block = {.dtype = dtype},
            .to = {nullptr, rows.strides[0], loops[0].strides[0]},
            .from = {nullptr, rows.strides[1], loops[0].strides[1]},
            .extent = {rows.size, loops[0].size}},
           places, std::span(loops).subspan(1));
  }

  /// A dense copy of a node, spread over `axes`.
  TilePlace gathered(size_t index, AxisSet axes) {
    NodeValue& value = values_[index];
    const DType dtype = nodes_[index].dtype;
    for (const auto& [spread, address] : value.copies) {
      if (spread == axes) {
        return {address, packed_strides(axes, dtype)};
      }
    }
    TilePlace buffer = new_buffer(index, axes, dtype);
    copy(list_for(index), buffer, *value.place, axes, dtype);
    value.copies.emplace_back(axes, buffer.address);
    return buffer;
  }

  /// Whether a loop can go through `place` beside a dense buffer, in long runs.
  [[nodiscard]] bool has_runs(const TilePlace& place, AxisSet axes, DType dtype,
                              bool may_repeat) const {
    const TilePlace packed{{}, packed_strides(axes, dtype)};
    const Axes loops = loops_over(axes, std::array{&packed, &place});
    const int64_t step = loops[0].strides[1];
    return (loops[0].size == 1 || step == element_size(dtype) || (may_repeat && step == 0)) &&
           (loops.size() == 1 || loops[0].size >= shortest_run);
  }

  /// The operand that a node is stored to, if it can be computed there, and otherwise a buffer.
  TilePlace output_of(size_t index) {
    const NodeValue& value = values_[index];
    if (value.store != 0 && values_[value.store].axes == value.axes && !is_steady(index)) {
      TilePlace place = operand(nodes_[value.store]);
      if (has_runs(place, value.axes, nodes_[index].dtype, false) &&
          lies_in_order(place, value.axes)) {
        return place;
      }
    }
    return new_buffer(index, value.axes, nodes_[index].dtype);
  }

  [[nodiscard]] bool lies_in_order(const TilePlace& place, AxisSet axes) const {
    int64_t inner = 0;
    for (size_t axis = 0; axis < extents_.size(); ++axis) {
      if (has_axis(axes, axis) && extents_[axis] > 1 &&
          std::exchange(inner, place.strides[axis]) >= place.strides[axis]) {
        return false;
      }
    }
    return true;
  }

  void map(size_t index, const FusedNode& node) {
    const AxisSet axes = values_[index].axes;
    const bool applies = node.kind == FusedNode::Kind::apply;
    std::array<TilePlace, max_inputs> inputs;
    std::array<const TilePlace*, 1 + max_inputs> places{};
    for (size_t i = 0; i < max_inputs; ++i) {
      if (const int32_t input = node.inputs[i]; input != FusedNode::absent) {
        const TilePlace& own = *values_[input].place;
        inputs[i] = has_runs(own, axes, nodes_[input].dtype, applies) ? own : gathered(input, axes);
        places[i + 1] = &inputs[i];
      }
    }
    places[0] = &values_[index].place.emplace(output_of(index));
    const Axes loops = loops_over(axes, places);
    TileInstruction call{.kind = applies ? Kind::apply : Kind::convert,
                         .block = {.dtype = applies ? node.working : nodes_[node.inputs[0]].dtype,
                                   .compute_dtype = node.dtype,
                                   .count = loops[0].size,
                                   .option = node.option},
                         .loop = !applies    ? nullptr
                                 : node.pair ? pair_loop(*node.pair)
                                             : find_loop(*node.op, node.dtype)};
    for (size_t i = 0; i < max_inputs; ++i) {
      call.block.repeated |= static_cast<uint32_t>(loops[0].strides[i + 1] == 0) << i;
    }
    repeat(list_for(index), call, places, std::span(loops).subspan(1));
  }

  /// A fold's loops: its run, its lines, and then the rest. The input is the first place.
  [[nodiscard]] Axes fold_loops(const TilePlace& from, const TilePlace& to, AxisSet axes,
                                int64_t out_size) const {
    Axes loops = loops_over(axes, std::array{&from, &to});
    const int64_t wanted = loops[0].strides[1] == 0 ? out_size : 0;
    const Axis lines =
        take_loop(loops, [&](const Axis& loop) { return loop.strides[1] == wanted; });
    loops.insert(loops.begin() + 1, lines);
    return loops;
  }

  void fold(std::vector<TileInstruction>& list, const TilePlace& from, const TilePlace& to,
            AxisSet axes, FoldKind kind, double divisor) const {
    const int64_t out_size = element_size(kind.accumulates ? kind.total_dtype() : kind.dtype);
    Axes loops = fold_loops(from, to, axes, out_size);
    kind.is_across = loops[0].strides[1] != 0;
    if (kind.is_across && loops[0].strides[1] != out_size) {  // The totals of a thin tile.
      loops.push_back(std::exchange(loops[0], Axis()));
    }
    for (Axis& loop : loops) {
      std::swap(loop.strides[0], loop.strides[1]);
    }
    repeat(list,
           {.kind = Kind::fold,
            .fold = fold_function(kind),
            .folded = {.data = nullptr,
                       .lines = loops[1].size,
                       .line_stride = loops[1].strides[1] / element_size(kind.dtype),
                       .length = loops[0].size,
                       .out = nullptr,
                       .divisor = divisor}},
           std::array{&to, &from}, std::span(loops).subspan(2));
  }

  void reduce(size_t index, const FusedNode& node) {
    const AxisSet kept = values_[index].axes;
    const AxisSet reduced = nest_.translate(node.reduced);
    const AxisSet all = kept | reduced;
    const TilePlace& own = *values_[node.inputs[0]].place;
    const bool is_readable =
        lies_in_order(own, all) &&
        loops_over(all, std::array{&own})[0].strides[0] == element_size(node.dtype);
    const TilePlace from = is_readable ? own : gathered(node.inputs[0], all);
    FoldKind kind{node.combine, node.dtype, false, true};
    if (const auto running = std::ranges::find(totals_, index, &RunningTotals::node);
        running != totals_.end()) {
      const TilePlace to{{static_cast<uint32_t>(Bases::corners + running->corner), 0},
                         running->strides};
      fold(program_.instructions, from, to, all, kind, 1);
      return;
    }
    const double divisor =
        node.divisor * (node.is_mean ? static_cast<double>(Nest::count(extents_, reduced)) : 1);
    std::vector<TileInstruction>& list = list_for(index);
    const TilePlace& to = values_[index].place.emplace(new_buffer(index, kept, node.dtype));
    const Axes loops = fold_loops(from, to, all, element_size(node.dtype));
    if (std::all_of(loops.begin() + 2, loops.end(),
                    [](const Axis& loop) { return loop.strides[1] != 0; })) {
      kind.accumulates = false;
      fold(list, from, to, all, kind, divisor);
      return;
    }
    // Several calls go into each result.
    const DType wide = kind.total_dtype();
    const TilePlace totals = new_buffer(index, kept, wide);
    copy(list, totals, constant(index), kept, wide);
    fold(list, from, totals, all, kind, 1);
    fold(list, totals, totals, kept, {node.combine, wide, true, false}, divisor);
    repeat(list,
           {.kind = Kind::convert,
            .block = {.dtype = wide,
                      .compute_dtype = node.dtype,
                      .count = Nest::count(extents_, kept)}},
           std::array{&to, &totals}, {});
  }

  std::span<const FusedNode> nodes_;
  const Nest& nest_;
  const Dims& extents_;
  std::span<const RunningTotals> totals_;
  TileProgram& program_;
  std::vector<NodeValue> values_;
  int64_t buffer_size_ = 0;
  Dims free_;
};

}  // namespace

TileProgram::TileProgram(const FusedBody& body, const Nest& nest, const Dims& extents,
                         std::span<const RunningTotals> totals) {
  TileCompiler(body, nest, extents, totals, *this).compile();
  prelude.shrink_to_fit();  // A model has hundreds of these for each of its sizes.
  instructions.shrink_to_fit();
}

namespace {

template <class AddressOf>
[[gnu::always_inline]] inline void execute(const TileInstruction& each, const AddressOf& address) {
  const Block& block = each.block;
  if (each.kind == TileInstruction::Kind::apply) [[likely]] {
    each.loop({block.dtype,
               block.compute_dtype,
               block.repeated,
               block.count,
               address(0),
               {address(1), address(2), address(3), address(4)},
               block.option});
  } else if (each.kind == TileInstruction::Kind::fetch) {
    for (int64_t offset = 0; offset < block.count; offset += 64) {
      __builtin_prefetch(address(0) + offset, 0, 2);
    }
  } else if (each.kind == TileInstruction::Kind::fold) {
    FoldBlock folded = each.folded;
    folded.out = address(0);
    folded.data = address(1);
    each.fold(folded);
  } else if (each.kind == TileInstruction::Kind::copy) {
    copy_tile({address(0), each.to.row_stride, each.to.column_stride},
              {address(1), each.from.row_stride, each.from.column_stride}, each.extent,
              element_size(block.dtype));
  } else {
    convert(address(0), block.compute_dtype, address(1), block.dtype, block.count);
  }
}

[[gnu::noinline]] void execute_repeatedly(const TileInstruction& each, std::byte* const* bases) {
  for (int64_t turn = 0; turn < each.repeats; ++turn) {
    execute(each, [&](size_t i) {
      return bases[each.addresses[i].base] + each.addresses[i].offset + (turn * each.steps[i]);
    });
  }
}

}  // namespace

void TileProgram::run(std::span<const TileInstruction> instructions, std::byte* const* bases) {
  for (const TileInstruction& each : instructions) {
    if (each.repeats == 1) [[likely]] {
      execute(each,
              [&](size_t i) { return bases[each.addresses[i].base] + each.addresses[i].offset; });
    } else {
      execute_repeatedly(each, bases);
    }
  }
}

}  // namespace strata::cpu
