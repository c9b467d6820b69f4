#pragma once

#include <optional>

#include "ir/tile/thin.h"
#include "sched/analysis/thin.h"
#include "sched/guards.h"

namespace gpucg::sched {

/// The work's bodies and the room for its rows, with no layouts yet. Nothing unless the rows and
/// matrices can move in vectors. It may add guards even then.
std::optional<tile::Thin> thinFormOf(const ThinWork& work, Guards& guards);

/// How long the matrices take to read, at the hints.
double readingSecondsOf(const ThinWork& work, const Context& context);
/// What a thin kernel takes beyond a plain product of stored rows.
double thinSurchargeOf(const ThinWork& work, const Context& context);

}  // namespace gpucg::sched
