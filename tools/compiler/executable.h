#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/eval/check.h"
#include "runtime/executor.h"
#include "tools/compiler/pipeline.h"

namespace gpucg::tools {

/// What `device` loads for a kernel: its PTX, or a ticket if it is the simulator.
std::string codeFor(runtime::Device& device, const KernelCode& kernel);

/// Which buffers a call brings back to the host.
enum class Keep : std::uint8_t { Outputs, OutputsAndTemporaries };

/// A compilation on a device; both must outlive it. A kernel is generated when it is first needed.
/// Any number of threads may use it at once.
class Executable {
 public:
  Executable(const Compilation& compilation, runtime::Device& device);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  Executable(Executable&&) = delete;
  Executable& operator=(Executable&&) = delete;
  ~Executable() = default;

  /// What a call would do with aligned, row-major inputs of these sizes.
  runtime::Plan plan(const SizeValues& sizes) const;

  /// Generates the plan's kernels now, in parallel.
  void generate(const runtime::Plan& plan);
  /// Also loads them on the device.
  void load(const runtime::Plan& plan);

  /// Runs to the end, and gives those of the source's buffers that were stored.
  eval::Observed call(std::span<const HostTensor> inputs, Keep keep);

  /// For calls on tensors that are on the device already.
  runtime::Executor& executor() { return executor_; }

 private:
  struct LazyKernel {
    std::mutex generating;
    std::optional<KernelCode> code;
  };

  const KernelCode& generated(int kernel);

  const Compilation* compilation_;
  runtime::Device* device_;
  std::vector<LazyKernel> kernels_;
  runtime::Executor executor_;
};

}  // namespace gpucg::tools
