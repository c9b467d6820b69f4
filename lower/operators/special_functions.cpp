#include <array>
#include <cmath>
#include <numbers>
#include <span>

#include "lower/arithmetic.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

// All but `erfinv` are computed in `f64`, whose spare digits pay for the cancellation in these
// plain formulas.
namespace gpucg::lower {
namespace {

using In = const Operands&;
using std::numbers::pi;

/// From here on, the asymptotic series are as exact as `f64`.
constexpr int kLarge = 10;
/// B2, B4, ...
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

Element precise(Element x) { return convert(x, Type::F64); }
Element log(Element x) { return apply(Scalar::Log, x); }
Element exp(Element x) { return apply(Scalar::Exp, x); }
Element sqrt(Element x) { return apply(Scalar::Sqrt, x); }
Element pastNearestWhole(Element x) { return x - apply(Scalar::Round, x); }

/// The lowest coefficient comes first.
Element polynomial(Element x, std::span<const double> coefficients) {
  Element sum = x.body->constant(x.type(), coefficients.back());
  for (std::size_t i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

/// The sum over k = 2, 4, ... of B_k * weight(k) / x^(k - 2).
template <class Weight>
Element bernoulliSeries(Element x, Weight weight) {
  std::array coefficients = kBernoulli;
  for (int k = 2; double& coefficient : coefficients) {
    coefficient *= weight(k);
    k += 2;
  }
  return polynomial(1 / (x * x), coefficients);
}

/// What Stirling's formula leaves out of log Γ(x), for a large `x`.
Element stirlingError(Element x) {
  return bernoulliSeries(x, [](double k) { return 1 / (k * (k - 1)); }) / x;
}

Element logGammaOfPositive(Element x) {
  Element rising = x;
  for (int k = 1; k < kLarge; ++k) rising = rising * (x + k);
  const Element large = select(x < kLarge, x + kLarge, x);
  const Element stirling =
      (large - 0.5) * (log(large) - 1) + (std::log(2 * pi) - 1) / 2 + stirlingError(large);
  return select(eq(x, 1) | eq(x, 2), 0, select(x < kLarge, stirling - log(rising), stirling));
}

Element logGamma(In a) {
  const Element x = precise(a[0]);
  const Element direct = logGammaOfPositive(select(x < 0, 1 - x, x));
  const Element sine = magnitude(apply(Scalar::Sin, pi * pastNearestWhole(x)));
  return select(eq(x, -kInfinity), kInfinity,
                select(x < 0, std::log(pi) - log(sine) - direct, direct));
}

Element digamma(Element x) {
  const Element positive = select(x < 0, 1 - x, x);
  const Element large = positive + kLarge;
  Element sum = log(large) - 0.5 / large -
                bernoulliSeries(large, [](double k) { return 1 / k; }) / (large * large);
  for (int k = kLarge - 1; k > 0; --k) sum = sum - 1 / (positive + k);
  sum = sum - 1 / positive;
  const Element fraction = pastNearestWhole(x);
  const Element reflected =
      select(eq(fraction, 0), kNan, sum - pi / apply(Scalar::Tan, pi * fraction));
  return select(x < 0, reflected, sum);
}

Element raised(Element x, std::int64_t exponent) {
  if (exponent == 1) return x;
  const Element even = raised(x * x, exponent / 2);
  return exponent % 2 == 0 ? even : even * x;
}

/// The sum over k of (q + k)^-s for a positive `q`, by Euler and Maclaurin.
Element hurwitzZeta(std::int64_t s, Element q) {
  const Element large = q + kLarge;
  const auto order = static_cast<double>(s);
  const auto weight = [&](int k) {
    double product = 1;
    for (int i = 0; i < k - 1; ++i) product *= (order + i) / (i + 2);
    return product;
  };
  Element sum = raised(1 / large, s - 1) *
                (1 / (order - 1) + (0.5 + bernoulliSeries(large, weight) / large) / large);
  for (int k = kLarge; k-- > 0;) sum = sum + raised(1 / (q + k), s);
  return sum;
}

Element polygamma(In a) {
  constexpr std::int64_t kLastFiniteFactorial = 170;
  const std::int64_t n = a.call().integer("n");
  if (n < 0) a.call().reject("n", "at least 0");
  if (n > kLastFiniteFactorial) unsupported(a.call().location(), "so high an order is unsupported");
  const Element x = precise(a[1]);
  if (n == 0) return digamma(x);
  // Below zero, the terms are those from the fraction up, and those between it and `x`.
  const double sign = n % 2 == 0 ? -1 : 1;
  const Element floor = apply(Scalar::Floor, x);
  const Element direct = hurwitzZeta(n + 1, magnitude(select(x < 0, 1 - x, x)));
  const Element reflected =
      hurwitzZeta(n + 1, x - floor) + sign * (hurwitzZeta(n + 1, floor + 1 - x) - direct);
  const Element sum = select(x < 0, select(eq(x, floor), kInfinity, reflected), direct);
  return sum * (sign * std::tgamma(static_cast<double>(n + 1)));
}

/// Winitzki's estimate, then Halley's method, which triples its three digits at each step.
Element inverseErf(In a) {
  constexpr double kShape = 0.147;
  const Element x = magnitude(a[0]);
  const Element depth = -log((1 - x) * (1 + x));
  const Element shift = 2 / (pi * kShape) - depth * 0.5;
  const Element scaled = depth * (1 / kShape);
  Element y = sqrt(scaled / (sqrt(shift * shift + scaled) + shift));
  y = select(x < 0.01, x, y);
  for (int step = 0; step < (x.type() == Type::F64 ? 3 : 2); ++step) {
    const Element excess =
        select(x < 0.5, apply(Scalar::Erf, y) - x, (1 - x) - apply(Scalar::Erfc, y));
    const Element newton = excess * exp(y * y) * (std::sqrt(pi) / 2);
    y = y - newton / (1 + y * newton);
  }
  return apply(Scalar::CopySign, select(eq(x, 1), kInfinity, y), a[0]);
}

/// The modified Bessel function of the first kind, times exp(-|x|) if it `isScaled`.
template <int order, bool isScaled>
Element bessel(In a) {
  constexpr double kAsymptotic = 20;
  std::array<double, 36> near = {1};
  std::array<double, 24> far = {1 / std::sqrt(2 * pi)};
  for (int k = 1; k < std::ssize(near); ++k) near[k] = near[k - 1] / (k * (k + order));
  for (int k = 1; k < std::ssize(far); ++k) {
    far[k] = far[k - 1] * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k);
  }
  const Element x = magnitude(precise(a[0]));
  const Element even = polynomial(x * x * 0.25, near);
  const Element series = order == 0 ? even : even * x * 0.5;
  const Element tail = polynomial(1 / x, far) / sqrt(x);
  const Element value = isScaled ? select(x < kAsymptotic, series * exp(-x), tail)
                                 : select(x < kAsymptotic, series, tail * exp(x));
  return order == 0 ? value : apply(Scalar::CopySign, value, precise(a[0]));
}

/// One of the two regularised incomplete gamma functions, which add up to 1. It is the smaller, or
/// the lower where `x` is small enough for a series.
class GammaTail {
 public:
  static constexpr int kNodes = 128;

  GammaTail(Element a, Element x) : a_(a), x_(x) {}

  Element isLower() const { return (x_ <= a_) | isSeries(); }

  /// A term of the trapezoid rule, after a change of variable that makes both ends fall doubly
  /// exponentially. The integral runs away from `x`, in units of the integrand's width.
  Element node(Element k) const {
    constexpr double kStep = 8.0 / kNodes;
    const Element t = k * kStep - 4;
    const Element squeeze = exp(-t);
    const Element u = exp(t - squeeze) / (magnitude(a_ - x_) + sqrt(x_));
    const Element exponent = select(isLower(), -a_ * u - x_ * apply(Scalar::Expm1, -u),
                                    (a_ - 1) * apply(Scalar::Log1p, u) - x_ * u);
    return exp(exponent) * u * (1 + squeeze) * kStep;
  }

  Element value(Element integral) const {
    constexpr int kTerms = 24;
    Element series = x_.body->constant(Type::F64, 1);
    for (int k = kTerms; k > 0; --k) series = 1 + series * x_ / (a_ + k);
    return exp(logDensity()) * select(isSeries(), series / a_, integral);
  }

 private:
  Element isSeries() const { return x_ < 2; }

  /// The logarithm of x^a exp(-x) / Γ(a), whose terms cancel for a large `a`.
  Element logDensity() const {
    const Element gap = (x_ - a_) / a_;
    const Element ratio = select(gap > -0.5, apply(Scalar::Log1p, gap), log(x_ / a_));
    return select(a_ < kLarge, a_ * log(x_) - x_ - logGammaOfPositive(a_),
                  a_ * (ratio - gap) + 0.5 * log(a_ / (2 * pi)) - stirlingError(a_));
  }

  Element a_;
  Element x_;
};

template <bool wantsLower>
Value incompleteGamma(const Call& call) {
  const Tensor& first = call.tensor();
  const Tensor& second = call.tensor("other");
  const Type type = resultType(
      std::array{Typing{first.type, first.priority()}, Typing{second.type, second.priority()}});
  if (!isFloat(type)) call.fail("it is not defined for {}", nameOf(type));
  const Shape shape = call.broadcast(first.sizes, second.sizes);
  const auto load = [](Body& body, const Tensor& tensor, const Subscripts& at) {
    return precise(body.broadcast(tensor, at));
  };
  const auto node = [&](Body& body, const Subscripts& at, const Subscripts& k) {
    return GammaTail{load(body, first, at), load(body, second, at)}.node(precise(body.index(k[0])));
  };
  const Tensor integral = call.reduce(loop::Reducer::Sum, shape, {GammaTail::kNodes}, node, "sum");
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    const Element a = load(body, first, at);
    const Element x = load(body, second, at);
    const GammaTail tail(a, x);
    const Element value = tail.value(body.load(integral, at));
    Element result = select(wantsLower ? tail.isLower() : ~tail.isLower(), value, 1 - value);
    // The limits, of which the later overrule the earlier.
    constexpr double kLeast = wantsLower ? 0 : 1;
    result = select(eq(x, kInfinity), 1 - kLeast, result);
    result = select(eq(a, kInfinity) | eq(x, 0), kLeast, result);
    result = select(eq(a, 0), 1 - kLeast, result);
    const Element isUndefined =
        (a < 0) | (x < 0) | (eq(a, 0) & ~(x > 0)) | (eq(a, kInfinity) & eq(x, kInfinity));
    return convert(select(isUndefined, kNan, result), type);
  });
}

}  // namespace

std::vector<Elementwise> specialFunctions() {
  constexpr unsigned kSpecial = kReals | kWide;
  return {
      {"lgamma(input)", kSpecial, logGamma},
      {"digamma(input)", kSpecial, [](In a) { return digamma(precise(a[0])); }},
      {"polygamma(n, input)", kSpecial, polygamma},
      {"erfinv(input)", kSpecial, inverseErf},
      {"i0(input)", kSpecial, bessel<0, false>},
      {"special_i0e(input)", kSpecial, bessel<0, true>},
      {"special_i1(input)", kSpecial, bessel<1, false>},
      {"special_i1e(input)", kSpecial, bessel<1, true>},
  };
}

std::vector<Operator> integrals() {
  return {
      {"igamma(input, other)", incompleteGamma<true>},
      {"igammac(input, other)", incompleteGamma<false>},
  };
}

}  // namespace gpucg::lower
