#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "runtime/device.h"

namespace gpucg::runtime {

inline constexpr const char* kCudaLibrary = "libcuda.so.1";

/// The NVIDIA GPUs, by ordinal. If there is no driver or no GPU, a device error says which.
std::vector<DeviceProperties> cudaDevices(const char* library = kCudaLibrary);

/// An NVIDIA GPU, in its primary context, which it shares with the rest of the process. Any thread
/// may call it, and keeps its own current context.
class CudaDevice final : public Device {
 public:
  /// A point in a stream's work. It lasts as long as the device.
  using Event = void*;

  explicit CudaDevice(int ordinal = 0, const char* library = kCudaLibrary);
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  CudaDevice(CudaDevice&&) = delete;
  CudaDevice& operator=(CudaDevice&&) = delete;
  ~CudaDevice() override;

  const DeviceProperties& properties() const override;
  Address allocate(std::size_t bytes) override;
  /// Waits for the work before it.
  void release(Address address) noexcept override;
  void upload(Address to, std::span<const std::byte> from) override;
  void download(std::span<std::byte> to, Address from) override;
  /// Bad input while the stream is being captured.
  void fetch(std::span<std::byte> to, Address from, Stream stream) override;
  /// These two leave a capture undisturbed. Equal code is compiled once.
  KernelHandle load(const KernelImage& image) override;
  ErrorWord newErrorWord() override;
  void launch(const LaunchRequest& request) override;
  void synchronize(Stream stream) override;
  void synchronizeAllStreams();

  /// These two do not wait.
  void copy(Address to, Address from, std::size_t bytes, Stream stream = nullptr);
  void fill(Address to, std::byte value, std::size_t bytes, Stream stream = nullptr);

  Event newEvent();
  void record(Event event, Stream stream = nullptr);
  /// Waits for `end`.
  double secondsBetween(Event start, Event end);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpucg::runtime
