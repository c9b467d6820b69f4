#pragma once

#include <cstdint>
#include <span>

namespace gpucg::backends::sim {

/// Who accesses memory within a block: a thread, by its id, or a whole warp.
using Actor = std::uint16_t;
inline constexpr Actor kFirstWarp = 0x8000;
inline constexpr Actor kNobody = 0xffff;

/// Counts the barriers that a block has passed. Nothing orders two actors within an epoch, so a
/// race is found whichever of them happens to run first.
using Epoch = std::uint32_t;

/// Why an access is wrong, if it is.
struct Hazard {
  enum class Kind : std::uint8_t { None, Unwritten, InFlight, Written, Read };

  Kind kind = Kind::None;
  Actor other = kNobody;

  explicit operator bool() const { return kind != Kind::None; }
};

/// What one block has done to a granule of memory.
class History {
 public:
  /// The last actor that wrote it, and one that has read it since. Either may be nobody.
  Actor writer() const { return writer_; }
  Actor reader() const { return reader_; }

  Hazard read(Actor actor, Epoch epoch) {
    if (const Hazard hazard = enter(actor, epoch)) return hazard;
    if (reader_ == kNobody) reader_ = actor;
    if (reader_ != actor) otherReader_ = actor;
    return {};
  }

  Hazard write(Actor actor, Epoch epoch) {
    if (const Hazard hazard = enter(actor, epoch)) return hazard;
    const Actor rival = reader_ == actor ? otherReader_ : reader_;
    if (rival != kNobody) return {Hazard::Kind::Read, rival};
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
    reader_ = kNobody;
  }

 private:
  enum class Write : std::uint8_t { Settled, Recent, InFlight };

  Hazard enter(Actor actor, Epoch epoch) {
    if (write_ == Write::InFlight) return {Hazard::Kind::InFlight, writer_};
    if (epoch_ != epoch) {
      epoch_ = epoch;
      write_ = Write::Settled;
      reader_ = otherReader_ = kNobody;
    }
    if (write_ == Write::Recent && writer_ != actor) return {Hazard::Kind::Written, writer_};
    return {};
  }

  Epoch epoch_ = 0;
  Write write_ = Write::Settled;
  Actor writer_ = kNobody;
  /// Two readers are enough: whoever writes next differs from one of them.
  Actor reader_ = kNobody;
  Actor otherReader_ = kNobody;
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
