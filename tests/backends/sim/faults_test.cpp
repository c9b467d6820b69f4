#include <set>

#include <gmock/gmock.h>

#include "rig.h"

namespace gpucg::backends {
namespace {

using testing::ContainsRegex;
using thread::MemoryId;
using thread::Value;

/// Two blocks of two warps, with an input, an output, an array to update and a shared tile.
struct Site : Rig {
  explicit Site(bool planted, std::uint64_t seed = 0) : Rig(64, {.seed = seed}), faulty(planted) {}

  /// The planted value, or the right one.
  int pick(int wrong, int right) const { return faulty ? wrong : right; }
  void missingBarrier() {
    if (!faulty) b.barrier();
  }
  void keep(Value value) { store(y, own, value); }
  void fillTile() {
    store(tile, i, i);
    b.barrier();
  }
  void copyToTile(int offset = 0) { b.copyAsync(tile, i + offset, x, i, 4); }
  void awaitCopies() {
    b.commitCopies();
    b.waitCopies(0);
  }

  bool faulty;
  MemoryId x = input("x", Type::I32, std::vector<int>(128));
  MemoryId y = output("y", Type::I32, 128);
  MemoryId z = input("z", Type::I32, std::vector<int>(128), true);
  MemoryId tile = shared("tile", Type::I32, 128);
  Value own = b.blockId() * 64 + i;
};

struct Planted {
  const char* name;
  const char* report;  ///< A regular expression.
  void (*build)(Site&);
};

constexpr auto kRaces = std::to_array<Planted>({
    {"ReadAfterAnotherLaneWrites",
     R"(thread (0|32): race: it reads tile\[(1|33)\], which thread (1|33) writes)",
     [](Site& s) {
       s.store(s.tile, s.i, s.i);
       s.missingBarrier();
       s.keep(s.load(s.tile, s.i ^ 1));
     }},
    {"ExchangeBetweenWarps",
     R"(race: it reads tile\[(0|32)\], which thread (0|32) writes|which thread (0|32) reads)",
     [](Site& s) {
       s.fillTile();
       s.store(s.tile, s.i, s.own);
       s.missingBarrier();
       s.keep(s.load(s.tile, s.i ^ 32));
     }},
    {"WriteAfterReadInTheNextIteration", R"(race: it writes tile.*, which thread [0-9]+ reads)",
     [](Site& s) {
       s.b.loop(0, s.at(2), 1, [&](Value k) {
         s.store(s.tile, s.i, k);
         s.b.barrier();
         s.keep(s.load(s.tile, s.i ^ 1));
         s.missingBarrier();
       });
     }},
    {"WriteByTheFirstOfManyReaders", R"(race: it (writes|reads) tile\[0\])",
     [](Site& s) {
       s.fillTile();
       s.keep(s.load(s.tile, s.at(0), s.i < 2));
       s.missingBarrier();
       s.store(s.tile, s.i, s.i, eq(s.i, 0));
     }},
    {"TwoWritesOfOneValue", R"(thread 1: race: it writes tile\[0\], which thread 0 writes)",
     [](Site& s) { s.store(s.tile, s.at(0), s.at(7), s.i < s.pick(2, 1)); }},
    {"ShuffleIsNoBarrier", "race: it reads tile",
     [](Site& s) {
       s.store(s.tile, s.i, s.i);
       const Value partner = s.b.shuffleXor(s.i, 1);
       s.missingBarrier();
       s.keep(s.load(s.tile, partner));
     }},
    {"OneByteOfAnOverlappingArray", R"(race: it (writes bytes\[3\]|reads tile\[2\]))",
     [](Site& s) {
       const MemoryId bytes = s.shared("bytes", Type::U8, 16, 8);
       s.fillTile();
       s.keep(s.load(s.tile, s.i));
       s.missingBarrier();
       s.store(bytes, s.at(3), cast(s.i, Type::U8), eq(s.i, 40));
     }},
    {"MatrixLoadOfALanesOwnRow", R"(warp 0: race: it reads tile\[0\], which thread 0 writes)",
     [](Site& s) {
       s.b.store(s.tile, s.i * 4, thread::Values(4, s.i), s.i < 32);
       s.missingBarrier();
       s.b.when(s.i < 32, [&] { s.keep(s.b.loadMatrix(s.tile, s.i * 4, 4, false)[0]); });
     }},
    {"GlobalWritesOfTwoThreads", R"(race: it writes y\[(0|32)\], which thread (0|32) writes)",
     [](Site& s) { s.store(s.y, s.own & s.pick(~1, ~0), s.i); }},
    {"UpdateInPlaceAtAnotherIndex", R"(race: it writes z.*, which thread [0-9]+ reads)",
     [](Site& s) {
       const Value neighbour = s.load(s.z, s.own ^ 1);
       s.missingBarrier();
       s.store(s.z, s.own, neighbour);
     }},
    {"WritesOfTwoBlocks",
     R"(block \(1, 0, 0\), thread 0: race between blocks: it writes y\[63\], )"
     R"(which thread 63 of block \(0, 0, 0\) writes)",
     [](Site& s) { s.store(s.y, s.b.blockId() * s.pick(63, 64) + s.i, s.at(7)); }},
    {"ReadOfWhatAnEarlierBlockWrites", R"(between blocks: it reads z\[(0|32)\], .* writes)",
     [](Site& s) {
       const Value first = s.load(s.z, s.i);
       s.store(s.z, s.i + s.pick(0, 64), first, eq(s.b.blockId(), 0));
       s.keep(first);
     }},
    {"WriteOfWhatAnEarlierBlockReads", R"(between blocks: it writes z\[(0|32)\], .* reads)",
     [](Site& s) {
       const Value first = s.load(s.z, s.i);
       s.b.barrier();
       s.store(s.z, s.i + s.pick(0, 64), first, eq(s.b.blockId(), 1));
       s.keep(first);
     }},
    {"WrittenMemoryIsAlsoAnInput", "z is written, but has the same address as x",
     [](Site& s) {
       s.store(s.z, s.own, s.load(s.x, s.own));
       if (s.faulty) s.arguments[s.x] = s.arguments[s.z];
     }},
});

constexpr auto kAccesses = std::to_array<Planted>({
    {"ReadPastTheEnd",
     R"(^kernel `k`, block \(1, 0, 0\), thread 63: out of bounds: it reads 4 bytes at x\[128\], )"
     "but x has 128 elements\n  at line [0-9]+: i32 t1 = x",
     [](Site& s) { s.keep(s.load(s.x, s.own + 1, s.own < s.pick(128, 127))); }},
    {"WriteBeforeTheStart", R"(thread 0: out of bounds: it writes 4 bytes at y\[-1\])",
     [](Site& s) { s.store(s.y, s.own - s.pick(1, 0), s.i); }},
    {"OffsetWhoseBytesWrapAround", R"(out of bounds: .* x\[4611686018427387904\])",
     [](Site& s) { s.keep(s.load(s.x, s.b.integer(Type::I64, s.pick(1, 0)) << 62)); }},
    {"VectorThatStraddlesTheEnd", R"(out of bounds: it writes 16 bytes at odd\[4\])",
     [](Site& s) {
       const MemoryId odd = s.shared("odd", Type::I32, s.pick(7, 8), 512);
       s.b.store(odd, s.i * 4, thread::Values(4, s.i), s.i < 2);
     }},
    {"SharedOverrunIntoTheNextArray", R"(thread 63: out of bounds: .* tile\[128\])",
     [](Site& s) {
       s.shared("next", Type::I32, 64, 512);
       s.store(s.tile, s.i + s.pick(65, 64), s.i);
     }},
    {"ReleasedBuffer", "but x is not in allocated memory",
     [](Site& s) {
       s.keep(s.load(s.x, s.own));
       if (s.faulty) s.device.release(s.arguments[s.x]);
     }},
    {"MisalignedVector", R"(misaligned: it reads 16 bytes at x\[2\])",
     [](Site& s) { s.keep(s.b.load(s.x, s.at(s.pick(2, 4)), Type::I32, 4)[0]); }},
    {"MisalignedView", R"(misaligned: it reads 8 bytes at x\[0\])",
     [](Site& s) {
       s.keep(s.b.load(s.x, s.at(0), Type::I32, 2)[0]);
       s.arguments[s.x] += s.pick(4, 8);
     }},
    {"MisalignedMatrixRow", R"(misaligned: it reads 16 bytes at tile\[2\])",
     [](Site& s) {
       s.fillTile();
       s.keep(s.b.loadMatrix(s.tile, s.at(s.pick(2, 4)), 1, false)[0]);
     }},
    {"MisalignedCopy", R"(misaligned: it reads 8 bytes at x\[1\])",
     [](Site& s) { s.b.copyAsync(s.tile, s.i * 2, s.x, s.at(s.pick(1, 2)), 8); }},
    {"MaskedCopyStillWritesItsTarget", R"(out of bounds: it writes 4 bytes at tile\[128\])",
     [](Site& s) { s.b.copyAsync(s.tile, s.i + s.pick(65, 64), s.x, s.i - 999, 4, s.i < 0); }},
    {"UnwrittenShared", R"(thread 63: unwritten memory: it reads tile\[64\])",
     [](Site& s) {
       s.fillTile();
       s.keep(s.load(s.tile, s.i + s.pick(1, 0)));
     }},
    {"SharedOfAnEarlierBlock", R"(block \(1, 0, 0\).*unwritten memory: it reads tile)",
     [](Site& s) {
       s.store(s.tile, s.i, s.i, s.b.blockId() < s.pick(1, 2));
       s.keep(s.load(s.tile, s.i));
     }},
    {"UnwrittenOutput", "unwritten memory: it reads y",
     [](Site& s) {
       if (!s.faulty) s.keep(s.i);
       s.keep(s.load(s.y, s.own) + 1);
     }},
    {"LastByteOfAnInputUnwritten", R"(thread 63: unwritten memory: it reads x\[127\])",
     [](Site& s) {
       s.arguments[s.x] = s.device.allocate(512);
       s.device.upload(s.arguments[s.x], std::vector<std::byte>(s.pick(511, 512)));
       s.keep(s.load(s.x, s.own));
     }},
});

constexpr auto kControl = std::to_array<Planted>({
    {"BarrierOfSomeLanes", "thread 0: divergent barrier: it gets here without thread 5",
     [](Site& s) { s.b.when(ne(s.i, s.pick(5, 64)), [&] { s.b.barrier(); }); }},
    {"BarrierOfOneWarp", "warp 0: divergent barrier: it waits here, but warp 1 has finished",
     [](Site& s) { s.b.when((s.faulty ? s.i : s.own >> 1) < 32, [&] { s.b.barrier(); }); }},
    {"TwoDifferentBarriers", "but warp 1 waits at another barrier",
     [](Site& s) {
       s.b.when(s.own < s.pick(32, 64), [&] { s.b.barrier(); }, [&] { s.b.barrier(); });
     }},
    {"BarrierInALoopOfUnevenLength", "divergent barrier",
     [](Site& s) { s.b.loop(s.i, s.at(s.pick(100, 128)), 64, [&](Value) { s.b.barrier(); }); }},
    {"ShuffleOfSomeLanes", "divergent shuffle: it gets here without thread 31",
     [](Site& s) { s.b.when(s.i < s.pick(31, 32), [&] { s.keep(s.b.shuffleXor(s.i, 1)); }); }},
    {"MatrixLoadOfSomeLanes", "divergent matrix load",
     [](Site& s) {
       s.fillTile();
       s.b.when(s.i < s.pick(8, 32), [&] { s.keep(s.b.loadMatrix(s.tile, s.i * 4, 1, true)[0]); });
     }},
    {"MatrixMultiplyOfSomeLanes", "divergent matrix multiply",
     [](Site& s) {
       s.b.when(s.i < s.pick(48, 32), [&] {
         using thread::Values;
         s.keep(s.b.matrixMultiply(MatrixOp::MmaF16, Values(4, s.i), Values(2, s.i),
                                   Values(4, cast(s.i, Type::F32)))[0]);
       });
     }},
    {"LoopThatStandsStill", "endless loop: a step of 0",
     [](Site& s) { s.b.loop(0, s.at(4), s.pick(0, 1), [&](Value k) { s.keep(k); }); }},
    {"CounterThatOverflows", "endless loop: .* from 1073741824 to -2147483648",
     [](Site& s) {
       s.b.loop(0, s.at((1 << 30) + s.pick(1, 0)), 1 << 30, [&](Value k) { s.keep(k); });
     }},
});

constexpr auto kCopies = std::to_array<Planted>({
    {"BarrierInsteadOfAWait", R"(unfinished copy: it reads tile\[(0|32)\] before thread (0|32))",
     [](Site& s) {
       s.copyToTile();
       s.b.commitCopies();
       if (!s.faulty) s.b.waitCopies(0);
       s.b.barrier();
       s.keep(s.load(s.tile, s.i));
     }},
    {"WaitWithoutACommit", "unfinished copy: it reads tile",
     [](Site& s) {
       s.copyToTile();
       if (!s.faulty) s.b.commitCopies();
       s.b.waitCopies(0);
       s.keep(s.load(s.tile, s.i));
     }},
    {"ReadOfTheGroupThatIsLeftPending", R"(unfinished copy: it reads tile\[(64|96)\])",
     [](Site& s) {
       for (const int stage : {0, 64}) {
         s.copyToTile(stage);
         s.b.commitCopies();
       }
       s.b.waitCopies(1);
       s.keep(s.load(s.tile, s.i + s.pick(64, 0)));
     }},
    {"EmptyGroupThatOneThreadSkips", R"(thread 9: unfinished copy)",
     [](Site& s) {
       s.copyToTile();
       s.b.commitCopies();
       s.b.when(ne(s.i, s.pick(9, 64)), [&] { s.b.commitCopies(); });
       s.b.waitCopies(1);
       s.keep(s.load(s.tile, s.i));
     }},
    {"BarrierBeforeTheWait", "race: it reads tile",
     [](Site& s) {
       s.copyToTile();
       s.b.barrier();
       s.awaitCopies();
       s.missingBarrier();
       s.keep(s.load(s.tile, s.i ^ 1));
     }},
    {"CopyOverWhatIsBeingRead", "race: it writes tile.* reads",
     [](Site& s) {
       s.fillTile();
       s.keep(s.load(s.tile, s.i ^ 1));
       s.missingBarrier();
       s.copyToTile();
     }},
    {"TwoCopiesToOnePlace", "unfinished copy: it writes tile",
     [](Site& s) {
       s.copyToTile();
       if (!s.faulty) s.awaitCopies();
       s.copyToTile();
     }},
    {"SourceChangesInFlight", R"(unfinished copy: z\[[0-9]+\] changes)",
     [](Site& s) {
       s.b.copyAsync(s.tile, s.i, s.z, s.own, 4);
       if (!s.faulty) s.awaitCopies();
       s.store(s.z, s.own, s.at(1));
       s.awaitCopies();
     }},
});

class PlantedFault : public testing::TestWithParam<Planted> {};

TEST_P(PlantedFault, IsCaughtInAnyOrderOfWarpsAndItsRepairPasses) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    Site faulty(true, seed);
    GetParam().build(faulty);
    EXPECT_THAT(faulty.run({2, 1, 1}), ContainsRegex(GetParam().report)) << "seed " << seed;

    Site repaired(false, seed);
    GetParam().build(repaired);
    EXPECT_EQ(repaired.run({2, 1, 1}), "") << "seed " << seed;
  }
}

std::string caseName(const testing::TestParamInfo<Planted>& info) { return info.param.name; }
[[maybe_unused]] void PrintTo(const Planted& planted, std::ostream* out) { *out << planted.name; }

INSTANTIATE_TEST_SUITE_P(Races, PlantedFault, testing::ValuesIn(kRaces), caseName);
INSTANTIATE_TEST_SUITE_P(Accesses, PlantedFault, testing::ValuesIn(kAccesses), caseName);
INSTANTIATE_TEST_SUITE_P(Control, PlantedFault, testing::ValuesIn(kControl), caseName);
INSTANTIATE_TEST_SUITE_P(Copies, PlantedFault, testing::ValuesIn(kCopies), caseName);

TEST(SimulatorFaults, TheSeedAloneDecidesTheReport) {
  const auto reportFor = [](std::uint64_t seed) {
    Rig rig(256, {.seed = seed});
    rig.store(rig.shared("flag", Type::I32, 1), rig.at(0), rig.i, eq(rig.i & 31, 0));
    return rig.run({300, 1, 1});
  };
  std::set<std::string> reports;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    EXPECT_EQ(reportFor(seed), reportFor(seed));
    reports.insert(reportFor(seed));
  }
  EXPECT_GT(reports.size(), 1);
}

TEST(SimulatorFaults, BlocksRaceHoweverFarApartTheyRun) {
  Rig rig(32);
  const Value block = (rig.b.blockId(2) * 10 + rig.b.blockId(1)) * 10 + rig.b.blockId(0);
  rig.store(rig.output("y", Type::I32, 999), select(eq(block, 999), 21, block), rig.i,
            eq(rig.i, 3));
  EXPECT_EQ(rig.run({10, 10, 10}),
            "kernel `k`, block (9, 9, 9), thread 3: race between blocks: it writes y[21], "
            "which thread 3 of block (1, 2, 0) writes");
}

}  // namespace
}  // namespace gpucg::backends
