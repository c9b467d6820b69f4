#include <algorithm>

#include <fmt/core.h>

#include "ir/index/index.h"

namespace gpucg {
namespace {

bool isDivision(const Atom& atom) {
  return atom.kind() == AtomKind::FloorDiv || atom.kind() == AtomKind::Mod;
}

std::string operandText(const Index& index) {
  const auto atom = index.asAtom();
  const bool bare = atom ? !isDivision(*atom) : index.asConstant().value_or(-1) >= 0;
  return bare ? toString(index) : "(" + toString(index) + ")";
}

std::string atomText(const Atom& atom) {
  if (atom.kind() == AtomKind::Loaded) return fmt::format("%{}", atom.node());
  if (atom.isLeaf()) return atom.name();
  if (isDivision(atom)) {
    return fmt::format("{} {} {}", operandText(atom.left()),
                       atom.kind() == AtomKind::Mod ? "%" : "//", operandText(atom.right()));
  }
  return fmt::format("{}({}, {})", atom.kind() == AtomKind::Min ? "min" : "max",
                     toString(atom.left()), toString(atom.right()));
}

/// Without its sign. `negated` says that a unary minus will stand before it.
std::string termText(const Term& term, bool negated) {
  const std::int64_t scale = std::abs(term.coefficient);
  const bool alone = scale == 1 && term.factors.size() == 1 && !negated;
  std::vector<Atom> factors = term.factors;
  std::ranges::stable_partition(factors, [](const Atom& atom) { return !atom.isUniform(); });
  std::string text = scale == 1 ? "" : std::to_string(scale);
  for (const Atom& factor : factors) {
    if (!text.empty()) text += "*";
    text += isDivision(factor) && !alone ? "(" + atomText(factor) + ")" : atomText(factor);
  }
  return text;
}

/// The terms and offset that have the sign, made positive.
Index side(const Index& index, std::int64_t sign) {
  std::vector<Term> terms;
  for (const Term& term : index.terms()) {
    if ((term.coefficient > 0) == (sign > 0)) terms.push_back(term);
  }
  return sign * Index(std::move(terms), (index.offset() > 0) == (sign > 0) ? index.offset() : 0);
}

}  // namespace

std::string toString(const Index& index) {
  std::vector<Term> terms(index.terms().begin(), index.terms().end());
  std::ranges::stable_partition(terms, [](const Term& term) { return term.coefficient > 0; });
  std::string text;
  for (const Term& term : terms) {
    const bool negative = term.coefficient < 0;
    if (text.empty()) {
      text = (negative ? "-" : "") + termText(term, negative);
    } else {
      text += (negative ? " - " : " + ") + termText(term, false);
    }
  }
  std::string offset = std::to_string(index.offset());
  if (text.empty()) return offset;
  if (index.offset() == 0) return text;
  return text + (index.offset() < 0 ? " - " + offset.substr(1) : " + " + offset);
}

std::string toString(const Condition& condition) {
  const Index high = side(condition.value, 1);
  const Index low = side(condition.value, -1);
  if (condition.relation != Relation::NonNegative) {
    return fmt::format("{} {} {}", toString(high),
                       condition.relation == Relation::Zero ? "==" : "!=", toString(low));
  }
  if (low.asConstant()) return fmt::format("{} >= {}", toString(high), toString(low));
  if (low.offset() == 1) return fmt::format("{} < {}", toString(low - 1), toString(high));
  return fmt::format("{} <= {}", toString(low), toString(high));
}

}  // namespace gpucg
