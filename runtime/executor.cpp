#include "runtime/executor.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/error.h"
#include "runtime/interpreter.h"
#include "runtime/text.h"

namespace gpucg::runtime {

/// The state of one `run`. It gives back whatever it has allocated and not handed out.
class Executor::Call final : public Interpreter {
 public:
  Call(Executor& executor, std::span<const TensorView> inputs, Allocator& allocator,
       const CallOptions& options)
      : Interpreter(executor.program_, inputs),
        executor_(&executor),
        allocator_(&allocator),
        options_(&options),
        addresses_(program().buffers.size()),
        outputs_(program().outputs.size()) {}

  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  Call(Call&&) = delete;
  Call& operator=(Call&&) = delete;

  ~Call() override {
    for (std::size_t i = program().inputRanks.size(); i < addresses_.size(); ++i) {
      if (const auto address = addresses_[i]) allocator_->release(static_cast<int>(i), *address);
    }
  }

  std::vector<Tensor> takeOutputs() {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i].address = addressOf(program().outputs[i]);
    }
    for (const std::uint32_t output : program().outputs) addresses_[output].reset();
    return std::move(outputs_);
  }

 private:
  void onInput(std::uint32_t buffer, Address address, std::size_t bytes) override {
    if (address == 0 && bytes > 0) {
      const BufferInfo& info = program().buffers[buffer];
      throw Error(ErrorKind::BadInput, concat("input ", info.name, " has a null address"),
                  info.place.line, info.place.column);
    }
    addresses_[buffer] = address;
  }

  void onAllocate(const BufferRequest& request) override {
    const auto buffer = static_cast<std::size_t>(request.buffer);
    if (addresses_[buffer]) misuse(buffer, "allocated twice");
    const Address address = allocator_->allocate(request);
    if (address == 0 && request.bytes > 0) {
      throw Error(ErrorKind::Device, concat("the allocator has no ", request.bytes, " bytes for ",
                                            program().buffers[buffer].name, describeSizes()));
    }
    addresses_[buffer] = address;
    if (address % kBufferAlignment != 0 && request.bytes > 0) {
      throw Error(ErrorKind::BadInput,
                  concat("the allocator's memory for ", program().buffers[buffer].name,
                         " is not aligned to ", kBufferAlignment, " bytes"));
    }
    if (request.isOutput) recordOutput(request);
  }

  void recordOutput(const BufferRequest& request) {
    const auto& ids = program().outputs;
    const auto place = std::ranges::find(ids, static_cast<std::uint32_t>(request.buffer));
    Tensor& output = outputs_[static_cast<std::size_t>(place - ids.begin())];
    output.type = request.type;
    output.sizes.assign(request.sizes.begin(), request.sizes.end());
    output.strides.assign(request.strides.begin(), request.strides.end());
  }

  void onRelease(std::uint32_t buffer) override {
    const Address address = addressOf(buffer);
    addresses_[buffer].reset();
    if (isInput(buffer)) {
      allocator_->finishInput(static_cast<int>(buffer));
    } else {
      allocator_->release(static_cast<int>(buffer), address);
    }
  }

  void onLaunch(const LaunchSite& site, const LaunchInfo& info) override {
    const KernelInfo& kernel = program().kernels[site.kernel];
    const std::array<std::uint32_t, 3> grid = checkedGrid(kernel, info);
    gatherArguments(site, kernel);
    const LaunchRequest request = {
        .kernel = executor_->handleOf(site.kernel),
        .grid = grid,
        .threads = kernel.threads,
        .sharedBytes = kernel.sharedBytes,
        .arguments = arguments_,
        .stream = options_->stream,
    };
    if (options_->aroundLaunch) {
      options_->aroundLaunch(info, request);
    } else {
      executor_->device_->launch(request);
    }
  }

  std::array<std::uint32_t, 3> checkedGrid(const KernelInfo& kernel, const LaunchInfo& info) const {
    const std::array<std::int64_t, 3>& limits = executor_->device_->properties().maxGrid;
    std::array<std::uint32_t, 3> grid = {};
    for (std::size_t i = 0; i < grid.size(); ++i) {
      if (info.grid[i] > limits[i]) {
        throw Error(ErrorKind::Unsupported,
                    concat("kernel ", kernel.name, " needs a grid of ", info.grid,
                           " blocks, but the device allows at most ", limits, describeSizes()));
      }
      grid[i] = static_cast<std::uint32_t>(info.grid[i]);
    }
    return grid;
  }

  void gatherArguments(const LaunchSite& site, const KernelInfo& kernel) {
    arguments_.clear();
    arguments_.reserve(site.buffers.size() + site.scalars.size() + 1);
    for (const std::uint32_t buffer : site.buffers) arguments_.push_back(addressOf(buffer));
    for (const Slot slot : site.scalars) {
      arguments_.push_back(static_cast<std::uint64_t>(valueOf(slot)));
    }
    if (kernel.canFail) arguments_.push_back(executor_->errorWord_.device);
  }

  Address addressOf(std::size_t buffer) const {
    const std::optional<Address>& address = addresses_[buffer];
    if (!address) misuse(buffer, "used while it has no memory");
    return *address;
  }

  [[noreturn]] void misuse(std::size_t buffer, std::string_view how) const {
    throw Error(ErrorKind::Internal,
                concat("buffer ", program().buffers[buffer].name, " is ", how));
  }

  Executor* executor_;
  Allocator* allocator_;
  const CallOptions* options_;
  std::vector<std::optional<Address>> addresses_;
  std::vector<Tensor> outputs_;
  std::vector<std::uint64_t> arguments_;
};

Executor::Executor(Program program, Device& device, KernelCompiler compiler)
    : program_(std::move(program)),
      device_(&device),
      compiler_(std::move(compiler)),
      kernels_(program_.kernels.size()) {
  validate(program_);
  if (std::ranges::any_of(program_.kernels, &KernelInfo::canFail)) {
    errorWord_ = device.newErrorWord();
  }
}

void Executor::prepare(int kernel) {
  if (kernel < 0 || std::cmp_greater_equal(kernel, kernels_.size())) {
    throw Error(ErrorKind::BadInput, concat(program_.name, " has no kernel ", kernel));
  }
  handleOf(static_cast<std::size_t>(kernel));
}

KernelHandle Executor::handleOf(std::size_t kernel) {
  LoadedKernel& loaded = kernels_[kernel];
  if (loaded.ready.load(std::memory_order_acquire)) return loaded.handle;

  const std::scoped_lock lock(loaded.loading);
  if (loaded.ready.load(std::memory_order_relaxed)) return loaded.handle;
  const KernelInfo& info = program_.kernels[kernel];
  if (info.code.empty() && !compiler_) {
    throw Error(ErrorKind::BadInput, concat("the program holds no code for kernel ", info.name));
  }
  const std::string code = info.code.empty() ? compiler_(static_cast<int>(kernel)) : info.code;
  loaded.handle = device_->load({.name = info.name, .code = code, .sharedBytes = info.sharedBytes});
  loaded.ready.store(true, std::memory_order_release);
  return loaded.handle;
}

std::vector<Tensor> Executor::run(std::span<const TensorView> inputs, Allocator& allocator,
                                  const CallOptions& options) {
  throwIfFailed();
  Call call(*this, inputs, allocator, options);
  call.interpret();
  return call.takeOutputs();
}

void Executor::throwIfFailed() {
  volatile std::int32_t* const word = errorWord_.host;
  if (word == nullptr || __atomic_load_n(word, __ATOMIC_RELAXED) == 0) return;
  // Of several threads that see the failure, one gets it.
  const std::int32_t code = __atomic_exchange_n(word, 0, __ATOMIC_RELAXED);
  if (code == 0) return;
  if (code < 0 || std::cmp_greater(code, program_.failures.size())) {
    throw Error(ErrorKind::Internal, concat("a kernel reported the unknown failure ", code));
  }
  const Message& failure = program_.failures[static_cast<std::size_t>(code - 1)];
  throw Error(ErrorKind::BadInput, failure.text, failure.place.line, failure.place.column);
}

void Executor::synchronize(Stream stream) {
  device_->synchronize(stream);
  throwIfFailed();
}

}  // namespace gpucg::runtime
