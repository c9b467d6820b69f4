// Proves that a polynomial is not negative, by replacing its atoms with their bounds one at a
// time, those that depend on the most first.

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <unordered_map>

#include "ir/error.h"
#include "ir/hash.h"
#include "ir/index/arithmetic.h"
#include "ir/index/facts.h"
#include "ir/index/witness.h"

namespace gpucg {
namespace {

/// The search can branch at every atom, so it gives up after this many steps.
constexpr int kBudget = 400;
/// A search of more steps costs more than keeping its answer.
constexpr int kShortSearch = 8;
constexpr std::size_t kMostAnswers = 2048;

/// `scale * atom` is at least, or at most, `limit`. The scale is positive.
struct Bound {
  Index limit;
  Index scale = 1;
};

/// Whether the fact has each term that is negative in the value.
bool cancelsNegatives(const Index& fact, const Index& value) {
  return value.offset() >= fact.offset() &&
         std::ranges::all_of(value.terms(), [&](const Term& term) {
           return term.coefficient > 0 || std::ranges::find(fact.terms(), term.factors,
                                                            &Term::factors) != fact.terms().end();
         });
}

}  // namespace

class Facts::Prover {
 public:
  explicit Prover(const Facts& facts) : facts_(facts) {}

  bool nonNegative(const Index& value) {
    if (isEvident(value)) return true;
    if (value.asConstant() || --budget_ < 0 || hasCounterexample(value)) return false;
    if (std::ranges::any_of(facts_.nonNegative_, [&](const Index& fact) {
          return cancelsNegatives(fact, value) && isEvident(value - fact);
        })) {
      return true;
    }
    return eliminate(tightened(value));
  }

  int steps() const { return kBudget - budget_; }

 private:
  bool hasCounterexample(const Index& value) {
    for (int number = 0; number < Witness::kCount; ++number) {
      const Witness witness(facts_, number);
      if (isAdmissible_[number] == false || witness.valueOf(value).value_or(0) >= 0) continue;
      if (!isAdmissible_[number]) isAdmissible_[number] = witness.fits();
      if (*isAdmissible_[number]) return true;
    }
    return false;
  }

  bool isEvident(const Atom& atom) const {
    switch (atom.kind()) {
      case AtomKind::Size:
        return !atom.isSigned();
      case AtomKind::Mod:
        return true;
      case AtomKind::FloorDiv:
        return isEvident(atom.left());
      case AtomKind::Min:
        return isEvident(atom.left()) && isEvident(atom.right());
      case AtomKind::Max:
        return isEvident(atom.left()) || isEvident(atom.right());
      default:
        return facts_.rangeOf(atom) != nullptr;
    }
  }

  /// Whether it only adds and multiplies what is not negative.
  bool isEvident(const Index& value) const {
    return value.offset() >= 0 && std::ranges::all_of(value.terms(), [&](const Term& term) {
             return term.coefficient > 0 &&
                    std::ranges::all_of(term.factors, [&](const Atom& a) { return isEvident(a); });
           });
  }

  /// Where the terms are multiples of `d`, the offset matters only in steps of `d`: the largest
  /// that says the same is the easiest to prove.
  Index tightened(const Index& value) const {
    const std::int64_t step = facts_.knownDivisor(value.withOffset(0));
    return step > 1 ? value + (step - 1 - floorRemainder(value.offset(), step)) : value;
  }

  /// An atom's bounds use only atoms that come before it in this order.
  Atom lastAtom(const Index& value) const {
    const auto rank = [&](const Atom& atom) {
      const Range* range = atom.isLeaf() ? facts_.rangeOf(atom) : nullptr;
      const auto place = range != nullptr ? range - facts_.ranges_.data() : -1;
      return std::tuple(!atom.isUniform(), atom.depth(), place, atom);
    };
    std::vector<Atom> atoms;
    for (const Term& term : value.terms()) {
      atoms.insert(atoms.end(), term.factors.begin(), term.factors.end());
    }
    return std::ranges::max(atoms, {}, rank);
  }

  bool eliminate(const Index& value) {
    const Atom atom = lastAtom(value);
    const Division split = divide(value, Index(atom));
    const auto holdsAt = [&](const Bound& bound) {
      if (const auto share = exactQuotient(split.quotient, bound.scale)) {
        return nonNegative(*share * bound.limit + split.remainder);
      }
      // An integer is not negative if `scale` times it is more than `-scale`.
      return nonNegative(split.quotient * bound.limit + bound.scale * (split.remainder + 1) - 1);
    };
    if (nonNegative(split.quotient)) {
      if (std::ranges::any_of(boundsOf(atom, 1), holdsAt)) return true;
    } else if (nonNegative(-split.quotient)) {
      if (std::ranges::any_of(boundsOf(atom, -1), holdsAt)) return true;
    }
    if (atom.kind() == AtomKind::Min || atom.kind() == AtomKind::Max) {
      return holdsAt({.limit = atom.left()}) && holdsAt({.limit = atom.right()});
    }
    return atom.kind() == AtomKind::Mod &&
           holdsAt({.limit = atom.left() - floorDiv(atom.left(), atom.right()) * atom.right()});
  }

  /// Lower bounds for the side 1, upper bounds for -1.
  std::vector<Bound> boundsOf(const Atom& atom, int side) {
    std::vector<Bound> bounds = side > 0 ? lowerBoundsOf(atom) : upperBoundsOf(atom);
    for (const Index& fact : facts_.nonNegative_) {
      if (fact.asConstant() || lastAtom(fact) != atom) continue;
      const auto [quotient, remainder] = divide(fact, Index(atom));
      if (quotient.asConstant().value_or(0) * side > 0) {
        bounds.push_back({.limit = -side * remainder, .scale = side * quotient});
      }
    }
    return bounds;
  }

  std::vector<Bound> lowerBoundsOf(const Atom& atom) {
    if (atom.kind() == AtomKind::Max) return {{.limit = atom.left()}, {.limit = atom.right()}};
    std::vector<Bound> bounds;
    if (isEvident(atom)) bounds.push_back({.limit = 0});
    if (atom.kind() == AtomKind::FloorDiv) {
      bounds.push_back({.limit = atom.left() - largestRemainder(atom), .scale = atom.right()});
    }
    return bounds;
  }

  std::vector<Bound> upperBoundsOf(const Atom& atom) {
    switch (atom.kind()) {
      case AtomKind::Min:
        return {{.limit = atom.left()}, {.limit = atom.right()}};
      case AtomKind::FloorDiv:
        return {{.limit = atom.left(), .scale = atom.right()}};
      case AtomKind::Mod:
        if (!nonNegative(atom.left())) return {{.limit = largestRemainder(atom)}};
        return {{.limit = largestRemainder(atom)}, {.limit = atom.left()}};
      default:
        if (const Range* range = facts_.rangeOf(atom)) return {{.limit = range->extent - 1}};
        return {};
    }
  }

  Index largestRemainder(const Atom& division) const {
    const Index remainder(Atom(AtomKind::Mod, division.left(), division.right()));
    if (std::ranges::count(facts_.nonNegative_, -remainder) > 0) return 0;
    const std::int64_t step = facts_.knownDivisor(remainder);
    if (step == 0) return 0;
    // What divides the remainder need not divide the modulus: `N % 7` may be a multiple of 4.
    const Index& modulus = division.right();
    if (const auto constant = modulus.asConstant()) return (*constant - 1) / step * step;
    return modulus - std::gcd(step, facts_.knownDivisor(modulus));
  }

  const Facts& facts_;
  int budget_ = kBudget;
  std::array<std::optional<bool>, Witness::kCount>
      isAdmissible_;  ///< Whether the facts hold there.
};

/// The answers of long searches. Each plan that is weighed asks much the same of equal facts.
class Facts::Answers {
 public:
  std::optional<bool> find(const Facts& facts, const Index& value) const {
    const auto found = byHash_.find(hashOf(facts, value));
    if (found == byHash_.end()) return std::nullopt;
    const Answer& answer = found->second;
    const bool isSame =
        answer.value == value && answer.facts == facts && answer.signs == signsOf(facts, value);
    return isSame ? std::optional(answer.isProved) : std::nullopt;
  }

  void keep(const Facts& facts, const Index& value, bool isProved) {
    if (byHash_.size() >= kMostAnswers) byHash_.clear();
    byHash_[hashOf(facts, value)] = {
        .facts = facts, .value = value, .signs = signsOf(facts, value), .isProved = isProved};
  }

 private:
  struct Answer {
    Facts facts;
    Index value;
    std::vector<bool> signs;
    bool isProved = false;
  };

  /// Sizes of one name are equal, but it may be a signed one's in another program.
  static std::vector<bool> signsOf(const Facts& facts, const Index& value) {
    std::vector<bool> signs;
    const auto add = [&](const Atom& atom) { signs.push_back(atom.isSigned()); };
    forEachAtom(value, add);
    for (const Range& range : facts.ranges_) forEachAtom(range.extent, add);
    for (const Index& fact : facts.nonNegative_) forEachAtom(fact, add);
    return signs;
  }

  static std::size_t hashOf(const Facts& facts, const Index& value) {
    std::size_t hash = value.hash();
    for (const Range& range : facts.ranges_) {
      hash = mixHash(mixHash(hash, range.leaf.hash()), range.extent.hash());
    }
    for (const Index& fact : facts.nonNegative_) hash = mixHash(hash, fact.hash());
    return hash;
  }

  std::unordered_map<std::size_t, Answer> byHash_;
};

bool Facts::provesNonNegative(const Index& value) const {
  thread_local Answers answers;
  if (const auto known = answers.find(*this, value)) return *known;
  try {
    Prover prover(*this);
    const bool isProved = prover.nonNegative(value);
    if (prover.steps() > kShortSearch) answers.keep(*this, value, isProved);
    return isProved;
  } catch (const Error& error) {
    // A bound that overflows or grows too long proves nothing.
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
}

}  // namespace gpucg
