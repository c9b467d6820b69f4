#include <bit>
#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "backends/program/encoder.h"
#include "ir/eval/operation.h"
#include "ir/program/verifier.h"
#include "runtime/error.h"
#include "runtime/plan.h"

namespace gpucg::backends {
namespace {

using Int = std::int64_t;
using runtime::HostScalar;

constexpr Int kLowest = std::numeric_limits<Int>::min();
constexpr Int kHighest = std::numeric_limits<Int>::max();

/// Its plan shows `op` of its scalars as a launch's bytes.
runtime::Program programFor(Scalar op, Type operand, Type result) {
  program::Program program = {.name = "test", .kernels = {{.code = {.name = "k", .threads = 32}}}};
  Formula formula = {"result", op, operand, result};
  for (int i = 0; i < infoOf(op).arity; ++i) {
    const std::string name(1, "abc"[i]);
    program.scalars.push_back({name, op == Scalar::Select && i == 0 ? Type::I64 : operand});
    formula.operands.push_back(Index::signedSize(name));
  }
  program.steps = {formula, program::Launch{.bytes = Index::signedSize("result")}};
  program::verify(program);
  return runtime::deserialize(runtime::serialize(encode(program)));
}

/// Nothing if the input is bad.
std::optional<Int> resultOf(const runtime::Program& program, std::span<const HostScalar> operands) {
  try {
    const std::vector<runtime::TensorView> none;
    return runtime::plan(program, {none, operands.first(program.scalars.size())})
        .launches.at(0)
        .bytes;
  } catch (const runtime::Error& error) {
    EXPECT_EQ(error.kind(), runtime::ErrorKind::BadInput);
    return std::nullopt;
  }
}

Int bitsOf(double value) { return std::bit_cast<Int>(value); }

template <class T>
void expectTheEvaluatorsResults(Type type, const std::vector<T>& samples) {
  const auto estimateOf = [&](T x) {
    return eval::exactly(isFloat(type) ? Number::ofReal(type, static_cast<double>(x))
                                       : Number::ofInteger(type, static_cast<Int>(x)));
  };
  for (const ScalarInfo& info : allScalars()) {
    const Scalar op = info.op;
    if (op < Scalar::Neg || op > Scalar::Sigmoid || op == Scalar::Philox || !accepts(op, type))
      continue;
    const Type result = isComparison(op) ? Type::I64 : type;
    const runtime::Program program = programFor(op, type, result);
    for (const T a : samples) {
      for (const T b : info.arity == 1 ? std::vector{a} : samples) {
        const eval::Estimate wanted = eval::apply({op, type, isComparison(op) ? Type::Bool : type},
                                                  estimateOf(a), estimateOf(b), estimateOf(b));
        const Int bits = resultOf(program, std::array<HostScalar, 3>{a, b, b}).value();
        EXPECT_TRUE(isFloat(result) ? wanted.real.allows(std::bit_cast<double>(bits))
                                    : wanted.integer.value == bits)
            << info.name << " of " << a << " and " << b;
      }
    }
  }
}

TEST(Formulas, AgreeWithTheEvaluator) {
  expectTheEvaluatorsResults<Int>(Type::I64, {-7, -2, -1, 0, 1, 2, 3, 12});
  expectTheEvaluatorsResults<double>(Type::F64, {-eval::kInfinity, -800, -2.5, -1, -0.0, 0, 0.1,
                                                 0.5, 1, 3.5, 1e300, eval::kInfinity, eval::kNaN});
}

TEST(Formulas, ComputeAsPythonDoesOrRefuse) {
  struct Case {
    Scalar op;
    std::vector<HostScalar> operands;
    std::optional<Int> wanted;
    Type result = Type::I64;
  };
  const std::vector<Case> cases = {
      {Scalar::Cast, {-2.9}, -2},
      {Scalar::Cast, {-0x1p63}, kLowest},
      {Scalar::Cast, {0x1p63}, {}},
      {Scalar::Cast, {eval::kNaN}, {}},
      {Scalar::Cast, {Int{-3}}, bitsOf(-3), Type::F64},
      {Scalar::Cast, {1.5}, bitsOf(1.5), Type::F64},
      {Scalar::Bitcast, {1.5}, bitsOf(1.5)},
      {Scalar::Select, {Int{1}, 1.5, 2.5}, bitsOf(1.5), Type::F64},
      {Scalar::Select, {Int{0}, Int{4}, Int{5}}, 5},
      {Scalar::FloorDiv, {1.0, 0.1}, bitsOf(9), Type::F64},
      {Scalar::Mod, {2.0, -1.0}, bitsOf(-0.0), Type::F64},
      {Scalar::Round, {2.5}, bitsOf(2), Type::F64},
      {Scalar::Neg, {kLowest}, {}},
      {Scalar::Abs, {kLowest}, {}},
      {Scalar::Add, {kHighest, Int{1}}, {}},
      {Scalar::Sub, {kLowest, Int{1}}, {}},
      {Scalar::Mul, {kHighest, Int{2}}, {}},
      {Scalar::FloorDiv, {kLowest, Int{-1}}, {}},
      {Scalar::Mod, {kLowest, Int{-1}}, 0},
      {Scalar::Pow, {Int{-2}, Int{63}}, kLowest},
      {Scalar::Pow, {Int{2}, kHighest}, {}},
      {Scalar::Pow, {Int{-1}, kHighest}, -1},
      {Scalar::Shl, {Int{1}, Int{63}}, {}},
      {Scalar::Shl, {Int{1}, Int{200}}, {}},
      {Scalar::Shr, {Int{-5}, Int{200}}, -1},
  };
  for (const auto& [op, operands, wanted, result] : cases) {
    const Type type = std::holds_alternative<double>(operands.back()) ? Type::F64 : Type::I64;
    EXPECT_EQ(resultOf(programFor(op, type, result), operands), wanted) << infoOf(op).name;
  }
}

}  // namespace
}  // namespace gpucg::backends
