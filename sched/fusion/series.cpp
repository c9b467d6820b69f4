#include "sched/fusion/series.h"

#include <algorithm>
#include <cmath>

#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/contraction.h"

namespace gpucg::sched {
namespace {

/// How many factors lie in memory along the terms.
std::ptrdiff_t countAlongDepth(const loop::Nest& nest, const Context& context) {
  const loop::AxisSet depth = loop::Dependence(nest).reduced();
  return std::ranges::count_if(accessesOf(nest, context), [&](const Access& access) {
    return (access.axes & depth) != 0 && leastStride(access, depth) == 1;
  });
}

}  // namespace

std::vector<BufferId> seriesFactorsOf(const loop::Nest& nest, const Context& context) {
  constexpr std::size_t kMostStores = 2;
  if (!context.target->hasWarpGroups || nest.stores.size() > kMostStores) return {};
  const std::optional<Contraction> contraction = findContraction(nest);
  if (!contraction || contraction->sums.size() > 1 || !isHalf(contraction->type)) return {};
  // The copy engine needs rows of whole vectors.
  constexpr double kVectorElements = 8;
  if (std::fmod(context.hints(loop::volumeOf(nest.reduced)), kVectorElements) != 0) return {};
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
  const auto isShared = [&](BufferId factor) { return holds(factors, factor); };
  return std::ranges::any_of(seriesFactorsOf(second, context), isShared) &&
         countAlongDepth(first, context) == countAlongDepth(second, context);
}

}  // namespace gpucg::sched
