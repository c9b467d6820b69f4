#include "ir/index/facts.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/index/witness.h"

namespace gpucg {
namespace {

/// Larger divisors are of no use, and this keeps their products from overflowing.
constexpr std::int64_t kLargestDivisor = std::int64_t{1} << 31;

/// A divisor of `a * b`.
std::int64_t productDivisor(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  return a > kLargestDivisor || b > kLargestDivisor ? std::max(a, b) : a * b;
}

/// A divisor of whatever both divide.
std::int64_t jointDivisor(std::int64_t a, std::int64_t b) {
  return a == 0 || b == 0 ? 0 : productDivisor(a / std::gcd(a, b), b);
}

bool hasCompoundAtomsOf(const Index& value, const Index& other) {
  bool hasAll = true;
  forEachAtom(other, [&](const Atom& atom) {
    hasAll = hasAll && (atom.isLeaf() || contains(value, atom));
  });
  return hasAll;
}

bool isMonomial(const Index& value) { return value.terms().size() == 1 && value.offset() == 0; }

/// Whether the term has all the factors of the divisor's first.
bool mayDivide(const Index& divisor, const Term& term) {
  return !divisor.terms().empty() &&
         std::ranges::includes(term.factors, divisor.terms().front().factors);
}

}  // namespace

void Facts::addRange(const Index& leaf, const Index& extent) {
  const Atom atom = leaf.asAtom().value();
  std::erase_if(ranges_, [&](const Range& range) { return range.leaf == atom; });
  ranges_.push_back({.leaf = atom, .extent = extent});
  if (extent.isUniform()) assume({.value = extent});
}

void Facts::assume(const Condition& condition) {
  const Index& value = condition.value;
  if (condition.relation == Relation::Zero ? knownDivisor(value) == 0 : proves(condition)) return;
  switch (condition.relation) {
    case Relation::NonNegative:
      nonNegative_.push_back(value);
      break;
    case Relation::Zero:
      nonNegative_.push_back(value);
      nonNegative_.push_back(-value);
      solve(value);
      if (value.terms().size() == 1 && value.terms()[0].factors.size() == 1) {
        const Term& term = value.terms()[0];
        const Atom& atom = term.factors[0];
        const auto divisor = atom.right().asConstant();
        if (atom.kind() == AtomKind::Mod && divisor && value.offset() % term.coefficient == 0) {
          multiples_.push_back(
              {.value = atom.left() + value.offset() / term.coefficient, .divisor = *divisor});
        }
      }
      break;
    case Relation::NonZero:
      if (provesNonNegative(value)) {
        nonNegative_.push_back(value - 1);
      } else if (provesNonNegative(-value)) {
        nonNegative_.push_back(-value - 1);
      } else {
        nonZero_.push_back(value);
      }
      break;
  }
  if (value.isUniform()) Witness::adjust(*this, value);
}

void Facts::solve(const Index& zero) {
  for (const Term& term : zero.terms()) {
    const Atom& size = term.factors.front();
    if (term.factors.size() > 1 || std::abs(term.coefficient) > 1 || size.kind() != AtomKind::Size)
      continue;
    const Index solution = (Index(term) - zero) * term.coefficient;
    if (solution.isUniform() && !dependsOn(solution, size) &&
        solutions_.emplace(size, solution).second)
      return;
  }
}

bool Facts::dependsOn(const Index& value, const Atom& size) const {
  bool depends = false;
  forEachAtom(value, [&](const Atom& atom) {
    const Index* solution = solutionFor(atom);
    depends = depends || atom == size || (solution != nullptr && dependsOn(*solution, size));
  });
  return depends;
}

const Index* Facts::solutionFor(const Atom& size) const {
  const auto found = solutions_.find(size);
  return found == solutions_.end() ? nullptr : &found->second;
}

bool Facts::proves(const Condition& condition) const {
  const Index& value = condition.value;
  if (const auto constant = value.asConstant()) return satisfies(*constant, condition.relation);
  if (condition.relation == Relation::NonNegative) return provesNonNegative(value);
  if (condition.relation == Relation::Zero) {
    return knownDivisor(value) == 0 || (provesNonNegative(-value) && provesNonNegative(value));
  }
  return std::ranges::any_of(nonZero_, [&](const Index& x) { return x == value || x == -value; }) ||
         provesNonNegative(value - 1) || provesNonNegative(-value - 1);
}

std::optional<bool> Facts::decide(const Condition& condition) const {
  if (proves(condition)) return true;
  if (proves(negate(condition))) return false;
  return std::nullopt;
}

bool Facts::provesWithin(const Index& value, const Index& extent) const {
  return proves(less(value, extent)) && proves({.value = value});
}

bool Facts::provesEqual(const Index& a, const Index& b) const {
  return a == b || proves(equal(a, b));
}

const Facts::Range* Facts::rangeOf(const Atom& leaf) const {
  const auto found = std::ranges::find(ranges_, leaf, &Range::leaf);
  return found == ranges_.end() ? nullptr : &*found;
}

std::optional<Index> Facts::extentOf(const Atom& leaf) const {
  const Range* range = rangeOf(leaf);
  return range != nullptr ? std::optional(range->extent) : std::nullopt;
}

std::int64_t Facts::knownDivisor(const Atom& atom) const {
  if (atom.isLeaf()) return 1;
  const std::int64_t left = knownDivisor(atom.left());
  const auto divisor = atom.right().asConstant();
  const bool divides = divisor.value_or(0) > 0 && left % *divisor == 0;
  if (atom.kind() == AtomKind::FloorDiv) return divides ? left / *divisor : 1;
  return atom.kind() == AtomKind::Mod && divides ? 0 : std::gcd(left, knownDivisor(atom.right()));
}

std::int64_t Facts::knownDivisor(const Term& term) const {
  std::int64_t divisor = std::abs(term.coefficient);
  for (const Atom& factor : term.factors) divisor = productDivisor(divisor, knownDivisor(factor));
  for (const Multiple& multiple : multiples_) {
    if (!isMonomial(multiple.value) || !mayDivide(multiple.value, term)) continue;
    if (const auto quotient = exactQuotient(Index(term), multiple.value)) {
      divisor = jointDivisor(divisor, productDivisor(multiple.divisor, divisorOfTerms(*quotient)));
    }
  }
  return divisor;
}

std::int64_t Facts::divisorOfTerms(const Index& value) const {
  const bool hasMagnitude = value.offset() != std::numeric_limits<std::int64_t>::min();
  std::int64_t divisor = hasMagnitude ? std::abs(value.offset()) : kLargestDivisor;
  for (const Term& term : value.terms()) divisor = std::gcd(divisor, knownDivisor(term));
  return divisor;
}

std::int64_t Facts::knownDivisor(const Index& value) const {
  std::int64_t divisor = divisorOfTerms(value);
  for (const Multiple& multiple : multiples_) {
    const auto dividesTerm = [&](const Term& term) { return mayDivide(multiple.value, term); };
    if (isMonomial(multiple.value) || std::ranges::none_of(value.terms(), dividesTerm)) continue;
    // An atom that the remainder gained could contain `value`, and lead back here for ever.
    if (!hasCompoundAtomsOf(value, multiple.value)) continue;
    const auto [quotient, remainder] = divide(value, multiple.value);
    if (quotient == 0) continue;
    const std::int64_t ofProduct = productDivisor(multiple.divisor, divisorOfTerms(quotient));
    divisor = jointDivisor(divisor, std::gcd(ofProduct, divisorOfTerms(remainder)));
  }
  return divisor;
}

std::optional<Index> Facts::magnitudeBound(const Atom& atom) const {
  const Index value(atom);
  if (atom.isUniform()) return provesNonNegative(value) ? value : max(value, -value);
  if (atom.isLeaf()) {
    const Range* range = rangeOf(atom);
    if (range == nullptr) return std::nullopt;
    return range->extent.isUniform() ? range->extent - 1 : magnitudeBound(range->extent);
  }
  if (atom.kind() == AtomKind::Mod) return atom.right() - 1;
  const auto left = magnitudeBound(atom.left());
  const auto right = magnitudeBound(atom.right());
  if (!left || !right) return std::nullopt;
  if (atom.kind() != AtomKind::FloorDiv) return max(*left, *right);
  return provesNonNegative(atom.left()) ? floorDiv(*left, atom.right())
                                        : ceilDiv(*left, atom.right());
}

std::optional<Index> Facts::magnitudeBound(const Index& value) const {
  Index sum = value.offset() < 0 ? -Index(value.offset()) : value.offset();
  for (const Term& term : value.terms()) {
    Index bound = std::abs(term.coefficient);
    for (const Atom& factor : term.factors) {
      const auto ofFactor = magnitudeBound(factor);
      if (!ofFactor) return std::nullopt;
      bound = bound * *ofFactor;
    }
    sum = sum + bound;
  }
  return sum;
}

}  // namespace gpucg
