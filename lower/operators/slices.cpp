#include <algorithm>

#include "ir/index/simplify.h"
#include "lower/operators/slicing.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

constexpr std::int64_t kMostPieces = 4096;
/// No dimension is this long, and PyTorch spells "to the end" as the largest integer.
constexpr std::int64_t kBeyondAnySize = std::int64_t{1} << 60;

Index fromEitherEnd(const Site& site, const Index& size, const Index& place) {
  const std::optional<bool> isNegative = site.facts().decide(less(place, 0));
  if (isNegative) return *isNegative ? place + size : place;
  return place + size * min(max(-place, 0), 1);
}

Index sliceBound(const Site& site, const Index& size, const Value& bound, const Index& otherwise) {
  if (bound.isNone()) return otherwise;
  if (bound.size() == nullptr) {
    badInput(bound.location, "a slice takes integers, but this is {}", describe(bound));
  }
  const std::int64_t constant = bound.size()->asConstant().value_or(0);
  if (constant >= kBeyondAnySize) return size;
  if (constant <= -kBeyondAnySize) return 0;
  // `S - 1` is negative only where counting from the end would lead before the start too.
  const Index& place = *bound.size();
  Facts ifNegative = site.facts();
  ifNegative.assume(less(place, 0));
  return ifNegative.proves(lessEqual(place + size, 0)) ? place : fromEitherEnd(site, size, place);
}

Tensor stretchOf(const Call& call, int dim, const Stretch& stretch) {
  Shape shape = call.tensor().sizes;
  shape[dim] = stretch.length;
  return call.view(call.tensor(), shape, [&](Subscripts at) {
    at[dim] = stretch.start + at[dim] * stretch.step;
    return at;
  });
}

Tensor layerOf(const Call& call, int dim, const Index& place) {
  Shape shape = call.tensor().sizes;
  shape.erase(shape.begin() + dim);
  return call.view(call.tensor(), shape, [&](Subscripts at) {
    at.insert(at.begin() + dim, place);
    return at;
  });
}

Value slice(const Call& call) {
  const int dim = dimOf(call);
  return stretchOf(
      call, dim, sliceOf(call, call.tensor().sizes[dim], call["start"], call["end"], call["step"]));
}

Value selectLayer(const Call& call) {
  const int dim = dimOf(call);
  return layerOf(call, dim, placeIn(call, call.tensor().sizes[dim], call.size("index")));
}

Value narrow(const Call& call) {
  const int dim = dimOf(call);
  const Index& size = call.tensor().sizes[dim];
  const Index start = fromEitherEnd(call, size, call.size("start"));
  const Index length = call.size("length");
  const Failure outside =
      call.failure("{} elements from {} do not fit in a size of {}", toString(length),
                   toString(call.size("start")), toString(size));
  for (const Index& margin : {start, length, size - start - length}) {
    call.requireAny({lessEqual(0, margin)}, outside);
  }
  return stretchOf(call, dim, {.start = start, .length = length});
}

/// A count that depends on sizes must be that of the names which the statement binds.
std::int64_t pieceCount(const Call& call, const Index& count) {
  if (const auto constant = simplify(count, call.facts()).asConstant()) {
    if (*constant > kMostPieces) {
      unsupported(call.location(), "{} into more than {} pieces is unsupported", call.name(),
                  kMostPieces);
    }
    return *constant;
  }
  if (call.resultCount() == 1) {
    call.fail("the number of pieces, {}, depends on sizes; give each piece a name",
              toString(count));
  }
  call.require(equal(count, call.resultCount()), "the number of pieces, {}, must be {}",
               toString(count), call.resultCount());
  return call.resultCount();
}

Value piecesOf(const Call& call, int dim, const Shape& lengths) {
  Value::List pieces;
  Index start;
  for (const Index& length : lengths) {
    pieces.emplace_back(stretchOf(call, dim, {.start = start, .length = length}));
    start = start + length;
  }
  return pieces;
}

/// The last piece takes what is left.
Value equalPieces(const Call& call, int dim, const Index& length, std::int64_t count) {
  Shape lengths(count, length);
  const Index rest = call.tensor().sizes[dim] - length * (count - 1);
  if (!call.facts().provesEqual(rest, length)) lengths.back() = rest;
  return piecesOf(call, dim, lengths);
}

Value split(const Call& call) {
  const int dim = dimOf(call);
  const Index& size = call.tensor().sizes[dim];
  const std::string_view parameter = call.parameters()[1].text;
  const Shape lengths = call.shape(parameter);
  if (call[parameter].size() != nullptr) {
    const Index& length = lengths.front();
    if (size == 0) return piecesOf(call, dim, {0});
    call.require(less(0, length), "the length of a piece must be positive");
    return equalPieces(call, dim, length, pieceCount(call, max(ceilDiv(size, length), 1)));
  }
  Index total;
  for (const Index& length : lengths) total = total + length;
  call.requireEqual(total, size, "the sum of the sections and the size");
  return piecesOf(call, dim, lengths);
}

Value chunk(const Call& call) {
  const int dim = dimOf(call);
  const Index& size = call.tensor().sizes[dim];
  const std::int64_t chunks = call.integer("chunks");
  if (chunks <= 0) call.reject("chunks", "positive");
  const Index length = simplify(ceilDiv(size, chunks), call.facts());
  if (size.asConstant() > 0) {
    return equalPieces(call, dim, length, pieceCount(call, ceilDiv(size, length)));
  }
  // PyTorch gives fewer pieces if the last would be empty, unless all are.
  const Index rest = simplify(size - length * (chunks - 1), call.facts());
  if (!call.facts().provesEqual(rest, length)) {
    call.requireAny({equal(size, 0), less(0, rest)},
                    call.failure("a size of {} must give {} pieces", toString(size), chunks));
  }
  return equalPieces(call, dim, length, pieceCount(call, chunks));
}

Value unbind(const Call& call) {
  const int dim = dimOf(call);
  Value::List layers(pieceCount(call, call.tensor().sizes[dim]));
  for (std::int64_t i = 0; i < std::ssize(layers); ++i) layers[i] = layerOf(call, dim, i);
  return layers;
}

}  // namespace

int dimOf(const Call& call) {
  if (call.tensor().rank() == 0) call.reject("input", "a tensor with dimensions");
  return call.dim("dim", call.tensor().rank());
}

Stretch sliceOf(const Site& site, const Index& size, const Value& start, const Value& stop,
                const Value& step) {
  if (!step.isNone() && step.size() == nullptr) {
    badInput(step.location, "a slice takes integers, but this is {}", describe(step));
  }
  const Index stride = step.isNone() ? 1 : *step.size();
  site.require(less(0, stride), "the step must be positive, but is {}", toString(stride));
  // A start past the end, or a stop before the beginning, leaves nothing either way.
  const Index first = simplify(max(sliceBound(site, size, start, 0), 0), site.facts());
  const Index last = simplify(min(sliceBound(site, size, stop, size), size), site.facts());
  return {.start = first, .length = ceilDiv(max(last - first, 0), stride), .step = stride};
}

Index placeIn(const Site& site, const Index& size, const Index& place) {
  const Failure outside =
      site.failure("{} is out of bounds for a size of {}", toString(place), toString(size));
  site.requireAny({lessEqual(-size, place)}, outside);
  site.requireAny({less(place, size)}, outside);
  return fromEitherEnd(site, size, place);
}

std::vector<Operator> slices() {
  return {
      {"slice(input, dim=0, start=none, end=none, step=1)", slice},
      {"select(input, dim, index)", selectLayer},
      {"narrow(input, dim, start, length)", narrow},
      {"split(input, split_size_or_sections, dim=0)", split},
      {"split_with_sizes(input, split_sizes, dim=0)", split},
      {"chunk(input, chunks, dim=0)", chunk},
      {"unbind(input, dim=0)", unbind},
  };
}

}  // namespace gpucg::lower
