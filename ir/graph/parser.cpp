#include "ir/graph/parser.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "ir/graph/lexer.h"
#include "ir/graph/syntax.h"
#include "ir/graph/verifier.h"

namespace gpucg::graph {
namespace {

int depthOf(const Expr& expr) {
  int deepest = 0;
  for (const Expr& operand : expr.operands) deepest = std::max(deepest, depthOf(operand));
  return deepest + 1;
}

[[noreturn]] void tooDeep(Location where) {
  badInput(where, "this expression is nested more than {} deep; split it into statements",
           kMaxDepth);
}

template <class... Operands>
Expr make(ExprKind kind, std::string_view text, Location where, Operands... operands) {
  Expr expr{.kind = kind, .text = std::string(text), .location = where};
  (expr.operands.push_back(std::move(operands)), ...);
  return expr;
}

template <class Value>
Value convert(std::string_view text, Location where, std::string_view type) {
  Value value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size()) badInput(where, "'{}' is not a number", text);
  if (error != std::errc()) badInput(where, "{} is outside the range of {}", text, type);
  return value;
}

Number numberOf(std::string_view text, Location where) {
  if (text == "true" || text == "false") {
    return Number::ofInteger(Type::Bool, text == "true" ? 1 : 0);
  }
  if (text.find_first_not_of("-0123456789") == std::string_view::npos) {
    return Number::ofInteger(Type::I64, convert<std::int64_t>(text, where, "i64"));
  }
  return Number::ofReal(Type::F64, convert<double>(text, where, "f64"));
}

Expr literal(std::string_view text, Location where) {
  return {.kind = ExprKind::Number, .number = numberOf(text, where), .location = where};
}

bool isMagnitude(const Token& token) {
  return token.kind == TokenKind::Number || token.text == "inf" || token.text == "nan";
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  Graph file() {
    skipBlankLines();
    if (accept("version")) version();
    std::vector<Graph> graphs;
    for (graphs.push_back(graph()); at("graph");) graphs.push_back(graph());
    expectEnd();
    Graph program = std::move(graphs.back());
    graphs.pop_back();
    program.callees = std::move(graphs);
    return program;
  }

  Expr loneExpression() {
    Expr expr = expression();
    expectEnd();
    return expr;
  }

 private:
  const Token& tokenAt(std::size_t place) const {
    return tokens_[std::min(place, tokens_.size() - 1)];
  }
  const Token& peek(std::size_t ahead = 0) const { return tokenAt(next_ + ahead); }
  const Token& take() { return tokenAt(next_++); }
  bool at(std::string_view text) const { return peek().text == text; }

  bool accept(std::string_view text) {
    if (!at(text)) return false;
    ++next_;
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    badInput(peek().location, "expected {}, but found {}", what, describe(peek()));
  }

  void expect(std::string_view text) {
    if (!accept(text)) expected(fmt::format("'{}'", text));
  }

  void skipBlankLines() {
    while (peek().kind == TokenKind::EndOfLine) ++next_;
  }

  void continueWith(std::string_view text) {
    skipBlankLines();
    expect(text);
  }

  void expectEnd() {
    skipBlankLines();
    if (peek().kind != TokenKind::EndOfFile) expected("the end of the file");
  }

  /// Items between brackets, with commas between them and perhaps after the last.
  template <class Item>
  void sequence(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!at(close) && !accept(",")) expected(fmt::format("',' or '{}'", close));
    }
  }

  void version() {
    const Location where = peek().location;
    const std::int64_t version = wholeNumber();
    if (version != kVersion) {
      badInput(where, "this file has version {}, but only version {} is known", version, kVersion);
    }
    skipBlankLines();
  }

  std::int64_t wholeNumber() {
    if (peek().kind != TokenKind::Number) expected("a whole number");
    const Number number = numberOf(peek().text, peek().location);
    if (number.type() != Type::I64) expected("a whole number");
    ++next_;
    return number.integer();
  }

  Name name() {
    if (peek().kind != TokenKind::Word) expected("a name");
    const Token& token = take();
    if (isReserved(token.text)) badInput(token.location, "'{}' is a reserved word", token.text);
    return {.text = std::string(token.text), .location = token.location};
  }

  Graph graph() {
    Graph graph;
    expect("graph");
    graph.name = {.text = std::string(peek().text), .location = peek().location};
    if (peek().kind != TokenKind::Word) expected("the graph's name");
    ++next_;
    sequence("(", ")", [&] { graph.inputs.push_back(input()); });
    continueWith("->");
    skipBlankLines();
    sequence("(", ")", [&] { graph.outputs.push_back({.name = name(), .strides = strides()}); });
    continueWith("{");
    for (skipBlankLines(); !accept("}"); skipBlankLines()) line(graph);
    skipBlankLines();
    return graph;
  }

  std::optional<std::vector<Expr>> strides() {
    return accept("strides") ? std::optional(list()) : std::nullopt;
  }

  Input input() {
    Input input{.name = name()};
    expect(":");
    if (const auto type = scalarTypeNamed(peek().text); type && peek(1).text != "[") {
      ++next_;
      input.type = *type;
      input.isScalar = true;
      return input;
    }
    const std::optional<Type> type = typeNamed(peek().text);
    if (!type)
      expected("a type (bool u8 i8 i16 i32 i64 f16 bf16 f32 f64), or a number: bool, int or float");
    ++next_;
    input.type = *type;
    input.sizes = list();
    input.strides = strides();
    return input;
  }

  void line(Graph& graph) {
    if (peek().kind != TokenKind::Word) expected("a statement or '}'");
    if (accept("assume")) {
      graph.statements.push_back(assumption());
      while (accept(",")) graph.statements.push_back(assumption());
    } else if (accept("hint")) {
      graph.hints.push_back(hint());
      while (accept(",")) graph.hints.push_back(hint());
    } else {
      graph.statements.push_back(statement());
    }
    if (peek().kind != TokenKind::EndOfLine && peek().kind != TokenKind::EndOfFile && !at("}")) {
      expected("the end of the statement");
    }
  }

  Statement assumption() { return {.kind = StatementKind::Assume, .value = expression()}; }

  Hint hint() {
    Name symbol = name();
    expect("=");
    const Expr value = expression();
    if (value.kind != ExprKind::Number) badInput(value.location, "a hint is a plain number");
    return {.symbol = std::move(symbol), .value = value.number};
  }

  Statement statement() {
    if (peek(1).text == "(") return {.value = primary()};
    Statement statement;
    if (peek(1).kind == TokenKind::Word && accept("update")) statement.kind = StatementKind::Update;
    statement.names.push_back(name());
    if (statement.kind == StatementKind::Define) {
      if (at("[")) statement.ranges = ranges();
      while (!statement.ranges && accept(",")) statement.names.push_back(name());
    }
    expect("=");
    statement.value = expression();
    return statement;
  }

  std::vector<Expr> list() {
    std::vector<Expr> items;
    sequence("[", "]", [&] { items.push_back(expression()); });
    return items;
  }

  std::vector<Expr> ranges() {
    std::vector<Expr> ranges;
    sequence("[", "]", [&] {
      const Name index = name();
      if (!accept("<")) expected(fmt::format("'<' and the extent of {}", index.text));
      ranges.push_back(
          make(ExprKind::Range, index.text, index.location, expression(Precedence::BitOr)));
    });
    return ranges;
  }

  /// An expression whose operators are all at least as tight as `loosest`.
  Expr expression(Precedence loosest = Precedence::Or) {
    // A level of the tree costs two calls if it is in parentheses.
    if (++calls_ > 2 * kMaxDepth) tooDeep(peek().location);
    Expr left = prefixed(loosest);
    for (;;) {
      if (depthOf(left) > kMaxDepth) tooDeep(left.location);
      const std::optional<Symbol> symbol = infixSymbol(peek().text);
      if (!symbol || symbol->precedence < loosest) break;
      left = symbol->precedence == Precedence::Comparison ? chain(std::move(left))
                                                          : binary(std::move(left), *symbol);
    }
    --calls_;
    return left;
  }

  Expr binary(Expr left, const Symbol& symbol) {
    const Location where = take().location;
    const bool isPower = symbol.precedence == Precedence::Power;
    Expr right = expression(isPower ? Precedence::Sign : tighterThan(symbol.precedence));
    return make(ExprKind::Binary, symbol.text, where, std::move(left), std::move(right));
  }

  Expr chain(Expr first) {
    Expr chain = make(ExprKind::Chain, "", peek().location, std::move(first));
    for (auto symbol = infixSymbol(peek().text);
         symbol && symbol->precedence == Precedence::Comparison;
         symbol = infixSymbol(peek().text)) {
      const Location where = take().location;
      chain.operands.push_back(
          make(ExprKind::Link, symbol->text, where, expression(Precedence::BitOr)));
    }
    return chain;
  }

  Expr prefixed(Precedence loosest) {
    const std::optional<Symbol> symbol = prefixSymbol(peek().text);
    if (!symbol || symbol->precedence < loosest) return subscripted();
    const Location where = take().location;
    // The sign joins the literal, or the least integer could not be written.
    const bool bindsTighter = peek(1).text == "**" || peek(1).text == "[";
    if (symbol->text == "-" && isMagnitude(peek()) && !bindsTighter) {
      return literal(fmt::format("-{}", take().text), where);
    }
    return make(ExprKind::Unary, symbol->text, where, expression(symbol->precedence));
  }

  Expr subscripted() {
    Expr expr = primary();
    while (at("[")) {
      if (depthOf(expr) > kMaxDepth) tooDeep(expr.location);
      const Location where = expr.location;
      expr = make(ExprKind::Subscript, "", where, std::move(expr));
      sequence("[", "]", [&] { expr.operands.push_back(subscript()); });
    }
    return expr;
  }

  Expr subscript() {
    const Location where = peek().location;
    if (accept("...")) return make(ExprKind::Ellipsis, "", where);
    const auto part = [&] {
      return at(":") || at(",") || at("]") ? make(ExprKind::None, "", where) : expression();
    };
    Expr start = at(":") ? part() : expression();
    if (!accept(":")) return start;
    Expr stop = part();
    Expr step = accept(":") ? part() : make(ExprKind::None, "", where);
    return make(ExprKind::Slice, "", where, std::move(start), std::move(stop), std::move(step));
  }

  Expr primary() {
    const Token& token = peek();
    const Location where = token.location;
    if (isMagnitude(token) || at("true") || at("false")) return literal(take().text, where);
    if (token.kind == TokenKind::String) {
      return make(ExprKind::String, take().text.substr(1, token.text.size() - 2), where);
    }
    if (accept("none")) return make(ExprKind::None, "", where);
    if (at("[")) return {.kind = ExprKind::List, .operands = list(), .location = where};
    if (accept("(")) {
      Expr inner = expression();
      if (at(",")) badInput(where, "a list is written in square brackets");
      expect(")");
      return inner;
    }
    const bool isType = typeNamed(token.text).has_value();
    if (token.kind != TokenKind::Word || (isReserved(token.text) && !isType)) expected("a value");
    ++next_;
    if (at("(")) return call(token);
    if (at("[") && tokenAt(peek().closer + 1).text == "(") return reduction(token);
    return make(isType ? ExprKind::Type : ExprKind::Name, token.text, where);
  }

  Expr call(const Token& function) {
    Expr call = make(ExprKind::Call, function.text, function.location);
    sequence("(", ")", [&] {
      if (peek().kind != TokenKind::Word || peek(1).text != "=") {
        call.operands.push_back(expression());
        return;
      }
      const Token& keyword = take();
      expect("=");
      call.operands.push_back(
          make(ExprKind::Keyword, keyword.text, keyword.location, expression()));
    });
    return call;
  }

  Expr reduction(const Token& reducer) {
    Expr reduction = make(ExprKind::Reduction, reducer.text, reducer.location);
    reduction.operands = ranges();
    expect("(");
    reduction.operands.push_back(expression());
    expect(")");
    return reduction;
  }

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int calls_ = 0;
};

}  // namespace

Graph parse(std::string_view text) {
  Graph graph = Parser(text).file();
  verify(graph);
  return graph;
}

Expr parseExpression(std::string_view text) { return Parser(text).loneExpression(); }

}  // namespace gpucg::graph
