// Runs a tile program on every tile of a nest, and shares the tiles among threads.
#include <strata/kernels/parallel.h>

#include <algorithm>

#include "fused/pairing.h"
#include "fused/scalar_program.h"
#include "fused/tile_program.h"
#include "pointwise/kernel.h"
#include "pointwise/loop_program.h"
#include "support/geometry.h"

namespace strata {
namespace {

using cpu::Bases;
using cpu::divide_up;
using cpu::Nest;
using cpu::TileProgram;
using detail::FusedBody;
using detail::FusedNode;

/// How many elements of calls make it worth waking a thread.
constexpr int64_t fused_grain = 1 << 17;

int64_t in_whole_lines(int64_t bytes) {
  constexpr auto line = static_cast<int64_t>(storage_alignment);
  return divide_up(bytes, line) * line;
}

/// An overwritten load is copied first. That is needless if nothing reads it after its successor
/// has been computed.
FusedBody without_needless_copies(FusedBody body) {
  std::vector<int32_t> last_use(body.nodes.size());
  std::vector<int32_t> stored(body.nodes.size());
  for (int32_t i = 0; const FusedNode& node : body.nodes) {
    for (const int32_t input : node.inputs) {
      if (input != FusedNode::absent) {
        last_use[input] = i;
      }
    }
    if (node.kind == FusedNode::Kind::store) {
      stored.resize(std::max(stored.size(), node.index + 1));
      stored[node.index] = node.inputs[0];
    }
    ++i;
  }
  for (size_t i = 0; FusedNode& node : body.nodes) {
    if (node.overwritten_by && last_use[i] <= stored[*node.overwritten_by]) {
      node.overwritten_by.reset();
    }
    ++i;
  }
  return body;
}

/// The tiles go to *pieces*, one for each thread. A piece has its own addresses, buffers and
/// totals, in that order.
class FusedLoop final : public detail::Task {
 public:
  FusedLoop(FusedBody given, const Dims& sizes, std::span<const Dims> strides,
            std::span<const Scalar> numbers)
      : body_(std::move(given)),
        nest_(body_, sizes, strides),
        operands_(strides.size()),
        constants_(body_.nodes.size()) {
    const FusedBody& body = body_;
    for (size_t i = 0; i < body.nodes.size(); ++i) {
      const FusedNode& node = body.nodes[i];
      if (node.kind == FusedNode::Kind::number) {
        constants_[i] = {numbers[node.index], node.working, node.dtype};
      } else if (node.kind == FusedNode::Kind::reduce) {
        add_reduction(i, node);
      }
    }
    compile_tiles(body);
    share_tiles(body);
    for (const cpu::RunningTotals& totals : totals_) {
      add_ending(body, totals);
    }
  }

  [[nodiscard]] size_t scratch_bytes() const override {
    size_t for_endings = 0;
    for (const auto& ending : endings_) {
      for_endings = std::max(for_endings, ending.task->scratch_bytes());
    }
    return (pieces_ * piece_bytes_) + for_endings;
  }

  void run(std::byte* const* operands, std::byte* scratch) override {
    if (pieces_ == 1) {
      run_piece(0, operands, scratch);
    } else {
      parallel_for(pieces_, 1, [&](int64_t begin, int64_t end) {
        for (int64_t piece = begin; piece < end; ++piece) {
          run_piece(piece, operands, scratch + (piece * piece_bytes_));
        }
      });
    }
    for (size_t i = 0; i < endings_.size(); ++i) {
      const std::array addresses = {scratch + totals_offsets_[i], operands[endings_[i].operand]};
      endings_[i].task->run(addresses.data(), scratch + (pieces_ * piece_bytes_));
    }
  }

 private:
  /// A loop that merges the pieces' totals of one reduction, and stores them.
  struct Ending {
    size_t operand;
    detail::TaskPtr task;
  };

  void add_reduction(size_t index, const FusedNode& node) {
    const DType dtype = cpu::FoldKind{node.combine, node.dtype, false, true}.total_dtype();
    constants_[index] = {identity_of(node.combine, dtype), dtype, dtype};
    if ((nest_.translate(node.reduced) & nest_.cut) == 0) {
      return;
    }
    Dims strides(nest_.sizes.size(), 0);
    int64_t count = 1;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (cpu::has_axis(nest_.translate(node.axes), axis)) {
        strides[axis] = std::exchange(count, count * nest_.sizes[axis]) * element_size(dtype);
      }
    }
    totals_.push_back({index, dtype, nest_.strides.size(), strides, count});
    nest_.strides.push_back(strides);
  }

  /// One program for each choice of the axes along which a tile is the last, and shorter.
  void compile_tiles(const FusedBody& body) {
    for (const int64_t axis : nest_.order) {
      tiles_ *= nest_.tiles_along(axis);
      if (nest_.sizes[axis] % nest_.extents[axis] != 0) {
        ragged_.push_back(axis);
      }
    }
    programs_.reserve(size_t{1} << ragged_.size());
    for (uint32_t choice = 0; choice < 1U << ragged_.size(); ++choice) {
      Dims extents = nest_.extents;
      for (size_t i = 0; i < ragged_.size(); ++i) {
        const int64_t axis = ragged_[i];
        extents[axis] =
            cpu::has_axis(choice, i) ? nest_.sizes[axis] % extents[axis] : extents[axis];
      }
      programs_.emplace_back(body, nest_, extents, totals_);
    }
  }

  void share_tiles(const FusedBody& body) {
    buffers_offset_ = in_whole_lines(
        static_cast<int64_t>((Bases::corners + nest_.strides.size()) * sizeof(std::byte*)));
    piece_bytes_ =
        buffers_offset_ + std::ranges::max(programs_, {}, &TileProgram::buffer_bytes).buffer_bytes;
    int64_t kept = 1;
    for (const cpu::RunningTotals& totals : totals_) {
      totals_offsets_.push_back(piece_bytes_);
      piece_bytes_ += in_whole_lines(totals.count * element_size(totals.dtype));
      kept += totals.count;
    }
    int64_t work = 0;
    for (const FusedNode& node : body.nodes) {
      work += Nest::count(nest_.sizes, nest_.translate(node.axes | node.reduced));
    }
    const int64_t worthwhile =
        detail::ignores_grain ? tiles_ : work / std::max(fused_grain, 8 * kept);
    pieces_ = std::clamp<int64_t>(std::min(worthwhile, tiles_), 1, num_threads());
  }

  void add_ending(const FusedBody& body, const cpu::RunningTotals& totals) {
    using enum FusedNode::Kind;
    const FusedNode& reduction = body.nodes[totals.node];
    const detail::AxisSet kept = nest_.translate(reduction.axes);
    const detail::AxisSet by_piece = 1U << nest_.sizes.size();
    const int64_t terms = Nest::count(nest_.sizes, nest_.translate(reduction.reduced));
    Ending& ending = endings_.emplace_back();
    FusedBody merging{{}, by_piece};
    std::vector<FusedNode>& nodes = merging.nodes;
    const auto append = [&](FusedNode node) {
      node.axes = kept;
      node.inputs[0] = static_cast<int32_t>(nodes.size() - 1);
      nodes.push_back(std::move(node));
    };
    nodes.push_back({.kind = load, .dtype = totals.dtype, .axes = kept | by_piece});
    append({.kind = reduce,
            .dtype = totals.dtype,
            .combine = reduction.combine,
            .reduced = by_piece,
            .divisor = reduction.is_mean ? static_cast<double>(terms) : 1});
    if (reduction.dtype != totals.dtype) {
      append({.kind = convert, .dtype = reduction.dtype});
    }
    for (size_t last = totals.node, i = last + 1; i < body.nodes.size(); ++i) {
      if (const FusedNode& next = body.nodes[i]; std::cmp_equal(next.inputs[0], last)) {
        append({.kind = next.kind, .dtype = next.dtype, .index = 1});
        ending.operand = next.index;
        last = i;
      }
    }

    Dims sizes;
    std::array<Dims, 2> strides;
    for (size_t axis = 0; axis < nest_.sizes.size(); ++axis) {
      sizes.push_back(cpu::has_axis(kept, axis) ? nest_.sizes[axis] : 1);
      strides[0].push_back(totals.strides[axis] / element_size(totals.dtype));
      strides[1].push_back(nest_.strides[ending.operand][axis] / element_size(nodes.back().dtype));
    }
    sizes.push_back(pieces_);
    strides[0].push_back(piece_bytes_ / element_size(totals.dtype));
    strides[1].push_back(0);
    ending.task =
        std::make_unique<FusedLoop>(std::move(merging), sizes, strides, std::span<const Scalar>());
  }

  void run_piece(int64_t piece, std::byte* const* operands, std::byte* memory) const {
    auto** const bases = reinterpret_cast<std::byte**>(memory);
    std::byte** const corners = bases + Bases::corners;
    bases[Bases::null] = nullptr;
    bases[Bases::buffers] = memory + buffers_offset_;
    bases[Bases::constants] = constants_[0].address();
    std::copy_n(operands, operands_, corners);
    for (size_t i = 0; i < totals_.size(); ++i) {
      const int64_t size = element_size(totals_[i].dtype);
      corners[totals_[i].corner] = memory + totals_offsets_[i];
      cpu::copy_tile({memory + totals_offsets_[i], 0, size},
                     {constants_[totals_[i].node].address(), 0, 0}, {1, totals_[i].count}, size);
    }
    if (tiles_ == 1) {
      TileProgram::run(programs_[0].instructions, bases);
    } else {
      run_tiles(tiles_ * piece / pieces_, tiles_ * (piece + 1) / pieces_, bases);
    }
  }

  void run_tiles(int64_t begin, int64_t end, std::byte** bases) const {
    std::array<int64_t, detail::max_fused_axes + 1> position{};
    const auto move = [&](int64_t axis, int64_t distance) {
      position[axis] += distance;
      for (size_t i = 0; i < nest_.strides.size(); ++i) {
        bases[Bases::corners + i] += distance * nest_.strides[i][axis];
      }
    };
    for (int64_t rest = begin; const int64_t axis : nest_.order) {
      move(axis, rest % nest_.tiles_along(axis) * nest_.extents[axis]);
      rest /= nest_.tiles_along(axis);
    }
    const auto is_last = [&](int64_t axis) {
      return position[axis] + nest_.extents[axis] >= nest_.sizes[axis];
    };
    const TileProgram* prepared = nullptr;
    for (int64_t tile = begin;;) {
      size_t choice = 0;
      for (size_t i = 0; i < ragged_.size(); ++i) {
        choice |= static_cast<size_t>(is_last(ragged_[i])) << i;
      }
      if (std::exchange(prepared, &programs_[choice]) != &programs_[choice]) {
        TileProgram::run(prepared->prelude, bases);
      }
      TileProgram::run(prepared->instructions, bases);
      if (++tile == end) {
        return;
      }
      const int64_t* axis = nest_.order.begin();
      for (; is_last(*axis); ++axis) {
        move(*axis, -position[*axis]);
        prepared = nullptr;
      }
      move(*axis, nest_.extents[*axis]);
    }
  }

  FusedBody body_;
  Nest nest_;
  size_t operands_;
  std::vector<cpu::LoopConstant> constants_;
  std::vector<cpu::RunningTotals> totals_;
  Dims ragged_;
  std::vector<TileProgram> programs_;
  std::vector<Ending> endings_;
  int64_t tiles_ = 1;
  int64_t pieces_ = 1;
  int64_t buffers_offset_ = 0;
  Dims totals_offsets_;
  int64_t piece_bytes_ = 0;
};

}  // namespace

detail::Fusibility detail::fusibility_of(const Op& op, DType working) {
  if (cpu::find_loop(op, working) == nullptr) {
    return Fusibility::none;
  }
  return cpu::loop_may_throw(op, working) ? Fusibility::may_throw : Fusibility::full;
}

detail::TaskPtr detail::make_fused_loop(const FusedBody& body, const Dims& sizes,
                                        std::span<const Dims> strides,
                                        std::span<const Scalar> numbers) {
  FusedBody tuned = without_needless_copies(cpu::with_pairs(body, numbers));
  if (sizes.empty()) {
    return cpu::make_scalar_program(std::move(tuned), strides.size(), numbers);
  }
  return std::make_unique<FusedLoop>(std::move(tuned), sizes, strides, numbers);
}

}  // namespace strata
