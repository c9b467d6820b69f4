#include "ir/index/witness.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "ir/hash.h"
#include "ir/index/arithmetic.h"
#include "ir/ranges.h"

namespace gpucg {
namespace {

enum class Place : std::uint8_t { First, Last, Anywhere };

struct Choice {
  std::int64_t size;
  bool sizesDiffer;
  Place variables;
};

/// 48 is a multiple of what guards usually ask for.
constexpr std::array<Choice, Witness::kCount> kChoices = {{{48, false, Place::Last},
                                                           {48, false, Place::First},
                                                           {48, true, Place::Last},
                                                           {48, true, Place::Anywhere},
                                                           {1, true, Place::Anywhere},
                                                           {1, false, Place::First},
                                                           {0, false, Place::First}}};

}  // namespace

bool Witness::fits(bool onlySizes) const {
  return std::ranges::all_of(std::views::reverse(facts_->nonNegative_), [&](const Index& fact) {
    return (onlySizes && !fact.isUniform()) || valueOf(fact).value_or(-1) >= 0;
  });
}

void Witness::adjust(Facts& facts, const Index& newest) {
  constexpr std::array<std::int64_t, 8> kValues = {96, 384, 16, 3072, 3, 49, 1, 196608};
  std::vector<Atom> sizes;
  forEachAtom(newest, [&](const Atom& atom) {
    if (atom.isLeaf() && facts.solutionFor(atom) == nullptr) addOnce(sizes, atom);
  });
  for (int number = 0; number < kCount; ++number) {
    const Witness witness(facts, number);
    for (auto size = sizes.begin(); size != sizes.end() && !witness.fits(true); ++size) {
      const std::int64_t before = witness.valueOfLeaf(*size).value();
      std::int64_t& value = facts.adjustments_[{number, size->hash()}];
      const auto helps = [&](std::int64_t tried) {
        value = tried;
        return witness.fits(true);
      };
      if (std::ranges::none_of(kValues, helps)) value = before;
    }
  }
}

std::optional<std::int64_t> Witness::valueOfLeaf(const Atom& leaf) const {
  if (const Index* solution = facts_->solutionFor(leaf)) return valueOf(*solution);
  const auto adjusted = facts_->adjustments_.find({number_, leaf.hash()});
  if (adjusted != facts_->adjustments_.end()) return adjusted->second;
  const Choice& choice = kChoices.at(number_);
  const auto random = static_cast<std::int64_t>(mixHash(leaf.hash(), number_) >> 8U);
  if (leaf.kind() == AtomKind::Size) return choice.size * (choice.sizesDiffer ? 1 + random % 5 : 1);
  const auto range = facts_->extentOf(leaf);
  if (!range) return number_ % 2 == 0 ? 1000 : -1000;
  const auto extent = valueOf(*range);
  if (extent.value_or(0) <= 0) return std::nullopt;
  if (choice.variables == Place::Anywhere) return random % *extent;
  return choice.variables == Place::Last ? *extent - 1 : 0;
}

std::optional<std::int64_t> Witness::valueOf(const Atom& atom) const {
  if (atom.isLeaf()) return valueOfLeaf(atom);
  const auto a = valueOf(atom.left());
  const auto b = valueOf(atom.right());
  if (!a || !b) return std::nullopt;
  if (atom.kind() == AtomKind::Min) return std::min(*a, *b);
  if (atom.kind() == AtomKind::Max) return std::max(*a, *b);
  if (*b <= 0) return std::nullopt;
  return atom.kind() == AtomKind::FloorDiv ? floorQuotient(*a, *b) : floorRemainder(*a, *b);
}

std::optional<std::int64_t> Witness::valueOf(const Index& index) const {
  std::int64_t sum = index.offset();
  for (const Term& term : index.terms()) {
    std::int64_t value = term.coefficient;
    for (const Atom& atom : term.factors) {
      const auto factor = valueOf(atom);
      if (!factor || __builtin_mul_overflow(value, *factor, &value)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, value, &sum)) return std::nullopt;
  }
  return sum;
}

}  // namespace gpucg
