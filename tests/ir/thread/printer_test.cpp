#include "ir/thread/printer.h"

#include <algorithm>

#include <gmock/gmock.h>

#include "ir/thread/builder.h"

namespace gpucg::thread {
namespace {

using testing::HasSubstr;

constexpr MemoryId kX = 0;
constexpr MemoryId kY = 1;

Kernel header() {
  return {.name = "k", .threads = 64, .memories = {{.name = "x"}, {.name = "y", .written = true}}};
}

/// The lines of the body, without the first two spaces of each.
std::string bodyOf(const std::function<void(Builder&, Value)>& build) {
  Builder b(header());
  build(b, b.threadId());
  std::string text = toString(std::move(b).finish());
  text = text.substr(text.find("\n\n") + 1);
  for (auto at = text.find("\n  "); at != std::string::npos; at = text.find("\n  ", at + 1)) {
    text.erase(at + 1, 2);
  }
  return text.substr(0, text.rfind('}'));
}

TEST(ThreadPrinter, ShowsAKernelAsPseudoCode) {
  Builder b(header());
  const Value columns = b.argument(Type::I32, {Index::size("C")});
  const Value row = b.named(b.blockId(), "row");
  const Value sum = b.named(b.declare(b.real(Type::F32, 0)), "sum");
  b.comment("each thread sums some columns");
  b.loop(b.threadId() * 2, columns, 128, [&](Value c) {
    const Values pair = b.load(kX, row * columns + b.named(c, "c"), Type::F32, 2, c + 1 < columns);
    b.assign(sum, sum + (pair[0] + pair[1]));
  });
  b.when(eq(b.threadId(), 0), [&] { b.store(kY, row, {{sum}}); }, [&] { b.fail(sum < 0.0, 3); });
  const Kernel kernel = std::move(b).finish();

  EXPECT_EQ(toString(kernel), R"(kernel k(const f32* x, f32* y, i32 C, i32* error) {
  threads 64, resident blocks 1

  i32 row = block.x
  var f32 sum = 0.0
  // each thread sums some columns
  for (i32 c = thread * 2; c < C; c += 128) {
    f32 t0, t1 = x[row * C + c] if c + 1 < C else 0
    sum = sum + (t0 + t1)
  }
  if (thread == 0) {
    y[row] = sum
  } else {
    fail(3) if sum < 0.0
  }
}
)");
  EXPECT_EQ(lineOf(kernel, kernel.body.back().body.back()), "line 12: y[row] = sum");
}

TEST(ThreadPrinter, ShowsTensorCoreInstructions) {
  Builder b(header());
  const MemoryId tile = b.addMemory(
      {.name = "tile", .type = Type::F16, .space = Space::Shared, .byteOffset = 16, .elements = 8});
  const Value i = b.threadId();
  b.copyAsync(tile, i, kX, i * 4, 16, i < 9);
  b.commitCopies();
  b.waitCopies(0);
  b.barrier();
  const Values a = b.loadMatrix(tile, i, 4, true);
  const Values d =
      b.matrixMultiply(MatrixOp::MmaF16, a, std::span(a).first(2), Values(4, b.real(Type::F32, 0)));
  b.store(kY, i, {{b.shuffleXor(d[0], 16), d[1]}}, i < 9);
  EXPECT_THAT(toString(std::move(b).finish()), HasSubstr(R"(
  shared f16 tile[8] at byte 16

  bool t0 = thread < 9
  copy_async(tile[thread], x[thread * 4], 16 bytes) if t0 else 0
  commit_copies()
  wait_copies(leave 0)
  barrier()
  i32 t1, t2, t3, t4 = load_matrix_transposed(tile[thread])
  f32 t5, t6, t7, t8 = mma_m16n8k16_f16(t1, t2, t3, t4, t1, t2, 0.0, 0.0, 0.0, 0.0)
  f32 t9 = shuffle_xor(t5, 16)
  y[thread] = {t9, t6} if t0
)"));
}

TEST(ThreadPrinter, BracketsWhatCouldBeMisread) {
  using Case = std::pair<Value (*)(Value), std::string>;
  const std::vector<Case> cases = {
      {[](Value i) { return (i + 1) * 2 - 3; }, "(thread + 1) * 2 - 3"},
      {[](Value i) { return 3 - (i - 1); }, "3 - (thread - 1)"},
      {[](Value i) { return ((i >> 2) & 7) ^ (i * 8); }, "((thread >> 2) & 7) ^ (thread * 8)"},
      {[](Value i) { return eq(i & 3, 0) & (i < 9) & ~(i < 2); },
       "(thread & 3) == 0 && thread < 9 && !(thread < 2)"},
      {[](Value i) { return ((i < 1) & (i < 2)) | (i < 3); },
       "(thread < 1 && thread < 2) || thread < 3"},
      {[](Value i) { return -(-i); }, "-(-thread)"},
      {[](Value i) { return select(i < 4, i, -1) + 1; }, "(thread < 4 ? thread : -1) + 1"},
      {[](Value i) { return apply(Scalar::Max, {bitcast(i, Type::F32), cast(i, Type::F32)}); },
       "max(bitcast<f32>(thread), f32(thread))"},
  };
  for (const Case& each : cases) {
    EXPECT_EQ(bodyOf([&](Builder& b, Value i) { b.store(kY, i, {{each.first(i)}}); }),
              "\ny[thread] = " + each.second + "\n");
  }
}

TEST(ThreadPrinter, FoldsNoValuePastAnAssignmentOrIntoALoop) {
  const auto build = [](Builder& b, Value i) {
    const Value v = b.named(b.declare(i), "v");
    const Value before = (v + 1) * 2;
    const Value hoisted = i * 3;
    b.assign(v, v * 5);
    b.store(kY, before, {{v}});
    b.loop(0, v + 1, 1, [&](Value k) { b.store(kY, k, {{hoisted}}); });
  };
  EXPECT_EQ(bodyOf(build), R"(
var i32 v = thread
i32 t0 = (v + 1) * 2
i32 t1 = thread * 3
v = v * 5
y[t0] = v
i32 t2 = v + 1
for (i32 t3 = 0; t3 < t2; t3 += 1) {
  y[t3] = t1
}
)");
}

TEST(ThreadPrinter, ShowsAtomicsAndShuffles) {
  const auto build = [](Builder& b, Value i) {
    b.atomic(kY, i + 1, b.shuffle(i, i - 1), std::nullopt, i < 3);
    b.atomic(kY, i, b.real(Type::F32, 0.5), Scalar::Max);
  };
  EXPECT_EQ(bodyOf(build), R"(
i32 t0 = shuffle(thread, thread - 1)
atomic_store(y[thread + 1], t0) if thread < 3
atomic_max(y[thread], 0.5)
)");
}

TEST(ThreadPrinter, KeepsNamesApart) {
  const auto build = [](Builder& b, Value i) {
    b.store(kY, b.named(i + 1, "x"), {{b.named(i + 2, "x"), b.named(i + 3, "x_1")}});
  };
  const std::string text = bodyOf(build);
  for (const char* line : {"i32 x_1 = ", "i32 x_2 = ", "i32 x_1_1 = "}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
}

TEST(ThreadPrinter, BreaksUpLongExpressions) {
  const std::string text = bodyOf([](Builder& b, Value i) {
    Value sum = i;
    for (int k = 2; k < 100; ++k) sum = sum * k + i;
    b.store(kY, i, {{sum}});
  });
  for (std::size_t start = 0; start < text.size(); start = text.find('\n', start) + 1) {
    EXPECT_LE(text.find('\n', start) - start, 100);
  }
  EXPECT_EQ(std::ranges::count(text, '*'), 98);
}

}  // namespace
}  // namespace gpucg::thread
