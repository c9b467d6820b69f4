#include "backends/llvm/amdgpu.h"

#include <csignal>
#include <future>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/thread/builder.h"
#include "ir/thread/verifier.h"
#include "kernels.h"
#include "runtime/hip/code_object.h"

namespace gpucg::backends {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using thread::Builder;
using thread::Value;

std::string assemblyOf(const thread::Kernel& kernel, std::string_view arch = "gfx942") {
  thread::verify(kernel, targetNamed(arch));
  return emitAmdgcn(kernel, targetNamed(arch));
}

/// A kernel of one wave that stores what `compute` gives.
thread::Kernel kernelOf(Type type,
                        const std::function<Value(Builder&, thread::MemoryId, Value)>& compute) {
  Builder builder({.name = "k", .threads = 64});
  const thread::MemoryId x = builder.addMemory({.name = "x", .type = type, .written = true});
  const thread::MemoryId y = builder.addMemory({.name = "y", .type = type, .written = true});
  const Value id = builder.threadId();
  builder.store(y, id, {{compute(builder, x, builder.load(y, id, type, 1)[0])}});
  return std::move(builder).finish();
}

/// The link fails if an operation needs a library.
TEST(Amdgpu, EveryOperationLinksOnEveryArch) {
  for (const Type type : kAllTypes) {
    const thread::Kernel kernel = samples::everyOperation(type);
    for (const Target& target : allTargets()) {
      if (target.vendor != Vendor::Amd) continue;
      EXPECT_EQ(runtime::hip::kernelIn(emitCodeObject(kernel, target)), kernel.name);
    }
  }
}

TEST(Amdgpu, MaskedLoadsAreWideAndDoNotBranch) {
  for (const Type type : {Type::U8, Type::BF16, Type::F64}) {
    thread::Kernel kernel = samples::convert(type, type, 16 / byteSize(type), true);
    for (thread::Instruction& instruction : kernel.body.edit()) {
      if (instruction.op == thread::Op::Store) instruction.mask.reset();
    }
    const std::string assembly = assemblyOf(kernel);
    EXPECT_THAT(assembly, ContainsRegex("global_load_dwordx4.*global_load_dwordx4"));
    EXPECT_THAT(assembly, Not(ContainsRegex("s_cbranch|saveexec")));
  }
}

TEST(Amdgpu, ShufflesAmongSixteenLanesStayInRegisters) {
  const auto shuffle = [](int lanes) {
    return assemblyOf(kernelOf(Type::F32, [&](Builder& builder, thread::MemoryId, Value value) {
      return builder.shuffleXor(value, lanes);
    }));
  };
  EXPECT_THAT(shuffle(1), HasSubstr("quad_perm:[1,0,3,2]"));
  EXPECT_THAT(shuffle(2), HasSubstr("quad_perm:[2,3,0,1]"));
  EXPECT_THAT(shuffle(4), ContainsRegex(R"(row_half_mirror.*quad_perm:\[3,2,1,0\])"));
  EXPECT_THAT(shuffle(8), HasSubstr("row_ror:8"));
  EXPECT_THAT(shuffle(15), Not(HasSubstr("ds_bpermute")));
  EXPECT_THAT(shuffle(32), HasSubstr("ds_bpermute"));
}

/// On gfx942 `sc1` is the scope of the device, which reaches past the cache of one die.
TEST(Amdgpu, SignalsReachTheWholeDevice) {
  const auto signals = [](thread::Order order) {
    return assemblyOf(kernelOf(Type::I64, [&](Builder& builder, thread::MemoryId x, Value value) {
      const Value id = builder.threadId();
      builder.zeroBeforeLaunch(x, 128);
      builder.publish(x, id, value, order, id < 3);
      return builder.fetchAdd(x, id + 64, builder.await(x, id, value, order, id < 5), order);
    }));
  };
  const std::string relaxed = signals(thread::Order::Relaxed);
  EXPECT_THAT(
      relaxed,
      ContainsRegex(
          "global_store_dwordx2[^\n]* sc1.*global_load_dwordx2[^\n]* sc1.*global_atomic_add_x2"));
  EXPECT_THAT(relaxed, Not(HasSubstr("buffer_wbl2")));
  EXPECT_THAT(signals(thread::Order::Ordered), ContainsRegex("buffer_wbl2 sc1.*buffer_inv sc1"));
}

/// Before gfx942, the instruction does nothing in memory that the host shares.
TEST(Amdgpu, FloatsAreAddedAtomicallyInAnyKindOfMemory) {
  const thread::Kernel kernel =
      kernelOf(Type::F32, [](Builder& builder, thread::MemoryId x, Value value) {
        builder.atomic(x, builder.threadId(), value, Scalar::Add, value > 0);
        return value;
      });
  EXPECT_THAT(assemblyOf(kernel, "gfx942"), HasSubstr("global_atomic_add_f32"));
  EXPECT_THAT(assemblyOf(kernel, "gfx90a"), HasSubstr("global_atomic_cmpswap"));
}

TEST(Amdgpu, SubnormalsAreKept) {
  const std::string assembly = assemblyOf(samples::convert(Type::F32, Type::F16, 4, false));
  EXPECT_THAT(assembly, HasSubstr(".amdhsa_float_denorm_mode_32 3"));
  EXPECT_THAT(assembly, HasSubstr(".amdhsa_float_denorm_mode_16_64 3"));
}

TEST(Amdgpu, ThreadsGetTheSameCodeObject) {
  const thread::Kernel kernel = samples::everyOperation(Type::I32);
  const auto emit = [&] { return emitCodeObject(kernel, targetNamed("gfx1100")); };
  const std::string wanted = emit();
  std::array<std::future<std::string>, 4> results;
  for (auto& result : results) result = std::async(std::launch::async, emit);
  for (auto& result : results) EXPECT_TRUE(result.get() == wanted);
}

TEST(Amdgpu, LinkingLeavesSignalHandlersAlone) {
  const auto signalStack = [] {
    stack_t stack = {};
    ::sigaltstack(nullptr, &stack);
    return stack.ss_sp;
  };
  const void* stack = signalStack();
  const auto before = std::signal(SIGUSR1, SIG_IGN);
  emitCodeObject(samples::convert(Type::F32, Type::F16, 4, false), targetNamed("gfx90a"));
  EXPECT_EQ(std::signal(SIGUSR1, before), SIG_IGN);
  EXPECT_EQ(signalStack(), stack);
}

}  // namespace
}  // namespace gpucg::backends
