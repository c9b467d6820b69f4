#include "lower/arithmetic.h"
#include "lower/operators/rows.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

// Scans, and the operators that sort.
namespace gpucg::lower {
namespace {

using loop::Reducer;

template <Reducer reducer>
Value cumulative(const Call& call) {
  const Tensor& x = reducer == Reducer::LogSumExp ? call.floatTensor() : call.tensor();
  const Type type = call.type("dtype", isFloat(x.type) ? x.type : Type::I64);
  const auto element = [&](Body& body, const Subscripts& at) {
    return x.type == type ? body.load(x, at) : body.cast(body.load(x, at), type);
  };
  const int dim = call.dim("dim", x.rank());
  return converted(call, call.scan(reducer, x.sizes, dim, element, call.name()), type);
}

/// The place is the last at which the extreme was met, and each NaN meets it.
template <Reducer reducer>
Value runningExtreme(const Call& call) {
  const Tensor& x = call.tensor();
  const int dim = call.dim("dim", x.rank());
  const auto element = [&](Body& body, const Subscripts& at) {
    return body.rounded(body.load(x, at));
  };
  const Tensor values = call.scan(reducer, x.sizes, dim, element, "values");
  const auto placeIfMet = [&](Body& body, const Subscripts& at) {
    const Element value = element(body, at);
    const Element meets = eq(value, body.load(values, at)) | isNan(value);
    return select(meets, body.index(at.empty() ? 0 : at[dim]), 0);
  };
  return Value::List{values, call.scan(Reducer::Max, x.sizes, dim, placeIfMet, "places")};
}

/// The rows of a tensor in sorted order. A scalar counts as a row of one.
class Sorted {
 public:
  Sorted(const Call& call, const Tensor& x, int dim, bool descends)
      : call_(call),
        x_(withDims(call, x)),
        dim_(dim),
        isScalar_(x.rank() == 0),
        order_(call.sortOrder(x_.sizes, dim, descends, elementsOf(x_))) {}

  Sorted(const Call& call, bool descends)
      : Sorted(call, call.tensor(), call.dim("dim", call.tensor().rank()), descends) {}

  const Tensor& unsorted() const { return x_; }
  Tensor values() const { return reordered(call_, x_, order_, dim_); }
  int dim() const { return dim_; }
  const Index& length() const { return x_.sizes[dim_]; }
  Rows rows() const { return {call_, x_.sizes, {dim_}}; }

  /// The values and the places of each row's first elements.
  Value::List first(const Index& count) const {
    const Tensor places =
        call_.view(order_, replacedAt(x_.sizes, dim_, count), [](Subscripts at) { return at; });
    return results(places, isScalar_ && count == 1 ? Shape() : places.sizes);
  }

  /// Those of one element of each row. `rankOf` gets the subscripts of the row.
  Value::List one(bool keepsDim,
                  const std::function<Index(Body&, const Subscripts&)>& rankOf) const {
    call_.require(less(0, length()), "the reduced size {} must not be 0", toString(length()));
    const Shape shape = replacedAt(x_.sizes, dim_, 1);
    const Tensor places = call_.define(shape, [&](Body& body, const Subscripts& at) {
      return body.load(order_, replacedAt(at, dim_, rankOf(body, erasedAt(at, dim_))));
    });
    return results(places, keepsDim && !isScalar_ ? shape : erasedAt(shape, dim_));
  }

 private:
  Value::List results(const Tensor& places, const Shape& shape) const {
    return {reshaped(call_, reordered(call_, x_, places, dim_), shape),
            reshaped(call_, places, shape)};
  }

  const Call& call_;
  Tensor x_;
  int dim_;
  bool isScalar_;
  Tensor order_;
};

/// Every sort is stable.
Value::List sort(const Call& call) {
  const Sorted sorted(call, call.flag("descending"));
  return sorted.first(sorted.length());
}

Index rankArgument(const Call& call, const Index& least, const Index& length) {
  Index k = call.size("k");
  for (const Index& margin : {k - least, length - k}) {
    call.require(lessEqual(0, margin), "k, {}, must be from {} to {}", toString(k), toString(least),
                 toString(length));
  }
  return k;
}

Value topk(const Call& call) {
  const Sorted sorted(call, call.flag("largest"));
  const Index k = rankArgument(call, 0, sorted.length());
  return sorted.first(call.tensor().rank() == 0 ? 1 : k);
}

Value kthValue(const Call& call) {
  const Sorted sorted(call, false);
  const Index k = rankArgument(call, 1, sorted.length());
  return sorted.one(call.flag("keepdim"), [&](Body&, const Subscripts&) { return k - 1; });
}

/// The lower of two middles. NaNs sort last, so the count of the others is the rank of the first.
template <bool skipsNan>
Value::List medianOf(const Sorted& sorted, bool keepsDim) {
  const Tensor& x = sorted.unsorted();
  const auto isNumber = [&](Body& body, const Subscripts& at) {
    return convert(~isNan(body.load(x, at)), Type::I64);
  };
  const Tensor numbers = sorted.rows().reduce(Reducer::Sum, isNumber, "numbers");
  return sorted.one(keepsDim, [&](Body& body, const Subscripts& row) {
    if (!isFloat(x.type)) return floorDiv(sorted.length() - 1, 2);
    const Element count = body.load(numbers, row);
    const Element middle = apply(Scalar::TruncDiv, count - 1, 2);
    return asSubscript(skipsNan ? middle
                                : select(count < body.index(sorted.length()), count, middle));
  });
}

template <bool skipsNan>
Value median(const Call& call) {
  if (call.has("dim")) return medianOf<skipsNan>(Sorted(call, false), call.flag("keepdim"));
  Tensor x = flattened(call, call.tensor());
  if (isFloat(x.type) && !call.facts().proves(less(0, x.sizes[0]))) {
    // The median of nothing is NaN.
    x = call.define({max(x.sizes[0], 1)}, [&](Body& body, const Subscripts& at) {
      const Element isThere = body.test(less(0, x.sizes[0]));
      return select(isThere, body.under(isThere, [&] { return body.load(x, at); }), kNan);
    });
  }
  return medianOf<skipsNan>(Sorted(call, x, 0, false), false).front();
}

/// The end of the first of the longest runs of equal values.
Value mode(const Call& call) {
  const Sorted sorted(call, false);
  const int dim = sorted.dim();
  call.require(less(0, sorted.length()), "the reduced size must not be 0");
  const Tensor values = sorted.values();
  const auto placeIfNew = [&](Body& body, const Subscripts& at) {
    const Element before = body.load(values, replacedAt(at, dim, max(at[dim] - 1, 0)));
    return select(ne(body.rounded(before), body.rounded(body.load(values, at))),
                  body.index(at[dim]), 0);
  };
  const Tensor starts = call.scan(Reducer::Max, values.sizes, dim, placeIfNew, "starts");
  const auto length = [&](Body& body, const Subscripts& at) {
    return body.index(at[dim]) - body.load(starts, at);
  };
  const Tensor ends = sorted.rows().reduce(Reducer::ArgMax, length, "ends");
  return sorted.one(call.flag("keepdim"), [&](Body& body, const Subscripts& row) {
    return asSubscript(body.load(ends, row));
  });
}

}  // namespace

std::vector<Operator> orders() {
  return {
      {"cumsum(input, dim, dtype=none)", cumulative<Reducer::Sum>},
      {"cumprod(input, dim, dtype=none)", cumulative<Reducer::Prod>},
      {"logcumsumexp(input, dim)", cumulative<Reducer::LogSumExp>},
      {"cummax(input, dim)", runningExtreme<Reducer::Max>},
      {"cummin(input, dim)", runningExtreme<Reducer::Min>},
      {"sort(input, dim=-1, descending=false, stable=none)", sort},
      {"argsort(input, dim=-1, descending=false, stable=none)",
       [](const Call& call) { return sort(call).back(); }},
      {"topk(input, k, dim=-1, largest=true, sorted=true)", topk},
      {"kthvalue(input, k, dim=-1, keepdim=false)", kthValue},
      {"median(input, dim=none, keepdim=false)", median<false>},
      {"nanmedian(input, dim=none, keepdim=false)", median<true>},
      {"mode(input, dim=-1, keepdim=false)", mode},
  };
}

}  // namespace gpucg::lower
