#pragma once

#include "lower/operators/rows.h"

namespace gpucg::lower {

/// The steps that every softmax shares: each row's maximum, and the powers of what lies below it.
class Exponentials {
 public:
  /// If it `sparesMaskedRows`, a row that is all `-inf` has the maximum 0 and the sum 1, so that
  /// its probabilities are zeros. A `relaxed` power ends in 16 bits.
  Exponentials(const Site& site, const Rows& rows, Site::Pointwise element, bool sparesMaskedRows,
               bool relaxed);

  /// The element less its row's maximum, and `exp` of that.
  Element shifted(Body& body, const Subscripts& at) const;
  Element power(Body& body, const Subscripts& at) const;

  const Tensor& maxima() const { return maxima_; }
  const Tensor& sums() const { return sums_; }

 private:
  const Rows& rows_;
  Site::Pointwise element_;
  bool relaxed_;
  Tensor maxima_;
  Tensor sums_;
};

}  // namespace gpucg::lower
