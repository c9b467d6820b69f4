#pragma once

#include <vector>

#include "sched/emit/attention_jobs.h"
#include "sched/emit/layout_emitter.h"

namespace gpucg::sched {

/// The work between attention's products, for one band: from each tile's inner products to its
/// weights, and from the complete sums to their results. It is the same in every pipeline.
class AttentionWeights {
 public:
  AttentionWeights(KernelWriter& writer, const tile::Attention& attention,
                   const AttentionJobs& jobs, const AttentionBand& band);

  /// Starts the loads for the tile at `key`, whose inner products need not be ready.
  void prepare(Value key);
  /// Does most of the arithmetic for that tile.
  void weigh(std::span<const Values> dots);
  /// Its weights for one sum, in the step's type and the layout of the scores.
  Values weightsFor(std::size_t sum);
  /// Assigns the sums so far their values relative to that tile's maxima.
  void rescale(std::span<const Values> sums) const;

  /// Stores the rows' statistics, and gives the sums in the order of the product's layout.
  Values finish(std::span<const Values> sums);

 private:
  Position rowAt(const tile::Body& body, int firstRegister);
  std::size_t rowOf(const tile::Layout& layout, int number) const;
  void provide(loop::NodeId node, const Values& values);
  /// The nodes in the whole tile, with `fill` beyond the last key.
  std::vector<Values> evaluate(std::span<const loop::NodeId> nodes, double fill);
  Values ofRow(const Values& values, std::size_t row) const;
  /// Gives what each row's scores are shifted by.
  Values raiseMaxima(const Values& scores);
  void updateSoftmax(const Values& scores);
  Value powerOf(Value difference);
  /// Whether a softmax's powers are the weights, with no other factor. They are then at most 1.
  bool hasPlainWeights() const;
  /// Whether they are scaled up, for a step that would drop the many small ones of a long row.
  bool boostsWeights() const;
  /// Over the threads that share a row.
  Value alongRow(Scalar op, Value value);
  /// Notes the rows in which a key of this tile passes the gates.
  void tryGates();

  struct RowEnd {
    Value factor;  ///< What the row's sums are multiplied by.
    Mask isVoid;   ///< Then they count as zeros.
  };
  RowEnd finishRow(BodyEmitter& body, std::size_t row);

  KernelWriter& writer_;
  thread::Builder& builder_;
  const tile::Attention& attention_;
  const AttentionJobs& jobs_;
  const AttentionBand& band_;
  Type wide_;
  BodyEmitter body_;
  std::vector<loop::NodeId> earlyLoads_;
  std::vector<int> rows_;  ///< The registers of the scores with which a thread's rows start.

  // For each of those rows:
  Values maxima_;
  Values totals_;  ///< Of the thread's own keys.
  Values rescales_;
  Values passes_;  ///< Whether one of those has passed the gates, if there are any.

  // Of the present tile:
  Value key_;
  std::vector<Place> places_;
  std::vector<Values> weights_;
};

/// The words of the first operand for the step that starts at `key`, from weights whose layout
/// agrees with the step's.
Values wordsOfWeights(const tile::Attention& attention, const Values& weights, int key);

}  // namespace gpucg::sched
