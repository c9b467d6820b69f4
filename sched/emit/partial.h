#pragma once

#include <span>
#include <vector>

#include "sched/emit/kernel_writer.h"

namespace gpucg::sched {

/// What a reducer has made of some elements: a value, and for `ArgMax` and `ArgMin` its position.
/// A keyed `Sum` has the greatest key, and the sum of the values that have it.
struct Partial {
  loop::Reducer reducer = loop::Reducer::Sum;
  Values state;

  /// Of no elements. `type` is the value's.
  static Partial identity(thread::Builder& builder, loop::Reducer reducer, Type type,
                          std::size_t parts);

  Value result() const { return reducer == loop::Reducer::Sum ? state.front() : state.back(); }
  /// This where the mask holds, else the identity.
  Partial onlyWhere(Mask mask) const;
};

using Partials = std::vector<Partial>;

/// The order of the two makes no difference, not even to the bits.
Partial combine(const Partial& a, const Partial& b);
/// As a balanced tree.
Partial combine(std::span<const Partial> partials);

Partials combineEach(const Partials& a, const Partials& b);

Partial select(Value condition, const Partial& a, const Partial& b);

/// Of a reducer that is one operation.
Scalar operationOf(loop::Reducer reducer, Type type);

}  // namespace gpucg::sched
