#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/loop/loop.h"
#include "ir/tensor.h"

/// Buffers at known sizes, and whether tensors fit them.
namespace gpucg::eval {

using Shape = std::vector<std::int64_t>;

Shape shapeOf(std::span<const Index> extents, const SizeValues& sizes);
/// More than 2^63 is bad input.
std::int64_t countOf(std::span<const std::int64_t> shape);

/// Throws bad input unless the sizes meet the requirements and the tensors fit the inputs.
void checkArguments(const loop::Module& module, const SizeValues& sizes,
                    std::span<const HostTensor> inputs);

/// Throws bad input unless the tensor has the buffer's type and shape.
void checkFit(const Buffer& buffer, const SizeValues& sizes, const HostTensor& tensor);

/// A tensor of zeros with the buffer's type and shape.
HostTensor tensorFor(const Buffer& buffer, const SizeValues& sizes);

}  // namespace gpucg::eval
