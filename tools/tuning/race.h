#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tools/bench/stopwatch.h"

namespace gpucg::tools {

/// Runs all the copies of a workload once, from a cold cache, and gives the seconds that each took.
using Clock = std::function<double(const Workload&)>;

/// How a workload did against the others.
struct Standing {
  Timing timing;
  /// Its time over the first workload's, under a steady load.
  std::optional<double> sustained;
  /// The time that it competes with: the median and the spread, or more if it failed under load.
  double seconds = 0;
};

/// Times workloads against each other, on a device whose speed may drift.
///
/// Each round takes one sample of each. After a few, only those near the best go on. A sample
/// counts relative to its round, so a slow spell favours none.
///
/// Some workloads that win alone lose when their calls follow each other, or when the card is at
/// its power limit. So a long one must also beat the first under a steady load, unless it has a
/// `reset`, which allows no such load.
std::vector<Standing> race(std::span<const Workload> workloads, const Clock& clock);

}  // namespace gpucg::tools
