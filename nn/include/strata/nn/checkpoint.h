#pragma once

#include <strata/core/generator.h>
#include <strata/nn/any_module.h>
#include <strata/nn/state_error.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::nn {

/// Saves and restores several things as one. It refers to them, so they must outlive it. Each key
/// begins with the name of its part: "model.0.weight".
///
///     const nn::Checkpoint progress{{"model", model}, {"optimizer", optimizer}, {"loader",
///     loader},
///                                   {"random", default_generator()}};
///     if (std::filesystem::exists(path)) progress.load(path);
///     ...
///     progress.save(path);
class Checkpoint {
 public:
  class Part {
   public:
    /// A module, an optimiser, a schedule, a loader, or anything else with these two methods.
    template <class T>
      requires requires(T& thing) { thing.load_state_dict(TensorMap(thing.state_dict())); }
    Part(std::string name, T& thing)
        : name_(std::move(name)),
          get_([&thing] { return thing.state_dict(); }),
          set_([&thing](const TensorMap& state) { thing.load_state_dict(state); }) {}
    Part(std::string name, const Generator& generator);
    Part(std::string name, int64_t& number);
    Part(std::string name, double& number);

   private:
    friend Checkpoint;

    std::string name_;
    std::function<TensorMap()> get_;
    std::function<void(const TensorMap&)> set_;
  };

  /// Throws ValueError for a name that is empty, has a dot or comes twice.
  Checkpoint(std::initializer_list<Part> parts);

  /// Writes a safetensors file. An earlier one stays whole until the new one is. Throws IoError.
  void save(const std::string& path) const;

  /// Restores every part, or else throws IoError or StateError and leaves them all as they were.
  /// Without `strict`, the file may hold other parts too.
  void load(const std::string& path, LoadOptions options = {}) const;

  // The same without a file.
  [[nodiscard]] TensorMap state_dict() const;
  void load_state_dict(const TensorMap& state, LoadOptions options = {}) const;

 private:
  std::vector<Part> parts_;
};

}  // namespace strata::nn

#pragma GCC visibility pop
