#include "sched/emit/product_tiles.h"

#include "ir/index/simplify.h"

namespace gpucg::sched {

using tile::Attention;
using tile::Epilogue;
using tile::Product;

Index elementsAlong(const tile::Body& body, int dimension, const Facts& facts) {
  const int lanes = dimension == body.vectorDimension ? body.lanes : 1;
  return simplify(body.dimensions[dimension].extent * lanes, facts);
}

OperandTiles tilesOf(const Product& product, std::size_t side) {
  const int alongRows = component(product.cluster(), Product::directionOf(side));
  return {.operand = &product.operands[side],
          .step = product.step,
          .name = side == 0 ? "row_tiles" : "column_tiles",
          .extents = {product.edge(side), product.depth},
          .stages = product.stages,
          .sharers = component(product.cluster(), Product::directionOf(1 - side)),
          .alongRows = alongRows,
          .mayPassRows = alongRows > 1};
}

OperandTiles tilesOf(const Attention& attention, const Attention::Matrix& matrix) {
  constexpr std::array kNames = {"rows", "keys", "values"};
  const int ofRows = attention.product.roles ? attention.rowStages * attention.groups() : 1;
  return {.operand = &matrix.operand,
          .step = &attention.step(),
          .name = fmt::format("{}{}", kNames.at(static_cast<std::size_t>(matrix.use)),
                              &matrix - attention.matrices.data()),
          .extents = matrix.extents,
          .stages = matrix.use == Attention::Matrix::Use::Rows ? ofRows : attention.product.stages,
          .mayPassRows = matrix.use == Attention::Matrix::Use::Keys};
}

TileCorner cornerOf(Attention::Matrix::Use use, const Coordinate& batch, Value position) {
  const Value zero = position.builder().integer(position.type(), 0);
  if (use == Attention::Matrix::Use::Values) return {batch, zero, position};
  return {batch, position, zero};
}

Value warpOf(KernelWriter& writer) {
  thread::Builder& builder = writer.builder();
  const Value warp = writer.quotient(builder.threadId(), writer.warpSize());
  return builder.named(builder.shuffle(warp, builder.integer(Type::I32, 0)), "warp");
}

TileOrder::TileOrder(KernelWriter& writer, const Product& product)
    : writer_(writer), product_(product) {
  const Facts& facts = writer.guards().facts();
  const tile::Body& results = product.epilogue.body;
  batch_ = elementsAlong(results, Epilogue::kBatch, facts);
  splits_ = elementsAlong(results, Epilogue::kSplit, facts);
  depth_ = elementsAlong(product.operands[0].factors.front().body, tile::Factor::kDepth, facts);
  for (std::size_t side = 0; side < tiles_.size(); ++side) {
    extents_[side] = elementsAlong(results, side == 0 ? Epilogue::kRow : Epilogue::kColumn, facts);
    const int blocks = component(product.cluster(), Product::directionOf(side));
    tiles_[side] = ceilDiv(extents_[side], std::int64_t{1} * product.edge(side) * blocks);
  }
}

TileOrigin TileOrder::originOf(Value job) const {
  thread::Builder& builder = writer_.builder();
  const auto uniform = [&](const Index& value) { return writer_.uniform(value, job.type()); };
  Value rest = job;
  const auto take = [&](const Index& count) {
    return writer_.remainder(std::exchange(rest, writer_.quotient(rest, count)), count);
  };
  const Value inMatrix = batch_ * splits_ == 1 ? job : take(tiles_[0] * tiles_[1]);
  TileOrigin origin;
  if (batch_ != 1) origin.batch.base = builder.named(splits_ == 1 ? rest : take(batch_), "batch");
  if (splits_ != 1) origin.split.base = builder.named(rest, "split");

  // All patches but the last have one height.
  const Index patches = max(ceilDiv(tiles_[0], product_.patchHeight), 1);
  const Index height = ceilDiv(tiles_[0], patches);
  const Index lastHeight = tiles_[0] - (patches - 1) * height;
  const Value patch = patches == 1 ? uniform(0) : writer_.quotient(inMatrix, height * tiles_[1]);
  const Value inPatch = inMatrix - patch * uniform(height * tiles_[1]);
  const Value isLast = eq(patch, uniform(patches - 1));
  const Value column =
      select(isLast, writer_.quotient(inPatch, lastHeight), writer_.quotient(inPatch, height));
  const Value row = patch * uniform(height) + inPatch -
                    column * select(isLast, uniform(lastHeight), uniform(height));

  for (std::size_t side = 0; side < tiles_.size(); ++side) {
    const Type type = writer_.typeFor(extents_[side]);
    const int blocks = component(product_.cluster(), Product::directionOf(side));
    Value tile = cast(side == 0 ? row : column, type);
    if (blocks > 1) tile = tile * blocks + cast(builder.clusterRank(), type);
    origin.first[side] =
        builder.named(tile * product_.edge(side), side == 0 ? "first_row" : "first_column");
  }
  return origin;
}

Value TileOrder::firstDepth(const TileOrigin& origin) const {
  const Type type = writer_.typeFor(depth_);
  if (!origin.split.base) return writer_.builder().integer(type, 0);
  return cast(*origin.split.base, type) * writer_.uniform(depthTiles() * product_.depth, type);
}

}  // namespace gpucg::sched
