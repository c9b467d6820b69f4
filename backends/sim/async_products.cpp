// PTX `wgmma` and `setmaxnreg`. Each warp computes its 16 rows of a product at once, but reads in
// the name of its group's engine, and may not touch the registers until it has waited.

#include "backends/sim/async_products.h"

#include <cstring>

#include <fmt/core.h>

#include "backends/sim/access.h"
#include "backends/sim/fragments.h"
#include "backends/sim/handlers.h"
#include "backends/sim/lanewise.h"

namespace gpucg::backends::sim {
namespace {

using thread::Instruction;
using thread::kWarpsPerGroup;
using thread::RegisterId;
using thread::SharedTile;

constexpr int kRowsPerWarp = 16;
constexpr int kMaxColumns = 256;

/// The manual's canonical layouts, before the swizzle. They are made of 8 lines, along K or along
/// M or N, each as wide as the swizzle.
std::size_t byteInTile(const SharedTile& tile, int line, int byte) {
  const int width = std::max(tile.swizzleBytes, kWidestAccess);
  const bool swapsSteps = tile.transposed && tile.swizzleBytes == 0;
  const int linesStep = swapsSteps ? tile.leadingBytes : tile.strideBytes;
  const int bytesStep = swapsSteps ? tile.strideBytes : tile.leadingBytes;
  return line / 8 * linesStep + line % 8 * width + byte / width * bytesStep + byte % width;
}

/// Calls `set(i, k, element)` for `count` rows of A or columns of B, counting from `first`.
template <class Format, class Set>
void readTile(const Step& step, Warp& warp, std::size_t operand, int first, int count,
              const Set& set) {
  constexpr int kPiece = kDepthOfRegister<Format>;
  constexpr int kElementBytes = kWidestAccess / kPiece;
  const Instruction& product = *step.instruction;
  const SharedTile& tile = product.tiles[operand];
  const thread::MemoryId id = operand == 0 ? product.memory : product.source;
  const thread::Memory& memory = warp.code->kernel->memories[id];
  const Access access = {
      .statement = &product, .memory = id, .width = kWidestAccess, .takesGaps = memory.hasGaps};
  const Agents& agents = warp.code->agents;
  const Touch touch = {&warp.viewpoint, warp.asActor(),
                       Stamp::of({agents.productsOf(warp.agent)}, warp.products.started, Use::Read),
                       agents.firstEngine()};
  const std::size_t start =
      memory.byteOffset +
      std::int64_t{warp.integerIn(product.operands[1 + operand], 0)} * byteSize(memory.type);
  // A swizzled tile that starts within its pattern would need the descriptor's base offset.
  if (start % kWidestAccess != 0 ||
      (tile.swizzleBytes != 0 && start % (std::size_t{8} * tile.swizzleBytes) >= 128)) {
    throw Fault(warp.asActor(), &product,
                fmt::format("misaligned: an operand starts at byte {} of shared memory", start));
  }

  for (int i = 0; i < count; i += tile.transposed ? kPiece : 1) {
    for (int k = 0; k < 2 * kPiece; k += tile.transposed ? 1 : kPiece) {
      const std::size_t byte = tile.transposed ? byteInTile(tile, k, (first + i) * kElementBytes)
                                               : byteInTile(tile, first + i, k * kElementBytes);
      const std::size_t place = swizzled(start + byte, tile.swizzleBytes);
      Payload payload;
      requireWithin(warp, access, touch, place);
      readAt(warp, access, touch, place, payload.data());
      const auto words = std::bit_cast<std::array<std::uint32_t, 4>>(payload);
      for (int e = 0; e < kPiece; ++e) {
        const auto element = Format::elementOf(words[e / Format::kElements], e % Format::kElements);
        tile.transposed ? set(i + e, k, element) : set(i, k + e, element);
      }
    }
  }
}

std::vector<StartedProduct>& productsOfGroup(const Warp& warp) {
  return warp.block->products[warp.index / kWarpsPerGroup];
}

/// Gives whether the product adds to its sums.
bool start(const Step& step, Warp& warp) {
  warp.requireConverged(step, "product");
  const Instruction& product = *step.instruction;
  ProductQueue& queue = warp.products;
  StartedProduct own = {.statement = &product};
  for (std::size_t i = 0; i <= product.tiles.size(); ++i)
    own.operands[i] = warp.uniformIn(step, product.operands[i]);
  std::vector<StartedProduct>& started = productsOfGroup(warp);
  if (started.size() == queue.started) started.push_back(own);
  if (started[queue.started++] != own)
    throw Fault(warp.asActor(), &product,
                "divergent product: another warp of its group starts a different one");

  const auto [a, c] = registersOf(product);
  for (const std::span<const RegisterId> part : {a, c}) {
    for (const RegisterId id : part) {
      ProductQueue::RegisterUse& use = queue.registers[id];
      if (use.fences == queue.fences)
        throw Fault(
            warp.asActor(), &product,
            "missing fence: it has used the product's registers since the last fence_products");
      use.product = queue.started;
    }
  }
  return own.operands[0] != 0;
}

/// The products of each sum are added up in the order of k, and then to the accumulator.
template <class Format>
void runProduct(const Step& step, Warp& warp) {
  using Sum = Format::Sum;
  constexpr int kDepth = 2 * kDepthOfRegister<Format>;
  const bool accumulates = start(step, warp);
  const auto [fragment, c] = registersOf(*step.instruction);
  const int columns = 2 * static_cast<int>(c.size());

  RowsOfA<Format> a;
  gatherA<Format>(warp, fragment, a);
  if (fragment.empty()) {
    readTile<Format>(step, warp, 1, warp.index % kWarpsPerGroup * kRowsPerWarp, kRowsPerWarp,
                     [&](int row, int k, Sum element) { a[row][k] = element; });
  }
  std::array<std::array<Sum, kMaxColumns>, kDepth> b;
  readTile<Format>(step, warp, 0, 0, columns,
                   [&](int column, int k, Sum element) { b[k][column] = element; });

  for (int first = 0; first < columns; first += 8) {
    std::array<std::array<Sum, 8>, kRowsPerWarp> product = {};
    for (int row = 0; row < kRowsPerWarp; ++row) {
      for (int k = 0; k < kDepth; ++k) {
#pragma GCC unroll 8
        for (int column = 0; column < 8; ++column)
          product[row][column] += a[row][k] * b[k][first + column];
      }
    }
    for (int i = 0; i < 4; ++i) {
      const Slot slot = warp.slotOf(c[first / 2 + i]);
      warp.registers.generate<Sum>(slot, [&](int lane) {
        const auto [row, column] = inC(lane, i);
        return product[row][column] + (accumulates ? warp.registers.get<Sum>(slot, lane) : 0);
      });
    }
  }
}

}  // namespace

Handler multiplyAsync(MatrixOp matrix) {
  if (matrix == MatrixOp::WgmmaF16) return vectorised<runProduct<HalfFormat<Type::F16>>>();
  if (matrix == MatrixOp::WgmmaBF16) return vectorised<runProduct<HalfFormat<Type::BF16>>>();
  return matrix == MatrixOp::WgmmaTf32 ? vectorised<runProduct<Tf32Format>>()
                                       : vectorised<runProduct<ByteFormat>>();
}

std::vector<RegisterId> productRegistersUsedBy(const Instruction& instruction, const Code& code) {
  std::vector<RegisterId> used;
  if (code.isSum.empty() || instruction.op == thread::Op::MultiplyAsync) return used;
  const auto isSum = [&](RegisterId id) { return code.isSum[id]; };
  std::ranges::copy_if(instruction.operands, std::back_inserter(used), isSum);
  std::ranges::copy_if(instruction.results, std::back_inserter(used),
                       [&](RegisterId id) { return isSum(id) || code.isFactor[id]; });
  if (instruction.op == thread::Op::Assign && code.isFactor[instruction.operands[0]])
    used.push_back(instruction.operands[0]);
  return used;
}

void useProductRegisters(const Step& step, Warp& warp) {
  ProductQueue& queue = warp.products;
  for (const RegisterId id : productRegistersUsedBy(*step.instruction, *warp.code)) {
    if (queue.registers[id].product > queue.finished) {
      const bool hasLine = step.instruction->op != thread::Op::Apply;
      throw Fault(
          warp.asActor(), hasLine ? step.instruction : nullptr,
          "unfinished product: it uses a product's register before it waits for the product");
    }
    queue.registers[id].fences = queue.fences;
  }
}

void fenceProducts(const Step& step, Warp& warp) {
  warp.requireConverged(step, "product");
  ++warp.products.fences;
}

void commitProducts(const Step& step, Warp& warp) {
  warp.requireConverged(step, "product");
  warp.products.groups.push_back(warp.products.started);
}

void waitProducts(const Step& step, Warp& warp) {
  warp.requireConverged(step, "product");
  ProductQueue& queue = warp.products;
  const std::ptrdiff_t groups = std::ssize(queue.groups) - step.instruction->immediate;
  if (groups <= 0) return;
  const Time last = queue.groups[groups - 1];
  for (const Warp& other : std::span(warp.block->warps)
                               .subspan(warp.index - warp.index % kWarpsPerGroup, kWarpsPerGroup)) {
    if (other.products.started >= last) continue;
    warp.poll(step,
              [&] { return fmt::format("a product that warp {} does not start", other.index); });
    return;
  }
  queue.finished = std::max(queue.finished, last);
  warp.viewpoint.of(warp.allLanes()).note(warp.code->agents.productsOf(warp.agent), {.all = last});
}

void setRegisters(const Step& step, Warp& warp) {
  warp.requireConverged(step, "change of registers");
  const int wanted = step.instruction->immediate;
  const int more = wanted - warp.registerCount;
  if (wanted >= warp.code->initialRegisters ? more < 0 : more > 0) {
    throw Fault(warp.asActor(), step.instruction,
                fmt::format("overrun: it cannot go back from {} registers", warp.registerCount));
  }
  if (more > warp.block->spareRegisters) {
    warp.poll(step, [&] {
      return fmt::format("{} more registers than the {} that it has", more, warp.registerCount);
    });
    return;
  }
  warp.block->spareRegisters -= more;
  warp.registerCount = wanted;
}

}  // namespace gpucg::backends::sim
