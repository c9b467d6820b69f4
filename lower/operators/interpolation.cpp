#include "lower/operators/interpolation.h"

#include "lower/arithmetic.h"

namespace gpucg::lower {
namespace {

constexpr double kSlope = -0.75;

Element innerSlope(Element distance) {
  return (3 * (kSlope + 2) * distance - 2 * (kSlope + 3)) * distance;
}

Element outerSlope(Element distance) {
  return (3 * kSlope * distance - 10 * kSlope) * distance + 8 * kSlope;
}

}  // namespace

Element cubicInner(Element distance, double slope) {
  return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
}

Element cubicOuter(Element distance, double slope) {
  return ((slope * distance - 5 * slope) * distance + 8 * slope) * distance - 4 * slope;
}

Samples samplesAround(Element point, Filter filter) {
  const auto number = [&](double value) { return point.body->constant(point.type(), value); };
  if (filter == Filter::Nearest) return {{apply(Scalar::Round, point), number(1), number(0)}};
  const Element below = apply(Scalar::Floor, point);
  const Element past = point - below;
  const Element rest = 1 - past;
  if (filter == Filter::Linear) return {{below, rest, number(-1)}, {below + 1, past, number(1)}};
  return {{below - 1, cubicOuter(past + 1, kSlope), outerSlope(past + 1)},
          {below, cubicInner(past, kSlope), innerSlope(past)},
          {below + 1, cubicInner(rest, kSlope), -innerSlope(rest)},
          {below + 2, cubicOuter(rest + 1, kSlope), -outerSlope(rest + 1)}};
}

Element blend(const std::vector<Samples>& samples,
              const std::function<Element(const std::vector<Element>& places)>& valueAt) {
  std::vector<Element> places(samples.size());
  const std::function<Element(std::size_t)> from = [&](std::size_t dim) {
    if (dim == samples.size()) return valueAt(places);
    Element sum;
    for (const Sample& sample : samples[dim]) {
      places[dim] = sample.place;
      const Element term = from(dim + 1) * sample.weight;
      sum = sum.body == nullptr ? term : sum + term;
    }
    return sum;
  };
  return from(0);
}

}  // namespace gpucg::lower
