#include <algorithm>

#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/operators/interpolation.h"
#include "lower/operators/layers.h"
#include "lower/operators/scattering.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

/// In the order of PyTorch's `padding_mode`.
enum class Outside : std::uint8_t { Zeros, Border, Reflection };

/// A coordinate, and its derivative by the grid's value.
struct Coordinate {
  Element value;
  Element slope;
};

/// Reads `input[sample, channel, ...]` at `grid[sample, ..., coordinate]`. The coordinates run from
/// -1 to 1, and the first is that of the last dimension.
class GridSampler {
 public:
  GridSampler(const Call& call, int rank, Filter filter, Outside outside)
      : call_(call),
        x_(call.floatTensor()),
        grid_(call.tensor("grid")),
        rank_(rank),
        filter_(filter),
        outside_(outside),
        alignsCorners_(call.has("align_corners") && call.flag("align_corners")) {
    if (x_.rank() != rank + 2) call.reject("input", fmt::format("of {} dimensions", rank + 2));
    if (grid_.rank() != x_.rank() || grid_.type != x_.type) {
      call.reject("grid", "of the input's rank and type");
    }
    if (filter == Filter::Cubic && rank != 2) call.fail("only planes have bicubic samples");
    call.requireEqual(grid_.sizes[0], x_.sizes[0], "the batch sizes");
    call.require(equal(grid_.sizes.back(), rank), "a point must have {} coordinates", rank);
    for (int dim = 0; dim < rank; ++dim) {
      call.require(less(0, sizeOf(dim)), "a sampled dimension is empty");
    }
    shape_ = concat(std::span(x_.sizes).first(2), std::span(grid_.sizes).subspan(1, rank));
  }

  Tensor forward() const {
    return call_.define(shape_, [&](Body& body, const Subscripts& at) {
      return convert(valueOf(samplesAt(body, at), at), x_.type);
    });
  }

  Value::List backward() const {
    const Tensor& grad = call_.tensor("grad_output");
    if (grad.type != x_.type) call_.reject("grad_output", "of the input's type");
    call_.requireShape(grad, shape_, "the gradient");
    return {gradientOfInput(grad), gradientOfGrid(grad)};
  }

 private:
  const Index& sizeOf(int dim) const { return x_.sizes[2 + dim]; }
  Type wide() const { return computeType(x_.type); }

  Coordinate reflected(Coordinate given, Element size) const {
    const double low = alignsCorners_ ? 0 : -0.5;
    const Element span = alignsCorners_ ? size - 1 : size;
    const Element distance = magnitude(given.value - low);
    const Element rest = apply(Scalar::Rem, distance, span);
    const Element isMirrored = ne(apply(Scalar::Rem, apply(Scalar::Floor, distance / span), 2), 0);
    const Element value = select(isMirrored, span - rest, rest) + low;
    const Element turns = ne(isMirrored, given.value < low);
    return {select(span > 0, value, 0), select(turns, -given.slope, given.slope)};
  }

  Coordinate padded(Coordinate given, int dim) const {
    if (outside_ == Outside::Zeros) return given;
    const Element size = convert(given.value.body->index(sizeOf(dim)), wide());
    const auto [value, slope] = outside_ == Outside::Reflection ? reflected(given, size) : given;
    const Element isPastFirst = value > 0;
    const Element isInside = isPastFirst & (value < size - 1);
    return {select(isPastFirst, minimum(value, size - 1), 0), select(isInside, slope, 0)};
  }

  /// A cubic pads each sample, and the others the point itself.
  std::vector<Samples> samplesAt(Body& body, const Subscripts& at) const {
    std::vector<Samples> samples;
    for (int dim = 0; dim < rank_; ++dim) {
      const Subscripts inGrid =
          concat(concat({{at[0]}}, std::span(at).subspan(2, rank_)), {{rank_ - 1 - dim}});
      const Element given = widened(body.rounded(body.load(grid_, inGrid)));
      const Element half =
          convert(body.index(sizeOf(dim) - (alignsCorners_ ? 1 : 0)), wide()) * 0.5;
      const Element scaled = (given + 1) * half;
      Coordinate point = {alignsCorners_ ? scaled : scaled - 0.5, half};
      if (filter_ != Filter::Cubic) point = padded(point, dim);
      for (Sample& sample : samples.emplace_back(samplesAround(point.value, filter_))) {
        if (filter_ == Filter::Cubic) sample.place = padded({sample.place, half}, dim).value;
        sample.slope = sample.slope * point.slope;
      }
    }
    return samples;
  }

  /// The element of the input at `places`, and whether there is one.
  Destination sourceOf(const std::vector<Element>& places, const Subscripts& at) const {
    Body& body = *places.front().body;
    Subscripts source = {at[0], at[1]};
    Element exists = body.constant(Type::Bool, 1);
    for (int dim = 0; dim < rank_; ++dim) {
      const Element place = convert(places[dim], Type::I64);
      source.push_back(asSubscript(place));
      exists = exists & (places[dim] >= 0);
      exists = exists & (place < body.index(sizeOf(dim)));
    }
    return {source, exists};
  }

  Element valueOf(const std::vector<Samples>& samples, const Subscripts& at) const {
    return blend(samples, [&](const std::vector<Element>& places) {
      const auto [source, exists] = sourceOf(places, at);
      return widened(loadOr(exists, x_, source));
    });
  }

  /// One sample for each dimension, by the subscripts that follow those of the result.
  Samples pickedAt(Body& body, const Subscripts& at) const {
    Samples picked;
    for (const Samples& samples : samplesAt(body, at)) {
      const Index& number = at[shape_.size() + picked.size()];
      Sample& sample = picked.emplace_back(samples.front());
      for (std::int64_t i = 1; i < std::ssize(samples); ++i) {
        const Element isPicked = body.test(equal(number, i));
        sample.weight = select(isPicked, samples[i].weight, sample.weight);
        sample.place = select(isPicked, samples[i].place, sample.place);
      }
    }
    return picked;
  }

  /// The points may fall anywhere, so this one gradient scatters.
  Tensor gradientOfInput(const Tensor& grad) const {
    const auto destination = [&](Body& body, const Subscripts& at) {
      return sourceOf(mapped(pickedAt(body, at), &Sample::place), at);
    };
    const auto share = [&](Body& body, const Subscripts& at) {
      Element value = widened(body.load(grad, {at.begin(), at.end() - rank_}));
      for (const Sample& sample : pickedAt(body, at)) value = value * sample.weight;
      return value;
    };
    const Scatter scatter{.points = concat(shape_, Shape(rank_, sampleCount(filter_))),
                          .firstDim = 2,
                          .dimCount = 2 * rank_,
                          .differsByRow = true,
                          .destination = destination,
                          .value = share};
    const Tensor zeros = constantTensor(call_, x_.sizes, wide(), 0);
    return converted(call_, scattered(call_, zeros, scatter, Reducer::Sum), x_.type);
  }

  Tensor gradientOfGrid(const Tensor& grad) const {
    const auto term = [&](Body& body, const Subscripts& inGrid, const Subscripts& channel) {
      const Subscripts at = concat({{inGrid[0], channel[0]}}, std::span(inGrid).subspan(1, rank_));
      std::vector<Samples> samples = samplesAt(body, at);
      for (int dim = 0; dim < rank_; ++dim) {
        const Element moves = body.test(equal(inGrid.back(), rank_ - 1 - dim));
        for (Sample& sample : samples[dim]) {
          sample.weight = select(moves, sample.slope, sample.weight);
        }
      }
      const Element slope = valueOf(samples, at);
      return slope * widened(body.load(grad, at));
    };
    return converted(call_, call_.reduce(Reducer::Sum, grid_.sizes, {x_.sizes[1]}, term, "sum"),
                     x_.type);
  }

  const Call& call_;
  const Tensor& x_;
  const Tensor& grid_;
  int rank_;
  Filter filter_;
  Outside outside_;
  bool alignsCorners_;
  Shape shape_;
};

template <class Mode>
Mode modeOf(const Call& call, std::string_view parameter) {
  const std::int64_t number = call.integer(parameter);
  if (number < 0 || number > 2) call.reject(parameter, "0, 1 or 2");
  return static_cast<Mode>(number);
}

template <int rank, bool isBackward>
Value gridSampler(const Call& call) {
  const GridSampler sampler(call, rank, modeOf<Filter>(call, "interpolation_mode"),
                            modeOf<Outside>(call, "padding_mode"));
  return isBackward ? Value(sampler.backward()) : Value(sampler.forward());
}

template <class Mode>
Mode modeNamed(const Call& call, std::string_view parameter,
               std::initializer_list<std::string_view> names) {
  return static_cast<Mode>(std::ranges::find(names, call.choice(parameter, names)) - names.begin());
}

Value gridSample(const Call& call) {
  const auto filter = modeNamed<Filter>(call, "mode", {"bilinear", "nearest", "bicubic"});
  const auto outside = modeNamed<Outside>(call, "padding_mode", {"zeros", "border", "reflection"});
  return GridSampler(call, call.tensor().rank() == 5 ? 3 : 2, filter, outside).forward();
}

}  // namespace

std::vector<Operator> gridSamplers() {
  return {
      {R"(grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=none))",
       gridSample},
      {"grid_sampler_2d(input, grid, interpolation_mode, padding_mode, align_corners)",
       gridSampler<2, false>},
      {"grid_sampler_3d(input, grid, interpolation_mode, padding_mode, align_corners)",
       gridSampler<3, false>},
      {"grid_sampler_2d_backward(grad_output, input, grid, interpolation_mode, padding_mode, "
       "align_corners, output_mask=none)",
       gridSampler<2, true>},
      {"grid_sampler_3d_backward(grad_output, input, grid, interpolation_mode, padding_mode, "
       "align_corners, output_mask=none)",
       gridSampler<3, true>},
  };
}

}  // namespace gpucg::lower
