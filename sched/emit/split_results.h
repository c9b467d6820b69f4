#pragma once

#include "sched/emit/band.h"

namespace gpucg::sched {

/// The partial results of a split sweep, in memory between its launches.
class SplitResults {
 public:
  SplitResults(KernelWriter& writer, const tile::Sweep& sweep, const Band& band)
      : writer_(writer), sweep_(sweep), band_(band) {}

  void store(Nodes reductions, std::span<const Partial> partials, Value split, Mask isOwner);
  /// The combination of those of some splits.
  Partials load(Nodes reductions, Columns splits);

 private:
  Partials loadLanes(loop::NodeId reduction, const Position& row, const Position& split);
  Value offsetOf(BufferId buffer, const Position& row, const Coordinate& split);
  int widthOf(BufferId buffer) const;

  KernelWriter& writer_;
  const tile::Sweep& sweep_;
  const Band& band_;
};

}  // namespace gpucg::sched
