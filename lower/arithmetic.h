#pragma once

#include <limits>

#include "lower/body.h"

/// Lets a definition read as its formula.
namespace gpucg::lower {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// An element, or a number that takes the type of the element beside it.
class Factor {
 public:
  // NOLINTBEGIN(*-explicit-*)
  Factor(Element element) : element_(element) {}
  Factor(double number) : number_(number) {}
  // NOLINTEND(*-explicit-*)

  Element beside(const Factor& other) const {
    if (element_.body != nullptr) return element_;
    ensure(other.element_.body != nullptr, "two numbers have no type");
    return other.element_.body->constant(other.element_.type(), number_);
  }

 private:
  Element element_;
  double number_ = 0;
};

inline Element apply(Scalar op, Element x) { return x.body->apply(op, {x}); }

inline Element apply(Scalar op, const Factor& a, const Factor& b) {
  const Element left = a.beside(b);
  return left.body->apply(op, {left, b.beside(a)});
}

inline Element select(Element condition, const Factor& a, const Factor& b) {
  return condition.body->apply(Scalar::Select, {condition, a.beside(b), b.beside(a)});
}

inline Element convert(Element x, Type type) { return x.body->convert(x, type); }
inline Element widened(Element x) { return convert(x, computeType(x.type())); }

inline Element operator-(Element x) { return apply(Scalar::Neg, x); }
inline Element operator~(Element x) { return apply(Scalar::Not, x); }
inline Element operator&(Element a, Element b) { return apply(Scalar::And, a, b); }
inline Element operator|(Element a, Element b) { return apply(Scalar::Or, a, b); }
inline Element operator+(const Factor& a, const Factor& b) { return apply(Scalar::Add, a, b); }
inline Element operator-(const Factor& a, const Factor& b) { return apply(Scalar::Sub, a, b); }
inline Element operator*(const Factor& a, const Factor& b) { return apply(Scalar::Mul, a, b); }
inline Element operator/(const Factor& a, const Factor& b) { return apply(Scalar::Div, a, b); }
inline Element operator<(const Factor& a, const Factor& b) { return apply(Scalar::Lt, a, b); }
inline Element operator<=(const Factor& a, const Factor& b) { return apply(Scalar::Le, a, b); }
inline Element operator>(const Factor& a, const Factor& b) { return b < a; }
inline Element operator>=(const Factor& a, const Factor& b) { return b <= a; }

inline Element eq(const Factor& a, const Factor& b) { return apply(Scalar::Eq, a, b); }
inline Element ne(const Factor& a, const Factor& b) { return apply(Scalar::Ne, a, b); }
inline Element minimum(const Factor& a, const Factor& b) { return apply(Scalar::Min, a, b); }
inline Element maximum(const Factor& a, const Factor& b) { return apply(Scalar::Max, a, b); }
inline Element magnitude(Element x) { return apply(Scalar::Abs, x); }
inline Element isNan(Element x) { return ne(x, x); }

}  // namespace gpucg::lower
