#include "fused/scalar_program.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "pointwise/kernel.h"
#include "pointwise/loop_program.h"
#include "support/transfer.h"

namespace strata::cpu {
namespace {

using detail::FusedNode;

struct ScalarInstruction;
using ScalarRoutine = void (*)(const ScalarInstruction&, std::byte* const* cells);

/// It names its output and its inputs by *cells*, each of which points to a number.
struct ScalarInstruction {
  ScalarRoutine routine;
  uint32_t out;
  std::array<uint32_t, max_inputs> in;
  const FusedNode* node;
  DType from;
  BlockFunction loop;
};

template <class T, class F>
void on_scalars(const ScalarInstruction& call, std::byte* const* cells) {
  const auto input = [&](size_t i) { return *reinterpret_cast<const T*>(cells[call.in[i]]); };
  if constexpr (std::is_invocable_v<F, T>) {
    *reinterpret_cast<T*>(cells[call.out]) = static_cast<T>(F()(input(0)));
  } else {
    *reinterpret_cast<T*>(cells[call.out]) = static_cast<T>(F()(input(0), input(1)));
  }
}

/// `Second(First(a, b), c)`, whose first result then passes through no memory.
template <class T, class First, class Second>
void on_scalars_twice(const ScalarInstruction& call, std::byte* const* cells) {
  const auto input = [&](size_t i) { return *reinterpret_cast<const T*>(cells[call.in[i]]); };
  *reinterpret_cast<T*>(cells[call.out]) = Second()(First()(input(0), input(1)), input(2));
}

struct TakenFrom {
  template <class T>
  T operator()(T a, T b) const {
    return b - a;
  }
};

/// Null unless both routines add, subtract or multiply. `is_right` if the second takes the result
/// of the first as its second input.
template <class T>
ScalarRoutine joined_routine(ScalarRoutine first, ScalarRoutine second, bool is_right) {
  ScalarRoutine joined = nullptr;
  const auto for_each_formula = [](const auto& visit) {
    visit(std::plus<>(), std::plus<>());
    visit(std::multiplies<>(), std::multiplies<>());
    visit(std::minus<>(), TakenFrom());
  };
  for_each_formula([&]<class First, class Unused>(First, Unused) {
    for_each_formula([&]<class Second, class Swapped>(Second, Swapped) {
      if (first == &on_scalars<T, First> && second == &on_scalars<T, Second>) {
        joined =
            is_right ? &on_scalars_twice<T, First, Swapped> : &on_scalars_twice<T, First, Second>;
      }
    });
  });
  return joined;
}

void by_block_loop(const ScalarInstruction& call, std::byte* const* cells) {
  call.loop({call.node->working,
             call.node->dtype,
             0,
             1,
             cells[call.out],
             {cells[call.in[0]], cells[call.in[1]], cells[call.in[2]], cells[call.in[3]]},
             call.node->option});
}

void convert_scalar(const ScalarInstruction& call, std::byte* const* cells) {
  convert(cells[call.out], call.node->dtype, cells[call.in[0]], call.from, 1);
}

template <size_t Bytes>
void move_scalar(const ScalarInstruction& call, std::byte* const* cells) {
  std::memcpy(cells[call.out], cells[call.in[0]], Bytes);
}

ScalarRoutine mover_of(DType dtype) {
  switch (element_size(dtype)) {
    case 1: return move_scalar<1>;
    case 2: return move_scalar<2>;
    case 4: return move_scalar<4>;
    default: return move_scalar<8>;
  }
}

/// For the operators that loops of numbers spend their time in. The vector loops serve the others.
template <class T>
ScalarRoutine quick_routine(std::string_view name) {
  const auto of = []<class F>(F /*formula*/) { return &on_scalars<T, F>; };
  const std::initializer_list<std::pair<std::string_view, ScalarRoutine>> routines = {
      {"add", of(std::plus<>())},
      {"sub", of(std::minus<>())},
      {"rsub", of(TakenFrom())},
      {"mul", of(std::multiplies<>())},
      {"div", of(std::divides<>())},
      {"neg", of(std::negate<>())},
      {"lt", of(std::less<>())},
      {"le", of(std::less_equal<>())},
      {"gt", of(std::greater<>())},
      {"ge", of(std::greater_equal<>())},
      {"abs", of([](T x) { return std::abs(x); })},
      {"sqrt", of([](T x) { return std::sqrt(x); })},
      {"exp", of([](T x) { return std::exp(x); })},
      {"log", of([](T x) { return std::log(x); })},
      {"sin", of([](T x) { return std::sin(x); })},
      {"cos", of([](T x) { return std::cos(x); })},
  };
  const auto found = std::ranges::find(routines, name, [](const auto& each) { return each.first; });
  return found != routines.end() ? found->second : by_block_loop;
}

/// Its cells are the operands, a null, and then a register for each node.
class ScalarProgram final : public detail::Task {
 public:
  ScalarProgram(const detail::FusedBody& body, size_t operands, std::span<const Scalar> numbers)
      : operands_(operands), registers_(body.nodes.size()), cells_(operands + 1) {
    for (size_t i = 0; i < body.nodes.size(); ++i) {
      cells_.push_back(registers_[i].address());
      cell_of_.push_back(operands + 1 + i);
    }
    for (const FusedNode& node : body.nodes) {
      if (node.kind == FusedNode::Kind::store &&
          body.nodes[node.inputs[0]].inputs[0] != FusedNode::absent) {
        cell_of_[node.inputs[0]] = node.index;
      }
    }
    for (size_t i = 0; i < body.nodes.size(); ++i) {
      compile(body.nodes, i, numbers);
    }
    join_instructions();
  }

  void run(std::byte* const* operands, std::byte* /*scratch*/) override {
    std::byte** const cells = cells_.data();
    std::copy_n(operands, operands_, cells);
    for (const ScalarInstruction& call : instructions_) {
      call.routine(call, cells);
    }
  }

  void repeat(std::span<std::byte*> operands, const int64_t* steps, int64_t count,
              std::byte* /*scratch*/) override {
    std::byte** const cells = cells_.data();
    std::ranges::copy(operands, cells);
    for (; count > 0; --count) {
      for (const ScalarInstruction& call : instructions_) {
        call.routine(call, cells);
      }
      for (uint32_t i = 0; i < operands_; ++i) {
        cells[i] += steps[i];
      }
    }
  }

 private:
  /// Moves each instruction whose result has one reader into that. The operands that it reads are
  /// not written meanwhile, since those that are written have been loaded into registers.
  void join_instructions() {
    std::vector<int> readers(cells_.size());
    for (const ScalarInstruction& call : instructions_) {
      std::ranges::for_each(call.in, [&](uint32_t cell) { ++readers[cell]; });
    }
    std::vector<ScalarInstruction*> makers(cells_.size());
    for (ScalarInstruction& call : instructions_) {
      for (size_t side = 0; side < 2; ++side) {
        ScalarInstruction* const first = call.in[side] > operands_ && readers[call.in[side]] == 1
                                             ? makers[call.in[side]]
                                             : nullptr;
        const auto join =
            call.from == DType::float64 ? joined_routine<double> : joined_routine<float>;
        if (const ScalarRoutine joined =
                first != nullptr ? join(first->routine, call.routine, side == 1) : nullptr) {
          call.in = {first->in[0], first->in[1], call.in[1 - side], operands_};
          call.routine = joined;
          first->routine = nullptr;
          break;
        }
      }
      makers[call.out] = &call;
    }
    std::erase_if(instructions_,
                  [](const ScalarInstruction& call) { return call.routine == nullptr; });
  }

  void compile(std::span<const FusedNode> nodes, size_t index, std::span<const Scalar> numbers) {
    const FusedNode& node = nodes[index];
    ScalarInstruction call{mover_of(node.dtype), cell_of_[index], {}, &node, node.dtype, nullptr};
    std::ranges::transform(node.inputs, call.in.begin(), [&](int32_t input) {
      return input == FusedNode::absent ? operands_ : cell_of_[input];
    });
    switch (node.kind) {
      case FusedNode::Kind::number:
        registers_[index] = {numbers[node.index], node.working, node.dtype};
        return;
      case FusedNode::Kind::load:
        if (!node.is_overwritten) {
          cell_of_[index] = node.index;
          return;
        }
        call.in[0] = node.index;
        break;
      case FusedNode::Kind::store:
        if (call.out = node.index; call.out == call.in[0]) {
          return;
        }
        break;
      case FusedNode::Kind::convert:
        call.routine = convert_scalar;
        call.from = nodes[node.inputs[0]].dtype;
        break;
      default: call.loop = find_loop(*node.op); call.routine = routine_for(node, nodes, numbers);
    }
    instructions_.push_back(call);
  }

  static ScalarRoutine routine_for(const FusedNode& node, std::span<const FusedNode> nodes,
                                   std::span<const Scalar> numbers) {
    const FusedNode* const alpha =
        node.inputs[2] != FusedNode::absent ? &nodes[node.inputs[2]] : nullptr;
    const bool is_plain = node.option.empty() &&
                          (alpha == nullptr ||
                           (alpha->kind == FusedNode::Kind::number && numbers[alpha->index].is(1)));
    if (!is_plain || !is_floating(node.dtype)) {
      return by_block_loop;
    }
    const std::string_view name = node.op->schema().bare_name();
    return node.dtype == DType::float64 ? quick_routine<double>(name) : quick_routine<float>(name);
  }

  uint32_t operands_;
  std::vector<LoopConstant> registers_;
  std::vector<std::byte*> cells_;
  std::vector<uint32_t> cell_of_;
  std::vector<ScalarInstruction> instructions_;
};

}  // namespace

detail::TaskPtr make_scalar_program(const detail::FusedBody& body, size_t operands,
                                    std::span<const Scalar> numbers) {
  return std::make_unique<ScalarProgram>(body, operands, numbers);
}

}  // namespace strata::cpu
