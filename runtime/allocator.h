#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/device.h"
#include "runtime/tensor.h"

namespace gpucg::runtime {

/// Kernels rely on this alignment, in bytes, of all that an allocator gives.
inline constexpr std::size_t kBufferAlignment = 16;

struct BufferRequest {
  int buffer = 0;         ///< Its place in `Program::buffers`.
  bool isOutput = false;  ///< Whether it is an output, or its memory may move to one.
  ElementType type = ElementType::F32;
  std::span<const std::int64_t> sizes;
  std::span<const std::int64_t> strides;
  std::size_t bytes = 0;  ///< May be 0.
};

/// The caller's source of memory for outputs and temporaries. In a loop, a buffer gets memory once
/// a round. When a call returns, exactly the outputs have memory, and it is the caller's.
class Allocator {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  Allocator(Allocator&&) = delete;
  Allocator& operator=(Allocator&&) = delete;
  virtual ~Allocator() = default;

  virtual Address allocate(const BufferRequest& request) = 0;

  /// Takes back a buffer's memory. Its kernels may still be running: only later work on the call's
  /// stream may use the memory at once.
  virtual void release(int buffer, Address address) noexcept = 0;

  /// Says that `to`, which had no memory, now has that of `from`, with the same type and layout.
  /// Only an allocator that keeps something for each buffer needs to follow.
  virtual void move(int /*to*/, int /*from*/) {}

  /// Says that the call's last kernel to read an input has been launched, unless it is updated.
  virtual void finishInput(int /*buffer*/) noexcept {}
};

/// Asks the device each time.
class DeviceAllocator final : public Allocator {
 public:
  explicit DeviceAllocator(Device& device) : device_(&device) {}

  Address allocate(const BufferRequest& request) override {
    return device_->allocate(request.bytes);
  }
  void release(int /*buffer*/, Address address) noexcept override { device_->release(address); }

 private:
  Device* device_;
};

}  // namespace gpucg::runtime
