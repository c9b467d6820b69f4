#include "sched/emit/attention_weights.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/ranges.h"
#include "sched/analysis/contraction.h"
#include "sched/emit/matrix_steps.h"

namespace gpucg::sched {
namespace {

using loop::NodeId;
using tile::Along;
using tile::Attention;

/// Up to this size, rounding an exponent's shift changes the power by less than a relaxed function
/// may.
constexpr double kLargestFusedShift = 256;

/// Makes normal numbers of the weights that `f16` has only subnormal ones for.
constexpr double kWeightBoost = 1024;

Value combined(Scalar op, Values values) {
  while (values.size() > 1) {
    const std::size_t half = values.size() / 2;
    for (std::size_t i = 0; i < half; ++i)
      values[i] = thread::apply(op, {values[i], values[i + half]});
    values.resize(half);
  }
  return values.front();
}

/// Whether the node is the other, or a cast of it.
bool isCastOf(std::span<const loop::Node> nodes, NodeId id, NodeId other) {
  return id == other ||
         (applies(nodes[id], Scalar::Cast) && isCastOf(nodes, nodes[id].operands[0], other));
}

}  // namespace

AttentionWeights::AttentionWeights(KernelWriter& writer, const Attention& attention,
                                   const AttentionJobs& jobs, const AttentionBand& band)
    : writer_(writer),
      builder_(writer.builder()),
      attention_(attention),
      jobs_(jobs),
      band_(band),
      wide_(attention.step().sumType()),
      body_(writer, attention.scores),
      earlyLoads_(earlyLoadsOf(attention.scores)) {
  for (int number = 0; number < attention.layout.registerCount(); ++number) {
    if (attention.layout.ofRegister(number).column == 0) rows_.push_back(number);
  }
  if (!attention.softmax) return;
  maxima_ = declared(Values(rows_.size(), builder_.real(wide_, -HUGE_VAL)), "max");
  totals_ = declared(Values(rows_.size(), builder_.real(wide_, 0)), "total");
  if (!attention.sums.front().gates.empty())
    passes_ = declared(Values(rows_.size(), builder_.boolean(false)), "passes");
}

Position AttentionWeights::rowAt(const tile::Body& body, int firstRegister) {
  const bool isRagged =
      writer_.guards().facts().knownDivisor(jobs_.rows()) % attention_.product.tile.row != 0;
  return positionIn(writer_, body, Attention::kRow, attention_.layout, Along::Rows, firstRegister,
                    band_.origin.first[0], isRagged);
}

std::size_t AttentionWeights::rowOf(const tile::Layout& layout, int number) const {
  const auto rowAtRegister = [&](int first) { return attention_.layout.ofRegister(first).row; };
  return std::ranges::find(rows_, layout.ofRegister(number).row, rowAtRegister) - rows_.begin();
}

void AttentionWeights::prepare(Value key) {
  const tile::Body& body = attention_.scores;
  key_ = key;
  places_.clear();
  for (int first = 0; first < attention_.layout.registerCount(); first += body.lanes) {
    places_.push_back({{.at = band_.origin.batch},
                       rowAt(body, first),
                       positionIn(writer_, body, Attention::kKey, attention_.layout, Along::Columns,
                                  first, key, jobs_.hasRaggedKeys())});
    for (const NodeId load : earlyLoads_) body_.startLoad(load, places_.back());
  }
}

void AttentionWeights::provide(NodeId node, const Values& values) {
  const std::ptrdiff_t lanes = attention_.scores.lanes;
  for (auto first = values.begin(); const Place& place : places_) {
    body_.provide(node, place, {first, first + lanes});
    first += lanes;
  }
}

std::vector<Values> AttentionWeights::evaluate(std::span<const NodeId> nodes, double fill) {
  const auto valuesOf = [&](NodeId node, bool isPlain) {
    Values values;
    for (const Place& place : places_) {
      const Values lanes = body_.value(node, place);
      const Mask isInside = isPlain ? std::nullopt : place[Attention::kKey].isInside;
      for (int lane = 0; lane < attention_.scores.lanes; ++lane)
        values.push_back(isInside ? select(*isInside, laneOf(lanes, lane), fill)
                                  : laneOf(lanes, lane));
    }
    return values;
  };
  Mask isPlain;
  if (band_.firstPlainKey) isPlain = key_ >= *band_.firstPlainKey;
  if (band_.lastPlainKey) isPlain = both(isPlain, key_ <= *band_.lastPlainKey);
  if (!isPlain) return mapped(nodes, [&](NodeId node) { return valuesOf(node, true); });

  const Values zeros(attention_.layout.registerCount(), builder_.real(wide_, 0));
  const std::vector<Values> results =
      mapped(nodes, [&](NodeId) { return declared(zeros, "score"); });
  const auto assignAll = [&](bool plain) {
    for (std::size_t i = 0; i < nodes.size(); ++i) assign(results[i], valuesOf(nodes[i], plain));
  };
  builder_.when(
      *isPlain,
      [&] {
        for (const Attention::Bound& bound : attention_.bounds) {
          for (const Place& place : places_)
            body_.provide(bound.test, place, {builder_.boolean(bound.truth)});
        }
        assignAll(true);
      },
      [&] { assignAll(false); });
  return results;
}

void AttentionWeights::weigh(std::span<const Values> dots) {
  for (std::size_t i = 0; i < dots.size(); ++i) provide(attention_.dots[i].node, dots[i]);
  if (attention_.softmax) {
    updateSoftmax(evaluate({{attention_.softmax->score}}, -HUGE_VAL).front());
  } else {
    weights_ = evaluate(mapped(attention_.sums, &Attention::Sum::weight), 0);
  }
}

Value AttentionWeights::alongRow(Scalar op, Value value) {
  for (int lanes = 1; const tile::Point bit : attention_.layout.threads) {
    if (bit.column != 0) value = thread::apply(op, {value, builder_.shuffleXor(value, lanes)});
    lanes *= 2;
  }
  return value;
}

Value AttentionWeights::powerOf(Value difference) {
  const Attention::Softmax& softmax = *attention_.softmax;
  if (!softmax.isRelaxed) return thread::apply(Scalar::Exp, {difference});
  return builder_.apply(Scalar::Exp2, wide_, {{difference * (softmax.scale * std::numbers::log2e)}},
                        true);
}

Values AttentionWeights::ofRow(const Values& values, std::size_t row) const {
  Values own;
  for (int number = 0; number < std::ssize(values); ++number) {
    if (rowOf(attention_.layout, number) == row) own.push_back(values[number]);
  }
  return own;
}

Values AttentionWeights::raiseMaxima(const Values& scores) {
  Values shifts;
  rescales_.clear();
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    const Value ofTile = alongRow(Scalar::Max, combined(Scalar::Max, ofRow(scores, row)));
    const Value max = thread::apply(Scalar::Max, {maxima_[row], ofTile});
    shifts.push_back(builder_.named(select(eq(max, -HUGE_VAL), 0, max), "shift"));
    rescales_.push_back(builder_.named(powerOf(maxima_[row] - shifts.back()), "rescale"));
    builder_.assign(maxima_[row], max);
  }
  return shifts;
}

void AttentionWeights::updateSoftmax(const Values& scores) {
  const Values shifts = raiseMaxima(scores);
  const Values powers = declared(scores, "power");
  const auto takePowers = [&](const std::function<Value(Value, Value)>& function) {
    for (int number = 0; number < std::ssize(powers); ++number)
      builder_.assign(powers[number],
                      function(scores[number], shifts[rowOf(attention_.layout, number)]));
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const Value ofTile = combined(Scalar::Add, ofRow(powers, row));
      builder_.assign(totals_[row],
                      thread::apply(Scalar::Fma, {totals_[row], rescales_[row], ofTile}));
    }
  };
  const auto subtracted = [&](Value score, Value shift) { return powerOf(score - shift); };
  provide(attention_.softmax->power, powers);
  if (!attention_.softmax->isRelaxed) {
    takePowers(subtracted);
    return;
  }
  // One instruction scales and shifts, unless a shift is too large to be rounded. The branch also
  // keeps the assembler from waiting for the running products first.
  const double factor = attention_.softmax->scale * std::numbers::log2e;
  const auto fused = [&](Value score, Value shift) {
    const Value exponent = thread::apply(Scalar::Fma, {score, factor, shift * -factor});
    return builder_.apply(Scalar::Exp2, wide_, {{exponent}}, true);
  };
  const auto isSmall = [&](Value shift) {
    return thread::apply(Scalar::Abs, {shift}) <= kLargestFusedShift / factor;
  };
  builder_.when(
      combined(Scalar::And, mapped(shifts, isSmall)), [&] { takePowers(fused); },
      [&] { takePowers(subtracted); });
  builder_.warpBarrier();  // Its lanes may have parted.
}

bool AttentionWeights::hasPlainWeights() const {
  return isCastOf(attention_.scores.nodes, attention_.sums.front().weight,
                  attention_.softmax->power);
}

bool AttentionWeights::boostsWeights() const {
  return writer_.target().flushesHalfFactors && attention_.step().type == Type::F16 &&
         hasPlainWeights();
}

void AttentionWeights::tryGates() {
  Values open;
  for (const Place& place : places_) {
    for (int lane = 0; lane < attention_.scores.lanes; ++lane) {
      Mask isOpen = place[Attention::kKey].isInside;
      for (const auto& [condition, truth] : attention_.sums.front().gates)
        isOpen =
            both(isOpen, eq(laneOf(body_.value(condition, place), lane), builder_.boolean(truth)));
      open.push_back(*isOpen);
    }
  }
  for (std::size_t row = 0; row < rows_.size(); ++row)
    builder_.assign(passes_[row], passes_[row] | combined(Scalar::Or, ofRow(open, row)));
}

Values AttentionWeights::weightsFor(std::size_t sum) {
  if (!attention_.softmax)
    return mapped(weights_[sum],
                  [&](Value weight) { return cast(weight, attention_.step().type); });
  if (!passes_.empty()) tryGates();
  const NodeId weight = attention_.sums[sum].weight;
  Values weights;
  for (const Place& place : places_) {
    // Beyond the last key the power is 0, but another factor may be anything.
    const Mask isInside = hasPlainWeights() ? std::nullopt : place[Attention::kKey].isInside;
    for (Value value : body_.stored(weight, place)) {
      if (boostsWeights()) value = cast(cast(value, wide_) * kWeightBoost, Type::F16);
      weights.push_back(isInside ? select(*isInside, value, 0) : value);
    }
  }
  return weights;
}

void AttentionWeights::rescale(std::span<const Values> sums) const {
  if (!attention_.softmax) return;
  const tile::Layout layout = attention_.oneSum();
  for (int number = 0; const Value sum : sums.front())
    builder_.assign(sum, sum * rescales_[rowOf(layout, number++)]);
}

AttentionWeights::RowEnd AttentionWeights::finishRow(BodyEmitter& body, std::size_t row) {
  const Attention::Softmax& softmax = *attention_.softmax;
  const Place place = {
      {.at = band_.origin.batch}, rowAt(attention_.rows, rows_[row]), {.at = band_.origin.split}};
  const Value hasKeys = writer_.uniform(min(jobs_.keys(), 1), Type::I32) > 0;
  Value factor = builder_.real(wide_, 1);
  // The kernel took a maximum of -inf for 0, where the program subtracts it from itself.
  if (!softmax.sparesMaskedRows)
    factor = select(eq(maxima_[row], -HUGE_VAL) & hasKeys, NAN, factor);
  body.provide(softmax.max, place, {maxima_[row] * softmax.scale});
  if (softmax.total)
    body.provide(*softmax.total, place, {alongRow(Scalar::Add, totals_[row]) * factor});

  const Value isFirst =
      eq(threadCoordinate(builder_, attention_.layout, Along::Columns).value(), 0);
  for (const tile::Store& store : attention_.rows.stores) body.store(store, place, isFirst);
  const auto applyScales = [&](bool ofWeights) {
    for (const Attention::Scale& scale : attention_.sums.front().scales) {
      if (scale.isOfWeights != ofWeights) continue;
      const Value by = body.value(scale.factor, place).front();
      const Value scaled = scale.divides ? factor / by : factor * by;
      factor = ofWeights ? select(hasKeys, scaled, factor) : scaled;
    }
  };
  applyScales(true);
  Mask isVoid;
  if (!passes_.empty()) {
    const Value isShut = eq(alongRow(Scalar::Or, cast(passes_[row], Type::I32)), 0);
    const Value isFinite = thread::apply(Scalar::Abs, {factor}) < HUGE_VAL;
    isVoid = isShut & thread::apply(Scalar::Not, {isFinite});
    factor = select(*isVoid, 1, factor);
  }
  applyScales(false);
  return {boostsWeights() ? factor * (1 / kWeightBoost) : factor, isVoid};
}

Values AttentionWeights::finish(std::span<const Values> sums) {
  BodyEmitter body(writer_, attention_.rows);
  std::vector<RowEnd> ends;
  for (std::size_t row = 0; attention_.softmax && row < rows_.size(); ++row)
    ends.push_back(finishRow(body, row));

  const tile::Product& product = attention_.product;
  const tile::Layout layout = attention_.oneSum();
  Values results(product.sums.registerCount());
  for (int sum = 0; sum < std::ssize(sums); ++sum) {
    const tile::Point corner = {.column = sum * product.tile.column};
    for (int number = 0; Value value : sums[sum]) {
      if (!ends.empty()) {
        const auto& [factor, isVoid] = ends[rowOf(layout, number)];
        value = (isVoid ? select(*isVoid, 0, value) : value) * factor;
      }
      results[product.sums.registerAt(corner ^ layout.ofRegister(number))] = value;
      ++number;
    }
  }
  return results;
}

Values wordsOfWeights(const Attention& attention, const Values& weights, int key) {
  const tile::Layout fragment = attention.step().fragmentFor(attention.layout, 0);
  const auto weightAt = [&](int number) {
    return weights[attention.layout.registerAt(fragment.ofRegister(number) ^
                                               tile::Point{.column = key})];
  };
  Values words;
  for (int number = 0; number < fragment.registerCount(); number += 2)
    words.push_back(weights.front().builder().pack(weightAt(number), weightAt(number + 1)));
  return words;
}

}  // namespace gpucg::sched
