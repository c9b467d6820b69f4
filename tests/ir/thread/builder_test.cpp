#include "ir/thread/builder.h"

#include <algorithm>
#include <limits>

#include <gtest/gtest.h>

#include "ir/error.h"
#include "ir/thread/verifier.h"

namespace gpucg::thread {
namespace {

class ThreadBuilder : public testing::Test {
 protected:
  std::optional<std::int64_t> known(Value value) const {
    const auto constant = b.constantOf(value);
    return constant ? std::optional(constant->integer()) : std::nullopt;
  }

  void keep(Value value) { b.store(0, i, {{value}}); }

  std::vector<Op> finishedOps() {
    const Kernel kernel = std::move(b).finish();
    verify(kernel, targetNamed("sm_80"));
    std::vector<Op> ops;
    collect(kernel.body, ops);
    return ops;
  }

  static void collect(const Block& block, std::vector<Op>& ops) {
    for (const Instruction& instruction : block) {
      if (instruction.op != Op::Constant) ops.push_back(instruction.op);
      collect(instruction.body, ops);
      collect(instruction.otherwise, ops);
    }
  }

  Builder b{{.name = "k",
             .threads = 32,
             .memories = {{.name = "y", .type = Type::I32, .written = true}}}};
  Value i = b.threadId();
};

TEST_F(ThreadBuilder, FoldsIdentities) {
  const Value condition = i < 5;
  for (const Value same :
       {i + 0, 0 + i, i - 0, i * 1, 1 * i, i | 0, i ^ 0, i << 0, i >> 0, i & i, cast(i, Type::I32),
        select(b.boolean(true), i, 7), select(b.boolean(false), 7, i), select(condition, i, i)}) {
    EXPECT_EQ(same.id(), i.id());
  }
  EXPECT_EQ((condition & b.boolean(true)).id(), condition.id());
  EXPECT_EQ(known(i * 0), 0);
  EXPECT_EQ(known(condition | b.boolean(true)), 1);
  for (const Value other : {0 - i, 0 << i, i & 1, i | 1, i * 2}) {
    EXPECT_NE(other.id(), i.id());
    EXPECT_FALSE(known(other));
  }
}

TEST_F(ThreadBuilder, FoldsConstantsInTheirOwnWidth) {
  EXPECT_EQ(known(b.integer(Type::I32, 6) * 7 - 2), 40);
  EXPECT_EQ(known(b.integer(Type::I8, 127) + 1), -128);
  EXPECT_EQ(known(b.integer(Type::U8, 0) - 1), 255);
  EXPECT_EQ(known(-b.integer(Type::I64, std::numeric_limits<std::int64_t>::min())),
            std::numeric_limits<std::int64_t>::min());
  EXPECT_EQ(known(b.integer(Type::I32, -1) < 0), 1);
  EXPECT_EQ(known(cast(b.integer(Type::I32, 256), Type::Bool)), 1);
  EXPECT_EQ(known(cast(b.integer(Type::I32, 257), Type::U8)), 1);
  EXPECT_EQ(known(~b.boolean(true)), 0);
}

TEST_F(ThreadBuilder, NeverFoldsFloats) {
  const Value x = cast(i, Type::F32);
  EXPECT_NE((x + 0.0).id(), x.id());
  EXPECT_FALSE(known(x * 0.0));
  EXPECT_NE(b.real(Type::F32, 0.0).id(), b.real(Type::F32, -0.0).id());
}

TEST_F(ThreadBuilder, SharesOnlyEqualPureValues) {
  EXPECT_EQ((i * 3 + 1).id(), (b.threadId() * 3 + 1).id());
  EXPECT_NE((i - 3).id(), (3 - i).id());
  EXPECT_NE(b.blockId(0).id(), b.blockId(1).id());
  EXPECT_NE(cast(i, Type::F32).id(), bitcast(i, Type::F32).id());
  EXPECT_NE(b.load(0, i, Type::I32, 1)[0].id(), b.load(0, i, Type::I32, 1)[0].id());
  const Values x = {cast(i, Type::F32)};
  EXPECT_NE(b.apply(Scalar::Exp, Type::F32, x, true).id(), b.apply(Scalar::Exp, Type::F32, x).id());
}

TEST_F(ThreadBuilder, SharesAValueOnlyWhileItIsInScope) {
  const Value outer = i * 3;
  Value inner;
  int scope = 0;
  b.when(i < 5, [&] {
    EXPECT_EQ((i * 3).id(), outer.id());
    inner = i * 5;
    scope = b.scope();
    EXPECT_TRUE(b.isOpen(scope));
  });
  EXPECT_NE((i * 5).id(), inner.id());
  EXPECT_FALSE(b.isOpen(scope));
}

TEST_F(ThreadBuilder, TakesASnapshotOfAnAssignableRegister) {
  const Value variable = b.declare(i);
  EXPECT_NE((variable + 1).id(), (variable + 1).id());
  EXPECT_NE((variable + 0).id(), variable.id());
}

TEST_F(ThreadBuilder, PassesEachArgumentOnce) {
  const HostValue size{Index::size("N")};
  EXPECT_EQ(b.argument(Type::I32, size).id(), b.argument(Type::I32, size).id());
  b.argument(Type::I64, size);
  b.argument(Type::I32, {size.operand, HostFunction::Shift});
  EXPECT_EQ(b.kernel().scalars.size(), 3);
}

TEST_F(ThreadBuilder, RefusesAFractionBesideAnInteger) { EXPECT_THROW(i * 0.5, Error); }

TEST_F(ThreadBuilder, DropsWhatHasNoEffect) {
  const Value unused = b.declare(b.load(0, i, Type::I32, 1)[0]);
  b.loop(0, i, 1, [&](Value k) { b.assign(unused, unused + k); });
  b.when(b.boolean(false), [&] { b.barrier(); }, [&] { keep(i); });
  EXPECT_EQ(finishedOps(), (std::vector{Op::ThreadId, Op::Store}));
}

TEST_F(ThreadBuilder, KeepsAnAssignmentThatFeedsTheNextIteration) {
  const Value first = b.declare(i);
  const Value second = b.declare(i);
  b.loop(0, i, 1, [&](Value k) {
    keep(first);
    b.assign(first, second);
    b.assign(second, k);
  });
  EXPECT_EQ(std::ranges::count(finishedOps(), Op::Assign), 2);
}

}  // namespace
}  // namespace gpucg::thread
