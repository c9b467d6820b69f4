#pragma once

#include "lower/call.h"

namespace gpucg::lower {

/// The bytes of `x` as another type, lowest first. The last dimension takes up a change of width.
Tensor reinterpreted(const Call& call, const Tensor& x, Type type);

}  // namespace gpucg::lower
