#pragma once

#include <array>
#include <optional>

#include "ir/loop/dependence.h"

namespace gpucg::sched {

/// A nest whose one reduction sums products of two floats, each with an axis that the other lacks.
struct Contraction {
  loop::NodeId sum = 0;
  std::array<loop::NodeId, 2> operands = {};
  /// Of both operands. Casts that only widen them are left out.
  Type type = Type::F32;

  std::array<loop::AxisSet, 2> free = {};
  loop::AxisSet batch = 0;
};

std::optional<Contraction> findContraction(const loop::Nest& nest);

bool isZero(std::span<const loop::Node> nodes, loop::NodeId id);

/// The node under any casts that keep a float's value.
loop::NodeId withoutWidening(std::span<const loop::Node> nodes, loop::NodeId id);

/// The load, if the node is one, or is one where the load's guard holds and zero elsewhere. A copy
/// can bring such a value to shared memory without touching it.
std::optional<loop::NodeId> copiedLoad(std::span<const loop::Node> nodes, loop::NodeId id);

}  // namespace gpucg::sched
