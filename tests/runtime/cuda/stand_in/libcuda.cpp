// A driver for one thread, whose device memory is the host's. It refuses what NVIDIA's refuses:
// work with no current context, an empty allocation, shared memory that was not asked for, and
// unsafe calls during a capture. Every kernel is `void(i32* to, i32 value)`, and stores the value.

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <new>
#include <sstream>
#include <string>

#include "control.h"

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr)
namespace {

constexpr int kInvalidValue = 1;
constexpr int kInvalidContext = 201;
constexpr int kInvalidPtx = 218;
constexpr int kNotFound = 500;
constexpr int kCaptureUnsupported = 900;
/// A cubin is its PTX after this.
constexpr std::string_view kCubin = "cubin of ";

struct Module {
  std::string text;
  unsigned sharedLimit = 48 * 1024;
};

struct Attribute {
  int id;
  alignas(8) int value;
};

struct Configuration {
  std::array<unsigned, 7> shape;  ///< The grid, the block and the shared bytes.
  const char* stream;
  const Attribute* attributes;
  unsigned attributeCount;
};

StandInControl& control() {
  static StandInControl instance;
  return instance;
}

/// Runs a function's body, unless the test has asked for its failure.
int serve(const char* name, const auto& body) {
  if (control().failing == name) return control().failure;
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return 0;
  } else {
    return body();
  }
}

int inContext(const char* name, const auto& body) {
  return control().contextDepth == 0 ? kInvalidContext : serve(name, body);
}

int outsideCapture(const char* name, const auto& body) {
  const bool forbidden = control().capturing && control().captureMode != 2;
  return forbidden ? kCaptureUnsupported : inContext(name, body);
}

template <class T>
T* acquire(T* resource) {
  ++control().resources;
  return resource;
}

template <class T>
void dispose(T* resource) {
  --control().resources;
  delete resource;
}

void* host(std::uint64_t address) { return reinterpret_cast<void*>(address); }

}  // namespace

extern "C" {

StandInControl* standInControl() { return &control(); }

int cuInit(unsigned /*flags*/) {
  return serve(__func__, [] { return control().devices == 0 ? 100 : 0; });
}

int cuGetErrorName(int result, const char** name) {
  *name = result == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : nullptr;
  return *name == nullptr ? kInvalidValue : 0;
}

int cuGetErrorString(int /*result*/, const char** text) {
  *text = "out of memory";
  return 0;
}

int cuDeviceGetCount(int* count) {
  return serve(__func__, [&] { *count = control().devices; });
}

int cuDeviceGet(int* device, int ordinal) {
  return serve(__func__, [&] { *device = ordinal + 10; });
}

int cuDeviceGetName(char* name, int length, int device) {
  const std::string text = "Stand-in " + std::to_string(device);
  return serve(__func__, [&] { std::strncpy(name, text.c_str(), length); });
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const std::map<int, int> values = {{5, 1000},  {6, 200}, {7, 30}, {13, 1'500'000}, {16, 108},
                                     {38, 4096}, {75, 8},  {76, 6}, {97, 100'000}};
  return serve(__func__, [&] { *value = values.at(attribute); });
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  return serve(__func__, [&] { *bytes = std::size_t{80} << 30; });
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  return serve(__func__, [&] { *context = acquire(&control()); });
}

int cuDevicePrimaryCtxRelease_v2(int /*device*/) {
  return serve(__func__, [] { --control().resources; });
}

int cuCtxGetCurrent(void** context) {
  return serve(__func__, [&] { *context = control().contextDepth > 0 ? &control() : nullptr; });
}

int cuCtxPushCurrent_v2(void* /*context*/) {
  return serve(__func__, [] { ++control().contextDepth; });
}

int cuCtxPopCurrent_v2(void** /*context*/) {
  return inContext(__func__, [] { --control().contextDepth; });
}

int cuCtxSynchronize() {
  return inContext(__func__, [] { control().lastWait = "context"; });
}

int cuStreamSynchronize(const char* stream) {
  return inContext(__func__, [&] { control().lastWait = stream == nullptr ? "default" : stream; });
}

int cuStreamIsCapturing(void* /*stream*/, int* status) {
  return inContext(__func__, [&] { *status = control().capturing ? 1 : 0; });
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  return serve(__func__, [&] { std::swap(*mode, control().captureMode); });
}

int cuMemAlloc_v2(std::uint64_t* address, std::size_t bytes) {
  if (bytes == 0) return kInvalidValue;
  return inContext(
      __func__, [&] { *address = reinterpret_cast<std::uint64_t>(acquire(operator new(bytes))); });
}

int cuMemFree_v2(std::uint64_t address) {
  return inContext(__func__, [&] {
    --control().resources;
    operator delete(host(address));
  });
}

int cuMemHostAlloc(void** block, std::size_t bytes, unsigned flags) {
  if ((flags & 2) == 0) return kInvalidValue;
  return outsideCapture(__func__,
                        [&] { *block = std::memset(acquire(operator new(bytes)), -1, bytes); });
}

int cuMemFreeHost(void* block) {
  return inContext(__func__, [&] {
    --control().resources;
    operator delete(block);
  });
}

int cuMemHostGetDevicePointer_v2(std::uint64_t* address, void* block, unsigned /*flags*/) {
  return inContext(__func__, [&] { *address = reinterpret_cast<std::uint64_t>(block); });
}

int cuMemcpyHtoD_v2(std::uint64_t to, const void* from, std::size_t bytes) {
  return inContext(__func__, [&] { std::memcpy(host(to), from, bytes); });
}

int cuMemcpyDtoH_v2(void* to, std::uint64_t from, std::size_t bytes) {
  return inContext(__func__, [&] { std::memcpy(to, host(from), bytes); });
}

int cuMemcpyDtoHAsync_v2(void* to, std::uint64_t from, std::size_t bytes, void* /*stream*/) {
  return inContext(__func__, [&] { std::memcpy(to, host(from), bytes); });
}

int cuMemcpyDtoDAsync_v2(std::uint64_t to, std::uint64_t from, std::size_t bytes,
                         void* /*stream*/) {
  return inContext(__func__, [&] { std::memcpy(host(to), host(from), bytes); });
}

int cuMemsetD8Async(std::uint64_t to, unsigned char value, std::size_t bytes, void* /*stream*/) {
  return inContext(__func__, [&] { std::memset(host(to), value, bytes); });
}

int cuLibraryLoadData(Module** library, const char* code, const int* /*options*/, void** /*values*/,
                      unsigned /*count*/, const int* /*ownOptions*/, void** /*ownValues*/,
                      unsigned /*ownCount*/) {
  return serve(__func__, [&] {
    const bool isCubin = std::string_view(code).starts_with(kCubin);
    control().compilations += isCubin ? 0 : 1;
    if (isCubin) code += kCubin.size();
    *library = acquire(new Module{{code, std::strcspn(code, "(")}});
  });
}

int nvPTXCompilerCreate(std::string** compiler, std::size_t bytes, const char* code) {
  return serve(__func__, [&] { *compiler = acquire(new std::string(code, bytes)); });
}

int nvPTXCompilerCompile(std::string* compiler, int count, const char* const* options) {
  return serve(__func__, [&] {
    ++control().compilations;
    const bool isValid = count == 1 && compiler->starts_with(".entry ");
    *compiler = std::string(kCubin) + *compiler + "(" + options[0];
    return isValid ? 0 : kInvalidPtx;
  });
}

int nvPTXCompilerGetCompiledProgramSize(const std::string* compiler, std::size_t* bytes) {
  return serve(__func__, [&] { *bytes = compiler->size(); });
}

int nvPTXCompilerGetCompiledProgram(const std::string* compiler, char* cubin) {
  return serve(__func__, [&] { compiler->copy(cubin, compiler->size()); });
}

int nvPTXCompilerDestroy(std::string** compiler) {
  return serve(__func__, [&] { dispose(*compiler); });
}

int cuLibraryUnload(Module* library) {
  return serve(__func__, [&] { dispose(library); });
}

int cuLibraryGetModule(Module** module, Module* library) {
  *module = library;
  return outsideCapture(__func__,
                        [&] { return library->text.starts_with(".entry ") ? 0 : kInvalidPtx; });
}

int cuModuleLoadDataEx(Module** module, const char* image, unsigned count, const int* options,
                       void** values) {
  return outsideCapture(__func__, [&] {
    if (std::string_view(image).starts_with(".entry ")) {
      *module = acquire(new Module{{image, std::strcspn(image, "(")}});
      return 0;
    }
    std::map<int, void*> given;
    for (unsigned i = 0; i < count; ++i) given[options[i]] = values[i];
    std::strncpy(static_cast<char*>(given.at(5)), "line 1: syntax error",
                 reinterpret_cast<std::size_t>(given.at(6)));
    return kInvalidPtx;
  });
}

int cuModuleUnload(Module* module) {
  return inContext(__func__, [&] { dispose(module); });
}

int cuModuleGetFunction(Module** function, Module* module, const char* name) {
  *function = module;
  return inContext(__func__,
                   [&] { return module->text == std::string(".entry ") + name ? 0 : kNotFound; });
}

int cuFuncGetAttribute(int* value, int attribute, Module* /*function*/) {
  return attribute == 4 ? inContext(__func__, [&] { *value = 40; }) : kInvalidValue;
}

int cuFuncSetAttribute(Module* function, int attribute, int value) {
  if (attribute == 14)
    return inContext(__func__, [&] { control().allowsLargeClusters = value != 0; });
  if (attribute != 8) return kInvalidValue;
  return inContext(__func__, [&] { function->sharedLimit = value; });
}

int cuDriverGetVersion(int* version) {
  return serve(__func__, [&] { *version = control().version; });
}

/// A map is the text of its parameters.
int cuTensorMapEncodeTiled(char* map, int type, unsigned rank, std::uint64_t address,
                           const std::uint64_t* sizes, const std::uint64_t* strides,
                           const unsigned* box, const unsigned* /*steps*/, int /*interleave*/,
                           int swizzle, int /*fetches*/, int /*fill*/) {
  if (address % 16 != 0 || reinterpret_cast<std::uintptr_t>(map) % 64 != 0) return kInvalidValue;
  std::ostringstream text;
  text << "type " << type << " at " << address << " swizzle " << swizzle;
  for (unsigned i = 0; i < rank; ++i) {
    text << ", " << box[i] << " of " << sizes[i];
    if (i > 0) text << " by " << strides[i - 1];
  }
  return inContext(__func__, [&] { std::strncpy(map, text.str().c_str(), 128); });
}

int cuLaunchKernelEx(const Configuration* configuration, const Module* function, void** parameters,
                     void** extra) {
  const auto& [shape, stream, attributes, attributeCount] = *configuration;
  if (shape.back() > function->sharedLimit || extra != nullptr) return kInvalidValue;
  return inContext(__func__, [&] {
    std::ostringstream text;
    for (const unsigned n : shape) text << n << ' ';
    text << (stream == nullptr ? "default" : stream);
    if (attributeCount > 0 && attributes->id == 6 && attributes->value == 1) text << " overlapping";
    if (control().mapParameter > 0)
      text << ' ' << static_cast<const char*>(parameters[control().mapParameter]);
    control().lastLaunch = text.str();
    std::memcpy(host(*static_cast<std::uint64_t*>(parameters[0])), parameters[1], 4);
  });
}

// An event holds a time in milliseconds, and each one recorded is 250 later than the last.
int cuEventCreate(float** event, unsigned /*flags*/) {
  return inContext(__func__, [&] { *event = acquire(new float(0)); });
}

int cuEventDestroy_v2(float* event) {
  return inContext(__func__, [&] { dispose(event); });
}

int cuEventRecord(float* event, void* /*stream*/) {
  static float now = 0;
  return inContext(__func__, [&] { *event = now += 250; });
}

int cuEventSynchronize(float* /*event*/) {
  return inContext(__func__, [] {});
}

int cuEventElapsedTime(float* milliseconds, const float* start, const float* end) {
  return inContext(__func__, [&] { *milliseconds = *end - *start; });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)
