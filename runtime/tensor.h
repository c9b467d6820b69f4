#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/device.h"

namespace gpucg::runtime {

/// The compiler's `Type`, value for value.
enum class ElementType : std::uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

bool isValid(ElementType type);
std::string_view nameOf(ElementType type);
int byteSize(ElementType type);

/// A tensor in device memory, whose shape someone else keeps.
struct TensorView {
  ElementType type = ElementType::F32;
  Address address = 0;
  std::span<const std::int64_t> sizes;
  std::span<const std::int64_t> strides;  ///< In elements. None means row-major.
};

/// A result. Its memory came from the caller's allocator, and is the caller's to release.
struct Tensor {
  ElementType type = ElementType::F32;
  Address address = 0;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;

  TensorView view() const { return {type, address, sizes, strides}; }
};

}  // namespace gpucg::runtime
