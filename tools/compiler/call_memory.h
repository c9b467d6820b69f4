#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "ir/buffer.h"
#include "ir/tensor.h"
#include "runtime/allocator.h"

namespace gpucg::tools {

/// The device memory of one call. Nothing is released before the destructor, so that the call's
/// temporaries can be read, and its launches repeated.
class CallMemory final : public runtime::Allocator {
 public:
  explicit CallMemory(runtime::Device& device) : device_(&device) {}
  CallMemory(const CallMemory&) = delete;
  CallMemory& operator=(const CallMemory&) = delete;
  CallMemory(CallMemory&&) = delete;
  CallMemory& operator=(CallMemory&&) = delete;
  ~CallMemory() override;

  runtime::Address reserve(std::size_t bytes);

  /// The views refer to the tensors' sizes.
  std::vector<runtime::TensorView> upload(std::span<const HostTensor> tensors);

  bool holds(BufferId buffer) const { return buffers_.contains(buffer); }
  HostTensor download(BufferId buffer) const;

  /// On a GPU the memory is filled with NaN, so that an element that is never written shows.
  runtime::Address allocate(const runtime::BufferRequest& request) override;
  void release(int /*buffer*/, runtime::Address /*address*/) noexcept override {}

 private:
  struct Allocation {
    runtime::Tensor tensor;
    std::size_t bytes = 0;
  };

  runtime::Device* device_;
  std::vector<runtime::Address> reserved_;
  std::map<BufferId, Allocation> buffers_;
};

}  // namespace gpucg::tools
