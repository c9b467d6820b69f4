#pragma once

#include <span>
#include <vector>

#include "sched/emit/kernel_writer.h"

namespace gpucg::sched {

/// What a reducer has made of some elements, in the parts that `tile::Body::stateOf` lists. A keyed
/// `Sum` has the greatest key, and the sum of the values that have it.
struct Partial {
  loop::Reducer reducer = loop::Reducer::Sum;
  Values state;

  /// Of no elements.
  static Partial identity(thread::Builder& builder, loop::Reducer reducer,
                          std::span<const Type> parts);
  Partial emptied() const;

  Value result() const;
  /// This where the mask holds, else the identity.
  Partial onlyWhere(Mask mask) const;
};

using Partials = std::vector<Partial>;

/// Elements that count only where the mask holds. Each is the operands of a reducer.
struct Terms {
  std::vector<Values> elements;
  Mask mask;
};

Partial reduce(loop::Reducer reducer, std::span<const Terms> terms);

/// The order of the two makes no difference, not even to the bits.
Partial combine(const Partial& a, const Partial& b);
/// As a balanced tree.
Partial combine(std::span<const Partial> partials);

Partials combineEach(const Partials& a, const Partials& b);

Partial select(Value condition, const Partial& a, const Partial& b);

/// The highest or lowest value of a type.
Number extreme(Type type, bool highest);

}  // namespace gpucg::sched
