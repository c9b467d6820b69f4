#include "backends/llvm/early_start.h"

#include <algorithm>
#include <utility>

namespace gpucg::backends {
namespace {

using thread::Instruction;
using thread::Op;
using thread::Space;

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

}  // namespace

bool gainsFromEarlyStart(const thread::Kernel& kernel) {
  // Its launch must wait for the zeroing anyway.
  if (std::ranges::any_of(kernel.memories,
                          [](const thread::Memory& memory) { return memory.zeroed.has_value(); }))
    return false;
  int rounds = 0;
  bool followsStore = false;
  bool streams = false;
  forEachInstruction(kernel.body, [&](const Instruction& instruction) {
    const Op op = instruction.op;
    streams = streams || op == Op::LoadTensor;
    if (op == Op::StoreTensor || op == Op::Atomic ||
        (op == Op::Store && touchesGlobalMemory(kernel, instruction)))
      followsStore = true;
    if (op == Op::Load && touchesGlobalMemory(kernel, instruction) &&
        !kernel.memories[instruction.memory].written) {
      rounds += std::exchange(followsStore, false) ? 1 : 0;
    }
  });
  return rounds <= 1 || streams;
}

std::size_t prologueLength(const thread::Kernel& kernel) {
  const auto touches = [&](const Instruction& instruction) {
    return touchesGlobalMemory(kernel, instruction);
  };
  return std::ranges::find_if(kernel.body, touches) - kernel.body.begin();
}

}  // namespace gpucg::backends
