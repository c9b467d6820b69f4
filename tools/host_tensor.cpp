#include "tools/host_tensor.h"

#include <algorithm>
#include <utility>

#include <fmt/ranges.h>

#include "ir/error.h"

namespace gpucg::tools {
namespace {

bool isRowMajor(std::span<const std::int64_t> sizes, std::span<const std::int64_t> strides) {
  std::int64_t elements = 1;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] != 1 && strides[d] != elements) return false;
    elements *= sizes[d];
  }
  return true;
}

}  // namespace

std::string describe(Type type, std::span<const std::int64_t> sizes) {
  return fmt::format("{}[{}]", nameOf(type), fmt::join(sizes, ", "));
}

std::uint64_t byteCount(Type type, std::span<const std::int64_t> sizes) {
  if (std::ranges::count(sizes, 0) > 0) return 0;
  std::int64_t bytes = byteSize(type);
  for (const std::int64_t size : sizes) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      badInput({}, "{} has too many elements", describe(type, sizes));
    }
  }
  return static_cast<std::uint64_t>(bytes);
}

HostTensor rowMajor(Type type, std::span<const std::int64_t> sizes,
                    std::span<const std::int64_t> strides, std::vector<std::byte> storage) {
  HostTensor tensor{type, {sizes.begin(), sizes.end()}};
  const std::uint64_t bytes = byteCount(type, sizes);
  if (bytes == 0) return tensor;
  if (isRowMajor(sizes, strides)) {
    tensor.bytes = std::move(storage);
    return tensor;
  }

  tensor.bytes.resize(bytes);
  const int width = byteSize(type);
  std::vector<std::int64_t> subscripts(sizes.size());
  std::int64_t offset = 0;
  for (auto to = tensor.bytes.begin(); to != tensor.bytes.end(); to += width) {
    std::copy_n(storage.begin() + offset * width, width, to);
    for (std::size_t d = sizes.size(); d-- > 0;) {
      offset += strides[d];
      if (++subscripts[d] < sizes[d]) break;
      offset -= strides[d] * std::exchange(subscripts[d], 0);
    }
  }
  return tensor;
}

}  // namespace gpucg::tools
