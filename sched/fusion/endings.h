#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/loop/loop.h"
#include "sched/context.h"

namespace gpucg::sched {

/// The work of an elementwise nest or an update, as thin products that end in it: each computes the
/// results of `products` where the reader loads them.
///
/// A reader that mixes two results into two, as a rotary embedding does, gets both sums at once.
std::optional<std::vector<loop::Nest>> asEndings(const loop::Nest& reader,
                                                 std::span<const loop::Nest> products,
                                                 const Context& context);

}  // namespace gpucg::sched
