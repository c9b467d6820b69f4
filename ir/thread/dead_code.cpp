#include "ir/thread/dead_code.h"

#include <algorithm>
#include <ranges>

namespace gpucg::thread {
namespace {

class Liveness {
 public:
  explicit Liveness(const Kernel& kernel) : live_(kernel.registers.size()) {
    // An assignment in a loop can feed an instruction above it.
    while (changed_) {
      changed_ = false;
      mark(kernel.body);
    }
  }

  void sweep(Block& block) const {
    std::erase_if(block, [&](const Instruction& instruction) {
      return instruction.op != Op::Comment && !isNeeded(instruction);
    });
    for (Instruction& instruction : block) {
      sweep(instruction.body);
      sweep(instruction.otherwise);
    }
  }

 private:
  bool isNeeded(const Instruction& instruction) const {
    const auto needed = [&](const Instruction& inner) { return isNeeded(inner); };
    switch (instruction.op) {
      case Op::Assign:
        return live_[instruction.operands[0]];
      case Op::If:
      case Op::For:
        return std::ranges::any_of(instruction.body, needed) ||
               std::ranges::any_of(instruction.otherwise, needed);
      default:
        return infoOf(instruction.op).hasEffect ||
               std::ranges::any_of(instruction.results, [&](RegisterId id) { return live_[id]; });
    }
  }

  void mark(RegisterId id) {
    changed_ = changed_ || !live_[id];
    live_[id] = true;
  }

  void mark(const Block& block) {
    for (const Instruction& instruction : std::views::reverse(block)) {
      mark(instruction.otherwise);
      mark(instruction.body);
      if (!isNeeded(instruction)) continue;
      for (const RegisterId operand : instruction.operands) mark(operand);
      if (instruction.mask) mark(*instruction.mask);
    }
  }

  std::vector<bool> live_;
  bool changed_ = true;
};

}  // namespace

void removeDeadCode(Kernel& kernel) { Liveness(kernel).sweep(kernel.body.edit()); }

}  // namespace gpucg::thread
