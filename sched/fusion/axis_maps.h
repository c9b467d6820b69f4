#pragma once

#include <vector>

#include "ir/loop/loop.h"
#include "sched/context.h"

namespace gpucg::sched {

/// Ways to run `guest` inside the loops of `host`, as values for the guest's axes. Each visits
/// every point of the guest once, and keeps reduced axes with reduced axes. Those under which the
/// two touch a buffer at the same places come first.
std::vector<VariableMap> axisMaps(const loop::Nest& guest, const loop::Nest& host,
                                  const Context& context);

/// Gives each axis its share of a position that counts through them all, the last one fastest.
void unflatten(const Index& position, std::span<const loop::Axis> axes, VariableMap& into);

}  // namespace gpucg::sched
