#include "ir/thread/verifier.h"

#include <algorithm>

#include <gmock/gmock.h>

#include "ir/error.h"
#include "ir/thread/builder.h"

namespace gpucg::thread {
namespace {

/// Has every kind of instruction that Ampere has.
Kernel soundKernel() {
  Builder b({.name = "sound", .threads = 64});
  const MemoryId x = b.addMemory({.name = "x", .type = Type::F16});
  const MemoryId y = b.addMemory({.name = "y", .written = true});
  const MemoryId tile =
      b.addMemory({.name = "tile", .type = Type::F16, .space = Space::Shared, .elements = 512});
  const Value i = b.threadId();
  const Value end = b.named(b.declare(b.argument(Type::I32, {Index::size("N")})), "end");
  const Value inside = b.named(i < b.blockId(), "inside");
  const Value half = b.named(b.load(x, i, Type::F16, 1, inside)[0], "half");
  const Value sum = b.named(b.declare(b.named(cast(half, Type::F32), "wide")), "sum");
  b.comment("multiply");
  b.loop(0, end, 1, [&](Value k) {
    b.copyAsync(tile, i, x, b.named(k, "k"), 16);
    b.commitCopies();
    b.waitCopies(0);
    b.barrier();
    const Values a = b.loadMatrix(tile, i, 4, false);
    const Values d = b.matrixMultiply(MatrixOp::MmaF16, a, std::span(a).first(2), Values(4, sum));
    b.assign(sum, b.named(b.shuffleXor(d[0], 1), "inner"));
  });
  b.when(inside, [&] { b.fail(inside, 0); });
  b.store(y, i, {{sum}});
  b.atomic(y, i, b.shuffle(sum, i), Scalar::Add, inside);
  return std::move(b).finish();
}

Instruction* find(Block& block, Op op) {
  for (Instruction& instruction : block) {
    if (instruction.op == op) return &instruction;
    if (Instruction* inner = find(instruction.body, op)) return inner;
  }
  return nullptr;
}

struct Editor : Kernel {
  Instruction& operator[](Op op) { return *find(body.edit(), op); }

  RegisterId id(std::string_view wanted) const {
    const auto found = std::ranges::find(registers, wanted, &Register::name);
    return static_cast<RegisterId>(found - registers.begin());
  }

  /// Changes the cast that gives `wide`.
  void reapply(Scalar op, std::vector<RegisterId> operands) {
    const auto cast =
        std::ranges::find(body.edit(), std::vector{id("wide")}, &Instruction::results);
    cast->scalar = op;
    cast->operands = std::move(operands);
  }
};

struct Damage {
  const char* message;
  void (*apply)(Editor&);
};

constexpr auto kDamages = std::to_array<Damage>({
    {"not a C identifier", [](Editor& k) { k.name = "2fast"; }},
    {"48 threads are not whole warps of 32", [](Editor& k) { k.threads = 48; }},
    {"2048 threads exceed", [](Editor& k) { k.threads = 2048; }},
    {"33 blocks of 64 threads cannot be resident", [](Editor& k) { k.residentBlocks = 33; }},
    {"a scalar argument is f32", [](Editor& k) { k.scalars[0].type = Type::F32; }},
    {"tile cannot have 512 elements of f16 at byte 1",
     [](Editor& k) { k.memories[2].byteOffset = 1; }},
    {"tile ends at byte 2000000", [](Editor& k) { k.memories[2].elements = 1'000'000; }},
    {"it has 0 operands, but must have 1", [](Editor& k) { k[Op::If].operands.clear(); }},
    {"it has 0 results, but must have 1", [](Editor& k) { k[Op::For].results.clear(); }},
    {"cannot have a mask", [](Editor& k) { k[Op::Barrier].mask = k.id("inside"); }},
    {"cannot have a body", [](Editor& k) { k[Op::Barrier].body.resize(1); }},
    {"cannot have a second block", [](Editor& k) { k[Op::For].otherwise.resize(1); }},
    {"there is no register %-1", [](Editor& k) { k[Op::Store].operands[1] = -1; }},
    {"used before it is defined", [](Editor& k) { k[Op::Declare].operands[0] = k.id("end"); }},
    {"used outside its block", [](Editor& k) { k[Op::Store].operands[1] = k.id("inner"); }},
    {"used outside its block", [](Editor& k) { k[Op::Store].operands[0] = k.id("k"); }},
    {"defined twice", [](Editor& k) { k[Op::ShuffleXor].results[0] = k.id("wide"); }},
    {"was not declared", [](Editor& k) { k[Op::Assign].operands[0] = k.id("wide"); }},
    {"the end or the step of a loop",
     [](Editor& k) { k[Op::Assign].operands = {k.id("end"), k.id("k")}; }},
    {"is i32, but must be f32", [](Editor& k) { k[Op::Assign].operands[1] = k.id("k"); }},
    {"is i32, but must be bool", [](Editor& k) { k[Op::Load].mask = k.id("end"); }},
    {"is i32, but must be bool", [](Editor& k) { k[Op::If].operands[0] = k.id("end"); }},
    {"is i32, but must be i64", [](Editor& k) { k[Op::Constant].constant = Number(); }},
    {"is f32, but must be i32", [](Editor& k) { k[Op::For].operands[2] = k.id("wide"); }},
    {"there is no argument 1", [](Editor& k) { k[Op::Argument].immediate = 1; }},
    {"no dimension 3", [](Editor& k) { k[Op::BlockId].immediate = 3; }},
    {"`wide%6 = neg(half%5)`: it does not take f16",
     [](Editor& k) { k.reapply(Scalar::Neg, {k.id("half")}); }},
    {"it does not take i32", [](Editor& k) { k.reapply(Scalar::ApproxRcp, {k.id("end")}); }},
    {"it has 1 operands, but must have 2", [](Editor& k) { k.reapply(Scalar::Add, {0}); }},
    {"is f32, but must be bool", [](Editor& k) { k.reapply(Scalar::Lt, {0, 0}); }},
    {"f32 does not have the bits of f16",
     [](Editor& k) { k.reapply(Scalar::Bitcast, {k.id("half")}); }},
    {"there is no memory 3", [](Editor& k) { k[Op::Load].memory = 3; }},
    {"must be i32 or i64", [](Editor& k) { k[Op::Store].operands[0] = k.id("wide"); }},
    {"no access moves 12 bytes", [](Editor& k) { k[Op::Store].operands.resize(4, k.id("sum")); }},
    {"no access moves 32 bytes", [](Editor& k) { k[Op::Store].operands.resize(9, k.id("sum")); }},
    {"stores to x, which is not marked as written", [](Editor& k) { k[Op::Store].memory = 0; }},
    {"y must be shared", [](Editor& k) { k[Op::CopyAsync].memory = 1; }},
    {"tile must be global", [](Editor& k) { k[Op::CopyAsync].source = 2; }},
    {"no copy moves 2 bytes", [](Editor& k) { k[Op::CopyAsync].immediate = 2; }},
    {"cannot leave -1 groups", [](Editor& k) { k[Op::WaitCopies].immediate = -1; }},
    {"x must be shared", [](Editor& k) { k[Op::LoadMatrix].memory = 0; }},
    {"cannot load 3 matrices", [](Editor& k) { k[Op::LoadMatrix].results.pop_back(); }},
    {"it has 9 operands", [](Editor& k) { k[Op::MatrixMultiply].operands.pop_back(); }},
    {"is f32, but must be i32", [](Editor& k) { k[Op::MatrixMultiply].operands[5] = k.id("sum"); }},
    {"there is no atomic sub of f32", [](Editor& k) { k[Op::Atomic].combines = Scalar::Sub; }},
    {"f16 is not one element of y", [](Editor& k) { k[Op::Atomic].operands[1] = k.id("half"); }},
    {"is i32, but must be f32", [](Editor& k) { k[Op::Atomic].operands[1] = k.id("end"); }},
    {"tile must be global", [](Editor& k) { k[Op::Atomic].memory = 2; }},
    {"x, which is not marked as written", [](Editor& k) { k[Op::Atomic].memory = 0; }},
    {"is f32, but must be i32", [](Editor& k) { k[Op::Shuffle].operands[1] = k.id("sum"); }},
    {"32 leaves the warp", [](Editor& k) { k[Op::ShuffleXor].immediate = 32; }},
    {"no error word", [](Editor& k) { k.canFail = false; }},
});

std::string complaintOf(const Kernel& kernel, const Target& target = targetNamed("sm_80")) {
  try {
    verify(kernel, target);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::Internal);
    return error.what();
  }
  return "";
}

TEST(ThreadVerifier, AcceptsASoundKernel) { EXPECT_EQ(complaintOf(soundKernel()), ""); }

TEST(ThreadVerifier, NamesEachKindOfDamage) {
  for (const Damage& damage : kDamages) {
    Editor kernel{soundKernel()};
    damage.apply(kernel);
    EXPECT_THAT(complaintOf(kernel), testing::HasSubstr(damage.message));
  }
}

TEST(ThreadVerifier, KnowsWhatTheTargetLacks) {
  Target target = targetNamed("sm_80");
  target.matrixOps = {};
  EXPECT_THAT(complaintOf(soundKernel(), target), testing::HasSubstr("this matrix instruction"));
  target.hasAsyncCopies = false;
  EXPECT_THAT(complaintOf(soundKernel(), target), testing::HasSubstr("has no copy_async"));
}

}  // namespace
}  // namespace gpucg::thread
