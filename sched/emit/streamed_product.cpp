#include "sched/emit/streamed_product.h"

namespace gpucg::sched {

StreamedProduct::StreamedProduct(KernelWriter& writer, const tile::Product& product,
                                 const StreamedProduct* earlier, const StreamedProduct* host)
    : writer_(writer),
      builder_(writer.builder()),
      product_(product),
      earlier_(earlier),
      order_(writer, product),
      rows_(earlier ? std::nullopt
                    : std::make_optional<OperandStream>(writer, tilesOf(product, 0), order_.rows(),
                                                        host != nullptr ? &*host->rows_ : nullptr)),
      columns_(writer, tilesOf(product, 1), order_.columns(),
               host != nullptr ? &host->columns_ : nullptr),
      epilogue_(writer, product, host != nullptr ? &host->epilogue_ : nullptr),
      gather_(product.operands[0].factors.front().copied
                  ? std::make_optional<OperandGather>(writer, tilesOf(product, 0), rows_->memory())
                  : std::nullopt),
      ring_(host != nullptr
                ? host->ring_
                : StageRing(writer, product.stages,
                            product.sums.threadCount() / product.roles->teams / writer.warpSize(),
                            gather_ ? product.crewThreads() : 0)) {}

void StreamedProduct::forEachDepthTile(const std::function<void(Value)>& visit) {
  builder_.loop(0, writer_.uniform(order_.depthTiles(), Type::I32), 1, visit);
}

StageRing::Cursor StreamedProduct::startFetching() {
  if (gather_) gather_->open();
  return ring_.start();
}

void StreamedProduct::fetch(const TileOrigin& origin, const StageRing::Cursor& cursor) {
  const Value firstDepth = order_.firstDepth(origin);
  Value bytes = columns_.bytesFrom(origin.first[1]);
  if (rows_) bytes = bytes + rows_->bytesFrom(origin.first[0]);
  const auto copyInBulk = [&](Value depth) {
    const thread::SharedPlace full = ring_.acquire(cursor, bytes);
    if (rows_ && !gather_) rows_->fetch({origin.batch, origin.first[0], depth}, cursor.stage, full);
    columns_.fetch({origin.batch, origin.first[1], depth}, cursor.stage, full);
  };
  const Mask isFirstWarp =
      gather_ ? Mask(eq(warpOf(writer_), product_.sums.threadCount() / writer_.warpSize()))
              : Mask();
  if (gather_) gather_->prepare({origin.batch, origin.first[0], firstDepth});
  forEachDepthTile([&](Value number) {
    const Value depth = builder_.named(firstDepth + number * product_.depth, "depth");
    if (gather_) {
      ring_.awaitEmpty(cursor);
      builder_.when(*isFirstWarp,
                    [&] { builder_.when(builder_.elect(), [&] { copyInBulk(depth); }); });
      gather_->fetch({origin.batch, origin.first[0], depth}, cursor, ring_);
    } else {
      copyInBulk(depth);
    }
    ring_.advance(cursor);
  });
}

void StreamedProduct::finishFetching(const StageRing::Cursor& cursor) {
  if (gather_) gather_->close(ring_);
  if (builder_.kernel().clusterBlocks() > 1) ring_.drain(cursor);
}

StreamedProduct::Running StreamedProduct::start() {
  const Value zero = builder_.integer(product_.step->sumType(), 0);
  Running running{.sums = Values(product_.sums.registerCount()),
                  .stage = builder_.declare(builder_.integer(Type::I32, 0))};
  builder_.named(running.stage, "running");
  for (Value& sum : running.sums) sum = builder_.named(builder_.declare(zero), "sum");
  return running;
}

void StreamedProduct::multiply(const Running& running, const StageRing::Cursor& cursor,
                               Value group) {
  forEachDepthTile([&](Value number) {
    ring_.awaitFull(cursor);
    multiplyStage(running.sums, number, cursor.stage, group);
    builder_.waitProducts(1);
    ring_.release(running.stage, number > 0);
    builder_.assign(running.stage, cursor.stage);
    ring_.advance(cursor);
  });
}

void StreamedProduct::multiplyStage(const Values& sums, Value number, Value stage, Value group) {
  const tile::MatrixStep& step = *product_.step;
  const tile::Point once = step.sums.extents();
  const Value rows = rows_ ? rows_->startOf(stage) + group * rows_->offsetOf(once.row) : number;
  const Value columns = columns_.startOf(stage);
  // One instruction takes all columns, whose registers come before those of the next rows.
  const int columnsPerRegister = once.column / step.sums.registerCount();
  const int room = product_.sums.extents().column / columnsPerRegister;
  const int used = product_.stackedTile().column / columnsPerRegister;
  builder_.fenceProducts();
  for (int depth = 0; depth < product_.depth; depth += step.depth()) {
    for (int first = 0; first < std::ssize(sums); first += room) {
      const thread::SharedOperand a =
          rows_ ? rows_->at(rows, {product_.sums.ofRegister(first).row, depth})
                : earlier_->epilogue_.kept(number, depth);
      builder_.multiplyAsync(*step.op, a, columns_.at(columns, {0, depth}),
                             std::span(sums).subspan(first, used), builder_.boolean(true));
    }
  }
  builder_.commitProducts();
}

void StreamedProduct::finish(const TileOrigin& origin, const Running& running) {
  epilogue_.prepare(origin);
  builder_.waitProducts(0);
  ring_.release(running.stage);
  epilogue_.finish(origin, running.sums);
}

}  // namespace gpucg::sched
