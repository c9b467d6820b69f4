#include "sched/emit/operand_pipeline.h"

#include <algorithm>

#include "ir/ranges.h"

namespace gpucg::sched {

using tile::Along;
using tile::Operand;

OperandPipeline::OperandPipeline(KernelWriter& writer, const tile::Product& product,
                                 const Operand& operand, const std::string& name,
                                 const Coordinate& batch, Value first)
    : writer_(writer),
      builder_(writer.builder()),
      step_(*product.step),
      operand_(operand),
      body_(writer, operand.body),
      batch_(batch),
      first_(first),
      copy_(builder_, writer.shared(name, step_.type, product.stages * operand.shared.elements()),
            operand.shared, operand.copy),
      readLayout_(step_.op ? tile::matrixRows(operand.fragment, operand.direction())
                           : operand.fragment),
      read_(builder_, copy_.memory(), operand.shared, readLayout_) {}

void OperandPipeline::fetch(Value depth, Value stage, int part, int parts) {
  const int lanes = operand_.body.lanes;
  const int vectors = operand_.copy.registerCount() / lanes;
  const SharedView target = copy_.movedBy(stage * operand_.shared.elements());
  // What goes through registers is asked for at once, to have the longest time to arrive.
  const auto boundary = [&](int place) {
    return operand_.copied ? (vectors * place + parts - 1) / parts : std::min(place, 1) * vectors;
  };
  for (int first = boundary(part) * lanes; first < boundary(part + 1) * lanes; first += lanes) {
    // The pipeline runs ahead of the last tile of depth.
    const Place place = {{.at = batch_},
                         positionIn(writer_, operand_.body, Operand::kFree, operand_.copy,
                                    Along::Rows, first, first_),
                         positionIn(writer_, operand_.body, Operand::kDepth, operand_.copy,
                                    Along::Columns, first, depth, true)};
    if (operand_.copied) {
      const loop::Node& load = operand_.body.nodes[*operand_.copied];
      const Value from = body_.offsetOf(*operand_.copied, place);
      builder_.copyAsync(copy_.memory(), target.offset(operand_.copy.ofRegister(first)),
                         writer_.global(load.buffer), from, lanes * byteSize(load.type),
                         both(body_.maskOf(*operand_.copied, place), place.back().isInside));
      continue;
    }
    for (loop::NodeId id = 0; id < std::ssize(operand_.body.nodes); ++id) {
      if (operand_.body.nodes[id].kind == loop::NodeKind::Load) body_.startLoad(id, place);
    }
    fetched_.push_back(place);
  }
}

void OperandPipeline::deposit(Value stage) {
  if (fetched_.empty()) return;
  const loop::Dependence& dependence = body_.dependence();
  const bool zeroedByMask = operand_.body.nodes[operand_.value].kind == loop::NodeKind::Load &&
                            (dependence.of(operand_.value) & dependence.reduced()) != 0;
  Values registers;
  for (const Place& place : std::exchange(fetched_, {})) {
    for (const Value value : body_.stored(operand_.value, place)) {
      registers.push_back(zeroedByMask ? value : select(*place.back().isInside, value, 0));
    }
  }
  copy_.movedBy(stage * operand_.shared.elements()).store(registers);
}

Values OperandPipeline::fragment(Value stage, int step) {
  const SharedView source = read_.movedBy(stage * operand_.shared.elements());
  const tile::Point origin = {.column = step * step_.depth()};
  if (!step_.op) return source.load(origin);
  const int matrices = operand_.fragment.registerCount() / 2 / readLayout_.registerCount();
  Values registers;
  for (int load = 0; load < readLayout_.registerCount(); ++load) {
    extend(registers, builder_.loadMatrix(source.memory(),
                                          source.offset(origin ^ readLayout_.ofRegister(load)),
                                          matrices, operand_.direction() == Along::Rows));
  }
  return registers;
}

}  // namespace gpucg::sched
