#include <deque>

#include "sched/emit/product_pipelines.h"
#include "sched/emit/streamed_product.h"

namespace gpucg::sched {
namespace {

using tile::Product;

/// A thread that gathers keeps the places of all its rows.
constexpr tile::RoleRegisters kRegistersWhenGathering = {.fetching = 104, .multiplying = 200};

class RolesEmitter {
 public:
  RolesEmitter(KernelWriter& writer, std::span<const Product> products, Kinship kinship)
      : writer_(writer),
        builder_(writer.builder()),
        teams_(products.front().roles->teams),
        groups_(products.front().sums.threadCount() / products.front().crewThreads()),
        blocks_(builder_.kernel().clusterBlocks()),
        clusters_(max(floorDiv(multiprocessors(), blocks_), 1)) {
    for (const Product& product : products) {
      if (kinship == Kinship::Chain || lines_.empty()) lines_.emplace_back();
      const StreamedProduct* earlier = lines_.size() > 1 ? &products_.back() : nullptr;
      const StreamedProduct* host = lines_.back().empty() ? nullptr : lines_.back().front();
      lines_.back().push_back(&products_.emplace_back(writer, product, earlier, host));
    }
    if (teams_ > 1) turns_ = writer.shared("turns", Type::I64, teams_);
  }

  Grid run() {
    const Value warp = warpOf(writer_);
    const bool gathers = products_.front().gathers();
    const tile::RoleRegisters registers =
        gathers ? kRegistersWhenGathering : tile::registersOfRoles(groups_);
    const Value group = builder_.named(writer_.quotient(warp, thread::kWarpsPerGroup), "group");
    initialize();
    builder_.when(
        eq(group, groups_),
        [&] {
          if (groups_ > 1) builder_.setRegisters(registers.fetching);
          if (gathers) {
            fetch(lines_.front());
            return;
          }
          for (int own = groups_ * thread::kWarpsPerGroup; const Line& line : lines_) {
            builder_.when(eq(warp, own++),
                          [&] { builder_.when(builder_.elect(), [&] { fetch(line); }); });
          }
        },
        [&] {
          if (groups_ > 1) builder_.setRegisters(registers.multiplying);
          if (teams_ > 1) {
            multiplyInTurn(group);
          } else {
            multiplyTogether(groups_ > 1 ? group : integer(0));
          }
        });
    return {min(jobs(), clusters_) * blocks_, 1, 1};
  }

 private:
  /// Products that share their stages.
  using Line = std::vector<StreamedProduct*>;
  using Visit = std::function<void(StreamedProduct&, const TileOrigin&)>;

  Value integer(int value) { return builder_.integer(Type::I32, value); }

  Index jobs() const {
    Index count;
    for (const StreamedProduct* product : lines_.front()) count = count + product->order().jobs();
    return count;
  }

  void initialize() {
    builder_.when(eq(builder_.threadId(), 0), [&] {
      for (const Line& line : lines_) line.front()->ring().initialize();
      for (int team = 0; teams_ > 1 && team < teams_; ++team) {
        builder_.initMbarrier({turns_, integer(team)}, thread::kWarpsPerGroup);
      }
    });
    if (blocks_ == 1) {
      builder_.barrier();
    } else {
      builder_.clusterArrive(false);
      builder_.clusterWait();
    }
  }

  /// The cluster's jobs, from the one at `first` on, and then one in every `step`. They count on
  /// through the products of a series.
  void forEachJob(Value first, int step, const Visit& visit) {
    const Type type = writer_.typeFor(jobs());
    const Value cluster = writer_.quotient(builder_.blockId(), blocks_);
    const Value stride = writer_.uniform(clusters_ * step, type);
    Value next = cast(cluster + first * writer_.uniform(clusters_, Type::I32), type);
    for (StreamedProduct* product : lines_.front()) {
      const Value end = writer_.uniform(product->order().jobs(), type);
      const bool isLast = product == lines_.front().back();
      const Value after = isLast ? next : builder_.named(builder_.declare(next), "next_job");
      builder_.loop(next, end, stride, [&](Value job) {
        visit(*product, product->order().originOf(builder_.named(job, "job")));
        if (!isLast) builder_.assign(after, job + stride);
      });
      if (!isLast) next = after - end;
    }
  }

  /// A job is a tile of a product of the first line, and all those of a chain's next that lie in
  /// its rows.
  void forEachTile(const Line& line, StreamedProduct& head, TileOrigin origin, const Visit& visit) {
    if (&line == &lines_.front()) {
      visit(head, origin);
      return;
    }
    StreamedProduct& product = *line.front();
    builder_.loop(0, writer_.uniform(product.order().columns(), Type::I32),
                  product.product().tile.column, [&](Value column) {
                    origin.first[1] = builder_.named(column, "first_column");
                    visit(product, origin);
                  });
  }

  void fetch(const Line& line) {
    builder_.comment("Fetch the operands, as far ahead as there are empty stages.");
    const StageRing::Cursor cursor = line.front()->startFetching();
    forEachJob(integer(0), 1, [&](StreamedProduct& head, const TileOrigin& job) {
      forEachTile(line, head, job, [&](StreamedProduct& product, const TileOrigin& tile) {
        product.fetch(tile, cursor);
      });
    });
    line.front()->finishFetching(cursor);
  }

  void multiplyTogether(Value group) {
    builder_.comment("Multiply them, and finish each tile.");
    std::vector<StageRing::Cursor> cursors;
    for (const Line& line : lines_) {
      cursors.push_back(line.front()->ring().start());
      for (StreamedProduct* product : line) product->epilogue().open(group);
    }
    forEachJob(integer(0), 1, [&](StreamedProduct& head, const TileOrigin& job) {
      for (std::size_t i = 0; i < lines_.size(); ++i) {
        forEachTile(lines_[i], head, job, [&](StreamedProduct& product, const TileOrigin& tile) {
          const StreamedProduct::Running running = product.start();
          product.multiply(running, cursors[i], group);
          product.finish(tile, running);
        });
      }
    });
    products_.back().epilogue().close();
  }

  /// The turns also keep a team from waiting for a stage that is two rounds away.
  void multiplyInTurn(Value team) {
    builder_.comment("Multiply them in turns, and finish each tile during the other team's.");
    StageRing& ring = products_.front().ring();
    const StageRing::Cursor cursor = ring.start();
    const auto skipTile = [&] { ring.advance(cursor, products_.front().order().depthTiles()); };
    const Value parity = builder_.named(builder_.declare(team ^ 1), "turn");
    builder_.when(eq(team, 1), skipTile);
    for (StreamedProduct& product : products_) product.epilogue().open(team);
    forEachJob(team, teams_, [&](StreamedProduct& product, const TileOrigin& tile) {
      const StreamedProduct::Running running = product.start();
      builder_.waitMbarrier({turns_, team}, parity);
      product.multiply(running, cursor, integer(0));
      builder_.arrive({turns_, team ^ 1}, builder_.elect());
      builder_.assign(parity, parity ^ 1);
      skipTile();
      product.finish(tile, running);
    });
    products_.back().epilogue().close();
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  int teams_;
  int groups_;  ///< Those that multiply. The one that fetches comes after them.
  int blocks_;  ///< In a cluster.
  Index clusters_;
  std::deque<StreamedProduct> products_;
  std::vector<Line> lines_;
  thread::MemoryId turns_ = 0;
};

}  // namespace

Grid emitWithRoles(KernelWriter& writer, std::span<const Product> products, Kinship kinship) {
  return RolesEmitter(writer, products, kinship).run();
}

}  // namespace gpucg::sched
