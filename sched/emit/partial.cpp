#include "sched/emit/partial.h"

#include <limits>

namespace gpucg::sched {
namespace {

using loop::Reducer;

bool picksPosition(Reducer reducer) {
  return reducer == Reducer::ArgMax || reducer == Reducer::ArgMin;
}

Number extreme(Type type, bool highest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (isFloat(type)) return Number::ofReal(type, highest ? kInfinity : -kInfinity);
  if (type == Type::Bool || type == Type::U8) return Number::ofInteger(type, highest ? -1 : 0);
  const std::int64_t top = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * byteSize(type));
  return Number::ofInteger(type, highest ? top : -top - 1);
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
  const Value larger = thread::apply(Scalar::Max, {a, b});
  // Equal infinities must not be subtracted.
  const Value gap = select(eq(a, b), 0, thread::apply(Scalar::Min, {a, b}) - larger);
  return larger + thread::apply(Scalar::Log1p, {thread::apply(Scalar::Exp, {gap})});
}

Values keyedSum(const Values& a, const Values& b) {
  const Value later = select(a[1] > b[1], a[0], b[0]);
  return {select(eq(a[1], b[1]), a[0] + b[0], later), thread::apply(Scalar::Max, {a[1], b[1]})};
}

}  // namespace

Scalar operationOf(Reducer reducer, Type type) {
  const bool grows = reducer == Reducer::Sum || reducer == Reducer::Max || reducer == Reducer::Any;
  if (type == Type::Bool) return grows ? Scalar::Or : Scalar::And;
  if (reducer == Reducer::Sum || reducer == Reducer::Prod) return grows ? Scalar::Add : Scalar::Mul;
  return grows ? Scalar::Max : Scalar::Min;
}

Partial Partial::identity(thread::Builder& builder, Reducer reducer, Type type, std::size_t parts) {
  Number value = extreme(
      type, reducer == Reducer::Min || reducer == Reducer::ArgMin || reducer == Reducer::All);
  if (reducer == Reducer::Sum || reducer == Reducer::Prod) {
    value = Number::ofInteger(type, reducer == Reducer::Prod ? 1 : 0);
  }
  Partial partial{.reducer = reducer, .state = {builder.constant(value)}};
  if (parts > 1)
    partial.state.push_back(builder.constant(extreme(Type::I64, picksPosition(reducer))));
  return partial;
}

Partial Partial::onlyWhere(Mask mask) const {
  if (!mask) return *this;
  return select(*mask, *this, identity(mask->builder(), reducer, state[0].type(), state.size()));
}

Partial select(Value condition, const Partial& a, const Partial& b) {
  Partial picked = a;
  for (std::size_t i = 0; i < a.state.size(); ++i)
    picked.state[i] = thread::select(condition, a.state[i], b.state[i]);
  return picked;
}

Partial combine(const Partial& a, const Partial& b) {
  if (picksPosition(a.reducer)) return select(wins(a, b), a, b);
  if (a.state.size() > 1) return {.reducer = a.reducer, .state = keyedSum(a.state, b.state)};
  const Value x = a.state[0];
  const Value y = b.state[0];
  if (a.reducer == Reducer::LogSumExp) return {.reducer = a.reducer, .state = {logAddExp(x, y)}};
  return {.reducer = a.reducer, .state = {thread::apply(operationOf(a.reducer, x.type()), {x, y})}};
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
