#include "tools/compiler/arguments.h"

#include <bit>
#include <utility>

#include "backends/program/encoder.h"
#include "ir/eval/shapes.h"
#include "ir/ranges.h"
#include "tools/compiler/sizes.h"
#include "tools/host_tensor.h"

namespace gpucg::tools {

Arguments::Arguments(const Source& source, const SizeValues& sizes) : inputs_(source.inputs()) {
  for (const Buffer& input : inputs_) {
    tensors_.push_back({.type = backends::toRuntime(input.type),
                        .sizes = eval::shapeOf(input.sizes, sizes),
                        .strides = stridesOf(input, sizes)});
  }
  for (const ScalarInput& scalar : source.module.scalars) {
    const std::int64_t value = evaluate(Index::signedSize(scalar.symbol), sizes);
    scalars_.push_back(isFloat(scalar.type) ? runtime::HostScalar(std::bit_cast<double>(value))
                                            : value);
  }
}

void Arguments::upload(std::span<const HostTensor> tensors, CallMemory& memory) {
  ensure(tensors.size() == tensors_.size(), "{} tensors for {} inputs", tensors.size(),
         tensors_.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const HostTensor& tensor = tensors[i];
    ensure(tensor.type == inputs_[i].type && tensor.sizes == tensors_[i].sizes,
           "the tensor for {} does not fit it", inputs_[i].name);
    tensors_[i].address = isRowMajor(tensor.sizes, tensors_[i].strides)
                              ? memory.upload(tensor.bytes)
                              : memory.upload(layOut(tensor, tensors_[i].strides));
  }
}

HostTensor Arguments::download(BufferId input, runtime::Device& device) const {
  const auto& [type, address, sizes, strides] = tensors_[input];
  std::vector<std::byte> storage(bytesOf(input));
  device.download(storage, address);
  if (isRowMajor(sizes, strides)) return {inputs_[input].type, sizes, std::move(storage)};
  HostTensor tensor = rowMajor(inputs_[input].type, sizes, strides, storage);
  ensure(layOut(tensor, strides) == storage, "a kernel wrote between the elements of {}",
         inputs_[input].name);
  return tensor;
}

std::uint64_t Arguments::bytesOf(BufferId input) const {
  return spanBytes(inputs_[input].type, tensors_[input].sizes, tensors_[input].strides);
}

std::vector<runtime::TensorView> Arguments::views() const {
  return mapped(tensors_, &runtime::Tensor::view);
}

}  // namespace gpucg::tools
