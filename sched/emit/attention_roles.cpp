// Attention in which one group of warps fetches, and the others multiply.

#include <algorithm>
#include <map>

#include "ir/ranges.h"
#include "sched/emit/attention_weights.h"
#include "sched/emit/matrix_steps.h"
#include "sched/emit/operand_stream.h"
#include "sched/emit/product_epilogue.h"
#include "sched/emit/product_pipelines.h"
#include "sched/emit/stage_ring.h"

namespace gpucg::sched {
namespace {

using tile::Along;
using tile::Attention;
using Cursor = StageRing::Cursor;
using Use = Attention::Matrix::Use;

/// The named barriers before it are the epilogue's.
constexpr int kFirstTurnBarrier = 4;

std::vector<OperandStream> streamsOf(KernelWriter& writer, const Attention& attention) {
  return mapped(attention.matrices, [&](const Attention::Matrix& matrix) {
    return OperandStream(writer, tilesOf(attention, matrix));
  });
}

class RolesEmitter {
 public:
  RolesEmitter(KernelWriter& writer, const Attention& attention)
      : writer_(writer),
        builder_(writer.builder()),
        attention_(attention),
        product_(attention.product),
        step_(attention.step()),
        groups_(attention.groups()),
        jobs_(writer, attention),
        streams_(streamsOf(writer, attention)),
        epilogue_(writer, product_),
        keysAreValues_(std::ranges::any_of(attention.sums, [&](const Attention::Sum& sum) {
          return attention.matrices[sum.values].use == Use::Keys;
        })) {
    for (const Attention::Matrix& matrix : attention.matrices) {
      rings_.try_emplace(matrix.use, writer,
                         matrix.use == Use::Rows ? attention.rowStages : product_.stages,
                         groups_ * thread::kWarpsPerGroup);
    }
  }

  Grid run() {
    const Value warp = warpOf(writer_);
    group_ = builder_.named(writer_.quotient(warp, thread::kWarpsPerGroup), "group");
    builder_.when(eq(builder_.threadId(), 0), [&] {
      for (auto& [use, ring] : rings_) ring.initialize();
    });
    builder_.barrier();
    const tile::RoleRegisters registers = tile::registersOfRoles(groups_);
    builder_.when(
        eq(group_, groups_),
        [&] {
          if (groups_ > 1) builder_.setRegisters(registers.fetching);
          for (int own = groups_ * thread::kWarpsPerGroup; const auto& entry : rings_) {
            builder_.when(eq(warp, own++),
                          [&] { builder_.when(builder_.elect(), [&] { fetch(entry.first); }); });
          }
        },
        [&] {
          if (groups_ > 1) builder_.setRegisters(registers.multiplying);
          multiply();
        });
    return {min(jobs_.count(), multiprocessors()), 1, 1};
  }

 private:
  /// What a group has in its registers during a band.
  struct Work {
    const AttentionBand& band;
    AttentionWeights weights;
    std::vector<Values> dots;
    std::vector<Values> sums;
  };

  Value integer(int value) { return builder_.integer(Type::I32, value); }
  StageRing& ring(Use use) { return rings_.at(use); }

  Value keyOf(const AttentionBand& band, Value tile) {
    return builder_.named(band.firstKey + tile * product_.depth, "key");
  }

  void forEachBand(const std::function<void(const AttentionBand&)>& visit) {
    const Type type = writer_.typeFor(jobs_.count());
    builder_.loop(cast(builder_.blockId(), type), writer_.uniform(jobs_.count(), type),
                  writer_.uniform(multiprocessors(), type),
                  [&](Value job) { jobs_.forEachBand(builder_.named(job, "job"), visit); });
  }

  void fetch(Use use) {
    builder_.comment("Fetch one kind of matrix, as far ahead as there are empty stages.");
    const Cursor cursor = ring(use).start();
    forEachBand([&](const AttentionBand& band) {
      if (use == Use::Rows) {
        fetchStage(use, band, band.origin.first[0], cursor);
        return;
      }
      builder_.loop(0, band.tiles, 1,
                    [&](Value tile) { fetchStage(use, band, keyOf(band, tile), cursor); });
    });
  }

  /// Each group has its own tile of the rows.
  void fetchStage(Use use, const AttentionBand& band, Value position, const Cursor& cursor) {
    const int tiles = use == Use::Rows ? groups_ : 1;
    std::vector<OperandStream*> own;
    int bytes = 0;
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      if (attention_.matrices[i].use != use) continue;
      own.push_back(&streams_[i]);
      bytes += tiles * streams_[i].stageBytes();
    }
    const thread::SharedPlace full = ring(use).acquire(cursor, integer(bytes));
    for (OperandStream* stream : own) {
      for (int tile = 0; tile < tiles; ++tile) {
        stream->fetch(cornerOf(use, band.origin.batch, position + tile * step_.sums.extents().row),
                      cursor.stage * tiles + tile, full);
      }
    }
    ring(use).advance(cursor);
  }

  Values zeros(int columns, const std::string& name) {
    const int count = columns * step_.sums.registerCount() / step_.sums.extents().column;
    return declared(Values(count, builder_.real(step_.sumType(), 0)), name);
  }

  void multiply() {
    builder_.comment("Go through each band's keys, and finish it.");
    rows_ = ring(Use::Rows).start();
    keys_ = ring(Use::Keys).start();
    epilogue_.open(group_);
    if (attention_.takesTurns) builder_.when(eq(group_, groups_ - 1), [&] { passTurn(); });
    forEachBand([&](const AttentionBand& band) {
      Work work{.band = band, .weights = {writer_, attention_, jobs_, band}};
      while (work.dots.size() < attention_.dots.size())
        work.dots.push_back(zeros(product_.depth, "dot"));
      while (work.sums.size() < attention_.sums.size())
        work.sums.push_back(zeros(product_.tile.column, "sum"));
      ring(Use::Rows).awaitFull(rows_);
      if (attention_.overlaps) {
        sumOverlapped(work);
      } else {
        sumInOrder(work);
      }
      epilogue_.finish(band.origin, work.weights.finish(work.sums));
    });
    if (attention_.takesTurns) builder_.when(eq(group_, 0), [&] { awaitTurn(); });
    epilogue_.close();
  }

  void sumInOrder(Work& work) {
    builder_.loop(0, work.band.tiles, 1, [&](Value tile) {
      awaitTurn();
      startDots(work);
      passTurn();
      weigh(work, tile, 0);
      work.weights.rescale(work.sums);
      startSums(work, wordsOf(work), keys_);
      finishSums(keys_);
      ring(Use::Keys).advance(keys_);
    });
    releaseRows();
    epilogue_.prepare(work.band.origin);
  }

  void sumOverlapped(Work& work) {
    startDots(work);
    weigh(work, integer(0), 0);
    const Values words = declared(wordsOf(work), "weights");
    const Values copy = declared({keys_.stage, keys_.parity}, "summed");
    const Cursor summed = {copy[0], copy[1]};
    ring(Use::Keys).advance(keys_);
    builder_.loop(1, work.band.tiles, 1, [&](Value tile) {
      awaitTurn();
      startDots(work);
      startSums(work, words, summed);
      passTurn();
      weigh(work, tile, 1);
      finishSums(summed);
      work.weights.rescale(work.sums);
      assign(words, wordsOf(work));
      assign(copy, {keys_.stage, keys_.parity});
      ring(Use::Keys).advance(keys_);
    });
    releaseRows();
    startSums(work, words, summed);
    epilogue_.prepare(work.band.origin);
    finishSums(summed);
  }

  void awaitTurn() {
    if (attention_.takesTurns)
      builder_.namedBarrier(group_ + kFirstTurnBarrier, 2 * product_.crewThreads());
  }

  void passTurn() {
    if (!attention_.takesTurns) return;
    const Value next = select(eq(group_, groups_ - 1), integer(0), group_ + 1);
    builder_.namedArrive(next + kFirstTurnBarrier, 2 * product_.crewThreads());
  }

  void startDots(Work& work) {
    ring(Use::Keys).awaitFull(keys_);
    builder_.fenceProducts();
    for (std::size_t i = 0; i < work.dots.size(); ++i) {
      const Attention::Dot& dot = attention_.dots[i];
      const OperandStream& rows = streams_[dot.rows];
      const OperandStream& keys = streams_[dot.keys];
      const Value ofRows = rows.startOf(rows_.stage * groups_ + group_);
      const Value ofKeys = keys.startOf(keys_.stage);
      for (int depth = 0; depth < dot.depth; depth += step_.depth()) {
        builder_.multiplyAsync(*step_.op, rows.at(ofRows, {0, depth}), keys.at(ofKeys, {0, depth}),
                               work.dots[i], builder_.boolean(depth > 0));
      }
    }
    builder_.commitProducts();
  }

  /// `later` counts the groups of products that were started after the tile's dots.
  void weigh(Work& work, Value tile, int later) {
    work.weights.prepare(keyOf(work.band, tile));
    builder_.waitProducts(later);
    if (!keysAreValues_) ring(Use::Keys).release(keys_.stage);
    work.weights.weigh(work.dots);
  }

  /// For each sum, for each step.
  Values wordsOf(Work& work) const {
    Values words;
    for (std::size_t sum = 0; sum < work.sums.size(); ++sum) {
      const Values weights = work.weights.weightsFor(sum);
      for (int key = 0; key < product_.depth; key += step_.depth())
        extend(words, wordsOfWeights(attention_, weights, key));
    }
    return words;
  }

  void startSums(Work& work, std::span<const Value> words, const Cursor& cursor) {
    const std::size_t wordsPerStep = step_.operands[0].registerCount() / 2;
    if (rings_.contains(Use::Values)) ring(Use::Values).awaitFull(cursor);
    builder_.fenceProducts();
    for (std::size_t sum = 0; sum < work.sums.size(); ++sum) {
      const int matrix = attention_.sums[sum].values;
      const Along summed =
          attention_.matrices[matrix].use == Use::Keys ? Along::Rows : Along::Columns;
      const Value start = streams_[matrix].startOf(cursor.stage);
      for (int key = 0; key < product_.depth; key += step_.depth()) {
        builder_.multiplyAsync(*step_.op, words.first(wordsPerStep),
                               streams_[matrix].at(start, towards(summed, key), summed),
                               work.sums[sum], builder_.boolean(true));
        words = words.subspan(wordsPerStep);
      }
    }
    builder_.commitProducts();
  }

  void finishSums(const Cursor& cursor) {
    builder_.waitProducts(0);
    if (keysAreValues_) ring(Use::Keys).release(cursor.stage);
    if (rings_.contains(Use::Values)) ring(Use::Values).release(cursor.stage);
  }

  void releaseRows() {
    ring(Use::Rows).release(rows_.stage);
    ring(Use::Rows).advance(rows_);
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  const Attention& attention_;
  const tile::Product& product_;
  const tile::MatrixStep& step_;
  int groups_;  ///< Those that multiply. The one that fetches comes after them.
  AttentionJobs jobs_;
  std::vector<OperandStream> streams_;
  EpilogueEmitter epilogue_;
  bool keysAreValues_;
  std::map<Use, StageRing> rings_;
  Value group_;
  Cursor rows_;
  Cursor keys_;  ///< The values' ring is at the same place.
};

}  // namespace

Grid emitWithRoles(KernelWriter& writer, const Attention& attention) {
  return RolesEmitter(writer, attention).run();
}

}  // namespace gpucg::sched
