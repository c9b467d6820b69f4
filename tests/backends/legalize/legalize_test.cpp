#include "backends/legalize/legalize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include <gtest/gtest.h>

#include "ir/thread/builder.h"
#include "ir/thread/verifier.h"
#include "measure/accuracy.h"
#include "measure/samples.h"

namespace gpucg::measure {
namespace {

using thread::Op;

int sampleCount() {
  const char* full = std::getenv("GPUCG_FULL_TESTS");  // NOLINT(concurrency-mt-unsafe)
  return full != nullptr && std::string_view(full) == "1" ? 1'000'000 : 8'000;
}

class Legalize : public testing::Test {
 protected:
  const Runner& runner() const { return runner_; }

 private:
  backends::Simulator simulator_{targetNamed("sm_80")};
  Runner runner_ = runnerOf(simulator_);
};

TEST_F(Legalize, EveryFloatFunctionHasAReference) {
  for (const ScalarInfo& info : allScalars()) {
    if (!info.takesFloats || isPrimitive(info.op, Type::F32)) continue;
    EXPECT_EQ(std::ranges::count(allFunctions(), info.op, &Function::op), 1) << info.name;
  }
}

TEST_F(Legalize, FunctionsAreAccurate) {
  for (const Function& function : allFunctions()) {
    for (const Type type : {Type::F32, Type::F64}) {
      const WorstError worst = worstError(runner(), function, type, false, sampleCount());
      EXPECT_LE(worst.error, function.allowedUlps) << worst.where;
    }
  }
}

TEST_F(Legalize, RelaxedFunctionsHaveFourteenBits) {
  for (const Function& function : allFunctions()) {
    const WorstError worst = worstError(runner(), function, Type::F32, true, sampleCount());
    EXPECT_LE(worst.error, kRelaxedBound) << worst.where;
  }
}

using Words = std::array<std::uint32_t, 4>;

Words philox(Words x, std::uint32_t key0, std::uint32_t key1) {
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const std::uint64_t a = std::uint64_t{0xD2511F53} * x[0];
    const std::uint64_t b = std::uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<std::uint32_t>(b >> 32) ^ x[1] ^ key0, static_cast<std::uint32_t>(b),
         static_cast<std::uint32_t>(a >> 32) ^ x[3] ^ key1, static_cast<std::uint32_t>(a)};
  }
  return x;
}

TEST_F(Legalize, PhiloxGivesTheKnownAnswers) {
  // Random123's answers use all four words of the counter, so they vouch for the function above.
  ASSERT_EQ(philox({}, 0, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  ASSERT_EQ(philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  ASSERT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));

  const auto joined = [](std::uint64_t low, std::uint64_t high) {
    return Number::ofInteger(Type::I64, static_cast<std::int64_t>(high << 32 | low));
  };
  Columns operands(2);
  Column wanted;
  for (Words x = {}; wanted.size() < 100; x = philox(x, 1, 2)) {
    operands[0].push_back(joined(x[0], x[1]));
    operands[1].push_back(joined(x[2], x[3]));
    const Words result = philox({x[2], x[3], 0, 0}, x[0], x[1]);
    wanted.push_back(joined(result[0], result[1]));
  }
  EXPECT_EQ(applyToRows(runner(), {Scalar::Philox, Type::I64}, operands), wanted);
}

TEST_F(Legalize, TheMeasureNoticesErrors) {
  const Function& erfc = *std::ranges::find(allFunctions(), Scalar::Erfc, &Function::op);
  EXPECT_GT(worstError(runner(), erfc, Type::F32, true, 1000).error, 0x1p-17);
  const Function wrong = {.op = Scalar::Exp2, .exact = [](Type, long double x, long double) {
                            return std::exp2(x) * (1 + 0x1p-20L);
                          }};
  EXPECT_GT(worstError(runner(), wrong, Type::F32, false, 1000).error, 8);
}

TEST_F(Legalize, WholeResultsAreExact) {
  for (const Type type : {Type::F32, Type::F64}) {
    const auto real = [&](std::int64_t x) { return Number::ofInteger(type, x); };
    const std::int64_t limit = std::int64_t{1} << (type == Type::F32 ? 24 : 53);
    Columns operands(2);
    Column powers;
    for (int base = 2; base <= 100; ++base) {
      std::int64_t power = 1;
      for (int exponent = 0; power < limit; ++exponent, power *= base) {
        operands[0].push_back(real(base));
        operands[1].push_back(real(exponent));
        powers.push_back(real(power));
      }
    }
    EXPECT_EQ(applyToRows(runner(), {.op = Scalar::Pow, .type = type}, operands), powers);

    const Column log2 = applyToRows(runner(), {.op = Scalar::Log2, .type = type}, {powers});
    const Column log10 = applyToRows(runner(), {.op = Scalar::Log10, .type = type}, {powers});
    for (std::size_t row = 0; row < powers.size(); ++row) {
      const double base = operands[0][row].real();
      if (base != 2 && base != 10) continue;
      EXPECT_EQ((base == 2 ? log2 : log10)[row].real(), operands[1][row].real());
    }
  }
}

TEST_F(Legalize, RelaxedDivisionByAnyConstant) {
  const Operation divide = {.op = Scalar::Div, .type = Type::F32, .relaxed = true};
  for (const double divisor : {3.0, -1e-3, 0x1p-140, 0x1.8p127}) {
    const Number b = Number::ofReal(Type::F32, divisor);
    EXPECT_NEAR(applyToRows(runner(), divide, {{b}}, b)[0].real(), 1, kRelaxedBound) << divisor;
  }
}

std::int64_t expectedInteger(Scalar op, std::int64_t a, std::int64_t b) {
  if (op == Scalar::Pow) {
    if (b < 0 && a != 1 && a != -1) return 0;
    std::uint64_t power = 1;
    for (int bit = 63; bit >= 0; --bit) power *= power * (((b >> bit) & 1) != 0 ? a : 1);
    return static_cast<std::int64_t>(power);
  }
  if (b == 0) return 0;
  __extension__ using Huge = __int128;
  const Huge remainder = (Huge{a} % b + b) % b;
  return static_cast<std::int64_t>(op == Scalar::Mod ? remainder : (a - remainder) / b);
}

void expectIntegers(const Runner& runner, const Operation& operation, const Columns& operands,
                    const std::optional<Number>& constant = {}) {
  const Column results = applyToRows(runner, operation, operands, constant);
  for (std::size_t row = 0; row < results.size(); ++row) {
    const std::int64_t a = operands.front()[row].integer();
    const std::int64_t b = constant.value_or(operands.back()[row]).integer();
    ASSERT_EQ(results[row].integer(), wrapTo(operation.type, expectedInteger(operation.op, a, b)))
        << nameOf(operation.type) << " " << infoOf(operation.op).name << " " << a << ", " << b;
  }
}

TEST_F(Legalize, IntegersDivideAsInPython) {
  for (const Type type : {Type::U8, Type::I8, Type::I16, Type::I32, Type::I64}) {
    for (const Scalar op : {Scalar::FloorDiv, Scalar::Mod, Scalar::Pow}) {
      expectIntegers(runner(), {.op = op, .type = type}, edgeCases({{type, type}}));
      for (const int constant : {0, 1, -1, 2, 7, -8, 64, 128}) {
        expectIntegers(runner(), {.op = op, .type = type}, edgeCases({{type}}),
                       Number::ofInteger(type, constant));
      }
    }
  }
}

/// Stores `op` of each of `count` loaded values, with one more as any second operand.
thread::Kernel legalized(Scalar op, bool relaxed, int count) {
  thread::Builder builder({.name = "k", .threads = 32});
  const thread::MemoryId x = builder.addMemory({.name = "x", .written = true});
  const thread::Value offset = builder.threadId() * 4;
  const thread::Values loaded = builder.load(x, offset, Type::F32, 4);
  thread::Values results;
  for (int i = 0; i < count; ++i) {
    const std::array operands = {loaded[i], loaded[3]};
    results.push_back(builder.named(
        builder.apply(op, Type::F32, std::span(operands).first(infoOf(op).arity), relaxed), "y"));
  }
  builder.store(x, offset, results);
  return backends::legalize(std::move(builder).finish());
}

TEST_F(Legalize, CommonFunctionsAreShortAndStraight) {
  struct Budget {
    Scalar op;
    bool relaxed;
    int instructions;  ///< For each further element, counting `abs` and `neg`, which are free.
  };
  for (const Budget budget : std::to_array<Budget>({{Scalar::Exp, true, 2},
                                                    {Scalar::Div, true, 2},
                                                    {Scalar::Sigmoid, true, 4},
                                                    {Scalar::Rsqrt, true, 7},
                                                    {Scalar::Tanh, true, 8},
                                                    {Scalar::Erfc, true, 14},
                                                    {Scalar::Erf, true, 16},
                                                    {Scalar::Exp, false, 11}})) {
    const auto length = [&](int count) {
      const thread::Block body = legalized(budget.op, budget.relaxed, count).body;
      EXPECT_EQ(std::ranges::count(body, Op::If, &thread::Instruction::op), 0);
      return std::ranges::count(body, Op::Apply, &thread::Instruction::op);
    };
    EXPECT_LE(length(2) - length(1), budget.instructions) << infoOf(budget.op).name;
  }
}

TEST_F(Legalize, KeepsNames) {
  const thread::Kernel kernel = legalized(Scalar::Sin, false, 1);
  thread::verify(kernel, targetNamed("sm_80"));
  EXPECT_EQ(kernel.registers[kernel.body.back().operands.back()].name, "y");
}

}  // namespace
}  // namespace gpucg::measure
