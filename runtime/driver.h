#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>

#include "runtime/device.h"

/// What the vendors' libraries have in common. HIP follows CUDA's Driver API closely.
namespace gpucg::runtime {

using Result = int;
using DeviceId = int;
using Handle = void*;  ///< A context, library, module, function, stream or event.

inline constexpr Result kSuccess = 0;
/// A mode of capturing a stream, and a stream's status.
inline constexpr int kCaptureRelaxed = 2;
inline constexpr int kNotCapturing = 0;

template <class Signature>
struct Export {
  const char* symbol = nullptr;
  Signature* address = nullptr;
};

template <class... Parameters>
using Function = Export<Result(Parameters...)>;

/// The functions that differ only in their names.
struct SharedFunctions {
  Function<unsigned> init;
  Function<int*> version;

  Function<int*> deviceCount;
  Function<DeviceId*, int> deviceGet;
  Function<char*, int, DeviceId> deviceName;
  Function<int*, int, DeviceId> deviceAttribute;
  Function<std::size_t*, DeviceId> deviceMemory;
  Function<> synchronize;

  Function<Address*, std::size_t> allocate;
  Function<Address> free;
  Function<void**, std::size_t, unsigned> hostAllocate;
  Function<void*> hostFree;
  Function<Address*, void*, unsigned> hostMapping;
  Function<Address, const void*, std::size_t> upload;
  Function<void*, Address, std::size_t> download;
  Function<void*, Address, std::size_t, Handle> downloadAsync;
  Function<Address, Address, std::size_t, Handle> copy;

  Function<Handle> moduleUnload;
  Function<Handle*, Handle, const char*> moduleFunction;

  Function<Handle> streamSynchronize;
  Function<Handle, int*> streamCaptureStatus;
  Function<int*> exchangeCaptureMode;

  Function<Handle*, unsigned> eventCreate;
  Function<Handle> eventDestroy;
  Function<Handle, Handle> eventRecord;
  Function<Handle> eventSynchronize;
  Function<float*, Handle, Handle> eventElapsed;
};

/// A vendor's library, loaded and initialised. It is never unloaded, since it runs threads.
class Driver : public SharedFunctions {
 public:
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  Driver(Driver&&) = delete;
  Driver& operator=(Driver&&) = delete;
  virtual ~Driver() = default;

  /// Throws a device error, with the names of the function and of its result, if it fails.
  template <class... Parameters>
  void call(const Function<Parameters...>& function,
            std::type_identity_t<Parameters>... arguments) const {
    const Result result = function.address(arguments...);
    if (result != kSuccess) fail(function.symbol, result);
  }

  /// `doing` is such as `allocating 64 bytes`.
  [[noreturn]] void fail(std::string_view symbol, Result result, std::string_view doing = {},
                         std::string_view details = {}) const;

  /// Null if the library lacks it.
  void* find(const char* symbol) const;

  int countDevices() const;
  /// `api` is what the GPU's name starts with, such as `cuda`.
  DeviceId findDevice(std::string_view api, int ordinal) const;
  int attribute(int which, DeviceId device) const;
  /// Its name and its memory.
  DeviceProperties basicProperties(DeviceId device) const;

 protected:
  /// `library` is from `dlopen`, and `title` is such as `the NVIDIA driver`.
  Driver(void* library, const char* title, const SharedFunctions& names);

  template <class Table, class... Signatures>
  void resolveAll(Export<Signatures>&... functions) const {
    static_assert((sizeof(functions) + ...) == sizeof(Table), "a function is left out");
    ((functions.address = reinterpret_cast<Signatures*>(require(functions.symbol))), ...);
  }

 private:
  /// The result's name and meaning.
  virtual std::string explain(Result result) const = 0;

  void* require(const char* symbol) const;

  void* library_;
  const char* title_;
};

}  // namespace gpucg::runtime
