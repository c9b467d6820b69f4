#include "lower/elementwise.h"

#include <algorithm>

#include "lower/arithmetic.h"
#include "lower/host.h"

namespace gpucg::lower {
namespace {

using MaybeOperands = std::vector<std::optional<Operand>>;

bool isMask(const graph::Expr& parameter) {
  return parameter.text == "condition" || parameter.text == "mask";
}

bool isSetting(const graph::Expr& parameter) {
  return parameter.text == "dtype" || parameter.text == "rounding_mode" ||
         parameter.text == "approximate";
}

bool isCoefficient(const graph::Expr& parameter) {
  return parameter.kind == graph::ExprKind::Keyword &&
         parameter.operands[0].kind == graph::ExprKind::Number;
}

unsigned kindOf(Type type) {
  if (type == Type::Bool) return kBools;
  return isFloat(type) ? kFloats : kIntegers;
}

Priority highestPriority(const MaybeOperands& operands) {
  Priority highest = Priority::Number;
  for (const auto& operand : operands) {
    if (operand) highest = std::max(highest, operand->priority);
  }
  return highest;
}

MaybeOperands operandsAt(const Call& call, Body& body, const Subscripts& at) {
  MaybeOperands operands;
  for (const Value& value : call.values()) {
    if (const auto* tensor = value.as<Tensor>()) {
      operands.emplace_back(Operand{body.broadcast(*tensor, at), tensor->priority()});
    } else {
      const auto* operand = value.as<Operand>();
      operands.push_back(operand != nullptr ? std::optional(*operand) : std::nullopt);
    }
  }
  return operands;
}

std::optional<Operand> fold(const Call& call, const DivisorRule& divisorOf) {
  std::vector<Operand> operands;
  for (const graph::Expr& parameter : call.parameters()) {
    if (isCoefficient(parameter) && call.isConstant(parameter.text, 1)) continue;
    const auto* operand = call[parameter.text].as<Operand>();
    if (operand == nullptr) return std::nullopt;
    operands.push_back(*operand);
  }
  return foldNumbers(call.name(), operands, divisorOf);
}

std::optional<Condition> asCondition(const Call& call) {
  if (call.values().size() != 2) return std::nullopt;
  const auto* a = call.values()[0].as<Operand>();
  const auto* b = call.values()[1].as<Operand>();
  if (a == nullptr || b == nullptr || a->index() == nullptr || b->index() == nullptr) {
    return std::nullopt;
  }
  return compareIndices(call.name(), *a->index(), *b->index());
}

Element applyScalar(Scalar op, const Operands& operands) {
  const bool mayRelax = op >= Scalar::Sqrt || op == Scalar::Div;
  if (infoOf(op).arity == 1) {
    return mayRelax ? operands.benign(op, {operands[0]}) : apply(op, operands[0]);
  }
  const Element a = operands[0];
  return mayRelax ? operands.benign(op, {a, operands[1]}) : apply(op, a, operands[1]);
}

/// Python's versions of these give an integer.
bool givesWholeNumber(const Call& call) {
  const std::string_view name = call.name();
  return name == "floor" || name == "ceil" || name == "trunc" ||
         (name == "round" && call.isConstant("decimals", 0));
}

Operand applyAt(const Elementwise& function, const Call& call, Body& body, const Subscripts& at) {
  MaybeOperands given = operandsAt(call, body, at);
  const Priority priority =
      (function.traits & kCasts) != 0 ? Priority::Tensor : highestPriority(given);
  if (const auto condition = asCondition(call)) return {body.test(*condition), priority};

  body.noteOperator(call.name());
  const Operands operands(call, body, std::move(given), function.traits);
  const auto* op = std::get_if<Scalar>(&function.definition);
  const Element result =
      op != nullptr ? applyScalar(*op, operands) : std::get<1>(function.definition)(operands);
  if (priority == Priority::Number && givesWholeNumber(call)) {
    return {convert(result, Type::I64), priority};
  }
  const bool narrows = (function.traits & kWide) != 0 && isFloat(result.type());
  return {narrows ? convert(result, operands.type()) : result, priority};
}

bool takesHostNumbers(const Elementwise& function, const Call& call) {
  return (function.traits & kCasts) == 0 &&
         std::ranges::none_of(call.values(), [](const Value& value) {
           const auto* operand = value.as<Operand>();
           return value.as<Tensor>() != nullptr ||
                  (operand != nullptr && (operand->priority != Priority::Number ||
                                          std::holds_alternative<Element>(operand->value)));
         });
}

/// Where `mayRequire` is false, it gives nothing if the function can fail.
std::optional<Operand> applyOnHost(const Elementwise& function, const Call& call, bool mayRequire) {
  if (!takesHostNumbers(function, call)) return std::nullopt;
  if (const auto condition = asCondition(call)) return hostTruth(call.facts(), *condition);
  Body body(call.module(), {});
  const Element result = std::get<Element>(applyAt(function, call, body, {}).value);
  const loop::Nest nest = std::move(body).takeNest(result, call.location());
  const bool mayFail = std::ranges::count(nest.nodes, loop::NodeKind::Check, &loop::Node::kind) > 0;
  return mayFail && !mayRequire ? std::nullopt : std::optional(computeOnHost(call, nest));
}

/// A divisor that is made of sizes must be positive, so that the quotient stays an index.
std::optional<Index> sizeDivisor(const Call& call, const Index& divisor) {
  bool hasSign = false;
  forEachAtom(divisor, [&](const Atom& atom) { hasSign = hasSign || atom.isSigned(); });
  if (hasSign && !call.facts().proves(lessEqual(0, divisor))) return std::nullopt;
  call.require(less(0, divisor), "the divisor {} must be positive", toString(divisor));
  return divisor;
}

}  // namespace

Operands::Operands(const Call& call, Body& body, MaybeOperands operands, unsigned traits)
    : call_(call),
      body_(body),
      operands_(std::move(operands)),
      traits_(traits),
      type_(promotedType()) {
  if ((traits_ & kindOf(type_)) == 0) call_.fail("it is not defined for {}", nameOf(type_));
}

Type Operands::promotedType() const {
  std::vector<Typing> typings;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    const graph::Expr& parameter = call_.parameters()[i];
    const bool isOptional = parameter.kind == graph::ExprKind::Keyword;
    if ((isOptional && !has(i)) || isSetting(parameter)) continue;
    const Operand& given = operand(i);
    if (isMask(parameter) && given.type() != Type::Bool) call_.reject(parameter.text, "bool");
    const bool promotes =
        !isMask(parameter) && !isCoefficient(parameter) && (i == 0 || (traits_ & kKeepsType) == 0);
    if (promotes) typings.push_back({.type = given.type(), .priority = given.priority});
  }
  const Type type = resultType(typings);
  const bool toFloat = (traits_ & kToFloat) != 0 && !call_.has("rounding_mode");
  if (highestPriority(operands_) == Priority::Number) {
    return isFloat(type) || toFloat ? Type::F64 : wholeNumberType(type);
  }
  if (!isFloat(type) && !toFloat) return type;
  return isFloat(type) ? type : Type::F32;
}

/// Python's arithmetic takes bools as integers, and gives a float for a negative power.
Type Operands::wholeNumberType(Type promoted) const {
  const std::string_view name = call_.name();
  if (name == "pow" && constant(1).value_or(0) < 0) return Type::F64;
  const bool isArithmetic = (traits_ & kBools) == 0 || name == "add" || name == "mul";
  return isArithmetic ? Type::I64 : promoted;
}

Type Operands::workingType() const { return (traits_ & kWide) != 0 ? computeType(type_) : type_; }

const Operand& Operands::operand(std::size_t i) const {
  const std::optional<Operand>& given = operands_[i];
  if (!given) call_.reject(call_.parameters()[i].text, "a tensor or a number");
  return *given;
}

Element Operands::operator[](std::size_t i) const {
  const graph::Expr& parameter = call_.parameters()[i];
  if (isCoefficient(parameter) && (traits_ & kKeepsType) == 0 && isFloat(operand(i).type()) &&
      !isFloat(type_)) {
    call_.reject(parameter.text, "an integer, like the other operands");
  }
  if ((traits_ & kStores) != 0) call_.requireFits(call_.values()[i], type_);
  if ((traits_ & kJumps) == 0) return body_.convert(operand(i), workingType());
  const Element given = body_.rounded(unconverted(i));
  return convert(body_.rounded(convert(given, type_)), workingType());
}

Element Operands::unconverted(std::size_t i) const {
  return body_.convert(operand(i), operand(i).type());
}

Element Operands::divisor(std::size_t i) const {
  const Element value = (*this)[i];
  if (isFloat(type_)) return value;
  const loop::Node node = body_[value.node];
  if (node.kind == loop::NodeKind::Constant && !node.constant.isZero()) return value;
  const Element isNonZero = node.kind == loop::NodeKind::Index
                                ? body_.test({node.indices[0], Relation::NonZero})
                                : ne(value, 0);
  if (node.kind == loop::NodeKind::Constant && body_.isAlways(body_.fullGuard())) {
    call_.fail("integer division by zero");
  }
  // Using the check's result keeps it alive.
  return select(body_.check(isNonZero, call_.failure("integer division by zero")), value, 1);
}

Element Operands::number(double value) const { return body_.constant(workingType(), value); }

Element Operands::benign(Scalar op, std::initializer_list<Element> operands) const {
  return body_.apply(op, operands, isHalf(type_));
}

Value applyToTensors(const Elementwise& function, const Call& call) {
  const auto divisorOf = [&](const Index& divisor) { return sizeDivisor(call, divisor); };
  if (auto folded = fold(call, divisorOf)) return *folded;
  if (auto number = applyOnHost(function, call, true)) return *number;
  Shape shape;
  for (const Value& value : call.values()) {
    if (const auto* tensor = value.as<Tensor>()) shape = call.broadcast(shape, tensor->sizes);
  }
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    return std::get<Element>(applyAt(function, call, body, at).value);
  });
}

Operand applyToScalars(const Elementwise& function, const Call& call, Body& body,
                       const DivisorRule& divisorOf) {
  for (const Value& value : call.values()) {
    const auto* tensor = value.as<Tensor>();
    if (tensor != nullptr && tensor->rank() > 0) {
      badInput(value.location, "this {} needs subscripts in a loop statement", describe(value));
    }
  }
  if (auto folded = fold(call, divisorOf)) return *folded;
  // A check here counts only where the statement reaches it.
  if (auto number = applyOnHost(function, call, false)) return *number;
  return applyAt(function, call, body, {});
}

}  // namespace gpucg::lower
