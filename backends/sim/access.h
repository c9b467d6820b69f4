#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "backends/sim/journal.h"
#include "backends/sim/registers.h"
#include "ir/thread/thread.h"

namespace gpucg::backends::sim {

struct Block;
struct Launch;
struct Warp;

inline constexpr int kWidestAccess = 16;

/// The bytes that each lane moves.
using Payload = std::array<std::byte, kWidestAccess>;
using Payloads = std::array<Payload, kMaxLanes>;

/// What the lanes of a warp touch in one memory, for one instruction.
struct Access {
  const thread::Instruction* statement = nullptr;
  thread::MemoryId memory = 0;
  Use use = Use::Read;
  int width = 0;  ///< In bytes.
  LaneMask lanes = 0;
  bool collective = false;    ///< The warp makes it as a whole, so it is no lane's own.
  bool asynchronous = false;  ///< A write that stays in flight until its histories `land`.
  bool takesGaps = false;     ///< Unwritten shared memory is no fault, and reads as NaN or -1.
  Block* peer = nullptr;      ///< Whose shared memory it is, if not the warp's own block's.
};

/// Each lane's first byte, in the shared memory or in the allocation.
using Places = std::array<std::size_t, kMaxLanes>;

/// Checks the lanes' bounds and alignment, and counts the access in the statistics.
Places locate(Warp& warp, const Access& access, thread::RegisterId offset);

/// These move the bytes, and check for races and for reads of what is unwritten or in flight.
void read(Warp& warp, const Access& access, const Places& places, Payloads& to);
void write(Warp& warp, const Access& access, const Places& places, const Payloads& from);

/// The same for one place, on behalf of a lane or of an engine. It must lie within the memory.
Touch touchOf(const Warp& warp, const Access& access, int lane);
void readAt(Warp& warp, const Access& access, const Touch& touch, std::size_t place, std::byte* to);
void writeAt(Warp& warp, const Access& access, const Touch& touch, std::size_t place,
             const std::byte* from);
/// Throws a fault unless an engine's access lies within the memory.
void requireWithin(const Warp& warp, const Access& access, const Touch& touch, std::size_t place);
/// The block whose shared memory is touched must not end before it knows of that.
void noteDebt(Warp& warp, const Access& access, const Touch& touch);

/// An atomic on global memory, lane after lane. A change that has no `combine` only looks.
using Changes = std::array<Change, kMaxLanes>;
void change(Warp& warp, const Access& access, const Places& places, const Changes& changes);

/// The element at a place, such as `tile[12]`.
std::string nameOfElement(const Launch& launch, thread::MemoryId memory, std::size_t place);

}  // namespace gpucg::backends::sim
