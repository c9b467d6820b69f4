#pragma once

#include "ir/thread/thread.h"

namespace gpucg::thread {

/// Removes the instructions that no store, copy, barrier or failure depends on.
void removeDeadCode(Kernel& kernel);

}  // namespace gpucg::thread
