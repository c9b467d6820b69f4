#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "ir/type.h"

namespace gpucg::backends::sim {

/// Bit `i` stands for lane `i`.
using LaneMask = std::uint64_t;
inline constexpr int kMaxLanes = 64;

constexpr LaneMask firstLanes(int count) { return ~LaneMask{0} >> (kMaxLanes - count); }
constexpr bool hasLane(LaneMask lanes, int lane) { return ((lanes >> lane) & 1) != 0; }

template <class Visit>
void forEachLane(LaneMask lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// Lanes are computed in batches of a fixed size, so that the loops over them vectorise.
inline constexpr int kBatch = 32;
template <class T>
using Batch = std::array<T, kBatch>;

/// Where a register's lanes lie, in bytes from the start of the warp's registers.
using Slot = std::uint32_t;

/// A lane of 64 bits holds itself. Any other is held in 32: a `bool` as 0 or 1, a narrow integer as
/// its value, and a 16-bit float as the `i16` that has its bits.
constexpr int laneBytes(Type type) { return byteSize(type) == 8 ? 8 : 4; }

/// The registers of one warp.
class Registers {
 public:
  Registers(std::size_t bytes, int lanes) : bytes_(bytes), lanes_(lanes) {}

  int lanes() const { return lanes_; }

  template <class T>
  T get(Slot slot, int lane) const {
    return at<T>(slot + lane * sizeof(T));
  }

  template <class T>
  void set(Slot slot, int lane, T value) {
    std::memcpy(&bytes_[slot + lane * sizeof(T)], &value, sizeof value);
  }

  template <class T>
  Batch<T> batch(Slot slot, int firstLane = 0) const {
    return at<Batch<T>>(slot + firstLane * sizeof(T));
  }

  template <class T>
  void setBatch(Slot slot, int firstLane, const Batch<T>& values) {
    std::memcpy(&bytes_[slot + firstLane * sizeof(T)], values.data(), sizeof values);
  }

  /// Sets each lane to `valueOf(lane)`, which may read that lane of the same register.
  template <class T, class ValueOf>
  [[gnu::always_inline]] void generate(Slot slot, const ValueOf& valueOf) {
    for (int first = 0; first < lanes_; first += kBatch) {
      Batch<T> values;
      for (int i = 0; i < kBatch; ++i) values[i] = valueOf(first + i);
      setBatch(slot, first, values);
    }
  }

  /// The lanes for which `holds(lane)`.
  template <class Holds>
  LaneMask where(const Holds& holds) const {
    LaneMask lanes = 0;
    for (int first = 0; first < lanes_; first += kBatch) {
      std::uint32_t bits = 0;
      for (int i = 0; i < kBatch; ++i) bits |= static_cast<std::uint32_t>(holds(first + i)) << i;
      lanes |= LaneMask{bits} << first;
    }
    return lanes;
  }

  LaneMask whereTrue(Slot condition) const {
    return where([&](int lane) { return get<std::int32_t>(condition, lane) != 0; });
  }

 private:
  template <class T>
  T at(std::size_t byte) const {
    T value;
    std::memcpy(&value, bytes_.data() + byte, sizeof value);
    return value;
  }

  std::vector<std::byte> bytes_;
  int lanes_;
};

}  // namespace gpucg::backends::sim
