#include "lower/numbers.h"

#include <algorithm>
#include <cmath>

namespace gpucg::lower {
namespace {

/// The prover takes indices for true integers, while `i64` wraps. So arithmetic with large factors
/// or high powers, such as a hash of an index, is left to nodes.
constexpr double kLargestFactor = 0x1p36;
constexpr std::size_t kMostTerms = 64;
constexpr std::size_t kHighestDegree = 8;

double weightOf(const Index& index) {
  double weight = std::abs(static_cast<double>(index.offset()));
  for (const Term& term : index.terms()) weight += std::abs(static_cast<double>(term.coefficient));
  return weight;
}

bool isTame(const Index& index) {
  const auto isLow = [](const Term& term) {
    const auto varying = std::ranges::count(term.factors, false, &Atom::isUniform);
    return term.factors.size() <= kHighestDegree && varying <= 2;
  };
  return weightOf(index) <= kLargestFactor && index.terms().size() <= kMostTerms &&
         std::ranges::all_of(index.terms(), isLow);
}

std::optional<Index> multiply(const Index& a, const Index& b) {
  const bool isConstant = a.asConstant() && b.asConstant();
  if (!isConstant && weightOf(a) * weightOf(b) > kLargestFactor) return std::nullopt;
  Index product = a * b;
  return isConstant || isTame(product) ? std::optional(product) : std::nullopt;
}

std::optional<Index> power(const Index& base, const Index& exponent) {
  const auto count = exponent.asConstant();
  if (!count || *count < 0 || *count >= 64) return std::nullopt;
  std::optional<Index> result = Index(1);
  for (std::int64_t i = 0; result && i < *count; ++i) result = multiply(*result, base);
  return result;
}

std::optional<Index> divide(AtomKind kind, const Index& a, const Index& b,
                            const DivisorRule& divisorOf) {
  if (b == 0 || !b.isUniform()) return std::nullopt;
  const std::optional<Index> divisor = b.asConstant() ? b : divisorOf(b);
  return divisor ? std::optional(combine(kind, a, *divisor)) : std::nullopt;
}

std::optional<Index> foldIndex(std::string_view function, const Index& a) {
  if (function == "neg") return -a;
  if (function == "positive") return a;
  if (function == "abs") return max(a, -a);
  return std::nullopt;
}

std::optional<Index> foldIndices(std::string_view function, const Index& a, const Index& b,
                                 const DivisorRule& divisorOf) {
  if (!(a.asConstant() && b.asConstant()) && !(isTame(a) && isTame(b))) return std::nullopt;
  if (function == "add") return a + b;
  if (function == "sub") return a - b;
  if (function == "mul") return multiply(a, b);
  if (function == "pow") return power(a, b);
  if (function == "floor_divide") return divide(AtomKind::FloorDiv, a, b, divisorOf);
  if (function == "remainder") return divide(AtomKind::Mod, a, b, divisorOf);
  if (function == "minimum") return min(a, b);
  if (function == "maximum") return max(a, b);
  if (function == "bitwise_left_shift") {
    const auto factor = b.asConstant().value_or(63) < 63 ? power(2, b) : std::nullopt;
    return factor ? multiply(a, *factor) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<Index> foldIntegers(std::string_view function, std::span<const Operand> operands,
                                  const DivisorRule& divisorOf) {
  const Index& first = *operands[0].index();
  if (operands.size() == 1) return foldIndex(function, first);
  const Index& second = *operands[1].index();
  if (operands.size() == 2) return foldIndices(function, first, second, divisorOf);
  if (function != "clamp") return std::nullopt;
  const auto raised = foldIndices("maximum", first, second, divisorOf);
  return raised ? foldIndices("minimum", *raised, *operands[2].index(), divisorOf) : std::nullopt;
}

}  // namespace

std::optional<Operand> foldNumbers(std::string_view function, std::span<const Operand> operands,
                                   const DivisorRule& divisorOf) {
  if (std::ranges::count(operands, nullptr, &Operand::index) > 0) return std::nullopt;
  std::optional<Index> index = foldIntegers(function, operands, divisorOf);
  if (!index) return std::nullopt;
  return Operand{.value = std::move(*index),
                 .priority = std::ranges::max(operands, {}, &Operand::priority).priority};
}

std::optional<Condition> compareIndices(std::string_view function, const Index& a, const Index& b) {
  if (weightOf(a) + weightOf(b) > 0x1p62) return std::nullopt;
  if (function == "lt") return less(a, b);
  if (function == "le") return lessEqual(a, b);
  if (function == "gt") return less(b, a);
  if (function == "ge") return lessEqual(b, a);
  if (function == "eq") return equal(a, b);
  if (function == "ne") return negate(equal(a, b));
  return std::nullopt;
}

}  // namespace gpucg::lower
