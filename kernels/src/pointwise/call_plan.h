#pragma once

#include <strata/ops/pointwise_form.h>

#include <array>
#include <optional>
#include <string>

#include "pointwise/kernel.h"
#include "pointwise/loop_program.h"
#include "support/elementwise.h"

namespace strata::cpu {

/// One form of an operator, with its loop.
struct PointwiseKernel {
  [[nodiscard]] bool may_throw(DType working) const {
    return throws == Throws::on_any_dtype ||
           (throws == Throws::on_integers && !is_inexact(working));
  }

  [[nodiscard]] BlockFunction loop_for(DType working) const {
    return is_complex(working) ? complex_loop : loop;
  }

  PointwiseForm form;
  BlockFunction loop;
  BlockFunction complex_loop;
  Throws throws;
};

/// What a plan knows of one argument. Its methods take a `Value`, or else a `TensorImpl`, a
/// `Scalar` or a string.
struct PlannedArgument {
  /// A call on a tensor with more is planned each time.
  static constexpr size_t most_dims = 6;

  /// Whether the plan holds for this argument, but for the value of a number. A tensor without data
  /// and a symbolic number never match.
  [[nodiscard]] bool matches(const detail::TensorImpl& tensor) const {
    const TensorSpec& spec = tensor.spec;
    if (spec.dtype != dtype || spec.is_number != is_number || spec.shape.size() != rank) {
      return false;
    }
    for (size_t d = 0; d != rank; ++d) {
      if (spec.shape[d].word() != sizes[d] || spec.strides[d].word() != strides[d]) {
        return false;
      }
    }
    return tensor.storage.has_data();
  }
  [[nodiscard]] bool matches(const Scalar& other) const {
    return other.kind() == number.kind() && !other.is_symbolic();
  }
  [[nodiscard]] bool matches(const std::string& other) const { return other == text; }
  [[nodiscard]] bool matches(const Value& value) const {
    if (value.kind() != kind || value.is_none()) {
      return value.kind() == kind;
    }
    if (value.is_tensor()) {
      return matches(value.as<Tensor>().impl());
    }
    return value.is_number() ? matches(value.as<Scalar>()) : matches(value.as<std::string>());
  }

  /// For an argument that matches: false if it is a number of another value.
  template <class T>
  [[nodiscard]] bool has_value(const T& argument) const {
    if constexpr (std::is_same_v<T, Scalar>) {
      return argument.word() == number.word() && argument.imag_word() == number.imag_word();
    } else if constexpr (std::is_same_v<T, Value>) {
      return !argument.is_number() || has_value(argument.template as<Scalar>());
    } else {
      return true;
    }
  }

  /// Where the loop finds an argument that matches.
  [[nodiscard]] std::byte* address(const detail::TensorImpl& tensor) const {
    return tensor.storage.borrowed_data() + (tensor.spec.offset.word() * item_size);
  }
  [[nodiscard]] std::byte* address(const Scalar& /*number*/) const { return constant.address(); }
  [[nodiscard]] static std::byte* address(const std::string& /*text*/) { return nullptr; }
  [[nodiscard]] std::byte* address(const Value& value) const {
    if (value.is_tensor()) {
      return address(value.as<Tensor>().impl());
    }
    return value.is_number() ? constant.address() : nullptr;
  }

  Value::Kind kind = Value::Kind::none;

  // Of a tensor.
  DType dtype = default_dtype;
  bool is_number = false;
  /// Whether it `has_matching_strides` with the destination.
  bool is_in_step = false;
  uint32_t rank = 0;
  /// 0 if it is empty, since its offset may then lie anywhere.
  int64_t item_size = 0;
  /// Its `spanned_bytes`, if there is a destination.
  int64_t span = 0;
  std::array<int64_t, most_dims> sizes{};
  std::array<int64_t, most_dims> strides{};

  Scalar number;
  LoopConstant constant;
  std::string text;
};

/// All that follows from a pointwise call's dtypes, sizes and strides: that it is valid, the spec
/// of its result, and its loop program. Working that out costs several times what a small call
/// does, so a plan is kept for the next call that `matches`.
class CallPlan {
 public:
  enum class Output : uint8_t {
    /// A new tensor with the spec of the argument `target()`.
    like_argument,
    /// A new tensor with the spec `result()`.
    allocated,
    /// The argument `target()`.
    destination,
    /// As `allocated`, and then copied to the argument `target()`.
    copied,
  };

  CallPlan() = default;
  // Its program refers to its string.
  CallPlan(const CallPlan&) = delete;
  CallPlan& operator=(const CallPlan&) = delete;
  ~CallPlan() = default;

  /// Becomes the plan of this call. If that throws, it matches no call.
  void assign(const PointwiseKernel& kernel, Arguments args);

  /// Whether it is the plan of this call, but for the values of its numbers.
  template <class... Args>
  [[nodiscard]] bool matches(const PointwiseKernel& kernel, const Args&... args) const {
    const PlannedArgument* planned = arguments_.data();
    return kernel_ == &kernel && ((planned++)->matches(args) && ...);
  }

  /// Whether a call that it matches also has its numbers.
  template <class... Args>
  [[nodiscard]] bool has_numbers(const Args&... args) const {
    const PlannedArgument* planned = arguments_.data();
    return ((planned++)->has_value(args) && ...);
  }

  /// Checks the numbers of a call that it matches, and makes them its own.
  void update_numbers(Arguments args);

  /// Whether writing the destination, which starts at `out`, could change elements of the tensor
  /// argument `index` before they are read.
  [[nodiscard]] bool is_clobbered(size_t index, const std::byte* data, const std::byte* out) const {
    return data == out
               ? !arguments_[index].is_in_step
               : ranges_overlap(out, arguments_[target_].span, data, arguments_[index].span);
  }

  [[nodiscard]] const PlannedArgument& argument(size_t index) const { return arguments_[index]; }
  [[nodiscard]] Output output() const { return output_; }
  [[nodiscard]] size_t target() const { return target_; }
  [[nodiscard]] const TensorSpec& result() const { return result_; }
  /// Its operands are the output, and then the inputs.
  [[nodiscard]] const LoopProgram& program() const { return *program_; }

 private:
  /// False if the plan cannot tell later calls from this one.
  [[nodiscard]] bool describe_arguments(Arguments args);
  void choose_output(const PointwiseKernel& kernel, Arguments args);
  void store_numbers(const PointwiseForm& form, Arguments args);

  const PointwiseKernel* kernel_ = nullptr;
  Output output_ = Output::allocated;
  DType working_dtype_ = default_dtype;
  size_t target_ = 0;
  std::array<PlannedArgument, max_inputs + 1> arguments_;
  std::optional<LoopProgram> program_;
  TensorSpec result_;
};

/// One thread's plans of its latest few hundred kinds of call. The index only gives hints: a plan
/// may have been given to another call since, which `CallPlan::matches` finds out.
class CallPlanCache {
 public:
  /// The plans that were last used for calls with one hash, the latest first, and then nulls.
  using Bucket = std::array<CallPlan*, 4>;

  /// The calling thread's, or null if it has none yet.
  [[nodiscard]] static CallPlanCache* current() { return current_; }
  /// Makes it if need be. Null if the thread is ending, or there is no memory.
  [[nodiscard]] static CallPlanCache* acquire();

  template <class... Args>
  [[nodiscard]] Bucket& bucket(const PointwiseKernel& kernel, const Args&... args) {
    auto hash = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(&kernel));
    ((hash = mix(hash, args)), ...);
    return buckets_[(hash * 0x9E3779B97F4A7C15) >> (64 - bucket_bits)];
  }

  /// A plan to `assign` a call to: a new one, or the one that was assigned longest ago.
  [[nodiscard]] CallPlan& recycle();

  CallPlanCache();
  ~CallPlanCache();
  CallPlanCache(const CallPlanCache&) = delete;
  CallPlanCache& operator=(const CallPlanCache&) = delete;

 private:
  static constexpr int bucket_bits = 8;
  static constexpr size_t capacity = 256;

  template <class T>
  static uint64_t mix(uint64_t hash, const T& argument) {
    if constexpr (std::is_same_v<T, detail::TensorImpl>) {
      const TensorSpec& spec = argument.spec;
      return (hash * 9) + static_cast<uint64_t>(argument.numel.word()) + spec.shape.size() +
             (static_cast<uint64_t>(spec.dtype) * 8);
    } else if constexpr (std::is_same_v<T, Value>) {
      return argument.is_tensor() ? mix(hash, argument.template as<Tensor>().impl()) : hash;
    } else {
      return hash;
    }
  }

  [[nodiscard]] CallPlan* plans() { return reinterpret_cast<CallPlan*>(plans_.data()); }

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local CallPlanCache* current_ =
      nullptr;

  std::array<Bucket, size_t{1} << bucket_bits> buckets_{};
  size_t assigned_ = 0;
  /// Filled from the start, so that a thread touches only the pages that it needs.
  alignas(CallPlan) std::array<std::byte, capacity * sizeof(CallPlan)> plans_;
};

}  // namespace strata::cpu
