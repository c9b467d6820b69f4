// Substituting into, searching and evaluating index expressions.

#include <algorithm>

#include "ir/error.h"
#include "ir/index/arithmetic.h"
#include "ir/index/index.h"

namespace gpucg {
namespace {

using Replace = std::function<std::optional<Index>(const Atom&)>;

std::optional<Index> substituted(const Index& index, const Replace& replace);

/// Nothing if it is unchanged, so that what stays keeps sharing its storage.
std::optional<Index> substituted(const Atom& atom, const Replace& replace) {
  if (atom.isLeaf()) return replace(atom);
  const auto left = substituted(atom.left(), replace);
  const auto right = substituted(atom.right(), replace);
  if (!left && !right) return std::nullopt;
  return combine(atom.kind(), left.value_or(atom.left()), right.value_or(atom.right()));
}

std::optional<Index> substituted(const Index& index, const Replace& replace) {
  std::vector<Term> kept;
  std::optional<Index> changed;
  for (const Term& term : index.terms()) {
    Term rest{.coefficient = term.coefficient};
    std::optional<Index> replaced;
    for (const Atom& factor : term.factors) {
      if (const auto value = substituted(factor, replace)) {
        replaced = replaced.value_or(1) * *value;
      } else {
        rest.factors.push_back(factor);
      }
    }
    if (replaced) {
      changed = changed.value_or(0) + Index(rest) * *replaced;
    } else {
      kept.push_back(std::move(rest));
    }
  }
  if (!changed) return std::nullopt;
  return Index(std::move(kept), index.offset()) + *changed;
}

std::int64_t valueOf(const Atom& atom, const std::function<std::int64_t(const Atom&)>& leaf) {
  if (atom.isLeaf()) return leaf(atom);
  const std::int64_t a = evaluate(atom.left(), leaf);
  const std::int64_t b = evaluate(atom.right(), leaf);
  if (atom.kind() == AtomKind::Min) return std::min(a, b);
  if (atom.kind() == AtomKind::Max) return std::max(a, b);
  if (b <= 0) return 0;
  return atom.kind() == AtomKind::FloorDiv ? floorQuotient(a, b) : floorRemainder(a, b);
}

}  // namespace

Index substitute(const Index& index, const Replace& replace) {
  return substituted(index, replace).value_or(index);
}

Index substitute(const Index& index, const VariableMap& variables) {
  if (index.isUniform()) return index;
  return substitute(index, [&](const Atom& leaf) -> std::optional<Index> {
    if (leaf.kind() != AtomKind::Variable) return std::nullopt;
    const auto found = variables.find(leaf.name());
    return found == variables.end() ? std::nullopt : std::optional(found->second);
  });
}

void forEachAtom(const Index& index, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : index.terms()) {
    for (const Atom& factor : term.factors) {
      forEachAtom(factor.left(), visit);
      forEachAtom(factor.right(), visit);
      visit(factor);
    }
  }
}

bool contains(const Index& index, const Atom& atom) {
  bool found = false;
  forEachAtom(index, [&](const Atom& other) { found = found || other == atom; });
  return found;
}

bool contains(const Index& index, AtomKind kind) {
  bool found = false;
  forEachAtom(index, [&](const Atom& atom) { found = found || atom.kind() == kind; });
  return found;
}

std::map<std::vector<Atom>, Index> uniformCoefficients(const Index& index) {
  std::map<std::vector<Atom>, Index> coefficients = {{{}, index.offset()}};
  for (const Term& term : index.terms()) {
    std::vector<Atom> varying;
    Term uniform{.coefficient = term.coefficient};
    for (const Atom& factor : term.factors) {
      (factor.isUniform() ? uniform.factors : varying).push_back(factor);
    }
    coefficients[varying] = coefficients[varying] + Index(uniform);
  }
  return coefficients;
}

std::int64_t evaluate(const Index& index, const std::function<std::int64_t(const Atom&)>& leaf) {
  std::int64_t sum = index.offset();
  for (const Term& term : index.terms()) {
    std::int64_t value = term.coefficient;
    for (const Atom& factor : term.factors) value = checkedMul(value, valueOf(factor, leaf));
    sum = checkedAdd(sum, value);
  }
  return sum;
}

std::int64_t evaluate(const Index& index, const SizeValues& sizes) {
  return evaluate(index, [&](const Atom& leaf) {
    const auto found = sizes.find(leaf.name());
    ensure(leaf.kind() == AtomKind::Size && found != sizes.end(), "'{}' has no value", leaf.name());
    return found->second;
  });
}

}  // namespace gpucg
