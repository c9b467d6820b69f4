#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/operators/layers.h"
#include "lower/operators/rows.h"
#include "lower/operators/tables.h"
#include "lower/operators/windows.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

/// A convolution ties three tensors together: an image `[batch, groups * depth, sizes...]`, its
/// features `[batch, groups * width, counts...]` and a weight `[groups * width, depth, kernel...]`.
/// Each is a sum of products of the other two, which makes the forward pass, its transpose and all
/// their gradients. The group has an axis of its own, so that each sum is a batched matrix product.
class Convolution {
 public:
  Convolution(const Call& call, const Tensor& input, bool isTransposed)
      : call_(call), type_(input.type), batch_(input.sizes[0]), groups_(call.size("groups")) {
    const Tensor& weight = call.tensor("weight");
    if (type_ == Type::Bool) call.fail("it is not defined for bool");
    for (const std::string_view name : {"weight", "bias", "grad_output"}) {
      if (call.has(name) && call.tensor(name).type != type_) {
        call.reject(name, fmt::format("{}, like the input", nameOf(type_)));
      }
    }
    call.require(less(0, groups_), "'groups' must be positive");
    const Failure uneven = call.failure("the weight's {} filters do not divide into {} groups",
                                        toString(weight.sizes[0]), toString(groups_));
    width_ = evenShare(weight.sizes[0], groups_);
    depth_ = weight.sizes[1];
    call.requireAny({less(0, width_)}, uneven);
    call.requireAny({equal(groups_ * width_, weight.sizes[0])}, uneven);
    if (depth_ != 0) call.require(less(0, depth_), "the weight must have channels");
    call.requireEqual(input.sizes[1], isTransposed ? weight.sizes[0] : groups_ * depth_,
                      "the channels of the input and of the weight");

    windows_ = windowsOf(call, {weight.sizes.begin() + 2, weight.sizes.end()});
    const auto sizes = std::span(input.sizes).subspan(2);
    if (isTransposed) {
      fitTransposed(sizes);
    } else if (call["padding"].as<std::string>() != nullptr &&
               call.choice("padding", {"valid", "same"}) == "same") {
      fitSame(sizes);
    } else {
      fit(call, windows_, sizes);
    }
  }

  Shape imageShape() const { return concat({{batch_, groups_ * depth_}}, sizesOf(windows_)); }
  Shape featureShape() const {
    // In PyTorch an image with no channels has no features.
    const Index channels = depth_ == 0 ? 0 : call_.tensor("weight").sizes[0];
    return concat({{batch_, channels}}, countsOf(windows_));
  }

  Tensor features(const Tensor& image, const Tensor& weight) const {
    const auto term = [&](Body& body, const Subscripts& at, const Subscripts& k) {
      const Tap tap = tapOf(body, windows_, std::span(at).subspan(3), std::span(k).subspan(1));
      const Element factor = widened(pixel(image, at[0], at[1] * depth_ + k[0], tap));
      return factor * widened(body.load(weight, concat({{at[1] * width_ + at[2]}}, k)));
    };
    const Tensor sums =
        call_.reduce(Reducer::Sum, concat({{batch_, groups_, width_}}, countsOf(windows_)),
                     concat({{depth_}}, kernelsOf(windows_)), term, "product");
    return call_.view(finished(sums, width_), featureShape(),
                      [&](Subscripts at) { return inGroups(std::move(at), 1, width_); });
  }

  /// With a stride, only some taps fall on an element, and they depend on its place modulo the
  /// stride. That phase is an axis too, so that no time goes to the other taps.
  Tensor image(const Tensor& features, const Tensor& weight) const {
    const Shape phases = mapped(windows_, [](const Window& window) {
      return window.dilation == 1 ? window.stride : Index(1);
    });
    Shape shape = {batch_, groups_, depth_};
    for (std::size_t i = 0; i < phases.size(); ++i) {
      extend(shape, Shape{ceilDiv(windows_[i].size, phases[i]), phases[i]});
    }
    const auto term = [&](Body& body, const Subscripts& at, const Subscripts& k) {
      Subscripts element;
      for (std::size_t i = 0; i < phases.size(); ++i) {
        element.push_back(at[3 + 2 * i] * phases[i] + at[4 + 2 * i]);
      }
      const Tap tap = tapOn(body, windows_, element, std::span(k).subspan(1));
      const Index filter = at[1] * width_ + k[0];
      Element inKernel = body.constant(Type::Bool, 1);
      for (std::size_t i = 0; i < phases.size(); ++i) {
        inKernel = inKernel & body.test(less(tap.inKernel[i], windows_[i].kernel));
      }
      const Element factor =
          widened(loadOr(tap.exists, features, concat({{at[0], filter}}, tap.window)));
      return factor * widened(loadOr(inKernel, weight, concat({{filter, at[2]}}, tap.inKernel)));
    };
    const Tensor sums = call_.reduce(Reducer::Sum, shape, concat({{width_}}, overlapsOf(windows_)),
                                     term, "product");
    return call_.view(finished(sums, depth_), imageShape(), [&](Subscripts at) {
      for (std::size_t i = phases.size(); i-- > 0;) at = inGroups(std::move(at), 2 + i, phases[i]);
      return inGroups(std::move(at), 1, depth_);
    });
  }

  Tensor weight(const Tensor& image, const Tensor& features) const {
    const auto term = [&](Body& body, const Subscripts& at, const Subscripts& k) {
      const Tap tap = tapOf(body, windows_, std::span(k).subspan(1), std::span(at).subspan(3));
      const Element factor =
          widened(body.load(features, concat({{k[0], at[0] * width_ + at[1]}}, tap.window)));
      return factor * widened(pixel(image, k[0], at[0] * depth_ + at[2], tap));
    };
    const Tensor sums =
        call_.reduce(Reducer::Sum, concat({{groups_, width_, depth_}}, kernelsOf(windows_)),
                     concat({{batch_}}, countsOf(windows_)), term, "product");
    return call_.view(converted(call_, sums, type_), call_.tensor("weight").sizes,
                      [&](Subscripts at) { return inGroups(std::move(at), 0, width_); });
  }

 private:
  static Element pixel(const Tensor& image, const Index& sample, const Index& channel,
                       const Tap& tap) {
    return loadOr(tap.exists, image, concat({{sample, channel}}, tap.element));
  }

  /// Adds the bias, if the call has one, to sums of the shape `[batch, groups, channels, ...]`.
  Tensor finished(const Tensor& sums, const Index& channels) const {
    if (!call_.has("bias")) return converted(call_, sums, type_);
    const Tensor& bias = call_.tensor("bias");
    call_.requireShape(bias, {groups_ * channels}, "the bias");
    return call_.define(sums.sizes, [&](Body& body, const Subscripts& at) {
      const Element sum = body.load(sums, at);
      return convert(sum + widened(body.load(bias, {at[1] * channels + at[2]})), type_);
    });
  }

  void fitTransposed(std::span<const Index> counts) {
    const Shape extra = settingsOf(call_, "output_padding", static_cast<int>(counts.size()), 0);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      Window& window = windows_[i];
      call_.require(less(extra[i], max(window.stride, window.dilation)),
                    "'output_padding' must be less than the stride or the dilation");
      window.count = counts[i];
      window.size = (counts[i] - 1) * window.stride + window.span() - 2 * window.padding + extra[i];
      call_.require(less(0, window.size), "the result's size {} must be positive",
                    toString(window.size));
    }
  }

  /// An odd element of padding goes at the end.
  void fitSame(std::span<const Index> sizes) {
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      Window& window = windows_[i];
      call_.require(equal(window.stride, 1), "the padding \"same\" needs a stride of 1");
      window.size = window.count = sizes[i];
      window.padding = floorDiv(window.span() - 1, 2);
    }
  }

  const Call& call_;
  Type type_;
  Index batch_;
  Index groups_;
  Index depth_;
  Index width_;
  Windows windows_;
};

Tensor convolved(const Call& call, const Tensor& input, bool isTransposed) {
  const Convolution convolution(call, input, isTransposed);
  const Tensor& weight = call.tensor("weight");
  return isTransposed ? convolution.image(input, weight) : convolution.features(input, weight);
}

const Tensor& batchedInput(const Call& call) {
  const int rank = call.tensor("weight").rank();
  if (rank < 3) call.reject("weight", "a tensor of 3 or more dimensions");
  if (call.tensor().rank() != rank) call.reject("input", "of the weight's rank");
  return call.tensor();
}

Value convolution(const Call& call) {
  return convolved(call, batchedInput(call), call.flag("transposed"));
}

/// The forms with a fixed number of dimensions, whose input need not be a batch.
template <int rank, bool isTransposed>
Value convolutionOfRank(const Call& call) {
  const Tensor& x = call.tensor();
  if (call.tensor("weight").rank() != rank + 2) {
    call.reject("weight", fmt::format("a tensor of {} dimensions", rank + 2));
  }
  if (x.rank() != rank + 1) return convolved(call, batchedInput(call), isTransposed);
  const Tensor batch = call.view(x, concat({{1}}, x.sizes), [](const Subscripts& at) {
    return Subscripts(at.begin() + 1, at.end());
  });
  const Tensor result = convolved(call, batch, isTransposed);
  return call.view(result, {result.sizes.begin() + 1, result.sizes.end()},
                   [](const Subscripts& at) { return concat({{0}}, at); });
}

Value convolutionBackward(const Call& call) {
  const Tensor& x = batchedInput(call);
  const Tensor& weight = call.tensor("weight");
  const Tensor& grad = call.tensor("grad_output");
  const bool isTransposed = call.flag("transposed");
  const Convolution convolution(call, x, isTransposed);
  call.requireShape(grad, isTransposed ? convolution.imageShape() : convolution.featureShape(),
                    "the gradient");
  const Rows channels(call, grad.sizes, dimsOutside(1, 2, grad.rank()));
  const Tensor ofBias =
      converted(call, channels.reduce(Reducer::Sum, wideElementsOf(grad), "sum"), x.type);
  if (isTransposed) {
    return Value::List{convolution.features(grad, weight), convolution.weight(grad, x), ofBias};
  }
  return Value::List{convolution.image(grad, weight), convolution.weight(x, grad), ofBias};
}

/// Gives `[..., channels * taps, windows]`.
Value imageToColumns(const Call& call) {
  const Tensor& x = call.tensor();
  if (x.rank() != 3 && x.rank() != 4) call.reject("input", "an image or a batch of them");
  const auto channelDim = static_cast<std::size_t>(x.rank() - 3);
  Windows windows = windowsOf(call, settingsOf(call, "kernel_size", 2, 1));
  fit(call, windows, std::span(x.sizes).last(2));
  const Shape column = concat({{x.sizes[channelDim]}}, kernelsOf(windows));
  const Shape shape =
      concat(std::span(x.sizes).first(channelDim), {{product(column), product(countsOf(windows))}});
  return call.define(shape, [&](Body& body, Subscripts at) {
    const Subscripts inColumn = unflattened(at[channelDim], column);
    const Tap tap = tapOf(body, windows, unflattened(at.back(), countsOf(windows)),
                          std::span(inColumn).subspan(1));
    at.pop_back();
    at.back() = inColumn[0];
    return loadOr(tap.exists, x, concat(at, tap.element));
  });
}

Value columnsToImage(const Call& call) {
  const Tensor& x = call.tensor();
  if (x.rank() != 2 && x.rank() != 3) call.reject("input", "a matrix or a batch of them");
  const auto channelDim = static_cast<std::size_t>(x.rank() - 2);
  Windows windows = windowsOf(call, settingsOf(call, "kernel_size", 2, 1));
  fit(call, windows, settingsOf(call, "output_size", 2, 0));
  const Shape kernel = kernelsOf(windows);
  Shape leading(x.sizes.begin(), x.sizes.end() - 1);
  call.require(equal(mod(leading.back(), product(kernel)), 0),
               "columns of {} do not divide into kernels of {}", toString(leading.back()),
               toString(kernel));
  call.requireEqual(x.sizes.back(), product(countsOf(windows)),
                    "the numbers of columns and of windows");
  leading.back() = evenShare(leading.back(), product(kernel));
  const auto term = [&](Body& body, const Subscripts& at, const Subscripts& which) {
    const Tap tap = tapOn(body, windows, std::span(at).last(2), which);
    const Index row = at[channelDim] * product(kernel) + flatten(tap.inKernel, kernel);
    const Index column = flatten(tap.window, countsOf(windows));
    return widened(loadOr(tap.exists, x, concat(std::span(at).first(channelDim), {{row, column}})));
  };
  const Shape shape = concat(leading, sizesOf(windows));
  return converted(call, call.reduce(Reducer::Sum, shape, overlapsOf(windows), term, "sum"),
                   x.type);
}

}  // namespace

std::vector<Operator> convolutions() {
  return {
      {"convolution(input, weight, bias=none, stride=1, padding=0, dilation=1, transposed=false, "
       "output_padding=0, groups=1)",
       convolution},
      {"convolution_backward(grad_output, input, weight, bias_sizes=none, stride=1, padding=0, "
       "dilation=1, transposed=false, output_padding=0, groups=1, output_mask=none)",
       convolutionBackward},
      {"conv1d(input, weight, bias=none, stride=1, padding=0, dilation=1, groups=1)",
       convolutionOfRank<1, false>},
      {"conv2d(input, weight, bias=none, stride=1, padding=0, dilation=1, groups=1)",
       convolutionOfRank<2, false>},
      {"conv3d(input, weight, bias=none, stride=1, padding=0, dilation=1, groups=1)",
       convolutionOfRank<3, false>},
      {"conv_transpose1d(input, weight, bias=none, stride=1, padding=0, output_padding=0, "
       "groups=1, dilation=1)",
       convolutionOfRank<1, true>},
      {"conv_transpose2d(input, weight, bias=none, stride=1, padding=0, output_padding=0, "
       "groups=1, dilation=1)",
       convolutionOfRank<2, true>},
      {"conv_transpose3d(input, weight, bias=none, stride=1, padding=0, output_padding=0, "
       "groups=1, dilation=1)",
       convolutionOfRank<3, true>},
      {"im2col(input, kernel_size, dilation=1, padding=0, stride=1)", imageToColumns},
      {"col2im(input, output_size, kernel_size, dilation=1, padding=0, stride=1)", columnsToImage},
      {"fold(input, output_size, kernel_size, dilation=1, padding=0, stride=1)", columnsToImage},
  };
}

}  // namespace gpucg::lower
