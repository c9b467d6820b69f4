#pragma once

#include <span>
#include <vector>

#include "sched/advice.h"
#include "sched/family_variants.h"
#include "sched/fusion/grouping.h"

namespace gpucg::sched {

/// A call takes the first of `together` whose guards hold. If there is none, it takes a variant of
/// each of `apart`, in order.
struct GeneratedGroup {
  std::vector<const loop::Nest*> nests;
  std::size_t anchor = 0;        ///< The nest at whose place all run.
  std::vector<BufferId> spared;  ///< What only the nests `apart` store and read.
  Variants together;
  std::vector<Variants> apart;
};

std::vector<GeneratedGroup> generateVariants(std::span<const Group> groups, const Context& context,
                                             const Advice& advice);

}  // namespace gpucg::sched
