#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "runtime/driver.h"

/// The part of the CUDA Driver API that gpucg uses, declared here so that no toolkit is needed.
namespace gpucg::runtime::cuda {

inline constexpr Result kStubLibrary = 34;
inline constexpr Result kNoDevice = 100;

// CUdevice_attribute.
inline constexpr int kMaxGridX = 5;
inline constexpr int kMaxGridY = 6;
inline constexpr int kMaxGridZ = 7;
inline constexpr int kClockRate = 13;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kL2CacheSize = 38;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;
inline constexpr int kMaxSharedBytesOptIn = 97;

// CUfunction_attribute.
inline constexpr int kRegisterCount = 4;
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kAllowLargeClusters = 14;

// CUlaunchAttributeID.
inline constexpr int kOverlapPreviousKernel = 6;

// CUtensorMapDataType, CUtensorMapInterleave, CUtensorMapL2promotion and CUtensorMapFloatOOBfill.
inline constexpr int kMapU8 = 0;
inline constexpr int kMapU16 = 1;
inline constexpr int kMapU32 = 2;
inline constexpr int kMapU64 = 4;
inline constexpr int kMapTf32 = 11;
inline constexpr int kMapNotInterleaved = 0;
inline constexpr int kMapFetches256Bytes = 3;
inline constexpr int kMapFillsZeros = 0;

// CUjit_option.
inline constexpr int kJitErrorLog = 5;
inline constexpr int kJitErrorLogBytes = 6;

// Flags of cuMemHostAlloc.
inline constexpr unsigned kHostAllocDeviceMap = 2;

struct alignas(64) TensorMap {
  std::array<std::uint64_t, 16> opaque;
};

struct LaunchAttribute {
  int id = 0;
  alignas(8) std::array<int, 16> value = {};
};

struct LaunchConfig {
  std::array<unsigned, 3> grid = {};
  std::array<unsigned, 3> block = {};
  unsigned sharedBytes = 0;
  Handle stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  unsigned attributeCount = 0;
};

/// Where cuda.h renames a function to `_v2`, so must its symbol here: the plain name is an older
/// function, with 32-bit sizes.
inline constexpr SharedFunctions kSharedFunctions = {
    .init = {"cuInit"},
    .version = {"cuDriverGetVersion"},
    .deviceCount = {"cuDeviceGetCount"},
    .deviceGet = {"cuDeviceGet"},
    .deviceName = {"cuDeviceGetName"},
    .deviceAttribute = {"cuDeviceGetAttribute"},
    .deviceMemory = {"cuDeviceTotalMem_v2"},
    .synchronize = {"cuCtxSynchronize"},
    .allocate = {"cuMemAlloc_v2"},
    .free = {"cuMemFree_v2"},
    .hostAllocate = {"cuMemHostAlloc"},
    .hostFree = {"cuMemFreeHost"},
    .hostMapping = {"cuMemHostGetDevicePointer_v2"},
    .upload = {"cuMemcpyHtoD_v2"},
    .download = {"cuMemcpyDtoH_v2"},
    .downloadAsync = {"cuMemcpyDtoHAsync_v2"},
    .copy = {"cuMemcpyDtoDAsync_v2"},
    .moduleUnload = {"cuModuleUnload"},
    .moduleFunction = {"cuModuleGetFunction"},
    .streamSynchronize = {"cuStreamSynchronize"},
    .streamCaptureStatus = {"cuStreamIsCapturing"},
    .exchangeCaptureMode = {"cuThreadExchangeStreamCaptureMode"},
    .eventCreate = {"cuEventCreate"},
    .eventDestroy = {"cuEventDestroy_v2"},
    .eventRecord = {"cuEventRecord"},
    .eventSynchronize = {"cuEventSynchronize"},
    // Its `_v2` has the same parameters, but older drivers lack it.
    .eventElapsed = {"cuEventElapsedTime"},
};

struct Functions {
  Function<Result, const char**> errorName = {"cuGetErrorName"};
  Function<Result, const char**> errorString = {"cuGetErrorString"};

  Function<Handle*, DeviceId> contextRetain = {"cuDevicePrimaryCtxRetain"};
  Function<DeviceId> contextRelease = {"cuDevicePrimaryCtxRelease_v2"};
  Function<Handle*> contextCurrent = {"cuCtxGetCurrent"};
  Function<Handle> contextPush = {"cuCtxPushCurrent_v2"};
  Function<Handle*> contextPop = {"cuCtxPopCurrent_v2"};

  Function<Address, unsigned char, std::size_t, Handle> fill = {"cuMemsetD8Async"};

  /// The code, then the names, values and count of the compiler's options and of the library's.
  Function<Handle*, const void*, int*, void**, unsigned, int*, void**, unsigned> libraryLoad = {
      "cuLibraryLoadData"};
  Function<Handle> libraryUnload = {"cuLibraryUnload"};
  Function<Handle*, Handle> libraryModule = {"cuLibraryGetModule"};
  Function<Handle*, const void*, unsigned, int*, void**> moduleLoad = {"cuModuleLoadDataEx"};
  Function<int*, int, Handle> functionGet = {"cuFuncGetAttribute"};
  Function<Handle, int, int> functionSet = {"cuFuncSetAttribute"};
  /// The configuration, function, parameters and extra options.
  Function<const LaunchConfig*, Handle, void**, void**> launch = {"cuLaunchKernelEx"};
  /// The map, type, rank, address, sizes, strides in bytes, box, steps within the box,
  /// interleaving, swizzle, width of fetches and fill.
  Function<TensorMap*, int, std::uint32_t, void*, const std::uint64_t*, const std::uint64_t*,
           const std::uint32_t*, const std::uint32_t*, int, int, int, int>
      encodeTensorMap = {"cuTensorMapEncodeTiled"};
};

class Driver final : public runtime::Driver, public Functions {
 public:
  explicit Driver(const char* library);

 private:
  std::string explain(Result result) const override;
};

}  // namespace gpucg::runtime::cuda
