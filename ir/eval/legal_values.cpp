#include "ir/eval/legal_values.h"

#include <algorithm>
#include <functional>

#include "ir/eval/operation.h"
#include "ir/eval/shapes.h"

namespace gpucg::eval {
namespace {

using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

/// The largest magnitude of an integer that is not a subscript.
constexpr std::int64_t kSmall = 50;

/// A value over all the points of its nest.
struct Summary {
  Estimate range;
  bool usesInput = false;
  /// The load from which it is computed, `kNoLoad` or `kSeveralLoads`.
  int origin = kNoLoad;

  static constexpr int kNoLoad = -1;
  static constexpr int kSeveralLoads = -2;

  void dependOn(const Summary& other) {
    usesInput = usesInput || other.usesInput;
    if (other.origin == kNoLoad || other.origin == origin) return;
    origin = origin == kNoLoad ? other.origin : kSeveralLoads;
  }
};

/// What follows if every integer input lies in one range.
struct Outcome {
  std::vector<bool> passes;    ///< For each check that the input reaches, whether it surely passes.
  bool mixesElements = false;  ///< Whether one of those checks looks at several elements.
  std::int64_t largestIndexed = 0;  ///< The largest size that the input is a subscript of.
};

class RangeRun {
 public:
  RangeRun(const loop::Module& module, const SizeValues& sizes, BufferId input, ValueRange range)
      : module_(module), sizes_(sizes) {
    for (const Buffer& buffer : module.buffers) {
      Summary summary = {.range = anything(buffer.type),
                         .usesInput = std::ssize(buffers_) == input};
      if (buffer.role == BufferRole::Input && isInteger(buffer.type)) {
        const IntegerEstimate all = summary.range.integer;
        const std::int64_t low = std::clamp(range.low, all.low, all.high);
        summary.range = IntegerEstimate{low, low, std::clamp(range.high, all.low, all.high)};
      }
      buffers_.push_back(summary);
    }
  }

  Outcome run() && {
    for (const Nest& nest : module_.nests) {
      nest_ = &nest;
      nodes_.clear();
      for (const Node& node : nest.nodes) nodes_.push_back(summarise(node));
      for (const loop::Store& store : nest.stores) buffers_[store.buffer] = nodes_[store.value];
    }
    return std::move(outcome_);
  }

 private:
  static IntegerEstimate inIndices(Scalar op, const IntegerEstimate& a, const IntegerEstimate& b) {
    return applyToIntegers(op, Type::I64, a, b);
  }

  IntegerEstimate rangeOf(const Atom& atom) const {
    switch (atom.kind()) {
      case AtomKind::Size:
        return IntegerEstimate::exactly(gpucg::evaluate(Index(atom), sizes_));
      case AtomKind::Variable: {
        auto axis = std::ranges::find(nest_->axes, atom.name(), &loop::Axis::name);
        if (axis == nest_->axes.end()) {
          axis = std::ranges::find(nest_->reduced, atom.name(), &loop::Axis::name);
        }
        return {0, 0, std::max<std::int64_t>(gpucg::evaluate(axis->extent, sizes_), 1) - 1};
      }
      case AtomKind::Loaded:
        return nodes_[atom.node()].range.integer;
      case AtomKind::FloorDiv:
        return inIndices(Scalar::FloorDiv, rangeOf(atom.left()), rangeOf(atom.right()));
      case AtomKind::Mod:
        return inIndices(Scalar::Mod, rangeOf(atom.left()), rangeOf(atom.right()));
      default:
        return inIndices(atom.kind() == AtomKind::Min ? Scalar::Min : Scalar::Max,
                         rangeOf(atom.left()), rangeOf(atom.right()));
    }
  }

  IntegerEstimate rangeOf(const Index& index) const {
    auto sum = IntegerEstimate::exactly(index.offset());
    for (const Term& term : index.terms()) {
      auto product = IntegerEstimate::exactly(term.coefficient);
      for (const Atom& atom : term.factors)
        product = inIndices(Scalar::Mul, product, rangeOf(atom));
      sum = inIndices(Scalar::Add, sum, product);
    }
    return sum;
  }

  Summary summarise(const Index& index) const {
    Summary summary = {.range = rangeOf(index)};
    forEachAtom(index, [&](const Atom& atom) {
      if (atom.kind() == AtomKind::Loaded) summary.dependOn(nodes_[atom.node()]);
    });
    return summary;
  }

  Summary summarise(const Node& node) {
    switch (node.kind) {
      case NodeKind::Constant:
        return {.range = exactly(node.constant)};
      case NodeKind::Index:
        return summarise(node.indices[0]);
      case NodeKind::Test:
        return summariseTest(node);
      case NodeKind::Apply:
        return summariseApply(node);
      case NodeKind::Load:
        return summariseLoad(node);
      case NodeKind::Check:
        return summariseCheck(node);
      default:
        return summariseReduce(node);
    }
  }

  Summary summariseTest(const Node& node) const {
    Summary summary = summarise(node.indices[0]);
    Scalar op = node.relation == Relation::Zero ? Scalar::Eq : Scalar::Ne;
    if (node.relation == Relation::NonNegative) op = Scalar::Le;
    summary.range = inIndices(op, IntegerEstimate::exactly(0), summary.range.integer);
    return summary;
  }

  Summary summariseApply(const Node& node) const {
    const auto operand = [&](std::size_t i) {
      return nodes_[node.operands[std::min(i, node.operands.size() - 1)]].range;
    };
    Summary summary = {.range =
                           apply(operationOf(*nest_, node), operand(0), operand(1), operand(2))};
    // What only picks between two values is not held to their checks.
    for (const NodeId id : std::span(node.operands).subspan(node.op == Scalar::Select ? 1 : 0)) {
      summary.dependOn(nodes_[id]);
    }
    return summary;
  }

  Summary summariseLoad(const Node& node) {
    for (std::size_t i = 0; i < node.indices.size(); ++i) {
      if (!summarise(node.indices[i]).usesInput) continue;
      const std::int64_t size = gpucg::evaluate(module_.buffers[node.buffer].sizes[i], sizes_);
      outcome_.largestIndexed = std::max(outcome_.largestIndexed, size);
    }
    Summary summary = buffers_[node.buffer];
    if (summary.origin != Summary::kSeveralLoads) summary.origin = static_cast<int>(nodes_.size());
    return summary;
  }

  /// Guards are ignored, or values that switch the check off would count as the legal ones.
  Summary summariseCheck(const Node& node) {
    const Summary& condition = nodes_[node.operands[0]];
    if (condition.usesInput) {
      outcome_.passes.push_back(condition.range.integer.low == 1);
      outcome_.mixesElements = outcome_.mixesElements || condition.origin == Summary::kSeveralLoads;
    }
    return {.range = anything(Type::Bool)};
  }

  Summary summariseReduce(const Node& node) const {
    Summary summary = nodes_[node.operands.back()];
    summary.origin = Summary::kSeveralLoads;
    if (node.reducer == loop::Reducer::Sum && !isFloat(node.type)) {
      const std::int64_t terms = gpucg::evaluate(loop::volumeOf(nest_->reduced), sizes_);
      summary.range = applyToIntegers(Scalar::Mul, node.type, summary.range.integer,
                                      IntegerEstimate::exactly(terms));
    } else if (node.reducer == loop::Reducer::Sum || node.reducer == loop::Reducer::Prod) {
      summary.range = anything(node.type);
    }
    return summary;
  }

  const loop::Module& module_;
  const SizeValues& sizes_;
  std::vector<Summary> buffers_;
  const Nest* nest_ = nullptr;
  std::vector<Summary> nodes_;
  Outcome outcome_;
};

/// The value furthest from `from` towards `limit` for which `holds` is true, as it is for `from`.
std::int64_t furthest(std::int64_t from, std::int64_t limit,
                      const std::function<bool(std::int64_t)>& holds) {
  while (from != limit) {
    const std::int64_t middle = limit - (limit - from) / 2;
    if (holds(middle)) {
      from = middle;
    } else {
      limit = middle + (from < limit ? -1 : 1);
    }
  }
  return from;
}

class Search {
 public:
  Search(const loop::Module& module, const SizeValues& sizes, BufferId input)
      : module_(module),
        sizes_(sizes),
        input_(input),
        all_(IntegerEstimate::anything(module.buffers[input].type, 0)),
        best_(outcomeOf({0, 0})) {}

  std::vector<ValueRange> run() {
    const std::int64_t start = findStart();
    if (passCount(best_) == 0) return {{std::max(all_.low, -kSmall), kSmall}};
    const bool isSubscript = best_.largestIndexed > 0;
    std::vector<ValueRange> ranges = {
        grownFrom(start, isSubscript ? best_.largestIndexed : kSmall)};
    // A divisor should have both signs, which is safe if no check sees two elements at once.
    const bool mayBeNegative = !isSubscript && !best_.mixesElements && all_.low < 0;
    if (mayBeNegative && start >= 0 && passesAsWell({-1, -1})) {
      ranges.push_back(grownFrom(-1, kSmall));
    }
    return ranges;
  }

 private:
  static std::int64_t passCount(const Outcome& outcome) {
    return std::count(outcome.passes.begin(), outcome.passes.end(), true);
  }

  Outcome outcomeOf(ValueRange range) const {
    return RangeRun(module_, sizes_, input_, range).run();
  }

  bool passesAsWell(ValueRange range) const {
    const Outcome outcome = outcomeOf(range);
    return std::equal(best_.passes.begin(), best_.passes.end(), outcome.passes.begin(),
                      std::less_equal<>());
  }

  /// A single value that passes the most checks.
  std::int64_t findStart() {
    std::int64_t start = 0;
    for (std::int64_t size = 1; size <= all_.high / 2; size += 1 + size / 8) {
      for (const std::int64_t value : {size, -size}) {
        if (passCount(best_) == std::ssize(best_.passes)) return start;
        if (!all_.allows(value) || size > std::max(best_.largestIndexed, kSmall) * kSmall) continue;
        if (Outcome outcome = outcomeOf({value, value}); passCount(outcome) > passCount(best_)) {
          best_ = std::move(outcome);
          start = value;
        }
      }
    }
    return start;
  }

  /// It keeps the sign of `start`.
  ValueRange grownFrom(std::int64_t start, std::int64_t reach) const {
    const std::int64_t top = start < 0 ? -1 : start + std::min(reach, all_.high - start);
    const std::int64_t bottom = start < 0 ? start - std::min(reach, start - all_.low) : 0;
    const auto high = furthest(start, top, [&](auto end) { return passesAsWell({start, end}); });
    const auto low = furthest(start, bottom, [&](auto end) { return passesAsWell({end, high}); });
    return {low, high};
  }

  const loop::Module& module_;
  const SizeValues& sizes_;
  BufferId input_;
  IntegerEstimate all_;
  Outcome best_;
};

}  // namespace

std::vector<ValueRange> legalValues(const loop::Module& module, const SizeValues& sizes,
                                    BufferId input) {
  return Search(module, sizes, input).run();
}

}  // namespace gpucg::eval
