#pragma once

#include <string>
#include <vector>

#include "ir/tile/tile.h"
#include "sched/analysis/contraction.h"
#include "sched/analysis/thin.h"
#include "sched/choice.h"
#include "sched/fusion/crossing.h"
#include "sched/guards.h"

namespace gpucg::sched {

struct PlannedLaunch {
  tile::Kernel kernel;
  std::string summary;  ///< The schedule in a few words.
};

/// One way to run a nest.
struct Plan {
  Guards guards;
  std::vector<PlannedLaunch> launches;
  /// What passes between the launches. Their ids follow those of the context's buffers.
  std::vector<Buffer> scratch;
  double seconds = 0;          ///< Estimated, at the hints.
  std::size_t candidates = 0;  ///< How many it was chosen from.

  /// Goes on with a plan that started from these guards.
  void append(Plan later) {
    guards = std::move(later.guards);
    extend(launches, later.launches);
    extend(scratch, later.scratch);
  }
};

Plan planSweep(const loop::Nest& nest, const Guards& guards, const Chooser& choose);
/// For classes of sizes. The first whose guards hold suits a call.
std::vector<Plan> sweepsForAllSizes(const loop::Nest& nest, const Guards& guards);

/// The same two. They have none for rows that do not fit a block's registers.
std::vector<Plan> planCrossing(const Crossing& crossing, const Guards& guards,
                               const Chooser& choose);
std::vector<Plan> crossingsForAllSizes(const Crossing& crossing, const Guards& guards);

/// The same two, for a nest that is a contraction.
Plan planProduct(const loop::Nest& nest, const Guards& guards, const Chooser& choose);
std::vector<Plan> productsForAllSizes(const loop::Nest& nest, const Guards& guards,
                                      const Chooser& choose);

/// The same two, for a nest with inner products.
Plan planAttention(const loop::Nest& nest, const Guards& guards, const Chooser& choose);
std::vector<Plan> attentionForAllSizes(const loop::Nest& nest, const Guards& guards,
                                       const Chooser& choose);

Plan planScan(const loop::Nest& nest, const Guards& guards, const Chooser& choose);
std::vector<Plan> scansForAllSizes(const loop::Nest& nest, const Guards& guards);

Plan planSort(const loop::Nest& nest, const Guards& guards, const Chooser& choose);
std::vector<Plan> sortsForAllSizes(const loop::Nest& nest, const Guards& guards,
                                   const Chooser& choose);

/// Nothing unless patches need far fewer accesses than plain vectors. Each thread does the whole of
/// any reduction.
std::optional<Plan> planPatches(const loop::Nest& nest, const Guards& guards,
                                const Chooser& choose);
/// Patches for a nest that reduces a large window around each element, if they pay.
std::optional<Plan> planWindow(loop::Nest nest, const Guards& guards, const Chooser& choose);
/// For two nests that pass `isChain`. It has none unless one kernel is faster than two.
std::vector<Plan> planChain(const loop::Nest& first, const loop::Nest& second, const Guards& guards,
                            const Chooser& choose);
/// The same for independent nests that pass `mayFormSeries`.
std::vector<Plan> planSeries(std::span<const loop::Nest> nests, const Guards& guards,
                             const Chooser& choose);
/// The same for thin products. It has none unless their rows fit a block.
std::vector<Plan> planThin(const ThinWork& work, const Guards& guards, const Chooser& choose);

/// Nothing unless the nest is elementwise, and reads across the direction in which it writes.
std::optional<Plan> planTransposition(const loop::Nest& nest, const Guards& guards,
                                      const Chooser& choose = {});

}  // namespace gpucg::sched
