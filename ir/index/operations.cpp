// Division, remainder, min and max, with the identities that hold for all integers.

#include <algorithm>
#include <numeric>

#include "ir/index/arithmetic.h"
#include "ir/index/index.h"

namespace gpucg {
namespace {

/// `a = quotient * divisor + remainder`, with a constant divisor's share of the offset moved too.
Division splitOffMultiples(const Index& a, const Index& divisor) {
  Division division = divide(a, divisor);
  if (const auto constant = divisor.asConstant()) {
    const std::int64_t carried = floorQuotient(division.remainder.offset(), *constant);
    division.quotient = division.quotient + carried;
    division.remainder = division.remainder - Index(carried) * divisor;
  }
  return division;
}

/// The greatest constant that divides the divisor and every term of `a` but its offset.
std::int64_t commonFactor(const Index& a, const Index& divisor) {
  std::int64_t factor = divisor.offset();
  for (const Term& term : divisor.terms()) factor = std::gcd(factor, term.coefficient);
  for (const Term& term : a.terms()) factor = std::gcd(factor, term.coefficient);
  return factor;
}

/// `a // factor`, where the factor divides all of `a` but its offset.
Index scaledDown(const Index& a, std::int64_t factor) {
  return splitOffMultiples(a, factor).quotient;
}

bool isNegative(const Index& divisor) { return divisor.asConstant().value_or(0) < 0; }

/// Finds a term of `a` that is a lone atom of the kind.
template <class Accept>
std::optional<Atom> findLone(const Index& a, AtomKind kind, Accept accept) {
  for (const Term& term : a.terms()) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    if (term.factors[0].kind() == kind && accept(term.factors[0])) return term.factors[0];
  }
  return std::nullopt;
}

Index extremum(AtomKind kind, const Index& a, const Index& b) {
  if (std::ranges::equal(a.terms(), b.terms())) {
    return (a.offset() < b.offset()) == (kind == AtomKind::Min) ? a : b;
  }
  return std::is_gt(a.order(b)) ? Index(Atom(kind, a, b)) : Index(Atom(kind, b, a));
}

}  // namespace

Index floorDiv(const Index& a, const Index& divisor) {
  if (divisor == 0) return 0;
  if (isNegative(divisor)) return floorDiv(-a, -divisor);
  const auto [whole, rest] = splitOffMultiples(a, divisor);
  if (rest == 0 || (rest.asConstant() && divisor.asConstant())) return whole;
  if (const std::int64_t factor = commonFactor(rest, divisor); factor > 1) {
    return whole + floorDiv(scaledDown(rest, factor), scaledDown(divisor, factor));
  }
  // (x // c + k) // d = (x + k*c) // (c*d)
  if (rest.terms().size() == 1) {
    if (const auto inner = findLone(rest, AtomKind::FloorDiv, [](const Atom&) { return true; })) {
      return whole +
             floorDiv(inner->left() + rest.offset() * inner->right(), inner->right() * divisor);
    }
  }
  return whole + Index(Atom(AtomKind::FloorDiv, rest, divisor));
}

Index ceilDiv(const Index& a, const Index& divisor) {
  if (divisor == 0) return 0;
  if (isNegative(divisor)) return ceilDiv(-a, -divisor);
  return floorDiv(a + divisor - 1, divisor);
}

Index mod(const Index& a, const Index& divisor) {
  if (divisor == 0) return 0;
  if (isNegative(divisor)) return -mod(-a, -divisor);
  Index rest = splitOffMultiples(a, divisor).remainder;
  if (rest == 0 || (rest.asConstant() && divisor.asConstant())) return rest;
  if (const std::int64_t factor = commonFactor(rest, divisor); factor > 1) {
    return factor * mod(scaledDown(rest, factor), scaledDown(divisor, factor)) +
           floorRemainder(rest.offset(), factor);
  }
  // (x % (c*d) + y) % d = (x + y) % d
  const auto inner = findLone(rest, AtomKind::Mod, [&](const Atom& atom) {
    return exactQuotient(atom.right(), divisor).has_value();
  });
  if (inner) return mod(rest - Index(*inner) + inner->left(), divisor);
  return Index(Atom(AtomKind::Mod, rest, divisor));
}

Index min(const Index& a, const Index& b) { return extremum(AtomKind::Min, a, b); }

Index max(const Index& a, const Index& b) { return extremum(AtomKind::Max, a, b); }

Index combine(AtomKind kind, const Index& a, const Index& b) {
  if (kind == AtomKind::FloorDiv) return floorDiv(a, b);
  if (kind == AtomKind::Mod) return mod(a, b);
  return extremum(kind, a, b);
}

Condition lessEqual(const Index& a, const Index& b) { return {.value = b - a}; }

Condition less(const Index& a, const Index& b) { return {.value = b - a - 1}; }

Condition equal(const Index& a, const Index& b) {
  return {.value = a - b, .relation = Relation::Zero};
}

Condition divisible(const Index& a, std::int64_t divisor) { return equal(mod(a, divisor), 0); }

Condition negate(const Condition& condition) {
  if (condition.relation == Relation::NonNegative) return less(condition.value, 0);
  return {.value = condition.value,
          .relation = condition.relation == Relation::Zero ? Relation::NonZero : Relation::Zero};
}

bool satisfies(std::int64_t value, Relation relation) {
  if (relation == Relation::NonNegative) return value >= 0;
  return (value == 0) == (relation == Relation::Zero);
}

}  // namespace gpucg
