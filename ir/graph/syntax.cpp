#include "ir/graph/syntax.h"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/core.h>

namespace gpucg::graph {
namespace {

constexpr auto kPrefixSymbols = std::to_array<Symbol>({
    {"not", Precedence::Not, "logical_not"},
    {"-", Precedence::Sign, "neg"},
    {"+", Precedence::Sign, "positive"},
    {"~", Precedence::Sign, "bitwise_not"},
});

constexpr auto kInfixSymbols = std::to_array<Symbol>({
    {"or", Precedence::Or, "logical_or"},
    {"and", Precedence::And, "logical_and"},
    {"==", Precedence::Comparison, "eq"},
    {"!=", Precedence::Comparison, "ne"},
    {"<", Precedence::Comparison, "lt"},
    {"<=", Precedence::Comparison, "le"},
    {">", Precedence::Comparison, "gt"},
    {">=", Precedence::Comparison, "ge"},
    {"|", Precedence::BitOr, "bitwise_or"},
    {"^", Precedence::BitXor, "bitwise_xor"},
    {"&", Precedence::BitAnd, "bitwise_and"},
    {"<<", Precedence::Shift, "bitwise_left_shift"},
    {">>", Precedence::Shift, "bitwise_right_shift"},
    {"+", Precedence::Sum, "add"},
    {"-", Precedence::Sum, "sub"},
    {"*", Precedence::Product, "mul"},
    {"/", Precedence::Product, "true_divide"},
    {"//", Precedence::Product, "floor_divide"},
    {"%", Precedence::Product, "remainder"},
    {"@", Precedence::Product, "matmul"},
    {"**", Precedence::Power, "pow"},
});

constexpr auto kReservedWords = std::to_array<std::string_view>(
    {"and", "assume", "false", "graph", "hint", "inf", "nan", "none", "not", "or", "true"});

std::optional<Symbol> find(std::span<const Symbol> symbols, std::string_view text) {
  const auto found = std::ranges::find(symbols, text, &Symbol::text);
  return found == symbols.end() ? std::nullopt : std::optional(*found);
}

char lowerCase(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

/// The insertions, deletions, replacements and swaps of neighbours between two words, in any case.
std::size_t editDistance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return lowerCase(a[i - 1]) == lowerCase(b[j - 1]);
  };
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::optional<Symbol> prefixSymbol(std::string_view text) { return find(kPrefixSymbols, text); }
std::optional<Symbol> infixSymbol(std::string_view text) { return find(kInfixSymbols, text); }

std::optional<Type> scalarTypeNamed(std::string_view name) {
  for (const Type type : {Type::Bool, Type::I64, Type::F64}) {
    if (name == scalarNameOf(type)) return type;
  }
  return std::nullopt;
}

std::string_view scalarNameOf(Type type) {
  if (type == Type::I64) return "int";
  if (type == Type::F64) return "float";
  return type == Type::Bool ? "bool" : "";
}

bool isWordCharacter(char c) {
  return (lowerCase(c) >= 'a' && lowerCase(c) <= 'z') || (c >= '0' && c <= '9') || c == '_';
}

bool isWord(std::string_view text) {
  return !text.empty() && text.front() > '9' && std::ranges::all_of(text, isWordCharacter);
}

bool isReserved(std::string_view word) {
  return typeNamed(word) || std::ranges::find(kReservedWords, word) != kReservedWords.end();
}

std::string didYouMean(std::string_view name, std::span<const std::string_view> candidates) {
  constexpr std::size_t kLongestCompared = 64;
  if (name.size() > kLongestCompared) return {};
  std::string_view best;
  std::size_t limit = name.size() / 3 + 1;
  for (const std::string_view candidate : candidates) {
    const std::size_t distance = editDistance(name, candidate.substr(0, 2 * kLongestCompared));
    if (distance < limit) {
      best = candidate;
      limit = distance;
    }
  }
  return best.empty() ? std::string() : fmt::format("; did you mean '{}'?", best);
}

}  // namespace gpucg::graph
