#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/buffer.h"
#include "ir/host_value.h"
#include "ir/number.h"
#include "ir/scalar.h"
#include "ir/shared_vector.h"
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

/// A number that is known at the launch: a scalar argument, or else a constant.
struct LaunchValue {
  std::optional<int> scalar = {};
  std::int64_t constant = 0;
};

enum class Space : std::uint8_t { Global, Shared };

/// An array. Global ones never overlap one that is written. Shared ones may overlap each other.
struct Memory {
  std::string name;
  Type type = Type::F32;
  Space space = Space::Global;

  BufferId buffer = 0;   ///< Global: what is passed for it.
  bool written = false;  ///< Global: whether any instruction may change it.
  /// Global: how many of its first elements are set to zero before each launch.
  std::optional<LaunchValue> zeroed = {};

  int byteOffset = 0;  ///< Shared: where it starts in the block's shared memory.
  int elements = 0;    ///< Shared.
  /// Shared: asynchronous products may read lines that nothing has written, for sums of no use.
  bool hasGaps = false;
};

struct ScalarArgument {
  Type type = Type::I32;  ///< `i32` takes the low bits of the value.
  HostValue value;
  std::string name;  ///< The Program's symbol for the value, once the kernel is in one.
};

/// A global memory as a tensor of 1 to 5 dimensions, of which tensor copies move boxes. The first
/// dimension is the contiguous one, and all numbers count elements. The start and the strides must
/// be multiples of 16 bytes, and no size may be 0.
///
/// In shared memory a box is dense, first dimension fastest, and then swizzled.
template <class Extent>
struct TensorMapOf {
  MemoryId memory = 0;
  Extent offset = {};
  std::vector<Extent> sizes;
  std::vector<Extent> strides;  ///< Of the dimensions after the first.
  std::vector<int> box;         ///< At most 256 each. A row is a multiple of 16 bytes.
  int swizzleBytes = 0;         ///< As in `SharedTile`. Unless it is 0, a row has this many bytes.
  bool roundsToTf32 = false;    ///< A load rounds each `f32` to the nearest `tf32`.
};

using TensorMap = TensorMapOf<LaunchValue>;

/// How an operand of `MultiplyAsync` lies in shared memory: the fields of PTX's matrix descriptor.
struct SharedTile {
  /// 0, 32, 64 or 128. The byte that would lie at `a` in the block's shared memory lies at
  /// `a ^ (a / 128 % (swizzleBytes / 16) * 16)`.
  int swizzleBytes = 0;
  int leadingBytes = 0;
  int strideBytes = 0;
  bool transposed = false;  ///< M or N is contiguous, not K. Only for 16-bit elements.
};

inline constexpr int kWarpsPerGroup = 4;

/// An offset counts elements of its memory, and is a signed `i32` or `i64`. An access moves the
/// bytes of all its registers, which have one type (not necessarily the memory's): 1, 2, 4, 8 or 16
/// bytes, aligned to that size.
///
/// A thread's accesses to one memory take effect in their order.
///
/// Warp operations need all lanes of the warp, group operations all of four aligned warps, and
/// `Barrier` all threads of the block. Whatever has a `mask` does nothing where that is false.
enum class Op : std::uint8_t {
  Constant,  ///< result = `constant`.
  Argument,  ///< result = scalar argument `immediate`.
  /// result = scalar argument `immediate` + the `i32` operand, on which the warp's lanes agree.
  ArgumentAt,
  /// To the end of its block, what names global `memory` means `memory` + the `i32` operand, on
  /// which the warp's lanes agree. It picks one of `immediate` memories that are alike.
  PickMemory,
  ThreadId,  ///< result: i32. Blocks have one dimension.
  BlockId,   ///< result: i32, along the grid's dimension `immediate`.
  Apply,     ///< result = `scalar` of the operands.
  Pack,      ///< result: the `i32` word of two 16-bit floats, the first as its low half.
  Declare,   ///< result = operand, and can be assigned.
  Assign,    ///< operands: the declared register, its new value.

  Load,   ///< results = `memory`[operand], or zeros where `mask` is false.
  Store,  ///< `memory`[first operand] = the other operands, where `mask` is true.
  /// Where `mask` is true, changes global `memory`[first operand] in one indivisible step: to
  /// `combines` of itself and the second operand, or without one to that operand. Atomics with the
  /// same `combines` do not race with each other. An `f32` sum may flush subnormals to zero.
  Atomic,
  /// Asks the device-wide cache for global `memory`[operand]. It changes nothing but the time.
  Prefetch,

  /// Starts copying `immediate` (4, 8 or 16) bytes to shared `memory`[first operand] from global
  /// `source`[second operand]. Where `mask` is false it reads nothing and writes zeros.
  CopyAsync,
  /// Closes a group of the thread's copies. A target without copies has this and the next too.
  CommitCopies,
  WaitCopies,  ///< Waits until at most the last `immediate` groups are pending.

  /// Warp: PTX `ldmatrix` of 1, 2 or 4 matrices, one `i32` result each. The operand is the offset
  /// in shared `memory` of the lane's row. If `immediate` is 1 they are transposed.
  LoadMatrix,
  /// Warp: results = A * B + C by `matrix`. The operands are A's registers, B's and C's; those of
  /// A and B are `i32` words of elements, except for `f64` and for `MfmaF32`.
  MatrixMultiply,
  ShuffleXor,  ///< Warp: result = the operand, of any type, of the lane `own ^ immediate`.
  Shuffle,     ///< Warp: the same, of the lane `i32` second operand, modulo the warp size.
  Elect,       ///< Warp: result = true in one lane, and always the same.
  /// Warp: PTX `stmatrix`, the reverse of `LoadMatrix`. operands: the offset, then for each
  /// matrix an `i32` or two 16-bit floats.
  StoreMatrix,

  // Barriers. What the threads did before one comes before what those that wait do after it.
  Barrier,
  WarpBarrier,  ///< Warp.
  /// Warp: waits until `immediate` threads have come to the barrier whose number, from 1 to 15, is
  /// the operand.
  NamedBarrier,
  NamedArrive,  ///< Warp: counts for a `NamedBarrier`, but does not wait.

  // Clusters. A peer is a block of the cluster, the own one included. It may be reached only after
  // a `ClusterWait`, and must not end before it has waited for what is done to it.
  ClusterRank,  ///< result: i32, the block's number in its cluster, with `x` running fastest.
  /// Warp: every thread of the cluster arrives and then waits, in turn. If `relaxed`, the arrival
  /// orders only the initialization of mbarriers.
  ClusterArrive,
  ClusterWait,
  StoreToPeer,  ///< A `Store` to a peer's shared `memory`. operands: offset, rank, values.
  /// The same for 4, 8 or 16 bytes, which it counts at an mbarrier of the peer, as a tensor load
  /// does. operands: offset, rank, offset in `source` of the mbarrier, values.
  SendToPeer,

  // Signals: `i32` or `i64` words of a zeroed global `memory`, at the first operand, by which the
  // blocks of a launch talk. Unless `relaxed`, they also order the accesses around them. A block
  // may wait only for blocks before it, as the later ones may not have room to start.
  Publish,   ///< Sets the word to the second operand.
  Await,     ///< result = a value that the word has held, of at least the second operand, unsigned.
  FetchAdd,  ///< result = the word, to which it adds the second operand.

  // Mbarriers: `i64` elements of shared `memory`, at the first operand. A phase ends when all its
  // arrivals have come, and all the bytes that they expect.
  InitMbarrier,  ///< Each phase takes `immediate` arrivals. A barrier must follow before any use.
  Arrive,        ///< Each thread is one arrival. A second operand is the bytes that it expects.
  ArriveAtPeer,  ///< The second operand is the rank. It orders only accesses to shared memory.
  /// Waits while the parity of the present phase, which is 0 at first, equals the second operand.
  WaitMbarrier,

  // Tensor copies. Each thread starts one, between the box of `tensorMaps[immediate]` at the last
  // operands (`i32` coordinates) and shared `memory`[first operand], which is aligned to 128 bytes.
  /// Reads zeros outside the tensor, and counts the box's bytes at the mbarrier `source`[second
  /// operand].
  LoadTensor,
  /// The same, to those places in each peer whose bit is set in the third operand.
  MulticastTensor,
  StoreTensor,   ///< Writes nothing outside the tensor. The launch may not touch that box again.
  CommitStores,  ///< Closes a group of the thread's tensor stores.
  /// Waits until at most the last `immediate` groups still read shared memory. None may at the end.
  WaitStores,
  /// Shows the writes to shared memory before it to later tensor copies and asynchronous products.
  FenceAsync,

  /// Group: starts C = A * B + (first operand ? C : 0) by `matrix`. The other operands are the
  /// offset of B in `memory`; that of A in `source`, or four `i32` registers if there is no
  /// `tiles[1]`; and the N / 2 declared registers of C. Until the wait nothing but such products
  /// may touch C, and nothing may change A or B.
  MultiplyAsync,
  /// Group: must come between any other use of a product's registers and the product.
  FenceProducts,
  CommitProducts,  ///< Group: closes a group of products.
  WaitProducts,    ///< Group: waits until at most the last `immediate` groups are pending.
  /// Group: from here each thread has `immediate` registers. To get more than it started with, it
  /// waits for other groups to give theirs up.
  SetRegisters,

  If,  ///< Runs `body` where the operand holds, and `otherwise` elsewhere.
  /// Runs `body` for result = operand 0; result < operand 1; result += operand 2. The body may
  /// assign none of them.
  For,
  /// Where the operand holds, writes `immediate + 1` to the error word, and goes on.
  Fail,
  Comment,  ///< `text`, for readers.
};

struct OpInfo {
  static constexpr int kAny = -1;
  /// What a target must have for it.
  enum class Needs : std::uint8_t { Nothing, AsyncCopies, Clusters, TensorCopies, WarpGroups };

  Op op;
  std::string_view name;
  int results;
  int operands;
  bool takesMask;
  bool hasEffect;  ///< It is needed even if its results are not.
  Needs needs;
};

const OpInfo& infoOf(Op op);

struct Instruction;
using Block = std::vector<Instruction>;

struct Instruction {
  Op op = Op::Comment;
  std::vector<RegisterId> results = {};
  std::vector<RegisterId> operands = {};
  std::optional<RegisterId> mask = {};

  Scalar scalar = Scalar::Cast;
  /// A relative error of 2^-14 will do for `scalar`; a signal or an arrival orders nothing.
  bool relaxed = false;
  /// `Add`, `Mul`, `Min` or `Max`, in the memory's type, which has 32 or 64 bits.
  std::optional<Scalar> combines = {};
  Number constant = {};
  MemoryId memory = 0;
  MemoryId source = 0;
  MatrixOp matrix = {};
  std::vector<SharedTile> tiles = {};  ///< B's, then A's.
  int immediate = 0;
  std::string text = {};

  Block body = {};
  Block otherwise = {};
};

/// A launch passes, in order: the address of each global memory, the scalars, and, if the kernel
/// can fail, the address of the `i32` error word. The device adds the tensor maps, which it makes
/// from those. All shared memory is dynamic.
struct Kernel {
  std::string name;  ///< A C identifier.
  int threads = 0;   ///< A multiple of the warp size.
  /// How many blocks should fit on a multiprocessor at once, which limits their registers.
  int residentBlocks = 1;
  /// The blocks that run together, along each dimension. The grid must be a multiple of it.
  std::array<int, 3> cluster = {1, 1, 1};
  bool canFail = false;
  /// Whether a written buffer may be several memories, of which no thread uses more than one.
  bool mayRepeatBuffers = false;

  std::vector<Memory> memories;
  std::vector<ScalarArgument> scalars;
  std::vector<TensorMap> tensorMaps;
  /// Shared, since the layers of a model have kernels that differ only in the above.
  SharedVector<Register> registers;
  SharedVector<Instruction> body;

  int sharedBytes() const;
  int clusterBlocks() const { return cluster[0] * cluster[1] * cluster[2]; }
  bool uses(Op op) const;
};

/// Visits nested instructions too, in the order of the text.
template <class Visit>
void forEachInstruction(const Block& block, const Visit& visit) {
  for (const Instruction& instruction : block) {
    visit(instruction);
    forEachInstruction(instruction.body, visit);
    forEachInstruction(instruction.otherwise, visit);
  }
}

/// The registers of a `MultiplyAsync`. `a` is empty if A lies in shared memory.
struct ProductRegisters {
  std::span<const RegisterId> a;
  std::span<const RegisterId> c;
};

ProductRegisters registersOf(const Instruction& product);

/// What each thread has at the start, if the kernel uses `SetRegisters`.
int initialRegisters(const Kernel& kernel, const Target& target);

}  // namespace gpucg::thread
