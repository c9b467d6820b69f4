#include "ir/eval/reduction.h"

#include "ir/eval/rounding.h"

namespace gpucg::eval {
namespace {

using loop::Reducer;

constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kGreatest = std::numeric_limits<std::int64_t>::max();

/// Roundings that a sum may have beyond one for each term, as when it joins or rescales its parts.
constexpr double kSpareRoundings = 8;

/// The absolute error of `max(a, b) + log1p(exp(-abs(a - b)))`, in epsilons, but for its addition.
constexpr double kLogAddError = 12;

/// Beyond this many, neighbouring contenders are joined, so that a scan takes linear time.
constexpr std::size_t kMostContenders = 64;

RealEstimate inDoubles(Scalar op, const RealEstimate& a, const RealEstimate& b) {
  return applyToReals(op, Type::F64, false, a, b, b);
}

Scalar scalarOf(Reducer reducer) {
  switch (reducer) {
    case Reducer::Sum:
      return Scalar::Add;
    case Reducer::Prod:
      return Scalar::Mul;
    case Reducer::Any:
      return Scalar::Or;
    case Reducer::All:
      return Scalar::And;
    default:
      return reducer == Reducer::Max ? Scalar::Max : Scalar::Min;
  }
}

/// Neither is NaN.
double logAddExp(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return std::isinf(high) ? high : high + std::log1p(std::exp(low - high));
}

/// NaN outranks every number, and both zeros rank alike.
std::int64_t rankOfReal(double x) {
  if (std::isnan(x)) return kGreatest;
  const auto magnitude = std::bit_cast<std::int64_t>(std::abs(x));
  return x < 0 ? -magnitude : magnitude;
}

template <class Candidate>
bool beats(const Candidate& a, const Candidate& b) {
  return a.rank != b.rank ? a.rank > b.rank : a.position.value < b.position.value;
}

}  // namespace

Estimate identityOf(Reducer reducer, Type type) {
  const bool isMax = reducer == Reducer::Max;
  if (isMax || reducer == Reducer::Min) {
    if (isFloat(type)) return RealEstimate::exactly(isMax ? -kInfinity : kInfinity);
    const auto all = IntegerEstimate::anything(type, 0);
    return IntegerEstimate::exactly(isMax ? all.low : all.high);
  }
  const int value = reducer == Reducer::Prod || reducer == Reducer::All ? 1 : 0;
  if (isFloat(type)) return RealEstimate::exactly(value);
  return IntegerEstimate::exactly(value);
}

IntegerEstimate rankOf(Reducer reducer, Type type, const Estimate& x) {
  const bool isMax = reducer == Reducer::ArgMax;
  if (!isFloat(type)) {
    const IntegerEstimate& n = x.integer;
    return isMax ? n : IntegerEstimate{~n.value, ~n.high, ~n.low};
  }
  const RealEstimate& r = x.real;
  if (r.isOnlyNaN()) return IntegerEstimate::exactly(kGreatest);
  return {rankOfReal(isMax ? r.value : -r.value), rankOfReal(isMax ? r.low : -r.high),
          r.mayBeNaN ? kGreatest : rankOfReal(isMax ? r.high : -r.low)};
}

RealEstimate estimateSum(const SumTotals& totals, std::int64_t terms, Type type, bool ofProducts) {
  const Type wide = computeType(type);
  const FloatFormat format = formatOf(wide);
  if (totals.magnitude == 0) return RealEstimate::exactly(0);
  if (!(totals.magnitude < format.greatest / 2)) {
    return RealEstimate::anything(nearest(wide, totals.value));
  }
  // Each addition errs by `unit` times its result. In `f64` the totals err as much as the kernel.
  const double unit = format.epsilon * (wide == Type::F64 ? 2 : ofProducts ? 1 : 0.5);
  const double roundings = static_cast<double>(terms) + kSpareRoundings;
  const double relative = roundings * unit;
  if (relative >= 1) return {nearest(wide, totals.value), -kInfinity, kInfinity, false};
  // No exact partial sum is beyond the sum of the terms of one sign.
  const double oneSign = (totals.magnitude + std::max(-totals.low, totals.high)) / 2;
  const double largest = std::min(totals.magnitude, oneSign / (1 - relative));
  const double error = relative * largest + (ofProducts ? roundings * format.leastNormal : 0);
  return outward(wide, {totals.value, totals.low - error, totals.high + error, false});
}

void Reduction::Fold::add(const Estimate& term) { result = apply(operation, result, term, term); }

void Reduction::Sum::add(const RealEstimate& term) {
  if (term.isFinite()) {
    finite.add({term.value, term.low, term.high, term.magnitude()});
  } else {
    others = inDoubles(Scalar::Add, others, term);
  }
}

void Reduction::Sum::merge(const Sum& other) {
  finite.add(other.finite);
  others = inDoubles(Scalar::Add, others, other.others);
}

void Reduction::Product::add(const RealEstimate& term) {
  merge({.result = term, .growth = term.isExact() && !term.isFinite() ? 1 : term.magnitude()});
}

void Reduction::Product::merge(const Product& other) {
  result = inDoubles(Scalar::Mul, result, other.result);
  growth *= std::max(other.growth, 1.0);
}

RealEstimate Reduction::Product::finish(std::int64_t terms, Type type) const {
  const FloatFormat format = formatOf(type);
  const auto count = static_cast<double>(terms);
  const double relative = std::expm1(count * format.epsilon / 2);
  // In some order a part overflows, or vanishes before it meets an infinity.
  const bool mayOverflow = !(growth * (1 + relative) < format.greatest);
  if (mayOverflow && !result.isOnlyNaN())
    return RealEstimate::anything(nearest(type, result.value));
  const double underflow = count * growth * (1 + relative) * format.leastNormal * format.epsilon;
  RealEstimate bounds = outward(type, widened(result, relative, underflow));
  bounds.mayBeNaN = !result.isFinite();
  return bounds;
}

void Reduction::LogSum::add(const RealEstimate& term) {
  if (result.isOnlyNaN() || term.isOnlyNaN()) {
    result = RealEstimate::exactly(kNaN);
    return;
  }
  const bool isNaN = std::isunordered(result.value, term.value);
  const double ofLows = logAddExp(result.low, term.low);
  const double ofHighs = logAddExp(result.high, term.high);
  // Rounding can swap bounds that are close, and then they would say that only NaN is possible.
  result = {isNaN ? kNaN : logAddExp(result.value, term.value), lesser(ofLows, ofHighs),
            greater(ofLows, ofHighs), result.mayBeNaN || term.mayBeNaN};
}

/// An error in a part reaches the whole in proportion to the part's share of the sum. So each level
/// of any bracketing errs as one step does, at a size of at most `|result| + log(terms)`.
RealEstimate Reduction::LogSum::finish(std::int64_t terms, Type type) const {
  const Type wide = computeType(type);
  const double epsilon = formatOf(wide).epsilon * (wide == Type::F64 ? 2 : 1);
  const double levels = static_cast<double>(terms) + kSpareRoundings;
  const double step = isHalf(type) ? 0x1p-13 : kLogAddError * epsilon;
  const auto slack = [&](double bound) {
    if (std::isinf(bound)) return 0.0;
    return levels * (step + (std::abs(bound) + std::log(levels)) * epsilon / 2);
  };
  return outward(wide, {result.value, result.low - slack(result.low),
                        result.high + slack(result.high), result.mayBeNaN});
}

Reduction::Choice::Choice()
    : reference{kLeast, IntegerEstimate::exactly(kGreatest)}, floor(reference) {}

void Reduction::Choice::add(const IntegerEstimate& rank, const IntegerEstimate& position) {
  if (const Candidate next = {rank.value, position}; beats(next, reference)) reference = next;
  if (const Candidate next = {rank.low, position}; beats(next, floor)) floor = next;
  if (const Candidate next = {rank.high, position}; !beats(floor, next)) contenders.push_back(next);
  if (contenders.size() >= pruneAt) prune();
}

void Reduction::Choice::merge(const Choice& other) {
  if (beats(other.reference, reference)) reference = other.reference;
  if (beats(other.floor, floor)) floor = other.floor;
  contenders.insert(contenders.end(), other.contenders.begin(), other.contenders.end());
  prune();
}

void Reduction::Choice::prune() {
  std::erase_if(contenders, [&](const Candidate& next) { return beats(floor, next); });
  if (contenders.size() > kMostContenders) {
    const std::size_t kept = (contenders.size() + 1) / 2;
    for (std::size_t i = 0; i < kept; ++i) {
      Candidate joined = contenders[2 * i];
      const Candidate& next = contenders[std::min(2 * i + 1, contenders.size() - 1)];
      joined.rank = std::max(joined.rank, next.rank);
      joined.position.value = std::min(joined.position.value, next.position.value);
      joined.position.include(next.position);
      contenders[i] = joined;
    }
    contenders.resize(kept);
  }
  pruneAt = std::max(pruneAt, 2 * contenders.size());
}

IntegerEstimate Reduction::Choice::finish() const {
  IntegerEstimate position = reference.position;
  for (const Candidate& next : contenders) {
    if (!beats(floor, next)) position.include(next.position);
  }
  return position;
}

Reduction::State Reduction::startOf(Reducer reducer, Type type) {
  if (reducer == Reducer::ArgMax || reducer == Reducer::ArgMin) return Choice();
  if (reducer == Reducer::LogSumExp) return LogSum();
  if (isFloat(type) && reducer == Reducer::Sum) return Sum();
  if (isFloat(type) && reducer == Reducer::Prod) return Product();
  const Type wide = computeType(type);
  return Fold{{.op = scalarOf(reducer), .operand = wide, .result = wide},
              identityOf(reducer, type)};
}

Reduction::Reduction(Reducer reducer, Type type, bool ofProducts)
    : reducer_(reducer), type_(type), ofProducts_(ofProducts), state_(startOf(reducer, type)) {}

void Reduction::add(const Estimate& term, const Estimate& position) {
  if (auto* sum = std::get_if<Sum>(&state_)) {
    sum->add(term.real);
  } else if (auto* fold = std::get_if<Fold>(&state_)) {
    fold->add(term);
  } else if (auto* product = std::get_if<Product>(&state_)) {
    product->add(term.real);
  } else if (auto* logSum = std::get_if<LogSum>(&state_)) {
    logSum->add(term.real);
  } else {
    std::get<Choice>(state_).add(rankOf(reducer_, type_, term), position.integer);
  }
}

void Reduction::merge(const Reduction& other) {
  std::visit([&]<class Part>(Part& part) { part.merge(std::get<Part>(other.state_)); }, state_);
}

Estimate Reduction::finish(std::int64_t terms) const {
  if (const auto* fold = std::get_if<Fold>(&state_)) return fold->result;
  if (const auto* choice = std::get_if<Choice>(&state_)) return choice->finish();
  const Type wide = computeType(type_);
  if (const auto* product = std::get_if<Product>(&state_)) {
    return perhapsRounded(type_, product->finish(terms, wide));
  }
  if (const auto* logSum = std::get_if<LogSum>(&state_)) {
    return perhapsRounded(type_, logSum->finish(terms, type_));
  }
  const Sum& sum = std::get<Sum>(state_);
  RealEstimate total = estimateSum(sum.finite, terms, wide, ofProducts_);
  if (!sum.others.isFinite()) {
    // Infinities and NaN decide the sum, unless they are in doubt or the rest may overflow.
    const bool isSure = sum.others.isOnlyNaN() || (sum.others.isExact() && !total.mayBeNaN);
    const double value = nearest(wide, sum.finite.value + sum.others.value);
    total = isSure ? sum.others : RealEstimate::anything(value);
  }
  return perhapsRounded(type_, total);
}

}  // namespace gpucg::eval
