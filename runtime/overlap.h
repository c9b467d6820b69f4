#pragma once

#include <cstdint>
#include <span>

#include "runtime/tensor.h"

/// Whether strided tensors share bytes. Both tests are exact but for layouts so tangled that a
/// bounded search cannot tell, which count as overlapping. Tensors must have elements, and no
/// negative stride in a dimension that has several.
namespace gpucg::runtime {

bool mayOverlapItself(std::span<const std::int64_t> sizes, std::span<const std::int64_t> strides);

bool mayOverlap(const TensorView& a, const TensorView& b);

}  // namespace gpucg::runtime
