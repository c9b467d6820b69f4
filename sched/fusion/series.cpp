#include "sched/fusion/series.h"

#include <algorithm>

#include "ir/ranges.h"
#include "sched/analysis/contraction.h"

namespace gpucg::sched {

std::vector<BufferId> seriesFactorsOf(const loop::Nest& nest, const Context& context) {
  constexpr std::size_t kMostStores = 2;
  if (!context.target->hasWarpGroups || nest.stores.size() > kMostStores) return {};
  const std::optional<Contraction> contraction = findContraction(nest);
  if (!contraction || contraction->sums.size() > 1 || !isHalf(contraction->type)) return {};
  std::vector<BufferId> factors;
  for (const loop::NodeId factor : contraction->factors()) {
    if (nest.nodes[factor].kind != loop::NodeKind::Load || nest.nodes[factor].guard) return {};
    factors.push_back(nest.nodes[factor].buffer);
  }
  return factors;
}

bool mayFormSeries(const loop::Nest& first, const loop::Nest& second, const Context& context) {
  if (first.reduced.empty() || loop::volumeOf(first.reduced) != loop::volumeOf(second.reduced))
    return false;
  const std::vector<BufferId> factors = seriesFactorsOf(first, context);
  return std::ranges::any_of(seriesFactorsOf(second, context),
                             [&](BufferId factor) { return holds(factors, factor); });
}

}  // namespace gpucg::sched
