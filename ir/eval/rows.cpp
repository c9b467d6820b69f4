#include "ir/eval/rows.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>
#include <utility>

#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>

#include "ir/eval/reduction.h"
#include "ir/ranges.h"

namespace gpucg::eval {
namespace {

using Row = std::vector<Estimate>;

/// Giving a scan's bounds at one element takes about as long as this many steps.
constexpr std::int64_t kStepsPerPrefix = 3;

/// The prefixes of a row, one after another.
class Prefix {
 public:
  Prefix(const loop::Node& scan, Type type)
      : reducer_(scan.reducer),
        type_(type),
        hasKey_(scan.reducer == loop::Reducer::Sum && scan.operands.size() == 2),
        reduction_(reducer_, type, false) {}

  /// `second` is the scan's second operand, if it has one.
  Estimate extend(const Estimate& term, const Estimate& second) {
    if (hasKey_) followKey(second.integer);
    reduction_.add(term, second);
    const Estimate result = reduction_.finish(++terms_);
    return startsInDoubt_ ? either(type_, result, anything(type_)) : result;
  }

 private:
  void followKey(const IntegerEstimate& key) {
    const std::optional<IntegerEstimate> last = std::exchange(key_, key);
    if (!last) return;
    if (last->value != key.value) {
      reduction_ = Reduction(reducer_, type_, false);
      terms_ = 0;
    }
    if (last->high < key.low || key.high < last->low) {
      startsInDoubt_ = false;
    } else if (!last->isExact() || !key.isExact()) {
      startsInDoubt_ = true;
    }
  }

  loop::Reducer reducer_;
  Type type_;
  bool hasKey_;
  Reduction reduction_;
  std::int64_t terms_ = 0;
  std::optional<IntegerEstimate> key_;
  bool startsInDoubt_ = false;
};

/// A rank and a position. A stable sort puts the lesser first.
using Key = std::pair<std::int64_t, std::int64_t>;

std::vector<Key> sortedBy(std::span<const IntegerEstimate> ranks,
                          std::int64_t IntegerEstimate::* bound) {
  std::vector<Key> keys(ranks.size());
  for (std::int64_t i = 0; i < std::ssize(ranks); ++i) keys[i] = {ranks[i].*bound, i};
  std::ranges::sort(keys);
  return keys;
}

/// An element may stand anywhere between those that surely come before it and those that surely
/// come after it.
void allowOtherOrders(std::span<const IntegerEstimate> ranks, Row& row) {
  const std::vector<Key> lows = sortedBy(ranks, &IntegerEstimate::low);
  const std::vector<Key> highs = sortedBy(ranks, &IntegerEstimate::high);
  std::set<std::int64_t> candidates;
  auto arriving = lows.begin();
  auto leaving = highs.begin();
  for (std::size_t place = 0; place < row.size(); ++place) {
    // The key that ends up here lies between the lower bound and the upper bound of this place.
    while (arriving != lows.end() && *arriving <= highs[place]) {
      candidates.insert((arriving++)->second);
    }
    while (*leaving < lows[place]) candidates.erase((leaving++)->second);
    row[place].integer.include({0, *candidates.begin(), *candidates.rbegin()});
  }
}

Row positionsInOrder(std::span<const IntegerEstimate> ranks) {
  Row row = mapped(sortedBy(ranks, &IntegerEstimate::value),
                   [](const Key& key) { return Estimate(IntegerEstimate::exactly(key.second)); });
  if (!std::ranges::all_of(ranks, &IntegerEstimate::isExact)) allowOtherOrders(ranks, row);
  return row;
}

/// Computes rows of one plan on one thread. A row is empty if an element was missing.
class RowRun {
 public:
  RowRun(const Plan& plan, Attempt& attempt)
      : plan_(plan),
        step_(plan.steps[plan.reduce.value_or(0)]),
        type_(plan.steps[step_.operands[0]].node->type),
        interpreter_(plan, attempt) {}

  Row run(std::int64_t row) {
    interpreter_.moveToElement(row);
    interpreter_.moveToTerm(0);
    return step_.node->kind == loop::NodeKind::Sort ? sort() : scan();
  }

  void report() { interpreter_.report(); }

 private:
  Row scan() {
    Prefix prefix(*step_.node, type_);
    Row row(plan_.terms);
    bool isComplete = true;
    for (Estimate& element : row) {
      isComplete = interpreter_.run(plan_.term) && isComplete;
      if (isComplete) {
        interpreter_[plan_.reduce.value_or(0)] =
            prefix.extend(interpreter_[step_.operands[0]], interpreter_[step_.operands[1]]);
        isComplete = interpreter_.run(plan_.result);
        element = interpreter_[plan_.stored];
      } else {
        interpreter_.scout(plan_.result);
      }
      interpreter_.moveToNextTerm();
    }
    if (!isComplete) return {};
    interpreter_.charge(plan_.terms * kStepsPerPrefix);
    return row;
  }

  Row sort() {
    std::vector<IntegerEstimate> ranks(plan_.terms);
    bool isComplete = true;
    for (IntegerEstimate& rank : ranks) {
      isComplete = interpreter_.run(plan_.term) && isComplete;
      if (isComplete) rank = rankOf(loop::Reducer::ArgMax, type_, interpreter_[step_.operands[0]]);
      if (step_.node->reducer != loop::Reducer::Min) rank = {~rank.value, ~rank.high, ~rank.low};
      interpreter_.moveToNextTerm();
    }
    if (!isComplete) return {};
    interpreter_.charge(plan_.terms * static_cast<std::int64_t>(std::bit_width(ranks.size())));
    return positionsInOrder(ranks);
  }

  const Plan& plan_;
  const Step& step_;
  Type type_;  ///< Of the values along the row.
  Interpreter interpreter_;
};

}  // namespace

std::vector<Estimate> computeInRows(Source& source, const Plan& plan,
                                    std::span<const std::int64_t> elements, Attempt& attempt) {
  const std::int64_t inner = countOf(std::span(plan.shape).subspan(plan.along.value_or(0)));
  const auto rowOf = [&](std::int64_t e) { return e / inner / plan.terms * inner + e % inner; };

  std::vector<std::int64_t> wanted;
  for (const std::int64_t element : elements) {
    if (source.rows.try_emplace(rowOf(element)).second) wanted.push_back(rowOf(element));
  }
  using Range = tbb::blocked_range<std::size_t>;
  tbb::parallel_for(Range(0, wanted.size()), [&](const Range& places) {
    RowRun run(plan, attempt);
    for (std::size_t i = places.begin(); i != places.end(); ++i) {
      source.rows.at(wanted[i]) = run.run(wanted[i]);
    }
    run.report();
  });
  for (const std::int64_t row : wanted) {
    if (source.rows.at(row).empty()) source.rows.erase(row);
  }
  if (!attempt.missing.empty()) return {};
  return mapped(elements,
                [&](std::int64_t e) { return source.rows.at(rowOf(e))[e / inner % plan.terms]; });
}

}  // namespace gpucg::eval
