#include <numbers>

#include "lower/arithmetic.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using In = const Operands&;

Element gelu(In a) {
  const Element x = a[0];
  if (a.call().choice("approximate", {"none", "tanh"}) == "none") {
    // The sum cancels for negative `x`, so `erf` is not relaxed.
    return x * 0.5 * (1 + apply(Scalar::Erf, x * (1 / std::numbers::sqrt2)));
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  return x * a.benign(Scalar::Sigmoid, {x * (kScale + kScale * kCubic * (x * x))});
}

Element exponentialUnit(In a, const Factor& alpha, Element exponent) {
  return select(a[0] > 0, a[0], alpha * a.benign(Scalar::Expm1, {exponent}));
}

Element selu(In a) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return kScale * exponentialUnit(a, kAlpha, a[0]);
}

Element celu(In a) {
  if (a.constant(1) == 0) a.call().reject("alpha", "other than 0");
  return exponentialUnit(a, a[1], a[0] / a[1]);
}

Element logOfOnePlusExp(Element x) { return apply(Scalar::Log1p, apply(Scalar::Exp, x)); }

Element softplus(In a) {
  const Element scaled = a.constant(1) == 1 ? a[0] : a[0] * a[1];
  const Element smooth = logOfOnePlusExp(scaled);
  return select(scaled > a[2], a[0], a.constant(1) == 1 ? smooth : smooth / a[1]);
}

Element hardSigmoid(In a) { return minimum(maximum(a[0] + 3, 0), 6) * (1.0 / 6); }

Element softShrink(In a) {
  if (a.constant(1).value_or(0) < 0) a.call().reject("lambd", "at least 0");
  return select(a[0] > a[1], a[0] - a[1], select(a[0] < -a[1], a[0] + a[1], a[0] * 0));
}

}  // namespace

std::vector<Elementwise> activations() {
  constexpr unsigned kSmooth = kFloats | kWide | kKeepsType;
  return {
      {"relu(input)", kNumbers, [](In a) { return maximum(a[0], 0); }},
      {"relu6(input)", kNumbers, [](In a) { return minimum(maximum(a[0], 0), 6); }},
      {"hardtanh(input, min_val=-1.0, max_val=1.0)", kNumbers | kKeepsType | kStores,
       [](In a) { return minimum(maximum(a[0], a[1]), a[2]); }},
      {"threshold(input, threshold, value)", kNumbers | kKeepsType | kJumps | kStores,
       [](In a) { return select(a[0] <= a[1], a[2], a[0]); }},
      {"leaky_relu(input, negative_slope=0.01)", kSmooth,
       [](In a) { return select(a[0] > 0, a[0], a[0] * a[1]); }},
      {"elu(input, alpha=1.0)", kSmooth, [](In a) { return exponentialUnit(a, a[1], a[0]); }},
      {"celu(input, alpha=1.0)", kSmooth, celu},
      {"selu(input)", kSmooth, selu},
      {"gelu(input, approximate=\"none\")", kSmooth, gelu},
      {"silu(input)", kSmooth, [](In a) { return a[0] * a.benign(Scalar::Sigmoid, {a[0]}); }},
      {"mish(input)", kSmooth,
       [](In a) { return a[0] * a.benign(Scalar::Tanh, {logOfOnePlusExp(a[0])}); }},
      {"softplus(input, beta=1.0, threshold=20.0)", kSmooth, softplus},
      {"softsign(input)", kReals | kWide, [](In a) { return a[0] / (1 + magnitude(a[0])); }},
      {"logsigmoid(input)", kSmooth,
       [](In a) { return minimum(a[0], 0) - logOfOnePlusExp(-magnitude(a[0])); }},
      {"hardsigmoid(input)", kSmooth, hardSigmoid},
      {"hardswish(input)", kSmooth, [](In a) { return a[0] * hardSigmoid(a); }},
      {"tanhshrink(input)", kReals | kWide, [](In a) { return a[0] - apply(Scalar::Tanh, a[0]); }},
      {"softshrink(input, lambd=0.5)", kSmooth, softShrink},
      {"hardshrink(input, lambd=0.5)", kFloats | kKeepsType | kJumps,
       [](In a) { return select(magnitude(a[0]) <= a[1], 0, a[0]); }},
  };
}

}  // namespace gpucg::lower
