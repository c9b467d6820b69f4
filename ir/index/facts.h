#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/index/index.h"

namespace gpucg {

/// What is known about the atoms of index expressions, and what follows from it.
///
/// Every size is at least 0, unless it is signed. A "no" from any question means "not proved".
class Facts {
 public:
  /// `0 <= leaf < extent`. An extent may use only leaves that were given their range earlier.
  void addRange(const Index& leaf, const Index& extent);
  void assume(const Condition& condition);

  bool proves(const Condition& condition) const;
  /// True or false if either is proved.
  std::optional<bool> decide(const Condition& condition) const;
  bool provesWithin(const Index& value, const Index& extent) const;
  bool provesEqual(const Index& a, const Index& b) const;

  /// The extent of a leaf that has a range.
  std::optional<Index> extentOf(const Atom& leaf) const;

  /// The largest known constant that divides the value; 0 if the value must be 0.
  std::int64_t knownDivisor(const Index& value) const;

  /// A uniform bound on the magnitude, if every leaf that is not a size has a range.
  std::optional<Index> magnitudeBound(const Index& value) const;

  bool operator==(const Facts& other) const = default;

 private:
  class Prover;
  class Answers;
  friend class Witness;

  struct Range {
    Atom leaf;
    Index extent;
    bool operator==(const Range& other) const = default;
  };
  struct Multiple {
    Index value;
    std::int64_t divisor;
    bool operator==(const Multiple& other) const = default;
  };

  /// What an assumed equation makes of a size. No size depends on itself through these.
  const Index* solutionFor(const Atom& size) const;
  void solve(const Index& zero);
  bool dependsOn(const Index& value, const Atom& size) const;
  const Range* rangeOf(const Atom& leaf) const;
  bool provesNonNegative(const Index& value) const;
  std::int64_t divisorOfTerms(const Index& value) const;
  std::int64_t knownDivisor(const Atom& atom) const;
  std::int64_t knownDivisor(const Term& term) const;
  std::optional<Index> magnitudeBound(const Atom& atom) const;

  std::vector<Range> ranges_;
  std::vector<Index> nonNegative_;
  std::vector<Index> nonZero_;
  std::vector<Multiple> multiples_;
  std::map<Atom, Index> solutions_;
  /// By witness and size: the values that had to change for the facts to hold.
  std::map<std::pair<int, std::size_t>, std::int64_t> adjustments_;
};

}  // namespace gpucg
