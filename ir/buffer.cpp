#include "ir/buffer.h"

namespace gpucg {

Index Buffer::offsetOf(std::span<const Index> subscripts) const {
  ensure(subscripts.size() == strides.size(), "{} has rank {}, but {} subscripts", name,
         strides.size(), subscripts.size());
  Index offset;
  for (std::size_t i = 0; i < strides.size(); ++i) offset = offset + subscripts[i] * strides[i];
  return offset;
}

Index Buffer::span() const {
  Index last;
  for (std::size_t i = 0; i < sizes.size(); ++i) last = last + (sizes[i] - 1) * strides[i];
  return last + 1;
}

std::vector<Index> contiguousStrides(std::span<const Index> sizes) {
  std::vector<Index> strides(sizes.size(), 1);
  for (std::size_t i = sizes.size(); i-- > 1;) strides[i - 1] = strides[i] * sizes[i];
  return strides;
}

}  // namespace gpucg
