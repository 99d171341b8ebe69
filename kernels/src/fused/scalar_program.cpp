#include "fused/scalar_program.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "fused/pairing.h"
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

template <class T, Arithmetic First, Arithmetic Second>
void pair_on_scalars(const ScalarInstruction& call, std::byte* const* cells) {
  const auto input = [&](size_t i) { return *reinterpret_cast<const T*>(cells[call.in[i]]); };
  const auto compute = [](Arithmetic how, T a, T b) {
    return how == Arithmetic::add        ? a + b
           : how == Arithmetic::multiply ? a * b
           : how == Arithmetic::subtract ? a - b
                                         : b - a;
  };
  *reinterpret_cast<T*>(cells[call.out]) =
      compute(Second, compute(First, input(0), input(1)), input(2));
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
    case 8: return move_scalar<8>;
    default: return move_scalar<16>;
  }
}

/// For the operators that loops of numbers spend their time in. The vector loops serve the others.
template <class T>
ScalarRoutine quick_routine(std::string_view name) {
  const auto of = []<class F>(F /*formula*/) { return &on_scalars<T, F>; };
  const std::initializer_list<std::pair<std::string_view, ScalarRoutine>> routines = {
      {"add", of(std::plus<>())},
      {"sub", of(std::minus<>())},
      {"rsub", of([](T a, T b) { return b - a; })},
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
  ScalarProgram(detail::FusedBody given, size_t operands, std::span<const Scalar> numbers)
      : body_(std::move(given)),
        operands_(operands),
        registers_(body_.nodes.size()),
        cells_(operands + 1) {
    const detail::FusedBody& body = body_;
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
        if (!node.overwritten_by) {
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
      default:
        call.loop = find_loop(*node.op, node.dtype);
        call.routine = routine_for(node, nodes, numbers);
    }
    instructions_.push_back(call);
  }

  static ScalarRoutine routine_for(const FusedNode& node, std::span<const FusedNode> nodes,
                                   std::span<const Scalar> numbers) {
    if (node.pair) {
      return for_pair(*node.pair, [&]<Arithmetic First, Arithmetic Second>() {
        return node.dtype == DType::float64 ? &pair_on_scalars<double, First, Second>
                                            : &pair_on_scalars<float, First, Second>;
      });
    }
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

  detail::FusedBody body_;
  uint32_t operands_;
  std::vector<LoopConstant> registers_;
  std::vector<std::byte*> cells_;
  std::vector<uint32_t> cell_of_;
  std::vector<ScalarInstruction> instructions_;
};

}  // namespace

detail::TaskPtr make_scalar_program(detail::FusedBody body, size_t operands,
                                    std::span<const Scalar> numbers) {
  return std::make_unique<ScalarProgram>(std::move(body), operands, numbers);
}

}  // namespace strata::cpu
