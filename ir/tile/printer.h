#pragma once

#include <span>
#include <string>

#include "ir/tile/tile.h"

namespace gpucg::tile {

/// The kernel's dimensions, accesses and layouts. What it computes from them is in its nest.
std::string toString(const Kernel& kernel, std::span<const Buffer> buffers);

}  // namespace gpucg::tile
