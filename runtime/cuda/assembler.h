#pragma once

#include <string>

#include "runtime/cuda/driver.h"

namespace gpucg::runtime::cuda {

/// The cubin that the driver would make of the PTX for a GPU of that capability. Empty if it fails,
/// or if the driver does not give out its compiler.
std::string assemble(const Driver& driver, const std::string& ptx, int capability);

}  // namespace gpucg::runtime::cuda
