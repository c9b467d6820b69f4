#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include "runtime/error.h"
#include "runtime/text.h"

namespace gpucg::runtime::cuda {
namespace {

void* open(const char* library) {
  if (void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL)) return handle;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  throw Error(ErrorKind::Device, concat("no NVIDIA driver was found: ", dlerror()));
}

}  // namespace

Driver::Driver(const char* library)
    : runtime::Driver(open(library), "the NVIDIA driver", kSharedFunctions) {
  resolveAll<Functions>(errorName, errorString, contextRetain, contextRelease, contextCurrent,
                        contextPush, contextPop, fill, libraryLoad, libraryUnload, libraryModule,
                        moduleLoad, functionGet, functionSet, launch, encodeTensorMap);

  const Result result = init.address(0);
  if (result == kStubLibrary) {
    // The stub cannot even name its error.
    throw Error(ErrorKind::Device,
                concat("no NVIDIA driver was found: ", library, " is the CUDA toolkit's stub"));
  }
  if (result != kSuccess && result != kNoDevice) fail(init.symbol, result);
  if (result == kNoDevice || countDevices() == 0) {
    throw Error(ErrorKind::Device, "the NVIDIA driver finds no GPU");
  }
}

std::string Driver::explain(Result result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (errorName.address(result, &name) == kSuccess &&
      errorString.address(result, &meaning) == kSuccess && name != nullptr && meaning != nullptr) {
    return concat(name, " (", meaning, ")");
  }
  return concat("CUDA error ", result);
}

}  // namespace gpucg::runtime::cuda
