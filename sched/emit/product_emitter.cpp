#include <algorithm>

#include "ir/index/simplify.h"
#include "ir/ranges.h"
#include "sched/emit/emit.h"
#include "sched/emit/operand_pipeline.h"

namespace gpucg::sched {
namespace {

using tile::Along;
using tile::Point;
using tile::Product;

/// Blocks that run together take a patch this many tiles high, so that they share both operands.
constexpr int kPatchHeight = 16;

using Fragments = std::array<Values, 2>;

class ProductEmitter {
 public:
  ProductEmitter(KernelWriter& writer, const Product& product)
      : writer_(writer),
        builder_(writer.builder()),
        product_(product),
        tile_(product.sums.extents()) {}

  Grid run() {
    const Index rowTiles = ceilDiv(extent(Product::kRow), tile_.row);
    const Index columns = simplified(extent(Product::kColumn) * product_.epilogue.lanes);
    const Index columnTiles = ceilDiv(columns, tile_.column);
    const Index patches = ceilDiv(rowTiles, kPatchHeight);
    const Index height = ceilDiv(rowTiles, max(patches, 1));

    // A grid has fewer than 2^31 blocks, so this arithmetic is narrow in every variant.
    Value rest = builder_.blockId();
    const auto take = [&](const Index& count) {
      return writer_.remainder(std::exchange(rest, writer_.quotient(rest, count)), count);
    };
    const Value inPatch = take(height);
    const Value columnTile = take(columnTiles);
    const Value rowTile = take(patches) * writer_.uniform(height, Type::I32) + inPatch;
    if (extent(Product::kBatch) != 1) batch_.base = builder_.named(rest, "batch");

    first_ = {
        builder_.named(cast(rowTile, writer_.typeFor(extent(Product::kRow))) * tile_.row,
                       "first_row"),
        builder_.named(cast(columnTile, writer_.typeFor(columns)) * tile_.column, "first_column")};

    const bool isRagged = patches * height != rowTiles;
    builder_.when(
        isRagged ? rowTile < writer_.uniform(rowTiles, Type::I32) : builder_.boolean(true),
        [&] { finish(multiply()); });
    return {extent(Product::kBatch) * patches * columnTiles * height, extent(Product::kSplit), 1};
  }

 private:
  const Index& extent(int dimension) const {
    return product_.epilogue.dimensions[dimension].extent;
  }

  Index simplified(const Index& index) { return simplify(index, writer_.guards().facts()); }

  /// The block's first index of depth, and the end of its share.
  std::pair<Value, Value> depthRange() {
    const tile::Body& body = product_.operands[0].body;
    const int lanes = body.vectorDimension == tile::Operand::kDepth ? body.lanes : 1;
    const Index depth = simplified(body.dimensions[tile::Operand::kDepth].extent * lanes);
    const Type type = writer_.typeFor(depth);
    const Value end = writer_.uniform(depth, type);
    if (extent(Product::kSplit) == 1) return {builder_.integer(type, 0), end};
    const Value share = writer_.uniform(
        ceilDiv(depth, extent(Product::kSplit) * product_.depth()) * product_.depth(), type);
    const Value start = cast(builder_.blockId(1), type) * share;
    return {start, thread::apply(Scalar::Min, {start + share, end})};
  }

  /// The main loop. While one stage is multiplied, the one before it is refilled, and the fragments
  /// of each step are loaded during the step before.
  Values multiply() {
    std::array operands = {
        OperandPipeline(writer_, product_, product_.operands[0], "row_tiles", batch_, first_[0]),
        OperandPipeline(writer_, product_, product_.operands[1], "column_tiles", batch_,
                        first_[1])};
    const auto stage = [&](int number) { return builder_.integer(Type::I32, number); };
    const auto fragmentsOf = [&](Value from, int step) {
      return Fragments{operands[0].fragment(from, step), operands[1].fragment(from, step)};
    };
    const int ahead = product_.stages - 1;
    const auto [start, end] = depthRange();

    builder_.comment("Fill the pipeline.");
    for (int tile = 0; tile < ahead; ++tile) {
      for (OperandPipeline& operand : operands)
        operand.fetch(start + tile * product_.depth(), stage(tile));
      for (OperandPipeline& operand : operands) operand.deposit(stage(tile));
      builder_.commitCopies();
    }
    const Value zero = builder_.real(computeType(product_.step->type), 0);
    const Values sums = declared(Values(product_.sums.registerCount(), zero), "sum");
    awaitStage();
    const Fragments first = fragmentsOf(stage(0), 0);
    const Fragments carried = {declared(first[0], "a"), declared(first[1], "b")};
    const Values stages = {builder_.named(builder_.declare(stage(0)), "reading"),
                           builder_.named(builder_.declare(stage(ahead)), "writing")};

    const int steps = product_.depth() / product_.step->depth();
    builder_.loop(start, end, product_.depth(), [&](Value depth) {
      builder_.named(depth, "depth");
      // Arithmetic on a register that can be assigned is not shared, so these are copies.
      const Value reading = stages[0] + 0;
      const Value writing = stages[1] + 0;
      const Value next = select(eq(reading, ahead), stage(0), reading + 1);
      Fragments fragments = carried;
      Values running = sums;
      for (int step = 0; step < steps; ++step) {
        const bool isLast = step == steps - 1;
        if (isLast) {
          for (OperandPipeline& operand : operands) operand.deposit(writing);
          builder_.commitCopies();
          awaitStage();
        }
        Fragments following = isLast ? fragmentsOf(next, 0) : fragmentsOf(reading, step + 1);
        for (OperandPipeline& operand : operands) {
          if (!isLast) operand.fetch(depth + ahead * product_.depth(), writing, step, steps - 1);
        }
        multiplyStep(std::exchange(fragments, std::move(following)), running);
      }
      assign(sums, running);
      assign(carried[0], fragments[0]);
      assign(carried[1], fragments[1]);
      assign(stages, {next, reading});
    });
    builder_.waitCopies(0);
    return sums;
  }

  void awaitStage() {
    builder_.waitCopies(product_.stages - 2);
    builder_.barrier();
  }

  Values declared(const Values& values, const std::string& name) {
    return mapped(values,
                  [&](Value value) { return builder_.named(builder_.declare(value), name); });
  }

  void assign(const Values& registers, const Values& values) {
    for (std::size_t i = 0; i < registers.size(); ++i) builder_.assign(registers[i], values[i]);
  }

  void multiplyStep(const Fragments& fragments, Values& sums) {
    const tile::MatrixStep& step = *product_.step;
    const auto registerOf = [&](std::size_t side, int sum, int depth) {
      const int free =
          component(product_.sums.ofRegister(sum), side == 0 ? Along::Rows : Along::Columns);
      return product_.operands[side].fragment.registerAt({free, depth});
    };
    if (!step.op) {
      for (int depth = 0; depth < step.depth(); ++depth) {
        for (int sum = 0; sum < std::ssize(sums); ++sum) {
          sums[sum] =
              thread::apply(Scalar::Fma, {fragments[0][registerOf(0, sum, depth)],
                                          fragments[1][registerOf(1, sum, depth)], sums[sum]});
        }
      }
      return;
    }
    const int width = step.sums.registerCount();
    for (int sum = 0; sum < std::ssize(sums); sum += width) {
      const auto pairs = [&](std::size_t side) {
        return std::span(fragments[side])
            .subspan(registerOf(side, sum, 0) / 2, step.operands[side].registerCount() / 2);
      };
      const std::span<Value> part = std::span(sums).subspan(sum, width);
      std::ranges::copy(builder_.matrixMultiply(*step.op, pairs(0), pairs(1), part), part.begin());
    }
  }

  /// The sums pass through shared memory, a band of rows at a time, into a layout with long
  /// vectors.
  void finish(const Values& sums) {
    builder_.comment("The epilogue.");
    const int elements = product_.staging.elements();
    const thread::MemoryId staging = writer_.shared("sums", sums.front().type(), elements, 0);
    const int bandRows = elements / tile_.column;
    tile::Layout band = product_.sums;
    std::erase_if(band.registers, [&](Point point) { return point.row >= bandRows; });
    const SharedView writes(builder_, staging, product_.staging, band);
    const SharedView reads(builder_, staging, product_.staging, product_.epilogueLayout);
    BodyEmitter body(writer_, product_.epilogue);
    for (int number = 0; number < tile_.row / bandRows; ++number) {
      builder_.barrier();
      writes.store(std::span(sums).subspan(std::size_t{1} * number * band.registerCount(),
                                           band.registerCount()));
      builder_.barrier();
      builder_.loop(0, builder_.integer(Type::I32, bandRows), product_.epilogueLayout.extents().row,
                    [&](Value row) {
                      finishRows(body, first_[0] + cast(row + number * bandRows, first_[0].type()),
                                 reads.movedDown(row).load());
                    });
    }
  }

  void finishRows(BodyEmitter& body, Value firstRow, const Values& sums) {
    const tile::Body& epilogue = product_.epilogue;
    const tile::Layout& layout = product_.epilogueLayout;
    const bool isRagged =
        writer_.guards().facts().knownDivisor(extent(Product::kRow)) % tile_.row != 0;
    for (int first = 0; first < std::ssize(sums); first += epilogue.lanes) {
      const Place place = {
          {.at = batch_},
          positionIn(writer_, epilogue, Product::kRow, layout, Along::Rows, first, firstRow,
                     isRagged),
          positionIn(writer_, epilogue, Product::kColumn, layout, Along::Columns, first, first_[1]),
          {.at = {.base = builder_.blockId(1)}}};
      body.provide(product_.sum, place,
                   {sums.begin() + first, sums.begin() + first + epilogue.lanes});
      for (const tile::Store& store : epilogue.stores) body.store(store, place);
    }
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  const Product& product_;
  Point tile_;
  Coordinate batch_;
  std::array<Value, 2> first_;
};

}  // namespace

Grid emit(KernelWriter& writer, const Product& product) {
  return ProductEmitter(writer, product).run();
}

}  // namespace gpucg::sched
