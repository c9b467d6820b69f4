#include "backends/sim/heap.h"

#include <algorithm>
#include <new>

#include <fmt/core.h>

#include "runtime/error.h"

namespace gpucg::backends::sim {
namespace {

constexpr std::size_t kAlignment = 256;

/// A NaN of every float type, so that what a kernel skips does not pass for a result.
constexpr std::byte kUnwritten{0xff};

[[noreturn]] void outOfMemory(std::size_t bytes) {
  throw runtime::Error(runtime::ErrorKind::Device,
                       fmt::format("the simulator is out of memory for {} bytes", bytes));
}

}  // namespace

void Allocation::write(std::size_t start, std::span<const std::byte> from) {
  std::ranges::copy(from, bytes.data() + start);
  const std::size_t end = start + from.size();
  while (start < end) {
    const std::size_t count = std::min(end - start, kPageBytes - start % kPageBytes);
    written[start / kPageBytes] |= maskOf(start, count);
    start += count;
  }
}

Allocation& Heap::allocate(std::size_t bytes) {
  if (bytes > unused_) outOfMemory(bytes);
  // An odd multiple of the alignment, after a gap: nothing works by luck.
  Allocation allocation{.address = next_ + kAlignment, .size = bytes};
  const std::size_t pages = (bytes + kPageBytes - 1) / kPageBytes;
  try {
    allocation.bytes.assign(pages * kPageBytes, kUnwritten);
    allocation.written.assign(pages, 0);
  } catch (const std::bad_alloc&) {
    outOfMemory(bytes);
  }
  next_ += (bytes / (2 * kAlignment) + 2) * (2 * kAlignment);
  unused_ -= bytes;
  return allocations_.emplace(allocation.address, std::move(allocation)).first->second;
}

void Heap::release(runtime::Address address) noexcept {
  const auto found = allocations_.find(address);
  if (found == allocations_.end()) return;
  unused_ += found->second.size;
  allocations_.erase(found);
}

Allocation* Heap::find(runtime::Address address) {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return address - allocation.address <= allocation.size ? &allocation : nullptr;
}

}  // namespace gpucg::backends::sim
