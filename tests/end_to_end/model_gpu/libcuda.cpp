// A driver whose kernels compute nothing and take known times on a modelled clock. It has the two
// traps of benchmarking: the host is slower to queue a small kernel than the GPU is to run it, and
// a kernel is faster on memory that it has used since the cache was last swept.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <new>
#include <set>
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter)
namespace {

constexpr double kQueueMicroseconds = 6;
constexpr double kDriverCopyBytesPerMicrosecond = 1e6;  // Each is read and written: 2000 GB/s.
constexpr int kCacheBytes = 50 << 20;
constexpr std::string_view kCubin = "a cubin";

struct Kernel {
  double cold = 0;
  double warm = 0;
};

struct Model {
  double host = 0;
  double device = 0;
  std::set<std::uint64_t> cached;

  Kernel copy = {800, 800};
  Kernel matrix = {1000, 1000};
  Kernel other = {2, 1};

  double queue(double microseconds) {
    host += kQueueMicroseconds;
    device = std::max(device, host) + microseconds;
    return device;
  }
};

Model& model() {
  static Model instance;
  return instance;
}

template <class T>
int give(T* result, T value) {
  *result = value;
  return 0;
}

/// Does what succeeds whatever it returns.
int done(auto /*result*/) { return 0; }

int wait() { return give(&model().host, std::max(model().host, model().device)); }

/// For each piece of PTX, it adds a line to the file that the environment may name.
int compile(const char* code) {
  const char* log = std::getenv("MODEL_GPU_LOG");  // NOLINT(concurrency-mt-unsafe)
  if (log != nullptr && code != kCubin) std::ofstream(log, std::ios::app) << "compiled\n";
  return 0;
}

}  // namespace

extern "C" {

int cuInit(unsigned) { return 0; }
int cuGetErrorName(int, const char** name) { return give(name, "ERROR"); }
int cuGetErrorString(int, const char** text) { return give(text, "error"); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name, int length, int) {
  return done(std::strncpy(name, "Model", length));
}
int cuDeviceTotalMem_v2(std::size_t* bytes, int) { return give(bytes, std::size_t{16} << 30); }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  const std::map<int, int> values = {{5, 1 << 30},      {6, 65'535}, {7, 65'535},
                                     {13, 1'500'000},   {16, 100},   {75, 9},
                                     {38, kCacheBytes}, {76, 0},     {97, 227 << 10}};
  return give(value, values.at(attribute));
}

int cuDevicePrimaryCtxRetain(Model** context, int) { return give(context, &model()); }
int cuDevicePrimaryCtxRelease_v2(int) { return 0; }
int cuCtxGetCurrent(Model** context) { return give(context, &model()); }
int cuCtxPushCurrent_v2(void*) { return 0; }
int cuCtxPopCurrent_v2(void**) { return 0; }
int cuCtxSynchronize() { return wait(); }
int cuStreamSynchronize(void*) { return wait(); }
int cuStreamIsCapturing(void*, int* status) { return give(status, 0); }
int cuThreadExchangeStreamCaptureMode(int*) { return 0; }

int cuMemAlloc_v2(void** address, std::size_t bytes) { return give(address, operator new(bytes)); }
int cuMemFree_v2(void* address) {
  operator delete(address);
  return 0;
}
int cuMemHostAlloc(void** block, std::size_t bytes, unsigned) {
  return cuMemAlloc_v2(block, bytes);
}
int cuMemFreeHost(void* block) { return cuMemFree_v2(block); }
int cuMemHostGetDevicePointer_v2(void** address, void* block, unsigned) {
  return give(address, block);
}
int cuMemcpyHtoD_v2(void* to, const void* from, std::size_t bytes) {
  return done(std::memcpy(to, from, bytes));
}
int cuMemcpyDtoH_v2(void* to, const void* from, std::size_t bytes) {
  return done(std::memcpy(to, from, bytes));
}
int cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes, void*) {
  return cuMemcpyDtoH_v2(to, from, bytes);
}
int cuMemsetD8Async(void* to, unsigned char value, std::size_t bytes, void*) {
  return done(std::memset(to, value, bytes));
}
int cuMemcpyDtoDAsync_v2(void*, const void*, std::size_t bytes, void*) {
  if (bytes > kCacheBytes) model().cached.clear();
  return done(model().queue(static_cast<double>(bytes) / kDriverCopyBytesPerMicrosecond));
}

int nvPTXCompilerCreate(const char** compiler, std::size_t, const char* code) {
  return give(compiler, code);
}
int nvPTXCompilerCompile(const char* code, int, const char* const*) { return compile(code); }
int nvPTXCompilerGetCompiledProgramSize(void*, std::size_t* bytes) {
  return give(bytes, kCubin.size());
}
int nvPTXCompilerGetCompiledProgram(void*, char* cubin) {
  return done(kCubin.copy(cubin, kCubin.size()));
}
int nvPTXCompilerDestroy(void**) { return 0; }
int cuLibraryLoadData(Model** library, const char* code, const int*, void**, unsigned, const int*,
                      void**, unsigned) {
  compile(code);
  return give(library, &model());
}
int cuLibraryUnload(void*) { return 0; }
int cuLibraryGetModule(Model** module, Model* library) { return give(module, library); }
int cuModuleLoadDataEx(Model** module, const char*, unsigned, const int*, void**) {
  return give(module, &model());
}
int cuModuleUnload(void*) { return 0; }
int cuModuleGetFunction(Kernel** function, void*, const char* name) {
  if (name == std::string_view("ceiling_copy")) return give(function, &model().copy);
  if (name == std::string_view("ceiling_mma")) return give(function, &model().matrix);
  return give(function, &model().other);
}
int cuFuncGetAttribute(int* registers, int, void*) {
  *registers = 40;
  return 0;
}
int cuFuncSetAttribute(void*, int, int) { return 0; }
int cuDriverGetVersion(int* version) {
  const bool isOld = std::getenv("MODEL_GPU_OLD") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  return give(version, isOld ? 12'080 : 13'000);
}
int cuTensorMapEncodeTiled(void*, int, unsigned, void*, const void*, const void*, const void*,
                           const void*, int, int, int, int) {
  return 0;
}
int cuLaunchKernelEx(const void*, const Kernel* kernel, const std::uint64_t* const* parameters,
                     void**) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (std::getenv("MODEL_GPU_FAULTS") != nullptr) std::abort();
  const bool cold = model().cached.insert(*parameters[0]).second;
  return done(model().queue(cold ? kernel->cold : kernel->warm));
}

int cuEventCreate(void** event, unsigned) { return cuMemAlloc_v2(event, sizeof(double)); }
int cuEventDestroy_v2(void* event) { return cuMemFree_v2(event); }
int cuEventRecord(double* event, void*) { return give(event, model().queue(0)); }
int cuEventSynchronize(double*) { return wait(); }
int cuEventElapsedTime(float* milliseconds, const double* start, const double* end) {
  return give(milliseconds, static_cast<float>((*end - *start) / 1000));
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-named-parameter)
