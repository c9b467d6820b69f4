#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpucg::backends {

/// What the accesses to a memory cost, counted for each instruction of each warp.
struct Traffic {
  std::int64_t requests = 0;
  /// Shared: the passes through the banks, and the fewest that accesses of these widths could take.
  std::int64_t wavefronts = 0;
  std::int64_t idealWavefronts = 0;
  /// Global: the 32-byte sectors touched, and the distinct bytes of them that the lanes used.
  std::int64_t sectors = 0;
  std::int64_t bytes = 0;

  std::int64_t bankConflicts() const { return wavefronts - idealWavefronts; }
  /// The used share of the sectors' bytes: 1 if every access is coalesced.
  double coalescing() const;

  Traffic& operator+=(const Traffic& other);
};

struct MemoryTraffic {
  std::string name;
  Traffic reads;
  Traffic writes;
};

struct LaunchStatistics {
  std::string kernel;
  std::vector<MemoryTraffic> memories;  ///< In the kernel's order.

  Traffic total() const;
};

/// One line for each memory that was read, and for each that was written.
std::string toString(const LaunchStatistics& statistics);

}  // namespace gpucg::backends
