#include "sched/guards.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "ir/ranges.h"
#include "ir/tile/layout.h"

namespace gpucg::sched {
namespace {

constexpr std::int64_t kNarrowLimit = (std::int64_t{1} << 31) - (std::int64_t{1} << 26);

}  // namespace

Guards::Guards(const Context& context, Latitude latitude)
    : context_(&context), latitude_(latitude), facts_(context.facts) {}

Guards Guards::within(const Context& context) const {
  Guards moved = *this;
  moved.context_ = &context;
  return moved;
}

Guards Guards::settled() const {
  Guards copy = *this;
  copy.latitude_.boundedRows = false;
  return copy;
}

void Guards::require(const Condition& condition) {
  if (!facts_.proves(condition)) add(condition);
}

void Guards::add(const Condition& condition) {
  conditions_.push_back(condition);
  facts_.assume(condition);
}

bool Guards::divisible(const Index& value, std::int64_t divisor) {
  if (facts_.knownDivisor(value) % divisor == 0) return true;
  if (latitude_.alignment <= Latitude::Alignment::Addresses) return false;
  const std::int64_t step = std::gcd(facts_.knownDivisor(value.withOffset(0)), divisor);
  if (value.offset() % step != 0) return false;
  const Condition condition = gpucg::divisible(value, divisor);
  if (latitude_.alignment == Latitude::Alignment::AsHinted &&
      context_->hints(condition.value) != 0) {
    return false;
  }
  Facts guarded = facts_;
  guarded.assume(condition);
  // A variant for which only 0 would pass is of no use.
  if (guarded.provesEqual(value, 0)) return false;
  conditions_.push_back(condition);
  facts_ = std::move(guarded);
  return true;
}

bool Guards::aligned(const Buffer& buffer) {
  if (buffer.role != BufferRole::Input) return true;
  if (latitude_.alignment == Latitude::Alignment::None) return false;
  mindsAddresses_ = true;
  // No proof needs this as a fact.
  addOnce(conditions_, gpucg::divisible(buffer.address(), tile::kWidestAccessBytes));
  return true;
}

bool Guards::narrow(const Index& magnitude) {
  const auto isBelow = [&](const Index& a, const Index& b) {
    return facts_.proves(lessEqual(a, b));
  };
  if (holds(narrow_, magnitude) || isBelow(magnitude, kNarrowLimit)) return true;
  const Hints& hints = context_->hints;
  if (!latitude_.narrowIndices || (hints.covers(magnitude) && hints(magnitude) > kNarrowLimit)) {
    return false;
  }
  if (std::ranges::none_of(narrow_,
                           [&](const Index& known) { return isBelow(magnitude, known); })) {
    std::erase_if(narrow_, [&](const Index& known) { return isBelow(known, magnitude); });
    narrow_.push_back(magnitude);
  }
  return true;
}

bool Guards::positive(const Index& value) {
  if (const auto known = facts_.decide(less(0, value))) return *known;
  if (latitude_.narrowIndices) add(less(0, value));
  return latitude_.narrowIndices;
}

bool Guards::atMost(const Index& value, std::int64_t limit) {
  if (!couldBeAtMost(value, limit)) return false;
  require(lessEqual(value, limit));
  return true;
}

bool Guards::couldBeAtMost(const Index& value, std::int64_t limit) const {
  return facts_.decide(lessEqual(value, limit)).value_or(latitude_.boundedRows);
}

std::vector<Condition> Guards::conditions() const {
  // Later conditions tend to be about the factors of what earlier ones are about.
  std::vector<Condition> kept;
  Facts later = context_->facts;
  for (const Condition& condition : std::views::reverse(conditions_)) {
    const bool follows = condition.relation == Relation::Zero
                             ? later.knownDivisor(condition.value) == 0
                             : later.proves(condition);
    if (follows) continue;
    kept.insert(kept.begin(), condition);
    later.assume(condition);
  }
  for (const Index& magnitude : narrow_) kept.push_back(lessEqual(magnitude, kNarrowLimit));
  return kept;
}

std::optional<Condition> Guards::divisibilityAgainstHints() const {
  const auto found = std::ranges::find_if(conditions_, [&](const Condition& condition) {
    return condition.relation == Relation::Zero && context_->hints(condition.value) != 0;
  });
  return found == conditions_.end() ? std::nullopt : std::optional(*found);
}

bool Guards::implies(const Guards& other) const {
  return (latitude_.narrowIndices || !other.latitude_.narrowIndices) &&
         std::ranges::all_of(other.conditions_, [&](const Condition& condition) {
           return holds(conditions_, condition) || facts_.proves(condition);
         });
}

}  // namespace gpucg::sched
