#pragma once

#include <cstdint>
#include <vector>

#include "lower/call.h"

namespace gpucg::lower {

/// The places `start + i * step` for `i < length`.
struct Stretch {
  Index start;
  Index length;
  Index step = 1;
};

/// The argument `dim`, of an input that is not a scalar.
int dimOf(const Call& call);

/// Python's `start:stop:step` of a dimension. Each part is an integer or `none`.
Stretch sliceOf(const Site& site, const Index& size, const Value& start, const Value& stop,
                const Value& step);

/// A place that counts from the end if it is negative, and must lie in the dimension.
Index placeIn(const Site& site, const Index& size, const Index& place);

/// One item between the brackets of `x[...]`.
struct Selector {
  enum class Kind : std::uint8_t { Value, Slice, Ellipsis };

  Kind kind = Kind::Value;
  Value::List parts;  ///< An integer, a tensor or `none`; or the three parts of a slice.
};

/// PyTorch's `x[selectors]`.
Tensor subscripted(const Site& site, const Tensor& x, std::vector<Selector> selectors);

}  // namespace gpucg::lower
