#pragma once

#include "lower/call.h"

namespace gpucg::lower {

/// The argument `seed`, an `i64` tensor with no dimensions.
const Tensor& seedOf(const Call& call);

/// The number in [0, 1) that `rand` gives at a row-major position, in the compute type of `type`.
Element uniformAt(Body& body, const Tensor& seed, const Index& position, Type type);

}  // namespace gpucg::lower
