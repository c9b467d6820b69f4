#include "lower/assumptions.h"

#include "ir/graph/printer.h"
#include "ir/graph/syntax.h"
#include "lower/numbers.h"

namespace gpucg::lower {
namespace {

using graph::Expr;
using graph::ExprKind;

/// All of them must hold, each by one of its conditions.
using Clauses = std::vector<std::vector<Condition>>;

constexpr std::size_t kMostClauses = 256;

Clauses join(Clauses a, const Clauses& b, bool needsBoth, Location where) {
  if (needsBoth) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  }
  if (a.size() * b.size() > kMostClauses) {
    unsupported(where, "an assumption with so many alternatives is unsupported");
  }
  Clauses pairs;
  for (const auto& left : a) {
    for (const auto& right : b) {
      pairs.push_back(left);
      pairs.back().insert(pairs.back().end(), right.begin(), right.end());
    }
  }
  return pairs;
}

Clauses chainClauses(TensorInterpreter& sizes, const Expr& chain, bool holds) {
  constexpr std::string_view kWhat = "each side of an assumption";
  Clauses clauses;
  Index left = sizes.evaluateSize(chain.operands[0], kWhat);
  for (const Expr& link : std::span(chain.operands).subspan(1)) {
    const Index right = sizes.evaluateSize(link.operands[0], kWhat);
    const auto symbol = graph::infixSymbol(link.text);
    const auto condition = symbol ? compareIndices(symbol->function, left, right) : std::nullopt;
    if (!condition) badInput(link.location, "these numbers are too large to compare");
    const Clauses single = {{holds ? *condition : negate(*condition)}};
    const bool needsBoth = holds || clauses.empty();
    clauses = join(std::move(clauses), single, needsBoth, link.location);
    left = right;
  }
  return clauses;
}

Clauses clausesOf(TensorInterpreter& sizes, const Expr& expr, bool holds) {
  if (expr.kind == ExprKind::Chain) return chainClauses(sizes, expr, holds);
  if (expr.kind == ExprKind::Unary && expr.text == "not") {
    return clausesOf(sizes, expr.operands[0], !holds);
  }
  if (expr.kind != ExprKind::Binary || (expr.text != "and" && expr.text != "or")) {
    badInput(expr.location, "an assumption compares sizes, as in 'assume N % 8 == 0'");
  }
  Clauses left = clausesOf(sizes, expr.operands[0], holds);
  return join(std::move(left), clausesOf(sizes, expr.operands[1], holds),
              holds == (expr.text == "and"), expr.location);
}

}  // namespace

void assume(TensorInterpreter& sizes, const Expr& assumption) {
  for (auto& clause : clausesOf(sizes, assumption, true)) {
    sizes.module().require(
        {.anyOf = std::move(clause),
         .message = fmt::format("the assumption {} does not hold", toString(assumption)),
         .location = assumption.location});
  }
}

}  // namespace gpucg::lower
