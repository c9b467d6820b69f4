// Finds the masks that let attention skip whole tiles of keys.

#include <algorithm>
#include <cmath>

#include "ir/ranges.h"
#include "sched/analysis/attention.h"
#include "sched/analysis/contraction.h"

namespace gpucg::sched {
namespace {

using loop::Node;
using loop::NodeId;
using loop::NodeKind;

/// A constant's value, where a bool is 0 or 1.
using Known = std::optional<double>;

std::optional<Index> indexOf(std::span<const Node> nodes, NodeId id) {
  const Node& node = nodes[id];
  if (node.type != Type::I64) return std::nullopt;
  if (node.kind == NodeKind::Index) return node.indices[0];
  if (node.kind == NodeKind::Constant) {
    constexpr std::int64_t kLargest = std::int64_t{1} << 40;
    const std::int64_t value = node.constant.integer();
    return -kLargest < value && value < kLargest ? std::optional<Index>(value) : std::nullopt;
  }
  if (!applies(node, Scalar::Add) && !applies(node, Scalar::Sub)) return std::nullopt;
  const auto a = indexOf(nodes, node.operands[0]);
  const auto b = indexOf(nodes, node.operands[1]);
  if (!a || !b) return std::nullopt;
  return node.op == Scalar::Add ? *a + *b : *a - *b;
}

/// What is not negative where the node is true.
std::optional<Index> marginOf(std::span<const Node> nodes, const Node& node) {
  if (node.kind == NodeKind::Test && node.relation == Relation::NonNegative) return node.indices[0];
  if (!applies(node, Scalar::Lt) && !applies(node, Scalar::Le)) return std::nullopt;
  const auto a = indexOf(nodes, node.operands[0]);
  const auto b = indexOf(nodes, node.operands[1]);
  if (!a || !b) return std::nullopt;
  return *b - *a - (node.op == Scalar::Lt ? 1 : 0);
}

Known either(Known a, Known b, double value) {
  return a == value || b == value ? Known(value) : std::nullopt;
}

/// It takes what is not known to be finite, as every kernel that skips masked keys does.
Known knownArithmetic(Scalar op, Known a, Known b) {
  switch (op) {
    case Scalar::Add:
      return either(a, b, -HUGE_VAL);
    case Scalar::Sub:
      return either(a, a, -HUGE_VAL);
    case Scalar::Mul:
      if (a == 0.0 || b == 0.0) return 0;
      return a > 0.0 || b > 0.0 ? either(a, b, -HUGE_VAL) : std::nullopt;
    case Scalar::Div:
      return a == 0.0 || (a == -HUGE_VAL && b > 0.0) ? a : std::nullopt;
    case Scalar::Exp:
      return a == -HUGE_VAL ? Known(0) : std::nullopt;
    default:
      return std::nullopt;
  }
}

Known knownLogic(Scalar op, Known a, Known b) {
  if (op == Scalar::And || op == Scalar::Or) return either(a, b, op == Scalar::Or ? 1 : 0);
  if (!a || !b) return std::nullopt;
  if (op == Scalar::Not) return 1 - *a;
  if (op == Scalar::Eq || op == Scalar::Ne) return (a == b) == (op == Scalar::Eq);
  return std::nullopt;
}

Known knownResult(const Node& node, std::span<const Known> known) {
  const Known a = known[node.operands.front()];
  const Known b = known[node.operands.back()];
  if (node.op == Scalar::Select) return a ? known[node.operands[*a != 0 ? 1 : 2]] : std::nullopt;
  if (node.op == Scalar::Cast)
    return a == 0.0 || a == 1.0 || (a == -HUGE_VAL && isFloat(node.type)) ? a : std::nullopt;
  return node.type == Type::Bool ? knownLogic(node.op, a, b) : knownArithmetic(node.op, a, b);
}

/// Whether every term vanishes where the test has this value.
bool masks(std::span<const Node> nodes, const Attention& attention, NodeId test, bool truth) {
  std::vector<Known> known;
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    known.push_back(node.kind == NodeKind::Apply ? knownResult(node, known) : realOf(nodes, id));
    if (id == test) known.back() = truth ? 1 : 0;
  }
  if (attention.softmax) {
    // A row that has no keys is NaN if any of its weights passes the gates, hidden or not.
    const std::vector<Attention::Gate>& gates = attention.sums.front().gates;
    const auto isShut = [&](const Attention::Gate& gate) {
      return known[gate.condition] == (gate.truth ? 0 : 1);
    };
    return known[attention.softmax->score] == -HUGE_VAL &&
           (gates.empty() || attention.softmax->sparesMaskedRows ||
            std::ranges::any_of(gates, isShut));
  }
  return std::ranges::all_of(attention.sums,
                             [&](const Attention::Sum& sum) { return known[sum.weight] == 0.0; });
}

}  // namespace

std::vector<KeyTest> keyTestsOf(const loop::Nest& nest, const Attention& attention) {
  std::vector<KeyTest> tests;
  for (NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
    const std::optional<Index> margin = marginOf(nest.nodes, nest.nodes[id]);
    if (!margin || contains(*margin, AtomKind::Loaded)) continue;
    if (masks(nest.nodes, attention, id, false)) {
      tests.push_back({.node = id, .margin = *margin, .truth = true});
    } else if (masks(nest.nodes, attention, id, true)) {
      tests.push_back({.node = id, .margin = -*margin - 1, .truth = false});
    }
  }
  return tests;
}

}  // namespace gpucg::sched
