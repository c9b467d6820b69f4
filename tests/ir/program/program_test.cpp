#include <bit>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/program/printer.h"
#include "ir/program/verifier.h"
#include "sample_program.h"

namespace gpucg::program {
namespace {

TEST(ProgramPrinter, ShowsGuardsSymbolsAllocationsAndLaunches) {
  EXPECT_EQ(toString(sampleProgram()), R"(program scale for sm_80 {
  input x: f32[R, C]
  input w: f32[C] with strides [W]
  R = x.size(0)
  C = x.size(1)
  W = w.stride(0)

  require C >= 1 or R == 0  # line 2: a row is empty
  count = C*R
  allocate t: f32[R, C]
  if C % 4 == 0 and x.address % 16 == 0 {
    launch scale_wide(x, w, out t, i32(count))
      # mul; 128 threads
      grid [(count + 511) // 512] of 128 threads
  } else {
    C_multiplier = division_multiplier32(C)
    launch scale_any(x, w, out t, i32(C_multiplier))
      # mul; 128 threads
      grid [(count + 127) // 128] of 128 threads
  }
  release x
  allocate y: f32[R]
  launch total(t, out y, i64(C), out error_word)
    # sum; 128 threads
    grid [1, R] of 128 threads, 128 shared bytes
  release t
  return y
}
)");
}

TEST(ProgramPrinter, ShowsScalarsFormulasAndLoops) {
  Program program = loopingProgram();
  program.steps[5] = Formula{"pick",
                             Scalar::Select,
                             Type::F64,
                             Type::F64,
                             {1, Index::signedSize("s"), std::bit_cast<std::int64_t>(0.5)}};
  EXPECT_EQ(toString(program), R"(program looping for sm_80 {
  updated input x: f32[N] with strides [S]
  input w: f32[N]
  scalar n: i64
  scalar s: f64
  N = x.size(0)
  S = x.stride(0)

  root: f64 = sqrt(s)
  allocate y: f32[N]
  launch begin(x, out y, i64(root))
    grid [1] of 128 threads
  repeat for round = 0, 1, ... {
    allocate flag: i32[]
    launch test(y, out flag)
      grid [1] of 128 threads
    more = fetch flag
    release flag
    stop unless more >= 1
    offset = n*round
    allocate next: f32[N]
    launch step(y, out next, i64(offset))
      grid [1] of 128 threads
    release y
    move next to y
  }
  launch finish(w, out x)
    grid [1] of 128 threads
  pick: f64 = select(1, s, 0.5)
  release w
  return y
}
)");
}

TEST(ProgramVerifier, AcceptsTheSamples) {
  EXPECT_NO_THROW(verify(sampleProgram()));
  EXPECT_NO_THROW(verify(loopingProgram()));
}

using Damages = std::vector<std::pair<const char*, void (*)(Program&)>>;

void expectRejected(const Program& sound, const Damages& cases) {
  for (const auto& [message, damage] : cases) {
    Program program = sound;
    damage(program);
    EXPECT_THAT([&] { verify(program); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
  }
}

std::vector<Variant>& variantsOf(Program& program) {
  return std::get<Choose>(program.steps[3]).variants;
}

thread::Kernel& lastKernel(Program& program) { return program.kernels[2].code; }

TEST(ProgramVerifier, NamesEachBrokenRule) {
  const Damages cases = {
      {"inputs are not the first", [](Program& p) { std::swap(p.buffers[1], p.buffers[2]); }},
      {"two buffers are named x", [](Program& p) { p.buffers[2].name = "x"; }},
      {"y is returned twice", [](Program& p) { p.outputs.push_back(3); }},
      {"t has 2 sizes, but 1 strides", [](Program& p) { p.buffers[2].strides.pop_back(); }},
      {"symbol K is not visible", [](Program& p) { p.buffers[1].sizes[0] = 2 * Index::size("K"); }},
      {"cannot compute i", [](Program& p) { p.buffers[3].sizes[0] = Index::variable("i"); }},
      {"C is defined twice", [](Program& p) { p.steps[0] = Define{"C", {1}}; }},
      {"'C_multiplier', which is not visible",
       [](Program& p) { lastKernel(p).scalars = p.kernels[1].code.scalars; }},
      {"expects another value of C", [](Program& p) { lastKernel(p).scalars[0].value = {3}; }},
      {"has no guards", [](Program& p) { variantsOf(p).pop_back(); }},
      {"total uses t, which may have no memory",
       [](Program& p) { variantsOf(p)[1].steps.emplace_back(Release{2}); }},
      {"y may be allocated twice",
       [](Program& p) { variantsOf(p)[0].steps.emplace_back(Allocate{3}); }},
      {"the input x is allocated", [](Program& p) { p.steps[0] = Allocate{0}; }},
      {"t is released, but", [](Program& p) { p.steps.emplace_back(Release{2}); }},
      {"t may never be released", [](Program& p) { p.steps.pop_back(); }},
      {"output y may have no memory", [](Program& p) { p.steps.emplace_back(Release{3}); }},
      {"no kernel 3", [](Program& p) { p.steps[0] = Launch{3}; }},
      {"no buffer -1", [](Program& p) { p.steps[0] = Release{-1}; }},
      {"takes t as f16", [](Program& p) { lastKernel(p).memories[0].type = Type::F16; }},
      {"writes the input x", [](Program& p) { p.kernels[0].code.memories[0].written = true; }},
      {"writes y, and takes it twice", [](Program& p) { lastKernel(p).memories[0].buffer = 3; }},
      {"reports failure 1",
       [](Program& p) {
         lastKernel(p).body.edit().push_back({.op = thread::Op::Fail, .immediate = 1});
       }},
  };
  expectRejected(sampleProgram(), cases);
}

Formula& formulaOf(Program& program) { return std::get<Formula>(program.steps[0]); }
Repeat& loopOf(Program& program) { return std::get<Repeat>(program.steps[3]); }

TEST(ProgramVerifier, NamesEachBrokenRuleOfControlFlow) {
  const Damages cases = {
      {"the scalar n is i32", [](Program& p) { p.scalars[0].type = Type::I32; }},
      {"n is defined twice", [](Program& p) { loopOf(p).counter = "n"; }},
      {"y is updated twice, or is not an input", [](Program& p) { p.updated = {0, 2}; }},
      {"finish writes the input x", [](Program& p) { p.updated = {1}; }},
      {"no sqrt from i64 to f64", [](Program& p) { formulaOf(p).operandType = Type::I64; }},
      {"no sqrt from f64 to i64", [](Program& p) { formulaOf(p).type = Type::I64; }},
      {"sqrt does not take 2", [](Program& p) { formulaOf(p).operands.emplace_back(0); }},
      {"more is not visible",
       [](Program& p) { loopOf(p).body[0] = Define{"a", {Index::size("more")}}; }},
      {"offset is not visible", [](Program& p) { loopOf(p).condition = {Index::size("offset")}; }},
      {"round is not visible",
       [](Program& p) { p.steps[4] = Define{"a", {Index::size("round")}}; }},
      {"next is fetched, but", [](Program& p) { loopOf(p).test[2] = Fetch{4, "more"}; }},
      {"flag has memory at the start of only some", [](Program& p) { loopOf(p).test.pop_back(); }},
      {"y has memory at the start of only some",
       [](Program& p) { loopOf(p).body[4] = Release{4}; }},
      {"moves to y, which may have memory", [](Program& p) { loopOf(p).body[3] = Move{2, 4}; }},
      {"next is moved, but", [](Program& p) { p.steps[1] = Move{2, 4}; }},
      {"one is an input", [](Program& p) { p.steps[1] = Move{2, 1}; }},
      {"another type or rank", [](Program& p) { p.buffers[4].type = Type::I32; }},
  };
  expectRejected(loopingProgram(), cases);
}

}  // namespace
}  // namespace gpucg::program
