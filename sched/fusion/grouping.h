#pragma once

#include <optional>
#include <vector>

#include "ir/loop/loop.h"
#include "sched/analysis/thin.h"
#include "sched/context.h"
#include "sched/fusion/crossing.h"
#include "sched/fusion/fusion.h"
#include "sched/fusion/pattern.h"

namespace gpucg::sched {

/// Nests of a block that share their launches, or one that is alone. They all run where one of them
/// stands.
struct Group {
  std::vector<const loop::Nest*> nests;
  std::size_t anchor = 0;  ///< Which one that is.
  std::optional<Crossing> crossing;
  std::optional<ThinWork> thin;
  bool isChain = false;   ///< Two products, of which the second multiplies the first's result.
  bool isSeries = false;  ///< Independent products of one tensor.
  /// If there are any, the nests are independent, and run side by side.
  std::vector<Family> families;
};

/// Puts each nest of a module whose storage is assigned in one group.
std::vector<Group> formGroups(const loop::Module& module, const Context& context, Notes& notes);

}  // namespace gpucg::sched
