#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "ir/eval/estimate.h"
#include "ir/eval/operation.h"
#include "ir/loop/loop.h"

namespace gpucg::eval {

/// Totals over the finite terms of a float sum.
struct SumTotals {
  double value = 0;
  double low = 0;
  double high = 0;
  double magnitude = 0;

  void add(const SumTotals& other) {
    value += other.value;
    low += other.low;
    high += other.high;
    magnitude += other.magnitude;
  }
};

/// Bounds on adding `terms` terms in the compute type of `type`, in any order. Products may go
/// through tensor cores, which truncate.
RealEstimate estimateSum(const SumTotals& totals, std::int64_t terms, Type type, bool ofProducts);

/// What leaves a value of `type` as it is. It is not for the reducers that pick.
Estimate identityOf(loop::Reducer reducer, Type type);

/// An integer that orders values as `ArgMax` or `ArgMin` does: the highest is picked.
IntegerEstimate rankOf(loop::Reducer reducer, Type type, const Estimate& x);

/// A reduction in progress.
class Reduction {
 public:
  /// `type` is that of the reduced values.
  Reduction(loop::Reducer reducer, Type type, bool ofProducts);

  /// Only `ArgMax` and `ArgMin` look at the position.
  void add(const Estimate& term, const Estimate& position);
  void merge(const Reduction& other);
  Estimate finish(std::int64_t terms) const;

 private:
  /// The reducers whose result does not depend on the order.
  struct Fold {
    Operation operation;
    Estimate result;

    void add(const Estimate& term);
    void merge(const Fold& other) { add(other.result); }
  };

  struct Sum {
    SumTotals finite;
    RealEstimate others = RealEstimate::exactly(0);

    void add(const RealEstimate& term);
    void merge(const Sum& other);
  };

  struct Product {
    RealEstimate result = RealEstimate::exactly(1);
    double growth = 1;  ///< No partial product is larger.

    void add(const RealEstimate& term);
    void merge(const Product& other);
    RealEstimate finish(std::int64_t terms, Type type) const;
  };

  struct LogSum {
    RealEstimate result = RealEstimate::exactly(-kInfinity);

    void add(const RealEstimate& term);
    void merge(const LogSum& other) { add(other.result); }
    RealEstimate finish(std::int64_t terms, Type type) const;
  };

  struct Choice {
    struct Candidate {
      std::int64_t rank;
      IntegerEstimate position;
    };

    Candidate reference;                ///< The best by reference values.
    Candidate floor;                    ///< The best by lower bounds.
    std::vector<Candidate> contenders;  ///< By upper bounds, those that may beat `floor`.
    std::size_t pruneAt = 16;

    Choice();
    void add(const IntegerEstimate& rank, const IntegerEstimate& position);
    void merge(const Choice& other);
    void prune();
    IntegerEstimate finish() const;
  };

  using State = std::variant<Fold, Sum, Product, LogSum, Choice>;
  static State startOf(loop::Reducer reducer, Type type);

  loop::Reducer reducer_;
  Type type_;
  bool ofProducts_;
  State state_;
};

}  // namespace gpucg::eval
