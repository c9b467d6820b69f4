#include "ir/target.h"

#include <algorithm>
#include <array>
#include <string>

#include "ir/error.h"
#include "ir/text.h"

namespace gpucg {
namespace {

constexpr int kKiB = 1024;

/// Each of NVIDIA's archs has those up to some point.
constexpr std::array kMatrixOps = {MatrixOp::MmaF16,   MatrixOp::MmaBF16,   MatrixOp::MmaTf32,
                                   MatrixOp::MmaI8,    MatrixOp::MmaF64,    MatrixOp::MmaF64Wide,
                                   MatrixOp::WgmmaF16, MatrixOp::WgmmaBF16, MatrixOp::WgmmaTf32,
                                   MatrixOp::WgmmaI8};

constexpr std::span<const MatrixOp> matrixOpsUpTo(MatrixOp last) {
  return {kMatrixOps.begin(), std::ranges::find(kMatrixOps, last) + 1};
}

struct Residency {
  int threads;
  int blocks;
  int sharedKiB;
};

constexpr Target nvidia(std::string_view name, int capability, Residency residency, Rates rates) {
  const bool hasWarpGroups = name == "sm_90a";
  const MatrixOp lastOfWarps = capability < 90 ? MatrixOp::MmaF64 : MatrixOp::MmaF64Wide;
  return {.name = name,
          .vendor = Vendor::Nvidia,
          .capability = capability,
          .portable = !name.ends_with('a'),
          .warpSize = 32,
          .maxThreadsPerBlock = 1024,
          .maxThreadsPerMultiprocessor = residency.threads,
          .maxBlocksPerMultiprocessor = residency.blocks,
          .registersPerMultiprocessor = 64 * kKiB,
          .maxRegistersPerThread = 255,
          // The driver keeps 1 KiB for each block. Code for sm_80 also runs on sm_86 and sm_89.
          .maxSharedBytesPerBlock = (capability < 90 ? 99 : residency.sharedKiB - 1) * kKiB,
          .sharedBytesPerMultiprocessor = residency.sharedKiB * kKiB,
          .reservedSharedBytes = kKiB,
          .sharedBanks = 32,
          .maxClusterBlocks = capability < 90 ? 1 : 16,
          .hasAsyncCopies = true,
          .hasTensorCopies = capability >= 90,
          .hasWarpGroups = hasWarpGroups,
          .matrixOps = matrixOpsUpTo(hasWarpGroups ? MatrixOp::WgmmaI8 : lastOfWarps),
          .rates = rates};
}

struct AmdResidency {
  int warpSize;
  int registersPerLane;  ///< Of one scheduler.
  int sharedKiB;
  int sharedKiBPerBlock;
  int sharedBanks;
};

constexpr Target amd(std::string_view name, AmdResidency residency,
                     std::span<const MatrixOp> matrixOps, Rates rates) {
  constexpr int kSchedulers = 4;
  return {
      .name = name,
      .vendor = Vendor::Amd,
      .capability = 0,
      .portable = false,
      .warpSize = residency.warpSize,
      .maxThreadsPerBlock = 1024,
      .maxThreadsPerMultiprocessor = 2048,
      .maxBlocksPerMultiprocessor = 32,
      .registersPerMultiprocessor = kSchedulers * residency.warpSize * residency.registersPerLane,
      .maxRegistersPerThread = 256,
      .maxSharedBytesPerBlock = residency.sharedKiBPerBlock * kKiB,
      .sharedBytesPerMultiprocessor = residency.sharedKiB * kKiB,
      .reservedSharedBytes = 0,
      .sharedBanks = residency.sharedBanks,
      .maxClusterBlocks = 1,
      .hasAsyncCopies = false,
      .hasTensorCopies = false,
      .hasWarpGroups = false,
      .startsBlocksInOrder = name != "gfx942" && name != "gfx950",
      .flushesHalfFactors = name == "gfx90a",
      .matrixOps = matrixOps,
      .rates = rates};
}

constexpr AmdResidency kCdna = {64, 512, 64, 64, 32};
constexpr AmdResidency kCdna4 = {64, 512, 160, 160, 64};
constexpr AmdResidency kRdna = {32, 1536, 128, 64, 32};

constexpr std::array kCdna2Ops = {MatrixOp::MfmaF16K16, MatrixOp::MfmaBF16K16, MatrixOp::MfmaI8K16,
                                  MatrixOp::MfmaF32, MatrixOp::MfmaF64};
constexpr std::array kCdna3Ops = {MatrixOp::MfmaF16K16, MatrixOp::MfmaBF16K16, MatrixOp::MfmaI8K32,
                                  MatrixOp::MfmaF32, MatrixOp::MfmaF64};
constexpr std::array kCdna4Ops = {
    MatrixOp::MfmaF16K16, MatrixOp::MfmaF16K32, MatrixOp::MfmaBF16K16, MatrixOp::MfmaBF16K32,
    MatrixOp::MfmaI8K32,  MatrixOp::MfmaI8K64,  MatrixOp::MfmaF32,     MatrixOp::MfmaF64};
constexpr std::array kRdna3Ops = {MatrixOp::Wmma11F16, MatrixOp::Wmma11BF16, MatrixOp::Wmma11I8};
constexpr std::array kRdna4Ops = {MatrixOp::Wmma12F16, MatrixOp::Wmma12BF16, MatrixOp::Wmma12I8};

constexpr Rates kA100 = {108, 1.7e12, 1.41e9, 1024, 64, 32};
constexpr Rates kA10 = {72, 0.55e12, 1.7e9, 512, 128, 2};
constexpr Rates kL40 = {142, 0.75e12, 2.5e9, 512, 128, 2};
constexpr Rates kH100 = {132, 3.0e12, 1.75e9, 2048, 128, 64};
// These are from data sheets, with memory at 80% of its peak. None was measured.
constexpr Rates kMi210 = {104, 1.3e12, 1.7e9, 512, 128, 64, 4};
constexpr Rates kMi300X = {304, 4.2e12, 2.1e9, 1024, 128, 64, 4};
constexpr Rates kMi355X = {256, 6.4e12, 2.4e9, 2048, 128, 32, 4};
constexpr Rates kRx7900Xtx = {48, 0.77e12, 2.5e9, 512, 128, 2};
constexpr Rates kRx9070Xt = {32, 0.51e12, 2.9e9, 1024, 128, 2};

constexpr std::array kTargets = {
    nvidia("sm_80", 80, {.threads = 2048, .blocks = 32, .sharedKiB = 164}, kA100),
    nvidia("sm_86", 86, {.threads = 1536, .blocks = 16, .sharedKiB = 100}, kA10),
    nvidia("sm_89", 89, {.threads = 1536, .blocks = 24, .sharedKiB = 100}, kL40),
    nvidia("sm_90", 90, {.threads = 2048, .blocks = 32, .sharedKiB = 228}, kH100),
    nvidia("sm_90a", 90, {.threads = 2048, .blocks = 32, .sharedKiB = 228}, kH100),
    amd("gfx90a", kCdna, kCdna2Ops, kMi210),
    amd("gfx942", kCdna, kCdna3Ops, kMi300X),
    amd("gfx950", kCdna4, kCdna4Ops, kMi355X),
    amd("gfx1100", kRdna, kRdna3Ops, kRx7900Xtx),
    amd("gfx1201", kRdna, kRdna4Ops, kRx9070Xt),
};

}  // namespace

std::span<const Target> allTargets() { return kTargets; }

const Target& targetNamed(std::string_view name) {
  const std::string lowered = normalized(name.substr(0, name.find(':')));
  std::string known;
  for (const Target& target : kTargets) {
    if (target.name == lowered) return target;
    known += (known.empty() ? "" : ", ") + std::string(target.name);
  }
  badInput({}, "unknown arch '{}'; the archs are {}", name, known);
}

}  // namespace gpucg
