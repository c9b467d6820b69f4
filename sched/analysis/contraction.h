#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/loop/dependence.h"

namespace gpucg::sched {

/// A nest whose reduction sums products of two factors, each with an axis that the other lacks. It
/// may have two such sums, if they share a factor.
struct Contraction {
  std::vector<loop::NodeId> sums;
  /// A side has one factor, or one for each sum.
  std::array<std::vector<loop::NodeId>, 2> sides;
  /// Of all factors. Casts that only widen them are left out.
  Type type = Type::F32;
  bool mayUseTf32 = false;

  std::array<loop::AxisSet, 2> free = {};
  loop::AxisSet batch = 0;

  std::vector<loop::NodeId> factors() const;
  void swapSides();
};

std::optional<Contraction> findContraction(const loop::Nest& nest);

/// The factors of one reduction, if it sums products. Their axes are left open.
std::optional<Contraction> factorsOf(std::span<const loop::Node> nodes, loop::NodeId id);

/// Whether it is a contraction, or has inner products.
bool multipliesMatrices(const loop::Nest& nest);

/// The product of floats that the nest's one reduction sums, if that is what it does.
std::optional<loop::NodeId> summedProductOf(const loop::Nest& nest);

inline bool applies(const loop::Node& node, Scalar op) {
  return node.kind == loop::NodeKind::Apply && node.op == op;
}

bool isZero(std::span<const loop::Node> nodes, loop::NodeId id);
/// The value of a constant, also under casts between floats that keep it.
std::optional<double> realOf(std::span<const loop::Node> nodes, loop::NodeId id);

/// The node under any casts that keep a float's value, or widen an `i8` to an `i32`.
loop::NodeId withoutWidening(std::span<const loop::Node> nodes, loop::NodeId id);

/// The load, if the node is one, or is one where the load's guard holds and zero elsewhere. A copy
/// can bring such a value to shared memory without touching it.
std::optional<loop::NodeId> copiedLoad(std::span<const loop::Node> nodes, loop::NodeId id);

}  // namespace gpucg::sched
