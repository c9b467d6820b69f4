#include "sched/plan/reducers.h"

#include <cmath>

#include "ir/loop/builder.h"
#include "ir/loop/dependence.h"

namespace gpucg::sched {
namespace {

using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;
using loop::Reducer;

Node applying(Scalar op, Type type, std::vector<NodeId> operands) {
  return {.kind = NodeKind::Apply, .type = type, .operands = std::move(operands), .op = op};
}

/// Replaces a node by several, which take its id and the next ones. The last has its uses.
void replace(Nest& nest, NodeId id, const std::vector<Node>& nodes) {
  nest.nodes[id] = nodes.front();
  for (const Node& node : std::span(nodes).subspan(1)) loop::insertAfter(nest, id++, node);
}

/// Reads a nest's nodes, looking through the casts that change no value.
class Matcher {
 public:
  explicit Matcher(const Nest& nest) : nest_(nest) {}

  NodeId operand(NodeId id, std::size_t place) const {
    const NodeId found = nest_.nodes[id].operands[place];
    const Node& node = nest_.nodes[found];
    const bool keepsValue =
        applies(found, Scalar::Cast) && !node.rounds && isFloat(node.type) &&
        computeType(nest_.nodes[node.operands[0]].type) == computeType(node.type);
    return keepsValue ? operand(found, 0) : found;
  }

  bool applies(NodeId id, Scalar op) const {
    return nest_.nodes[id].kind == NodeKind::Apply && nest_.nodes[id].op == op;
  }

  bool reduces(NodeId id, Reducer reducer) const {
    return nest_.nodes[id].kind == NodeKind::Reduce && nest_.nodes[id].reducer == reducer;
  }

  /// The maximum of `x`, if the node is that, or picks between that and a finite constant.
  std::optional<NodeId> maximumBehind(NodeId id, NodeId x) const {
    if (reduces(id, Reducer::Max) && operand(id, 0) == x) return id;
    if (!applies(id, Scalar::Select) || variesAlongRow(operand(id, 0))) return std::nullopt;
    for (const std::size_t side : {1, 2}) {
      const Node& other = nest_.nodes[operand(id, 3 - side)];
      if (other.kind == NodeKind::Constant && std::isfinite(other.constant.real()))
        return maximumBehind(operand(id, side), x);
    }
    return std::nullopt;
  }

  bool isMeanOf(NodeId id, NodeId x) const {
    if (reduces(id, Reducer::Mean)) return operand(id, 0) == x;
    return applies(id, Scalar::Div) && reduces(operand(id, 0), Reducer::Sum) &&
           operand(operand(id, 0), 0) == x && isRowLength(operand(id, 1));
  }

 private:
  bool variesAlongRow(NodeId id) const {
    const loop::Dependence dependence(nest_);
    return (dependence.of(id) & dependence.reduced()) != 0;
  }

  bool isRowLength(NodeId id) const {
    const Node& node = nest_.nodes[id];
    const Index length = loop::volumeOf(nest_.reduced);
    if (applies(id, Scalar::Cast) && !isHalf(node.type)) return isRowLength(node.operands[0]);
    if (node.kind == NodeKind::Index) return node.indices[0] == length;
    return node.kind == NodeKind::Constant && length.asConstant() &&
           node.constant.real() == static_cast<double>(length.offset());
  }

  const Nest& nest_;
};

Node reducing(Reducer reducer, Type type, std::vector<NodeId> operands) {
  return {
      .kind = NodeKind::Reduce, .type = type, .operands = std::move(operands), .reducer = reducer};
}

/// The sum of `exp(x - shift)` is that of `exp(x - maximum)`, times `exp(maximum - shift)`. That
/// factor is 1 but in a row whose maximum is not finite, where it makes the result what it must be.
void sumBesideMaximum(Nest& nest, NodeId sum) {
  const Matcher match(nest);
  const NodeId term = match.operand(sum, 0);
  if (!match.applies(term, Scalar::Exp) || !match.applies(match.operand(term, 0), Scalar::Sub))
    return;
  const NodeId x = match.operand(match.operand(term, 0), 0);
  const NodeId shift = match.operand(match.operand(term, 0), 1);
  const std::optional<NodeId> maximum = match.maximumBehind(shift, x);
  if (!maximum) return;
  const Type type = nest.nodes[sum].type;
  std::vector<Node> nodes = {
      reducing(Reducer::SumOfExp, type, {x}), applying(Scalar::Sub, type, {*maximum, shift}),
      applying(Scalar::Exp, type, {sum + 1}), applying(Scalar::Mul, type, {sum, sum + 2})};
  // An empty row has no such factor.
  if (const Index length = loop::volumeOf(nest.reduced); length.asConstant().value_or(0) == 0) {
    nodes.push_back({.kind = NodeKind::Test, .type = Type::Bool, .indices = {length - 1}});
    nodes.push_back(applying(Scalar::Select, type, {sum + 4, sum + 3, sum}));
  }
  replace(nest, sum, nodes);
}

void sumBesideMean(Nest& nest, NodeId sum) {
  const Matcher match(nest);
  const NodeId term = match.operand(sum, 0);
  if (!match.applies(term, Scalar::Mul)) return;
  const NodeId centred = match.operand(term, 0);
  if (centred != match.operand(term, 1) || !match.applies(centred, Scalar::Sub)) return;
  const NodeId x = match.operand(centred, 0);
  if (match.isMeanOf(match.operand(centred, 1), x))
    nest.nodes[sum] = reducing(Reducer::Deviations, nest.nodes[sum].type, {x});
}

/// A rounded mean, plus the mean of the deviations from it. An infinity's deviation is NaN.
void correctAtOnce(Nest& nest, NodeId corrected) {
  const Matcher match(nest);
  const NodeId mean = match.operand(corrected, 0);
  const NodeId drift = match.operand(corrected, 1);
  if (!match.applies(drift, Scalar::Div) || !match.reduces(match.operand(drift, 0), Reducer::Sum))
    return;
  const NodeId centred = match.operand(match.operand(drift, 0), 0);
  if (!match.applies(centred, Scalar::Sub) || match.operand(centred, 1) != mean) return;
  const NodeId x = match.operand(centred, 0);
  if (match.isMeanOf(drift, centred) && match.isMeanOf(mean, x))
    nest.nodes[corrected] = reducing(Reducer::Mean, nest.nodes[corrected].type, {x});
}

}  // namespace

std::optional<Nest> inFewerPasses(Nest nest) {
  const std::size_t before = loop::reductionPasses(nest.nodes).size();
  if (before < 2) return std::nullopt;
  for (NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
    for (const auto rewrite : {sumBesideMaximum, sumBesideMean}) {
      if (Matcher(nest).reduces(id, Reducer::Sum) && isFloat(nest.nodes[id].type))
        rewrite(nest, id);
    }
    if (Matcher(nest).applies(id, Scalar::Add) && isFloat(nest.nodes[id].type))
      correctAtOnce(nest, id);
  }
  loop::removeDeadNodes(nest);
  if (loop::reductionPasses(nest.nodes).size() == before) return std::nullopt;
  return nest;
}

void narrowPositions(Nest& nest, Guards& guards) {
  for (NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
    Node picker = nest.nodes[id];
    if (picker.reducer != Reducer::ArgMax && picker.reducer != Reducer::ArgMin) continue;
    const NodeId position = picker.operands[1];
    if (nest.nodes[position].kind != NodeKind::Index) continue;
    const auto bound =
        loop::factsOf(nest, guards.facts()).magnitudeBound(nest.nodes[position].indices[0]);
    if (!bound || !guards.narrow(*bound)) continue;
    picker.type = Type::I32;
    picker.operands[1] = id;
    replace(nest, id,
            {applying(Scalar::Cast, Type::I32, {position}), picker,
             applying(Scalar::Cast, Type::I64, {id + 1})});
  }
}

}  // namespace gpucg::sched
