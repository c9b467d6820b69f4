#pragma once

#include <optional>
#include <vector>

#include "ir/loop/dependence.h"

namespace gpucg::tile {

struct Store {
  BufferId buffer = 0;
  Index offset;
  loop::NodeId value = 0;
  int width = 1;
  bool isInner = false;  ///< Whether it runs over the reduced dimension too.
  std::optional<loop::Update> update;

  bool isAtomic() const { return update && (update->combines || update->mayCollide); }
};

/// One trip along the rows of a sweep.
struct Pass {
  std::vector<loop::NodeId> reductions;

  std::vector<int> stores;
};

/// A nest's DAG over a few flat dimensions, one of which counts vectors of `lanes` elements.
///
/// Each load has one index, its offset. The width of an access says how many lanes lie side by
/// side and aligned, so that they move together.
struct Body {
  std::vector<loop::Axis> dimensions;
  std::optional<int> reducedDimension;
  int vectorDimension = 0;
  int lanes = 1;

  std::vector<loop::Node> nodes;  ///< Numbered as in the nest. Those not needed are constants.
  std::vector<int> widths;        ///< For each node.
  /// Loads whose lanes lie side by side but not aligned, and have another vector after them in
  /// their buffer. They are cut out of two aligned vectors.
  std::vector<loop::NodeId> shifted;
  std::vector<Store> stores;
  VariableMap axes;  ///< The nest's axes in terms of the dimensions, for readers.

  loop::Axis lane() const { return {.name = "lane", .extent = lanes}; }
  /// The nodes that the pass's stores and reductions use.
  std::vector<loop::NodeId> rootsOf(const Pass& pass) const;
  /// For each node, how many of the passes use it.
  std::vector<int> countUses(std::span<const Pass> passes) const;
  /// The parts of what a reduction has made of some elements. Most have one for each operand.
  /// `SumOfExp` has the maximum and the sum; `Deviations` and `Mean` the count, the mean and
  /// the sum.
  std::vector<Type> stateOf(loop::NodeId reduction) const;
  /// Over the dimensions, then the lane.
  loop::Dependence dependence() const;
};

}  // namespace gpucg::tile
