#include "ir/thread/verifier.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ir/error.h"

namespace gpucg::thread {
namespace {

constexpr int kAny = -1;

struct Form {
  std::string_view name;
  int results;
  int operands;
  bool takesMask = false;
};

Form formOf(Op op) {
  // clang-format off
  switch (op) {
    case Op::Constant:       return {"Constant", 1, 0};
    case Op::Argument:       return {"Argument", 1, 0};
    case Op::ThreadId:       return {"ThreadId", 1, 0};
    case Op::BlockId:        return {"BlockId", 1, 0};
    case Op::Apply:          return {"Apply", 1, kAny};
    case Op::Declare:        return {"Declare", 1, 1};
    case Op::Assign:         return {"Assign", 0, 2};
    case Op::Load:           return {"Load", kAny, 1, true};
    case Op::Store:          return {"Store", 0, kAny, true};
    case Op::Atomic:         return {"Atomic", 0, 2, true};
    case Op::CopyAsync:      return {"CopyAsync", 0, 2, true};
    case Op::CommitCopies:   return {"CommitCopies", 0, 0};
    case Op::WaitCopies:     return {"WaitCopies", 0, 0};
    case Op::LoadMatrix:     return {"LoadMatrix", kAny, 1};
    case Op::MatrixMultiply: return {"MatrixMultiply", kAny, kAny};
    case Op::ShuffleXor:     return {"ShuffleXor", 1, 1};
    case Op::Shuffle:        return {"Shuffle", 1, 2};
    case Op::Barrier:        return {"Barrier", 0, 0};
    case Op::If:             return {"If", 0, 1};
    case Op::For:            return {"For", 1, 3};
    case Op::Fail:           return {"Fail", 0, 1};
    case Op::Comment:        return {"Comment", 0, 0};
  }
  // clang-format on
  internalError("unknown instruction {}", static_cast<int>(op));
}

/// How many registers hold a lane's part of each matrix.
struct Fragments {
  std::size_t a;
  std::size_t b;
  std::size_t c;
};

Fragments fragmentsOf(MatrixOp matrix) {
  switch (matrix) {
    case MatrixOp::MmaF16:
    case MatrixOp::MmaBF16:
      return {.a = 4, .b = 2, .c = 4};
  }
  internalError("unknown matrix instruction {}", static_cast<int>(matrix));
}

bool isIdentifier(const std::string& name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && (name[0] < '0' || name[0] > '9') && std::ranges::all_of(name, fits);
}

bool isIndex(Type type) { return type == Type::I32 || type == Type::I64; }

bool isPosition(int position, const auto& list) {
  return position >= 0 && std::cmp_less(position, list.size());
}

class Verifier {
 public:
  Verifier(const Kernel& kernel, const Target& target)
      : kernel_(kernel), target_(target), states_(kernel.registers.size()) {}

  void run() {
    checkHeader();
    for (const Memory& memory : kernel_.memories) {
      if (memory.space == Space::Shared) checkShared(memory);
    }
    check(kernel_.body);
  }

 private:
  enum class State : std::uint8_t { Undefined, Fixed, Assignable, OutOfScope };

  template <class... Args>
  void require(bool holds, fmt::format_string<Args...> text, Args&&... args) const {
    if (holds) return;
    internalError("kernel `{}` is malformed{}: {}", kernel_.name, place(),
                  fmt::format(text, std::forward<Args>(args)...));
  }

  /// The printer needs a sound kernel, so this shows the instruction as it is stored.
  std::string place() const {
    if (current_ == nullptr) return "";
    const std::string_view name =
        current_->op == Op::Apply ? infoOf(current_->scalar).name : formOf(current_->op).name;
    return fmt::format(" at instruction {}, `{}{}{}({})`", position_, names(current_->results),
                       current_->results.empty() ? "" : " = ", name, names(current_->operands));
  }

  std::string names(const std::vector<RegisterId>& registers) const {
    std::vector<std::string> list;
    list.reserve(registers.size());
    for (const RegisterId id : registers) {
      const bool named = isPosition(id, states_) && !kernel_.registers[id].name.empty();
      list.push_back(fmt::format("{}%{}", named ? kernel_.registers[id].name : "", id));
    }
    return fmt::to_string(fmt::join(list, ", "));
  }

  Type typeOf(RegisterId id) const { return kernel_.registers[id].type; }

  void requireType(RegisterId id, Type type) const {
    require(typeOf(id) == type, "%{} is {}, but must be {}", id, nameOf(typeOf(id)), nameOf(type));
  }

  void requireTypes(std::span<const RegisterId> registers, Type type) const {
    for (const RegisterId id : registers) requireType(id, type);
  }

  void checkHeader() const {
    require(isIdentifier(kernel_.name), "its name is not a C identifier");
    const int threads = kernel_.threads;
    require(threads > 0 && threads % target_.warpSize == 0, "{} threads are not whole warps of {}",
            threads, target_.warpSize);
    require(threads <= target_.maxThreadsPerBlock, "{} threads exceed the {} that {} allows",
            threads, target_.maxThreadsPerBlock, target_.name);
    const int blocks = kernel_.residentBlocks;
    require(blocks > 0 && blocks <= target_.maxBlocksPerMultiprocessor &&
                blocks * threads <= target_.maxThreadsPerMultiprocessor,
            "{} blocks of {} threads cannot be resident on {}", blocks, threads, target_.name);
    for (const ScalarArgument& scalar : kernel_.scalars) {
      require(isIndex(scalar.type), "a scalar argument is {}, not i32 or i64", nameOf(scalar.type));
    }
  }

  void checkShared(const Memory& memory) const {
    const std::int64_t size = byteSize(memory.type);
    require(memory.byteOffset >= 0 && memory.elements >= 0 && memory.byteOffset % size == 0,
            "{} cannot have {} elements of {} at byte {}", memory.name, memory.elements,
            nameOf(memory.type), memory.byteOffset);
    const std::int64_t end = memory.byteOffset + memory.elements * size;
    require(end <= target_.maxSharedBytesPerBlock,
            "{} ends at byte {}, but {} has {} bytes of shared memory", memory.name, end,
            target_.name, target_.maxSharedBytesPerBlock);
  }

  void check(const Block& block) {
    for (const Instruction& instruction : block) {
      current_ = &instruction;
      ++position_;
      checkForm(instruction);
      checkRegisters(instruction);
      checkMeaning(instruction);
      if (instruction.op == Op::For) {
        checkLoopBody(instruction);
      } else {
        check(instruction.body);
        check(instruction.otherwise);
      }
    }
    for (const Instruction& instruction : block) {
      for (const RegisterId id : instruction.results) states_[id] = State::OutOfScope;
    }
  }

  void checkLoopBody(const Instruction& loop) {
    bounds_.insert(bounds_.end(), loop.operands.begin() + 1, loop.operands.end());
    check(loop.body);
    bounds_.resize(bounds_.size() - 2);
    states_[loop.results[0]] = State::OutOfScope;
  }

  void requireCount(std::size_t count, std::string_view what, auto wanted) const {
    require(std::cmp_equal(wanted, kAny) || std::cmp_equal(count, wanted),
            "it has {} {}, but must have {}", count, what, wanted);
  }

  void checkForm(const Instruction& instruction) const {
    const Op op = instruction.op;
    const Form form = formOf(op);
    requireCount(instruction.results.size(), "results", form.results);
    requireCount(instruction.operands.size(), "operands", form.operands);
    require(!instruction.mask || form.takesMask, "it cannot have a mask");
    require(instruction.body.empty() || op == Op::If || op == Op::For, "it cannot have a body");
    require(instruction.otherwise.empty() || op == Op::If, "it cannot have a second block");
  }

  void checkRegisters(const Instruction& instruction) {
    for (const RegisterId id : instruction.operands) checkVisible(id);
    if (instruction.mask) checkVisible(*instruction.mask);
    for (const RegisterId id : instruction.results) {
      require(isPosition(id, states_), "there is no register %{}", id);
      require(states_[id] == State::Undefined, "%{} is defined twice", id);
      states_[id] = instruction.op == Op::Declare ? State::Assignable : State::Fixed;
    }
    if (instruction.mask) requireType(*instruction.mask, Type::Bool);
  }

  void checkVisible(RegisterId id) const {
    require(isPosition(id, states_), "there is no register %{}", id);
    require(states_[id] != State::Undefined, "%{} is used before it is defined", id);
    require(states_[id] != State::OutOfScope, "%{} is used outside its block", id);
  }

  void checkMeaning(const Instruction& instruction) const {
    const std::span<const RegisterId> results = instruction.results;
    const std::span<const RegisterId> operands = instruction.operands;
    const int immediate = instruction.immediate;
    switch (instruction.op) {
      case Op::Constant:
        requireType(results[0], instruction.constant.type());
        break;
      case Op::Argument:
        require(isPosition(immediate, kernel_.scalars), "there is no argument {}", immediate);
        requireType(results[0], kernel_.scalars[immediate].type);
        break;
      case Op::BlockId:
        require(immediate >= 0 && immediate < 3, "a grid has no dimension {}", immediate);
        [[fallthrough]];
      case Op::ThreadId:
        requireType(results[0], Type::I32);
        break;
      case Op::Apply:
        checkApply(instruction);
        break;
      case Op::Shuffle:
        requireType(operands[1], Type::I32);
        requireType(results[0], typeOf(operands[0]));
        break;
      case Op::ShuffleXor:
        require(immediate >= 0 && immediate < target_.warpSize, "{} leaves the warp", immediate);
        [[fallthrough]];
      case Op::Declare:
        requireType(results[0], typeOf(operands[0]));
        break;
      case Op::Assign:
        require(states_[operands[0]] == State::Assignable, "%{} was not declared", operands[0]);
        require(std::ranges::count(bounds_, operands[0]) == 0,
                "%{} is the end or the step of a loop around it", operands[0]);
        requireType(operands[1], typeOf(operands[0]));
        break;
      case Op::Load:
        checkMoved(results);
        checkPlace(instruction.memory, operands[0]);
        break;
      case Op::Store:
        checkStore(instruction);
        break;
      case Op::Atomic:
        checkAtomic(instruction);
        break;
      case Op::CopyAsync:
        checkCopy(instruction);
        break;
      case Op::WaitCopies:
        require(immediate >= 0, "it cannot leave {} groups pending", immediate);
        break;
      case Op::LoadMatrix:
        checkLoadMatrix(instruction);
        break;
      case Op::MatrixMultiply:
        checkMultiply(instruction);
        break;
      case Op::Fail:
        require(kernel_.canFail, "the kernel has no error word");
        require(immediate >= 0, "there is no failure {}", immediate);
        [[fallthrough]];
      case Op::If:
        requireType(operands[0], Type::Bool);
        break;
      case Op::For:
        require(isIndex(typeOf(results[0])), "its counter must be i32 or i64");
        requireTypes(operands, typeOf(results[0]));
        break;
      case Op::CommitCopies:
      case Op::Barrier:
      case Op::Comment:
        break;
    }
  }

  void checkApply(const Instruction& instruction) const {
    const Scalar op = instruction.scalar;
    std::span<const RegisterId> operands = instruction.operands;
    requireCount(operands.size(), "operands", infoOf(op).arity);
    if (op == Scalar::Select) {
      requireType(operands[0], Type::Bool);
      operands = operands.subspan(1);
    }
    const Type type = typeOf(operands[0]);
    requireTypes(operands, type);
    require(takes(op, type), "it does not take {}", nameOf(type));

    const RegisterId result = instruction.results[0];
    if (op == Scalar::Bitcast) {
      require(typeOf(result) != Type::Bool && byteSize(typeOf(result)) == byteSize(type),
              "{} does not have the bits of {}", nameOf(typeOf(result)), nameOf(type));
    } else if (op != Scalar::Cast) {
      requireType(result, isComparison(op) ? Type::Bool : type);
    }
  }

  static bool takes(Scalar op, Type type) {
    if (op >= Scalar::ApproxExp2) return type == Type::F32;
    if (op >= Scalar::MulHighUnsigned) return isIndex(type);
    return accepts(op, type) && (!isHalf(type) || op <= Scalar::Select);
  }

  const Memory& checkPlace(MemoryId memory, RegisterId offset) const {
    require(isPosition(memory, kernel_.memories), "there is no memory {}", memory);
    require(isIndex(typeOf(offset)), "the offset %{} must be i32 or i64", offset);
    return kernel_.memories[memory];
  }

  void checkPlace(MemoryId id, RegisterId offset, Space space) const {
    const Memory& memory = checkPlace(id, offset);
    require(memory.space == space, "{} must be {}", memory.name,
            space == Space::Shared ? "shared" : "global");
  }

  void checkMoved(std::span<const RegisterId> registers) const {
    require(!registers.empty(), "it moves no registers");
    requireTypes(registers, typeOf(registers[0]));
    const std::size_t bytes = registers.size() * byteSize(typeOf(registers[0]));
    require(std::has_single_bit(bytes) && bytes <= 16, "no access moves {} bytes", bytes);
  }

  void checkStore(const Instruction& instruction) const {
    require(!instruction.operands.empty(), "it has no offset");
    checkMoved(std::span(instruction.operands).subspan(1));
    const Memory& memory = checkPlace(instruction.memory, instruction.operands[0]);
    require(memory.space == Space::Shared || memory.written,
            "it stores to {}, which is not marked as written", memory.name);
  }

  void checkAtomic(const Instruction& instruction) const {
    checkStore(instruction);
    checkPlace(instruction.memory, instruction.operands[0], Space::Global);
    const Type type = typeOf(instruction.operands[1]);
    const Memory& memory = kernel_.memories[instruction.memory];
    require(byteSize(type) == byteSize(memory.type), "{} is not one element of {}", nameOf(type),
            memory.name);
    if (!instruction.combines) return;
    const Scalar op = *instruction.combines;
    requireType(instruction.operands[1], memory.type);
    require(byteSize(type) >= 4 &&
                (op == Scalar::Add || op == Scalar::Mul || op == Scalar::Min || op == Scalar::Max),
            "there is no atomic {} of {}", infoOf(op).name, nameOf(type));
  }

  void checkCopy(const Instruction& instruction) const {
    require(target_.vendor == Vendor::Nvidia, "{} has no asynchronous copies", target_.name);
    checkPlace(instruction.memory, instruction.operands[0], Space::Shared);
    checkPlace(instruction.source, instruction.operands[1], Space::Global);
    const int bytes = instruction.immediate;
    require(bytes == 4 || bytes == 8 || bytes == 16, "no copy moves {} bytes", bytes);
  }

  void checkLoadMatrix(const Instruction& instruction) const {
    require(target_.vendor == Vendor::Nvidia, "{} has no matrix loads", target_.name);
    checkPlace(instruction.memory, instruction.operands[0], Space::Shared);
    const std::size_t count = instruction.results.size();
    require(count == 1 || count == 2 || count == 4, "it cannot load {} matrices", count);
    requireTypes(instruction.results, Type::I32);
    require(instruction.immediate == 0 || instruction.immediate == 1,
            "whether it transposes must be 0 or 1");
  }

  void checkMultiply(const Instruction& instruction) const {
    require(std::ranges::count(target_.matrixOps, instruction.matrix) > 0,
            "{} does not have this matrix instruction", target_.name);
    const auto [a, b, c] = fragmentsOf(instruction.matrix);
    const std::span<const RegisterId> operands = instruction.operands;
    requireCount(operands.size(), "operands", a + b + c);
    requireCount(instruction.results.size(), "results", c);
    requireTypes(operands.first(a + b), Type::I32);
    requireTypes(operands.last(c), Type::F32);
    requireTypes(instruction.results, Type::F32);
  }

  const Kernel& kernel_;
  const Target& target_;
  std::vector<State> states_;
  std::vector<RegisterId> bounds_;  ///< The ends and steps of the open loops.
  const Instruction* current_ = nullptr;
  int position_ = 0;
};

}  // namespace

void verify(const Kernel& kernel, const Target& target) { Verifier(kernel, target).run(); }

}  // namespace gpucg::thread
