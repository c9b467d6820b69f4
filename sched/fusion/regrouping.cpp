// Rewrites a sum of several factors as a sum of products of two, so that it is a contraction.

#include <algorithm>
#include <cmath>

#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/contraction.h"
#include "sched/fusion/fusion.h"

namespace gpucg::sched {
namespace {

using loop::AxisSet;
using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

/// `scale` times the factors where all the conditions hold, and else zero.
struct Term {
  std::vector<NodeId> factors;
  std::vector<NodeId> conditions;
  double scale = 1;
};

void collect(std::span<const Node> nodes, NodeId id, bool isOutermost, Term& term) {
  id = withoutWidening(nodes, id);
  const Node& node = nodes[id];
  const auto applies = [&](Scalar op) { return node.kind == NodeKind::Apply && node.op == op; };
  if (node.kind == NodeKind::Constant && std::isfinite(node.constant.real())) {
    term.scale *= node.constant.real();
  } else if (applies(Scalar::Mul)) {
    for (const NodeId operand : node.operands) collect(nodes, operand, false, term);
  } else if (applies(Scalar::Neg)) {
    term.scale = -term.scale;
    collect(nodes, node.operands[0], isOutermost, term);
  } else if (isOutermost && applies(Scalar::Select) && isZero(nodes, node.operands[2])) {
    term.conditions.push_back(node.operands[0]);
    collect(nodes, node.operands[1], true, term);
  } else {
    term.factors.push_back(id);
  }
}

/// Two groups of factors, each with an axis that the other lacks.
std::optional<std::array<std::vector<NodeId>, 2>> sidesOf(const Term& term,
                                                          const loop::Dependence& dependence) {
  const auto axesOf = [&](NodeId id) { return dependence.of(id) & ~dependence.reduced(); };
  for (const NodeId a : term.factors) {
    for (const NodeId b : term.factors) {
      const AxisSet ofFirst = axesOf(a) & ~axesOf(b);
      const AxisSet ofSecond = axesOf(b) & ~axesOf(a);
      const auto spansBoth = [&](NodeId id) {
        return (axesOf(id) & ofFirst) != 0 && (axesOf(id) & ofSecond) != 0;
      };
      // A condition must zero both sides, or an infinity on the other would make a NaN.
      const auto leans = [&](NodeId id) { return (axesOf(id) & (ofFirst | ofSecond)) != 0; };
      if (ofFirst == 0 || ofSecond == 0 || std::ranges::any_of(term.factors, spansBoth) ||
          std::ranges::any_of(term.conditions, leans)) {
        continue;
      }
      std::array<std::vector<NodeId>, 2> sides;
      for (const NodeId id : term.factors)
        sides[(axesOf(id) & ofSecond) != 0 ? 1 : 0].push_back(id);
      return sides;
    }
  }
  return std::nullopt;
}

/// A product of several factors is not one of the values that may be rounded to 16 bits.
Type operandType(const Nest& nest, const Term& term, Type sumType) {
  const Type type = nest.nodes[term.factors.front()].type;
  const bool isPair = term.factors.size() == 2 && nest.nodes[term.factors.back()].type == type;
  return isPair && computeType(type) == sumType ? type : sumType;
}

void replaceValue(Nest& nest, loop::NestBuilder builder, NodeId value) {
  builder.store(nest.stores.front().buffer, nest.stores.front().subscripts, value);
  Nest built = std::move(builder).finish();
  nest.nodes = std::move(built.nodes);
  nest.stores = std::move(built.stores);
}

NodeId narrowestInteger(std::span<const Node> nodes, NodeId id) {
  if (!applies(nodes[id], Scalar::Cast)) return id;
  const Type from = nodes[nodes[id].operands[0]].type;
  const bool widens = !isFloat(from) && byteSize(from) < byteSize(nodes[id].type);
  return widens ? narrowestInteger(nodes, nodes[id].operands[0]) : id;
}

/// A sum of integers is an `i64`, but so few products of bytes cannot overflow an `i32`.
void narrowSumOfBytes(Nest& nest, const Node& sum, const Context& context) {
  constexpr std::int64_t kMostTerms = (1 << 17) - 1;
  const Node& term = nest.nodes[narrowestInteger(nest.nodes, sum.operands[0])];
  const auto bytes =
      mapped(term.operands, [&](NodeId id) { return narrowestInteger(nest.nodes, id); });
  const auto isByte = [&](NodeId id) { return nest.nodes[id].type == Type::I8; };
  if (!applies(term, Scalar::Mul) || byteSize(term.type) == 1 ||
      !std::ranges::all_of(bytes, isByte) ||
      !context.facts.proves(lessEqual(loop::volumeOf(nest.reduced), kMostTerms))) {
    return;
  }
  loop::NestBuilder builder(nest.axes, nest.reduced, context.facts);
  const std::vector<NodeId> renamed = builder.splice(nest, {});
  const auto widened = [&](NodeId id) { return builder.cast(renamed[id], Type::I32); };
  const NodeId narrow =
      builder.reduce(loop::Reducer::Sum, {builder.apply(Scalar::Mul, mapped(bytes, widened))});
  const NodeId value = builder.cast(narrow, sum.type);
  replaceValue(nest, std::move(builder), value);
}

}  // namespace

void regroupProducts(Nest& nest, const Context& context) {
  const Node sum = nest.nodes[nest.stores.front().value];
  const bool isSum = sum.kind == NodeKind::Reduce && sum.reducer == loop::Reducer::Sum;
  if (!isSum || nest.stores.size() > 1 || findContraction(nest)) return;
  if (sum.type == Type::I64) narrowSumOfBytes(nest, sum, context);
  if (!isFloat(sum.type)) return;
  Term term;
  collect(nest.nodes, sum.operands[0], true, term);
  const auto sides = sidesOf(term, loop::Dependence(nest));
  if (!sides || !std::isnormal(static_cast<float>(term.scale))) return;

  loop::NestBuilder builder(nest.axes, nest.reduced, context.facts);
  const std::vector<NodeId> renamed = builder.splice(nest, {});
  const Type type = operandType(nest, term, sum.type);
  const auto operandOf = [&](const std::vector<NodeId>& factors) {
    NodeId value = builder.cast(renamed[factors.front()], type);
    for (const NodeId factor : std::span(factors).subspan(1)) {
      value = builder.apply(Scalar::Mul, {value, builder.cast(renamed[factor], type)});
    }
    const NodeId zero = builder.constant(type, Number::ofReal(computeType(type), 0));
    for (const NodeId condition : term.conditions)
      value = builder.apply(Scalar::Select, {renamed[condition], value, zero});
    return builder.cast(value, sum.type);
  };
  NodeId result =
      builder.reduce(loop::Reducer::Sum, {builder.apply(Scalar::Mul, mapped(*sides, operandOf))});
  if (term.scale != 1) {
    result = builder.apply(
        Scalar::Mul,
        {result, builder.constant(sum.type, Number::ofReal(computeType(sum.type), term.scale))});
  }
  replaceValue(nest, std::move(builder), result);
}

}  // namespace gpucg::sched
