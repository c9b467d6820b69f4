#include <random>
#include <thread>

#include <gmock/gmock.h>

#include "ir/error.h"
#include "rig.h"

namespace gpucg::backends {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using thread::MemoryId;
using thread::Value;

Target withWarpSize(int lanes) {
  Target target = targetNamed("sm_80");
  target.warpSize = lanes;
  return target;
}

/// Random nests of branches, loops and assignments. Each is built into the kernel, and also into a
/// closure that runs it for one thread.
class RandomProgram {
 public:
  using Environment = std::vector<std::uint32_t>;  ///< By register.
  using Action = std::function<void(Environment&)>;

  RandomProgram(Rig& rig, unsigned seed) : b_(rig.b), random_(seed), visible_{rig.i} {
    for (int k = 0; k < 3; ++k) {
      variables_.push_back(b_.declare(rig.i));
      visible_.push_back(variables_.back());
    }
    action_ = block(0);
    registers_ = b_.kernel().registers.size();
  }

  Value result() const { return variables_[0] * 31 + (variables_[1] ^ variables_[2]); }

  std::uint32_t resultOf(std::uint32_t thread) const {
    Environment e(registers_, thread);
    action_(e);
    return e[variables_[0].id()] * 31 + (e[variables_[1].id()] ^ e[variables_[2].id()]);
  }

 private:
  Value any(const thread::Values& values) { return values[random_() % values.size()]; }

  Action block(int depth) {
    const std::size_t outer = visible_.size();
    std::vector<Action> actions(2 + random_() % 6);
    for (Action& action : actions) action = statement(depth);
    visible_.resize(outer);
    return [=](Environment& e) {
      for (const Action& action : actions) action(e);
    };
  }

  Action statement(int depth) {
    const Value x = any(visible_);
    const Value y = any(visible_);
    const auto kind = random_() % (depth < 3 ? 6 : 4);
    if (kind == 4) return branch(x, depth);
    if (kind == 5) return loop(x, y, depth);
    const Value sum = x * 3 + (y >> 1) + 1;
    const Value target = kind < 2 ? any(variables_) : sum;
    if (kind < 2) {
      b_.assign(target, sum);
    } else {
      visible_.push_back(sum);
    }
    return [=](Environment& e) {
      e[target.id()] = e[x.id()] * 3 + (static_cast<std::int32_t>(e[y.id()]) >> 1) + 1;
    };
  }

  Action branch(Value x, int depth) {
    const int bit = 1 << random_() % 7;
    Action body;
    Action otherwise;
    b_.when(
        ne(x & bit, 0), [&] { body = block(depth + 1); }, [&] { otherwise = block(depth + 1); });
    return [=](Environment& e) { ((e[x.id()] & bit) != 0 ? body : otherwise)(e); };
  }

  Action loop(Value x, Value y, int depth) {
    Action body;
    Value counter;
    b_.loop(x & 3, y & 7, 2, [&](Value k) {
      visible_.push_back(counter = k);
      body = block(depth + 1);
      visible_.pop_back();
    });
    return [=](Environment& e) {
      const std::uint32_t end = e[y.id()] & 7;
      for (e[counter.id()] = e[x.id()] & 3; e[counter.id()] < end; e[counter.id()] += 2) body(e);
    };
  }

  thread::Builder& b_;
  std::mt19937 random_;
  thread::Values visible_;
  thread::Values variables_;
  Action action_;
  std::size_t registers_ = 0;
};

TEST(SimulatorExecution, LanesThatDivergeGetWhatEachWouldAlone) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    Rig rig(128, {}, withWarpSize(seed % 2 == 0 ? 32 : 64));
    const MemoryId y = rig.output("y", Type::I32, 128);
    const RandomProgram program(rig, seed);
    rig.store(y, rig.i, program.result());
    ASSERT_EQ(rig.run(), "");
    ASSERT_EQ(rig.read<std::uint32_t>(y),
              tabulate<std::uint32_t>(128, [&](int thread) { return program.resultOf(thread); }))
        << "seed " << seed;
  }
}

TEST(SimulatorExecution, ShufflesSpanTheTargetsWarp) {
  for (const int lanes : {32, 64}) {
    Rig rig(128, {}, withWarpSize(lanes));
    const MemoryId y = rig.output("y", Type::F64, 128);
    Value sum = cast(rig.i, Type::F64);
    for (int distance = 1; distance < lanes; distance *= 2) {
      sum = sum + rig.b.shuffleXor(sum, distance);
    }
    rig.store(y, rig.i, sum);
    ASSERT_EQ(rig.run(), "");
    EXPECT_EQ(rig.read<double>(y), tabulate<double>(128, [&](int thread) {
                return lanes * (thread / lanes * lanes) + lanes * (lanes - 1) / 2;
              }));
  }
}

TEST(SimulatorExecution, BlocksMayWriteNeighbouringBytes) {
  Rig rig(32);
  const MemoryId y = rig.input("y", Type::U8, std::vector<std::uint8_t>(1000, 1), true);
  const Value at = rig.b.blockId() * 3 + rig.i;
  rig.b.when(rig.i < 2, [&] { rig.store(y, at, rig.load(y, at) + cast(at, Type::U8)); });
  ASSERT_EQ(rig.run({333, 1, 1}), "");
  EXPECT_EQ(rig.read<std::uint8_t>(y),
            tabulate<std::uint8_t>(1000, [](int k) { return k % 3 < 2 && k < 999 ? k + 1 : 1; }));
}

TEST(SimulatorExecution, AMaskedLoadGivesZeroAndTouchesNothing) {
  Rig rig(32);
  const MemoryId x = rig.input("x", Type::I64, std::vector<std::int64_t>{-5, -6});
  const MemoryId empty = rig.output("empty", Type::I64, 0);
  const MemoryId y = rig.output("y", Type::I64, 32);
  rig.store(y, rig.i, rig.load(x, rig.i, rig.i < 2) + rig.load(empty, rig.i, rig.i < 0));
  ASSERT_EQ(rig.run(), "");
  EXPECT_EQ(rig.read<std::int64_t>(y),
            tabulate<std::int64_t>(32, [](int k) { return k < 2 ? -5 - k : 0; }));
}

TEST(SimulatorExecution, AFailureSetsTheErrorWordAndGoesOn) {
  for (const int limit : {31, 32}) {
    Rig rig(32);
    const MemoryId y = rig.output("y", Type::I64, 32);
    const Value narrow = rig.b.argument(Type::I32, {Index::size("N")});
    const Value wide = rig.b.argument(Type::I64, {Index::size("M")});
    rig.b.when(rig.i >= narrow, [&] { rig.b.fail(rig.b.boolean(true), 6); });
    rig.store(y, rig.i, wide);
    const runtime::ErrorWord word = rig.device.newErrorWord();
    rig.arguments.insert(rig.arguments.end(), {(7ULL << 32) + limit, 1ULL << 40, word.device});
    ASSERT_EQ(rig.run(), "");
    EXPECT_EQ(*word.host, limit == 31 ? 7 : 0);
    EXPECT_EQ(rig.read<std::int64_t>(y), std::vector<std::int64_t>(32, 1LL << 40));
  }
}

/// The reads of one warp, whose lanes take `count` floats each at a stride.
Traffic trafficOf(thread::Space space, int stride, int count) {
  Rig rig(32, {.statistics = true});
  const MemoryId x = rig.input("x", Type::F32, std::vector<float>(2048));
  const MemoryId y = rig.output("y", Type::F32, 32);
  const MemoryId tile = rig.shared("tile", Type::F32, 2048);
  const MemoryId from = space == thread::Space::Shared ? tile : x;
  rig.b.loop(rig.i, rig.at(2048), 32, [&](Value k) { rig.store(tile, k, cast(k, Type::F32)); });
  rig.b.barrier();
  rig.store(y, rig.i, rig.b.load(from, rig.i * stride, Type::F32, count)[0]);
  EXPECT_EQ(rig.run(), "");
  return rig.device.takeStatistics().at(0).memories[from].reads;
}

TEST(SimulatorStatistics, CountsBankConflictsAndSectors) {
  struct Pattern {
    int stride, count, wavefronts, conflicts, sectors;
    double coalescing;
  };
  for (const Pattern& pattern : {Pattern{1, 1, 1, 0, 4, 1.0},
                                 {0, 1, 1, 0, 1, 0.125},
                                 {2, 1, 2, 1, 8, 0.5},
                                 {32, 1, 32, 31, 32, 0.125},
                                 {33, 1, 1, 0, 32, 0.125},
                                 {2, 2, 2, 0, 8, 1.0},
                                 {4, 4, 4, 0, 16, 1.0},
                                 {32, 4, 32, 28, 32, 0.5},
                                 {36, 4, 4, 0, 32, 0.5}}) {
    SCOPED_TRACE(testing::Message() << pattern.count << " at a stride of " << pattern.stride);
    const Traffic shared = trafficOf(thread::Space::Shared, pattern.stride, pattern.count);
    EXPECT_EQ(shared.wavefronts, pattern.wavefronts);
    EXPECT_EQ(shared.bankConflicts(), pattern.conflicts);
    const Traffic global = trafficOf(thread::Space::Global, pattern.stride, pattern.count);
    EXPECT_EQ(global.sectors, pattern.sectors);
    EXPECT_EQ(global.coalescing(), pattern.coalescing);
  }
}

TEST(SimulatorStatistics, SumsOverBlocksAndIsTakenOnce) {
  Rig rig(64, {.statistics = true});
  const MemoryId y = rig.output("y", Type::I32, 25600);
  rig.store(y, (rig.b.blockId() * 64 + rig.i) * 2, rig.i);
  rig.store(rig.shared("tile", Type::I32, 128), rig.i * 2, rig.i);
  ASSERT_EQ(rig.run({200, 1, 1}), "");
  const LaunchStatistics statistics = rig.device.takeStatistics().at(0);
  EXPECT_EQ(toString(statistics),
            "k writes y: 400 requests, 3200 sectors, 50% used\n"
            "k writes tile: 400 requests, 800 wavefronts, 400 bank conflicts\n");
  EXPECT_EQ(statistics.total().requests, 800);
  EXPECT_TRUE(rig.device.takeStatistics().empty());
}

auto isRefused(const char* message) {
  return testing::Throws<runtime::Error>(
      testing::AllOf(testing::Property(&runtime::Error::kind, runtime::ErrorKind::Device),
                     testing::Property(&runtime::Error::what, HasSubstr(message))));
}

TEST(SimulatorDevice, RefusesWhatADriverWould) {
  Rig rig(32);
  rig.store(rig.shared("tile", Type::I32, 32), rig.i, rig.i);
  Simulator& device = rig.device;
  const std::string ticket = device.add(std::move(rig.b).finish());
  EXPECT_THAT([&] { device.load({"k", ".version 8.0", 128}); }, isRefused("not a ticket"));
  EXPECT_THAT([&] { device.load({"k", ticket, 1 << 20}); }, isRefused("a block has at most"));

  runtime::KernelHandle kernel = device.load({"k", ticket, 128});
  const std::array<std::uint64_t, 1> surplus = {};
  const std::vector<std::pair<runtime::LaunchRequest, const char*>> requests = {
      {{nullptr, {1, 1, 1}, 32, 128}, "not loaded here"},
      {{kernel, {0, 1, 1}, 32, 128}, "0 blocks along dimension 0"},
      {{kernel, {1, 65536, 1}, 32, 128}, "65536 blocks along dimension 1"},
      {{kernel, {1, 1, 1}, 64, 128}, "64 threads a block"},
      {{kernel, {1, 1, 1}, 32, 64}, "64 bytes of shared memory"},
      {{kernel, {1, 1, 1}, 32, 128, surplus}, "with 1 arguments: it takes 0"}};
  for (const auto& request : requests) {
    EXPECT_THAT([&] { device.launch(request.first); }, isRefused(request.second));
  }
  device.launch({kernel, {1, 1, 1}, 32, 128});

  std::array<std::byte, 8> bytes = {};
  const runtime::Address address = device.allocate(8);
  EXPECT_EQ(address % 256, 0);
  EXPECT_THAT([&] { device.upload(address + 1, bytes); }, isRefused("not within an allocation"));
  device.release(address);
  EXPECT_THAT([&] { device.download(bytes, address); }, isRefused("not within an allocation"));
  EXPECT_THAT([&] { device.allocate(std::size_t{1} << 60); }, isRefused("out of memory"));
}

TEST(SimulatorDevice, TakesOnlyVerifiedAndLegalizedKernels) {
  Rig complex(32);
  complex.store(complex.output("y", Type::F32, 32), complex.i,
                thread::apply(Scalar::Erf, {cast(complex.i, Type::F32)}));
  EXPECT_THAT([&] { complex.run(); }, ThrowsMessage<Error>(HasSubstr("not legalized")));

  Rig careless(32);
  careless.store(careless.input("x", Type::I32, std::vector<int>(32)), careless.i, careless.i);
  EXPECT_THAT([&] { careless.run(); }, ThrowsMessage<Error>(HasSubstr("not marked as written")));
}

TEST(SimulatorDevice, LaunchesFromSeveralThreadsTakeTurns) {
  Rig rig(32);
  const MemoryId y = rig.input("y", Type::I32, std::vector<int>(256), true);
  const Value at = rig.b.blockId() * 32 + rig.i;
  rig.store(y, at, rig.load(y, at) + 1);
  runtime::KernelHandle kernel = rig.device.load({"k", rig.device.add(std::move(rig.b).finish())});
  std::array<std::thread, 4> callers;
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int k = 0; k < 25; ++k) rig.device.launch({kernel, {8, 1, 1}, 32, 0, rig.arguments});
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(rig.read<int>(y), std::vector<int>(256, 100));
}

}  // namespace
}  // namespace gpucg::backends
