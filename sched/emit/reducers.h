#pragma once

#include <span>
#include <vector>

#include "sched/emit/kernel_writer.h"

namespace gpucg::sched {

/// What a reducer has made of some elements: a value, and for `ArgMax` and `ArgMin` its position.
struct Partial {
  loop::Reducer reducer = loop::Reducer::Sum;
  Values state;

  /// Of no elements. `type` is the value's.
  static Partial identity(thread::Builder& builder, loop::Reducer reducer, Type type);

  Value result() const { return state.back(); }
  /// This where the mask holds, else the identity.
  Partial onlyWhere(Mask mask) const;
};

/// The order of the two makes no difference, not even to the bits.
Partial combine(const Partial& a, const Partial& b);
/// As a balanced tree.
Partial combine(std::span<const Partial> partials);

/// Combines each partial over the threads whose numbers differ only in `threadBits`. All of those
/// get the result. Every thread of the block must come here.
void combineAcrossThreads(KernelWriter& writer, int threadBits, std::span<Partial> partials);

}  // namespace gpucg::sched
