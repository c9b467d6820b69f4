#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/type.h"

namespace gpucg {

enum class Vendor : std::uint8_t { Nvidia, Amd };

enum class MatrixOp : std::uint8_t {
  MmaF16,   ///< mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
  MmaBF16,  ///< mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
};

/// What a typical device of an arch delivers. These figures steer speed, never results.
struct Rates {
  int multiprocessors;
  double bytesPerSecond;
  double cyclesPerSecond;
  int matrixMultipliesPerCycle;  ///< 16-bit, on one multiprocessor.
  int floatMultipliesPerCycle;   ///< `f32`, on one multiprocessor.
  int doubleMultipliesPerCycle;
};

struct Target {
  std::string_view name;
  Vendor vendor;
  int capability;  ///< NVIDIA's compute capability, times ten.
  bool portable;   ///< Whether its code also runs on later capabilities.

  int warpSize;
  int maxThreadsPerBlock;
  int maxThreadsPerMultiprocessor;
  int maxBlocksPerMultiprocessor;
  int registersPerMultiprocessor;
  int maxRegistersPerThread;
  /// What a block can have on every device that the arch is meant for.
  int maxSharedBytesPerBlock;
  int sharedBytesPerMultiprocessor;

  std::span<const MatrixOp> matrixOps;
  Rates rates;
};

std::span<const Target> allTargets();

/// Ignores case. An unknown name is bad input; an arch with no back end is unsupported.
const Target& targetNamed(std::string_view name);

}  // namespace gpucg
