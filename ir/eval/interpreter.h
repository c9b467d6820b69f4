#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ir/eval/plan.h"

namespace gpucg::eval {

/// What to do about a `Check` whose reference value fails, but which a right kernel may pass.
enum class Doubt : std::uint8_t { Fails, Passes };

/// One try at computing some elements, shared by the threads that work on it.
///
/// A load of an element that is not yet remembered does not wait for it. It lists the element, and
/// the try is repeated once that is known, so that a long chain of nests needs no long call stack.
struct Attempt {
  const loop::Module& module;
  Doubt doubt;
  std::atomic<std::int64_t> work = 0;  ///< The steps that were run.
  std::mutex mutex = {};
  std::vector<std::pair<Source*, std::int64_t>> missing = {};
};

/// Runs slices of one plan, point by point, on one thread.
class Interpreter {
 public:
  Interpreter(const Plan& plan, Attempt& attempt);

  void moveToElement(std::int64_t element);
  void moveToTerm(std::int64_t term);
  void moveToNextTerm();

  /// Returns false if an element was missing, and the registers then mean nothing.
  bool run(const Slice& slice);
  /// Only lists the missing elements that the slice needs, whatever the data.
  void scout(const Slice& slice);
  Estimate& operator[](int node) { return registers_[node]; }

  /// An element that is given or remembered. Otherwise it is listed as missing.
  std::optional<Estimate> lookUp(Source& source, std::int64_t element);

  /// Counts work that was done outside the slices.
  void charge(std::int64_t steps) { work_ += steps; }
  /// Tells the attempt what was done and what was missing.
  void report();

 private:
  void runSteps(const Plan& plan, const Slice& slice, Estimate* registers);
  Estimate runStep(const Plan& plan, const Step& step, Estimate* registers);
  Estimate check(const Step& step, const Estimate* registers) const;
  Estimate load(const Plan& plan, const Step& step, Estimate* registers);
  Estimate fetch(const Step& step, std::int64_t element, Estimate* registers);

  const Plan& plan_;
  Attempt& attempt_;
  std::vector<Estimate> registers_;  ///< Those of the plan, then those of recomputed tensors.
  bool missed_ = false;
  std::int64_t work_ = 0;
  std::vector<std::pair<Source*, std::int64_t>> missing_;
};

}  // namespace gpucg::eval
