#pragma once

#include <strata/testing/backend_check.h>

#include <functional>
#include <set>
#include <string>
#include <vector>

// One call that is made both on the CPU and on a device.
namespace strata::backend_checking {

struct Probe {
  /// On the CPU, one for each argument of the schema. They are copied for each run.
  Values args;
  /// How it was derived from a sample. Empty for the sample itself.
  std::string variant = {};
  /// Set for arguments that were spoilt on purpose. They count only if the CPU refuses them.
  bool is_spoilt = false;
  bool checks_gradient = false;
  /// If not, a call that makes complex numbers from real ones is left out.
  bool allows_complex = false;
};

/// For composites that neither the op database nor `samples_from_schema` has samples of.
[[nodiscard]] std::vector<OpEntry> composite_entries();

/// The calls with which to check `op`, whose `entry` may be null.
[[nodiscard]] std::vector<Probe> probes_for(const Op& op, const OpEntry* entry, Coverage coverage,
                                            const DTypes& dtypes);

[[nodiscard]] std::string describe_probe(const Op& op, const Probe& probe);

/// The device did not do what the CPU does.
class Divergence : public Error {
 public:
  using Error::Error;
};

/// Puts the default generators of the CPU and of a device back where they were.
class [[nodiscard]] GeneratorRestorer {
 public:
  explicit GeneratorRestorer(Device device);
  GeneratorRestorer(const GeneratorRestorer&) = delete;
  GeneratorRestorer& operator=(const GeneratorRestorer&) = delete;
  ~GeneratorRestorer();

  [[nodiscard]] bool has_drawn() const;

 private:
  std::vector<std::pair<Generator, Generator::State>> saved_;
};

/// Makes a random call many times on the CPU and on `device`, and throws Divergence if its results
/// are distributed otherwise there.
void compare_distributions(Device device, const std::function<Values(Device)>& call);

/// Makes the call in both places, and throws Divergence if they differ. Gives whether it counted.
/// Adds the names of the primitives that the device was asked for to `reached`.
[[nodiscard]] bool compare_with_cpu(const Op& op, const Probe& probe, Device device,
                                    std::optional<Tolerance> tolerance,
                                    std::set<std::string>& reached);

}  // namespace strata::backend_checking
