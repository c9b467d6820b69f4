#include "sched/analysis/contraction.h"

#include <algorithm>

namespace gpucg::sched {
namespace {

using loop::AxisSet;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

bool applies(const Node& node, Scalar op) { return node.kind == NodeKind::Apply && node.op == op; }

}  // namespace

bool isZero(std::span<const Node> nodes, NodeId id) {
  const Node& node = nodes[id];
  if (applies(node, Scalar::Cast)) return isZero(nodes, node.operands[0]);
  return node.kind == NodeKind::Constant && node.constant.isZero();
}

NodeId withoutWidening(std::span<const Node> nodes, NodeId id) {
  const Node& node = nodes[id];
  if (!applies(node, Scalar::Cast) || !isFloat(node.type)) return id;
  const Node& from = nodes[node.operands[0]];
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

std::optional<Contraction> findContraction(const loop::Nest& nest) {
  const std::span<const Node> nodes = nest.nodes;
  if (std::ranges::count(nodes, NodeKind::Reduce, &Node::kind) != 1) return std::nullopt;
  const auto sum = std::ranges::find(nodes, NodeKind::Reduce, &Node::kind);
  if (sum->reducer != loop::Reducer::Sum || !isFloat(sum->type)) return std::nullopt;
  const Node& term = nodes[withoutWidening(nodes, sum->operands[0])];
  if (!applies(term, Scalar::Mul) || computeType(term.type) != computeType(sum->type)) {
    return std::nullopt;
  }

  Contraction found{.sum = static_cast<NodeId>(sum - nodes.begin()),
                    .operands = {term.operands[0], term.operands[1]},
                    .type = term.type};
  const std::array narrow = {withoutWidening(nodes, term.operands[0]),
                             withoutWidening(nodes, term.operands[1])};
  const Type narrowType = nodes[narrow[0]].type;
  if (narrowType == nodes[narrow[1]].type && computeType(narrowType) == computeType(term.type)) {
    found.operands = narrow;
    found.type = narrowType;
  }

  const loop::Dependence dependence(nest);
  const AxisSet outer = loop::axisBit(nest.axes.size()) - 1;
  const AxisSet a = dependence.of(found.operands[0]) & outer;
  const AxisSet b = dependence.of(found.operands[1]) & outer;
  const bool storesTerms = std::ranges::any_of(
      nest.stores, [&](const loop::Store& store) { return dependence.of(store) != outer; });
  if ((a & ~b) == 0 || (b & ~a) == 0 || storesTerms) return std::nullopt;
  found.free = {outer & ~b, b & ~a};
  found.batch = a & b;
  return found;
}

}  // namespace gpucg::sched
