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
  return warp.launch().bindings[access.memory];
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
  throw Fault(warp.actorOf(lane), access.statement, cause);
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

Block& blockOf(const Warp& warp, const Access& access) {
  return access.peer != nullptr ? *access.peer : *warp.block;
}

std::string deedOf(const Warp& warp, const Access& access, std::size_t place) {
  const Block& block = blockOf(warp, access);
  return fmt::format("it {} {}{}", verbOf(access.use),
                     nameOfElement(warp.launch(), access.memory, place),
                     &block == warp.block ? "" : fmt::format(" of rank {}", block.rank));
}

[[noreturn]] void reportHazard(const Warp& warp, const Access& access, const Touch& touch,
                               std::size_t place, Hazard hazard) {
  const Agents& agents = warp.code->agents;
  const std::string what = deedOf(warp, access, place);
  const std::string other = agents.nameOf(hazard.other.actor(), touch.maker);
  const std::string_view verb = verbOf(hazard.other.use);
  std::string cause =
      fmt::format("race: {}, which {} {}, with no barrier between", what, other, verb);
  if (hazard.kind == Hazard::Kind::Unwritten) {
    cause = fmt::format("unwritten memory: {} before its {} bytes are written", what, access.width);
  } else if (hazard.kind == Hazard::Kind::Unfenced) {
    cause =
        fmt::format("missing fence: {}, which {} writes, with no fence_async between", what, other);
  } else if (hazard.other.time == kNever) {
    cause = fmt::format("unfinished copy: {} before {} waits for its copy there", what, other);
  } else if (hazard.other.agent >= agents.firstEngine()) {
    cause =
        fmt::format("unfinished {}: {}, which {} {}, with no wait between",
                    agents.isProducts(hazard.other.agent) ? "product" : "copy", what, other, verb);
  }
  throw Fault(touch.maker, access.statement, cause);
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

Hazard requireWritten(ByteMask written, std::size_t place, int width) {
  return {(maskOf(place, width) & ~written) == 0 ? Hazard::Kind::None : Hazard::Kind::Unwritten};
}

Hazard readShared(Warp& warp, const Access& access, const Touch& touch, std::size_t place,
                  std::byte* to) {
  SharedMemory& shared = blockOf(warp, access).shared;
  copyBytes(to, &shared.bytes[place], access.width);
  for (History& history : shared.historiesOf(place, access.width)) {
    if (!history.write()) {
      if (!access.takesGaps) return {Hazard::Kind::Unwritten};
      std::fill_n(to, access.width, std::byte{0xff});
    }
    if (const Hazard hazard = history.add(touch)) return hazard;
  }
  return {};
}

Hazard writeShared(Warp& warp, const Access& access, const Touch& touch, std::size_t place,
                   const std::byte* from) {
  SharedMemory& shared = blockOf(warp, access).shared;
  copyBytes(&shared.bytes[place], from, access.width);
  return touchAll(shared.historiesOf(place, access.width), touch);
}

Hazard readUncontested(Warp& warp, const Access& access, const Touch& /*touch*/, std::size_t place,
                       std::byte* to) {
  const Allocation* allocation = bindingOf(warp, access).allocation;
  copyBytes(to, &allocation->bytes[place], access.width);
  return requireWritten(allocation->written[place / kPageBytes], place, access.width);
}

/// Where blocks talk to each other, an access may follow that of an earlier cluster.
void requireAfterEarlierClusters(const Warp& warp, const Access& access, const Touch& touch,
                                 std::size_t place) {
  const Launch& launch = warp.launch();
  const Contested& contested = *bindingOf(warp, access).contested;
  const int bits = contested.granuleBits;
  for (const Trace& trace :
       std::span(contested.traces).subspan(place >> bits, access.width >> bits)) {
    if (const Deed* rival = launch.signals->unorderedIn(trace, touch)) {
      const Actor other = rival->stamp.actor();
      throw Fault(
          touch.maker, access.statement,
          fmt::format("race between blocks: {}, which {} of {} {}, with no ordered signal between",
                      deedOf(warp, access, place), warp.code->agents.nameOf(other),
                      launch.nameOfBlock(rival->cluster, other), verbOf(rival->stamp.use)));
    }
  }
}

Journal& journalOf(Warp& warp) { return warp.cluster->outcome->journal; }

Journal::Page& pageFor(Warp& warp, const Access& access, const Touch& touch, std::size_t place) {
  if (warp.code->signals) requireAfterEarlierClusters(warp, access, touch, place);
  return journalOf(warp).pageOf(*bindingOf(warp, access).contested, access.memory, place);
}

Hazard readContested(Warp& warp, const Access& access, const Touch& touch, std::size_t place,
                     std::byte* to) {
  const Journal::Page& page = pageFor(warp, access, touch, place);
  if (const Hazard hazard = requireWritten(page.written, place, access.width)) return hazard;
  copyBytes(to, &page.bytes[place % kPageBytes], access.width);
  return touchAll(journalOf(warp).historiesOf(page, place, access.width), touch);
}

Hazard writeContested(Warp& warp, const Access& access, const Touch& touch, std::size_t place,
                      const std::byte* from) {
  Journal::Page& page = pageFor(warp, access, touch, place);
  page.stored |= maskOf(place, access.width);
  page.written |= page.stored;
  copyBytes(&page.bytes[place % kPageBytes], from, access.width);
  return touchAll(journalOf(warp).historiesOf(page, place, access.width), touch);
}

Hazard changeContested(Warp& warp, const Access& access, const Touch& touch, std::size_t place,
                       const Change* change) {
  Journal::Page& page = pageFor(warp, access, touch, place);
  if (access.use != Use::Replace) {
    if (const Hazard hazard = requireWritten(page.written, place, access.width)) return hazard;
  }
  if (change->combine != nullptr) journalOf(warp).change(page, place, *change);
  return touchAll(journalOf(warp).historiesOf(page, place, access.width), touch);
}

auto readerFor(const Warp& warp, const Access& access) {
  if (memoryOf(warp, access).space == Space::Shared) return readShared;
  return bindingOf(warp, access).contested != nullptr ? readContested : readUncontested;
}

auto writerFor(const Warp& warp, const Access& access) {
  return memoryOf(warp, access).space == Space::Shared ? writeShared : writeContested;
}

/// Makes the access for each lane, and reports the first hazard.
void moveLanes(Warp& warp, const Access& access, const Places& places, const auto& move,
               const auto& dataOf) {
  forEachLane(access.lanes, [&](int lane) {
    const Touch touch = touchOf(warp, access, lane);
    if (const Hazard hazard = move(warp, access, touch, places[lane], dataOf(lane))) {
      reportHazard(warp, access, touch, places[lane], hazard);
    }
  });
}

void count(Warp& warp, const Access& access, const Places& places) {
  MemoryTraffic& traffic = warp.cluster->traffic[access.memory];
  (access.use == Use::Read ? traffic.reads : traffic.writes) +=
      memoryOf(warp, access).space == Space::Shared
          ? sharedTraffic(access, places, warp.code->sharedBanks)
          : globalTraffic(access, places);
}

}  // namespace

Places locate(Warp& warp, const Access& access, thread::RegisterId offset) {
  const Places places = warp.typeOf(offset) == Type::I32
                            ? locateBy<std::int32_t>(warp, access, warp.slotOf(offset))
                            : locateBy<std::int64_t>(warp, access, warp.slotOf(offset));
  if (warp.launch().options.statistics && access.lanes != 0) count(warp, access, places);
  return places;
}

void read(Warp& warp, const Access& access, const Places& places, Payloads& to) {
  moveLanes(warp, access, places, readerFor(warp, access),
            [&](int lane) { return to[lane].data(); });
}

void write(Warp& warp, const Access& access, const Places& places, const Payloads& from) {
  moveLanes(warp, access, places, writerFor(warp, access),
            [&](int lane) { return from[lane].data(); });
}

void change(Warp& warp, const Access& access, const Places& places, const Changes& changes) {
  moveLanes(warp, access, places, changeContested, [&](int lane) { return &changes[lane]; });
}

Touch touchOf(const Warp& warp, const Access& access, int lane) {
  const Actor maker = access.collective ? warp.asActor() : warp.actorOf(lane);
  return {
      .viewpoint = &warp.viewpoint,
      .maker = maker,
      .stamp = Stamp::of(maker, access.asynchronous ? kNever : warp.viewpoint.now(), access.use)};
}

void readAt(Warp& warp, const Access& access, const Touch& touch, std::size_t place,
            std::byte* to) {
  if (const Hazard hazard = readerFor(warp, access)(warp, access, touch, place, to))
    reportHazard(warp, access, touch, place, hazard);
}

void writeAt(Warp& warp, const Access& access, const Touch& touch, std::size_t place,
             const std::byte* from) {
  if (const Hazard hazard = writerFor(warp, access)(warp, access, touch, place, from))
    reportHazard(warp, access, touch, place, hazard);
}

void requireWithin(const Warp& warp, const Access& access, const Touch& touch, std::size_t place) {
  const Binding& binding = bindingOf(warp, access);
  const std::size_t byte = place - binding.start;
  if (byte < binding.size && byte + access.width <= binding.size) return;
  const Memory& memory = memoryOf(warp, access);
  throw Fault(touch.maker, access.statement,
              fmt::format("out of bounds: {}, but {} has {} elements", deedOf(warp, access, place),
                          memory.name, binding.size / byteSize(memory.type)));
}

void noteDebt(Warp& warp, const Access& access, const Touch& touch) {
  Block& block = blockOf(warp, access);
  if (&block == warp.block && touch.stamp.agent == warp.agent) return;
  block.debts[touch.stamp.agent] = {touch.stamp, touch.maker, access.statement};
}

std::string nameOfElement(const Launch& launch, thread::MemoryId memory, std::size_t place) {
  const Memory& declared = launch.code->kernel->memories[memory];
  const auto byte = static_cast<std::int64_t>(place - launch.bindings[memory].start);
  return fmt::format("{}[{}]", declared.name, byte / byteSize(declared.type));
}

}  // namespace gpucg::backends::sim
