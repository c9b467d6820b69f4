#include "lower/bounds.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "lower/arithmetic.h"

namespace gpucg::lower {
namespace {

using loop::NodeKind;

/// For each variable, whether an expression rises with it.
using Directions = std::map<std::string, bool>;

bool findDirections(const Index& index, bool rises, const Facts& facts, Directions& directions);

bool findDirections(const Atom& atom, bool rises, const Facts& facts, Directions& directions) {
  switch (atom.kind()) {
    case AtomKind::Variable:
      return directions.emplace(atom.name(), rises).first->second == rises;
    case AtomKind::FloorDiv:
      return findDirections(atom.left(), rises == (atom.right().asConstant().value_or(1) > 0),
                            facts, directions);
    case AtomKind::Min:
    case AtomKind::Max:
      return findDirections(atom.left(), rises, facts, directions) &&
             findDirections(atom.right(), rises, facts, directions);
    default:
      return false;
  }
}

bool findDirections(const Index& index, bool rises, const Facts& facts, Directions& directions) {
  for (const Term& term : index.terms()) {
    Index scale = term.coefficient;
    const Atom* varying = nullptr;
    for (const Atom& factor : term.factors) {
      if (factor.isUniform()) {
        scale = scale * Index(factor);
      } else if (std::exchange(varying, &factor) != nullptr) {
        return false;
      }
    }
    if (varying == nullptr) continue;
    const bool keeps = facts.proves(lessEqual(0, scale));
    if (!keeps && !facts.proves(lessEqual(scale, 0))) return false;
    if (!findDirections(*varying, rises == keeps, facts, directions)) return false;
  }
  return true;
}

}  // namespace

Place checkedPlace(Element value, const Index& size, bool wraps, const Failure& failure) {
  Body& body = *value.body;
  const Element limit = body.index(size);
  Element place = convert(value, Type::I64);
  if (wraps && value.type() != Type::U8) place = select(place < 0, place + limit, place);
  const Element isValid = body.check((0 <= place) & (place < limit), failure);
  return {.subscript = Index::loaded(place.node), .isValid = isValid};
}

Implications implicationsOf(Element truth) {
  Implications result;
  std::set<std::pair<loop::NodeId, bool>> seen;
  std::vector<std::pair<loop::NodeId, bool>> pending = {{truth.node, true}};
  while (!pending.empty()) {
    const auto [id, holds] = pending.back();
    pending.pop_back();
    if (!seen.emplace(id, holds).second) continue;
    const loop::Node& node = (*truth.body)[id];
    const bool applies = node.kind == NodeKind::Apply;
    if (node.kind == NodeKind::Constant) {
      if (node.constant.isZero() == holds) result.conditions.push_back(less(0, 0));
    } else if (node.kind == NodeKind::Test) {
      const Condition condition{.value = node.indices[0], .relation = node.relation};
      result.conditions.push_back(holds ? condition : negate(condition));
    } else if (applies && node.op == Scalar::Not) {
      pending.emplace_back(node.operands[0], !holds);
    } else if (applies && node.op == (holds ? Scalar::And : Scalar::Or)) {
      for (const loop::NodeId operand : node.operands) pending.emplace_back(operand, holds);
    } else {
      result.isEquivalent = false;
    }
  }
  return result;
}

std::optional<Extremes> extremesOf(const Index& index, std::span<const loop::Axis> axes,
                                   const Facts& facts) {
  Directions directions;
  if (!findDirections(index, true, facts, directions)) return std::nullopt;
  VariableMap low;
  VariableMap high;
  for (const loop::Axis& axis : axes) {
    const bool rises = directions[axis.name];
    low[axis.name] = rises ? 0 : axis.extent - 1;
    high[axis.name] = rises ? axis.extent - 1 : 0;
  }
  return Extremes{.least = substitute(index, low), .greatest = substitute(index, high)};
}

}  // namespace gpucg::lower
