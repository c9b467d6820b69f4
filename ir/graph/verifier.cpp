#include "ir/graph/verifier.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "ir/graph/syntax.h"

namespace gpucg::graph {
namespace {

bool isComparison(std::string_view text) {
  const std::optional<Symbol> symbol = infixSymbol(text);
  return symbol && symbol->precedence == Precedence::Comparison;
}

bool isName(std::string_view text) { return isWord(text) && !isReserved(text); }

/// Whether the node has the text and the number of operands that its kind calls for.
bool isWellFormed(const Expr& expr) {
  const std::size_t count = expr.operands.size();
  const auto has = [&](char c) { return expr.text.find(c) != std::string::npos; };
  switch (expr.kind) {
    case ExprKind::None:
    case ExprKind::Ellipsis:
      return count == 0;
    case ExprKind::Number:
      return count == 0 && (expr.number.type() == Type::Bool || byteSize(expr.number.type()) == 8);
    case ExprKind::String:
      return count == 0 && !has('\n') && !(has('"') && has('\''));
    case ExprKind::Type:
      return count == 0 && typeNamed(expr.text);
    case ExprKind::Name:
      return count == 0 && isName(expr.text);
    case ExprKind::List:
      return true;
    case ExprKind::Unary:
      return count == 1 && prefixSymbol(expr.text);
    case ExprKind::Binary:
      return count == 2 && infixSymbol(expr.text) && !isComparison(expr.text);
    case ExprKind::Chain:
      return count >= 2;
    case ExprKind::Call:
      return isName(expr.text) || typeNamed(expr.text);
    case ExprKind::Subscript:
      return count >= 1;
    case ExprKind::Reduction:
      return count >= 1 && isWord(expr.text);
    case ExprKind::Link:
      return count == 1 && isComparison(expr.text);
    case ExprKind::Keyword:
      return count == 1 && isWord(expr.text);
    case ExprKind::Range:
      return count == 1 && isName(expr.text);
    case ExprKind::Slice:
      return count == 3;
  }
  return false;
}

bool isValue(ExprKind kind) { return kind < ExprKind::Link; }

bool mayHold(const Expr& parent, std::size_t place, ExprKind kind) {
  if (parent.kind == ExprKind::Chain && place > 0) return kind == ExprKind::Link;
  if (parent.kind == ExprKind::Reduction && place + 1 < parent.operands.size()) {
    return kind == ExprKind::Range;
  }
  if (kind == ExprKind::Keyword) return parent.kind == ExprKind::Call;
  if (kind == ExprKind::Slice || kind == ExprKind::Ellipsis) {
    return parent.kind == ExprKind::Subscript && place > 0;
  }
  return isValue(kind);
}

void verifyForm(const Expr& expr, bool isInPlace, int levelsLeft = kMaxDepth) {
  if (levelsLeft == 0) {
    badInput(expr.location, "this expression is nested more than {} deep", kMaxDepth);
  }
  if (!isInPlace || !isWellFormed(expr)) badInput(expr.location, "malformed expression");
  for (std::size_t i = 0; i < expr.operands.size(); ++i) {
    verifyForm(expr.operands[i], mayHold(expr, i, expr.operands[i].kind), levelsLeft - 1);
  }
}

void verifyKeywords(const Expr& call) {
  std::set<std::string_view> seen;
  for (const Expr& argument : call.operands) {
    if (argument.kind != ExprKind::Keyword) {
      if (!seen.empty())
        badInput(argument.location, "this argument needs a keyword, as it follows one");
    } else if (!seen.insert(argument.text).second) {
      badInput(argument.location, "'{}' is given twice", argument.text);
    }
  }
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph) {}

  void run() {
    if (!isWord(graph_.name.text)) badInput(graph_.name.location, "the graph needs a name");
    for (const Name& size : sizeSymbolsOf(graph_)) define(size, Role::Size);
    for (const Input& input : graph_.inputs) define(input.name, Role::Input);
    for (const Input& input : graph_.inputs) verifyInput(input);
    for (const Expr& assumption : graph_.assumptions) verifySizes(assumption);
    verifyHints();
    for (const Statement& statement : graph_.statements) verifyStatement(statement);
    verifyOutputs();
  }

 private:
  enum class Role : std::uint8_t { Size, Input, Result };

  struct Definition {
    Role role;
    Location location;
  };

  bool hasRole(const std::string& name, Role role) const {
    const auto found = names_.find(name);
    return found != names_.end() && found->second.role == role;
  }

  void define(const Name& name, Role role) {
    if (!isName(name.text)) badInput(name.location, "'{}' cannot be a name", name.text);
    const auto [place, isNew] = names_.emplace(name.text, Definition{role, name.location});
    if (!isNew) {
      badInput(name.location, "'{}' is already defined, on line {}", name.text,
               place->second.location.line);
    }
  }

  std::vector<std::string_view> knownNames() const {
    std::vector<std::string_view> known = indices_;
    for (const auto& entry : names_) known.push_back(entry.first);
    return known;
  }

  [[noreturn]] void unknown(const std::string& name, Location where) const {
    for (const Statement& statement : graph_.statements) {
      if (std::ranges::count(statement.results, name, &Name::text) > 0) {
        badInput(where, "'{}' is used before it is defined", name);
      }
    }
    std::vector<std::string_view> known = knownNames();
    known.insert(known.end(), {"true", "false", "none", "inf", "nan"});
    badInput(where, "unknown name '{}'{}", name, didYouMean(name, known));
  }

  void verifySize(const std::string& name, Location where) const {
    if (hasRole(name, Role::Size)) return;
    std::vector<std::string_view> sizes;
    for (const auto& [known, definition] : names_) {
      if (definition.role == Role::Size) sizes.push_back(known);
    }
    badInput(where, "'{}' is not a size symbol: it stands alone in no input's sizes or strides{}",
             name, didYouMean(name, sizes));
  }

  void verifySizes(const Expr& expr) {
    verifyForm(expr, isValue(expr.kind));
    forEachExpr(expr, [&](const Expr& part) {
      if (part.kind == ExprKind::Name) verifySize(part.text, part.location);
    });
    verifyNames(expr);
  }

  void verifyInput(const Input& input) {
    for (const Expr& size : input.sizes) verifySizes(size);
    if (!input.strides) return;
    if (input.strides->size() != input.sizes.size()) {
      badInput(input.name.location, "'{}' has {} sizes, but {} strides", input.name.text,
               input.sizes.size(), input.strides->size());
    }
    for (const Expr& stride : *input.strides) verifySizes(stride);
  }

  void verifyHints() const {
    std::set<std::string_view> seen;
    for (const auto& [size, value] : graph_.hints) {
      verifySize(size.text, size.location);
      if (value < 0) badInput(size.location, "the hint for '{}' is negative", size.text);
      if (!seen.insert(size.text).second) badInput(size.location, "'{}' has two hints", size.text);
    }
  }

  void verifyStatement(const Statement& statement) {
    const std::size_t count = statement.results.size();
    if (count == 0 || (statement.ranges && count > 1)) {
      badInput(statement.value.location, "this statement cannot have {} results", count);
    }
    std::span<const Expr> ranges;
    if (statement.ranges) ranges = *statement.ranges;
    for (const Expr& range : ranges)
      verifyForm(range, range.kind == ExprKind::Range, kMaxDepth + 1);
    verifyForm(statement.value, isValue(statement.value.kind));
    verifyLoop(ranges, statement.value);
    for (const Name& result : statement.results) define(result, Role::Result);
  }

  /// An index may hide a tensor, but not a size or another index.
  void verifyLoop(std::span<const Expr> ranges, const Expr& body) {
    const std::size_t outer = indices_.size();
    for (const Expr& range : ranges) {
      verifyNames(range.operands[0]);
      if (isIndex(range.text) || hasRole(range.text, Role::Size)) {
        badInput(range.location, "'{}' is already {}", range.text,
                 isIndex(range.text) ? "an index" : "a size");
      }
      indices_.push_back(range.text);
    }
    verifyNames(body);
    indices_.resize(outer);
  }

  bool isIndex(std::string_view name) const { return std::ranges::count(indices_, name) > 0; }

  void verifyNames(const Expr& expr) {
    if (expr.kind == ExprKind::Reduction) {
      verifyLoop(std::span(expr.operands).first(expr.operands.size() - 1), expr.operands.back());
      return;
    }
    if (expr.kind == ExprKind::Name && !isIndex(expr.text) && !names_.contains(expr.text)) {
      unknown(expr.text, expr.location);
    }
    if (expr.kind == ExprKind::Call) verifyKeywords(expr);
    for (const Expr& operand : expr.operands) verifyNames(operand);
  }

  void verifyOutputs() const {
    if (graph_.outputs.empty()) badInput(graph_.name.location, "the graph has no results");
    std::set<std::string_view> seen;
    for (const auto& [name, where] : graph_.outputs) {
      if (!names_.contains(name)) {
        badInput(where, "no statement defines the result '{}'{}", name,
                 didYouMean(name, knownNames()));
      }
      if (!hasRole(name, Role::Result)) {
        badInput(where, "a result needs a name of its own, as in 'result = {}'", name);
      }
      if (!seen.insert(name).second) badInput(where, "the result '{}' is listed twice", name);
    }
  }

  const Graph& graph_;
  std::map<std::string, Definition> names_;
  std::vector<std::string_view> indices_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).run(); }

}  // namespace gpucg::graph
