#pragma once

#include <string_view>

#include "ir/tensor.h"

namespace gpucg::tools {

/// The array of a `.npy` file's contents: versions 1 to 3, in either order and either endianness.
/// Elements of two raw bytes are `bf16`, since NumPy saves ml_dtypes' `bfloat16` that way.
HostTensor parseNpy(std::string_view contents);

}  // namespace gpucg::tools
