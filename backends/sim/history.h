#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace gpucg::backends::sim {

/// Who accesses memory within a block: a thread, by its id, or a whole warp.
using Actor = std::uint16_t;
inline constexpr Actor kFirstWarp = 0x8000;
inline constexpr Actor kNobody = 0xffff;

/// Counts the barriers that a block has passed. Nothing orders two actors within an epoch, so a
/// race is found whichever of them happens to run first.
using Epoch = std::uint32_t;

/// How a granule is touched. Actors that touch it in the same way do not race, unless they `Write`.
/// The last five are atomics.
enum class Use : std::uint8_t { Read, Write, Replace, Add, Mul, Min, Max };

/// Such as `reads`.
constexpr std::string_view verbOf(Use use) {
  constexpr std::array kVerbs = {"reads",
                                 "writes",
                                 "atomically writes",
                                 "atomically adds to",
                                 "atomically multiplies",
                                 "atomically lowers",
                                 "atomically raises"};
  return kVerbs[static_cast<std::size_t>(use)];
}

/// Why an access is wrong, if it is.
struct Hazard {
  enum class Kind : std::uint8_t { None, Unwritten, InFlight, Race };

  Kind kind = Kind::None;
  Actor other = kNobody;
  Use use = Use::Write;  ///< The other's, in a race.

  explicit operator bool() const { return kind != Kind::None; }
};

/// What one block has done to a granule of memory.
class History {
 public:
  /// The last actor that wrote it, and one that has shared it since. Either may be nobody.
  Actor writer() const { return writer_; }
  Actor sharer() const { return sharer_; }
  Use sharing() const { return sharing_; }

  /// Any use but `Write`. To follow another such use counts as a write.
  Hazard share(Actor actor, Epoch epoch, Use use = Use::Read) {
    const bool differs = sharer_ != kNobody && use != sharing_;
    if (const Hazard hazard = enter(actor, epoch)) return hazard;
    if (differs && sharer_ != kNobody) {
      if (const Hazard hazard = write(actor, epoch)) return hazard;
    }
    if (differs) writer_ = actor;
    sharing_ = use;
    if (sharer_ == kNobody) sharer_ = actor;
    if (sharer_ != actor) otherSharer_ = actor;
    return {};
  }

  Hazard write(Actor actor, Epoch epoch) {
    if (const Hazard hazard = enter(actor, epoch)) return hazard;
    const Actor rival = sharer_ == actor ? otherSharer_ : sharer_;
    if (rival != kNobody) return {Hazard::Kind::Race, rival, sharing_};
    writer_ = actor;
    write_ = Write::Recent;
    return {};
  }

  /// Starts an asynchronous write. No barrier ends it, and nobody may touch it until it lands.
  Hazard send(Actor actor, Epoch epoch) {
    const Hazard hazard = write(actor, epoch);
    if (!hazard) write_ = Write::InFlight;
    return hazard;
  }

  /// Ends an asynchronous write, as if its actor made it now.
  void land(Epoch epoch) {
    epoch_ = epoch;
    write_ = Write::Recent;
    sharer_ = kNobody;
  }

 private:
  enum class Write : std::uint8_t { Settled, Recent, InFlight };

  Hazard enter(Actor actor, Epoch epoch) {
    if (write_ == Write::InFlight) return {Hazard::Kind::InFlight, writer_};
    if (epoch_ != epoch) {
      epoch_ = epoch;
      write_ = Write::Settled;
      sharer_ = otherSharer_ = kNobody;
    }
    if (write_ == Write::Recent && writer_ != actor) return {Hazard::Kind::Race, writer_};
    return {};
  }

  Epoch epoch_ = 0;
  Write write_ = Write::Settled;
  Use sharing_ = Use::Read;
  Actor writer_ = kNobody;
  /// Two sharers are enough: whoever writes next differs from one of them.
  Actor sharer_ = kNobody;
  Actor otherSharer_ = kNobody;
};

/// Applies `touch` to the granules of one access, and gives the first hazard.
template <class Touch>
Hazard touchAll(std::span<History> granules, const Touch& touch) {
  for (History& history : granules) {
    if (const Hazard hazard = touch(history)) return hazard;
  }
  return {};
}

}  // namespace gpucg::backends::sim
