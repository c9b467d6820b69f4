#pragma once

#include <string>

#include "ir/thread/thread.h"

namespace gpucg::tools {

/// Bytes that two kernels share exactly if they differ only in names, comments and what a launch
/// passes to them. Such kernels have the same machine code.
std::string fingerprintOf(const thread::Kernel& kernel);

}  // namespace gpucg::tools
