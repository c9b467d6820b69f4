#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <span>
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

  /// Starts the call's kernels, and gives the outputs without waiting for them. If it throws, it
  /// has released all that it allocated. It first does what `throwIfFailed` does.
  std::vector<Tensor> run(std::span<const TensorView> inputs, Allocator& allocator,
                          const CallOptions& options = {});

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
  ErrorWord errorWord_;
};

}  // namespace gpucg::runtime
