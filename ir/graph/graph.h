#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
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
  bool isScalar = false;  ///< A Python number: `Bool`, `I64` for `int`, or `F64` for `float`.
  std::vector<Expr> sizes = {};
  std::optional<std::vector<Expr>> strides = {};  ///< In elements. Row-major if absent.

  bool operator==(const Input&) const = default;
};

struct Output {
  Name name;
  std::optional<std::vector<Expr>> strides = {};

  bool operator==(const Output&) const = default;
};

struct Hint {
  Name symbol;
  Number value;

  bool operator==(const Hint&) const = default;
};

enum class StatementKind : std::uint8_t {
  Define,  ///< `names = value`, or a call with no names.
  Assume,  ///< `assume value`.
  Update,  ///< `update names[0] = value`.
};

struct Statement {
  StatementKind kind = StatementKind::Define;
  std::vector<Name> names = {};
  /// The indices of a loop statement, which has one name. Absent in any other.
  std::optional<std::vector<Expr>> ranges = {};
  Expr value = {};

  Location location() const { return names.empty() ? value.location : names.front().location; }
  bool operator==(const Statement&) const = default;
};

struct Graph {
  Name name;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Hint> hints;
  std::vector<Statement> statements;
  /// The graphs before the program in its file. Each may call those before it, and lists none.
  std::vector<Graph> callees;

  bool operator==(const Graph&) const = default;
};

/// The names that stand alone in an input's size or stride, in order of appearance. Scalar inputs
/// may be among them.
std::vector<Name> sizeSymbolsOf(const Graph& graph);

/// Null if none has the name.
const Graph* graphNamed(std::span<const Graph> graphs, std::string_view name);

/// Calls `visit` on the expression and all that it contains, outermost first.
template <class Visit>
void forEachExpr(const Expr& expr, const Visit& visit) {
  visit(expr);
  for (const Expr& operand : expr.operands) forEachExpr(operand, visit);
}

}  // namespace gpucg::graph
