#include "lower/operators/norm.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "lower/arithmetic.h"
#include "lower/operators/layers.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

std::span<const Index> partOf(const Subscripts& at, Norm::Dims dims) {
  return std::span(at).subspan(dims.first, dims.last - dims.first);
}

/// Sums over the dimensions outside `kept`. Sums of one term each need no loop.
Tensor sumTo(const Site& site, const Shape& shape, Norm::Dims kept, const Site::Pointwise& term) {
  const auto rank = static_cast<int>(shape.size());
  const Rows rows(site, shape, dimsOutside(kept.first, kept.last, rank));
  if (product(rows.reduced()) != 1) return rows.reduce(Reducer::Sum, term, "sum");
  return site.define(rows.kept(), [&](Body& body, const Subscripts& row) {
    Subscripts at(rank, 0);
    std::ranges::copy(row, at.begin() + kept.first);
    return term(body, at);
  });
}

}  // namespace

Norm::Norm(const Call& call, Tensor x, Dims rowDims, Dims parameterDims)
    : call_(call),
      x_(std::move(x)),
      rowDims_(rowDims),
      parameterDims_(parameterDims),
      rows_(call, x_.sizes, dimsOutside(rowDims.first, rowDims.last, x_.rank())) {}

Norm::Moments Norm::moments() const {
  Tensor mean = rows_.mean(wideElementsOf(x_));
  // Sums of 16-bit floats have bits to spare. Others round, and in a row that hardly varies the
  // scale would magnify that. The deviations add up to the error.
  if (!isHalf(x_.type)) {
    const Tensor drift = rows_.mean([&](Body& body, const Subscripts& at) {
      const Element value = body.load(x_, at);
      return value - rows_.load(body, mean, at);
    });
    const auto corrected = [&](Body& body, const Subscripts& row) {
      const Element rounded = body.load(mean, row);
      return rounded + body.load(drift, row);
    };
    mean = call_.define(rows_.kept(), corrected, "mean");
  }
  return {.mean = mean, .squares = rows_.sumOfCentredSquares(x_, mean)};
}

Tensor Norm::scaleOf(const Tensor& squares, const Index& count) const {
  const Type wide = computeType(x_.type);
  const auto element = [&](Body& body, const Subscripts& row) {
    const double epsilon = wide == Type::F64 ? std::numeric_limits<double>::epsilon()
                                             : std::numeric_limits<float>::epsilon();
    const Element sum = convert(body.load(squares, row), wide);
    const Element variance = count == 1 ? sum : sum / convert(body.index(count), wide);
    return apply(Scalar::Rsqrt, call_.has("eps") ? variance + call_.scalar(body, "eps", wide)
                                                 : variance + epsilon);
  };
  return call_.define(rows_.kept(), element, "scale");
}

Norm::Statistics Norm::measure(bool isCentred) const {
  const Index count = product(rows_.reduced());
  if (isCentred) {
    const auto [mean, squares] = moments();
    return {.mean = mean, .scale = scaleOf(squares, count)};
  }
  const auto square = [&](Body& body, const Subscripts& at) {
    const Element value = widened(body.load(x_, at));
    return value * value;
  };
  return {.scale = scaleOf(rows_.reduce(Reducer::Sum, square, "squares"), count)};
}

Element Norm::statisticAt(Body& body, const Tensor& statistic, const Subscripts& at) const {
  return convert(rows_.load(body, statistic, at), computeType(x_.type));
}

Element Norm::parameterAt(Body& body, std::string_view name, const Subscripts& at) const {
  const Tensor& parameter = call_.tensor(name);
  const std::span<const Index> own = partOf(at, parameterDims_);
  const Subscripts place = parameter.rank() == 1
                               ? Subscripts{flatten(own, partOf(x_.sizes, parameterDims_))}
                               : Subscripts(own.begin(), own.end());
  return convert(body.load(parameter, place), computeType(x_.type));
}

Element Norm::weighted(Element value, const Subscripts& at) const {
  return call_.has("weight") ? value * parameterAt(*value.body, "weight", at) : value;
}

Element Norm::standardized(Body& body, const Statistics& statistics, const Subscripts& at) const {
  Element value = widened(body.load(x_, at));
  if (statistics.mean) value = value - statisticAt(body, *statistics.mean, at);
  return value * statisticAt(body, statistics.scale, at);
}

Tensor Norm::normalize(const Statistics& statistics) const {
  return call_.define(x_.sizes, [&](Body& body, const Subscripts& at) {
    const Element value = weighted(standardized(body, statistics, at), at);
    return convert(call_.has("bias") ? value + parameterAt(body, "bias", at) : value, x_.type);
  });
}

Norm::Sums Norm::sumsOf(const Site::Pointwise& term) const {
  // Both kinds sum over the dimensions along which neither varies, so one pass does that first.
  const Dims either = {.first = std::min(rowDims_.first, parameterDims_.first),
                       .last = std::max(rowDims_.last, parameterDims_.last)};
  Shape shape = x_.sizes;
  for (const int dim : dimsOutside(either.first, either.last, x_.rank())) shape[dim] = 1;
  Site::Pointwise partial = term;
  if (shape != x_.sizes) {
    partial = [either, sums = sumTo(call_, x_.sizes, either, term)](Body& body,
                                                                    const Subscripts& at) {
      return body.load(sums, concat(partOf(at, either), {}));
    };
  }
  const auto ofRow = [&](Body& body, const Subscripts& at) {
    return weighted(partial(body, at), at);
  };
  return {.ofRows = sumTo(call_, shape, rowDims_, ofRow),
          .ofParameters = sumTo(call_, shape, parameterDims_, partial)};
}

Norm::Gradients Norm::gradients(const Tensor& grad, const Statistics& statistics,
                                bool wereMeasured) const {
  const Type wide = computeType(x_.type);
  const auto gradAt = [&](Body& body, const Subscripts& at) {
    return convert(body.load(grad, at), wide);
  };
  const Sums plain = sumsOf(gradAt);
  const Sums projected = sumsOf([&](Body& body, const Subscripts& at) {
    const Element value = gradAt(body, at);
    return value * standardized(body, statistics, at);
  });
  const Tensor ofInput = call_.define(x_.sizes, [&](Body& body, const Subscripts& at) {
    const auto meanOf = [&](const Sums& sums) {
      const Element sum = rows_.load(body, sums.ofRows, at);
      return sum / rows_.length(body, wide);
    };
    Element value = weighted(gradAt(body, at), at);
    if (wereMeasured && statistics.mean) value = value - meanOf(plain);
    if (wereMeasured) {
      const Element direction = standardized(body, statistics, at);
      value = value - direction * meanOf(projected);
    }
    return convert(value * statisticAt(body, statistics.scale, at), x_.type);
  });
  const Type ofWeight = call_.has("weight") ? call_.tensor("weight").type : x_.type;
  const Type ofBias = call_.has("bias") ? call_.tensor("bias").type : ofWeight;
  return {.input = ofInput,
          .weight = converted(call_, projected.ofParameters, ofWeight),
          .bias = converted(call_, plain.ofParameters, ofBias)};
}

}  // namespace gpucg::lower
