// Where cuda.h is installed, this compiles only if the runtime's own declarations agree with it.

#include "../declarations.h"

#include "runtime/cuda/driver.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

namespace gpucg::runtime::cuda {
namespace {

#ifdef CUDA_VERSION

constexpr Declared<Functions> kOurs = {kSharedFunctions};

CHECK_DECLARED(init, cuInit);
CHECK_DECLARED(errorName, cuGetErrorName);
CHECK_DECLARED(errorString, cuGetErrorString);
CHECK_DECLARED(deviceCount, cuDeviceGetCount);
CHECK_DECLARED(deviceGet, cuDeviceGet);
CHECK_DECLARED(deviceName, cuDeviceGetName);
CHECK_DECLARED(deviceAttribute, cuDeviceGetAttribute);
CHECK_DECLARED(deviceMemory, cuDeviceTotalMem);
CHECK_DECLARED(contextRetain, cuDevicePrimaryCtxRetain);
CHECK_DECLARED(contextRelease, cuDevicePrimaryCtxRelease);
CHECK_DECLARED(contextCurrent, cuCtxGetCurrent);
CHECK_DECLARED(contextPush, cuCtxPushCurrent);
CHECK_DECLARED(contextPop, cuCtxPopCurrent);
CHECK_DECLARED(synchronize, cuCtxSynchronize);
CHECK_DECLARED(allocate, cuMemAlloc);
CHECK_DECLARED(free, cuMemFree);
CHECK_DECLARED(hostAllocate, cuMemHostAlloc);
CHECK_DECLARED(hostFree, cuMemFreeHost);
CHECK_DECLARED(hostMapping, cuMemHostGetDevicePointer);
CHECK_DECLARED(upload, cuMemcpyHtoD);
CHECK_DECLARED(download, cuMemcpyDtoH);
CHECK_DECLARED(downloadAsync, cuMemcpyDtoHAsync);
CHECK_DECLARED(copy, cuMemcpyDtoDAsync);
CHECK_DECLARED(fill, cuMemsetD8Async);
CHECK_DECLARED(libraryLoad, cuLibraryLoadData);
CHECK_DECLARED(libraryUnload, cuLibraryUnload);
CHECK_DECLARED(libraryModule, cuLibraryGetModule);
CHECK_DECLARED(moduleLoad, cuModuleLoadDataEx);
CHECK_DECLARED(moduleUnload, cuModuleUnload);
CHECK_DECLARED(moduleFunction, cuModuleGetFunction);
CHECK_DECLARED(functionGet, cuFuncGetAttribute);
CHECK_DECLARED(functionSet, cuFuncSetAttribute);
CHECK_DECLARED(launch, cuLaunchKernelEx);
CHECK_DECLARED(version, cuDriverGetVersion);
CHECK_DECLARED(encodeTensorMap, cuTensorMapEncodeTiled);
CHECK_DECLARED(streamSynchronize, cuStreamSynchronize);
CHECK_DECLARED(streamCaptureStatus, cuStreamIsCapturing);
CHECK_DECLARED(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode);
CHECK_DECLARED(eventCreate, cuEventCreate);
CHECK_DECLARED(eventDestroy, cuEventDestroy);
CHECK_DECLARED(eventRecord, cuEventRecord);
CHECK_DECLARED(eventSynchronize, cuEventSynchronize);
// The runtime takes the first version of this one, which every driver has.
static_assert(matches(kOurs.eventElapsed, "cuEventElapsedTime",
                      static_cast<decltype(&cuEventElapsedTime)>(nullptr)));

static_assert(kSuccess == CUDA_SUCCESS && kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kStubLibrary == CUDA_ERROR_STUB_LIBRARY);
static_assert(kMaxGridX == CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
static_assert(kMaxGridY == CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y);
static_assert(kMaxGridZ == CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z);
static_assert(kClockRate == CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
static_assert(kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kL2CacheSize == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
static_assert(kCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kMaxSharedBytesOptIn == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(kRegisterCount == CU_FUNC_ATTRIBUTE_NUM_REGS);
static_assert(kMaxDynamicSharedBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kAllowLargeClusters == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
static_assert(kOverlapPreviousKernel == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributeCount) == offsetof(CUlaunchConfig, numAttrs));
static_assert(kMapU8 == CU_TENSOR_MAP_DATA_TYPE_UINT8 && kMapU16 == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(kMapU32 == CU_TENSOR_MAP_DATA_TYPE_UINT32 &&
              kMapU64 == CU_TENSOR_MAP_DATA_TYPE_UINT64);
static_assert(kMapTf32 == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
static_assert(kMapNotInterleaved == CU_TENSOR_MAP_INTERLEAVE_NONE);
static_assert(kMapFetches256Bytes == CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
static_assert(kMapFillsZeros == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
static_assert(kJitErrorLog == CU_JIT_ERROR_LOG_BUFFER);
static_assert(kJitErrorLogBytes == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(kCaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kNotCapturing == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(kHostAllocDeviceMap == CU_MEMHOSTALLOC_DEVICEMAP);

#endif

}  // namespace
}  // namespace gpucg::runtime::cuda
