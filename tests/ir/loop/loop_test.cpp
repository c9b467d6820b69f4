#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/loop/builder.h"
#include "ir/loop/printer.h"
#include "ir/loop/verifier.h"

namespace gpucg::loop {
namespace {

constexpr BufferId kX = 0;
constexpr BufferId kIds = 1;
constexpr BufferId kTop = 2;
constexpr BufferId kY = 3;
constexpr BufferId kPicked = 4;

Buffer buffer(const char* name, Type type, BufferRole role, const std::vector<Index>& sizes) {
  return {name, type, role, sizes, contiguousStrides(sizes), {}};
}

/// Two reductions in turn, a store for each row, and a transposed one for each element.
Nest fusedSoftmax() {
  const Index i = Index::variable("i");
  const Index k = Index::variable("k");
  NestBuilder b({{"i", Index::size("R")}}, {{"k", Index::size("C")}}, {});
  const NodeId x = b.cast(b.load(kX, Type::BF16, {i, k}), Type::F32);
  const NodeId top = b.reduce(Reducer::Max, {x});
  const NodeId weight = b.apply(Scalar::Exp, {b.apply(Scalar::Sub, {x, top})}, true);
  const NodeId total = b.reduce(Reducer::Sum, {weight});
  b.store(kTop, {i}, top);
  b.store(kY, {k, i}, b.cast(b.apply(Scalar::Div, {weight, total}), Type::BF16, true));
  Nest nest = std::move(b).finish();
  nest.operators = {"amax", "softmax"};
  return nest;
}

Nest checkedGather() {
  NestBuilder b({{"n", 4}}, {}, {});
  const Index id = Index::loaded(b.load(kIds, Type::I64, {Index::variable("n")}));
  const NodeId inside =
      b.apply(Scalar::And, {b.test(lessEqual(0, id)), b.test(less(id, Index::size("R")))});
  const NodeId top = b.load(kTop, Type::F32, {id}, b.check(inside, 0));
  b.store(kPicked, {Index::variable("n")}, top);
  return std::move(b).finish();
}

Module example() {
  const Index rows = Index::size("R");
  const Index columns = Index::size("C");
  Module module = {.name = "example",
                   .buffers = {buffer("x", Type::BF16, BufferRole::Input, {rows, columns}),
                               buffer("ids", Type::I64, BufferRole::Input, {4}),
                               buffer("top", Type::F32, BufferRole::Temporary, {rows}),
                               buffer("y", Type::BF16, BufferRole::Output, {columns, rows}),
                               buffer("picked", Type::F32, BufferRole::Output, {4})},
                   .outputs = {kY, kPicked},
                   .failures = {{"no such row", {}}},
                   .hints = {{"R", 8}}};
  module.nests = {fusedSoftmax(), checkedGather()};
  module.requirements = {{{less(0, columns)}, "an empty maximum", {}}};
  return module;
}

TEST(LoopPrinter, NamesSharedValuesOnce) {
  EXPECT_EQ(toString(example()),
            R"text(loops example(x: bf16[R, C], ids: i64[4]) -> (y: bf16[C, R], picked: f32[4]) {
  require C >= 1, "an empty maximum"
  hint R = 8

  top: f32[R]
  # amax, softmax
  for i < R reducing k < C {
    %0 = f32(x[i, k])
    %top = max[k](%0)
    %1 = relaxed_exp(%0 - %top)
    %sum = sum[k](%1)
    top[i] = %top
    y[k, i] = round_bf16(%1 / %sum)
  }

  for n < 4 {
    %ids = ids[n]
    %checked = check(%ids >= 0 and %ids < R, "no such row")
    picked[n] = top[%ids] if %checked
  }
}
)text");
}

TEST(LoopPrinter, BracketsOnlyWhereNeeded) {
  const Module module = {.buffers = {buffer("y", Type::I64, BufferRole::Output, {})}};
  const auto print = [&](Scalar outer, Scalar inner, bool onLeft) {
    NestBuilder b({}, {}, {});
    const NodeId pair = b.apply(inner, {b.index(Index::size("A")), b.index(Index::size("B"))});
    const NodeId c = b.index(Index::size("C"));
    b.store(0, {}, b.apply(outer, {onLeft ? pair : c, onLeft ? c : pair}));
    return toString(module, std::move(b).finish());
  };
  EXPECT_EQ(print(Scalar::Sub, Scalar::Sub, true), "once {\n  y[] = A - B - C\n}\n");
  EXPECT_EQ(print(Scalar::Sub, Scalar::Sub, false), "once {\n  y[] = C - (A - B)\n}\n");
  EXPECT_EQ(print(Scalar::Mul, Scalar::Add, true), "once {\n  y[] = (A + B) * C\n}\n");
  EXPECT_EQ(print(Scalar::Add, Scalar::Mul, false), "once {\n  y[] = C + A * B\n}\n");
  EXPECT_EQ(print(Scalar::Shl, Scalar::And, true), "once {\n  y[] = (A & B) << C\n}\n");
}

TEST(LoopVerifier, AcceptsFusedNests) { EXPECT_NO_THROW(verify(example())); }

TEST(LoopVerifier, NamesEachBrokenRule) {
  struct Fault {
    const char* message;
    void (*plant)(Module&);
  };
  const std::vector<Fault> faults = {
      {"two buffers are named x", [](Module& m) { m.buffers[kTop].name = "x"; }},
      {"1 sizes but 0 strides", [](Module& m) { m.buffers[kTop].strides.clear(); }},
      {"follows other buffers", [](Module& m) { m.buffers[kY].role = BufferRole::Input; }},
      {"listed twice", [](Module& m) { m.outputs.push_back(kY); }},
      {"picked is not listed", [](Module& m) { m.outputs.pop_back(); }},
      {"picked is never stored", [](Module& m) { m.nests.pop_back(); }},
      {"no earlier nest stores top", [](Module& m) { std::swap(m.nests[0], m.nests[1]); }},
      {"picked is stored twice", [](Module& m) { m.nests.push_back(m.nests[1]); }},
      {"two axes are named i", [](Module& m) { m.nests[0].reduced[0].name = "i"; }},
      {"k is not an axis", [](Module& m) { m.nests[0].reduced.clear(); }},
      {"extent of k is not uniform",
       [](Module& m) { m.nests[0].reduced[0].extent = Index::variable("i"); }},
      {"node 5 does not come before", [](Module& m) { m.nests[0].nodes[1].operands = {5}; }},
      {"the load of x is f32", [](Module& m) { m.nests[0].nodes[0].type = Type::F32; }},
      {"1 indices, not 2", [](Module& m) { m.nests[0].nodes[0].indices.pop_back(); }},
      {"operand 0 of sub is bf16", [](Module& m) { m.nests[0].nodes[3].operands[0] = 0; }},
      {"xor does not take f32", [](Module& m) { m.nests[0].nodes[3].op = Scalar::Xor; }},
      {"Thread level", [](Module& m) { m.nests[0].nodes[4].op = Scalar::ApproxExp2; }},
      {"any does not take f32", [](Module& m) { m.nests[0].nodes[2].reducer = Reducer::Any; }},
      {"varies along a reduced axis", [](Module& m) { m.nests[0].stores[0].value = 1; }},
      {"the value for y is f32", [](Module& m) { m.nests[0].stores[1].value = 1; }},
      {"4 elements, but is written 3 times", [](Module& m) { m.nests[1].axes[0].extent = 3; }},
      {"there is no failure 0", [](Module& m) { m.failures.clear(); }},
      {"the guard is i64", [](Module& m) { m.nests[1].nodes.back().guard = 0; }},
      {"a value in an index is bool",
       [](Module& m) { m.nests[1].nodes.back().indices = {Index::loaded(1)}; }},
  };
  for (const Fault& fault : faults) {
    Module module = example();
    fault.plant(module);
    EXPECT_THAT([&] { verify(module); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(fault.message)));
  }
}

}  // namespace
}  // namespace gpucg::loop
