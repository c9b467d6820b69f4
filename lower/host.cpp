#include "lower/host.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "ir/eval/operation.h"
#include "ir/ranges.h"

namespace gpucg::lower {
namespace {

using Clause = std::vector<Condition>;
using Clauses = std::vector<Clause>;
using loop::Node;
using loop::NodeKind;

/// Logic that would take more clauses than this becomes formulas, which prove nothing.
constexpr std::size_t kMostClauses = 32;

Condition nonZero(const Index& value) { return {.value = value, .relation = Relation::NonZero}; }

Operand constantOf(const Number& number) {
  if (isInteger(number.type())) return {.value = Index(number.integer())};
  return {.value = number};
}

Operand boolean(bool value) { return constantOf(Number::ofInteger(Type::Bool, value ? 1 : 0)); }

Operand operandOf(Clauses clauses) {
  if (clauses.empty()) return boolean(true);
  if (holds(clauses, Clause())) return boolean(false);
  return {.value = Truth{std::move(clauses)}};
}

Clauses clausesOf(const Operand& truth) {
  if (const auto* open = std::get_if<Truth>(&truth.value)) return open->clauses;
  return truth.constant() != 0 ? Clauses() : Clauses(1);
}

eval::Estimate estimateOf(Type type, std::int64_t bits) {
  if (isFloat(type)) return eval::RealEstimate::exactly(std::bit_cast<double>(bits));
  return eval::IntegerEstimate::exactly(bits);
}

/// Only these can overflow here: other arithmetic on whole constants is done by indices.
bool overflows(Scalar op, Type from, std::int64_t a, std::int64_t b) {
  double result = 0;
  if (op == Scalar::Cast && isFloat(from)) result = std::bit_cast<double>(a);
  if (op == Scalar::Pow) result = std::pow(static_cast<double>(a), static_cast<double>(b));
  if (op == Scalar::Shl && a != 0)
    result = static_cast<double>(a) * std::exp2(static_cast<double>(b));
  return std::isnan(result) || result < -0x1p63 || result >= 0x1p63;
}

/// The host computes in words: an integer, a bool as 0 or 1, or the bits of an `f64`.
class Host {
 public:
  explicit Host(const Site& site) : site_(site) {}

  Operand compute(const Node& node, const std::vector<Operand>& earlier) const {
    const std::vector<Operand> operands =
        mapped(node.operands, [&](loop::NodeId id) { return earlier[id]; });
    switch (node.kind) {
      case NodeKind::Constant:
        return constantOf(node.constant);
      case NodeKind::Index:
        return {.value = node.indices[0]};
      case NodeKind::Test:
        return test({.value = node.indices[0], .relation = node.relation});
      case NodeKind::Check: {
        Operand guard = node.guard ? earlier[*node.guard] : boolean(true);
        requireTrue(site_, either(opposite(guard), operands[0]),
                    site_.module().failureAt(node.failure));
        return guard;
      }
      default:
        ensure(node.kind == NodeKind::Apply, "the host cannot read or reduce a tensor");
        return apply(node.op, node.type, operands);
    }
  }

  Condition conditionOf(const Operand& number) const {
    const Operand truth = cast(number, Type::Bool);
    const Clauses clauses = clausesOf(truth);
    return clauses.size() == 1 && clauses[0].size() == 1 ? clauses[0][0] : nonZero(wordOf(truth));
  }

 private:
  Operand test(const Condition& condition) const { return hostTruth(site_.facts(), condition); }

  Index formula(Scalar op, Type from, Type to, std::vector<Index> words) const {
    if (!std::ranges::all_of(words, [](const Index& w) { return w.asConstant().has_value(); })) {
      return site_.module().addFormula(
          {.op = op, .operandType = from, .type = to, .operands = std::move(words)});
    }
    if (to == Type::I64 && overflows(op, from, words.front().offset(), words.back().offset())) {
      site_.fail("the result does not fit in i64");
    }
    const auto operand = [&](std::size_t i) {
      return estimateOf(from, words[std::min(i, words.size() - 1)].offset());
    };
    const eval::Estimate result =
        eval::apply({.op = op, .operand = from, .result = isComparison(op) ? Type::Bool : to},
                    operand(0), operand(1), operand(2));
    return isFloat(to) ? std::bit_cast<std::int64_t>(result.real.value) : result.integer.value;
  }

  Index wordOf(const Condition& condition) const {
    constexpr std::array kTests = {Scalar::Le, Scalar::Eq, Scalar::Ne};
    return formula(kTests.at(static_cast<std::size_t>(condition.relation)), Type::I64, Type::I64,
                   {0, condition.value});
  }

  Index wordOf(const Operand& number) const {
    if (const auto* constant = std::get_if<Number>(&number.value)) return constant->integer();
    if (const auto* real = std::get_if<HostReal>(&number.value)) return real->bits;
    if (number.index() != nullptr) return *number.index();
    Index all = 1;
    for (const Clause& clause : clausesOf(number)) {
      Index any = 0;
      for (const Condition& condition : clause) {
        const Index word = wordOf(condition);
        any = any == 0 ? word : formula(Scalar::Or, Type::I64, Type::I64, {any, word});
      }
      all = all == 1 ? any : formula(Scalar::And, Type::I64, Type::I64, {all, any});
    }
    return all;
  }

  Operand numberOf(const Index& word, Type type) const {
    if (type == Type::Bool) return test(nonZero(word));
    if (!isFloat(type) || !word.asConstant()) return hostNumber(word, type);
    return constantOf(Number::ofReal(Type::F64, std::bit_cast<double>(word.offset())));
  }

  Operand viaFormula(Scalar op, Type type, const std::vector<Operand>& operands) const {
    const auto wide = [](Type narrow) { return isFloat(narrow) ? Type::F64 : Type::I64; };
    const auto words = mapped(operands, [&](const Operand& operand) { return wordOf(operand); });
    return numberOf(formula(op, wide(operands.back().type()), wide(type), words), type);
  }

  Operand cast(const Operand& number, Type type) const {
    if (number.type() == type) return number;
    if (isFloat(number.type()) == isFloat(type)) return numberOf(wordOf(number), type);
    if (type != Type::Bool) return viaFormula(Scalar::Cast, type, {number});
    return viaFormula(Scalar::Ne, type, {number, constantOf(Number::ofReal(Type::F64, 0))});
  }

  static Operand both(const Operand& a, const Operand& b) {
    Clauses clauses = clausesOf(a);
    for (const Clause& clause : clausesOf(b)) addOnce(clauses, clause);
    return operandOf(std::move(clauses));
  }

  Operand either(const Operand& a, const Operand& b) const {
    const Clauses left = clausesOf(a);
    const Clauses right = clausesOf(b);
    if (left.size() * right.size() > kMostClauses)
      return viaFormula(Scalar::Or, Type::Bool, {a, b});
    Clauses pairs;
    for (const Clause& first : left) {
      for (const Clause& second : right) {
        Clause& pair = pairs.emplace_back(first);
        for (const Condition& condition : second) addOnce(pair, condition);
      }
    }
    return operandOf(std::move(pairs));
  }

  Operand opposite(const Operand& truth) const {
    Operand result = boolean(false);
    for (const Clause& clause : clausesOf(truth)) {
      const auto refuted = [](const Condition& condition) { return Clause{negate(condition)}; };
      result = either(result, operandOf(mapped(clause, refuted)));
    }
    return result;
  }

  Operand apply(Scalar op, Type type, const std::vector<Operand>& operands) const {
    const Operand& first = operands.front();
    const Operand& last = operands.back();
    // A `u8` stands in for a bool.
    if (byteSize(type) != 8 && type != Type::Bool && type != Type::U8) {
      unsupported(site_.location(), "{} of Python numbers is unsupported", site_.name());
    }
    if (op == Scalar::Cast) return cast(first, type);
    if (op == Scalar::Select && first.constant()) return operands[first.constant() != 0 ? 1 : 2];
    if (op == Scalar::Bitcast) {
      const Index word = wordOf(first);
      const auto atom = word.asAtom();
      if (word.asConstant() || (atom && atom->isLeaf())) return numberOf(word, type);
    }
    if (last.type() == Type::Bool) {
      if (op == Scalar::Not) return opposite(first);
      if (op == Scalar::And) return both(first, last);
      if (op == Scalar::Or) return either(first, last);
    }
    if (op == Scalar::Pow && !isFloat(type)) {
      site_.require(lessEqual(0, wordOf(last)), "the power of an integer must not be negative");
    }
    return viaFormula(op, type, operands);
  }

  const Site& site_;
};

}  // namespace

Operand computeOnHost(const Site& site, const loop::Nest& nest) {
  std::vector<Operand> values;
  values.reserve(nest.nodes.size());
  for (const Node& node : nest.nodes) values.push_back(Host(site).compute(node, values));
  return values[nest.stores.front().value];
}

Operand hostTruth(const Facts& facts, const Condition& condition) {
  const std::optional<bool> truth = facts.decide(condition);
  return truth ? boolean(*truth) : operandOf({{condition}});
}

Condition conditionOf(const Site& site, const Operand& number) {
  return Host(site).conditionOf(number);
}

void requireTrue(const Site& site, const Operand& truth, const Failure& failure) {
  for (Clause& clause : clausesOf(truth)) site.requireAny(std::move(clause), failure);
}

std::vector<Index> partsOf(const Operand& number) {
  if (number.index() != nullptr) return {*number.index()};
  if (const auto* real = std::get_if<HostReal>(&number.value)) return {real->bits};
  std::vector<Index> parts;
  for (const Clause& clause : clausesOf(number)) extend(parts, mapped(clause, &Condition::value));
  return parts;
}

}  // namespace gpucg::lower
