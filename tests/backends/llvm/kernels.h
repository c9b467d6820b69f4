#pragma once

#include "ir/thread/thread.h"

/// Legalized kernels that use every part of the emitter.
namespace gpucg::backends::samples {

/// Thread `t` moves two runs of `count` elements, from `x[t * count + 1024]` and 1024 further.
thread::Kernel convert(Type from, Type to, int count, bool masked);

/// The main loop of a 128 x 128 x 32 tile on four warps, three stages deep.
thread::Kernel matmul(MatrixOp op);

/// Every form of access to shared memory, also with offsets, masks and values that are constants.
thread::Kernel sharedAccesses();

/// Every operation, cast and shuffle that takes `type`.
thread::Kernel everyOperation(Type type);

}  // namespace gpucg::backends::samples
