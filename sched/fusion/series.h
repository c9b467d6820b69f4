#pragma once

#include <vector>

#include "ir/loop/loop.h"
#include "sched/context.h"

namespace gpucg::sched {

/// So many products have room for their tensor maps among one kernel's parameters.
inline constexpr std::size_t kLongestSeries = 4;

/// Whether they are products of one tensor, such as those for queries and keys, whose tiles one
/// kernel could take one after another.
bool mayFormSeries(const loop::Nest& first, const loop::Nest& second, const Context& context);

/// The tensors that it multiplies as they are, if it could be part of a series.
std::vector<BufferId> seriesFactorsOf(const loop::Nest& nest, const Context& context);

}  // namespace gpucg::sched
