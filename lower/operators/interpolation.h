#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lower/value.h"

/// Reads a tensor between its elements.
namespace gpucg::lower {

/// In the order of PyTorch's `interpolation_mode`.
enum class Filter : std::uint8_t { Linear, Nearest, Cubic };

constexpr int sampleCount(Filter filter) {
  if (filter == Filter::Nearest) return 1;
  return filter == Filter::Linear ? 2 : 4;
}

struct Sample {
  Element place;  ///< A whole number, as a float.
  Element weight;
  Element slope;  ///< The derivative of the weight, as the point between the samples moves.
};

using Samples = std::vector<Sample>;

/// The samples that make the value at a point of one dimension.
Samples samplesAround(Element point, Filter filter);

/// The weighted sum over all choices of one sample for each dimension.
Element blend(const std::vector<Samples>& samples,
              const std::function<Element(const std::vector<Element>& places)>& valueAt);

/// Keys' cubic for distances up to 1, and from 1 to 2. `slope` is its derivative at 1.
Element cubicInner(Element distance, double slope);
Element cubicOuter(Element distance, double slope);

}  // namespace gpucg::lower
