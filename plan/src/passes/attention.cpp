#include <algorithm>
#include <cmath>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

/// Fewer queries or keys leave the blocks of the attention kernel mostly empty.
constexpr int64_t shortest_attention = 16;

/// Matches the steps around one softmax. All the values between them are dense and row-major, so
/// each is the same whatever shape it is viewed in.
class AttentionMatch {
 public:
  AttentionMatch(const Program& program, const Uses& uses, const Step& softmax)
      : program_(program), uses_(uses), softmax_(softmax), shape_(softmax.reads[0].spec.shape) {
    const int64_t rank = std::ssize(shape_);
    if (rank >= 2 && wrap_dim(softmax.literal(1).as<int64_t>(), rank) == rank - 1 &&
        std::min(hint(shape_[rank - 1]), hint(shape_[rank - 2])) >= shortest_attention) {
      match_mixing();
      match_scores();
    }
  }

  /// The second product, or null if there is no match.
  [[nodiscard]] Step* mixing() const { return scores_ != nullptr ? mixing_ : nullptr; }

  /// What takes its place. The other steps then have no reader.
  [[nodiscard]] Step replacement(Program& program) const {
    const View& keys = scores_->reads[1];
    Step step{"attention",
              Attention{scale_, blind_},
              {batched(scores_->reads[0]), batched({keys.buffer, transposed(keys.spec, 1, 2)}),
               batched(mixing_->reads[1])},
              {batched(mixing_->writes[0])}};
    if (mask_ != nullptr) {
      step.reads.push_back(*mask_);
    }
    TensorSpec per_query = step.writes[0].spec;
    per_query.shape.back() = 1;
    while (step.writes.size() < 3) {
      step.writes.push_back(program.add_temporary({per_query.shape, per_query.dtype}));
    }
    return step;
  }

 private:
  /// The step that gives all of `view` and no more, if it has this many readers.
  [[nodiscard]] Step* source(const View* view, size_t readers = 1) const {
    if (view == nullptr || !program_.is_own(*view) || !is_row_major(view->spec) ||
        uses_[view->buffer].all.size() != readers + 1 ||
        uses_[view->buffer].home != uses_[softmax_.writes[0].buffer].home) {
      return nullptr;
    }
    Step* const step = uses_.definition(view->buffer);
    return step != nullptr && is_row_major(step->writes[0].spec) ? step : nullptr;
  }

  [[nodiscard]] Step* reader(const View& result) const {
    const Uses::Use* const read = uses_.only_read(result.buffer);
    return read != nullptr && source(read->view) != nullptr && read->step->is_pure() &&
                   uses_[uses_.root(read->step->writes[0].buffer)].home == uses_[result.buffer].home
               ? read->step
               : nullptr;
  }

  [[nodiscard]] bool has_scores(const View& view) const {
    const Shape& shape = view.spec.shape;
    return same(shape.back(), shape_.back()) && same(shape[1], shape_[shape_.size() - 2]);
  }

  /// Whether `where` gives 0 to each query whose scores are all -inf, as PyTorch's attention does.
  [[nodiscard]] bool spares_blind_queries(const Step& where) const {
    const auto back = [&](const Step* step) {
      return step != nullptr ? source(step->reads.data()) : nullptr;
    };
    const auto defining = [&](const View& view) {
      return program_.buffers[view.buffer].is_private() ? uses_.definition(view.buffer) : nullptr;
    };
    if (where.reads.size() != 3 || where.reads[2].buffer != softmax_.writes[0].buffer ||
        !same(where.writes[0].spec.shape, shape_)) {
      return false;
    }
    Shape rows = shape_;
    rows.back() = 1;
    const Step* const zero = defining(where.reads[1]);
    const Step* const is_blind = defining(where.reads[0]);
    const Step* const any =
        is_blind != nullptr && is_blind->calls("aten::logical_not") ? back(is_blind) : nullptr;
    const Step* const is_seen = any != nullptr && any->is<Reduce>() ? back(any) : nullptr;
    const Step* const is_hidden =
        is_seen != nullptr && is_seen->calls("aten::logical_not") ? back(is_seen) : nullptr;
    return zero != nullptr && zero->is<Fill>() && zero->as<Fill>()->value.is(0) &&
           is_hidden != nullptr && is_hidden->calls("aten::eq.Scalar") &&
           is_hidden->literal(1).as<Scalar>().is(-HUGE_VAL) &&
           is_hidden->reads[0].buffer == softmax_.reads[0].buffer &&
           coincide(is_hidden->reads[0].spec, softmax_.reads[0].spec) &&
           any->as<Reduce>()->combine == Combine::max && same(any->writes[0].spec.shape, rows) &&
           is_row_major(is_blind->writes[0].spec) &&
           lie_alike(where.reads[0].spec, expanded({rows, DType::boolean}, shape_));
  }

  void match_mixing() {
    Step* next = reader(softmax_.writes[0]);
    BufferId weights = softmax_.writes[0].buffer;
    if (next != nullptr && next->calls("aten::where.self") && spares_blind_queries(*next)) {
      blind_ = detail::BlindQueries::get_zeros;
      weights = next->writes[0].buffer;
      next = reader(next->writes[0]);
    }
    if (next != nullptr && next->is<Product>() && next->reads[0].buffer == weights &&
        has_scores(next->reads[0])) {
      mixing_ = next;
    }
  }

  void match_scores() {
    const DType dtype = softmax_.writes[0].spec.dtype;
    const Step* step =
        mixing_ != nullptr
            ? source(softmax_.reads.data(), blind_ == detail::BlindQueries::get_zeros ? 2 : 1)
            : nullptr;
    if (step != nullptr && step->is_plain_map("add") && step->tensor(1) != nullptr &&
        step->tensor(1)->spec.dtype == dtype && same(step->writes[0].spec.shape, shape_)) {
      mask_ = step->tensor(1);
      if (uses_.may_change(mask_->buffer, step->position, mixing_->position)) {
        return;
      }
      step = source(step->tensor(0));
    }
    if (step != nullptr && (step->is_plain_map("mul") || step->is_plain_map("div")) &&
        step->literal(1).is_number() && !step->literal(1).as<Scalar>().is_symbolic()) {
      const auto factor = step->literal(1).as<Scalar>().to<double>();
      scale_ = step->is_plain_map("mul") ? factor : 1 / factor;
      step = source(step->tensor(0));
    }
    const auto changes = [&](const View& view) {
      return uses_.may_change(view.buffer, step->position, mixing_->position);
    };
    if (step != nullptr && step->is<Product>() && has_scores(step->writes[0]) &&
        step->writes[0].spec.dtype == dtype && std::isnormal(scale_) && scale_ > 0 &&
        std::ranges::none_of(step->reads, changes)) {
      scores_ = step;
    }
  }

  /// With the batch of a product split as that of the softmax is.
  [[nodiscard]] View batched(View view) const {
    const TensorSpec flat = view.spec;
    view.spec.shape = shape_;
    view.spec.strides = shape_;
    SymInt stride = flat.strides[0];
    for (int64_t d = std::ssize(shape_) - 1, own = 2; d >= 0; --d, --own) {
      view.spec.shape[d] = own > 0 ? flat.shape[own] : shape_[d];
      view.spec.strides[d] =
          own > 0 ? flat.strides[own] : std::exchange(stride, stride * shape_[d]);
    }
    return view;
  }

  const Program& program_;
  const Uses& uses_;
  const Step& softmax_;
  const Shape& shape_;
  const Step* scores_ = nullptr;
  Step* mixing_ = nullptr;
  const View* mask_ = nullptr;
  double scale_ = 1;
  detail::BlindQueries blind_ = detail::BlindQueries::get_nan;
};

}  // namespace

void find_attention(Program& program) {
  const Uses uses(program);
  std::vector<std::pair<Step*, Step>> replacements;
  for_each_step(program.steps, [&](Block& /*block*/, Block::iterator step) {
    if (step->calls("aten::_softmax")) {
      if (const AttentionMatch match(program, uses, *step); match.mixing() != nullptr) {
        replacements.emplace_back(match.mixing(), match.replacement(program));
      }
    }
  });
  for (auto& [step, replacement] : replacements) {
    *step = std::move(replacement);
  }
}

}  // namespace strata::planning
