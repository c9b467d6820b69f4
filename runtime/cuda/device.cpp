#include "runtime/cuda/device.h"

#include <array>
#include <bit>
#include <mutex>
#include <string>

#include "runtime/cuda/assembler.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/tensor_map.h"
#include "runtime/gpu_context.h"
#include "runtime/text.h"

namespace gpucg::runtime {
namespace {

/// What a kernel may have without asking.
constexpr std::uint32_t kDefaultSharedBytes = 48 * 1024;
constexpr std::uint32_t kPortableClusterBlocks = 8;
/// The first driver that can capture overlapping launches in a graph.
constexpr int kOverlapVersion = 12'030;
constexpr std::size_t kLogBytes = 8192;

int versionOf(const Driver& driver) {
  int version = 0;
  driver.call(driver.version, &version);
  return version;
}

DeviceProperties propertiesOf(const Driver& driver, DeviceId device) {
  const auto attribute = [&](int which) { return driver.attribute(which, device); };
  DeviceProperties gpu = driver.basicProperties(device);
  gpu.capability = attribute(cuda::kCapabilityMajor) * 10 + attribute(cuda::kCapabilityMinor);
  gpu.multiprocessors = attribute(cuda::kMultiprocessorCount);
  gpu.maxSharedBytesPerBlock = attribute(cuda::kMaxSharedBytesOptIn);
  gpu.cacheBytes = attribute(cuda::kL2CacheSize);
  gpu.clockKilohertz = attribute(cuda::kClockRate);
  gpu.maxGrid = {attribute(cuda::kMaxGridX), attribute(cuda::kMaxGridY),
                 attribute(cuda::kMaxGridZ)};
  const int version = versionOf(driver);
  gpu.driverVersion = concat("CUDA ", version / 1000, ".", version % 1000 / 10);
  return gpu;
}

bool mentions(std::string_view ptx, std::string_view instruction) {
  return ptx.find(instruction) != std::string_view::npos;
}

/// The name of the PTX module's kernel, or nothing.
std::string entryOf(std::string_view ptx) {
  constexpr std::string_view kDirective = ".entry ";
  const std::size_t directive = ptx.find(kDirective);
  if (directive == std::string_view::npos) return "";
  ptx.remove_prefix(directive + kDirective.size());
  return std::string(ptx.substr(0, ptx.find('(')));
}

class CudaContext final : public GpuContext {
 public:
  CudaContext(int ordinal, const char* library)
      : driver_(library),
        device_(driver_.findDevice("cuda", ordinal)),
        properties_(propertiesOf(driver_, device_)),
        version_(versionOf(driver_)) {
    driver_.call(driver_.contextRetain, &context_, device_);
  }
  CudaContext(const CudaContext&) = delete;
  CudaContext& operator=(const CudaContext&) = delete;
  CudaContext(CudaContext&&) = delete;
  CudaContext& operator=(CudaContext&&) = delete;
  ~CudaContext() override { driver_.contextRelease.address(device_); }

  const Driver& driver() const override { return driver_; }
  const DeviceProperties& properties() const override { return properties_; }
  unsigned visibleHostFlags() const override { return cuda::kHostAllocDeviceMap; }

  std::optional<int> enter() const override {
    Handle current = nullptr;
    driver_.call(driver_.contextCurrent, &current);
    if (current == context_) return std::nullopt;
    driver_.call(driver_.contextPush, context_);
    return 0;
  }

  void leave(int /*previous*/) const noexcept override {
    Handle popped = nullptr;
    driver_.contextPop.address(&popped);
  }

  /// If it fails, `load` will say why.
  std::string assemble(const std::string& code) const override {
    return cuda::assemble(driver_, code, properties_.capability);
  }

  Handle load(const KernelImage& image, std::string_view binary) override {
    Handle module = binary.empty() ? nullptr : loadAsLibrary(std::string(binary).c_str());
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it ends with a zero byte.
    if (module == nullptr) module = compile(image.code.data(), image.name);

    Handle function = nullptr;
    const Result result =
        driver_.moduleFunction.address(&function, module, entryOf(image.code).c_str());
    if (result != kSuccess) {
      driver_.fail(driver_.moduleFunction.symbol, result, concat("loading kernel ", image.name));
    }
    if (image.sharedBytes > kDefaultSharedBytes) {
      driver_.call(driver_.functionSet, function, cuda::kMaxDynamicSharedBytes,
                   static_cast<int>(image.sharedBytes));
    }
    if (image.setup.clusterBlocks > kPortableClusterBlocks)
      driver_.call(driver_.functionSet, function, cuda::kAllowLargeClusters, 1);
    return function;
  }

  void unloadAll() noexcept override {
    for (Handle library : libraries_) driver_.libraryUnload.address(library);
    for (Handle module : modules_) driver_.moduleUnload.address(module);
  }

  std::optional<int> registersOf(Handle function) const override {
    int count = 0;
    driver_.call(driver_.functionGet, &count, cuda::kRegisterCount, function);
    return count;
  }

  bool overlaps(const KernelImage& image) const override {
    return mentions(image.code, "griddepcontrol.wait") && image.setup.zeroed.empty() &&
           version_ >= kOverlapVersion;
  }

  void fill(Address to, std::byte value, std::size_t bytes, Stream stream) const override {
    driver_.call(driver_.fill, to, std::to_integer<unsigned char>(value), bytes, stream);
  }

  void launch(const GpuKernel& kernel, const LaunchRequest& request,
              std::pmr::vector<void*>& parameters) const override {
    const auto check = [&](const auto& function, Result result) {
      if (result != kSuccess)
        driver_.fail(function.symbol, result, concat("launching kernel ", kernel.name));
    };
    std::pmr::vector<cuda::TensorMap> maps(kernel.setup.tensorMaps.size(),
                                           parameters.get_allocator());
    for (std::size_t i = 0; i < maps.size(); ++i) {
      check(driver_.encodeTensorMap,
            cuda::encode(driver_, kernel.setup.tensorMaps[i], request.arguments, maps[i]));
      parameters.push_back(&maps[i]);
    }

    const cuda::LaunchAttribute overlap = {.id = cuda::kOverlapPreviousKernel, .value = {1}};
    const cuda::LaunchConfig config = {.grid = request.grid,
                                       .block = {request.threads, 1, 1},
                                       .sharedBytes = request.sharedBytes,
                                       .stream = request.stream,
                                       .attributes = &overlap,
                                       .attributeCount = kernel.overlaps ? 1U : 0U};
    check(driver_.launch,
          driver_.launch.address(&config, kernel.function, parameters.data(), nullptr));
  }

 private:
  void own(std::vector<Handle>& list, Handle handle) {
    const std::scoped_lock lock(mutex_);
    list.push_back(handle);
  }

  /// The driver compiles several libraries at once, but only one plain module at a time. It keeps
  /// a copy of the code. Null if it fails.
  Handle loadAsLibrary(const char* code) {
    Handle library = nullptr;
    Handle module = nullptr;
    const Result result =
        driver_.libraryLoad.address(&library, code, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (result != kSuccess) return nullptr;
    own(libraries_, library);
    return driver_.libraryModule.address(&module, library) == kSuccess ? module : nullptr;
  }

  Handle compile(const char* ptx, std::string_view kernel) {
    if (Handle module = loadAsLibrary(ptx)) return module;

    // A library may be compiled at any later time, so it cannot be lent a buffer for the reason.
    std::string log(kLogBytes, '\0');
    std::array options = {cuda::kJitErrorLog, cuda::kJitErrorLogBytes};
    std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(kLogBytes - 1)};
    Handle module = nullptr;
    const Result result =
        driver_.moduleLoad.address(&module, ptx, options.size(), options.data(), values.data());
    if (result != kSuccess) {
      log.resize(log.find('\0'));
      driver_.fail(driver_.moduleLoad.symbol, result, concat("compiling kernel ", kernel), log);
    }
    own(modules_, module);
    return module;
  }

  cuda::Driver driver_;
  DeviceId device_;
  DeviceProperties properties_;
  int version_;
  Handle context_ = nullptr;

  std::mutex mutex_;  ///< Guards the lists.
  std::vector<Handle> libraries_;
  std::vector<Handle> modules_;
};

}  // namespace

std::vector<DeviceProperties> cudaDevices(const char* library) {
  const cuda::Driver driver(library);
  std::vector<DeviceProperties> devices(static_cast<std::size_t>(driver.countDevices()));
  for (int ordinal = 0; DeviceProperties& device : devices) {
    device = propertiesOf(driver, driver.findDevice("cuda", ordinal++));
  }
  return devices;
}

CudaDevice::CudaDevice(int ordinal, const char* library)
    : Gpu(std::make_unique<CudaContext>(ordinal, library)) {}

}  // namespace gpucg::runtime
