#include "sched/emit/index_emitter.h"

#include <algorithm>

namespace gpucg::sched {
namespace {

std::int64_t wrappingMulAdd(std::int64_t a, std::int64_t b, std::int64_t c) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b) +
                                   static_cast<std::uint64_t>(c));
}

void addTo(std::optional<Value>& sum, Value term) { sum = sum ? *sum + term : term; }

}  // namespace

Value Coordinate::as(thread::Builder& builder, Type type) const {
  return base ? cast(*base, type) + shift : builder.integer(type, shift);
}

IndexEmitter::IndexEmitter(KernelWriter& writer, Facts facts, const VariableMap& names)
    : writer_(writer), facts_(std::move(facts)) {
  for (const auto& [name, value] : names) {
    for (const Term& term : value.terms()) {
      if (term.coefficient == 1 && term.factors.size() == 1) names_.emplace(term.factors[0], name);
    }
  }
}

IndexEmitter::Analysis& IndexEmitter::analysisOf(const Index& index) {
  const auto [entry, isNew] = analyses_.try_emplace(index);
  if (!isNew) return entry->second;
  for (const auto& [factors, coefficient] : uniformCoefficients(index)) {
    if (factors.empty()) {
      entry->second.uniform = coefficient;
    } else {
      entry->second.monomials.push_back({.coefficient = coefficient, .factors = factors});
    }
  }
  return entry->second;
}

Type IndexEmitter::exactTypeOf(const Index& index) {
  std::optional<Type>& type = analysisOf(index).exactType;
  if (!type) {
    const auto bound = facts_.magnitudeBound(index);
    type = bound ? writer_.typeFor(*bound) : Type::I64;
  }
  return *type;
}

bool IndexEmitter::mayBeNegative(const Index& index) {
  std::optional<bool>& answer = analysisOf(index).mayBeNegative;
  if (!answer) answer = !facts_.proves(lessEqual(0, index));
  return *answer;
}

Value IndexEmitter::scaled(Value value, const Index& coefficient) {
  return value * writer_.uniform(coefficient, value.type());
}

Coordinate IndexEmitter::split(const Index& index, Type type, const Leaves& leaves) {
  thread::Builder& builder = writer_.builder();
  const Analysis& analysis = analysisOf(index);
  Coordinate sum{.shift = analysis.uniform.offset()};
  if (!analysis.uniform.asConstant())
    sum.base = writer_.uniform(analysis.uniform - sum.shift, type);
  // What depends on the shifts is added last, so that all else is shared between them.
  std::optional<Value> shifted;
  for (const auto& [coefficient, factors] : analysis.monomials) {
    Coordinate value = emit(factors.front(), leaves);
    for (const Atom& factor : std::span(factors).subspan(1)) {
      value = {.base = value.as(builder, type) * emit(factor, leaves).as(builder, type)};
    }
    if (value.base) addTo(sum.base, scaled(cast(*value.base, type), coefficient));
    if (const auto constant = coefficient.asConstant()) {
      sum.shift = wrappingMulAdd(*constant, value.shift, sum.shift);
    } else if (value.shift != 0) {
      addTo(shifted, scaled(builder.integer(type, value.shift), coefficient));
    }
  }
  if (shifted) addTo(sum.base, *shifted);
  return sum;
}

Coordinate IndexEmitter::emit(const Atom& atom, const Leaves& leaves) {
  if (atom.isLeaf()) return leaves(atom);
  const Type type = std::max(exactTypeOf(atom.left()), exactTypeOf(atom.right()));
  const Value left = emit(atom.left(), type, leaves);
  Value result;
  if (atom.kind() == AtomKind::FloorDiv) {
    result = writer_.quotient(left, atom.right(), mayBeNegative(atom.left()));
  } else if (atom.kind() == AtomKind::Mod) {
    result = writer_.remainder(left, atom.right(), mayBeNegative(atom.left()));
  } else {
    result = thread::apply(atom.kind() == AtomKind::Min ? Scalar::Min : Scalar::Max,
                           {left, emit(atom.right(), type, leaves)});
  }
  if (const auto constant = writer_.builder().constantOf(result))
    return {.shift = constant->integer()};
  if (const auto name = names_.find(atom); name != names_.end())
    writer_.builder().named(result, name->second);
  return {.base = result};
}

Value IndexEmitter::emit(const Index& index, Type type, const Leaves& leaves) {
  return split(index, type, leaves).as(writer_.builder(), type);
}

Value IndexEmitter::test(const Condition& condition, const Leaves& leaves) {
  const Value value = emit(condition.value, exactTypeOf(condition.value), leaves);
  if (condition.relation == Relation::NonNegative) return value >= 0;
  return condition.relation == Relation::Zero ? eq(value, 0) : ne(value, 0);
}

}  // namespace gpucg::sched
