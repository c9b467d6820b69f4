#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/buffer.h"
#include "ir/host_value.h"
#include "ir/number.h"
#include "ir/scalar.h"
#include "ir/target.h"

/// The Thread level: what one thread of a kernel executes.
namespace gpucg::thread {

using RegisterId = int;
using MemoryId = int;

/// A scalar. One instruction defines it, and it is visible to the end of that instruction's block.
/// Only a register that `Declare` defined may be assigned again. 16-bit floats are only loaded,
/// stored, selected, assigned and cast.
struct Register {
  Type type = Type::I32;
  std::string name;  ///< For readers. It may be empty, and need not be unique.
};

enum class Space : std::uint8_t { Global, Shared };

/// An array. Global ones never overlap one that is written. Shared ones may overlap each other.
struct Memory {
  std::string name;
  Type type = Type::F32;
  Space space = Space::Global;

  BufferId buffer = 0;   ///< Global: what is passed for it.
  bool written = false;  ///< Global: whether it has a `Store` or an `Atomic`.

  int byteOffset = 0;  ///< Shared: where it starts in the block's shared memory.
  int elements = 0;    ///< Shared.
};

struct ScalarArgument {
  Type type = Type::I32;  ///< `i32` takes the low bits of the value.
  HostValue value;
  std::string name;  ///< The Program's symbol for the value, once the kernel is in one.
};

/// An offset counts elements of its memory, and is a signed `i32` or `i64`. An access moves the
/// bytes of all its registers, which have one type (not necessarily the memory's): 1, 2, 4, 8 or 16
/// bytes, aligned to that size.
///
/// A thread's accesses to one memory take effect in their order.
///
/// Warp operations need all lanes of the warp, and `Barrier` all threads of the block.
enum class Op : std::uint8_t {
  Constant,  ///< result = `constant`.
  Argument,  ///< result = scalar argument `immediate`.
  ThreadId,  ///< result: i32. Blocks have one dimension.
  BlockId,   ///< result: i32, along the grid's dimension `immediate`.
  Apply,     ///< result = `scalar` of the operands.
  Declare,   ///< result = operand, and can be assigned.
  Assign,    ///< operands: the declared register, its new value.

  Load,   ///< results = `memory`[operand], or zeros where `mask` is false.
  Store,  ///< `memory`[first operand] = the other operands, where `mask` is true.
  /// Where `mask` is true, changes global `memory`[first operand] in one indivisible step: to
  /// `combines` of itself and the second operand, or without one to that operand. Atomics with the
  /// same `combines` do not race with each other. An `f32` sum flushes subnormals to zero.
  Atomic,

  /// Starts copying `immediate` (4, 8 or 16) bytes to shared `memory`[first operand] from global
  /// `source`[second operand]. Where `mask` is false it reads nothing and writes zeros.
  CopyAsync,
  CommitCopies,  ///< Closes a group of the thread's copies.
  WaitCopies,    ///< Waits until at most the last `immediate` groups are pending.

  /// Warp: PTX `ldmatrix` of 1, 2 or 4 matrices, one `i32` result each. The operand is the offset
  /// in shared `memory` of the lane's row. If `immediate` is 1 they are transposed.
  LoadMatrix,
  /// Warp: results = A * B + C by `matrix`. The operands are A's registers, B's and C's; those of
  /// A and B are `i32` and hold two elements each.
  MatrixMultiply,
  ShuffleXor,  ///< Warp: result = the operand, of any type, of the lane `own ^ immediate`.
  Shuffle,     ///< Warp: the same, of the lane `i32` second operand, modulo the warp size.
  Barrier,

  If,  ///< Runs `body` where the operand holds, and `otherwise` elsewhere.
  /// Runs `body` for result = operand 0; result < operand 1; result += operand 2. The body may
  /// assign none of them.
  For,
  /// Where the operand holds, writes `immediate + 1` to the error word, and goes on.
  Fail,
  Comment,  ///< `text`, for readers.
};

struct Instruction;
using Block = std::vector<Instruction>;

struct Instruction {
  Op op = Op::Comment;
  std::vector<RegisterId> results = {};
  std::vector<RegisterId> operands = {};
  std::optional<RegisterId> mask = {};

  Scalar scalar = Scalar::Cast;
  bool relaxed = false;  ///< A relative error of 2^-14 will do for `scalar`.
  /// `Add`, `Mul`, `Min` or `Max`, in the memory's type, which has 32 or 64 bits.
  std::optional<Scalar> combines = {};
  Number constant = {};
  MemoryId memory = 0;
  MemoryId source = 0;
  MatrixOp matrix = {};
  int immediate = 0;
  std::string text = {};

  Block body = {};
  Block otherwise = {};
};

/// A launch passes, in order: the address of each global memory, the scalars, and, if the kernel
/// can fail, the address of the `i32` error word. All shared memory is dynamic.
struct Kernel {
  std::string name;  ///< A C identifier.
  int threads = 0;   ///< A multiple of the warp size.
  /// How many blocks should fit on a multiprocessor at once, which limits their registers.
  int residentBlocks = 1;
  bool canFail = false;

  std::vector<Memory> memories;
  std::vector<ScalarArgument> scalars;
  std::vector<Register> registers;
  Block body;

  int sharedBytes() const;
};

}  // namespace gpucg::thread
