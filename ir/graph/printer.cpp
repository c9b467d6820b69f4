#include "ir/graph/printer.h"

#include <cmath>
#include <span>

#include "ir/graph/syntax.h"

namespace gpucg::graph {
namespace {

template <class Items, class Print>
std::string joined(const Items& items, const Print& print) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + print(item);
  return text;
}

std::string listed(std::span<const Expr> items) {
  return joined(items, [](const Expr& item) { return toString(item); });
}

std::string listed(std::span<const Name> names) {
  return joined(names, [](const Name& name) { return name.text; });
}

Precedence precedenceOf(const Expr& expr) {
  std::optional<Symbol> symbol;
  if (expr.kind == ExprKind::Unary) symbol = prefixSymbol(expr.text);
  if (expr.kind == ExprKind::Binary) symbol = infixSymbol(expr.text);
  if (symbol) return symbol->precedence;
  if (expr.kind == ExprKind::Chain) return Precedence::Comparison;
  const bool hasSign = expr.kind == ExprKind::Number && std::signbit(expr.number.real());
  return hasSign ? Precedence::Sign : Precedence::Atom;
}

/// In parentheses if it is looser than `loosest`.
std::string operand(const Expr& expr, Precedence loosest) {
  return precedenceOf(expr) < loosest ? "(" + toString(expr) + ")" : toString(expr);
}

std::string unary(const Expr& expr) {
  const Expr& inner = expr.operands[0];
  // Without parentheses the sign would join the literal.
  if (expr.text == "-" && inner.kind == ExprKind::Number) return "-(" + toString(inner) + ")";
  return expr.text + (isWord(expr.text) ? " " : "") + operand(inner, precedenceOf(expr));
}

std::string binary(const Expr& expr) {
  const Precedence own = precedenceOf(expr);
  const bool isPower = own == Precedence::Power;
  return fmt::format("{} {} {}", operand(expr.operands[0], isPower ? Precedence::Atom : own),
                     expr.text,
                     operand(expr.operands[1], isPower ? Precedence::Sign : tighterThan(own)));
}

std::string chain(const Expr& expr) {
  std::string text = operand(expr.operands[0], Precedence::BitOr);
  for (const Expr& link : std::span(expr.operands).subspan(1)) text += " " + toString(link);
  return text;
}

std::string subscript(const Expr& expr) {
  const Expr& base = expr.operands[0];
  return fmt::format("{}[{}]", operand(base, Precedence::Atom),
                     listed(std::span(expr.operands).subspan(1)));
}

std::string slice(const Expr& expr) {
  const auto part = [&](std::size_t i) {
    return expr.operands[i].kind == ExprKind::None ? "" : toString(expr.operands[i]);
  };
  const std::string step = part(2);
  return part(0) + ":" + part(1) + (step.empty() ? "" : ":" + step);
}

std::string stridesText(const std::optional<std::vector<Expr>>& strides) {
  return strides ? " strides [" + listed(*strides) + "]" : "";
}

std::string toString(const Input& input) {
  if (input.isScalar) return fmt::format("{}: {}", input.name.text, scalarNameOf(input.type));
  return fmt::format("{}: {}[{}]{}", input.name.text, nameOf(input.type), listed(input.sizes),
                     stridesText(input.strides));
}

std::string toString(const Statement& statement) {
  if (statement.kind == StatementKind::Assume) return "assume " + toString(statement.value);
  if (statement.names.empty()) return toString(statement.value);
  return fmt::format("{}{}{} = {}", statement.kind == StatementKind::Update ? "update " : "",
                     listed(statement.names),
                     statement.ranges ? "[" + listed(*statement.ranges) + "]" : "",
                     toString(statement.value));
}

std::string signature(const Graph& graph) {
  constexpr std::size_t kLineWidth = 100;
  const std::string results =
      fmt::format(") -> ({}) {{\n", joined(graph.outputs, [](const Output& output) {
                    return output.name.text + stridesText(output.strides);
                  }));
  std::string text = fmt::format("graph {}(", graph.name.text);
  const std::string inputs = joined(graph.inputs, [](const Input& in) { return toString(in); });
  if (text.size() + inputs.size() + results.size() <= kLineWidth) return text + inputs + results;
  for (const Input& input : graph.inputs) text += "\n    " + toString(input) + ",";
  return text + "\n" + results;
}

std::string definition(const Graph& graph) {
  std::string text = signature(graph);
  const std::string hints = joined(graph.hints, [](const Hint& hint) {
    return fmt::format("{} = {}", hint.symbol.text, toString(hint.value));
  });
  if (!hints.empty()) text += "  hint " + hints + "\n";
  for (const Statement& statement : graph.statements) text += "  " + toString(statement) + "\n";
  return text + "}\n";
}

}  // namespace

std::string toString(const Expr& expr) {
  const std::span operands(expr.operands);
  switch (expr.kind) {
    case ExprKind::None:
      return "none";
    case ExprKind::Number:
      return toString(expr.number);
    case ExprKind::String:
      return fmt::format("{0}{1}{0}", expr.text.find('"') == std::string::npos ? '"' : '\'',
                         expr.text);
    case ExprKind::Type:
    case ExprKind::Name:
      return expr.text;
    case ExprKind::List:
      return "[" + listed(operands) + "]";
    case ExprKind::Unary:
      return unary(expr);
    case ExprKind::Binary:
      return binary(expr);
    case ExprKind::Chain:
      return chain(expr);
    case ExprKind::Call:
      return expr.text + "(" + listed(operands) + ")";
    case ExprKind::Subscript:
      return subscript(expr);
    case ExprKind::Reduction:
      return fmt::format("{}[{}]({})", expr.text, listed(operands.first(operands.size() - 1)),
                         toString(operands.back()));
    case ExprKind::Link:
      return expr.text + " " + operand(operands[0], Precedence::BitOr);
    case ExprKind::Keyword:
      return expr.text + "=" + toString(operands[0]);
    case ExprKind::Slice:
      return slice(expr);
    case ExprKind::Ellipsis:
      return "...";
    case ExprKind::Range:
      return expr.text + " < " + operand(operands[0], Precedence::BitOr);
  }
  internalError("an expression has no kind");
}

std::string toString(const Graph& graph) {
  std::string text = fmt::format("version {}\n", kVersion);
  for (const Graph& callee : graph.callees) text += definition(callee) + "\n";
  return text + definition(graph);
}

}  // namespace gpucg::graph
