#pragma once

#include <vector>

#include "ir/program.h"

namespace strata::planning {

/// Where each buffer of a program is read and written. Making one numbers the steps.
class Uses {
 public:
  using Positions = SmallVector<size_t, 2>;

  struct Use {
    View* view;
    Step* step;
    bool is_write;
  };

  /// A use counts for the `root` of its buffer, in all but `all`.
  struct OfBuffer {
    [[nodiscard]] bool is_used() const { return !touches.empty(); }

    SmallVector<Use, 2> all;
    // Positions, in order.
    Positions touches;
    Positions writes;
    /// Until where it is needed, which for a loop that it comes into from outside is the end of
    /// that.
    size_t last = 0;
    /// Where its first use is.
    const Block* home = nullptr;
  };

  explicit Uses(Program& program);

  [[nodiscard]] const OfBuffer& operator[](BufferId buffer) const { return buffers_[buffer]; }
  /// False for one that is newer than this.
  [[nodiscard]] bool knows(BufferId buffer) const { return buffer < buffers_.size(); }
  /// The buffer itself, unless it is a row of another or shares its storage with one.
  [[nodiscard]] BufferId root(BufferId buffer) const { return roots_[buffer]; }

  // Each of these asks about the steps after `from`, up to and including `to`.
  [[nodiscard]] bool may_change(BufferId buffer, size_t from, size_t to) const;
  [[nodiscard]] bool is_touched(BufferId buffer, size_t from, size_t to) const;
  /// Whether one of them may throw, or may look at a shared buffer that it does not name.
  [[nodiscard]] bool has_witness(size_t from, size_t to) const;

  /// Whether the forward pass ends among them.
  [[nodiscard]] bool is_cut(size_t from, size_t to) const { return from < cut_ && cut_ <= to; }

  /// Equal at two positions of a block only if the buffer has not changed between them.
  [[nodiscard]] size_t version(BufferId buffer, size_t position) const;

  /// The step that defines a temporary, if only that one writes to it.
  [[nodiscard]] Step* definition(BufferId buffer) const;
  /// The one read of a private temporary that is written once, or null.
  [[nodiscard]] const Use* only_read(BufferId buffer) const;

  /// Moves the elements of `from`, a view that covers its buffer, to `to`, and has every use but
  /// those of `spared` follow. Does nothing, and gives false, unless they all can.
  bool move(const View& from, const View& to, const Step* spared = nullptr);
  [[nodiscard]] bool can_move(const View& from, const TensorSpec& to) const;

  /// Empties a step, which `drop_dead_steps` then removes.
  void cancel(Step& step);
  /// `other` has no blocks, and uses only buffers that the block of `step` has used by then.
  void replace(Step& step, Step other);

 private:
  void number(Block& block);
  void record(Block& block, std::vector<const Step*>& loops);

  const Program& program_;
  std::vector<OfBuffer> buffers_;
  std::vector<BufferId> roots_;
  Positions barriers_;
  Positions witnesses_;
  size_t cut_ = 0;
  size_t count_ = 0;
};

}  // namespace strata::planning
