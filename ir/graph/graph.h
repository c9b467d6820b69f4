#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/error.h"
#include "ir/number.h"
#include "ir/type.h"

/// The Graph level: the `.ir` language as a tree. Equality ignores locations.
namespace gpucg::graph {

/// No expression is deeper than this, so that every walk may recurse.
inline constexpr int kMaxDepth = 200;

enum class ExprKind : std::uint8_t {
  None,       ///< `none`, or a part of a slice that is left out.
  Number,     ///< `number`, a `bool`, `i64` or `f64`.
  String,     ///< `text`.
  Type,       ///< The type named `text`.
  Name,       ///< `text`.
  List,       ///< `[operands]`.
  Unary,      ///< `text operands[0]`.
  Binary,     ///< `operands[0] text operands[1]`.
  Chain,      ///< `operands[0]`, then one or more links: `0 <= i < N`.
  Call,       ///< `text(operands)`, with keywords last.
  Subscript,  ///< `operands[0][the other operands]`.
  Reduction,  ///< `text[ranges](the last operand)`.

  // Each of these appears only as an operand of one kind above.
  Link,      ///< `text operands[0]`, where `text` compares.
  Keyword,   ///< `text=operands[0]`.
  Slice,     ///< `operands[0]:operands[1]:operands[2]`.
  Ellipsis,  ///< `...`.
  Range,     ///< `text < operands[0]`. Loop statements have them too.
};

struct Expr {
  ExprKind kind = ExprKind::None;
  std::string text = {};
  Number number = {};
  std::vector<Expr> operands = {};
  Location location = {};

  bool operator==(const Expr& other) const {
    return kind == other.kind && text == other.text && number == other.number &&
           operands == other.operands;
  }
};

/// A name, where it is defined or listed.
struct Name {
  std::string text;
  Location location = {};

  bool operator==(const Name& other) const { return text == other.text; }
};

struct Input {
  Name name;
  Type type = Type::F32;
  std::vector<Expr> sizes;
  std::optional<std::vector<Expr>> strides = {};  ///< In elements. Row-major if absent.

  bool operator==(const Input&) const = default;
};

struct Hint {
  Name size;
  std::int64_t value = 0;

  bool operator==(const Hint&) const = default;
};

struct Statement {
  std::vector<Name> results;
  /// The indices of a loop statement, which has one result. Absent in a whole-tensor statement.
  std::optional<std::vector<Expr>> ranges;
  Expr value;

  bool operator==(const Statement&) const = default;
};

struct Graph {
  Name name;
  std::vector<Input> inputs;
  std::vector<Name> outputs;
  std::vector<Expr> assumptions;
  std::vector<Hint> hints;
  std::vector<Statement> statements;

  bool operator==(const Graph&) const = default;
};

/// The names that stand alone in an input's size or stride, in order of appearance.
std::vector<Name> sizeSymbolsOf(const Graph& graph);

/// Calls `visit` on the expression and all that it contains, outermost first.
template <class Visit>
void forEachExpr(const Expr& expr, const Visit& visit) {
  visit(expr);
  for (const Expr& operand : expr.operands) forEachExpr(operand, visit);
}

}  // namespace gpucg::graph
