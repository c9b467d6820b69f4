// The polynomial form: atoms, their order, sums and products.

#include "ir/index/index.h"

#include <algorithm>
#include <iterator>

#include "ir/error.h"
#include "ir/hash.h"
#include "ir/index/arithmetic.h"

namespace gpucg {
namespace {

/// A product of sums can have exponentially many terms.
constexpr std::size_t kMaxTerms = 4096;
/// Each use of a size repeats its expression, so these can double with every statement.
constexpr std::size_t kMaxOperations = 4096;

/// Higher degrees come first. Multiplying both sides keeps this order, so `divide` ends.
std::strong_ordering orderMonomials(const std::vector<Atom>& a, const std::vector<Atom>& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  return a <=> b;
}

Term times(const Term& a, const Term& b) {
  Term result{.coefficient = checkedMul(a.coefficient, b.coefficient)};
  std::ranges::merge(a.factors, b.factors, std::back_inserter(result.factors));
  return result;
}

/// The terms, with the offset as one that has no factors.
std::vector<Term> allTerms(const Index& index) {
  std::vector<Term> terms(index.terms().begin(), index.terms().end());
  if (index.offset() != 0) terms.push_back({.coefficient = index.offset()});
  return terms;
}

/// `a + sign * b`.
Index sum(const Index& a, const Index& b, std::int64_t sign) {
  const std::int64_t offset = checkedAdd(a.offset(), checkedMul(sign, b.offset()));
  if (b.terms().empty()) return a.withOffset(offset);
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  terms.assign(a.terms().begin(), a.terms().end());
  for (const Term& term : b.terms()) terms.push_back({sign * term.coefficient, term.factors});
  return {std::move(terms), offset};
}

std::optional<Term> quotientOf(const Term& a, const Term& divisor) {
  if (!std::ranges::includes(a.factors, divisor.factors)) return std::nullopt;
  if (divisor.coefficient != -1 && a.coefficient % divisor.coefficient != 0) return std::nullopt;
  Term quotient{.coefficient = divisor.coefficient == -1 ? checkedMul(a.coefficient, -1)
                                                         : a.coefficient / divisor.coefficient};
  std::ranges::set_difference(a.factors, divisor.factors, std::back_inserter(quotient.factors));
  return quotient;
}

}  // namespace

struct Atom::Data {
  AtomKind kind;
  std::string name = {};
  int node = 0;
  Index left = {};
  Index right = {};
  bool uniform = false;
  bool isSigned = false;
  std::size_t hash = 0;
  std::size_t operations = 0;
  int depth = 0;
};

Atom::Atom(AtomKind kind, std::string name, bool isSigned) {
  const std::size_t hash = mixHash(static_cast<std::size_t>(kind), std::hash<std::string>{}(name));
  data_ = std::make_shared<const Data>(Data{.kind = kind,
                                            .name = std::move(name),
                                            .uniform = kind == AtomKind::Size,
                                            .isSigned = isSigned,
                                            .hash = hash});
}

Atom::Atom(int node)
    : data_(std::make_shared<const Data>(
          Data{.kind = AtomKind::Loaded, .node = node, .hash = mixHash(1, node)})) {}

Atom::Atom(AtomKind kind, Index left, Index right) {
  const bool uniform = left.isUniform() && right.isUniform();
  const std::size_t operations = 1 + left.operations() + right.operations();
  int depth = 1;
  for (const Index* operand : {&left, &right}) {
    for (const Term& term : operand->terms()) {
      for (const Atom& factor : term.factors) depth = std::max(depth, factor.depth() + 1);
    }
  }
  if (operations > kMaxOperations)
    unsupported({}, "an index expression has more than {} divisions and extrema", kMaxOperations);
  const std::size_t hash =
      mixHash(mixHash(static_cast<std::size_t>(kind), left.hash()), right.hash());
  data_ = std::make_shared<const Data>(Data{.kind = kind,
                                            .left = std::move(left),
                                            .right = std::move(right),
                                            .uniform = uniform,
                                            .hash = hash,
                                            .operations = operations,
                                            .depth = depth});
}

AtomKind Atom::kind() const { return data_->kind; }
const std::string& Atom::name() const { return data_->name; }
int Atom::node() const { return data_->node; }
const Index& Atom::left() const { return data_->left; }
const Index& Atom::right() const { return data_->right; }
bool Atom::isUniform() const { return data_->uniform; }
bool Atom::isSigned() const { return data_->isSigned; }
int Atom::depth() const { return data_->depth; }
std::size_t Atom::operations() const { return data_->operations; }
std::size_t Atom::hash() const { return data_->hash; }

bool Atom::operator==(const Atom& other) const {
  return hash() == other.hash() && std::is_eq(*this <=> other);
}

std::strong_ordering Atom::operator<=>(const Atom& other) const {
  if (data_ == other.data_) return std::strong_ordering::equal;
  if (kind() != other.kind()) return kind() <=> other.kind();
  if (kind() == AtomKind::Loaded) return node() <=> other.node();
  if (isLeaf()) return name() <=> other.name();
  const std::strong_ordering byLeft = left().order(other.left());
  return std::is_eq(byLeft) ? right().order(other.right()) : byLeft;
}

struct Index::Data {
  std::vector<Term> terms;
  bool uniform = true;
  std::size_t hash = 0;
};

Index::Index(const Atom& atom) : Index(Term{.factors = {atom}}) {}

Index::Index(const Term& term) : Index(std::vector{term}, 0) {}

Index::Index(std::vector<Term> terms, std::int64_t offset) : offset_(offset) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) {
    return std::is_lt(orderMonomials(a.factors, b.factors));
  });
  Data data;
  data.terms.reserve(terms.size());
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset_ = checkedAdd(offset_, term.coefficient);
    } else if (!data.terms.empty() && data.terms.back().factors == term.factors) {
      data.terms.back().coefficient = checkedAdd(data.terms.back().coefficient, term.coefficient);
    } else {
      data.terms.push_back(std::move(term));
    }
  }
  std::erase_if(data.terms, [](const Term& term) { return term.coefficient == 0; });
  for (const Term& term : data.terms) {
    // Every coefficient has a negative, which the other algorithms rely on.
    checkedMul(term.coefficient, -1);
    data.hash = mixHash(data.hash, static_cast<std::size_t>(term.coefficient));
    for (const Atom& factor : term.factors) {
      data.hash = mixHash(data.hash, factor.hash());
      data.uniform = data.uniform && factor.isUniform();
    }
  }
  if (!data.terms.empty()) data_ = std::make_shared<const Data>(std::move(data));
}

std::span<const Term> Index::terms() const {
  return data_ ? std::span<const Term>(data_->terms) : std::span<const Term>();
}

Index Index::withOffset(std::int64_t offset) const {
  Index moved = *this;
  moved.offset_ = offset;
  return moved;
}

std::optional<std::int64_t> Index::asConstant() const {
  return data_ ? std::nullopt : std::optional(offset_);
}

std::optional<Atom> Index::asAtom() const {
  if (offset_ != 0 || terms().size() != 1) return std::nullopt;
  const Term& term = terms().front();
  if (term.coefficient != 1 || term.factors.size() != 1) return std::nullopt;
  return term.factors.front();
}

bool Index::isUniform() const { return !data_ || data_->uniform; }

std::size_t Index::operations() const {
  std::size_t count = 0;
  for (const Term& term : terms()) {
    for (const Atom& factor : term.factors) count += factor.operations();
  }
  return count;
}

std::size_t Index::hash() const {
  return mixHash(data_ ? data_->hash : 0, static_cast<std::size_t>(offset_));
}

bool Index::operator==(const Index& other) const {
  if (offset_ != other.offset_) return false;
  return data_ == other.data_ ||
         (hash() == other.hash() && std::ranges::equal(terms(), other.terms()));
}

std::strong_ordering Index::order(const Index& other) const {
  if (terms().size() != other.terms().size()) return terms().size() <=> other.terms().size();
  for (std::size_t i = 0; data_ != other.data_ && i < terms().size(); ++i) {
    const Term& a = terms()[i];
    const Term& b = other.terms()[i];
    if (const auto byFactors = orderMonomials(a.factors, b.factors); std::is_neq(byFactors)) {
      return byFactors;
    }
    if (a.coefficient != b.coefficient) return a.coefficient <=> b.coefficient;
  }
  return offset_ <=> other.offset_;
}

Index operator+(const Index& a, const Index& b) { return a == 0 ? b : sum(a, b, 1); }

Index operator-(const Index& a, const Index& b) { return sum(a, b, -1); }

Index operator-(const Index& a) { return a * -1; }

Index operator*(const Index& a, const Index& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.terms().size() * b.terms().size() > kMaxTerms) {
    unsupported({}, "an index expression has more than {} terms", kMaxTerms);
  }
  std::vector<Term> terms;
  terms.reserve((a.terms().size() + 1) * (b.terms().size() + 1));
  const std::vector<Term> right = allTerms(b);
  for (const Term& x : allTerms(a)) {
    for (const Term& y : right) terms.push_back(times(x, y));
  }
  return {std::move(terms), 0};
}

Index product(std::span<const Index> factors) {
  Index result = 1;
  for (const Index& factor : factors) result = result * factor;
  return result;
}

Division divide(const Index& a, const Index& divisor) {
  if (divisor == 0) return {.quotient = 0, .remainder = a};
  const Term leading = allTerms(divisor).front();
  Division division{.quotient = 0, .remainder = a};
  while (true) {
    std::vector<Term> quotients;
    for (const Term& term : allTerms(division.remainder)) {
      if (auto quotient = quotientOf(term, leading)) quotients.push_back(std::move(*quotient));
    }
    if (quotients.empty()) return division;
    const Index step(std::move(quotients), 0);
    division = {.quotient = division.quotient + step,
                .remainder = division.remainder - step * divisor};
  }
}

std::optional<Index> exactQuotient(const Index& a, const Index& divisor) {
  const Division division = divide(a, divisor);
  if (divisor == 0 || division.remainder != 0) return std::nullopt;
  return division.quotient;
}

}  // namespace gpucg
