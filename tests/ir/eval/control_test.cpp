// Scalars, formulas, mutations and controls.

#include <bit>
#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/eval/check.h"
#include "ir/eval/evaluate.h"
#include "ir/eval/host.h"
#include "ir/loop/printer.h"
#include "sketch.h"

namespace gpucg::eval {
namespace {

using loop::Module;
using testing::HasSubstr;
using Values = std::vector<double>;

std::int64_t bitsOf(double x) { return std::bit_cast<std::int64_t>(x); }

Index symbol(const char* name) { return Index::signedSize(name); }

TEST(Formulas, FeedEachOtherAndRequirements) {
  loop::Preamble preamble = {
      .formulas = {{"d", Scalar::Cast, Type::I64, Type::F64, {symbol("n") + 1}},
                   {"root", Scalar::Sqrt, Type::F64, Type::F64, {symbol("d")}},
                   {"small", Scalar::Lt, Type::F64, Type::I64, {symbol("root"), bitsOf(2)}},
                   {"picked",
                    Scalar::Select,
                    Type::F64,
                    Type::F64,
                    {symbol("small"), bitsOf(-1.5), symbol("root")}},
                   {"whole", Scalar::Cast, Type::F64, Type::I64, {symbol("picked")}}},
      .requirements = {{{lessEqual(0, symbol("whole"))}, "too small", {}}}};
  SizeValues sizes = {{"n", 9}};
  runPreamble(preamble, sizes);
  EXPECT_EQ(sizes["root"], bitsOf(std::sqrt(10)));
  EXPECT_EQ(sizes["whole"], 3);
  sizes["n"] = 2;
  EXPECT_THAT([&] { runPreamble(preamble, sizes); },
              testing::ThrowsMessage<Error>(HasSubstr("too small (whole = -1)")));
}

/// While `x[0] / 3 < 10`, doubles `x` and adds the round. Then `y` is that, or its negative unless
/// `n > 0`, and the input gets `y + 1`.
class Controls : public testing::Test {
 protected:
  Controls() {
    x = s.input("x", Type::F32, {2});
    s.module.scalars = {{"n"}};
    const BufferId carried = s.temporary(Type::F32, {2});
    const BufferId first = map(x, Scalar::Add, 0);

    loop::Repeat repeat = {.initial = {{carried, first}}, .counter = "round"};
    repeat.test = s.block([&] {
      const BufferId goesOn = s.tensor({}, {}, [&](Body& n) {
        const NodeId third = n.apply(Scalar::Div, {n.at(carried, {0}), n.number(Type::F32, 3)});
        return n.apply(Scalar::Lt, {third, n.number(Type::F32, 10)});
      });
      s.control(loop::Fetch{goesOn, "more"});
    });
    repeat.condition = {symbol("more"), Relation::NonZero};
    repeat.body = s.block([&] {
      const BufferId doubled = map(carried, Scalar::Mul, 2);
      const BufferId next = s.tensor({2}, {}, [&](Body& n) {
        const NodeId round = n.cast(n.index(Index::size("round")), Type::F32);
        return n.apply(Scalar::Add, {n.at(doubled, {n.i}), round});
      });
      repeat.next = {{carried, next}};
    });
    s.control(std::move(repeat));

    y = s.temporary(Type::F32, {2});
    loop::Branch branch = {.condition = less(0, symbol("n"))};
    for (const int sign : {1, -1}) {
      loop::Branch::Side& side = branch.sides[sign > 0 ? 0 : 1];
      side.block = s.block([&] { side.results = {{y, map(carried, Scalar::Mul, sign)}}; });
    }
    s.control(std::move(branch));
    updated = map(y, Scalar::Add, 1);
    s.module.mutations = {{x, updated}};
    s.output(y);
  }

  BufferId map(BufferId from, Scalar op, double operand) {
    return s.tensor({2}, {}, [&](Body& n) {
      return n.apply(op, {n.at(from, {n.i}), n.number(Type::F32, operand)});
    });
  }

  std::vector<Values> results(const Values& start, std::int64_t n) const {
    const std::vector inputs = {s.holding(x, start)};
    const std::vector<HostTensor> tensors = evaluate(s.module, {{"n", n}}, inputs);
    return {valuesOf(tensors.at(0)), valuesOf(tensors.at(1))};
  }

  std::string verdict(const Values& start, const Values& got, const Fetched& fetched = {},
                      double added = 1) const {
    const std::vector inputs = {s.holding(x, start)};
    const Observed observed = {{y, s.holding(y, got)},
                               {updated, s.holding(updated, {got[0] + added, got[1] + 1})}};
    const CheckReport report = check(s.module, s.module, {{"n", 1}}, inputs, observed, {}, fetched);
    return report.mismatch ? toString(*report.mismatch) : toString(report);
  }

  Sketch s;
  BufferId x;
  BufferId y;
  BufferId updated;
};

TEST_F(Controls, AreEvaluated) {
  EXPECT_EQ(results({5, 1}, 1), std::vector<Values>({{44, 12}, {45, 13}}));
  EXPECT_EQ(results({5, 1}, -1), std::vector<Values>({{-44, -12}, {-43, -11}}));
  EXPECT_EQ(results({50, 1}, 1), std::vector<Values>({{50, 1}, {51, 2}}));
}

TEST_F(Controls, AreChecked) {
  EXPECT_THAT(verdict({5, 1}, {44, 12}), HasSubstr("passed: all 4 elements"));
  EXPECT_THAT(verdict({5, 1}, {44, 12}, {1, 1, 1, 0}), HasSubstr("passed: all 4 elements"));
  EXPECT_THAT(verdict({5, 1}, {21, 5}), HasSubstr("[0] is 21.0, but should be 44.0"));
  EXPECT_THAT(verdict({5, 1}, {-44, -12}), HasSubstr("[0] is -44.0, but should be 44.0"));
  EXPECT_THAT(verdict({5, 1}, {44, 12}, {}, 0), HasSubstr("[0] is 44.0, but should be 45.0"));
  EXPECT_THAT(verdict({5, 1}, {21, 5}, {1, 1, 0}), HasSubstr("[] is false, but should be true"));
}

TEST_F(Controls, InDoubtFollowTheDeviceOrAreNotChecked) {
  EXPECT_THAT(verdict({30, 1}, {30, 1}, {0}), HasSubstr("passed"));
  EXPECT_THAT(verdict({30, 1}, {60, 2}, {1, 0}), HasSubstr("passed"));
  EXPECT_THAT(verdict({30, 1}, {60, 2}, {0}), HasSubstr("should be 30.0"));
  EXPECT_THAT(verdict({30, 1}, {60, 2}), HasSubstr("incomplete, since the host may have read"));
}

TEST_F(Controls, ArePrinted) {
  EXPECT_EQ(toString(s.module), R"text(loops sketch(x: f32[2], n: int) -> (t5: f32[2]) {
  t1: f32[2]
  for i < 2 {
    t1[i] = x[i] + 0.0
  }

  t0: f32[2]
  t0 <- t1
  repeat counting round {
    t2: bool[]
    once {
      t2[] = t0[0] / 3.0 < 10.0
    }

    more = fetch(t2)
  }
  while more != 0 {
    t3: f32[2]
    for i < 2 {
      t3[i] = t0[i] * 2.0
    }

    t4: f32[2]
    for i < 2 {
      t4[i] = t3[i] + f32(round)
    }
    t0 <- t4
  }

  if n >= 1 {
    t6: f32[2]
    for i < 2 {
      t6[i] = t0[i] * 1.0
    }
    t5 <- t6
  }
  else {
    t7: f32[2]
    for i < 2 {
      t7[i] = t0[i] * -1.0
    }
    t5 <- t7
  }

  t8: f32[2]
  for i < 2 {
    t8[i] = t5[i] + 1.0
  }

  update x = t8
}
)text");
}

TEST_F(Controls, AreVerified) {
  using loop::Branch;
  using loop::Repeat;
  struct Fault {
    const char* message;
    void (*plant)(Module&, Repeat&, Branch&);
  };
  const std::vector<Fault> faults = {
      {"out of order", [](Module& m, Repeat&, Branch&) { m.controls[1].place = 0; }},
      {"n is defined twice", [](Module&, Repeat& r, Branch&) { r.counter = "n"; }},
      {"more is used outside its block",
       [](Module&, Repeat& r, Branch& b) { b.condition = r.condition; }},
      {"more is used before it is defined",
       [](Module& m, Repeat& r, Branch&) { m.requirements = {{{r.condition}}}; }},
      {"two handovers have different", [](Module&, Repeat& r, Branch&) { r.next.clear(); }},
      {"sides have different", [](Module&, Repeat&, Branch& b) { b.sides[1].results.clear(); }},
      {"did not store it", [](Module&, Repeat& r, Branch&) { r.next[0].from = r.next[0].to; }},
      {"after its handover",
       [](Module& m, Repeat& r, Branch&) { m.nests[1].nodes[0].buffer = r.initial[0].from; }},
      {"outside its block",
       [](Module& m, Repeat& r, Branch&) {
         m.nests[1].nodes[0].buffer = r.body.nests[0].stores[0].buffer;
       }},
      {"not row-major", [](Module& m, Repeat&, Branch&) { m.buffers[m.outputs[0]].strides = {2}; }},
      {"x does not have one element",
       [](Module&, Repeat& r, Branch&) {
         std::get<loop::Fetch>(r.test.controls[0].kind).source = 0;
       }},
      {"x is updated twice",
       [](Module& m, Repeat&, Branch&) { m.mutations.push_back(m.mutations[0]); }},
      {"is no temporary", [](Module& m, Repeat&, Branch&) { m.mutations[0].value = m.outputs[0]; }},
      {"sqrt does not take i64",
       [](Module& m, Repeat&, Branch&) {
         m.formulas = {{"r", Scalar::Sqrt, Type::I64, Type::I64, {1}}};
       }},
  };
  for (const Fault& fault : faults) {
    Module module = s.module;
    fault.plant(module, std::get<Repeat>(module.controls[0].kind),
                std::get<Branch>(module.controls[1].kind));
    EXPECT_THAT([&] { verify(module); }, testing::ThrowsMessage<Error>(HasSubstr(fault.message)));
  }
}

/// `y` has `count[0]` elements, which must be from 3 to 9.
TEST(Fetch, GivesSizesAndGetsLegalRandomValues) {
  Sketch s;
  const BufferId count = s.input("count", Type::I32, {1});
  const Index k = Index::size("k");
  s.control(loop::Fetch{count, "k", {.requirements = {{{lessEqual(3, k)}}, {{lessEqual(k, 9)}}}}});
  s.output(s.tensor({k}, {}, [](Body& n) { return n.index(n.i); }));
  std::set<std::int64_t> lengths;
  for (int seed = 0; seed < 60; ++seed) {
    const std::vector inputs = {randomInput(s.module, {}, count, seed)};
    lengths.insert(evaluate(s.module, {}, inputs)[0].sizes[0]);
  }
  EXPECT_EQ(lengths, std::set<std::int64_t>({3, 4, 5, 6, 7, 8, 9}));
}

}  // namespace
}  // namespace gpucg::eval
