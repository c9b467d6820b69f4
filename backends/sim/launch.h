#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "backends/sim/code.h"
#include "backends/sim/heap.h"
#include "backends/sim/journal.h"
#include "backends/sim/simulator.h"

namespace gpucg::backends::sim {

/// Where a memory lies during a launch: in the block's shared memory, or in an allocation.
struct Binding {
  std::size_t start = 0;
  std::size_t size = 0;  ///< A global memory reaches to the end of its allocation.
  Allocation* allocation = nullptr;
  Contested* contested = nullptr;  ///< Null if the launch only reads the allocation.
};

/// What all blocks of a launch have in common. They only read it.
struct Launch {
  const Code* code = nullptr;
  SimulatorOptions options;
  std::array<std::uint32_t, 3> grid = {};
  std::vector<Binding> bindings;  ///< By memory.
  std::span<const std::uint64_t> scalars;
  Binding errorWord;
  std::map<const Allocation*, Contested> contested;

  /// Blocks are numbered with `x` running fastest.
  std::array<std::uint32_t, 3> coordinatesOf(std::uint32_t block) const {
    return {block % grid[0], block / grid[0] % grid[1], block / grid[0] / grid[1]};
  }
};

/// Runs a request that fits the kernel. Throws the fault of the first block that has one.
LaunchStatistics runLaunch(const Code& code, const runtime::LaunchRequest& request, Heap& heap,
                           const SimulatorOptions& options);

}  // namespace gpucg::backends::sim
