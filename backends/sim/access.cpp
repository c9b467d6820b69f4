#include "backends/sim/access.h"

#include <cstring>

#include <fmt/core.h>

#include "backends/sim/block.h"
#include "backends/sim/traffic.h"

namespace gpucg::backends::sim {
namespace {

using thread::Memory;
using thread::Space;

const Memory& memoryOf(const Warp& warp, const Access& access) {
  return warp.code->kernel->memories[access.memory];
}

const Binding& bindingOf(const Warp& warp, const Access& access) {
  return warp.block->launch->bindings[access.memory];
}

[[noreturn]] void reportPlace(const Warp& warp, const Access& access, int lane, std::int64_t offset,
                              bool inBounds) {
  const Memory& memory = memoryOf(warp, access);
  const Binding& binding = bindingOf(warp, access);
  const std::string what = fmt::format("it {} {} bytes at {}[{}]", verbOf(access.use), access.width,
                                       memory.name, offset);
  std::string cause = fmt::format("out of bounds: {}, but {} has {} elements", what, memory.name,
                                  binding.size / byteSize(memory.type));
  if (memory.space == Space::Global && binding.allocation == nullptr) {
    cause = fmt::format("out of bounds: {}, but {} is not in allocated memory", what, memory.name);
  } else if (inBounds) {
    cause =
        fmt::format("misaligned: {}, whose address is not a multiple of {}", what, access.width);
  }
  throw Fault(warp.threadOf(lane), access.statement, cause);
}

template <class Offset>
Places locateBy(const Warp& warp, const Access& access, Slot offsets) {
  const Binding& binding = bindingOf(warp, access);
  const auto width = static_cast<std::size_t>(access.width);
  const std::size_t stride = byteSize(memoryOf(warp, access).type);
  const std::size_t validOffsets = binding.size < width ? 0 : (binding.size - width) / stride + 1;
  Places places;
  forEachLane(access.lanes, [&](int lane) {
    const auto offset = warp.registers.get<Offset>(offsets, lane);
    const auto index = static_cast<std::size_t>(offset);
    places[lane] = binding.start + index * stride;
    if (index >= validOffsets || (places[lane] & (width - 1)) != 0) {
      reportPlace(warp, access, lane, offset, index < validOffsets);
    }
  });
  return places;
}

Actor actorOf(const Warp& warp, const Access& access, int lane) {
  return access.collective ? warp.asActor() : warp.threadOf(lane);
}

[[noreturn]] void reportHazard(const Warp& warp, const Access& access, int lane, std::size_t place,
                               Hazard hazard) {
  const std::string what = fmt::format("it {} {}", verbOf(access.use),
                                       nameOfElement(*warp.block->launch, access.memory, place));
  std::string cause = fmt::format("race: {}, which {} {}, with no barrier between", what,
                                  nameOf(hazard.other), verbOf(hazard.use));
  if (hazard.kind == Hazard::Kind::Unwritten) {
    cause = fmt::format("unwritten memory: {} before its {} bytes are written", what, access.width);
  } else if (hazard.kind == Hazard::Kind::InFlight) {
    cause = fmt::format("unfinished copy: {} before {} waits for its copy there", what,
                        nameOf(hazard.other));
  }
  throw Fault(actorOf(warp, access, lane), access.statement, cause);
}

/// A `memcpy` of a size that is not constant would be a call.
void copyBytes(std::byte* to, const std::byte* from, int width) {
  if (width == 16) {
    std::memcpy(to, from, 16);
  } else if (width == 8) {
    std::memcpy(to, from, 8);
  } else if (width == 4) {
    std::memcpy(to, from, 4);
  } else if (width == 2) {
    std::memcpy(to, from, 2);
  } else {
    *to = *from;
  }
}

/// Calls `touch(lane, place, actor)` for each lane, and reports the first hazard that it gives.
template <class Touch>
void checkLanes(const Warp& warp, const Access& access, const Places& places, const Touch& touch) {
  forEachLane(access.lanes, [&](int lane) {
    if (const Hazard hazard = touch(lane, places[lane], actorOf(warp, access, lane))) {
      reportHazard(warp, access, lane, places[lane], hazard);
    }
  });
}

Hazard requireWritten(ByteMask written, std::size_t place, int width) {
  return {(maskOf(place, width) & ~written) == 0 ? Hazard::Kind::None : Hazard::Kind::Unwritten};
}

void readShared(Warp& warp, const Access& access, const Places& places, Payloads& to) {
  SharedMemory& shared = warp.block->shared;
  const Epoch epoch = warp.block->epoch;
  checkLanes(warp, access, places, [&](int lane, std::size_t place, Actor actor) {
    copyBytes(to[lane].data(), &shared.bytes[place], access.width);
    return touchAll(shared.historiesOf(place, access.width), [&](History& history) {
      if (history.writer() == kNobody) return Hazard{Hazard::Kind::Unwritten};
      return history.share(actor, epoch);
    });
  });
}

void writeShared(Warp& warp, const Access& access, const Places& places, const Payloads& from) {
  SharedMemory& shared = warp.block->shared;
  const Epoch epoch = warp.block->epoch;
  checkLanes(warp, access, places, [&](int lane, std::size_t place, Actor actor) {
    copyBytes(&shared.bytes[place], from[lane].data(), access.width);
    return touchAll(shared.historiesOf(place, access.width), [&](History& history) {
      return access.asynchronous ? history.send(actor, epoch) : history.write(actor, epoch);
    });
  });
}

void readUncontested(Warp& warp, const Access& access, const Places& places, Payloads& to) {
  const Allocation* allocation = bindingOf(warp, access).allocation;
  checkLanes(warp, access, places, [&](int lane, std::size_t place, Actor /*actor*/) {
    copyBytes(to[lane].data(), &allocation->bytes[place], access.width);
    return requireWritten(allocation->written[place / kPageBytes], place, access.width);
  });
}

void readContested(Warp& warp, const Access& access, const Places& places, Payloads& to) {
  Contested* contested = bindingOf(warp, access).contested;
  Journal& journal = warp.block->outcome->journal;
  const Epoch epoch = warp.block->epoch;
  checkLanes(warp, access, places, [&](int lane, std::size_t place, Actor actor) {
    const Journal::Page& page = journal.pageOf(*contested, access.memory, place);
    if (const Hazard hazard = requireWritten(page.written, place, access.width)) return hazard;
    copyBytes(to[lane].data(), &page.bytes[place % kPageBytes], access.width);
    return touchAll(journal.historiesOf(page, place, access.width),
                    [&](History& history) { return history.share(actor, epoch); });
  });
}

void writeContested(Warp& warp, const Access& access, const Places& places, const Payloads& from) {
  Contested* contested = bindingOf(warp, access).contested;
  Journal& journal = warp.block->outcome->journal;
  const Epoch epoch = warp.block->epoch;
  checkLanes(warp, access, places, [&](int lane, std::size_t place, Actor actor) {
    Journal::Page& page = journal.pageOf(*contested, access.memory, place);
    page.stored |= maskOf(place, access.width);
    page.written |= page.stored;
    copyBytes(&page.bytes[place % kPageBytes], from[lane].data(), access.width);
    return touchAll(journal.historiesOf(page, place, access.width),
                    [&](History& history) { return history.write(actor, epoch); });
  });
}

void count(Warp& warp, const Access& access, const Places& places) {
  MemoryTraffic& traffic = warp.block->traffic[access.memory];
  (access.use == Use::Read ? traffic.reads : traffic.writes) +=
      memoryOf(warp, access).space == Space::Shared ? sharedTraffic(access, places)
                                                    : globalTraffic(access, places);
}

}  // namespace

Places locate(Warp& warp, const Access& access, thread::RegisterId offset) {
  const Places places = warp.typeOf(offset) == Type::I32
                            ? locateBy<std::int32_t>(warp, access, warp.slotOf(offset))
                            : locateBy<std::int64_t>(warp, access, warp.slotOf(offset));
  if (warp.block->launch->options.statistics && access.lanes != 0) count(warp, access, places);
  return places;
}

void read(Warp& warp, const Access& access, const Places& places, Payloads& to) {
  if (memoryOf(warp, access).space == Space::Shared) {
    readShared(warp, access, places, to);
  } else if (bindingOf(warp, access).contested != nullptr) {
    readContested(warp, access, places, to);
  } else {
    readUncontested(warp, access, places, to);
  }
}

void write(Warp& warp, const Access& access, const Places& places, const Payloads& from) {
  if (memoryOf(warp, access).space == Space::Shared) {
    writeShared(warp, access, places, from);
  } else {
    writeContested(warp, access, places, from);
  }
}

void change(Warp& warp, const Access& access, const Places& places, const Changes& changes) {
  Contested* contested = bindingOf(warp, access).contested;
  Journal& journal = warp.block->outcome->journal;
  const Epoch epoch = warp.block->epoch;
  checkLanes(warp, access, places, [&](int lane, std::size_t place, Actor actor) {
    Journal::Page& page = journal.pageOf(*contested, access.memory, place);
    if (access.use != Use::Replace) {
      if (const Hazard hazard = requireWritten(page.written, place, access.width)) return hazard;
    }
    journal.change(page, place, changes[lane]);
    return touchAll(journal.historiesOf(page, place, access.width),
                    [&](History& history) { return history.share(actor, epoch, access.use); });
  });
}

std::string nameOfElement(const Launch& launch, thread::MemoryId memory, std::size_t place) {
  const Memory& declared = launch.code->kernel->memories[memory];
  const auto byte = static_cast<std::int64_t>(place - launch.bindings[memory].start);
  return fmt::format("{}[{}]", declared.name, byte / byteSize(declared.type));
}

}  // namespace gpucg::backends::sim
