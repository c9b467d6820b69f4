#include "tools/files/tensor_bytes.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "ir/error.h"

namespace gpucg::tools {
namespace {

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view format;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, kNpyMagic, "a .npy file"},
    {0, "PK\x03\x04", "a zip archive, as numpy.savez and torch.save write"},
    {0, "\x1f\x8b\x08", "compressed with gzip"},
    {0, "version https://git-lfs", "a Git LFS pointer, whose contents were not fetched"},
    {8, "{\"", "a safetensors file"},
});

}  // namespace

std::uint64_t littleEndian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return value;
}

HostTensor tensorOf(Type type, std::vector<std::int64_t> sizes, std::string_view bytes) {
  const auto raw = std::as_bytes(std::span(bytes));
  HostTensor tensor{type, std::move(sizes), {raw.begin(), raw.end()}};
  if (type == Type::Bool) {
    for (std::byte& element : tensor.bytes) element = std::min(element, std::byte{1});
  }
  return tensor;
}

void wrongFormat(std::string_view contents, std::string_view wanted) {
  if (contents.empty()) badInput({}, "not a {} file: it is empty", wanted);
  for (const auto& [offset, bytes, format] : kSignatures) {
    if (contents.size() > offset && contents.substr(offset).starts_with(bytes)) {
      badInput({}, "not a {} file: it is {}", wanted, format);
    }
  }
  badInput({}, "not a {} file, or truncated in its first bytes", wanted);
}

}  // namespace gpucg::tools
