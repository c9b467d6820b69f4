#pragma once

#include <set>
#include <vector>

#include "sched/analysis/thin.h"
#include "sched/fusion/timeline.h"
#include "sched/notes.h"

namespace gpucg::sched {

/// Steps of a block that one kernel of thin products can take over.
struct ThinGroup {
  std::vector<std::size_t> steps;  ///< In order.
  std::size_t anchor = 0;          ///< The one of them at whose place all can run.
  ThinWork work;
};

/// Gives the thin products of one tensor the norm before them and the elementwise work after them.
///
/// `nests` has null for the steps that are not one nest. `kept` is needed after the block.
std::vector<ThinGroup> findThinGroups(std::vector<const loop::Nest*> nests,
                                      std::vector<Effects> effects, const std::set<BufferId>& kept,
                                      const Context& context, Notes& notes);

}  // namespace gpucg::sched
