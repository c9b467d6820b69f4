#pragma once

#include "ir/tile/tile.h"

namespace gpucg::tile {

/// Throws an internal error unless the layouts fit each other, the bodies and the target.
void verify(const Kernel& kernel, const Target& target);

}  // namespace gpucg::tile
