#include "lower/interpreter.h"

#include "ir/graph/printer.h"
#include "ir/graph/syntax.h"
#include "lower/graphs.h"
#include "lower/loops.h"
#include "lower/operators/catalog.h"
#include "lower/operators/slicing.h"

namespace gpucg::lower {
namespace {

using graph::Expr;
using graph::ExprKind;

/// `max(x, 1)` reduces a dimension, but `max(x, y)` and `max(N, 1)` compare.
bool comparesTwo(const std::vector<Argument>& arguments) {
  if (arguments.size() != 2) return false;
  return arguments[0].value.as<Tensor>() == nullptr || arguments[1].value.as<Tensor>() != nullptr;
}

Value invoke(ModuleBuilder& module, std::string_view function, std::vector<Argument> arguments,
             Location where, int resultCount) {
  if (function == "max" && comparesTwo(arguments)) function = "maximum";
  if (function == "min" && comparesTwo(arguments)) function = "minimum";
  const auto& [signature, definition] = operatorNamed(function, where);
  const Call call(Site(module, signature.text, where), signature, std::move(arguments),
                  resultCount);
  if (const auto* elementwise = std::get_if<Elementwise>(&definition)) {
    return applyToTensors(*elementwise, call);
  }
  return std::get<Operator>(definition).define(call);
}

Value itemOf(const Value::List& list, const std::vector<Selector>& selectors, Location where) {
  const bool isOne = selectors.size() == 1 && selectors[0].kind == Selector::Kind::Value;
  const Index* index = isOne ? selectors[0].parts[0].size() : nullptr;
  const auto place = index != nullptr ? index->asConstant() : std::nullopt;
  if (!place) badInput(where, "a list takes one constant subscript");
  const auto count = std::ssize(list);
  if (*place < -count || *place >= count) {
    badInput(where, "{} is out of bounds for a list of {}", *place, count);
  }
  return list[*place < 0 ? *place + count : *place];
}

}  // namespace

Value Interpreter::evaluate(const Expr& expr) {
  Value value = placeErrors(expr.location, [&] { return dispatch(expr); });
  value.location = expr.location;
  return value;
}

Value Interpreter::dispatch(const Expr& expr) {
  switch (expr.kind) {
    case ExprKind::Name:
      return name(expr);
    case ExprKind::List:
      return list(expr);
    case ExprKind::Unary:
    case ExprKind::Binary:
    case ExprKind::Call:
      return call(expr);
    case ExprKind::Chain:
      return chain(expr);
    case ExprKind::Subscript:
      return subscript(expr);
    case ExprKind::Reduction:
      return reduction(expr);
    default:
      return literalValue(expr);
  }
}

std::string_view Interpreter::functionOf(const Expr& expr) {
  if (expr.kind == ExprKind::Call) return expr.text;
  const auto symbol =
      expr.kind == ExprKind::Unary ? graph::prefixSymbol(expr.text) : graph::infixSymbol(expr.text);
  if (!symbol) internalError("'{}' is not an operator", expr.text);
  return symbol->function;
}

std::vector<Argument> Interpreter::argumentsOf(const Expr& expr) {
  std::vector<Argument> arguments;
  for (const Expr& operand : expr.operands) {
    if (operand.kind == ExprKind::Keyword) {
      arguments.push_back({.keyword = operand.text, .value = evaluate(operand.operands[0])});
      arguments.back().value.location = operand.location;
    } else {
      arguments.push_back({.value = evaluate(operand)});
    }
  }
  return arguments;
}

Value Interpreter::list(const Expr& expr) {
  Value::List items;
  for (const Expr& item : expr.operands) {
    items.push_back(evaluate(item));
    // So that a few statements cannot make a value of any size.
    if (item.kind != ExprKind::List && items.back().as<Value::List>() != nullptr) {
      badInput(item.location, "a list inside a list must be written out");
    }
  }
  return items;
}

Value Interpreter::chain(const Expr& expr) {
  Value result;
  Value left = evaluate(expr.operands[0]);
  for (const Expr& link : std::span(expr.operands).subspan(1)) {
    Value right = evaluate(link.operands[0]);
    Value holds = apply(functionOf(link), {{.value = left}, {.value = right}}, link.location);
    result = result.isNone()
                 ? std::move(holds)
                 : apply("logical_and", {{.value = result}, {.value = holds}}, link.location);
    left = std::move(right);
  }
  return result;
}

Value applyOperator(const Site& site, std::string_view function, std::vector<Value> arguments) {
  std::vector<Argument> positional;
  for (Value& value : arguments) {
    if (value.location == Location()) value.location = site.location();
    positional.push_back({.value = std::move(value)});
  }
  return invoke(site.module(), function, std::move(positional), site.location(), 1);
}

std::optional<Callee> TensorInterpreter::calleeNamed(std::string_view name) const {
  const graph::Graph* graph = graphNamed(callees_, name);
  if (graph == nullptr) return std::nullopt;
  return Callee{.graph = graph, .earlier = callees_.first(graph - callees_.data())};
}

std::optional<Callee> TensorInterpreter::calleeOf(const Expr& expr) const {
  return expr.kind == ExprKind::Call ? calleeNamed(expr.text) : std::nullopt;
}

Value TensorInterpreter::valueOf(const std::string& name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (const auto callee = calleeNamed(name)) return *callee;
  internalError("{} has no value", name);
}

Value TensorInterpreter::evaluateStatement(const Expr& expr, int resultCount) {
  return resultCount <= 1 || expr.kind != ExprKind::Call ? evaluate(expr) : call(expr, resultCount);
}

Index TensorInterpreter::evaluateSize(const Expr& expr, std::string_view what) {
  const Value value = evaluate(expr);
  if (value.size() == nullptr) {
    badInput(expr.location, "{} must be an integer made of sizes, but is {}", what,
             describe(value));
  }
  return *value.size();
}

Index TensorInterpreter::evaluateExtent(const Expr& expr, std::string_view what) {
  Index extent = evaluateSize(expr, what);
  module().require({.anyOf = {lessEqual(0, extent)},
                    .message = fmt::format("{}, {}, must not be negative", what, toString(expr)),
                    .location = expr.location});
  return extent;
}

Value TensorInterpreter::call(const Expr& expr, int resultCount) {
  if (const auto callee = calleeOf(expr)) {
    return packed(callGraph(Site(module(), expr.text, expr.location), *callee, argumentsOf(expr)));
  }
  // An unknown operator matters more than a fault in its arguments.
  operatorNamed(functionOf(expr), expr.location);
  return invoke(module(), functionOf(expr), argumentsOf(expr), expr.location, resultCount);
}

Value TensorInterpreter::apply(std::string_view function, std::vector<Argument> arguments,
                               Location where) {
  return invoke(module(), function, std::move(arguments), where, 1);
}

Value TensorInterpreter::subscript(const Expr& expr) {
  const Value base = evaluate(expr.operands[0]);
  std::vector<Selector> selectors;
  for (const Expr& operand : std::span(expr.operands).subspan(1)) {
    Selector& selector = selectors.emplace_back();
    if (operand.kind == ExprKind::Ellipsis) {
      selector.kind = Selector::Kind::Ellipsis;
    } else if (operand.kind == ExprKind::Slice) {
      selector.kind = Selector::Kind::Slice;
      for (const Expr& part : operand.operands) selector.parts.push_back(evaluate(part));
    } else {
      selector.parts.push_back(evaluate(operand));
    }
  }
  if (const auto* list = base.as<Value::List>()) return itemOf(*list, selectors, expr.location);
  const auto* tensor = base.as<Tensor>();
  if (tensor == nullptr) {
    badInput(expr.location, "only tensors and lists take subscripts, but this is {}",
             describe(base));
  }
  return subscripted(Site(module(), "index", expr.location), *tensor, std::move(selectors));
}

Value TensorInterpreter::reduction(const Expr& expr) {
  return lowerLoops(*this, {}, expr, expr.location);
}

}  // namespace gpucg::lower
