#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

/// What the formats of tensor files have in common.
namespace gpucg::tools {

struct NamedTensor {
  std::string name;
  HostTensor tensor;
};

std::uint64_t littleEndian(std::string_view bytes);

/// Copies the elements. Any byte but 0 is a true `bool`.
HostTensor tensorOf(Type type, std::vector<std::int64_t> sizes, std::string_view bytes);

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reports that `contents` is not in the `wanted` format, and what it is if that can be told.
[[noreturn]] void wrongFormat(std::string_view contents, std::string_view wanted);

}  // namespace gpucg::tools
