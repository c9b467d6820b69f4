#include "tools/compiler/call_memory.h"

#include <utility>

#include "backends/program/encoder.h"
#include "runtime/cuda/device.h"
#include "tools/host_tensor.h"

namespace gpucg::tools {

CallMemory::~CallMemory() {
  for (const runtime::Address address : reserved_) device_->release(address);
}

runtime::Address CallMemory::reserve(std::size_t bytes) {
  return reserved_.emplace_back(device_->allocate(bytes));
}

std::vector<runtime::TensorView> CallMemory::upload(std::span<const HostTensor> tensors) {
  std::vector<runtime::TensorView> views;
  for (const HostTensor& tensor : tensors) {
    const runtime::Address address = reserve(tensor.bytes.size());
    device_->upload(address, tensor.bytes);
    views.push_back({backends::toRuntime(tensor.type), address, tensor.sizes});
  }
  return views;
}

HostTensor CallMemory::download(BufferId buffer) const {
  const auto& [tensor, bytes] = buffers_.at(buffer);
  std::vector<std::byte> storage(bytes);
  device_->download(storage, tensor.address);
  return rowMajor(backends::fromRuntime(tensor.type), tensor.sizes, tensor.strides,
                  std::move(storage));
}

runtime::Address CallMemory::allocate(const runtime::BufferRequest& request) {
  const runtime::Address address = reserve(request.bytes);
  if (auto* gpu = dynamic_cast<runtime::CudaDevice*>(device_)) {
    gpu->fill(address, std::byte{0xff}, request.bytes);
  }
  buffers_[request.buffer] = {{.type = request.type,
                               .address = address,
                               .sizes = {request.sizes.begin(), request.sizes.end()},
                               .strides = {request.strides.begin(), request.strides.end()}},
                              request.bytes};
  return address;
}

}  // namespace gpucg::tools
