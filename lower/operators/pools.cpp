#include <cmath>

#include "lower/arithmetic.h"
#include "lower/bounds.h"
#include "lower/operators/layers.h"
#include "lower/operators/scattering.h"
#include "lower/operators/tables.h"
#include "lower/operators/windows.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

double lowestOf(Type type) {
  if (isFloat(type)) return -kInfinity;
  return type == Type::U8 ? 0 : -std::ldexp(1.0, 8 * byteSize(type) - 1);
}

const Tensor& pooledInput(const Call& call, int rank) {
  const Tensor& x = call.tensor();
  if (x.rank() != rank + 1 && x.rank() != rank + 2) {
    call.reject("input", fmt::format("a tensor of {} or {} dimensions", rank + 1, rank + 2));
  }
  if (x.type == Type::Bool) call.fail("it is not defined for bool");
  return x;
}

const Tensor& placesOf(const Call& call, const Shape& shape) {
  const Tensor& places = call.tensor("indices");
  if (places.type != Type::I64) call.reject("indices", "a tensor of i64");
  call.requireShape(places, shape, "'indices'");
  return places;
}

/// The windows of a pool over the last `rank` dimensions of its input.
Windows poolWindows(const Call& call, int rank) {
  const Tensor& x = pooledInput(call, rank);
  const auto sizes = std::span(x.sizes).last(rank);
  for (const Index& size : sizes) call.require(less(0, size), "a pooled dimension is empty");
  Windows windows;
  if (!call.name().starts_with("adaptive")) {
    windows = windowsOf(call, settingsOf(call, "kernel_size", rank, 1));
    for (const Window& window : windows) {
      call.require(lessEqual(2 * window.padding, window.kernel),
                   "the padding must be at most half the kernel");
    }
    fit(call, windows, sizes, call.flag("ceil_mode"));
    return windows;
  }
  const bool isGradient = call.name().ends_with("backward");
  const Shape counts =
      isGradient ? call.tensor("grad_output").sizes : settingsOf(call, "output_size", rank, 0);
  if (std::ssize(counts) < rank) call.reject("grad_output", "of the input's rank");
  for (int i = 0; i < rank; ++i) {
    windows.push_back(Window::adaptive(sizes[i], std::span(counts).last(rank)[i]));
  }
  return windows;
}

class Pool {
 public:
  Pool(const Call& call, int rank)
      : call_(call),
        x_(call.tensor()),
        windows_(poolWindows(call, rank)),
        shape_(moved(x_.sizes, countsOf(windows_))) {}

  Tensor maxima() const { return reduce(Reducer::Max, lowestOf(x_.type), {}, "max"); }

  /// The places of the maxima in their planes. PyTorch picks the last NaN, else the first of
  /// equals.
  Tensor places() const {
    const Tensor first = reduce(Reducer::ArgMax, lowestOf(x_.type), {}, "tap");
    const auto ifNan = [&](Element value, const Tap& tap) {
      const Element number = value.body->index(flatten(tap.inKernel, kernelsOf(windows_)));
      return select(isNan(value), number, -1);
    };
    const Tensor lastNan = isFloat(x_.type) ? reduce(Reducer::Max, 0, ifNan, "nan") : first;
    return call_.define(shape_, [&](Body& body, const Subscripts& at) {
      const Element nan = body.load(lastNan, at);
      const Element picked = select(nan >= 0, nan, body.load(first, at));
      return body.index(placeOf(spatial(at), asSubscript(picked)));
    });
  }

  Tensor averages() const {
    const auto widen = [](Element value, const Tap&) { return widened(value); };
    const Tensor sums = reduce(Reducer::Sum, 0, widen, "sum");
    return call_.define(shape_, [&](Body& body, const Subscripts& at) {
      return convert(divided(body.load(sums, at), spatial(at)), x_.type);
    });
  }

  Tensor gradientOfMaxima() const {
    const Tensor& places = placesOf(call_, shape_);
    return gather([&](Element grad, const Tap& tap, const Subscripts& window) {
      const Element own = grad.body->index(flatten(tap.element, sizesOf(windows_)));
      return select(eq(loadOr(tap.exists, places, window), own), grad, 0);
    });
  }

  Tensor gradientOfAverages() const {
    return gather([&](Element grad, const Tap& tap, const Subscripts&) {
      return select(tap.exists, divided(grad, tap.window), 0);
    });
  }

 private:
  using OfTap = std::function<Element(Element, const Tap&)>;
  using OfHolder = std::function<Element(Element, const Tap&, const Subscripts& window)>;

  std::span<const Index> spatial(const Subscripts& at) const {
    return std::span(at).last(windows_.size());
  }

  /// `at` with other last subscripts.
  static Subscripts moved(const Subscripts& at, const Subscripts& last) {
    return concat(std::span(at).first(at.size() - last.size()), last);
  }

  Tensor reduce(Reducer reducer, double fill, const OfTap& change, std::string_view role) const {
    const auto term = [&](Body& body, const Subscripts& at, const Subscripts& inKernel) {
      const Tap tap = tapOf(body, windows_, spatial(at), inKernel);
      const Element value = loadOr(tap.exists, x_, moved(at, tap.element), fill);
      return change ? change(value, tap) : value;
    };
    return call_.reduce(reducer, shape_, kernelsOf(windows_), term, role);
  }

  /// Sums, for each element of the input, a share of the gradient of each window that holds it.
  Tensor gather(const OfHolder& share) const {
    const Tensor& grad = call_.tensor("grad_output");
    if (grad.type != x_.type) call_.reject("grad_output", "of the input's type");
    call_.requireShape(grad, shape_, "the gradient");
    const auto term = [&](Body& body, const Subscripts& at, const Subscripts& which) {
      const Tap tap = tapOn(body, windows_, spatial(at), which);
      const Subscripts window = moved(at, tap.window);
      return share(widened(loadOr(tap.exists, grad, window)), tap, window);
    };
    const Tensor sums = call_.reduce(Reducer::Sum, x_.sizes, overlapsOf(windows_), term, "sum");
    return converted(call_, sums, x_.type);
  }

  /// The place of a window's tap by its row-major number. The padding wins only where all elements
  /// are as low as it, and then the first of them takes its place.
  Index placeOf(std::span<const Index> at, Index number) const {
    Subscripts element(windows_.size());
    for (std::size_t i = windows_.size(); i-- > 0;) {
      const Window& window = windows_[i];
      const Index start = window.start(at[i]);
      const Index tap = i == 0 ? number : mod(number, window.kernel);
      element[i] = start + tap * window.dilation;
      if (window.padding != 0) element[i] = max(element[i], mod(start, window.dilation));
      number = floorDiv(number, window.kernel);
    }
    return flatten(element, sizesOf(windows_));
  }

  Index divisorOf(std::span<const Index> at) const {
    if (call_.has("divisor_override")) {
      const Index divisor = call_.size("divisor_override");
      call_.require({divisor, Relation::NonZero}, "'divisor_override' must not be 0");
      return divisor;
    }
    const bool countsPadding = call_.has("count_include_pad") && call_.flag("count_include_pad");
    Index divisor = 1;
    for (std::size_t i = 0; i < windows_.size(); ++i) {
      const Window& window = windows_[i];
      const Index margin = countsPadding ? window.padding : 0;
      const Index start = window.start(at[i]);
      const Index end = min(start + window.kernel, window.limit(at[i]) + margin);
      divisor = divisor * (end - max(start, -margin));
    }
    return divisor;
  }

  Element divided(Element sum, std::span<const Index> window) const {
    if (!isFloat(sum.type()) && sum.type() != Type::I64) {
      call_.fail("it is not defined for {}", nameOf(sum.type()));
    }
    const Element divisor = convert(sum.body->index(divisorOf(window)), sum.type());
    return apply(isFloat(sum.type()) ? Scalar::Div : Scalar::TruncDiv, sum, divisor);
  }

  const Call& call_;
  const Tensor& x_;
  Windows windows_;
  Shape shape_;
};

template <int rank, Tensor (Pool::*result)() const>
Value pooled(const Call& call) {
  return (Pool(call, rank).*result)();
}

/// The places have loops of their own, which go if nobody uses them.
template <int rank>
Value maximaAndPlaces(const Call& call) {
  const Pool pool(call, rank);
  return Value::List{pool.maxima(), pool.places()};
}

/// Puts each element at its place in a plane of zeros.
template <int rank>
Value unpooled(const Call& call) {
  const Tensor& x = pooledInput(call, rank);
  const Tensor& places = placesOf(call, x.sizes);
  const Shape sizes = settingsOf(call, "output_size", rank, 0);
  const int first = x.rank() - rank;
  const Shape planes(x.sizes.begin(), x.sizes.begin() + first);
  const auto destination = [&](Body& body, const Subscripts& at) {
    const Place place = checkedPlace(body.load(places, at), product(sizes), false,
                                     outOfBounds(call, product(sizes)));
    return Destination{concat(std::span(at).first(first), {{place.subscript}}), place.isValid};
  };
  const Tensor zeros = constantTensor(call, concat(planes, {{product(sizes)}}), x.type, 0);
  const Scatter scatter{.points = x.sizes,
                        .firstDim = first,
                        .dimCount = rank,
                        .differsByRow = true,
                        .destination = destination,
                        .value = elementsOf(x)};
  return reshaped(call, scattered(call, zeros, scatter, {}), concat(planes, sizes));
}

}  // namespace

std::vector<Operator> pools() {
  return {
      {"max_pool1d(input, kernel_size, stride=none, padding=0, dilation=1, ceil_mode=false)",
       pooled<1, &Pool::maxima>},
      {"max_pool2d(input, kernel_size, stride=none, padding=0, dilation=1, ceil_mode=false)",
       pooled<2, &Pool::maxima>},
      {"max_pool3d(input, kernel_size, stride=none, padding=0, dilation=1, ceil_mode=false)",
       pooled<3, &Pool::maxima>},
      {"max_pool1d_with_indices(input, kernel_size, stride=none, padding=0, dilation=1, "
       "ceil_mode=false)",
       maximaAndPlaces<1>},
      {"max_pool2d_with_indices(input, kernel_size, stride=none, padding=0, dilation=1, "
       "ceil_mode=false)",
       maximaAndPlaces<2>},
      {"max_pool3d_with_indices(input, kernel_size, stride=none, padding=0, dilation=1, "
       "ceil_mode=false)",
       maximaAndPlaces<3>},
      {"max_pool2d_with_indices_backward(grad_output, input, kernel_size, stride, padding, "
       "dilation, ceil_mode, indices)",
       pooled<2, &Pool::gradientOfMaxima>},
      {"max_pool3d_with_indices_backward(grad_output, input, kernel_size, stride, padding, "
       "dilation, ceil_mode, indices)",
       pooled<3, &Pool::gradientOfMaxima>},
      {"max_unpool2d(input, indices, output_size)", unpooled<2>},
      {"max_unpool3d(input, indices, output_size, stride=none, padding=none)", unpooled<3>},
      {"avg_pool1d(input, kernel_size, stride=none, padding=0, ceil_mode=false, "
       "count_include_pad=true)",
       pooled<1, &Pool::averages>},
      {"avg_pool2d(input, kernel_size, stride=none, padding=0, ceil_mode=false, "
       "count_include_pad=true, divisor_override=none)",
       pooled<2, &Pool::averages>},
      {"avg_pool3d(input, kernel_size, stride=none, padding=0, ceil_mode=false, "
       "count_include_pad=true, divisor_override=none)",
       pooled<3, &Pool::averages>},
      {"avg_pool2d_backward(grad_output, input, kernel_size, stride=none, padding=0, "
       "ceil_mode=false, count_include_pad=true, divisor_override=none)",
       pooled<2, &Pool::gradientOfAverages>},
      {"avg_pool3d_backward(grad_output, input, kernel_size, stride=none, padding=0, "
       "ceil_mode=false, count_include_pad=true, divisor_override=none)",
       pooled<3, &Pool::gradientOfAverages>},
      {"adaptive_max_pool1d(input, output_size)", maximaAndPlaces<1>},
      {"adaptive_max_pool2d(input, output_size)", maximaAndPlaces<2>},
      {"adaptive_max_pool3d(input, output_size)", maximaAndPlaces<3>},
      {"adaptive_max_pool2d_backward(grad_output, input, indices)",
       pooled<2, &Pool::gradientOfMaxima>},
      {"adaptive_max_pool3d_backward(grad_output, input, indices)",
       pooled<3, &Pool::gradientOfMaxima>},
      {"adaptive_avg_pool1d(input, output_size)", pooled<1, &Pool::averages>},
      {"adaptive_avg_pool2d(input, output_size)", pooled<2, &Pool::averages>},
      {"adaptive_avg_pool3d(input, output_size)", pooled<3, &Pool::averages>},
      {"adaptive_avg_pool2d_backward(grad_output, input)", pooled<2, &Pool::gradientOfAverages>},
      {"adaptive_avg_pool3d_backward(grad_output, input)", pooled<3, &Pool::gradientOfAverages>},
  };
}

}  // namespace gpucg::lower
