#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/eval/check.h"
#include "lower/passes/passes.h"
#include "tools/compiler/pipeline.h"

namespace gpucg::tools {

struct PassFault {
  std::string pass;
  std::string message;  ///< The first value that differs and by how much, or what was refused.
  Location location;
};

/// Such as `after fusion, y[3] is 1.5, but should be 1.25, off by 0.25`.
std::string toString(const PassFault& fault);

struct PassReport {
  std::vector<std::string> checked;  ///< The passes that changed the program, in order.
  std::optional<PassFault> fault;
  std::string obstacle;  ///< Why some values could not be compared, if there are any.
};

/// The program as each pass left it. docs/debugging.md has the rule of the comparison.
class PassHistory {
 public:
  /// Once the flag is true, a check skips the passes that remain.
  explicit PassHistory(const std::atomic<bool>* isInterrupted = nullptr)
      : isInterrupted_(isInterrupted) {}

  /// For `readSource`. It refers to this object.
  lower::PassHook recorder();

  /// Runs the program before and after each graph pass and fusion, up to the first fault. Further
  /// `trials` have random floats. What the program as written refuses in the first is bad input.
  PassReport check(const Compilation& compilation, const SizeValues& sizes,
                   std::span<const HostTensor> inputs, const eval::CheckOptions& options,
                   std::int64_t trials) const;

 private:
  PassReport checkOnce(const Compilation& compilation, const SizeValues& sizes,
                       std::span<const HostTensor> inputs, const eval::CheckOptions& options) const;

  struct Version {
    std::string pass;
    loop::Module module;
  };

  const std::atomic<bool>* isInterrupted_;
  std::vector<Version> versions_;
  std::string lastText_;
};

/// Whose fault a device's wrong result is, if the passes are right: that of `scheduling` if the
/// simulator has it too, else of `code generation`.
PassFault blameKernels(const Compilation& compilation, const SizeValues& sizes,
                       std::span<const HostTensor> inputs, const eval::CheckOptions& options,
                       const eval::Mismatch& mismatch, bool isSimulated);

}  // namespace gpucg::tools
