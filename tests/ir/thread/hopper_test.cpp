#include <gmock/gmock.h>

#include "ir/error.h"
#include "ir/thread/builder.h"
#include "ir/thread/printer.h"
#include "ir/thread/verifier.h"

namespace gpucg::thread {
namespace {

/// Well formed, though it would not run.
Kernel hopperKernel() {
  Builder b({.name = "k", .threads = 128, .cluster = {2, 1, 1}});
  const MemoryId x = b.addMemory({.name = "x", .type = Type::F16});
  const MemoryId flags = b.addMemory({.name = "flags", .type = Type::I32});
  const Value i = b.threadId();
  const SharedPlace tile = {
      b.addMemory({.name = "tile", .type = Type::F16, .space = Space::Shared, .elements = 512}), i};
  const SharedPlace full = {b.addMemory({.name = "full",
                                         .type = Type::I64,
                                         .space = Space::Shared,
                                         .byteOffset = 1024,
                                         .elements = 2}),
                            i};
  const Index size = Index::size("N");
  const int map = b.addTensorMap(
      {.memory = x, .sizes = {size, 9}, .strides = {size}, .box = {64, 8}, .swizzleBytes = 128});
  b.zeroBeforeLaunch(flags, 4);
  const Value one = b.named(b.elect(), "one");
  b.setRegisters(40);
  b.initMbarrier(full, 2, one);
  b.clusterArrive(false);
  b.clusterWait();
  b.storeToPeer(tile.memory, b.clusterRank(), i, {{i}});
  b.publish(flags, i, b.await(flags, i, i, Order::Relaxed, one), Order::Ordered);
  b.arriveExpecting(full, i);
  b.multicastTensor(tile, map, {{i, i}}, full, i, one);
  b.waitMbarrier(full, i);
  Values sums(4);
  for (Value& sum : sums) sum = b.named(b.declare(b.real(Type::F32, 0)), "c");
  b.fenceProducts();
  b.multiplyAsync(MatrixOp::WgmmaF16, Values(4, i), {tile, {128, 16, 1024, true}}, sums, one);
  b.commitProducts();
  b.waitProducts(1);
  b.arriveAtPeer(full, i);
  b.storeMatrix(tile.memory, i, {{i}}, true);
  b.fenceAsync();
  b.namedBarrier(i, 64);
  b.storeTensor(tile, map, {{i, i}});
  b.commitStores();
  b.waitStores(0);
  return std::move(b).finish();
}

TEST(HopperInstructions, Print) {
  EXPECT_EQ(toString(hopperKernel()),
            R"(kernel k(f16* x, i32* flags, i64 N) {
  threads 128, resident blocks 1
  cluster 2 x 1 x 1
  map0 of x[0]: sizes [N, 9], strides [N], box [64, 8], swizzle 128
  zeroed flags[4]
  shared f16 tile[512] at byte 0
  shared i64 full[2] at byte 1024

  bool one = elect()
  set_registers(40)
  init_mbarrier(full[thread], 2 arrivals) if one
  relaxed_cluster_arrive()
  cluster_wait()
  store_to_peer(tile[thread], rank cluster_rank(), thread)
  i32 t0 = relaxed_await(flags[thread], thread) if one else 0
  publish(flags[thread], t0)
  arrive(full[thread], expect thread bytes)
  multicast_tensor(tile[thread], map0[thread, thread], full[thread], peers thread) if one
  wait_mbarrier(full[thread], parity thread)
  var f32 c = 0.0
  var f32 c_1 = 0.0
  var f32 c_2 = 0.0
  var f32 c_3 = 0.0
  fence_products()
  wgmma_f16({c, c_1, c_2, c_3}, {thread, thread, thread, thread}, )"
            R"(tile[thread] (swizzle 128, leading 16, stride 1024, transposed), accumulate one)
  commit_products()
  wait_products(leave 1)
  arrive_at_peer(full[thread], rank thread)
  store_matrix_transposed(tile[thread], thread)
  fence_async()
  named_barrier(thread, 64 threads)
  store_tensor(map0[thread, thread], tile[thread])
  commit_stores()
  wait_stores(leave 0)
}
)");
}

struct Editor : Kernel {
  Instruction& operator[](Op op) { return *std::ranges::find(body.edit(), op, &Instruction::op); }
};

struct Damage {
  const char* message;
  void (*apply)(Editor&);
};

constexpr auto kDamages = std::to_array<Damage>({
    {"no cluster of 2 x 9 x 1 blocks", [](Editor& k) { k.cluster[1] = 9; }},
    {"flags is zeroed, but is not a written", [](Editor& k) { k.memories[1].written = false; }},
    {"flags is not zeroed", [](Editor& k) { k.memories[1].zeroed.reset(); }},
    {"there is no i64 argument 0", [](Editor& k) { k.scalars[0].type = Type::I32; }},
    {"memory 2 is not a global one", [](Editor& k) { k.tensorMaps[0].memory = 2; }},
    {"2 sizes, 0 strides", [](Editor& k) { k.tensorMaps[0].strides.clear(); }},
    {"no box has a side of 257", [](Editor& k) { k.tensorMaps[0].box[1] = 257; }},
    {"cannot have rows of 64", [](Editor& k) { k.tensorMaps[0].box[0] = 32; }},
    {"x is not f32", [](Editor& k) { k.tensorMaps[0].roundsToTf32 = true; }},
    {"stores to x, which is not marked", [](Editor& k) { k.memories[0].written = false; }},
    {"there is no tensor map 1", [](Editor& k) { k[Op::StoreTensor].immediate = 1; }},
    {"it has 4 operands, but must have 5",
     [](Editor& k) { k[Op::MulticastTensor].operands.pop_back(); }},
    {"the mbarriers tile must be i64", [](Editor& k) { k[Op::Arrive].memory = 2; }},
    {"no phase takes 0 arrivals", [](Editor& k) { k[Op::InitMbarrier].immediate = 0; }},
    {"x must be shared", [](Editor& k) { k[Op::StoreToPeer].memory = 0; }},
    {"48 threads are not whole warps", [](Editor& k) { k[Op::NamedBarrier].immediate = 48; }},
    {"no thread can have 20 registers", [](Editor& k) { k[Op::SetRegisters].immediate = 20; }},
    {"96 threads are not whole groups", [](Editor& k) { k.threads = 96; }},
    {"no product has 6 columns", [](Editor& k) { k[Op::MultiplyAsync].operands.pop_back(); }},
    {"is assigned twice",
     [](Editor& k) { k[Op::MultiplyAsync].operands[7] = k[Op::Declare].results[0]; }},
    {"was not declared",
     [](Editor& k) { k[Op::MultiplyAsync].operands[7] = k[Op::Constant].results[0]; }},
    {"no swizzle of 16 bytes", [](Editor& k) { k[Op::MultiplyAsync].tiles[0].swizzleBytes = 16; }},
    {"a step of 8 bytes", [](Editor& k) { k[Op::MultiplyAsync].tiles[0].strideBytes = 8; }},
    {"only 16-bit operands", [](Editor& k) { k[Op::MultiplyAsync].matrix = MatrixOp::WgmmaTf32; }},
    {"is not a group's", [](Editor& k) { k[Op::MultiplyAsync].matrix = MatrixOp::MmaF16; }},
});

void expectComplaint(const Kernel& kernel, std::string_view arch, const char* message) {
  EXPECT_THAT([&] { verify(kernel, targetNamed(arch)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
}

TEST(HopperInstructions, TheVerifierNamesEachKindOfDamage) {
  verify(hopperKernel(), targetNamed("sm_90a"));
  for (const Damage& damage : kDamages) {
    Editor kernel{hopperKernel()};
    damage.apply(kernel);
    expectComplaint(kernel, "sm_90a", damage.message);
  }
  expectComplaint(hopperKernel(), "sm_90", "sm_90 has no set_registers");
  expectComplaint(hopperKernel(), "sm_80", "sm_80 has no cluster");
}

}  // namespace
}  // namespace gpucg::thread
