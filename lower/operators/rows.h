#pragma once

#include <string_view>
#include <vector>

#include "lower/site.h"

namespace gpucg::lower {

/// The type that PyTorch gives a reduction of `operand`.
Type reducedType(loop::Reducer reducer, Type operand);
/// Whether the reducer has no value over no elements.
bool needsElements(loop::Reducer reducer);

/// A shape seen as rows: the dimensions that a reduction keeps pick a row, and the others run
/// along it. A statistic is a tensor with one element for each row.
class Rows {
 public:
  Rows(const Site& site, Shape shape, const std::vector<int>& reducedDims);

  const Shape& kept() const { return kept_; }
  const Shape& reduced() const { return reduced_; }
  Element length(Body& body, Type type) const;

  /// `element` gets subscripts of the whole shape.
  Tensor reduce(loop::Reducer reducer, const Site::Pointwise& element, std::string_view role) const;
  /// The statistic of the row that holds the element at `at`.
  Element load(Body& body, const Tensor& statistic, const Subscripts& at) const;
  /// An operator's result. `element` gets the subscripts of a statistic.
  Tensor result(bool keepsDims, const Site::Pointwise& element) const;

  /// These are statistics in the compute type of the elements.
  Tensor mean(const Site::Pointwise& element) const;
  Tensor sumOfCentredSquares(const Tensor& x, const Tensor& mean) const;

 private:
  Subscripts rowOf(const Subscripts& at) const;

  const Site& site_;
  Shape shape_;
  std::vector<bool> isReduced_;
  Shape kept_;
  Shape reduced_;
};

/// Gives the elements of `x` in their compute type.
Site::Pointwise wideElementsOf(const Tensor& x);

}  // namespace gpucg::lower
