#include <cmath>

#include "lower/arithmetic.h"
#include "lower/bounds.h"
#include "lower/operators/scattering.h"
#include "lower/operators/searching.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

// Bags of embeddings, and the gradients of embeddings.
namespace gpucg::lower {
namespace {

using loop::Reducer;

/// The rows of a table that a vector of indices names. One that is `padding_idx` names none.
class Lookups {
 public:
  Lookups(const Call& call, const Index& rows)
      : call_(call), indices_(flattened(call, indexTensor(call, "indices"))), rows_(rows) {
    call.require(lessEqual(0, rows), "the number of rows must not be negative");
  }

  const Index& count() const { return indices_.sizes[0]; }

  Place rowOf(Body& body, const Index& i) const {
    const Element index = convert(body.load(indices_, {i}), Type::I64);
    Place place = checkedPlace(index, rows_, false, outOfBounds(call_, rows_));
    if (call_.has("padding_idx") && !call_.isConstant("padding_idx", -1)) {
      place.isValid = place.isValid & ne(index, body.index(call_.size("padding_idx")));
    }
    return place;
  }

  /// The element of the table at `[row of at[0], at[1]]`, or 0.
  Element load(Body& body, const Tensor& table, const Subscripts& at) const {
    const Place row = rowOf(body, at[0]);
    const auto element = [&] { return widened(body.load(table, {row.subscript, at[1]})); };
    return select(row.isValid, body.under(row.isValid, element), 0);
  }

  /// The table's gradient, from that of each lookup.
  Tensor gradient(const Tensor& like, const Site::Pointwise& ofLookup) const {
    Scatter scatter = toRows(like.sizes.back(), ofLookup);
    if (call_.flag("scale_grad_by_freq")) {
      const auto one = [](Body& body, const Subscripts&) { return body.index(1); };
      const Tensor uses =
          accumulated(call_, constantTensor(call_, {rows_, 1}, Type::I64, 0), toRows(1, one));
      scatter.value = [&, uses](Body& body, const Subscripts& at) {
        const Element value = widened(ofLookup(body, at));
        return value / convert(body.load(uses, {rowOf(body, at[0]).subscript, 0}), value.type());
      };
    }
    return accumulated(call_, constantTensor(call_, {rows_, like.sizes.back()}, like.type, 0),
                       scatter);
  }

 private:
  Scatter toRows(const Index& width, const Site::Pointwise& value) const {
    const auto destination = [this](Body& body, const Subscripts& at) {
      const Place row = rowOf(body, at[0]);
      return Destination{.at = {row.subscript, at[1]}, .isValid = row.isValid};
    };
    return {.points = {count(), width}, .destination = destination, .value = value};
  }

  const Call& call_;
  Tensor indices_;
  Index rows_;
};

Value embeddingBackward(const Call& call) {
  const Tensor& gradient = call.floatTensor("grad_output");
  if (gradient.rank() == 0) call.reject("grad_output", "a tensor with dimensions");
  const Lookups lookups(call, call.size("num_weights"));
  const Tensor& indices = call.tensor("indices");
  call.requireShape(gradient, insertedAt(indices.sizes, indices.rank(), gradient.sizes.back()),
                    "the gradient");
  return lookups.gradient(
      gradient, elementsOf(reshaped(call, gradient, {lookups.count(), gradient.sizes.back()})));
}

enum class BagMode : std::uint8_t { Sum, Mean, Max };

BagMode modeOf(const Call& call) {
  const std::int64_t mode = call.integer("mode");
  if (mode < 0 || mode > 2) call.reject("mode", "0 (sum), 1 (mean) or 2 (max)");
  if (mode != 0 && call.has("per_sample_weights")) call.fail("only a sum takes weights");
  return static_cast<BagMode>(mode);
}

const Tensor& matrix(const Call& call, std::string_view parameter) {
  if (call.floatTensor(parameter).rank() != 2) call.reject(parameter, "a matrix");
  return call.tensor(parameter);
}

/// The table, with each row that is looked up scaled down to a norm of at most `max_norm`.
Value renormalized(const Call& call) {
  const Tensor& table = matrix(call, "input");
  const Lookups lookups(call, table.sizes[0]);
  const Type type = computeType(table.type);
  const double order = constantOf(call, "norm_type");
  if (order == 0 || !std::isfinite(order)) {
    unsupported(call.location(), "a norm of order {} is unsupported", order);
  }
  const auto power = [&](Element x, bool isRoot) {
    if (order == 2) return isRoot ? apply(Scalar::Sqrt, x) : x * x;
    return apply(Scalar::Pow, magnitude(x), isRoot ? 1 / order : order);
  };
  const auto term = [&](Body& body, const Subscripts& i, const Subscripts& j) {
    return power(lookups.load(body, table, {i[0], j[0]}), false);
  };
  const Tensor sums = call.reduce(Reducer::Sum, {lookups.count()}, {table.sizes[1]}, term, "sum");
  return call.update(
      table, {lookups.count(), table.sizes[1]}, [&](Body& body, const Subscripts& at) {
        const Place row = lookups.rowOf(body, at[0]);
        const Element norm = power(body.load(sums, {at[0]}), true);
        const Element limit = call.scalar(body, "max_norm", type);
        return Write{.at = {row.subscript, at[1]},
                     .value = lookups.load(body, table, at) * (limit / (norm + 1e-7)),
                     .guard = row.isValid & (norm > limit)};
      });
}

/// The runs into which `offsets` divides the lookups.
class Bags {
 public:
  Bags(const Call& call, const Lookups& lookups, const Index& count)
      : call_(call), lookups_(lookups), offsets_(indexTensor(call, "offsets")), count_(count) {
    if (offsets_.rank() != 1) call.reject("offsets", "a vector");
    for (const Index& margin : {count, offsets_.sizes[0] - count}) {
      call.require(lessEqual(0, margin), "there are too few offsets");
    }
    const auto owner = [&](Body& body, const Subscripts& at) {
      const auto hasBegun = [&](const Index& bag) {
        return offset(body, bag) <= body.index(at[0]);
      };
      return countBefore(call, body, offsets_.sizes[0], hasBegun) - 1;
    };
    owners_ = call.define({lookups.count()}, owner, "bags");
    ranks_ = runningSums({lookups.count()}, [&](Body& body, const Subscripts& at) {
      return convert(lookups.rowOf(body, at[0]).isValid, Type::I64);
    });
  }

  const Tensor& owners() const { return owners_; }

  Place bagOf(Body& body, const Index& i) const {
    const Element bag = body.load(owners_, {i});
    return {.subscript = asSubscript(bag), .isValid = (bag >= 0) & (bag < body.index(count_))};
  }

  Element isFirst(Body& body, const Index& i) const { return eq(body.load(ranks_, {i}), 1); }
  /// Without the padding.
  Element sizeOf(Body& body, const Index& bag) const { return totalOf(body, ranks_, {bag}); }

  /// Along the first dimension, starting again with each bag.
  Tensor runningSums(const Shape& shape, const Site::Pointwise& term) const {
    return call_.scan(Reducer::Sum, shape, 0, term, "sums", [&](Body& body, const Subscripts& at) {
      return body.load(owners_, {at[0]});
    });
  }

  Element totalOf(Body& body, const Tensor& sums, const Subscripts& at) const {
    const Element all = body.index(lookups_.count());
    const Element hasNext = body.test(less(at[0] + 1, offsets_.sizes[0]));
    const Element start = offset(body, at[0]);
    const Element end =
        select(hasNext, body.under(hasNext, [&] { return offset(body, at[0] + 1); }), all);
    const Element startsWell = select(body.test(equal(at[0], 0)), eq(start, 0), start >= 0);
    const Element hasAny =
        (start < end) &
        body.check(startsWell & (start <= end) & (end <= all),
                   call_.failure("the offsets must rise from 0, within the indices"));
    const auto last = [&] { return body.load(sums, replacedAt(at, 0, asSubscript(end) - 1)); };
    return select(hasAny, body.under(hasAny, last), 0);
  }

  Element weighted(Element value, const Index& i) const {
    if (!call_.has("per_sample_weights")) return value;
    const Tensor& weights = call_.floatTensor("per_sample_weights");
    call_.requireShape(weights, {lookups_.count()}, "'per_sample_weights'");
    return value * convert(value.body->load(weights, {i}), value.type());
  }

  Element averaged(Element sum, const Index& bag) const {
    return sum / convert(maximum(sizeOf(*sum.body, bag), 1), sum.type());
  }

 private:
  Element offset(Body& body, const Index& bag) const {
    return convert(body.load(offsets_, {bag}), Type::I64);
  }

  const Call& call_;
  const Lookups& lookups_;
  Tensor offsets_;
  Index count_;
  Tensor owners_;
  Tensor ranks_;  ///< Of each lookup in its bag, from 1.
};

/// The row of the table that holds each bag's first maximum, or -1. As in PyTorch, a NaN wins only
/// if it comes first.
Tensor rowsOfMaxima(const Call& call, const Lookups& lookups, const Bags& bags,
                    const Shape& shape) {
  const Tensor& table = call.tensor("weight");
  const auto key = [&](Body& body, const Subscripts& at) {
    const Element value = lookups.load(body, table, at);
    const Element infinity = body.constant(value.type(), kInfinity);
    return select(isNan(value), select(bags.isFirst(body, at[0]), infinity, -infinity), value);
  };
  const auto toBag = [&](Body& body, const Subscripts& at) {
    const Place bag = bags.bagOf(body, at[0]);
    return Destination{.at = {bag.subscript, at[1]},
                       .isValid = bag.isValid & lookups.rowOf(body, at[0]).isValid};
  };
  Scatter scatter{.points = {lookups.count(), shape[1]}, .destination = toBag, .value = key};
  const Tensor lowest = constantTensor(call, shape, computeType(table.type), -kInfinity);
  const Tensor maxima = scattered(call, lowest, scatter, Reducer::Max);
  scatter.value = [&](Body& body, const Subscripts& at) {
    const Element isTop = eq(key(body, at), body.load(maxima, toBag(body, at).at));
    return select(isTop, body.index(at[0] - lookups.count()), 0);
  };
  const Tensor fromEnd =
      scattered(call, constantTensor(call, shape, Type::I64, 0), scatter, Reducer::Min);
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    const Element place = body.load(fromEnd, at);
    const Element hasAny = (place < 0) & (bags.sizeOf(body, at[0]) > 0);
    const auto row = [&] {
      return body.index(lookups.rowOf(body, asSubscript(place) + lookups.count()).subscript);
    };
    return select(hasAny, body.under(hasAny, row), -1);
  });
}

/// The bags, and with the shapes that CUDA gives them: each lookup's bag, each bag's size, and the
/// rows of the maxima.
Value embeddingBag(const Call& call) {
  const Tensor& table = matrix(call, "weight");
  const BagMode mode = modeOf(call);
  const Lookups lookups(call, table.sizes[0]);
  const Shape& offsets = call.tensor("offsets").sizes;
  const Shape shape = {product(offsets) - (call.flag("include_last_offset") ? 1 : 0),
                       table.sizes[1]};
  const Bags bags(call, lookups, shape[0]);
  const Tensor rows = mode == BagMode::Max ? rowsOfMaxima(call, lookups, bags, shape)
                                           : constantTensor(call, {0}, Type::I64, 0);
  const Tensor sums =
      bags.runningSums({lookups.count(), shape[1]}, [&](Body& body, const Subscripts& at) {
        return bags.weighted(lookups.load(body, table, at), at[0]);
      });
  const Tensor result = call.define(shape, [&](Body& body, const Subscripts& at) {
    if (mode == BagMode::Max) {
      const Element row = body.load(rows, at);
      const auto top = [&] { return body.load(table, {asSubscript(row), at[1]}); };
      return select(row >= 0, body.under(row >= 0, top), 0);
    }
    const Element sum = bags.totalOf(body, sums, at);
    return convert(mode == BagMode::Mean ? bags.averaged(sum, at[0]) : sum, table.type);
  });
  const Tensor sizes = call.define(
      offsets, [&](Body& body, const Subscripts& at) { return bags.sizeOf(body, at[0]); });
  const Type type = promote(call.tensor("indices").type, call.tensor("offsets").type);
  return Value::List{result, converted(call, bags.owners(), type), converted(call, sizes, type),
                     converted(call, rows, type)};
}

Tensor gradientOfMaxima(const Call& call, const Tensor& gradient, const Bags& bags) {
  const Tensor& rows = indexTensor(call, "maximum_indices");
  call.requireShape(rows, gradient.sizes, "'maximum_indices'");
  const Index count = call.size("num_weights");
  const auto destination = [&](Body& body, const Subscripts& at) {
    Place row;
    body.under(bags.sizeOf(body, at[0]) > 0, [&] {
      row = checkedPlace(body.load(rows, at), count, false, outOfBounds(call, count));
      return row.isValid;
    });
    return Destination{.at = {row.subscript, at[1]}, .isValid = row.isValid};
  };
  return scattered(call, constantTensor(call, {count, gradient.sizes[1]}, gradient.type, 0),
                   {.points = gradient.sizes,
                    .differsByRow = true,
                    .destination = destination,
                    .value = elementsOf(gradient)},
                   Reducer::Sum);
}

/// The gradient of the bag that holds a lookup, or 0.
Element gradientAt(Body& body, const Call& call, const Bags& bags, const Subscripts& at) {
  const Place bag = bags.bagOf(body, at[0]);
  const auto element = [&] {
    const Element value = widened(body.load(call.tensor("grad"), {bag.subscript, at[1]}));
    return modeOf(call) == BagMode::Mean ? bags.averaged(value, bag.subscript) : value;
  };
  return select(bag.isValid, body.under(bag.isValid, element), 0);
}

/// It finds the bags again, since what the forward pass saves of them differs between devices.
Value embeddingBagBackward(const Call& call) {
  if (call.flag("sparse")) unsupported(call.location(), "a sparse gradient is unsupported");
  const Tensor& gradient = matrix(call, "grad");
  const Lookups lookups(call, call.size("num_weights"));
  const Bags bags(call, lookups, gradient.sizes[0]);
  if (modeOf(call) == BagMode::Max) return gradientOfMaxima(call, gradient, bags);
  return lookups.gradient(gradient, [&](Body& body, const Subscripts& at) {
    return bags.weighted(gradientAt(body, call, bags, at), at[0]);
  });
}

Value sampleWeightsBackward(const Call& call) {
  const Tensor& gradient = matrix(call, "grad");
  const Tensor& table = matrix(call, "weight");
  const Index width = call.requireEqual(gradient.sizes[1], table.sizes[1], "the widths");
  const Lookups lookups(call, table.sizes[0]);
  const Bags bags(call, lookups, gradient.sizes[0]);
  const auto term = [&](Body& body, const Subscripts& i, const Subscripts& j) {
    const Element factor = gradientAt(body, call, bags, {i[0], j[0]});
    return factor * convert(lookups.load(body, table, {i[0], j[0]}), factor.type());
  };
  return converted(call, call.reduce(Reducer::Sum, {lookups.count()}, {width}, term, "sum"),
                   gradient.type);
}

}  // namespace

std::vector<Operator> embeddings() {
  return {
      {"embedding_dense_backward(grad_output, indices, num_weights, padding_idx=-1, "
       "scale_grad_by_freq=false)",
       embeddingBackward},
      {"embedding_renorm(input, indices, max_norm, norm_type)", renormalized},
      {"embedding_bag(weight, indices, offsets, scale_grad_by_freq=false, mode=0, sparse=false, "
       "per_sample_weights=none, include_last_offset=false, padding_idx=-1)",
       embeddingBag},
      {"embedding_bag_backward(grad, indices, offsets, offset2bag, bag_size, maximum_indices, "
       "num_weights, scale_grad_by_freq, mode, sparse, per_sample_weights, padding_idx=-1)",
       embeddingBagBackward},
      {"embedding_bag_per_sample_weights_backward(grad, weight, indices, offsets, offset2bag, "
       "mode, padding_idx=-1)",
       sampleWeightsBackward},
  };
}

}  // namespace gpucg::lower
