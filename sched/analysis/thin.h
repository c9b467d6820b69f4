#pragma once

#include <optional>
#include <vector>

#include "ir/loop/dependence.h"
#include "sched/context.h"

namespace gpucg::sched {

/// A nest that multiplies a few rows, which it may compute, with one or two stored matrices.
struct ThinProduct {
  std::vector<loop::NodeId> sums;
  std::vector<loop::NodeId> matrices;  ///< A load for each sum.
  loop::NodeId rows = 0;
  loop::AxisSet rowAxes = 0;
  loop::AxisSet columnAxes = 0;
  /// These two are at the hints.
  double rowElements = 0;
  double matrixElements = 0;
};

/// Nothing unless the target has a step for it, and each block could compute the rows at the hints.
std::optional<ThinProduct> findThinProduct(const loop::Nest& nest, const Context& context);

/// What one kernel does for some thin products.
struct ThinWork {
  /// Comes first and gives them their rows, as a norm does. Without it they find their own.
  std::optional<loop::Nest> source;
  std::vector<loop::Nest> products;  ///< None reads what another writes.
  std::vector<BufferId> spared;      ///< Results that their epilogues use up, and none stores.
};

}  // namespace gpucg::sched
