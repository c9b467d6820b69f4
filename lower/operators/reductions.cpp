#include <numeric>

#include "lower/arithmetic.h"
#include "lower/operators/rows.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

/// No `dim` means all. So does an empty list, except to `any` and `all`.
Rows rowsOf(const Call& call, bool emptyMeansAll = true) {
  const Tensor& x = call.tensor();
  std::vector<int> dims = call.has("dim") ? call.dims("dim", x.rank()) : std::vector<int>();
  if (dims.empty() && (emptyMeansAll || !call.has("dim"))) {
    dims.resize(x.rank());
    std::iota(dims.begin(), dims.end(), 0);
  }
  return {call, x.sizes, dims};
}

/// The input, cast to `dtype` if there is one.
Element inputAt(const Call& call, Body& body, const Subscripts& at) {
  const Element x = body.load(call.tensor(), at);
  return call.has("dtype") ? body.cast(x, call.type("dtype", x.type())) : x;
}

template <Reducer reducer>
Tensor plain(const Call& call) {
  const Rows rows = rowsOf(call, reducer != Reducer::Any && reducer != Reducer::All);
  if (needsElements(reducer)) {
    for (const Index& size : rows.reduced()) {
      call.require(less(0, size), "the reduced size {} must not be 0", toString(size));
    }
  }
  const Type type = call.type("dtype", reducedType(reducer, call.tensor().type));
  const auto element = [&](Body& body, const Subscripts& at) {
    const Element x = inputAt(call, body, at);
    return reducer == Reducer::Sum || reducer == Reducer::Prod ? convert(x, type) : x;
  };
  const Tensor total = rows.reduce(reducer, element, nameOf(reducer));
  return rows.result(call.flag("keepdim"), [&](Body& body, const Subscripts& row) {
    return convert(body.load(total, row), type);
  });
}

template <Reducer reducer>
Tensor position(const Call& call) {
  if (call.has("dim")) call.integer("dim");
  return plain<reducer>(call);
}

/// Along a dimension it gives the values and their places.
template <Reducer ofValues, Reducer ofPlaces>
Value extreme(const Call& call) {
  if (!call.has("dim")) return plain<ofValues>(call);
  return Value::List{plain<ofValues>(call), position<ofPlaces>(call)};
}

Value mean(const Call& call) {
  const Type type = call.type("dtype", call.tensor().type);
  if (!isFloat(type)) call.fail("it needs floats, or a float 'dtype', but has {}", nameOf(type));
  const Rows rows = rowsOf(call);
  const Tensor mean =
      rows.mean([&](Body& body, const Subscripts& at) { return inputAt(call, body, at); });
  return rows.result(call.flag("keepdim"), [&](Body& body, const Subscripts& row) {
    return convert(body.load(mean, row), type);
  });
}

template <bool takesRoot>
Value::List spreadAndMean(const Call& call) {
  const Tensor& x = call.floatTensor();
  if (call.has("unbiased") && call.has("correction")) {
    call.fail("give 'unbiased' or 'correction', not both");
  }
  const Rows rows = rowsOf(call);
  const Tensor mean = rows.mean(wideElementsOf(x));
  const Tensor squares = rows.sumOfCentredSquares(x, mean);
  const Tensor spread = rows.result(call.flag("keepdim"), [&](Body& body, const Subscripts& row) {
    const bool isUnbiased = !call.has("unbiased") || call.flag("unbiased");
    const Element correction = call.has("correction")
                                   ? call.scalar(body, "correction", mean.type)
                                   : body.constant(mean.type, isUnbiased ? 1 : 0);
    const Element freedom = maximum(rows.length(body, mean.type) - correction, 0);
    const Element variance = body.load(squares, row) / freedom;
    return convert(takesRoot ? apply(Scalar::Sqrt, variance) : variance, x.type);
  });
  return {spread, rows.result(call.flag("keepdim"), [&](Body& body, const Subscripts& row) {
            return convert(body.load(mean, row), x.type);
          })};
}

template <bool takesRoot>
Value spread(const Call& call) {
  return spreadAndMean<takesRoot>(call).front();
}

Value logSumExp(const Call& call) {
  const Tensor& x = call.tensor();
  const Type type = isFloat(x.type) ? x.type : Type::F32;
  const auto element = [&](Body& body, const Subscripts& at) {
    return convert(body.load(x, at), computeType(type));
  };
  const Rows rows = rowsOf(call);
  const Tensor top = rows.reduce(Reducer::Max, element, "max");
  // Subtracting an infinite maximum would give NaN.
  const auto finiteTop = [&](Body& body, const Subscripts& row) {
    const Element value = body.load(top, row);
    return select(eq(magnitude(value), kInfinity), 0, value);
  };
  const Tensor shift = call.define(rows.kept(), finiteTop, "shift");
  const auto power = [&](Body& body, const Subscripts& at) {
    const Element value = element(body, at);
    return apply(Scalar::Exp, value - rows.load(body, shift, at));
  };
  const Tensor sum = rows.reduce(Reducer::Sum, power, "sum");
  return rows.result(call.flag("keepdim"), [&](Body& body, const Subscripts& row) {
    const Element logarithm = apply(Scalar::Log, body.load(sum, row));
    return convert(logarithm + body.load(shift, row), type);
  });
}

}  // namespace

std::vector<Operator> reductions() {
  return {
      {"sum(input, dim=none, keepdim=false, dtype=none)", plain<Reducer::Sum>},
      {"prod(input, dim=none, keepdim=false, dtype=none)", plain<Reducer::Prod>},
      {"mean(input, dim=none, keepdim=false, dtype=none)", mean},
      {"any(input, dim=none, keepdim=false)", plain<Reducer::Any>},
      {"all(input, dim=none, keepdim=false)", plain<Reducer::All>},
      {"amax(input, dim=none, keepdim=false)", plain<Reducer::Max>},
      {"amin(input, dim=none, keepdim=false)", plain<Reducer::Min>},
      {"max(input, dim=none, keepdim=false)", extreme<Reducer::Max, Reducer::ArgMax>},
      {"min(input, dim=none, keepdim=false)", extreme<Reducer::Min, Reducer::ArgMin>},
      {"argmax(input, dim=none, keepdim=false)", position<Reducer::ArgMax>},
      {"argmin(input, dim=none, keepdim=false)", position<Reducer::ArgMin>},
      {"var(input, dim=none, unbiased=none, keepdim=false, correction=none)", spread<false>},
      {"std(input, dim=none, unbiased=none, keepdim=false, correction=none)", spread<true>},
      {"var_mean(input, dim=none, unbiased=none, keepdim=false, correction=none)",
       spreadAndMean<false>},
      {"std_mean(input, dim=none, unbiased=none, keepdim=false, correction=none)",
       spreadAndMean<true>},
      {"logsumexp(input, dim, keepdim=false)", logSumExp},
  };
}

}  // namespace gpucg::lower
