#pragma once

#include <strata/graph/graph.h>
#include <strata/kernels/detail/fused_loop.h>
#include <strata/kernels/detail/packed_layer.h>
#include <strata/kernels/detail/products.h>

#include <list>
#include <memory>
#include <string>
#include <variant>
#include <vector>

// What the compiler works on: steps, in order, that read and write views of buffers. A view
// operator leaves no step, only geometry, and a write stays a write. Sizes may be symbolic. One
// that is, is at least 2, so nothing broadcasts or is empty unless its type says so.
namespace strata::detail {
class Planner;
}

namespace strata::planning {

using BufferId = uint32_t;

struct Buffer {
  enum class Kind : uint8_t {
    /// Made by a run: in the arena, or as a tensor if it is exposed.
    temporary,
    /// An argument, a captured tensor, or the gradient of a result.
    operand,
    /// Worked out when the plan was made.
    constant,
    /// The tensor that a boxed call gave.
    adopted,
    /// In the body of a loop, the current row of another buffer.
    row,
  };

  /// Whether something besides the steps that name it may see or change it.
  [[nodiscard]] bool is_shared() const {
    return is_exposed || kind == Kind::operand || kind == Kind::adopted;
  }
  [[nodiscard]] bool is_private() const { return kind == Kind::temporary && !is_exposed; }

  Kind kind = Kind::temporary;
  /// With no offset.
  TensorSpec spec = {};
  /// For an operand, an earlier one in the same storage. A write to either may change both.
  std::optional<BufferId> shares_with = {};
  /// The caller or a boxed call gets it, and so it lies as it was traced.
  bool is_exposed = false;
  /// Its geometry depends on data, so only boxed calls use it.
  bool is_dynamic = false;
  /// Each iteration of a loop overwrites it.
  bool is_carry = false;
  /// The elements of a constant, or of an operand that is taken to be fixed.
  Tensor fixed = {};
  /// For such an operand, that the plan holds something made from them.
  bool is_baked = false;
};

struct View {
  BufferId buffer = 0;
  /// Its offset counts from the buffer's first element.
  TensorSpec spec = {};
  /// Whether its reader relies on these very strides.
  bool is_rigid = false;
};

/// An argument of a call: a literal, or the positions of tensors among the step's reads.
struct CallArgument {
  static constexpr int32_t undefined = -1;

  [[nodiscard]] bool is_tensor() const { return !is_list && !reads.empty(); }

  Value literal = {};
  SmallVector<int32_t, 2> reads = {};
  bool is_list = false;
};

/// The values of `args`, where `tensor_at` gives the tensor for a read.
template <class TensorAt>
[[nodiscard]] Values assemble(std::span<const CallArgument> args, const TensorAt& tensor_at) {
  Values values;
  for (const CallArgument& argument : args) {
    if (!argument.is_list) {
      values.push_back(argument.is_tensor() ? Value(tensor_at(argument.reads[0]))
                                            : argument.literal);
      continue;
    }
    std::vector<Tensor> tensors;
    tensors.reserve(argument.reads.size());
    for (const int32_t read : argument.reads) {
      tensors.push_back(read != CallArgument::undefined ? tensor_at(read) : Tensor());
    }
    values.emplace_back(std::move(tensors));
  }
  return values;
}

struct OpCall {
  Op op;
  std::vector<CallArgument> args;
};

struct Step;
/// A list, so that passes can keep pointers into it while they edit it.
using Block = std::list<Step>;

// The kinds of step. The first four write one view, and their reads are expanded to one shape.

/// A pointwise call.
struct Map : OpCall {
  DType working;
  /// What each argument is rounded to.
  std::array<DType, 4> via;
};

/// It converts too.
struct Copy {
  /// It is there for its layout, and so must stay.
  bool is_required = false;
  /// It stands for a write that eager code made earlier, so an error need not keep it from
  /// happening.
  bool may_come_early = false;
};

struct Fill {
  Scalar value;
};

/// Reduces the dimensions in which its result has size 1.
struct Reduce {
  Combine combine;
  DType element;
  bool is_mean = false;
};

/// Steps of those four kinds as one loop. Its operands are its reads and then its writes, each with
/// a dimension for every axis.
struct Fused {
  detail::FusedBody body;
  Shape sizes;
  std::vector<Scalar> numbers;
};

/// `a @ b`, and an addend if there is a third read. Each has a dimension for the batch.
struct Product {};

/// Reads weights, and writes them packed.
struct Pack {
  detail::Packing packing;
};

/// Its writes and then its reads are the operands of a `LayerShape`.
struct Layer {
  detail::Packing packing = detail::Packing::panels;
  Dims stride = {};
  Dims padding = {};
  Dims dilation = {};
  int64_t groups = 1;
  detail::Epilogue epilogue = {};
  /// Those of the weights, which later passes no longer read.
  Shape weight_sizes = {};
  /// Until they are packed: further weights whose results follow in the same rows.
  std::vector<View> more_weights = {};
};

/// Reads a query, a key, a value and perhaps a mask, and writes what `strata::attention` gives.
struct Attention {
  double scale;
  detail::BlindQueries blind;
};

/// A built-in kernel. It writes its results, or else the arguments that its schema says.
struct KernelCall : OpCall {
  /// For each result, its position among the writes, or `undefined`.
  Dims results = {};
};

/// A call through the dispatcher, on real tensors.
struct Boxed : OpCall {
  const Node* node;
  std::string why;
  /// The results that it adopts, which are its first writes.
  std::vector<std::pair<uint32_t, uint32_t>> results = {};
  /// Compiles the call once its sizes are known.
  std::shared_ptr<detail::Planner> planner = {};
};

/// An assertion on data.
struct Check {
  const Node* node;
};

/// Marks where a buffer begins to exist, for one that no single step defines.
struct Declare {};

/// Runs its block once for each row of its reads and writes.
struct Repeat {
  SymInt length;
  bool is_reversed = false;
  /// The buffer that stands for the current row of each read, and of each write.
  std::vector<BufferId> read_rows = {};
  std::vector<BufferId> written_rows = {};
};

/// Runs its first block, and then the second for as long as the first sets the bool that it reads.
struct While {};

/// Runs the block that the int64 it reads selects, or else its only one.
struct Branch {};

/// Ends the forward pass, or the backward pass that follows it.
struct Return {
  /// How the caller gets one of the reads.
  struct Handle {
    enum class Kind : uint8_t {
      /// The buffer's own tensor.
      own,
      /// A new tensor, which is all that the caller sees of its buffer.
      sole,
      /// A view, which autograd knows of.
      view,
      /// The same tensor as the read `earlier`.
      repeated,
    };

    Kind kind = Kind::own;
    size_t earlier = 0;
    bool is_detached = false;
    bool is_without_grad = false;
  };

  std::vector<CallArgument> results;
  std::vector<Handle> handles;
  /// The operands whose geometry the function changes, as they lie afterwards.
  std::vector<View> reshaped = {};
};

struct Step {
  template <class Kind>
  [[nodiscard]] Kind* as() {
    return std::get_if<Kind>(&work);
  }
  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(&work);
  }
  template <class... Kinds>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<Kinds>(work) || ...);
  }

  /// Whether it calls this operator, which is named in full, on the CPU's own loops.
  [[nodiscard]] bool calls(std::string_view full_name) const;
  /// Null unless it is a `Map` or a `KernelCall`.
  [[nodiscard]] const OpCall* builtin_call() const;
  [[nodiscard]] bool is_fusible() const { return is<Map, Copy, Fill, Reduce>(); }
  /// Whether its writes follow from its reads, and it does nothing else but perhaps throw.
  [[nodiscard]] bool is_pure() const;
  /// For a `Map` or a `KernelCall`: the view that an argument reads, or null.
  [[nodiscard]] const View* tensor(size_t argument) const;
  [[nodiscard]] const Value& literal(size_t argument) const;
  /// Whether it is a `Map` of any overload of this operator, with no `alpha` or rounding mode.
  [[nodiscard]] bool is_plain_map(std::string_view bare_name) const;

  /// For the report. It is empty for a step that only helps another.
  std::string name;
  std::variant<Declare, Map, Copy, Fill, Reduce, Fused, Product, Pack, Layer, Attention, KernelCall,
               Boxed, Check, Repeat, While, Branch, Return>
      work;
  std::vector<View> reads = {};
  std::vector<View> writes = {};
  std::vector<Block> blocks = {};
  /// It must run, and in its turn, as a random draw must.
  bool has_effects = false;
  bool may_throw = false;
  /// It may change any shared buffer.
  bool is_barrier = false;

  // Set by `Uses`: its number, and one that follows those of all the steps within it.
  size_t position = 0;
  size_t end = 0;
};

struct Program {
  /// A view of all of a new temporary.
  View add_temporary(TensorSpec spec);
  View add_constant(Tensor tensor);

  /// The first operand in the storage of an operand, and otherwise the buffer itself.
  [[nodiscard]] BufferId memory_of(BufferId buffer) const {
    return buffers[buffer].shares_with.value_or(buffer);
  }
  /// Whether `view` is all of a buffer that only the steps can see.
  [[nodiscard]] bool is_own(const View& view) const;
  /// Whether the elements of `view` are known now.
  [[nodiscard]] bool is_fixed(const View& view) const;
  /// Those elements, on which the plan then depends.
  [[nodiscard]] Tensor bake(const View& view);

  std::vector<Buffer> buffers;
  Block steps;
  /// Its share in the packed weights, which are constants too.
  std::vector<std::shared_ptr<const Tensor>> packed;
};

/// Calls `visit(block, step)` on each step, and then on those within it. It may add steps before
/// that one.
template <class Steps, class Visit>
void for_each_step(Steps& block, const Visit& visit) {
  for (auto step = block.begin(); step != block.end(); ++step) {
    visit(block, step);
    for (auto& inner : step->blocks) {
      for_each_step(inner, visit);
    }
  }
}

/// Calls `visit(row, stack)` for each stack that `step` goes through, if it is a `Repeat`.
template <class Visit>
void for_each_row(const Step& step, const Visit& visit) {
  if (const auto* const repeat = step.as<Repeat>()) {
    for (size_t i = 0; i < step.reads.size(); ++i) {
      visit(repeat->read_rows[i], step.reads[i]);
    }
    for (size_t i = 0; i < step.writes.size(); ++i) {
      visit(repeat->written_rows[i], step.writes[i]);
    }
  }
}

/// "mm + relu"
void append_name(std::string& name, std::string_view more);

}  // namespace strata::planning
