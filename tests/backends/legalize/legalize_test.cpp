#include "backends/legalize/legalize.h"

#include <algorithm>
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
