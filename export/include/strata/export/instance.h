#pragma once

#include <strata/export/program.h>

#include <memory>

#pragma GCC visibility push(default)

namespace strata {

/// A program would write past the end of its state, as a decoder does once its cache is full.
class CacheFullError : public IndexError {
 public:
  using IndexError::IndexError;
};

/// One user of a program, such as one conversation with a decoder. It has its own copy of the state
/// that the program writes, and shares the graph, the plans and every other tensor. So any number
/// of threads may each run an instance of one program at once.
///
///     ExportedProgram model = load_program("decoder.pt2");
///     use_plans(model);
///     ProgramInstance chat(model);
///     Tensor logits = chat(keyword("input_ids", ids), keyword("cache_position", positions));
///     chat.reset();
///
/// It keeps what it shares alive, so the program may be moved or destroyed. One that has been moved
/// from can only be assigned to or destroyed.
class ProgramInstance {
 public:
  /// Starts from the state that `program` has now. Several threads may make instances at once.
  explicit ProgramInstance(const ExportedProgram& program);
  ProgramInstance(ProgramInstance&&) noexcept;
  ProgramInstance& operator=(ProgramInstance&&) noexcept;
  ~ProgramInstance();

  /// Another instance that goes on from where this one stands, and resets to the same start.
  [[nodiscard]] ProgramInstance clone() const;

  /// Runs as the program does, but on this instance's state, and with grad mode off. Throws
  /// ExportError if the program's graph has been edited since the instance was made.
  template <class... Args>
  ValueTree operator()(const Args&... args) {
    return call(call_inputs(args...));
  }
  ValueTree call(const ValueTree& inputs);

  /// Brings back the state that it started from, also after a call has failed halfway.
  void reset();

  /// The tensors that are its own, by their paths in the program. They are not copies.
  [[nodiscard]] TensorMap state() const;

 private:
  struct Body;
  explicit ProgramInstance(std::unique_ptr<Body> body);

  std::unique_ptr<Body> body_;
};

}  // namespace strata

#pragma GCC visibility pop
