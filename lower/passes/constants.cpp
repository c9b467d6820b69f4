// A tensor that depends only on its indices, such as a range or a causal mask, is written into its
// readers. There its arithmetic becomes index arithmetic, which the facts can decide.

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ir/eval/operation.h"
#include "ir/loop/editing.h"
#include "ir/ranges.h"
#include "lower/passes/rewriting.h"
#include "lower/passes/table.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

/// A tensor of more nodes is left to fusion, which weighs computing it again.
constexpr std::size_t kMostNodes = 12;
/// Integers wrap and indices must not, so only values of modest terms become indices.
constexpr std::int64_t kLargestCoefficient = std::int64_t{1} << 20;
constexpr std::size_t kMostTerms = 8;

bool isModest(const Index& index) {
  const auto isSmall = [](std::int64_t value) {
    return value > -kLargestCoefficient && value < kLargestCoefficient;
  };
  const auto isModestAtom = [](const Atom& atom) {
    if (atom.isLeaf()) return atom.kind() != AtomKind::Loaded && !atom.isSigned();
    return isModest(atom.left()) && isModest(atom.right());
  };
  return isSmall(index.offset()) && index.terms().size() <= kMostTerms &&
         std::ranges::all_of(index.terms(), [&](const Term& term) {
           return isSmall(term.coefficient) && term.factors.size() == 1 &&
                  isModestAtom(term.factors[0]);
         });
}

std::optional<Index> indexOf(const Node& node) {
  std::optional<Index> index;
  if (node.kind == NodeKind::Index) index = node.indices[0];
  if (node.kind == NodeKind::Constant && node.type == Type::I64) index = node.constant.integer();
  return index && isModest(*index) ? index : std::nullopt;
}

std::optional<Condition> conditionOf(const Node& node) {
  if (node.kind != NodeKind::Test) return std::nullopt;
  return Condition{.value = node.indices[0], .relation = node.relation};
}

/// The reference value, which is one that a kernel may give.
std::optional<NodeId> foldNumbers(NestBuilder& builder, const Node& node) {
  const auto isConstant = [&](NodeId id) { return builder[id].kind == NodeKind::Constant; };
  // The bits of a NaN are the device's own.
  if (node.op == Scalar::Bitcast || !std::ranges::all_of(node.operands, isConstant))
    return std::nullopt;
  const auto operand = [&](std::size_t i) {
    return eval::exactly(builder[node.operands[std::min(i, node.operands.size() - 1)]].constant);
  };
  const eval::Operation operation = {.op = node.op,
                                     .operand = builder[node.operands.back()].type,
                                     .result = node.type,
                                     .rounds = node.rounds};
  const eval::Estimate result = eval::apply(operation, operand(0), operand(1), operand(2));
  return builder.constant(node.type, isFloat(node.type)
                                         ? Number::ofReal(computeType(node.type), result.real.value)
                                         : Number::ofInteger(node.type, result.integer.value));
}

std::optional<Index> arithmeticOn(Scalar op, const Index& a, const Index& b) {
  const bool divides = b.asConstant().value_or(0) > 0;
  switch (op) {
    case Scalar::Neg:
      return -a;
    case Scalar::Add:
      return a + b;
    case Scalar::Sub:
      return a - b;
    case Scalar::Mul:
      return a * b;
    case Scalar::FloorDiv:
      return divides ? std::optional(floorDiv(a, b)) : std::nullopt;
    case Scalar::Mod:
      return divides ? std::optional(mod(a, b)) : std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<NodeId> foldIndices(NestBuilder& builder, const Node& node) {
  const auto a = indexOf(builder[node.operands.front()]);
  const auto b = indexOf(builder[node.operands.back()]);
  if (!a || !b) return std::nullopt;
  if (node.op == Scalar::Eq) return builder.test(equal(*a, *b));
  if (node.op == Scalar::Ne) return builder.test(negate(equal(*a, *b)));
  if (node.op == Scalar::Lt) return builder.test(less(*a, *b));
  if (node.op == Scalar::Le) return builder.test(lessEqual(*a, *b));
  const auto result = arithmeticOn(node.op, *a, *b);
  return result && isModest(*result) ? std::optional(builder.index(*result)) : std::nullopt;
}

/// One side will do if it also has the other's value wherever that is picked.
std::optional<NodeId> foldSelect(NestBuilder& builder, const Node& node) {
  const NodeId truth = node.operands[0];
  const NodeId first = node.operands[1];
  const NodeId second = node.operands[2];
  if (first == second) return first;
  if (node.type == Type::Bool && builder[second].kind == NodeKind::Constant &&
      builder[second].constant.isZero()) {
    return builder.apply(Scalar::And, {truth, first});
  }
  const auto condition = conditionOf(builder[truth]);
  const auto a = indexOf(builder[first]);
  const auto b = indexOf(builder[second]);
  if (!condition || !a || !b) return std::nullopt;
  const auto agreeWhere = [&](const Condition& picked) {
    Facts facts = builder.facts();
    facts.assume(picked);
    return facts.proves(lessEqual(*a, *b)) && facts.proves(lessEqual(*b, *a));
  };
  if (agreeWhere(*condition)) return second;
  return agreeWhere(negate(*condition)) ? std::optional(first) : std::nullopt;
}

/// Whether any number of these elements, or none, combine to the same again.
bool isIdentity(Reducer reducer, const Number& value) {
  if (reducer == Reducer::Sum || reducer == Reducer::Any) return value.isZero();
  return (reducer == Reducer::Prod || reducer == Reducer::All) && value.real() == 1;
}

std::optional<NodeId> fold(NestBuilder& builder, const Node& node) {
  if (node.kind == NodeKind::Reduce || node.kind == NodeKind::Scan) {
    const Node& term = builder[node.operands[0]];
    const bool stays = term.kind == NodeKind::Constant && isIdentity(node.reducer, term.constant);
    return stays ? std::optional(node.operands[0]) : std::nullopt;
  }
  if (node.kind != NodeKind::Apply) return std::nullopt;
  if (node.op == Scalar::Select) return foldSelect(builder, node);
  if (const auto condition = conditionOf(builder[node.operands[0]]);
      condition && node.op == Scalar::Not) {
    return builder.test(negate(*condition));
  }
  const auto number = foldNumbers(builder, node);
  return number ? number : foldIndices(builder, node);
}

/// The conditions of a conjunction of tests. Nothing for any other node.
std::optional<std::vector<Condition>> conditionsOf(const Nest& nest, NodeId id) {
  const Node& node = nest.nodes[id];
  if (const auto condition = conditionOf(node)) return std::vector{*condition};
  if (!applies(node, Scalar::And)) return std::nullopt;
  auto a = conditionsOf(nest, node.operands[0]);
  const auto b = conditionsOf(nest, node.operands[1]);
  if (!a || !b) return std::nullopt;
  extend(*a, *b);
  return a;
}

/// Whether it asks for any index that passes some tests, and the first, the last or one at the edge
/// of a test always does. Every row of a causal mask has such a key.
bool hasWitness(const Nest& nest, const Facts& outer) {
  const Node& root = rootOf(nest);
  if (root.kind != NodeKind::Reduce || root.reducer != Reducer::Any || nest.reduced.size() != 1)
    return false;
  auto conditions = conditionsOf(nest, root.operands[0]);
  if (!conditions) return false;
  const loop::Axis& axis = nest.reduced.front();
  conditions->push_back(lessEqual(0, axis.variable()));
  conditions->push_back(less(axis.variable(), axis.extent));
  Facts facts = outer;
  for (const loop::Axis& kept : nest.axes) facts.addRange(kept.variable(), kept.extent);
  return std::ranges::any_of(*conditions, [&](const Condition& edge) {
    const Index start = substitute(edge.value, {{axis.name, 0}});
    const Index witness = edge.value - start == axis.variable() ? -start : start;
    return std::ranges::all_of(*conditions, [&](Condition condition) {
      condition.value = substitute(condition.value, {{axis.name, witness}});
      return facts.proves(condition);
    });
  });
}

/// Whether it is a constant or an index, or picks among them by its indices.
bool isFormula(const Nest& nest) {
  const auto isPlain = [](const Node& node) {
    if (node.kind != NodeKind::Apply) return node.kind <= NodeKind::Test;
    return node.op == Scalar::Select ||
           (node.type == Type::Bool && node.op >= Scalar::Not && node.op <= Scalar::Xor);
  };
  return isElementwise(nest) && nest.nodes.size() <= kMostNodes &&
         std::ranges::all_of(nest.nodes, isPlain);
}

bool mayFail(const NestBuilder& builder, NodeId guard) {
  const Node& node = builder[guard];
  return node.kind == NodeKind::Check ||
         (node.type == Type::Bool && std::ranges::any_of(node.operands, [&](NodeId operand) {
            return mayFail(builder, operand);
          }));
}

class Folder {
 public:
  explicit Folder(loop::Module& module)
      : module_(module), facts_(loop::factsOf(module)), formulas_(module.buffers.size()) {}

  void run() {
    for (Nest* nest : loop::nestsInOrder(module_)) {
      if (rootOf(*nest).kind == NodeKind::Reduce && loop::volumeOf(nest->reduced) == 1)
        takeOnlyTerm(*nest);
      if (mayFold(*nest)) {
        rewrite(*nest, facts_, [&](NestBuilder& builder, Node node) {
          const Nest* formula = formulaFor(node, *nest);
          return formula != nullptr ? expand(builder, std::move(node), *formula)
                                    : add(builder, std::move(node));
        });
        if (hasWitness(*nest, facts_)) {
          nest->nodes = {{.type = Type::Bool, .constant = Number::ofInteger(Type::Bool, 1)}};
          nest->stores[0].value = 0;
        }
        if (!nest->reduced.empty() && rootOf(*nest).kind == NodeKind::Constant) fill(*nest);
      }
      if (isFormula(*nest)) formulas_[resultOf(*nest)] = nest;
    }
  }

 private:
  /// A reduction would compute a longer one for each of its terms, unless it may then be decided.
  const Nest* formulaFor(const Node& node, const Nest& reader) const {
    const Nest* formula = node.kind == NodeKind::Load ? formulas_[node.buffer] : nullptr;
    const bool takesAny = reader.reduced.empty() || rootOf(reader).reducer == Reducer::Any;
    const bool fits = formula != nullptr && (takesAny || formula->nodes.size() == 1);
    return fits ? formula : nullptr;
  }

  bool mayFold(const Nest& nest) const {
    const auto isKnown = [&](NodeId id) { return nest.nodes[id].kind <= NodeKind::Test; };
    return std::ranges::any_of(nest.nodes, [&](const Node& node) {
      return formulaFor(node, nest) != nullptr ||
             (!node.operands.empty() && std::ranges::all_of(node.operands, isKnown));
    });
  }

  static NodeId add(NestBuilder& builder, Node node) {
    const auto folded = fold(builder, node);
    return folded ? *folded : builder.add(std::move(node));
  }

  /// A check that guards the load would be lost with it.
  static NodeId expand(NestBuilder& builder, Node load, const Nest& formula) {
    if (load.guard && mayFail(builder, *load.guard)) return builder.add(std::move(load));
    const auto isLoaded = [](const Index& index) { return contains(index, AtomKind::Loaded); };
    if (std::ranges::any_of(load.indices, isLoaded)) return builder.add(std::move(load));
    return copyNodes(builder, formula, axesAt(formula, load.indices), add)[formula.stores[0].value];
  }

  /// Makes elementwise work of a reduction of one element, as in attention to a single key.
  void takeOnlyTerm(Nest& nest) const {
    VariableMap first;
    for (const loop::Axis& axis : nest.reduced) first[axis.name] = 0;
    NestBuilder builder(nest.axes, {}, facts_);
    loop::Store store = nest.stores[0];
    store.value = builder.splice(nest, first)[store.value];
    const Type type = builder[store.value].type;
    // A sum starts at 0, so it is never -0.
    if (rootOf(nest).reducer == Reducer::Sum && isFloat(type)) {
      const NodeId zero = builder.constant(type, Number::ofReal(computeType(type), 0));
      store.value = builder.apply(Scalar::Add, {store.value, zero});
    }
    builder.store(std::move(store));
    Nest built = std::move(builder).finish();
    nest.reduced.clear();
    nest.nodes = std::move(built.nodes);
    nest.stores = std::move(built.stores);
  }

  /// Makes elementwise work of a reduction or scan that has turned out to be a constant.
  void fill(Nest& nest) const {
    nest.axes = loop::axesOver(module_.buffers[resultOf(nest)].sizes);
    nest.reduced.clear();
    nest.stores[0].subscripts = mapped(nest.axes, &loop::Axis::variable);
  }

  loop::Module& module_;
  Facts facts_;
  std::vector<const Nest*> formulas_;  ///< By buffer.
};

}  // namespace

void foldConstants(loop::Module& module) { Folder(module).run(); }

}  // namespace gpucg::lower
