#include "backends/llvm/early_start.h"

#include <algorithm>
#include <utility>

namespace gpucg::backends {
namespace {

using thread::Instruction;
using thread::Op;
using thread::Space;

/// On an H100, epilogues with 4 rounds gain from the start, and those with 15 lose.
constexpr int kMostRoundsIfStreaming = 8;

/// In doubt, it says yes.
bool touchesGlobalMemory(const thread::Kernel& kernel, const Instruction& instruction) {
  const auto touches = [&](const Instruction& inner) { return touchesGlobalMemory(kernel, inner); };
  switch (instruction.op) {
    case Op::Load:
    case Op::Store:
      return kernel.memories[instruction.memory].space == Space::Global;
    case Op::If:
    case Op::For:
      return std::ranges::any_of(instruction.body, touches) ||
             std::ranges::any_of(instruction.otherwise, touches);
    case Op::InitMbarrier:
    case Op::Barrier:
    case Op::ClusterArrive:
    case Op::ClusterWait:
    case Op::PickMemory:
      return false;
    default:
      return infoOf(instruction.op).hasEffect;
  }
}

/// How often a thread's loads of constant memory come behind its stores.
struct Rounds {
  int count = 0;
  bool followsStore = false;

  void add(const thread::Kernel& kernel, const thread::Block& block) {
    for (const Instruction& instruction : block) {
      Rounds otherwise = *this;
      add(kernel, instruction.body);
      if (!instruction.otherwise.empty()) {
        otherwise.add(kernel, instruction.otherwise);
        *this = {std::max(count, otherwise.count), followsStore || otherwise.followsStore};
      }

      const Op op = instruction.op;
      if (op == Op::Atomic || (op == Op::Store && touchesGlobalMemory(kernel, instruction)))
        followsStore = true;
      if (op == Op::Load && touchesGlobalMemory(kernel, instruction) &&
          !kernel.memories[instruction.memory].written) {
        count += std::exchange(followsStore, false) ? 1 : 0;
      }
    }
  }
};

}  // namespace

bool gainsFromEarlyStart(const thread::Kernel& kernel) {
  // Its launch must wait for the zeroing anyway.
  if (std::ranges::any_of(kernel.memories,
                          [](const thread::Memory& memory) { return memory.zeroed.has_value(); }))
    return false;
  bool streams = false;
  forEachInstruction(kernel.body, [&](const Instruction& instruction) {
    streams = streams || instruction.op == Op::LoadTensor;
  });
  Rounds rounds;
  rounds.add(kernel, kernel.body);
  return rounds.count <= (streams ? kMostRoundsIfStreaming : 1);
}

std::size_t prologueLength(const thread::Kernel& kernel) {
  const auto touches = [&](const Instruction& instruction) {
    return touchesGlobalMemory(kernel, instruction);
  };
  return std::ranges::find_if(kernel.body, touches) - kernel.body.begin();
}

}  // namespace gpucg::backends
