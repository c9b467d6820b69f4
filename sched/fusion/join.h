#pragma once

#include <string>
#include <variant>

#include "ir/loop/loop.h"
#include "sched/context.h"

namespace gpucg::sched {

struct Refusal {
  std::string reason;
};

/// One nest that stores all that both do, if that is legal. `second` may read what `first` stores,
/// and then gets those values without loading them. It says nothing about profit.
std::variant<loop::Nest, Refusal> join(const loop::Nest& first, const loop::Nest& second,
                                       const Context& context);

}  // namespace gpucg::sched
