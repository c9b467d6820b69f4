#pragma once

#include <functional>
#include <optional>

#include "lower/site.h"

namespace gpucg::lower {

struct Destination {
  Subscripts at;
  Element isValid;  ///< Where it is false nothing is written.
};

/// One write for each element of `points`.
struct Scatter {
  Shape points;
  /// Two points with one destination differ only in these adjacent dimensions.
  int firstDim = 0;
  int dimCount = 1;
  /// Whether the other dimensions have a say in which points collide.
  bool differsByRow = false;
  std::function<Destination(Body&, const Subscripts&)> destination;
  Site::Pointwise value;
};

/// `base` after the writes, in any type. They replace its elements, or combine with them by `Sum`,
/// `Prod`, `Max` or `Min`. Their order is open, unless the module is deterministic.
Tensor scattered(const Site& site, const Tensor& base, const Scatter& scatter,
                 std::optional<loop::Reducer> combines);

/// The same for a sum whose bits never depend on timing.
Tensor accumulated(const Site& site, const Tensor& base, const Scatter& scatter);

}  // namespace gpucg::lower
