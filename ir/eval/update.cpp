#include "ir/eval/update.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_sort.h>

#include "ir/eval/reduction.h"
#include "ir/eval/rounding.h"
#include "ir/ranges.h"

namespace gpucg::eval {
namespace {

using Range = tbb::blocked_range<std::int64_t>;

/// A point whose subscripts leave more choices than this may write anywhere.
constexpr std::int64_t kMostChoices = 64;

/// Finding an element's writes and its base takes about as long as this many steps.
constexpr std::int64_t kStepsPerElement = 32;

/// Finds where the points of an update write, on one thread.
class Locator {
 public:
  Locator(const Source& source, const Plan& plan, const UpdatePlan& update, Attempt& attempt)
      : shape_(source.shape), update_(update), interpreter_(plan, attempt) {}

  void add(std::int64_t point) {
    interpreter_.moveToElement(point);
    if (!interpreter_.run(update_.place)) return;
    const IntegerEstimate guard =
        update_.guard ? interpreter_[*update_.guard].integer : IntegerEstimate::exactly(1);
    if (guard.high == 0) return;

    const std::optional<std::int64_t> element = elementHere();
    const std::int64_t choices = countChoices();
    const bool isSure = guard.isExact() && choices == 1;
    ensure(element || !isSure, "an update's subscript is out of bounds, and nothing checks it");
    if (element) found_.writes.push_back({*element, point, isSure, guard.value != 0});
    if (choices > kMostChoices) {
      found_.isScattered = true;
    } else if (choices > 1) {
      addChoices(point, choices, element);
    }
  }

  void report(Writes& all, std::mutex& mutex) {
    interpreter_.report();
    const std::scoped_lock lock(mutex);
    extend(all.writes, found_.writes);
    all.isScattered = all.isScattered || found_.isScattered;
  }

 private:
  std::optional<std::int64_t> elementHere() {
    std::int64_t element = 0;
    for (std::size_t i = 0; i < shape_.size(); ++i) {
      const std::int64_t subscript = update_.subscripts[i](&interpreter_[0]);
      if (subscript < 0 || subscript >= shape_[i]) return std::nullopt;
      element = element * shape_[i] + subscript;
    }
    return element;
  }

  /// The combinations of the loaded values in the subscripts, or any number above the most.
  std::int64_t countChoices() {
    __int128_t choices = 1;
    for (const int node : update_.loaded) {
      const IntegerEstimate& value = interpreter_[node].integer;
      choices = std::min<__int128_t>(choices * (__int128_t{value.high} - value.low + 1),
                                     kMostChoices + 1);
    }
    return static_cast<std::int64_t>(choices);
  }

  void addChoices(std::int64_t point, std::int64_t choices, std::optional<std::int64_t> reference) {
    std::vector<std::int64_t> elements;
    for (std::int64_t choice = 0; choice < choices; ++choice) {
      std::int64_t rest = choice;
      for (const int node : update_.loaded) {
        IntegerEstimate& value = interpreter_[node].integer;
        value.value = value.low + rest % (value.high - value.low + 1);
        rest /= value.high - value.low + 1;
      }
      const std::optional<std::int64_t> element = elementHere();
      if (element && element != reference) addOnce(elements, *element);
    }
    for (const std::int64_t element : elements) {
      found_.writes.push_back({element, point, false, false});
    }
  }

  const Shape& shape_;
  const UpdatePlan& update_;
  Interpreter interpreter_;
  Writes found_;
};

std::optional<Writes> locate(const Source& source, const Plan& plan, Attempt& attempt) {
  Writes all;
  std::mutex mutex;
  tbb::parallel_for(Range(0, countOf(plan.shape)), [&](const Range& points) {
    Locator locator(source, plan, *plan.update, attempt);
    for (std::int64_t point = points.begin(); point != points.end(); ++point) locator.add(point);
    locator.report(all, mutex);
  });
  if (!attempt.missing.empty()) return std::nullopt;
  tbb::parallel_sort(all.writes.begin(), all.writes.end(), [](const Write& a, const Write& b) {
    return std::tie(a.element, a.point) < std::tie(b.element, b.point);
  });
  return all;
}

/// Computes elements from the writes to them, on one thread.
class ElementUpdate {
 public:
  ElementUpdate(const Source& source, const Plan& plan, Attempt& attempt)
      : plan_(plan),
        update_(*plan.update),
        found_(*source.writes),
        type_(plan.steps[plan.stored].node->type),
        interpreter_(plan, attempt) {}

  /// Gathers the element's terms. Returns false if one was missing.
  bool moveTo(std::int64_t element) {
    const auto writes = std::ranges::equal_range(found_.writes, element, {}, &Write::element);
    writes_ = {writes.begin(), writes.end()};
    interpreter_.charge(kStepsPerElement);
    const bool keepsBase = update_.combines || std::ranges::none_of(writes_, &Write::isSure);
    base_ = keepsBase ? interpreter_.lookUp(*update_.base, element) : std::nullopt;
    bool isComplete = base_.has_value() == keepsBase;
    values_.clear();
    for (const Write& write : writes_) {
      interpreter_.moveToElement(write.point);
      isComplete = interpreter_.run(plan_.result) && isComplete;
      values_.push_back(interpreter_[plan_.stored]);
    }
    return isComplete;
  }

  Estimate result() const {
    const bool combines = update_.combines && !writes_.empty();
    const Estimate result = combines ? combined(*update_.combines) : replaced();
    return found_.isScattered ? either(type_, result, anything(type_)) : result;
  }

  std::vector<Estimate> rivals() const {
    std::vector<Estimate> rivals = values_;
    if (base_) rivals.push_back(*base_);
    return rivals;
  }

  void report() { interpreter_.report(); }

 private:
  /// The reference lets the last point win.
  Estimate replaced() const {
    Estimate result = base_ ? *base_ : values_.front();
    for (std::size_t i = 0; i < values_.size(); ++i) {
      result = writes_[i].isInReference ? either(type_, values_[i], result)
                                        : either(type_, result, values_[i]);
    }
    return result;
  }

  Estimate combined(loop::Reducer reducer) const {
    Reduction reduction(reducer, type_, false);
    const Estimate nothing = identityOf(reducer, type_);
    reduction.add(base_.value_or(nothing), {});
    for (std::size_t i = 0; i < values_.size(); ++i) {
      Estimate term = values_[i];
      if (!writes_[i].isSure) {
        term =
            writes_[i].isInReference ? either(type_, term, nothing) : either(type_, nothing, term);
      }
      reduction.add(term, {});
    }
    const std::int64_t terms = std::ssize(values_) + 1;
    Estimate result = reduction.finish(terms);
    if (reducer == loop::Reducer::Sum && type_ == Type::F32) {
      // An atomic addition flushes subnormal operands and results.
      const double flushed = 2 * static_cast<double>(terms) * formatOf(type_).leastNormal;
      result.real.low -= flushed;
      result.real.high += flushed;
    }
    return result;
  }

  const Plan& plan_;
  const UpdatePlan& update_;
  const Writes& found_;
  Type type_;
  Interpreter interpreter_;

  std::span<const Write> writes_;
  std::vector<Estimate> values_;  ///< One for each write.
  std::optional<Estimate> base_;  ///< Unless it is surely replaced.
};

}  // namespace

std::vector<Estimate> computeUpdated(Source& source, const Plan& plan,
                                     std::span<const std::int64_t> elements, Attempt& attempt) {
  if (!source.writes) source.writes = locate(source, plan, attempt);
  if (!source.writes) return {};
  std::vector<Estimate> results(elements.size());
  tbb::parallel_for(Range(0, std::ssize(elements)), [&](const Range& places) {
    ElementUpdate update(source, plan, attempt);
    for (std::int64_t i = places.begin(); i != places.end(); ++i) {
      if (update.moveTo(elements[i])) results[i] = update.result();
    }
    update.report();
  });
  return results;
}

std::vector<Estimate> rivalsFor(const Source& source, const Plan& plan, std::int64_t element,
                                Attempt& attempt) {
  if (!plan.update || plan.update->combines || !source.writes || source.writes->isScattered) {
    return {};
  }
  ElementUpdate update(source, plan, attempt);
  ensure(update.moveTo(element), "the rivals for an element were not computed");
  return update.rivals();
}

}  // namespace gpucg::eval
