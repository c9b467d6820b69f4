#pragma once

#include <vector>

#include "sched/emit/body_emitter.h"
#include "sched/emit/layout_emitter.h"

namespace gpucg::sched {

/// The way of one operand of a product: from memory to a stage in shared memory, and from there to
/// the registers of a matrix step. Beyond the operand's extents, its tiles hold zeros.
class OperandPipeline {
 public:
  /// `first` is the block's first index along the operand's free dimension.
  OperandPipeline(KernelWriter& writer, const tile::Product& product, const tile::Operand& operand,
                  const std::string& name, const Coordinate& batch, Value first);

  /// Starts to fetch one of `parts` parts of the tile at `depth`.
  void fetch(Value depth, Value stage, int part = 0, int parts = 1);
  /// Ends the fetches that went through registers.
  void deposit(Value stage);

  /// In the order of the fragment's layout; for a matrix instruction, two elements to a register.
  Values fragment(Value stage, int step);

 private:
  KernelWriter& writer_;
  thread::Builder& builder_;
  const tile::MatrixStep& step_;
  const tile::Operand& operand_;
  BodyEmitter body_;
  Coordinate batch_;
  Value first_;
  SharedView copy_;
  tile::Layout readLayout_;
  SharedView read_;
  std::vector<Place> fetched_;
};

}  // namespace gpucg::sched
