#include "backends/llvm/nvptx.h"
#include "hopper.h"

namespace gpucg::backends {
namespace {

using testing::HasSubstr;
using testing::Not;

/// After some work in shared memory, it copies elements in rounds.
std::string ptxOfCopy(int rounds, std::string_view arch) {
  Hopper rig(32);
  const MemoryId x = rig.input("x", Type::I32, std::vector<int>(256));
  const MemoryId y = rig.output("y", Type::I32, 256);
  rig.store(rig.shared("tile", Type::I32, 32), rig.i, rig.i);
  rig.b.barrier();
  rig.b.when(rig.i < 9, [&] {
    for (int round = 0; round < rounds; ++round) {
      const Value place = rig.i + 32 * round;
      rig.store(y, place, rig.load(x, place) + rig.load(x, place + 128, rig.i > 2));
    }
  });
  rig.prove();
  return emitPtx(rig.kernel, targetNamed(arch));
}

TEST(EarlyStart, AKernelWaitsJustBeforeItsFirstAccessAndTakesNothingAsConstant) {
  const std::string ptx = ptxOfCopy(2, "sm_90a");
  std::size_t place = 0;
  for (const char* step :
       {"bar.sync", "griddepcontrol.wait", "launch_dependents", "bra", "ld.global"}) {
    ASSERT_THAT(ptx, HasSubstr(step));
    EXPECT_LT(std::exchange(place, ptx.find(step)), ptx.find(step)) << step;
  }
  EXPECT_THAT(ptx, Not(HasSubstr(".nc")));
}

TEST(EarlyStart, ManyLoadsBehindStoresOutweighIt) {
  EXPECT_THAT(ptxOfCopy(3, "sm_90a"),
              testing::AllOf(Not(HasSubstr("griddepcontrol.wait")), HasSubstr("launch_dependents"),
                             HasSubstr("ld.global.nc")));
}

TEST(EarlyStart, OnlyTheBranchThatAThreadTakesCounts) {
  Hopper rig(32);
  const MemoryId x = rig.input("x", Type::I32, std::vector<int>(256));
  const MemoryId y = rig.output("y", Type::I32, 256);
  const auto copyTwice = [&] {
    for (const int start : {0, 32}) rig.store(y, rig.i + start, rig.load(x, rig.i + start));
  };
  rig.b.when(rig.i < 9, copyTwice, copyTwice);
  rig.prove();
  EXPECT_THAT(emitPtx(rig.kernel, targetNamed("sm_90a")), HasSubstr("griddepcontrol.wait"));
}

TEST(EarlyStart, OlderArchsLackIt) {
  EXPECT_THAT(ptxOfCopy(1, "sm_80"), Not(HasSubstr("griddepcontrol")));
}

}  // namespace
}  // namespace gpucg::backends
