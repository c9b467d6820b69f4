// The CUDA driver's functions, for any number of threads, on top of backing.h.

#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <vector>

#include "backing.h"

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter)
namespace {

constexpr int kOutOfMemory = 2;
constexpr int kNotSupported = 801;
constexpr int kUnknown = 999;

int serve(const auto& body) {
  try {
    body();
    return 0;
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "the driver's backing: %s\n", error.what()));
    return kUnknown;
  }
}

template <class T>
int give(T* result, T value) {
  *result = value;
  return 0;
}

void* context() {
  static char instance = 0;
  return &instance;
}

int attribute(int which) {
  switch (which) {
    case 5:
      return 2'147'483'647;
    case 16:
      return backing::multiprocessors();
    case 75:
      return backing::capability() / 10;
    case 76:
      return backing::capability() % 10;
    case 97:
      return 227 << 10;
    default:
      return 65'535;
  }
}

}  // namespace

extern "C" {

int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { return give(version, 13'000); }
int cuGetErrorName(int, const char** name) { return give(name, "CUDA_ERROR"); }
int cuGetErrorString(int result, const char** text) {
  return give<const char*>(text, result == kOutOfMemory ? "out of memory" : "unknown");
}
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name, int length, int) {
  return serve([&] { std::strncpy(name, "Stand-in", length); });
}
int cuDeviceTotalMem_v2(std::size_t* bytes, int) { return give(bytes, std::size_t{16} << 30); }
int cuDeviceGetAttribute(int* value, int which, int) {
  return serve([&] { *value = attribute(which); });
}

int cuDevicePrimaryCtxRetain(void** retained, int) { return give(retained, context()); }
int cuDevicePrimaryCtxRelease_v2(int) { return 0; }
int cuCtxGetCurrent(void** current) { return give(current, context()); }
int cuCtxPushCurrent_v2(void*) { return 0; }
int cuCtxPopCurrent_v2(void**) { return 0; }
int cuCtxSynchronize() { return serve(backing::wait); }
int cuStreamSynchronize(void*) { return serve(backing::wait); }
int cuStreamIsCapturing(void* stream, int* status) {
  return give(status, backing::isCapturing(stream) ? 1 : 0);
}
int cuThreadExchangeStreamCaptureMode(int*) { return 0; }

int cuMemAlloc_v2(std::uint64_t* address, std::size_t bytes) {
  return serve([&] { *address = backing::allocate(bytes); });
}
int cuMemFree_v2(std::uint64_t address) {
  return serve([&] { backing::release(address); });
}
int cuMemHostAlloc(void** block, std::size_t bytes, unsigned) {
  return serve([&] { *block = operator new(bytes); });
}
int cuMemFreeHost(void* block) {
  return serve([&] { operator delete(block); });
}
int cuMemHostGetDevicePointer_v2(void** address, void* block, unsigned) {
  return give(address, block);
}
int cuMemcpyHtoD_v2(std::uint64_t to, const void* from, std::size_t bytes) {
  return serve([&] { backing::upload(to, from, bytes); });
}
int cuMemcpyDtoH_v2(void* to, std::uint64_t from, std::size_t bytes) {
  return serve([&] { backing::download(to, from, bytes); });
}
int cuMemcpyDtoHAsync_v2(void* to, std::uint64_t from, std::size_t bytes, void*) {
  return cuMemcpyDtoH_v2(to, from, bytes);
}
int cuMemsetD8Async(std::uint64_t to, unsigned char value, std::size_t bytes, void*) {
  return cuMemcpyHtoD_v2(to, std::vector<unsigned char>(bytes, value).data(), bytes);
}

int cuLibraryLoadData(void** library, const char* code, const int*, void**, unsigned, const int*,
                      void**, unsigned) {
  return serve([&] { *library = backing::load(code); });
}
int cuLibraryUnload(void*) { return 0; }
int cuLibraryGetModule(void** module, void* library) { return give(module, library); }
int cuModuleGetFunction(void** function, void* module, const char*) {
  return give(function, module);
}
int cuFuncGetAttribute(int*, int, void*) { return 1; }
int cuFuncSetAttribute(void*, int, int) { return 0; }
int cuTensorMapEncodeTiled(void*, int, unsigned, void*, const void*, const void*, const void*,
                           const void*, int, int, int, int) {
  return 0;
}
int cuLaunchKernelEx(const backing::Launch* launch, void* kernel, void** parameters, void**) {
  return serve([&] { backing::launch(kernel, *launch, parameters); });
}

// The runtime looks these up, but a compiled file needs none of them.
int cuMemcpyDtoDAsync_v2() { return kNotSupported; }
int cuModuleLoadDataEx() { return kNotSupported; }
int cuModuleUnload() { return kNotSupported; }
int cuEventCreate() { return kNotSupported; }
int cuEventDestroy_v2() { return kNotSupported; }
int cuEventRecord() { return kNotSupported; }
int cuEventSynchronize() { return kNotSupported; }
int cuEventElapsedTime() { return kNotSupported; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-named-parameter)
