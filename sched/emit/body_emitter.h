#pragma once

#include <map>
#include <span>
#include <vector>

#include "sched/emit/index_emitter.h"

namespace gpucg::sched {

/// Where a thread is along one dimension.
struct Position {
  Coordinate at;
  Mask isInside;
};

/// One vector of a body: a position for each dimension.
using Place = std::vector<Position>;

/// Shared memory that stands in for a buffer, from the offset `origin` on.
struct Mirror {
  thread::MemoryId memory = 0;
  Value origin;
};

/// Computes a body's nodes at any place, each once for as long as it stays in scope.
///
/// A node has a register for each lane, or one if all lanes agree.
/// Outside the body's extents nothing is read, written or reported, and values are unspecified.
class BodyEmitter {
 public:
  BodyEmitter(KernelWriter& writer, const tile::Body& body);

  const loop::Dependence& dependence() const { return dependence_; }

  /// In the compute type.
  Values value(loop::NodeId id, const Place& place);
  /// One register for each lane, in the type that memory has.
  Values stored(loop::NodeId id, const Place& place);
  /// The same, but zero beyond the reduced dimension. Both factors of a product need that, since
  /// an infinity times zero is NaN.
  Values factor(loop::NodeId id, const Place& place);
  /// Gives a reduction its result.
  void provide(loop::NodeId id, const Place& place, Values values);
  /// Issues a load, and leaves the use of what it brings for later.
  void startLoad(loop::NodeId id, const Place& place);
  void store(const tile::Store& store, const Place& place, Mask also = {});

  /// From now on, the load reads the mirror, or the stores to the buffer write it.
  void mirrorLoad(loop::NodeId id, Mirror mirror) { loadMirrors_.emplace(id, mirror); }
  void mirrorStores(BufferId buffer, Mirror mirror) { storeMirrors_.emplace(buffer, mirror); }
  bool isMirrored(loop::NodeId id) const { return loadMirrors_.contains(id); }

  Value offset(BufferId buffer, const Index& index, const Place& place, int lane);

  /// These two are of a load.
  Value offsetOf(loop::NodeId id, const Place& place, int lane = 0);
  Mask maskOf(loop::NodeId id, const Place& place, int lane = 0);

 private:
  /// A node, and the base and shift of each dimension along which it varies.
  using Key = std::vector<std::int64_t>;
  struct Known {
    Values values;
    int scope = 0;
  };

  Key keyOf(loop::NodeId id, const Place& place) const;
  bool varies(loop::NodeId id, std::size_t dimension) const;
  int lanesOf(loop::NodeId id) const;
  Value lane(loop::NodeId id, const Place& place, int lane);
  IndexEmitter::Leaves leaves(const Place& place, int lane);
  /// Where an access at an offset goes: to the buffer, or to the mirror that `mirrors` has for
  /// `key`.
  std::pair<thread::MemoryId, Value> locate(const std::map<int, Mirror>& mirrors, int key,
                                            BufferId buffer, Value offset);

  /// A 16-bit float is here as it came: narrow from a load or a rounding, else wide.
  const Values& raw(loop::NodeId id, const Place& place);
  Values load(loop::NodeId id, const Place& place);
  Value compute(loop::NodeId id, const Place& place, int lane);
  Value apply(const loop::Node& node, const Place& place, int lane);
  static Value widened(Value value);

  KernelWriter& writer_;
  thread::Builder& builder_;
  const tile::Body& body_;
  loop::Dependence dependence_;
  IndexEmitter indices_;
  /// The nodes that are needed even if the reduced dimension is empty.
  std::vector<bool> alwaysNeeded_;
  std::vector<int> mayBeEmpty_;  ///< Dimensions.
  std::map<std::pair<BufferId, std::int64_t>, Type> offsetTypes_;
  std::map<Key, Known> known_;
  std::map<loop::NodeId, Mirror> loadMirrors_;
  std::map<BufferId, Mirror> storeMirrors_;
};

/// The loads whose places do not depend on any reduction.
std::vector<loop::NodeId> earlyLoadsOf(const tile::Body& body);

/// The value of one lane, from registers that are either one per lane or shared by all.
inline Value laneOf(const Values& values, std::size_t lane) {
  return values[values.size() == 1 ? 0 : lane];
}

}  // namespace gpucg::sched
