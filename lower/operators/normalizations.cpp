#include <limits>
#include <numeric>

#include "lower/arithmetic.h"
#include "lower/operators/rows.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

template <bool takesLog>
Value softmax(const Call& call) {
  const Tensor& x = call.tensor();
  const Type type = call.type("dtype", x.type);
  if (!isFloat(type)) call.fail("it needs floats, or a float 'dtype', but has {}", nameOf(type));
  call.integer("dim");
  const Rows rows(call, x.sizes, call.dims("dim", x.rank()));
  const auto element = [&](Body& body, const Subscripts& at) {
    const Element value = body.load(x, at);
    return widened(type == x.type ? value : body.cast(value, type));
  };
  const Tensor top = rows.reduce(Reducer::Max, element, "max");
  const auto shifted = [&](Body& body, const Subscripts& at) {
    const Element value = element(body, at);
    return value - rows.load(body, top, at);
  };
  // The logarithm of a sum near 1 would amplify the error of a relaxed term.
  const auto power = [&](Body& body, const Subscripts& at) {
    return body.apply(Scalar::Exp, {shifted(body, at)}, isHalf(type) && !takesLog);
  };
  const Tensor sum = rows.reduce(Reducer::Sum, power, "sum");
  const auto ofSum = [&](Body& body, const Subscripts& row) {
    return takesLog ? apply(Scalar::Log, body.load(sum, row)) : 1 / body.load(sum, row);
  };
  const Tensor scale = call.define(rows.kept(), ofSum, takesLog ? "log" : "scale");
  return call.define(x.sizes, [&](Body& body, const Subscripts& at) {
    const Element value = takesLog ? shifted(body, at) : power(body, at);
    const Element ofRow = rows.load(body, scale, at);
    return convert(takesLog ? value - ofRow : value * ofRow, type);
  });
}

std::vector<int> dimsFrom(int first, int rank) {
  std::vector<int> dims(rank - first);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

/// The trailing dimensions that a layer norm or an RMS norm works on.
Rows normalizedRows(const Call& call) {
  const Tensor& x = call.floatTensor();
  Shape shape;
  if (call.has("normalized_shape")) {
    shape = call.sizes("normalized_shape");
  } else if (call.has("weight")) {
    shape = call.tensor("weight").sizes;
  } else if (x.rank() > 0) {
    shape = {x.sizes.back()};
  }
  const Failure mismatch = call.failure("the input {} must end in the normalized shape {}",
                                        toString(x.sizes), toString(shape));
  const int first = x.rank() - static_cast<int>(shape.size());
  if (shape.empty() || first < 0) badInput(call.location(), "{}", mismatch.message);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    call.requireAny({equal(x.sizes[first + i], shape[i])}, mismatch);
  }
  return {call, x.sizes, dimsFrom(first, x.rank())};
}

void requireParameters(const Call& call, const Shape& shape) {
  for (const std::string_view name : {"weight", "bias"}) {
    if (call.has(name)) call.requireShape(call.floatTensor(name), shape, name);
  }
}

/// Applies the weight and the bias, which are broadcast to `at`, and gives the input's type.
Element affine(const Call& call, Element value, const Subscripts& at) {
  const auto parameter = [&](std::string_view name) {
    return convert(value.body->broadcast(call.tensor(name), at), value.type());
  };
  if (call.has("weight")) value = value * parameter("weight");
  if (call.has("bias")) value = value + parameter("bias");
  return convert(value, call.tensor().type);
}

/// One over the root of `squares / length + eps`, for each row.
Tensor inverseDeviation(const Call& call, const Rows& rows, const Tensor& squares) {
  const auto element = [&](Body& body, const Subscripts& row) {
    const double epsilon = squares.type == Type::F64 ? std::numeric_limits<double>::epsilon()
                                                     : std::numeric_limits<float>::epsilon();
    const Element sum = body.load(squares, row);
    const Element variance = sum / rows.length(body, squares.type);
    return apply(Scalar::Rsqrt, call.has("eps") ? variance + call.scalar(body, "eps", squares.type)
                                                : variance + epsilon);
  };
  return call.define(rows.kept(), element, "scale");
}

/// Gives the elements of `x` with each row's mean at 0 and its variance at 1.
Site::Pointwise standardized(const Call& call, const Rows& rows, const Tensor& x) {
  const Tensor mean = rows.mean(wideElementsOf(x));
  const Tensor scale = inverseDeviation(call, rows, rows.sumOfCentredSquares(x, mean));
  return [=](Body& body, const Subscripts& at) {
    const Element value = widened(body.load(x, at));
    const Element centred = value - rows.load(body, mean, at);
    return centred * rows.load(body, scale, at);
  };
}

Value layerNorm(const Call& call) {
  const Rows rows = normalizedRows(call);
  requireParameters(call, rows.reduced());
  const Site::Pointwise element = standardized(call, rows, call.tensor());
  return call.define(call.tensor().sizes, [&](Body& body, const Subscripts& at) {
    return affine(call, element(body, at), at);
  });
}

Value rmsNorm(const Call& call) {
  const Rows rows = normalizedRows(call);
  requireParameters(call, rows.reduced());
  const Site::Pointwise element = wideElementsOf(call.tensor());
  const auto square = [&](Body& body, const Subscripts& at) {
    const Element value = element(body, at);
    return value * value;
  };
  const Tensor scale = inverseDeviation(call, rows, rows.reduce(Reducer::Sum, square, "squares"));
  return call.define(call.tensor().sizes, [&](Body& body, const Subscripts& at) {
    const Element value = element(body, at);
    return affine(call, value * rows.load(body, scale, at), at);
  });
}

const Index& channelsOf(const Call& call) {
  const Tensor& x = call.floatTensor();
  if (x.rank() < 2) call.reject("input", "a batch of channels");
  requireParameters(call, {x.sizes[1]});
  return x.sizes[1];
}

/// Works on `[batch, group, channel in the group, ...]`.
Value groupNorm(const Call& call) {
  const Index& channels = channelsOf(call);
  const Tensor& x = call.tensor();
  const Index groups = call.size("num_groups");
  call.require(less(0, groups), "'num_groups' must be positive");
  call.require(equal(mod(channels, groups), 0), "{} channels do not divide into {} groups",
               toString(channels), toString(groups));
  const Index width = exactQuotient(channels, groups).value_or(floorDiv(channels, groups));
  if (width == 0) return x;

  Shape shape = x.sizes;
  shape[1] = width;
  shape.insert(shape.begin() + 1, groups);
  const Tensor grouped = call.view(x, shape, [&](Subscripts at) {
    at[2] = at[1] * width + at[2];
    at.erase(at.begin() + 1);
    return at;
  });
  const Rows rows(call, shape, dimsFrom(2, grouped.rank()));
  const Site::Pointwise element = standardized(call, rows, grouped);
  return call.define(x.sizes, [&](Body& body, Subscripts at) {
    const Index channel = at[1];
    at[1] = mod(channel, width);
    at.insert(at.begin() + 1, floorDiv(channel, width));
    return affine(call, element(body, at), {channel});
  });
}

Value batchNorm(const Call& call) {
  if (call.flag("training")) unsupported(call.location(), "batch_norm in training is unsupported");
  const Shape channels = {channelsOf(call)};
  const Tensor& x = call.tensor();
  const Tensor& mean = call.floatTensor("running_mean");
  const Tensor& variance = call.floatTensor("running_var");
  call.requireShape(mean, channels, "running_mean");
  call.requireShape(variance, channels, "running_var");
  const Type wide = computeType(x.type);
  const auto inverse = [&](Body& body, const Subscripts& at) {
    const Element value = convert(body.load(variance, at), wide);
    return apply(Scalar::Rsqrt, value + call.scalar(body, "eps", wide));
  };
  const Tensor scale = call.define(channels, inverse, "scale");
  return call.define(x.sizes, [&](Body& body, const Subscripts& at) {
    const Element value = widened(body.load(x, at));
    const Element centred = value - convert(body.load(mean, {at[1]}), wide);
    return affine(call, centred * body.load(scale, {at[1]}), {at[1]});
  });
}

}  // namespace

std::vector<Operator> normalizations() {
  return {
      {"softmax(input, dim, dtype=none)", softmax<false>},
      {"log_softmax(input, dim, dtype=none)", softmax<true>},
      {"layer_norm(input, normalized_shape=none, weight=none, bias=none, eps=1e-5)", layerNorm},
      {"rms_norm(input, normalized_shape=none, weight=none, eps=none)", rmsNorm},
      {"group_norm(input, num_groups, weight=none, bias=none, eps=1e-5)", groupNorm},
      {"batch_norm(input, running_mean, running_var, weight=none, bias=none, training=false, "
       "momentum=0.1, eps=1e-5)",
       batchNorm},
  };
}

}  // namespace gpucg::lower
