#include <cmath>

#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/operators/searching.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

// Distances between the rows of matrices.
namespace gpucg::lower {
namespace {

using loop::Reducer;

/// The p-norm of differences.
class Metric {
 public:
  explicit Metric(const Call& call) : call_(call), p_(constantOf(call, "p")) {
    if (p_ < 0 || std::isnan(p_)) call.reject("p", "at least 0");
  }

  Tensor distances(const Shape& shape, const Index& width, Type type,
                   const Site::Summand& difference) const {
    const auto term = [&](Body& body, const Subscripts& at, const Subscripts& along) {
      const Element gap = magnitude(difference(body, at, along));
      if (p_ == 0) return minimum(apply(Scalar::Ceil, gap), 1);
      return std::isinf(p_) ? gap : power(gap, p_);
    };
    const Tensor total =
        call_.reduce(std::isinf(p_) ? Reducer::Max : Reducer::Sum, shape, {width}, term, "total");
    return call_.define(shape, [&](Body& body, const Subscripts& at) {
      const Element value = body.load(total, at);
      return convert(p_ == 0 || std::isinf(p_) ? maximum(value, 0) : power(value, 1 / p_), type);
    });
  }

  /// Of the distance with respect to one difference. It is 0 where either is.
  Element slope(Element difference, Element distance) const {
    if (p_ == 0) return difference.body->constant(difference.type(), 0);
    const Element gap = magnitude(difference);
    const Element steepness =
        std::isinf(p_) ? convert(eq(gap, distance), gap.type()) : power(gap / distance, p_ - 1);
    return select(eq(gap, 0) | eq(distance, 0), 0, apply(Scalar::CopySign, steepness, difference));
  }

 private:
  static Element power(Element x, double exponent) {
    if (exponent == 0) return x.body->constant(x.type(), 1);
    if (exponent == 1) return x;
    if (exponent == 2) return x * x;
    return exponent == 0.5 ? apply(Scalar::Sqrt, x) : apply(Scalar::Pow, x, exponent);
  }

  const Call& call_;
  double p_;
};

/// The rows of `x1` against those of `x2`.
class Pairs {
 public:
  explicit Pairs(const Call& call) : a_(call.floatTensor("x1")), b_(call.floatTensor("x2")) {
    if (a_.rank() < 2 || b_.rank() < 2 || a_.type != b_.type) {
      call.fail("it needs matrices, or batches of them, of one type");
    }
    width_ = call.requireEqual(a_.sizes.back(), b_.sizes.back(), "the widths");
    shape_ = call.broadcast({a_.sizes.begin(), a_.sizes.end() - 2},
                            {b_.sizes.begin(), b_.sizes.end() - 2});
    extend(shape_, Shape{a_.sizes[a_.rank() - 2], b_.sizes[b_.rank() - 2]});
  }

  const Shape& shape() const { return shape_; }
  const Index& width() const { return width_; }

  Element difference(Body& body, const Subscripts& pair, const Index& column) const {
    const int last = static_cast<int>(pair.size()) - 1;
    const Subscripts at = replacedAt(pair, last, column);
    const Element left = widened(body.broadcast(a_, at));
    return left - widened(body.broadcast(b_, replacedAt(at, last - 1, pair.back())));
  }

 private:
  Tensor a_;
  Tensor b_;
  Shape shape_;
  Index width_;
};

Value cdist(const Call& call) {
  const Pairs pairs(call);
  return Metric(call).distances(pairs.shape(), pairs.width(), call.tensor("x1").type,
                                [&](Body& body, const Subscripts& at, const Subscripts& along) {
                                  return pairs.difference(body, at, along[0]);
                                });
}

/// The gradient of the pair at `at`, carried to one of its differences.
Element flowAt(const Call& call, std::string_view distances, const Subscripts& at,
               Element difference) {
  const auto load = [&](std::string_view parameter) {
    return convert(difference.body->load(call.tensor(parameter), at), difference.type());
  };
  return load("grad") * Metric(call).slope(difference, load(distances));
}

Value cdistBackward(const Call& call) {
  const Pairs pairs(call);
  for (const char* name : {"grad", "cdist"})
    call.requireShape(call.tensor(name), pairs.shape(), name);
  const int last = static_cast<int>(pairs.shape().size()) - 1;
  const auto term = [&](Body& body, const Subscripts& at, const Subscripts& other) {
    const Subscripts pair = replacedAt(at, last, other[0]);
    return flowAt(call, "cdist", pair, pairs.difference(body, pair, at.back()));
  };
  const Tensor sum = call.reduce(Reducer::Sum, replacedAt(pairs.shape(), last, pairs.width()),
                                 {pairs.shape().back()}, term, "sum");
  return converted(call, sum, call.tensor("x1").type);
}

const Tensor& rowsOf(const Call& call) {
  if (call.floatTensor().rank() != 2) call.reject("input", "a matrix");
  return call.tensor();
}

Element rowDifference(Body& body, const Tensor& x, const Index& a, const Index& b,
                      const Index& column) {
  const Element left = widened(body.load(x, {a, column}));
  return left - widened(body.load(x, {b, column}));
}

/// How many pairs, of `count` rows, have a first row before `row`.
Index pairsBefore(const Index& row, const Index& count) {
  return floorDiv(row * (2 * count - row - 1), 2);
}

Value pdist(const Call& call) {
  const Tensor& x = rowsOf(call);
  const Index& count = x.sizes[0];
  const Shape shape = {max(pairsBefore(count, count), 0)};
  const Tensor firsts = call.define(shape, [&](Body& body, const Subscripts& at) {
    return countBefore(call, body, count, [&](const Index& row) {
      return body.test(lessEqual(pairsBefore(row + 1, count), at[0]));
    });
  });
  return Metric(call).distances(
      shape, x.sizes[1], x.type, [&](Body& body, const Subscripts& at, const Subscripts& along) {
        const Index first = asSubscript(body.load(firsts, at));
        return rowDifference(body, x, first, first + 1 + at[0] - pairsBefore(first, count),
                             along[0]);
      });
}

Value pdistBackward(const Call& call) {
  const Tensor& x = rowsOf(call);
  const Index& count = x.sizes[0];
  for (const char* name : {"grad", "pdist"}) {
    call.requireShape(call.tensor(name), {max(pairsBefore(count, count), 0)}, name);
  }
  const auto term = [&](Body& body, const Subscripts& at, const Subscripts& other) {
    const Index first = min(at[0], other[0]);
    const Index pair = pairsBefore(first, count) + max(at[0], other[0]) - first - 1;
    const Element isPair = body.test(negate(equal(at[0], other[0])));
    const Element difference = rowDifference(body, x, at[0], other[0], at[1]);
    return select(isPair,
                  body.under(isPair, [&] { return flowAt(call, "pdist", {pair}, difference); }), 0);
  };
  return converted(call, call.reduce(Reducer::Sum, x.sizes, {count}, term, "sum"), x.type);
}

}  // namespace

std::vector<Operator> distances() {
  return {
      {"cdist_forward(x1, x2, p=2, compute_mode=none)", cdist},
      {"cdist_backward(grad, x1, x2, p, cdist)", cdistBackward},
      {"pdist_forward(input, p=2)", pdist},
      {"pdist_backward(grad, input, p, pdist)", pdistBackward},
  };
}

}  // namespace gpucg::lower
