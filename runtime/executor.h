#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/plan.h"
#include "runtime/program.h"
#include "runtime/tensor.h"

namespace gpucg::runtime {

/// Gives the code of a kernel that the program holds none for. It is asked once for each kernel,
/// or again if it threw, and may be asked for several at the same time.
using KernelCompiler = std::function<std::string(int kernel)>;

/// Stands in for `Device::launch`, which it must call, so that it can time or record a launch.
using LaunchHook = std::function<void(const LaunchInfo& info, const LaunchRequest& request)>;

struct CallOptions {
  Stream stream = nullptr;
  LaunchHook aroundLaunch = {};
};

/// Runs a program on a device, which must outlive it. Any number of threads may use it at once.
class Executor {
 public:
  Executor(Program program, Device& device, KernelCompiler compiler = {});

  const Program& program() const { return program_; }

  /// Compiles and loads a kernel now, so that its first launch need not.
  void prepare(int kernel);

  /// Starts the call's kernels, and leaves the outputs with the allocator. It waits only where the
  /// program fetches a value. If it throws, it has released all that it allocated. It first does
  /// what `throwIfFailed` does.
  void start(Inputs inputs, Allocator& allocator, const CallOptions& options = {});

  /// The same, for a caller whose allocator keeps no record of the outputs.
  std::vector<Tensor> run(Inputs inputs, Allocator& allocator, const CallOptions& options = {});

  /// If a check on the device has failed, throws it as bad input, once. It does not wait.
  void throwIfFailed();

  /// Waits for the stream, then does what `throwIfFailed` does.
  void synchronize(Stream stream = nullptr);

 private:
  class Call;

  struct LoadedKernel {
    std::atomic<bool> ready = false;
    std::mutex loading;
    KernelHandle handle = nullptr;
  };

  KernelHandle handleOf(std::size_t kernel);

  Program program_;
  Device* device_;
  KernelCompiler compiler_;
  std::vector<LoadedKernel> kernels_;
  std::vector<bool> isUpdated_;  ///< By input.
  ErrorWord errorWord_;
};

}  // namespace gpucg::runtime
