#pragma once

#include <string>

#include "ir/target.h"
#include "ir/thread/thread.h"

/// Code for NVIDIA GPUs, from legalized kernels. Any number of threads may call these at once.
namespace gpucg::backends {

/// The LLVM IR from which `emitPtx` selects instructions, with the kernel's names in it.
std::string emitLlvm(const thread::Kernel& kernel, const Target& target);

/// A PTX module whose one entry has the kernel's name.
std::string emitPtx(const thread::Kernel& kernel, const Target& target);

}  // namespace gpucg::backends
