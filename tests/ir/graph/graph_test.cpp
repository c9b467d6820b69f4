#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include <gmock/gmock.h>

#include "ir/graph/parser.h"
#include "ir/graph/printer.h"
#include "ir/graph/verifier.h"

namespace gpucg::graph {
namespace {

using testing::HasSubstr;

/// Such as `2:5: unknown name 'z'`.
template <class Step>
std::string errorOf(const Step& step) {
  try {
    step();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::BadInput);
    return fmt::format("{}:{}: {}", error.location().line, error.location().column, error.what());
  }
  return "no error";
}

std::string parseError(const std::string& text) {
  return errorOf([&] { parse(text); });
}

std::string withBody(const std::string& body) {
  return "graph g(x: f32[N], gain: f32[N]) -> (y) {\n" + body + "\n}";
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

TEST(Graph, PrintsWhatItParsed) {
  const std::string text = R"(version 1
graph all(x: bf16[B, 2 * S, S] strides [P, 1, 2 * S], n: i64[]) -> (top, places) {
  hint B = 4, S = 512
  assume S % 8 == 0 and 1 <= B < 65
  y = pad(x[:, 1:, ::2], [1, -1], mode="constant", value=-inf)[..., none]
  values, places = max(to(y, f32), dim=-1, keepdim=true)
  top[b < B, s < S // 2] = max[k < 2, d < S](where(not k > 0, x[b, 2 * s + k, d], 1e-06))
}
)";
  EXPECT_EQ(toString(parse(text)), text);
}

TEST(Graph, PrintsSeveralGraphsWithTheirScalarsAndUpdates) {
  const std::string text = R"(version 1
graph check(n: int) -> () {
  assert_scalar(n > 0, "too few")
}

graph main(x: f32[n, P], n: int, k: int, s: float, on: bool) -> (update strides [1, n], x, x) {
  hint n = 3, k = -2, s = 0.5, on = true
  check(n)
  update = x * s
  count = item(sum(x > 0))
  assume count <= n
  cond(on, check, check, [count])
  update x = update + tensor([[1, 2]])
}
)";
  EXPECT_EQ(toString(parse(text)), text);
}

TEST(Graph, ExamplesSurviveTheRoundTrip) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(GPUCG_SOURCE_DIR "/examples")) {
    if (entry.path().extension() != ".ir") continue;
    std::stringstream text;
    text << std::ifstream(entry.path()).rdbuf();
    const Graph graph = parse(text.str());
    EXPECT_EQ(parse(toString(graph)), graph) << entry.path();
    ++count;
  }
  EXPECT_GE(count, 10);
}

TEST(Graph, OperatorsBindAsInPython) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a - b - c", "(a - b) - c"},
      {"a + b * c // d", "a + ((b * c) // d)"},
      {"-a ** -b ** c", "-(a ** (-(b ** c)))"},
      {"-2 ** 2", "-(2 ** 2)"},
      {"a | b ^ c & d << e + f", "a | (b ^ (c & (d << (e + f))))"},
      {"not a < b | c and d or e", "((not (a < (b | c))) and d) or e"},
      {"~a[0] @ b", "(~(a[0])) @ b"},
  };
  for (const auto& [bare, grouped] : cases) {
    EXPECT_EQ(parseExpression(bare), parseExpression(grouped)) << bare;
  }
  EXPECT_NE(parseExpression("a < b < c"), parseExpression("(a < b) < c"));
  EXPECT_NE(parseExpression("1"), parseExpression("1.0"));
}

std::string randomExpression(std::mt19937& random, int depth) {
  const auto pick = [&](std::initializer_list<const char*> choices) {
    return std::string(choices.begin()[random() % choices.size()]);
  };
  if (depth == 0) {
    return pick({"a", "0", "-3", "-9223372036854775808", "0.1", "-0.0", "1e300", "5e-324", "inf",
                 "-nan", "true", "none", "f16", "'\"'"});
  }
  std::string text;
  for (const char c : pick({"$ + $", "$ - $", "$ * $", "$ % $", "$ ** $", "$ << $", "$ | $", "-$",
                            "~$", "not $", "$ and $", "$ or $", "$ < $", "$ == $ >= $", "[$, $]",
                            "f($, k=$)", "$[$]", "$[$:, ..., ::$]", "sum[i < $]($)"})) {
    text += c == '$' ? "(" + randomExpression(random, random() % depth) + ")" : std::string(1, c);
  }
  return text;
}

TEST(Graph, RandomExpressionsSurviveTheRoundTrip) {
  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    const Expr expr = parseExpression(randomExpression(random, 5));
    ASSERT_EQ(parseExpression(toString(expr)), expr) << toString(expr);
  }
}

TEST(Graph, IgnoresLayout) {
  EXPECT_EQ(parse("\xEF\xBB\xBF# é\r\nversion 1\r\n\r\ngraph g(\r\n\tx: f32[N],\r\n)\r\n-> (y)\r\n"
                  "{\r\n y = f(x,  # why\r\n 1,)\r\n}"),
            parse("graph g(x: f32[N]) -> (y) { y = f(x, 1) }"));
}

TEST(Graph, ErrorsHaveAPlaceAndACause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "1:1: expected 'graph', but found the end of the file"},
      {"version 2\n", "1:9: this file has version 2, but only version 1 is known"},
      {"graph g(x: float[N]) -> (y) {}", "1:12: expected a type"},
      {"graph g(x: f32[2 * N]) -> (y) {}", "1:20: 'N' is not a size symbol"},
      {"graph g(x: f32[N] strides [1, 1]) -> (y) {}", "1:9: 'x' has 1 sizes, but 2 strides"},
      {"graph g(x: f32[x]) -> (y) {}", "1:9: 'x' is already defined"},
      {"graph g(s: float, x: f32[s]) -> () {}", "1:26: 's' is no int, so it cannot be a size"},
      {"graph g(n: int, n: int) -> () {}", "1:17: 'n' is already defined"},
      {"graph g(n: int) -> () { update n = 1 }", "1:32: only an input tensor can be updated"},
      {"graph g(n: int) -> () { hint n = 0.5 }", "1:30: the hint for 'n' must be a whole number"},
      {"graph g(x: f32[]) -> (x strides [P]) {}", "1:34: unknown name 'P'"},
      {"graph f() -> () {}\ngraph f() -> () {}",
       "2:7: the graph 'f' is already defined, on line 1"},
      {"graph f() -> () { map(g) }\ngraph g() -> () {}", "1:23: unknown name 'g'"},
      {"graph f(x: f32[]) -> () { update x = 1 }\ngraph g() -> () {}", "1:34: only the last graph"},
      {"# a note\rgraph g() -> () {}\r", "1:9: a line ends in a lone carriage return"},
      {withBody("update x = 1\nupdate x = 2"), "3:8: 'x' is updated twice"},
      {"graph g(x: f32[]) -> (y) {\ny = x", "2:6: expected a statement or '}'"},
      {withBody("y = x") + " x", "3:3: expected the end of the file"},
      {withBody("z = x"), "1:38: no statement defines the result 'y'"},
      {withBody("y = x * gian"), "2:9: unknown name 'gian'; did you mean 'gain'?"},
      {withBody("y = f(x, k=True)"), "2:12: unknown name 'True'; did you mean 'true'?"},
      {withBody("y = z\nz = x"), "2:5: 'z' is used before it is defined"},
      {withBody("y = x\ny = x"), "3:1: 'y' is already defined, on line 2"},
      {withBody("y = x +\nx"), "2:8: expected a value, but found the end of the line"},
      {withBody("y = x x"), "2:7: expected the end of the statement"},
      {withBody("y = f(x"), "2:6: this '(' is never closed"},
      {withBody("y = f(x]"), "2:8: this ']' does not match the '(' at 2:6"},
      {withBody("y = x)"), "2:6: this ')' closes nothing"},
      {withBody("y = f(x, (1, 2))"), "2:10: a list is written in square brackets"},
      {withBody("y = x.sum()"), "2:6: unexpected '.'"},
      {withBody("y = x \xC3\x97 2"), "2:7: unexpected byte 0xc3"},
      {withBody("y = 2x"), "2:5: '2x' is not a number"},
      {withBody("y = 9223372036854775808"), "2:5: 9223372036854775808 is outside the range"},
      {withBody("y = f(\"a)"), "2:7: this string does not end"},
      {withBody("y = f(k=1, 2)"), "2:12: this argument needs a keyword"},
      {withBody("y = f(k=1, k=2)"), "2:12: 'k' is given twice"},
      {withBody("inf = x"), "2:1: 'inf' is a reserved word"},
      {withBody("y[i] = x[i]"), "2:4: expected '<' and the extent of i"},
      {withBody("y[N < 3] = 1"), "2:3: 'N' is already a size"},
      {withBody("y[i < N] = sum[i < N](x[i])"), "2:16: 'i' is already an index"},
      {withBody("y[i < N] = sum[k < N](x[k]) + k"), "2:31: unknown name 'k'"},
      {withBody("hint M = 3"), "2:6: 'M' is not a size symbol"},
      {withBody("hint N = -3"), "2:6: the hint for 'N' is negative"},
      {withBody("hint N = N"), "2:10: a hint is a plain number"},
      {withBody("hint N = 3, N = 4"), "2:13: 'N' has two hints"},
      {withBody("assume y > 0\ny = x"), "2:8: 'y' is used before it is defined"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(parseError(text), testing::StartsWith(message)) << text;
  }
}

TEST(Graph, LimitsNesting) {
  const std::vector<std::pair<std::string, std::string>> wrappers = {
      {"(", ")"}, {"f(", ")"}, {"[", "]"}, {"-", ""}, {"x ** ", ""}, {"", " + x"}, {"", "[0]"}};
  for (const auto& [before, after] : wrappers) {
    const auto nested = [&, open = before, close = after](int depth) {
      return withBody("y = " + repeated(open, depth) + "x" + repeated(close, depth));
    };
    const Graph deepest = parse(nested(kMaxDepth - 1));
    EXPECT_EQ(parse(toString(deepest)), deepest);
    EXPECT_THAT(parseError(nested(50'000)), HasSubstr("nested more than 200 deep")) << before;
  }
}

TEST(Graph, LimitsWhatCallsComeTo) {
  const auto chain = [](int length, int calls) {
    std::string text = "graph g0() -> () {}\n";
    for (int i = 0; i < length; ++i) {
      text += fmt::format("graph g{}() -> () {{\n{}}}\n", i + 1,
                          repeated(fmt::format("g{}()\n", i), calls));
    }
    return text;
  };
  EXPECT_EQ(parseError(chain(kMaxDepth, 1)), "no error");
  EXPECT_THAT(parseError(chain(kMaxDepth + 1, 1)), HasSubstr("nested more than 200 deep"));
  EXPECT_THAT(parseError(chain(30, 2)), HasSubstr("more than 1000000 statements"));
}

TEST(Graph, VerifiesTreesThatWereBuiltInCode) {
  const Expr x{.kind = ExprKind::Name, .text = "x"};
  for (const Expr& value : std::vector<Expr>{
           {.kind = ExprKind::Binary, .text = "+", .operands = {x}},
           {.kind = ExprKind::Binary, .text = "?", .operands = {x, x}},
           {.kind = ExprKind::Chain, .operands = {x, x}},
           {.kind = ExprKind::Reduction, .text = "sum", .operands = {x, x}},
           {.kind = ExprKind::Keyword, .text = "k", .operands = {x}},
       }) {
    Graph graph = parse(withBody("y = x"));
    graph.statements[0].value = value;
    EXPECT_THAT(errorOf([&] { verify(graph); }), HasSubstr("malformed"));
  }
}

}  // namespace
}  // namespace gpucg::graph
