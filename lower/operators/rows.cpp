#include "lower/operators/rows.h"

#include <utility>

#include "lower/arithmetic.h"

namespace gpucg::lower {

using loop::Reducer;

Type reducedType(Reducer reducer, Type operand) {
  switch (reducer) {
    case Reducer::Sum:
    case Reducer::Prod:
      return isFloat(operand) ? operand : Type::I64;
    case Reducer::Any:
    case Reducer::All:
      return operand == Type::U8 ? operand : Type::Bool;
    case Reducer::Max:
    case Reducer::Min:
      return operand;
    default:
      return Type::I64;
  }
}

bool needsElements(Reducer reducer) { return reducer >= Reducer::Max; }

Rows::Rows(const Site& site, Shape shape, const std::vector<int>& reducedDims)
    : site_(site), shape_(std::move(shape)), isReduced_(shape_.size()) {
  for (const int dim : reducedDims) isReduced_[dim] = true;
  for (std::size_t i = 0; i < shape_.size(); ++i) {
    (isReduced_[i] ? reduced_ : kept_).push_back(shape_[i]);
  }
}

Element Rows::length(Body& body, Type type) const {
  return convert(body.index(product(reduced_)), type);
}

Subscripts Rows::rowOf(const Subscripts& at) const {
  Subscripts row;
  for (std::size_t i = 0; i < at.size(); ++i) {
    if (!isReduced_[i]) row.push_back(at[i]);
  }
  return row;
}

Tensor Rows::reduce(Reducer reducer, const Site::Pointwise& element, std::string_view role) const {
  const auto summand = [&](Body& body, const Subscripts& row, const Subscripts& along) {
    auto nextKept = row.begin();
    auto nextReduced = along.begin();
    Subscripts at;
    for (const bool isReduced : isReduced_) at.push_back(isReduced ? *nextReduced++ : *nextKept++);
    return element(body, at);
  };
  return site_.reduce(reducer, kept_, reduced_, summand, role);
}

Element Rows::load(Body& body, const Tensor& statistic, const Subscripts& at) const {
  return body.load(statistic, rowOf(at));
}

Tensor Rows::result(bool keepsDims, const Site::Pointwise& element) const {
  if (!keepsDims) return site_.define(kept_, element);
  Shape shape = shape_;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (isReduced_[i]) shape[i] = 1;
  }
  return site_.define(shape,
                      [&](Body& body, const Subscripts& at) { return element(body, rowOf(at)); });
}

Tensor Rows::mean(const Site::Pointwise& element) const {
  const Tensor sum = reduce(Reducer::Sum, element, "sum");
  const auto quotient = [&](Body& body, const Subscripts& row) {
    return body.load(sum, row) / length(body, sum.type);
  };
  return site_.define(kept_, quotient, "mean");
}

Tensor Rows::sumOfCentredSquares(const Tensor& x, const Tensor& mean) const {
  const auto square = [&](Body& body, const Subscripts& at) {
    const Element value = widened(body.load(x, at));
    const Element centred = value - load(body, mean, at);
    return centred * centred;
  };
  return reduce(Reducer::Sum, square, "squares");
}

Site::Pointwise wideElementsOf(const Tensor& x) {
  return [x](Body& body, const Subscripts& at) { return widened(body.load(x, at)); };
}

}  // namespace gpucg::lower
