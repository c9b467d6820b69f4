#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "runtime/device.h"

namespace gpucg::backends::sim {

/// Global memory is tracked in pages, so that one word has a bit for each byte of a page.
inline constexpr std::size_t kPageBytes = 64;
using ByteMask = std::uint64_t;

/// The bits of `count` bytes from `start`, which must lie within one page.
constexpr ByteMask maskOf(std::size_t start, std::size_t count) {
  return ~ByteMask{0} >> (kPageBytes - count) << (start % kPageBytes);
}

struct Allocation {
  runtime::Address address = 0;
  std::size_t size = 0;
  std::vector<std::byte> bytes;   ///< Whole pages.
  std::vector<ByteMask> written;  ///< By page.

  void write(std::size_t start, std::span<const std::byte> from);
};

/// The device's memory. No address is given out twice, so a stale one never finds new memory.
class Heap {
 public:
  explicit Heap(std::size_t capacity) : unused_(capacity) {}

  /// Throws a device error if there is no room.
  Allocation& allocate(std::size_t bytes);
  void release(runtime::Address address) noexcept;

  /// The live allocation that holds the address or ends at it, or null.
  Allocation* find(runtime::Address address);

 private:
  std::map<runtime::Address, Allocation> allocations_;
  /// High enough that an address which lost its upper half is invalid.
  runtime::Address next_ = runtime::Address{1} << 40;
  std::size_t unused_;
};

}  // namespace gpucg::backends::sim
