#pragma once

#include "lower/call.h"

namespace gpucg::lower {

/// Dropout's choice for attention, whose kernels each draw every weight again. Philox gives each
/// row a key, and an element takes only a short hash of that and its column.
class Thinning {
 public:
  /// `shape` has at least one dimension.
  Thinning(const Call& call, const Shape& shape);

  /// `rate` is an `f32` from 0 to 1.
  Element keeps(Element rate, Subscripts at) const;

 private:
  Tensor keys_;
};

}  // namespace gpucg::lower
