// `ldmatrix` and `mma.sync`, from the PTX manual's "Warp-level matrix load instruction" and "Matrix
// Fragments for mma.m16n8k16 with floating point type". The generator's layouts are checked against
// this file, so the two must share nothing.

#include <cstring>

#include "backends/sim/access.h"
#include "backends/sim/halves.h"
#include "backends/sim/handlers.h"
#include "backends/sim/lanewise.h"

namespace gpucg::backends::sim {
namespace {

using thread::Instruction;
using thread::RegisterId;

constexpr int kLanes = 32;
constexpr int kRowsPerMatrix = 8;

constexpr int groupOf(int lane) { return lane >> 2; }
constexpr int threadInGroup(int lane) { return lane % 4; }

struct Position {
  int row;
  int column;
};

/// Where element `i` of a lane's fragment lies.
constexpr Position inA(int lane, int i) {
  const bool upper = i < 2 || (4 <= i && i < 6);
  return {groupOf(lane) + (upper ? 0 : 8), threadInGroup(lane) * 2 + (i & 1) + (i < 4 ? 0 : 8)};
}

constexpr Position inB(int lane, int i) {
  return {threadInGroup(lane) * 2 + (i & 1) + (i < 2 ? 0 : 8), groupOf(lane)};
}

constexpr Position inC(int lane, int i) {
  return {groupOf(lane) + (i < 2 ? 0 : 8), threadInGroup(lane) * 2 + (i & 1)};
}

template <int kRows, int kColumns>
using Matrix = std::array<std::array<float, kColumns>, kRows>;

/// Each register holds two elements, the earlier one in its low half.
template <Type kHalf, auto kPosition, int kRegisters, class Whole>
[[gnu::always_inline]] inline void gatherHalves(const Warp& warp, const RegisterId* fragment,
                                                Whole& matrix) {
#pragma GCC unroll 4
  for (int r = 0; r < kRegisters; ++r) {
    const Batch<std::uint32_t> pairs =
        warp.registers.batch<std::uint32_t>(warp.slotOf(fragment[r]));
    Batch<float> low;
    Batch<float> high;
    for (int lane = 0; lane < kLanes; ++lane) {
      low[lane] = widen<kHalf>(pairs[lane]);
      high[lane] = widen<kHalf>(pairs[lane] >> 16);
    }
#pragma GCC unroll 32
    for (int lane = 0; lane < kLanes; ++lane) {
      const Position first = kPosition(lane, 2 * r);
      const Position second = kPosition(lane, 2 * r + 1);
      matrix[first.row][first.column] = low[lane];
      matrix[second.row][second.column] = high[lane];
    }
  }
}

/// The manual leaves the order and rounding of the sum open. This one rounds after each product.
template <Type kHalf>
void runMma(const Step& step, Warp& warp) {
  warp.requireConverged(step, "matrix multiply");
  const Instruction& instruction = *step.instruction;
  Matrix<16, 16> a;
  Matrix<16, 8> b;
  gatherHalves<kHalf, inA, 4>(warp, instruction.operands.data(), a);
  gatherHalves<kHalf, inB, 2>(warp, &instruction.operands[4], b);

  Matrix<16, 8> product;
  for (int row = 0; row < 16; ++row) {
    std::array<float, 8> sums = {};
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) {
      for (int column = 0; column < 8; ++column) sums[column] += a[row][k] * b[k][column];
    }
    product[row] = sums;
  }

#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    Batch<float> sums = warp.registers.batch<float>(warp.slotOf(instruction.operands[6 + i]));
#pragma GCC unroll 32
    for (int lane = 0; lane < kLanes; ++lane) {
      const Position position = inC(lane, i);
      sums[lane] += product[position.row][position.column];
    }
    warp.registers.setBatch(warp.slotOf(instruction.results[i]), 0, sums);
  }
}

std::uint32_t elementOf(const Payload& row, int column) {
  std::uint16_t element = 0;
  std::memcpy(&element, &row[column * sizeof element], sizeof element);
  return element;
}

}  // namespace

/// Lanes `8 * m` to `8 * m + 7` give the rows of matrix `m`. Each group of four lanes receives one
/// row of it, two elements a lane; or one column, if it is transposed.
void loadMatrix(const Step& step, Warp& warp) {
  warp.requireConverged(step, "matrix load");
  const Instruction& instruction = *step.instruction;
  const auto count = static_cast<int>(instruction.results.size());
  const Access access{.statement = &instruction,
                      .memory = instruction.memory,
                      .use = Use::Read,
                      .width = kWidestAccess,
                      .lanes = firstLanes(count * kRowsPerMatrix),
                      .collective = true};
  Payloads payloads;
  read(warp, access, locate(warp, access, instruction.operands[0]), payloads);

  const bool transposed = instruction.immediate == 1;
  const Payload* rows = payloads.data();
  for (const RegisterId result : instruction.results) {
    warp.registers.generate<std::uint32_t>(warp.slotOf(result), [&](int lane) {
      const int line = groupOf(lane);
      const int along = 2 * threadInGroup(lane);
      return transposed ? elementOf(rows[along], line) | elementOf(rows[along + 1], line) << 16
                        : elementOf(rows[line], along) | elementOf(rows[line], along + 1) << 16;
    });
    rows += kRowsPerMatrix;
  }
}

Handler mmaSync(Type operand) {
  return operand == Type::F16 ? vectorised<runMma<Type::F16>>() : vectorised<runMma<Type::BF16>>();
}

}  // namespace gpucg::backends::sim
