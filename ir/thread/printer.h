#pragma once

#include <string>

#include "ir/thread/thread.h"

namespace gpucg::thread {

/// The kernel as text for people: constants and arguments stand in place, and a value that is
/// used once is folded into its use, unless it has a name or the line would grow too long.
std::string toString(const Kernel& kernel);

/// Where that text shows one of the kernel's statements, such as `line 7: y[i] = t2`.
std::string lineOf(const Kernel& kernel, const Instruction& statement);

}  // namespace gpucg::thread
