#pragma once

#include <cstdint>
#include <optional>

#include "ir/index/facts.h"

namespace gpucg {

/// One of a few fixed choices of values for all leaves. Most of what the prover is asked is false,
/// and trying these shows that far sooner than a search that fails.
class Witness {
 public:
  static constexpr int kCount = 7;

  Witness(const Facts& facts, int number) : facts_(&facts), number_(number) {}

  /// Changes one size of `newest`, the last fact's value, in each choice that this makes fit again.
  static void adjust(Facts& facts, const Index& newest);

  /// Whether the facts hold for it: all of them, or only those on sizes.
  bool fits(bool onlySizes = false) const;

  /// Nothing if the choice leaves a range empty, divides by 0 or overflows.
  std::optional<std::int64_t> valueOf(const Index& index) const;

 private:
  std::optional<std::int64_t> valueOf(const Atom& atom) const;
  std::optional<std::int64_t> valueOfLeaf(const Atom& leaf) const;

  const Facts* facts_;
  int number_;
};

}  // namespace gpucg
