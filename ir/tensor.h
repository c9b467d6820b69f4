#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/type.h"

namespace gpucg {

/// A tensor in host memory, row-major and little-endian.
struct HostTensor {
  Type type = Type::F32;
  std::vector<std::int64_t> sizes;
  std::vector<std::byte> bytes;
};

}  // namespace gpucg
