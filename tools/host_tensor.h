#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace gpucg::tools {

/// Such as `f32[2, 3]`.
std::string describe(Type type, std::span<const std::int64_t> sizes);

/// The bytes of a contiguous tensor. A count that overflows is bad input.
std::uint64_t byteCount(Type type, std::span<const std::int64_t> sizes);

/// The row-major tensor whose elements lie in `storage` at `strides`, which count elements.
HostTensor rowMajor(Type type, std::span<const std::int64_t> sizes,
                    std::span<const std::int64_t> strides, std::vector<std::byte> storage);

}  // namespace gpucg::tools
