#include "sched/emit/partial.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>

#include "ir/loop/reducers.h"
#include "ir/ranges.h"

namespace gpucg::sched {
namespace {

using loop::Reducer;
using thread::apply;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool picksPosition(Reducer reducer) {
  return reducer == Reducer::ArgMax || reducer == Reducer::ArgMin;
}

/// Whether `a` is picked over `b`: NaN first, then the extreme, then the earlier.
Value wins(const Partial& a, const Partial& b) {
  const auto number = [](Value value) {
    return value.type() == Type::Bool ? cast(value, Type::I32) : value;
  };
  const Value x = number(a.state[0]);
  const Value y = number(b.state[0]);
  const Value isEarlier = a.state[1] < b.state[1];
  const Value byValue = (a.reducer == Reducer::ArgMax ? x > y : x < y) | (eq(x, y) & isEarlier);
  return isFloat(x.type()) ? byValue | (ne(x, x) & (eq(y, y) | isEarlier)) : byValue;
}

Value logAddExp(Value a, Value b) {
  const Value larger = apply(Scalar::Max, {a, b});
  // Equal infinities must not be subtracted.
  const Value gap = select(eq(a, b), 0, apply(Scalar::Min, {a, b}) - larger);
  return larger + apply(Scalar::Log1p, {apply(Scalar::Exp, {gap})});
}

/// `exp` of a rounded difference, in a sum whose largest term is 1. Scaling the difference for the
/// hardware errs no more than its own rounding did.
Value termOfSum(Value difference) {
  if (difference.type() != Type::F32) return apply(Scalar::Exp, {difference});
  return apply(Scalar::ApproxExp2, {difference * std::numbers::log2e});
}

/// The parts of a state, for the reducers that have more than a value.
constexpr int kKeyedSum = 0;
constexpr int kKey = 1;

constexpr int kMaximum = 0;
constexpr int kSumOfExp = 1;

constexpr int kCount = 0;
constexpr int kMean = 1;
constexpr int kSquares = 2;

Values keyedSum(const Values& a, const Values& b) {
  const Value later = select(a[kKey] > b[kKey], a[kKeyedSum], b[kKeyedSum]);
  return {select(eq(a[kKey], b[kKey]), a[kKeyedSum] + b[kKeyedSum], later),
          apply(Scalar::Max, {a[kKey], b[kKey]})};
}

Values rescaledSum(const Values& a, const Values& b) {
  const Value leads = a[kMaximum] > b[kMaximum];
  const Value maximum = apply(Scalar::Max, {a[kMaximum], b[kMaximum]});
  const Value gap = apply(Scalar::Min, {a[kMaximum], b[kMaximum]}) - maximum;
  const Value scale = select(eq(a[kMaximum], b[kMaximum]), 1, termOfSum(gap));
  const Value scaled = select(leads, b[kSumOfExp], a[kSumOfExp]) * scale;
  return {maximum, scaled + select(leads, a[kSumOfExp], b[kSumOfExp])};
}

/// Chan's rule. The larger part leads, so that its mean is only corrected.
Values pooledDeviations(const Partial& a, const Partial& b) {
  const Value isLarger = a.state[kCount] > b.state[kCount];
  const Value isLower = a.state[kMean] < b.state[kMean];
  const Value leads = select(eq(a.state[kCount], b.state[kCount]), isLower, isLarger);
  const Values large = select(leads, a, b).state;
  const Values small = select(leads, b, a).state;
  const Value count = large[kCount] + small[kCount];
  const Value gap = small[kMean] - large[kMean];
  const Value correction = gap * (small[kCount] / apply(Scalar::Max, {count, 1}));
  return {count, large[kMean] + correction,
          apply(Scalar::Fma, {correction * large[kCount], gap, large[kSquares] + small[kSquares]})};
}

/// Combines the state that each element gives.
Partial combineAll(Reducer reducer, std::span<const Terms> terms,
                   const std::function<Values(const Values&)>& stateOf) {
  const auto ofElement = [&](const Values& element) { return Partial{reducer, stateOf(element)}; };
  const auto ofGroup = [&](const Terms& group) {
    return combine(mapped(group.elements, ofElement)).onlyWhere(group.mask);
  };
  return combine(mapped(terms, ofGroup));
}

/// A reducer that is one operation, over some function of each element.
Value fold(Reducer reducer, std::span<const Terms> terms,
           const std::function<Value(const Values&)>& termOf) {
  const auto stateOf = [&](const Values& element) { return Values{termOf(element)}; };
  return combineAll(reducer, terms, stateOf).result();
}

Value valueOf(const Values& element) { return element.front(); }

Values extremeAndPosition(Reducer reducer, std::span<const Terms> terms) {
  const Value best = fold(reducer == Reducer::ArgMax ? Reducer::Max : Reducer::Min, terms, valueOf);
  const auto positionIfBest = [&](const Values& element) {
    const Value x = element[0];
    const Value isBest = eq(x, best);
    return select(isFloat(x.type()) ? isBest | ne(x, x) : isBest, element[1],
                  x.builder().constant(extreme(element[1].type(), true)));
  };
  return {best, fold(Reducer::Min, terms, positionIfBest)};
}

Values maximumAndSum(std::span<const Terms> terms) {
  const Value maximum = fold(Reducer::Max, terms, valueOf);
  const Value shift = select(apply(Scalar::Abs, {maximum}) < kInfinity, maximum, 0);
  return {maximum, fold(Reducer::Sum, terms,
                        [&](const Values& element) { return termOfSum(element[0] - shift); })};
}

Values meanAndDeviations(std::span<const Terms> terms) {
  const Value sum = fold(Reducer::Sum, terms, valueOf);
  const Value count =
      fold(Reducer::Sum, terms, [&](const Values&) { return sum.builder().real(sum.type(), 1); });
  const Value divisor = apply(Scalar::Max, {count, 1});
  Value mean = sum / divisor;
  // A whole, balanced tree adds equal elements exactly. Elsewhere the deviations tell the error.
  const auto isWhole = [](const Terms& group) { return !group.mask; };
  if (!std::has_single_bit(terms.size()) || !std::ranges::all_of(terms, isWhole)) {
    const auto deviationOf = [&](const Values& element) { return element[0] - mean; };
    mean = mean + fold(Reducer::Sum, terms, deviationOf) / divisor;
  }
  return {count, mean, fold(Reducer::Sum, terms, [&](const Values& element) {
            const Value deviation = element[0] - mean;
            return deviation * deviation;
          })};
}

Number identityOf(Reducer reducer, Type type, std::size_t part) {
  switch (reducer) {
    case Reducer::Sum:
      return part == 0 ? Number::ofInteger(type, 0) : extreme(type, false);
    case Reducer::SumOfExp:
      return part == 0 ? extreme(type, false) : Number::ofInteger(type, 0);
    case Reducer::Deviations:
    case Reducer::Mean:
      return Number::ofInteger(type, 0);
    case Reducer::Prod:
      return Number::ofInteger(type, 1);
    case Reducer::ArgMax:
      return extreme(type, part > 0);
    default:
      return extreme(
          type, reducer == Reducer::Min || reducer == Reducer::ArgMin || reducer == Reducer::All);
  }
}

}  // namespace

Number extreme(Type type, bool highest) {
  if (isFloat(type)) return Number::ofReal(type, highest ? kInfinity : -kInfinity);
  if (type == Type::Bool || type == Type::U8) return Number::ofInteger(type, highest ? -1 : 0);
  const std::int64_t top = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * byteSize(type));
  return Number::ofInteger(type, highest ? top : -top - 1);
}

Partial Partial::identity(thread::Builder& builder, Reducer reducer, std::span<const Type> parts) {
  Partial partial{.reducer = reducer};
  for (const Type type : parts)
    partial.state.push_back(builder.constant(identityOf(reducer, type, partial.state.size())));
  return partial;
}

Value Partial::result() const {
  if (reducer == Reducer::Mean) {
    const Value isDefined = ne(state[kCount], 0) & (apply(Scalar::Abs, {state[kMean]}) < kInfinity);
    return thread::select(isDefined, state[kMean], std::numeric_limits<double>::quiet_NaN());
  }
  return reducer == Reducer::Sum ? state.front() : state.back();
}

Partial Partial::emptied() const {
  return identity(state[0].builder(), reducer, mapped(state, &Value::type));
}

Partial Partial::onlyWhere(Mask mask) const {
  return mask ? select(*mask, *this, emptied()) : *this;
}

Partial select(Value condition, const Partial& a, const Partial& b) {
  Partial picked = a;
  for (std::size_t i = 0; i < a.state.size(); ++i)
    picked.state[i] = thread::select(condition, a.state[i], b.state[i]);
  return picked;
}

Partial reduce(Reducer reducer, std::span<const Terms> terms) {
  if (reducer == Reducer::SumOfExp) return {reducer, maximumAndSum(terms)};
  if (reducer == Reducer::Deviations || reducer == Reducer::Mean)
    return {reducer, meanAndDeviations(terms)};
  if (picksPosition(reducer)) return {reducer, extremeAndPosition(reducer, terms)};
  return combineAll(reducer, terms, [](const Values& element) { return element; });
}

Partial combine(const Partial& a, const Partial& b) {
  const Reducer reducer = a.reducer;
  if (picksPosition(reducer)) return select(wins(a, b), a, b);
  if (reducer == Reducer::SumOfExp) return {reducer, rescaledSum(a.state, b.state)};
  if (reducer == Reducer::Deviations || reducer == Reducer::Mean)
    return {reducer, pooledDeviations(a, b)};
  if (a.state.size() > 1) return {reducer, keyedSum(a.state, b.state)};
  const Value x = a.state[0];
  const Value y = b.state[0];
  if (reducer == Reducer::LogSumExp) return {reducer, {logAddExp(x, y)}};
  return {reducer, {apply(operationOf(reducer, x.type()), {x, y})}};
}

Partial combine(std::span<const Partial> partials) {
  if (partials.size() == 1) return partials.front();
  const Partial front = combine(partials.first(partials.size() / 2));
  return combine(front, combine(partials.subspan(partials.size() / 2)));
}

Partials combineEach(const Partials& a, const Partials& b) {
  Partials combined = a;
  for (std::size_t i = 0; i < a.size(); ++i) combined[i] = combine(a[i], b[i]);
  return combined;
}

}  // namespace gpucg::sched
