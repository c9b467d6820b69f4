#include <cmath>

#include "lower/arithmetic.h"
#include "lower/bounds.h"
#include "lower/operators/scattering.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

Tensor sourceOf(const Call& call, std::string_view parameter) {
  if (call.tensor(parameter).type != call.tensor().type) {
    call.reject(parameter, fmt::format("{}, like the input", nameOf(call.tensor().type)));
  }
  return withDims(call, call.tensor(parameter));
}

Destination alongDim(const Call& call, const Tensor& base, const Subscripts& at, int dim,
                     Element index, bool wraps) {
  const Index& size = base.sizes[dim];
  const Place place = checkedPlace(index, size, wraps, outOfBounds(call, size));
  return {.at = replacedAt(at, dim, place.subscript), .isValid = place.isValid};
}

void requireWithin(const Call& call, const Tensor& index, const Tensor& other, int exceptDim) {
  const Failure failure = call.failure("the index {} must be no larger than {}",
                                       toString(index.sizes), toString(other.sizes));
  if (index.rank() != other.rank()) call.requireAny({}, failure);
  for (int i = 0; i < index.rank(); ++i) {
    if (i == exceptDim) continue;
    call.requireAny({lessEqual(index.sizes[i], other.sizes[i])}, failure);
  }
}

/// An index for each element of the source, as in `scatter`.
Scatter byElements(const Call& call, const Tensor& base) {
  const int dim = call.dim("dim", base.rank());
  Tensor index = withDims(call, indexTensor(call, "index"));
  const bool isEmpty = product(index.sizes) == 0;
  if (isEmpty) index = reshaped(call, index, Shape(base.sizes.size()));
  requireWithin(call, index, base, dim);
  Scatter scatter{.points = index.sizes, .firstDim = dim, .differsByRow = true};
  scatter.destination = [=, &call](Body& body, const Subscripts& at) {
    return alongDim(call, base, at, dim, body.load(index, at), false);
  };
  const std::string_view given = call.has("value") ? "value" : "src";
  if (call[given].as<Operand>() != nullptr) {
    scatter.value = [=, &call](Body& body, const Subscripts&) {
      return body.rounded(call.scalar(body, given, base.type));
    };
    return scatter;
  }
  const Tensor source = sourceOf(call, given);
  if (!isEmpty) requireWithin(call, index, source, -1);
  scatter.value = elementsOf(isEmpty ? constantTensor(call, index.sizes, base.type, 0) : source);
  return scatter;
}

/// An index for each layer of the source, as in `index_add`. The value is left open if there is no
/// source.
Scatter byLayers(const Call& call, const Tensor& base, bool wraps = false) {
  const int dim = call.dim("dim", base.rank());
  const Tensor index = withDims(call, indexTensor(call, "index"));
  if (index.rank() > 1) call.reject("index", "a vector");
  Scatter scatter{.points = replacedAt(base.sizes, dim, index.sizes[0]), .firstDim = dim};
  scatter.destination = [=, &call](Body& body, const Subscripts& at) {
    return alongDim(call, base, at, dim, body.load(index, {at[dim]}), wraps);
  };
  if (!wraps) {
    const Tensor source = sourceOf(call, "source");
    call.requireShape(source, scatter.points, "the source");
    scatter.value = elementsOf(source);
  }
  return scatter;
}

Element identityOf(Body& body, Reducer reducer, Type type) {
  if (reducer == Reducer::Sum || reducer == Reducer::Prod) {
    return body.constant(type, reducer == Reducer::Sum ? 0 : 1);
  }
  if (isFloat(type)) return body.constant(type, reducer == Reducer::Max ? -kInfinity : kInfinity);
  const bool isSigned = type != Type::Bool && type != Type::U8;
  const Element lowest = body.constant(type, isSigned ? -std::ldexp(1, 8 * byteSize(type) - 1) : 0);
  return reducer == Reducer::Max ? lowest : ~lowest;
}

Scatter ofConstant(Scatter scatter, Reducer reducer, Type type) {
  scatter.value = [=](Body& body, const Subscripts&) { return identityOf(body, reducer, type); };
  return scatter;
}

Tensor meanOf(const Call& call, const Tensor& sums, const Scatter& scatter, bool includesSelf) {
  if (sums.type == Type::Bool) call.fail("a mean is not defined for bool");
  const Tensor counts =
      scattered(call, constantTensor(call, sums.sizes, Type::I64, includesSelf ? 1 : 0),
                ofConstant(scatter, Reducer::Prod, Type::I64), Reducer::Sum);
  return call.define(sums.sizes, [&](Body& body, const Subscripts& at) {
    const Element sum = body.load(sums, at);
    const Element count = maximum(body.load(counts, at), 1);
    if (isFloat(sums.type))
      return convert(widened(sum) / convert(count, computeType(sums.type)), sums.type);
    return convert(apply(Scalar::FloorDiv, convert(sum, Type::I64), count), sums.type);
  });
}

Tensor reduced(const Call& call, Tensor base, const Scatter& scatter) {
  const std::string_view how = call.choice("reduce", {"sum", "prod", "mean", "amax", "amin"});
  Reducer reducer = how == "prod" ? Reducer::Prod : Reducer::Sum;
  if (how.starts_with('a')) reducer = how == "amax" ? Reducer::Max : Reducer::Min;
  const bool includesSelf = call.flag("include_self");
  if (!includesSelf) {
    // Writes of one value may collide freely.
    base = call.update(base, scatter.points, [&](Body& body, const Subscripts& point) {
      const Destination to = scatter.destination(body, point);
      return Write{.at = to.at, .value = identityOf(body, reducer, base.type), .guard = to.isValid};
    });
  }
  const Tensor result = scattered(call, base, scatter, reducer);
  return how == "mean" ? meanOf(call, result, scatter, includesSelf) : result;
}

Tensor scatter(const Call& call, const Tensor& base) {
  std::optional<Reducer> combines;
  if (call.has("reduce")) {
    combines = call.choice("reduce", {"add", "multiply"}) == "add" ? Reducer::Sum : Reducer::Prod;
  }
  return scattered(call, base, byElements(call, base), combines);
}

Tensor scatterAdd(const Call& call, const Tensor& base) {
  return scattered(call, base, byElements(call, base), Reducer::Sum);
}

Tensor scatterReduce(const Call& call, const Tensor& base) {
  return reduced(call, base, byElements(call, base));
}

Tensor indexAdd(const Call& call, const Tensor& base) {
  Scatter scatter = byLayers(call, base);
  if (!call.isConstant("alpha", 1)) {
    scatter.value = [&, source = scatter.value](Body& body, const Subscripts& at) {
      return source(body, at) * call.scalar(body, "alpha", base.type);
    };
  }
  return scattered(call, base, scatter, Reducer::Sum);
}

Tensor indexCopy(const Call& call, const Tensor& base) {
  return scattered(call, base, byLayers(call, base), {});
}

Tensor indexReduce(const Call& call, const Tensor& base) {
  return reduced(call, base, byLayers(call, base));
}

Tensor indexFill(const Call& call, const Tensor& base) {
  const Scatter scatter = byLayers(call, base, true);
  return call.update(base, scatter.points, [&](Body& body, const Subscripts& point) {
    const Destination to = scatter.destination(body, point);
    return Write{.at = to.at, .value = call.scalar(body, "value", base.type), .guard = to.isValid};
  });
}

Tensor put(const Call& call, const Tensor& base) {
  const Tensor index = flattened(call, indexTensor(call, "index"));
  const Tensor source = flattened(call, sourceOf(call, "source"));
  call.requireShape(source, index.sizes, "the flattened source");
  const Tensor flat = flattened(call, base);
  const auto destination = [&](Body& body, const Subscripts& at) {
    return alongDim(call, flat, at, 0, body.load(index, at), true);
  };
  return scattered(call, flat,
                   {.points = index.sizes, .destination = destination, .value = elementsOf(source)},
                   call.flag("accumulate") ? std::optional(Reducer::Sum) : std::nullopt);
}

/// Treats a scalar input as a vector of one.
template <Tensor (*change)(const Call&, const Tensor&)>
Value ofInput(const Call& call) {
  return reshaped(call, change(call, withDims(call, call.tensor())), call.tensor().sizes);
}

/// For each of `count` bins, the sum of the weights of the elements of a vector that fall in it.
Tensor binned(const Call& call, const Index& count, Type type, Scatter scatter) {
  if (!scatter.value) scatter = ofConstant(scatter, Reducer::Prod, Type::I64);
  return scattered(call, constantTensor(call, {count}, type, 0), scatter, Reducer::Sum);
}

Value bincount(const Call& call) {
  const Tensor& x = call.tensor();
  if (x.rank() != 1 || !isInteger(x.type)) call.reject("input", "a vector of integers");
  const auto needed = [&](Body& body, const Subscripts&, const Subscripts& at) {
    return convert(body.load(x, at), Type::I64) + 1;
  };
  const Tensor top = call.reduce(Reducer::Max, {}, x.sizes, needed, "bins");
  const Index least = call.size("minlength");
  call.require(lessEqual(0, least), "'minlength' must not be negative");
  const Index count = call.fetchCount(call.define({}, [&](Body& body, const Subscripts&) {
    return maximum(body.load(top, {}), body.index(least));
  }));
  Scatter scatter{.points = x.sizes};
  scatter.destination = [&](Body& body, const Subscripts& at) {
    const Place place =
        checkedPlace(body.load(x, at), count, false, call.failure("a value is negative"));
    return Destination{.at = {place.subscript}, .isValid = place.isValid};
  };
  if (!call.has("weights")) return binned(call, count, Type::I64, scatter);
  const Tensor& weights = call.tensor("weights");
  call.requireShape(weights, x.sizes, "the weights");
  const Type type = weights.type == Type::F32 ? Type::F32 : Type::F64;
  scatter.value = elementsOf(converted(call, weights, type));
  return binned(call, count, type, scatter);
}

/// Equal bounds stand for the extremes of the input.
Value histc(const Call& call) {
  const Type given = call.tensor().type;
  if (given == Type::Bool) call.fail("it is not defined for bool");
  const Tensor x =
      converted(call, flattened(call, call.tensor()), isFloat(given) ? given : Type::F64);
  const Index bins = call.size("bins");
  call.require(less(0, bins), "the number of bins must be positive");
  const Type type = computeType(x.type);
  const auto extreme = [&](Reducer reducer) {
    const auto element = [&](Body& body, const Subscripts&, const Subscripts& at) {
      return body.rounded(body.load(x, at));
    };
    return call.reduce(reducer, {}, x.sizes, element, nameOf(reducer));
  };
  const Tensor least = extreme(Reducer::Min);
  const Tensor greatest = extreme(Reducer::Max);
  Scatter scatter{.points = x.sizes};
  scatter.destination = [&](Body& body, const Subscripts& at) {
    Element low = call.scalar(body, "min", type);
    Element high = call.scalar(body, "max", type);
    const Element isOpen = eq(low, high);
    low = select(isOpen, widened(body.load(least, {})), low);
    high = select(isOpen, widened(body.load(greatest, {})), high);
    const Element margin = convert(eq(low, high), type);
    low = low - margin;
    high = high + margin;
    const Element isRange = body.check((low < high) & (high - low < kInfinity),
                                       call.failure("the range is empty or not finite"));
    const Element value = widened(body.rounded(body.load(x, at)));
    const Element bin = (value - low) * convert(body.index(bins), type) / (high - low);
    return Destination{.at = {min(asSubscript(bin), bins - 1)},
                       .isValid = isRange & (low <= value) & (value <= high)};
  };
  return converted(call, binned(call, bins, Type::I64, scatter), given);
}

}  // namespace

std::vector<Operator> scatters() {
  return {
      {"scatter(input, dim, index, src=none, value=none, reduce=none)", ofInput<scatter>},
      {"scatter_add(input, dim, index, src)", ofInput<scatterAdd>},
      {"scatter_reduce(input, dim, index, src, reduce, include_self=true)", ofInput<scatterReduce>},
      {"index_add(input, dim, index, source, alpha=1)", ofInput<indexAdd>},
      {"index_copy(input, dim, index, source)", ofInput<indexCopy>},
      {"index_fill(input, dim, index, value)", ofInput<indexFill>},
      {"index_reduce(input, dim, index, source, reduce, include_self=true)", ofInput<indexReduce>},
      {"put(input, index, source, accumulate=false)", ofInput<put>},
      {"bincount(input, weights=none, minlength=0)", bincount},
      {"histc(input, bins=100, min=0, max=0)", histc},
  };
}

}  // namespace gpucg::lower
