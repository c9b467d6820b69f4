#pragma once

#include "ir/loop/loop.h"

namespace gpucg::loop {

/// Throws an internal error if the module, fused or not, breaks a rule of `loop.h`.
void verify(const Module& module);

}  // namespace gpucg::loop
