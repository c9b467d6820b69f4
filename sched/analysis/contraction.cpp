#include "sched/analysis/contraction.h"

#include <algorithm>

#include "ir/ranges.h"

namespace gpucg::sched {
namespace {

using loop::AxisSet;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

constexpr std::size_t kMostSums = 2;

/// Both as one, if they share a factor, are alike otherwise, and the second does not need the
/// first.
std::optional<Contraction> paired(std::span<const Node> nodes, Contraction first,
                                  Contraction second) {
  if (first.free != second.free) second.swapSides();
  const bool areAlike = first.free == second.free && first.batch == second.batch &&
                        first.type == second.type && first.mayUseTf32 == second.mayUseTf32;
  const std::size_t own = first.sides[0] == second.sides[0] ? 1 : 0;
  if (!areAlike || first.sides[1 - own] != second.sides[1 - own] ||
      loop::reachableFrom(nodes, second.factors(), false)[first.sums.front()]) {
    return std::nullopt;
  }
  extend(first.sums, second.sums);
  extend(first.sides[own], second.sides[own]);
  return first;
}

}  // namespace

bool isZero(std::span<const Node> nodes, NodeId id) {
  const Node& node = nodes[id];
  if (applies(node, Scalar::Cast)) return isZero(nodes, node.operands[0]);
  return node.kind == NodeKind::Constant && node.constant.isZero();
}

std::optional<double> realOf(std::span<const Node> nodes, NodeId id) {
  const Node& node = nodes[id];
  if (node.kind == NodeKind::Constant) return node.constant.real();
  if (!applies(node, Scalar::Cast) || !isFloat(node.type)) return std::nullopt;
  const std::optional<double> value = realOf(nodes, node.operands[0]);
  return value && roundTo(node.type, *value) == *value ? value : std::nullopt;
}

NodeId withoutWidening(std::span<const Node> nodes, NodeId id) {
  const Node& node = nodes[id];
  if (!applies(node, Scalar::Cast)) return id;
  const Node& from = nodes[node.operands[0]];
  if (!isFloat(node.type))
    return node.type == Type::I32 && from.type == Type::I8 ? node.operands[0] : id;
  const bool widens = isFloat(from.type) && byteSize(from.type) < byteSize(node.type);
  const bool wasRounded = from.type == node.type && from.kind == NodeKind::Load;
  return widens || wasRounded ? withoutWidening(nodes, node.operands[0]) : id;
}

std::optional<NodeId> copiedLoad(std::span<const Node> nodes, NodeId id) {
  const Node& node = nodes[id];
  if (node.kind == NodeKind::Load) return id;
  if (!applies(node, Scalar::Select) || !isZero(nodes, node.operands[2])) return std::nullopt;
  const Node& picked = nodes[node.operands[1]];
  const bool isMasked = picked.kind == NodeKind::Load && picked.guard == node.operands[0];
  return isMasked ? std::optional(node.operands[1]) : std::nullopt;
}

std::vector<NodeId> Contraction::factors() const {
  std::vector<NodeId> all = sides[0];
  extend(all, sides[1]);
  return all;
}

void Contraction::swapSides() {
  std::swap(sides[0], sides[1]);
  std::swap(free[0], free[1]);
}

std::optional<Contraction> factorsOf(std::span<const Node> nodes, NodeId id) {
  const Node& sum = nodes[id];
  if (sum.reducer != loop::Reducer::Sum || (!isFloat(sum.type) && sum.type != Type::I32)) {
    return std::nullopt;
  }
  const Node& term = nodes[withoutWidening(nodes, sum.operands[0])];
  if (!applies(term, Scalar::Mul) || computeType(term.type) != computeType(sum.type)) {
    return std::nullopt;
  }
  std::vector<NodeId> factors = term.operands;
  const auto narrow =
      mapped(factors, [&](NodeId factor) { return withoutWidening(nodes, factor); });
  const Type type = nodes[narrow[0]].type;
  if (type == nodes[narrow[1]].type &&
      (type == Type::I8 || computeType(type) == computeType(term.type))) {
    factors = narrow;
  }
  return Contraction{.sums = {id},
                     .sides = {{{factors[0]}, {factors[1]}}},
                     .type = nodes[factors[0]].type,
                     .mayUseTf32 = term.relaxed};
}

bool multipliesMatrices(const loop::Nest& nest) {
  return !nest.inner.empty() || findContraction(nest);
}

std::optional<NodeId> summedProductOf(const loop::Nest& nest) {
  if (std::ranges::count(nest.nodes, NodeKind::Reduce, &Node::kind) != 1) return std::nullopt;
  const Node& sum = *std::ranges::find(nest.nodes, NodeKind::Reduce, &Node::kind);
  if (sum.reducer != loop::Reducer::Sum || !isFloat(sum.type)) return std::nullopt;
  const NodeId term = withoutWidening(nest.nodes, sum.operands[0]);
  return applies(nest.nodes[term], Scalar::Mul) ? std::optional(term) : std::nullopt;
}

std::optional<Contraction> findContraction(const loop::Nest& nest) {
  if (!nest.inner.empty()) return std::nullopt;
  std::vector<Contraction> parts;
  for (NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
    if (nest.nodes[id].kind != NodeKind::Reduce) continue;
    auto part = factorsOf(nest.nodes, id);
    if (!part || parts.size() == kMostSums) return std::nullopt;
    parts.push_back(std::move(*part));
  }
  if (parts.empty()) return std::nullopt;

  const loop::Dependence dependence(nest);
  const AxisSet outer = loop::axisBit(nest.axes.size()) - 1;
  for (Contraction& part : parts) {
    const AxisSet a = dependence.of(part.sides[0].front()) & outer;
    const AxisSet b = dependence.of(part.sides[1].front()) & outer;
    if ((a & ~b) == 0 || (b & ~a) == 0) return std::nullopt;
    part.free = {outer & ~b, b & ~a};
    part.batch = a & b;
  }
  const bool storesTerms = std::ranges::any_of(
      nest.stores, [&](const loop::Store& store) { return dependence.of(store) != outer; });
  if (storesTerms) return std::nullopt;
  return parts.size() == 1 ? parts.front() : paired(nest.nodes, parts.front(), parts.back());
}

}  // namespace gpucg::sched
