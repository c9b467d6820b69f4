#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/eval/check.h"
#include "runtime/executor.h"
#include "tools/compiler/pipeline.h"

namespace gpucg::tools {

/// What `device` loads for a kernel: its PTX, or a ticket if it is the simulator.
std::string codeFor(runtime::Device& device, const KernelCode& kernel);

/// Which buffers a call brings back to the host.
enum class Keep : std::uint8_t { Outputs, OutputsAndTemporaries };

/// What one call did.
struct Execution {
  eval::Observed observed;  ///< An updated input's new elements are under its mutation's value.
  eval::Fetched fetched;
  std::vector<runtime::LaunchInfo> launches;
};

/// A compilation on a device; both must outlive it. A kernel is generated when it is first needed,
/// and those that differ only in names share their machine code. Any number of threads may use it.
class Executable {
 public:
  Executable(const Compilation& compilation, runtime::Device& device);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  Executable(Executable&&) = delete;
  Executable& operator=(Executable&&) = delete;
  ~Executable() = default;

  /// What a call would do with aligned inputs. `sizes` has the strides and scalars too.
  runtime::Plan plan(const SizeValues& sizes) const;

  /// Generates the plan's kernels now, in parallel.
  void generate(const runtime::Plan& plan);
  /// Also loads them on the device.
  void load(const runtime::Plan& plan);

  /// Lays the inputs out at their declared strides, and runs to the end. `onMissingKernel` is told
  /// of each kernel that is needed before it is loaded.
  Execution execute(const SizeValues& sizes, std::span<const HostTensor> inputs, Keep keep,
                    const std::function<void(int)>& onMissingKernel = {});
  /// The same in short: `sizes` need not have what the inputs' own sizes say.
  eval::Observed call(std::span<const HostTensor> inputs, Keep keep, SizeValues sizes = {});

  /// For calls on tensors that are on the device already.
  runtime::Executor& executor() { return executor_; }

 private:
  struct LazyKernel {
    std::once_flag matching;
    int original = 0;
    std::mutex generating;
    std::optional<KernelCode> code;
  };

  /// Of the kernels with its fingerprint, the first that was asked for.
  int originalOf(int kernel);
  const KernelCode& generated(int kernel);

  const Compilation* compilation_;
  runtime::Device* device_;
  std::vector<LazyKernel> kernels_;
  std::mutex originalsMutex_;
  std::unordered_map<std::string, int> originals_;  ///< By fingerprint.
  runtime::Executor executor_;
};

}  // namespace gpucg::tools
