#include "ir/eval/host.h"

#include "ir/eval/operation.h"
#include "ir/eval/rounding.h"
#include "ir/ranges.h"

namespace gpucg::eval {
namespace {

void checkRequirement(const Requirement& requirement, const SizeValues& sizes) {
  SizeValues involved;
  for (const Condition& condition : requirement.anyOf) {
    const std::int64_t value = gpucg::evaluate(condition.value, [&](const Atom& size) {
      return involved[size.name()] = gpucg::evaluate(Index(size), sizes);
    });
    if (satisfies(value, condition.relation)) return;
  }
  std::string values;
  for (const auto& [name, value] : involved) {
    values += fmt::format("{}{} = {}", values.empty() ? " (" : ", ", name, value);
  }
  badInput(requirement.location, "{}{}{}", requirement.message, values, values.empty() ? "" : ")");
}

Estimate valueOf(Type type, const IntegerEstimate& symbol) {
  if (!isFloat(type)) return symbol;
  const auto value = std::bit_cast<double>(symbol.value);
  return symbol.isExact() ? RealEstimate::exactly(value) : RealEstimate::anything(value);
}

}  // namespace

IntegerEstimate symbolFor(Type type, const Estimate& value) {
  if (!isFloat(type)) return value.integer;
  const RealEstimate stored = nearest(type, value.real);
  const auto bits = std::bit_cast<std::int64_t>(stored.value);
  return stored.isExact() ? IntegerEstimate::exactly(bits)
                          : IntegerEstimate::anything(Type::I64, bits);
}

IntegerEstimate applyFormula(const Formula& formula, std::span<const IntegerEstimate> operands) {
  const auto operand = [&](std::size_t i) {
    const bool isChoice = formula.op == Scalar::Select && i == 0;
    return valueOf(isChoice ? Type::I64 : formula.operandType,
                   operands[std::min(i, operands.size() - 1)]);
  };
  const Type type = isComparison(formula.op) ? Type::Bool : formula.type;
  const IntegerEstimate result =
      symbolFor(type, apply({.op = formula.op, .operand = formula.operandType, .result = type},
                            operand(0), operand(1), operand(2)));
  // The host computes as the reference does, and takes none of a kernel's liberties.
  const bool isExact = std::ranges::all_of(operands, &IntegerEstimate::isExact);
  return isExact ? IntegerEstimate::exactly(result.value) : result;
}

void runPreamble(const loop::Preamble& preamble, SizeValues& sizes) {
  const auto known = [&](const Index& operand) {
    return IntegerEstimate::exactly(gpucg::evaluate(operand, sizes));
  };
  for (const Formula& formula : preamble.formulas) {
    sizes[formula.symbol] = applyFormula(formula, mapped(formula.operands, known)).value;
  }
  for (const Requirement& requirement : preamble.requirements) checkRequirement(requirement, sizes);
}

}  // namespace gpucg::eval
