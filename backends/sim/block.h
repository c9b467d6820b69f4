#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "backends/sim/async_copy.h"
#include "backends/sim/history.h"
#include "backends/sim/launch.h"
#include "backends/sim/registers.h"
#include "backends/sim/shared_memory.h"

namespace gpucg::backends::sim {

/// A kernel's mistake. It ends the block in which it is thrown.
struct Fault : std::runtime_error {
  Fault(Actor culprit, const thread::Instruction* place, const std::string& cause)
      : std::runtime_error(cause), actor(culprit), statement(place) {}

  Actor actor;
  const thread::Instruction* statement;  ///< May be null.
};

/// Such as `thread 37` or `warp 1`.
std::string nameOf(Actor actor);

/// All that a block leaves behind.
struct Outcome {
  Journal journal;
  std::int32_t errorWord = 0;
  std::optional<Fault> fault;
};

struct Block;

/// Arithmetic runs on all lanes, active or not: a register cannot be seen outside the branch that
/// defines it. Assignments and effects heed `active`.
struct Warp {
  enum class State : std::uint8_t { Running, AtBarrier, Finished };

  /// A branch or loop that is open: the lanes that entered it, and those that wait for its `else`.
  struct Divergence {
    LaneMask entered = 0;
    LaneMask waiting = 0;
  };

  Block* block = nullptr;
  const Code* code = nullptr;
  int index = 0;
  Registers registers;

  State state = State::Running;
  int next = 0;  ///< The step.
  LaneMask active = 0;
  std::vector<Divergence> divergences = {};

  LaneMask allLanes() const { return firstLanes(registers.lanes()); }
  Actor threadOf(int lane) const { return static_cast<Actor>(index * registers.lanes() + lane); }
  Actor asActor() const { return static_cast<Actor>(kFirstWarp + index); }
  Slot slotOf(thread::RegisterId id) const { return code->slots[id]; }
  Type typeOf(thread::RegisterId id) const { return code->kernel->registers[id].type; }

  /// The active lanes in which the instruction's mask holds.
  LaneMask enabled(const thread::Instruction& instruction) const {
    return instruction.mask ? active & registers.whereTrue(slotOf(*instruction.mask)) : active;
  }

  /// Throws a fault unless all lanes are active.
  void requireConverged(const Step& step, std::string_view operation) const;
};

/// What it takes to run a block. A host thread uses one for block after block of a launch.
struct Block {
  explicit Block(const Launch* parent);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  Block(Block&&) = delete;
  Block& operator=(Block&&) = delete;
  ~Block() = default;

  void run(std::uint32_t number, Outcome& result);

  const Launch* launch;
  std::vector<Warp> warps;
  SharedMemory shared;
  std::vector<CopyQueue> copies;       ///< By thread.
  std::vector<MemoryTraffic> traffic;  ///< By memory, summed over the blocks so far.

  std::array<std::uint32_t, 3> coordinates = {};
  Epoch epoch = 0;
  Outcome* outcome = nullptr;
};

}  // namespace gpucg::backends::sim
