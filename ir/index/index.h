#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gpucg {

class Index;

enum class AtomKind : std::uint8_t {
  Size,      ///< A symbol that the host knows, fixed during a call.
  Variable,  ///< A loop index, or a thread's coordinate.
  Loaded,    ///< The `i64` value of a node of the enclosing loop nest.
  FloorDiv,
  Mod,
  Min,
  Max,
};

/// A factor of an index expression: anything that is not a constant, a sum or a product.
class Atom {
 public:
  Atom(AtomKind kind, std::string name, bool isSigned = false);
  explicit Atom(int node);
  Atom(AtomKind kind, Index left, Index right);

  AtomKind kind() const;
  bool isLeaf() const { return kind() <= AtomKind::Loaded; }
  const std::string& name() const;  ///< Of a size or variable.
  int node() const;                 ///< Of a loaded value.
  const Index& left() const;
  const Index& right() const;

  bool isUniform() const;
  /// Whether it is a size symbol that may be negative.
  bool isSigned() const;
  /// How deeply divisions and extrema nest in it: 0 for a leaf.
  int depth() const;
  /// The divisions and extrema in it, written out.
  std::size_t operations() const;
  std::size_t hash() const;

  bool operator==(const Atom& other) const;
  std::strong_ordering operator<=>(const Atom& other) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

struct Term {
  std::int64_t coefficient = 1;
  std::vector<Atom> factors;  ///< Sorted, never empty; a square repeats its atom.

  bool operator==(const Term&) const = default;
};

/// An immutable integer expression, always held as a sorted sum of products, so that equal
/// polynomials compare equal. Copies share their terms and are safe to use from any thread.
///
/// Arithmetic that overflows 64 bits is bad input. Construction applies only identities; what
/// depends on ranges or divisibility is in `simplify`.
class Index {
 public:
  Index(std::int64_t constant = 0) : offset_(constant) {}  // NOLINT(*-explicit-*)
  explicit Index(const Atom& atom);
  explicit Index(const Term& term);
  Index(std::vector<Term> terms, std::int64_t offset);

  static Index size(std::string name) { return Index(Atom(AtomKind::Size, std::move(name))); }
  /// A symbol of either sign, such as a scalar input. A name has one kind wherever it is used.
  static Index signedSize(std::string name) {
    return Index(Atom(AtomKind::Size, std::move(name), true));
  }
  static Index variable(std::string name) {
    return Index(Atom(AtomKind::Variable, std::move(name)));
  }
  static Index loaded(int node) { return Index(Atom(node)); }

  std::span<const Term> terms() const;
  std::int64_t offset() const { return offset_; }
  Index withOffset(std::int64_t offset) const;

  std::optional<std::int64_t> asConstant() const;
  std::optional<Atom> asAtom() const;

  /// Whether it depends on sizes alone, so that the host can compute it.
  bool isUniform() const;
  /// The divisions and extrema in it, written out.
  std::size_t operations() const;
  std::size_t hash() const;

  bool operator==(const Index& other) const;
  /// A structural order for sorting. It says nothing about values: see `Facts` for that.
  std::strong_ordering order(const Index& other) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
  std::int64_t offset_ = 0;
};

Index operator+(const Index& a, const Index& b);
Index operator-(const Index& a, const Index& b);
Index operator-(const Index& a);
Index operator*(const Index& a, const Index& b);

/// Division floors. A divisor is a constant other than 0, or uniform and positive wherever the
/// result matters: whoever builds the expression must prove or require that.
Index floorDiv(const Index& a, const Index& divisor);
Index ceilDiv(const Index& a, const Index& divisor);
Index mod(const Index& a, const Index& divisor);
Index min(const Index& a, const Index& b);
Index max(const Index& a, const Index& b);
/// One of the four above, by its kind.
Index combine(AtomKind kind, const Index& a, const Index& b);

Index product(std::span<const Index> factors);

struct Division {
  Index quotient;
  Index remainder;
};

/// Division of polynomials: the remainder keeps the terms that `divisor`'s first does not divide.
Division divide(const Index& a, const Index& divisor);

/// `a / divisor` if `divisor` divides `a` as a polynomial.
std::optional<Index> exactQuotient(const Index& a, const Index& divisor);

/// Replaces leaves, all at once. `replace` returns nothing for a leaf that stays.
Index substitute(const Index& index,
                 const std::function<std::optional<Index>(const Atom&)>& replace);

/// Values for variables, by name.
using VariableMap = std::map<std::string, Index>;
Index substitute(const Index& index, const VariableMap& variables);

/// Visits every atom, operands first.
void forEachAtom(const Index& index, const std::function<void(const Atom&)>& visit);
bool contains(const Index& index, const Atom& atom);
bool contains(const Index& index, AtomKind kind);

/// The uniform coefficient of each product of atoms that are not uniform, the empty one included.
std::map<std::vector<Atom>, Index> uniformCoefficients(const Index& index);

/// Computes the value. A divisor that is not positive gives 0, as it does on the host.
std::int64_t evaluate(const Index& index, const std::function<std::int64_t(const Atom&)>& leaf);

using SizeValues = std::map<std::string, std::int64_t>;
std::int64_t evaluate(const Index& index, const SizeValues& sizes);

/// In the syntax of the `.ir` language; a loaded value is `%` and its node.
std::string toString(const Index& index);

struct IndexHash {
  std::size_t operator()(const Index& index) const { return index.hash(); }
};

enum class Relation : std::uint8_t { NonNegative, Zero, NonZero };

struct Condition {
  Index value;
  Relation relation = Relation::NonNegative;

  bool operator==(const Condition&) const = default;
};

Condition lessEqual(const Index& a, const Index& b);
Condition less(const Index& a, const Index& b);
Condition equal(const Index& a, const Index& b);
Condition divisible(const Index& a, std::int64_t divisor);
Condition negate(const Condition& condition);

bool satisfies(std::int64_t value, Relation relation);
std::string toString(const Condition& condition);

}  // namespace gpucg
