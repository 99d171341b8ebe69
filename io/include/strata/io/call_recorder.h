#pragma once

#include <strata/dispatch/mode.h>
#include <strata/io/recorded_call.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

struct CallRecorderOptions {
  /// What a replay is allowed. If unset, the default for the least precise dtype in each outcome.
  std::optional<Tolerance> tolerance = std::nullopt;
  /// A storage is written whole if it has at most this many elements, or twice its tensor's. Of a
  /// larger one only the tensor's elements are, packed in the same order of dimensions.
  int64_t whole_storage_elements = 1024;
};

/// Writes each call, forward and backward, to a file that `strata replay` can run: the arguments as
/// they were before it, then its results and writes, or its error.
///
///     CallRecorder recorder("step.jsonl");
///     ModeScope scope(recorder);
///
/// A call that the format cannot express is made all the same, and listed in `skipped()`.
class CallRecorder final : public Mode {
 public:
  /// Replaces the file. Throws IoError if it cannot be written, as any call does later on.
  explicit CallRecorder(std::string path, const CallRecorderOptions& options = {});
  ~CallRecorder() override;

  Values handle(const Op& op, Arguments args) override;

  /// How many lines the file has. Each is flushed as its call ends.
  [[nodiscard]] int64_t recorded() const { return recorded_; }

  /// "operator: reason" for each call that is not in the file.
  [[nodiscard]] const std::vector<std::string>& skipped() const { return skipped_; }

 private:
  void skip(const Op& op, std::string_view reason);
  void write(RecordedCall call);
  void check_stream() const;

  std::string path_;
  CallRecorderOptions options_;
  std::unique_ptr<std::ostream> stream_;
  int64_t recorded_ = 0;
  std::vector<std::string> skipped_;
};

}  // namespace strata

#pragma GCC visibility pop
