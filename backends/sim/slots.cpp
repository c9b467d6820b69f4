#include <algorithm>

#include "backends/sim/code.h"

namespace gpucg::backends::sim {
namespace {

using thread::Instruction;
using thread::Op;
using thread::RegisterId;

/// From a register's definition to its last use, in the order of the text.
struct Life {
  RegisterId id = 0;
  int first = 0;
  int last = 0;
  bool invariant = false;
};

class Liveness {
 public:
  explicit Liveness(const thread::Kernel& kernel) : indexOf_(kernel.registers.size()) {
    visit(kernel.body);
  }

  /// In the order of their definitions.
  const std::vector<Life>& lives() const { return lives_; }
  int end() const { return position_ + 1; }

 private:
  struct Loop {
    int first = 0;
    std::vector<RegisterId> outsiders = {};  ///< What the next iteration needs again.
  };

  void visit(const thread::Block& block) {
    for (const Instruction& instruction : block) {
      ++position_;
      for (const RegisterId id : instruction.operands) use(id);
      if (instruction.mask) use(*instruction.mask);
      for (const RegisterId id : instruction.results) {
        indexOf_[id] = lives_.size();
        lives_.push_back({id, position_, position_, isInvariant(instruction.op)});
      }
      if (instruction.op == Op::For) {
        visitLoop(instruction);
      } else {
        visit(instruction.body);
        visit(instruction.otherwise);
      }
    }
  }

  void visitLoop(const Instruction& loop) {
    loops_.push_back({position_, {loop.results[0], loop.operands[1], loop.operands[2]}});
    visit(loop.body);
    ++position_;
    const std::vector<RegisterId> outsiders = std::move(loops_.back().outsiders);
    loops_.pop_back();
    for (const RegisterId id : outsiders) use(id);
  }

  void use(RegisterId id) {
    Life& life = lives_[indexOf_[id]];
    life.last = position_;
    if (!loops_.empty() && life.first <= loops_.back().first) loops_.back().outsiders.push_back(id);
  }

  std::vector<Life> lives_;
  std::vector<std::size_t> indexOf_;
  std::vector<Loop> loops_;
  int position_ = 0;
};

}  // namespace

void assignSlots(Code& code) {
  const std::vector<thread::Register>& registers = code.kernel->registers;
  const Liveness liveness(*code.kernel);
  std::vector<std::vector<RegisterId>> dying(liveness.end());
  std::array<std::vector<Slot>, 2> unused;
  const auto unusedFor = [&](RegisterId id) -> auto& {
    return unused[laneBytes(registers[id].type) / 8];
  };

  code.slots.resize(registers.size());
  int position = 0;
  for (const Life& life : liveness.lives()) {
    // Operands outlive their instruction, so a handler may write results while it reads them.
    for (; position < life.first; ++position) {
      for (const RegisterId id : dying[position]) unusedFor(id).push_back(code.slots[id]);
    }
    std::vector<Slot>& candidates = unusedFor(life.id);
    if (life.invariant || candidates.empty()) {
      code.slots[life.id] = static_cast<Slot>(code.registerBytes);
      code.registerBytes += std::size_t{1} * code.warpSize * laneBytes(registers[life.id].type);
    } else {
      code.slots[life.id] = candidates.back();
      candidates.pop_back();
    }
    if (!life.invariant) dying[life.last].push_back(life.id);
  }
}

}  // namespace gpucg::backends::sim
