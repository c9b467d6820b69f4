#include "lower/operators/searching.h"

#include <array>

#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/bounds.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

/// The last of running totals, or 0 if there are none.
Element lastOf(Body& body, const Tensor& totals) {
  const Element hasAny = body.test(less(0, totals.sizes[0]));
  return select(hasAny,
                body.under(hasAny, [&] { return body.load(totals, {totals.sizes[0] - 1}); }), 0);
}

/// The row-major positions of the first picks, and -1 past the last.
Tensor positionsOf(const Site& site, const Picks& picks, const Shape& shape, const Index& count) {
  return picks.packedInto(
      constantTensor(site, {count}, Type::I64, -1),
      [&](Body& body, const Subscripts& at) { return body.index(flatten(at, shape)); });
}

Value nonzero(const Call& call) {
  const Tensor& x = call.tensor();
  const Picks picks(call, x);
  const bool isStatic = call.name() == "nonzero_static";
  const Index count = isStatic ? call.size("size") : picks.fetchTotal();
  call.require(lessEqual(0, count), "the size must not be negative");
  const Tensor positions = positionsOf(call, picks, x.sizes, count);
  return call.define({count, x.rank()}, [&](Body& body, const Subscripts& at) {
    const Element position = body.load(positions, {at[0]});
    Element result = position;
    for (int dim = 0; const Index& subscript : unflattened(asSubscript(position), x.sizes)) {
      result = select(body.test(equal(at[1], dim++)), body.index(subscript), result);
    }
    return isStatic ? select(position < 0, call.scalar(body, "fill_value", Type::I64), result)
                    : result;
  });
}

/// The mask, broadcast together with the tensor that it picks from.
Tensor maskFor(const Call& call, const Tensor& x) {
  const Tensor& mask = call.tensor("mask");
  if (mask.type != Type::Bool) call.reject("mask", "bool");
  return call.view(mask, call.broadcast(x.sizes, mask.sizes), [&](const Subscripts& at) {
    return broadcastSubscripts(mask.sizes, at, call.facts());
  });
}

Tensor selected(const Call& call, const Tensor& x, const Picks& picks, const Index& count) {
  return picks.packedInto(constantTensor(call, {count}, x.type, 0),
                          [&](Body& body, const Subscripts& at) { return body.broadcast(x, at); });
}

Value maskedSelect(const Call& call) {
  const Picks picks(call, maskFor(call, call.tensor()));
  return selected(call, call.tensor(), picks, picks.fetchTotal());
}

Value maskedScatter(const Call& call) {
  const Tensor& x = call.tensor();
  if (call.tensor("source").type != x.type) call.reject("source", "of the input's type");
  const Tensor source = flattened(call, call.tensor("source"));
  const Tensor mask = maskFor(call, x);
  const Picks picks(call, mask);
  return call.define(mask.sizes, [&](Body& body, const Subscripts& at) {
    const Element next = body.under(picks.isPicked(body, at), [&] {
      const Index rank = picks.rankOf(body, at);
      const Element isThere = body.check(body.test(less(rank, source.sizes[0])),
                                         call.failure("the source has too few elements"));
      return body.under(isThere, [&] { return body.load(source, {rank}); });
    });
    return select(picks.isPicked(body, at), next, body.broadcast(x, at));
  });
}

Value maskedScatterBackward(const Call& call) {
  const Tensor& gradient = call.tensor("grad_output");
  const Shape shape = call.shape("sizes");
  const Picks picks(call, maskFor(call, gradient));
  return reshaped(call, selected(call, gradient, picks, product(shape)), shape);
}

Tensor searched(const Call& call, const Tensor& sequence, bool isRight) {
  if (sequence.rank() == 0) call.fail("the sorted sequence must have a dimension");
  const int last = sequence.rank() - 1;
  const Index& size = sequence.sizes[last];
  const auto* tensor = call["input"].as<Tensor>();
  const Shape shape = tensor != nullptr ? tensor->sizes : Shape();
  if (last > 0) {
    call.requireShape(
        sequence,
        shape.empty() ? shape : replacedAt(shape, static_cast<int>(shape.size()) - 1, size),
        "the sorted sequence");
  }
  const std::optional<Tensor> sorter = call.optionalTensor("sorter");
  if (sorter) call.requireShape(indexTensor(call, "sorter"), sequence.sizes, "the sorter");
  const Typing given = tensor != nullptr ? Typing{tensor->type, tensor->priority()}
                                         : Typing{call.scalarType("input"), Priority::Number};
  const Type type = resultType(std::array{given, Typing{sequence.type, Priority::Tensor}});
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    const Element value = body.rounded(argumentAt(call, body, "input", at, type));
    const auto entryAt = [&](const Index& place) {
      const Subscripts here = last > 0 ? replacedAt(at, last, place) : Subscripts{place};
      if (!sorter) return body.load(sequence, here);
      const Place to = checkedPlace(body.load(*sorter, here), size, false, outOfBounds(call, size));
      return body.under(to.isValid,
                        [&] { return body.load(sequence, replacedAt(here, last, to.subscript)); });
    };
    const Element count = countBefore(call, body, size, [&](const Index& place) {
      const Element entry = body.cast(body.rounded(entryAt(place)), type);
      return ~(isRight ? entry > value : entry >= value);
    });
    return convert(count, call.flag("out_int32") ? Type::I32 : Type::I64);
  });
}

Value searchSorted(const Call& call) {
  const bool isRight =
      call.has("side") ? call.choice("side", {"left", "right"}) == "right" : call.flag("right");
  if (call.flag("right") && !isRight) call.fail("'side' and 'right' disagree");
  return searched(call, call.tensor("sorted_sequence"), isRight);
}

Value bucketize(const Call& call) {
  if (call.tensor("boundaries").rank() != 1) call.reject("boundaries", "a vector");
  return searched(call, call.tensor("boundaries"), call.flag("right"));
}

/// Each of `count` places, as many times as `repeats` says.
Tensor repeatedPlaces(const Call& call, const Tensor& repeats, const Index& count) {
  call.requireBroadcastsTo(repeats.sizes, {count});
  const auto times = [&](Body& body, const Subscripts& at) {
    const Element value = convert(body.broadcast(repeats, at), Type::I64);
    return select(body.check(value >= 0, call.failure("a count is negative")), value, 0);
  };
  const Tensor ends = call.scan(Reducer::Sum, {count}, 0, times, "ends");
  const auto total = [&](Body& body, const Subscripts&) { return lastOf(body, ends); };
  const Index length =
      call.has("output_size") ? call.size("output_size") : call.fetchCount(call.define({}, total));
  call.require(lessEqual(0, length), "the size must not be negative");
  call.requireAny({less(0, count), equal(length, 0)}, call.failure("there is nothing to repeat"));
  return call.define({length}, [&](Body& body, const Subscripts& at) {
    const Element place = countBefore(call, body, count, [&](const Index& i) {
      return body.load(ends, {i}) <= body.index(at[0]);
    });
    const Element fits = body.check(eq(total(body, at), body.index(length)),
                                    call.failure("the counts do not add up to 'output_size'"));
    return convert(select(fits, place, 0), repeats.type);
  });
}

/// With counts alone, it repeats their places.
Value repeatInterleave(const Call& call) {
  if (!call.has("input") || !call.has("repeats")) {
    const Tensor& repeats = indexTensor(call, call.has("input") ? "input" : "repeats");
    return repeatedPlaces(call, repeats, product(repeats.sizes));
  }
  const Tensor x = call.has("dim") ? withDims(call, call.tensor()) : flattened(call, call.tensor());
  const int dim = call.has("dim") ? call.dim("dim", x.rank()) : 0;
  if (const Index* times = call["repeats"].size()) {
    call.require(lessEqual(0, *times), "the count must not be negative");
    const Index length = x.sizes[dim] * *times;
    if (call.has("output_size")) call.requireEqual(length, call.size("output_size"), "the sizes");
    return call.view(x, replacedAt(x.sizes, dim, length), [&](const Subscripts& at) {
      return replacedAt(at, dim, *times == 0 ? 0 : floorDiv(at[dim], *times));
    });
  }
  const Tensor places = repeatedPlaces(call, indexTensor(call, "repeats"), x.sizes[dim]);
  return call.define(
      replacedAt(x.sizes, dim, places.sizes[0]), [&](Body& body, const Subscripts& at) {
        return body.load(x, replacedAt(at, dim, asSubscript(body.load(places, {at[dim]}))));
      });
}

/// How many elements of the first `rows` rows lie on or below a diagonal.
Index lowerCount(const Index& rows, const Index& columns, const Index& diagonal) {
  const auto triangle = [](const Index& side) { return max(side, 0) * (max(side, 0) + 1); };
  return floorDiv(triangle(rows + diagonal) - triangle(diagonal) -
                      triangle(rows + diagonal - columns) + triangle(diagonal - columns),
                  2);
}

template <bool isUpper>
Value triangleIndices(const Call& call) {
  const Index rows = call.size("row");
  const Index columns = call.size("col");
  call.require(lessEqual(0, min(rows, columns)), "a size must not be negative");
  const Index diagonal = call.size("offset") - (isUpper ? 1 : 0);
  const Index lower = lowerCount(rows, columns, diagonal);
  const Tensor base = constantTensor(call, {2, max(isUpper ? rows * columns - lower : lower, 0)},
                                     call.type("dtype", Type::I64), 0);
  const auto write = [&](Body& body, const Subscripts& at) {
    const Index before = isUpper ? at[1] * columns - lowerCount(at[1] + 1, columns, diagonal)
                                 : lowerCount(at[1], columns, diagonal);
    const Element isLower = body.test(lessEqual(at[2] - at[1], diagonal));
    return Write{.at = {at[0], before + at[2]},
                 .value = body.index(at[1] + at[0] * (at[2] - at[1])),
                 .guard = isUpper ? ~isLower : isLower};
  };
  return call.update(base, {2, rows, columns}, write, {.mayCollide = false});
}

}  // namespace

Element countBefore(const Site& site, Body& body, const Index& size,
                    const std::function<Element(const Index&)>& isBefore) {
  constexpr std::int64_t kLongest = (std::int64_t{1} << 36) - 1;
  const std::int64_t bound = size.asConstant().value_or(kLongest);
  site.require(lessEqual(size, bound), "{} places are too many to search", toString(size));
  Element low = body.index(0);
  Element high = body.index(size);
  for (std::int64_t open = bound; open > 0; open /= 2) {
    const Element middle = apply(Scalar::Shr, low + high, 1);
    const Element isOpen = low < high;
    const Element rises =
        isOpen & body.under(isOpen, [&] { return isBefore(asSubscript(middle)); });
    low = select(rises, middle + 1, low);
    high = select(rises, high, middle);
  }
  return low;
}

Picks::Picks(const Site& site, const Tensor& mask) : site_(site), mask_(mask) {
  const auto one = [&](Body& body, const Subscripts& at) {
    return convert(isPicked(body, unflattened(at[0], mask.sizes)), Type::I64);
  };
  counts_ = site.scan(Reducer::Sum, {product(mask.sizes)}, 0, one, "counts");
}

Element Picks::isPicked(Body& body, const Subscripts& at) const {
  return body.cast(body.load(mask_, at), Type::Bool);
}

Index Picks::rankOf(Body& body, const Subscripts& at) const {
  return asSubscript(body.load(counts_, {flatten(at, mask_.sizes)})) - 1;
}

Element Picks::total(Body& body) const { return lastOf(body, counts_); }

Index Picks::fetchTotal() const {
  return site_.fetchCount(
      site_.define({}, [&](Body& body, const Subscripts&) { return total(body); }, "count"));
}

Tensor Picks::packedInto(const Tensor& base, const Site::Pointwise& value) const {
  const auto write = [&](Body& body, const Subscripts& at) {
    const Index rank = rankOf(body, at);
    return Write{.at = {rank},
                 .value = value(body, at),
                 .guard = isPicked(body, at) & body.test(less(rank, base.sizes[0]))};
  };
  return site_.update(base, mask_.sizes, write, {.mayCollide = false});
}

std::vector<Tensor> Picks::subscripts() const {
  const Tensor positions = positionsOf(site_, *this, mask_.sizes, fetchTotal());
  return mapped(allDims(mask_.rank()), [&](int dim) {
    return site_.define(positions.sizes, [&](Body& body, const Subscripts& at) {
      return body.index(unflattened(asSubscript(body.load(positions, at)), mask_.sizes)[dim]);
    });
  });
}

std::vector<Operator> searches() {
  return {
      {"nonzero(input)", nonzero},
      {"nonzero_static(input, size, fill_value=-1)", nonzero},
      {"masked_select(input, mask)", maskedSelect},
      {"masked_scatter(input, mask, source)", maskedScatter},
      {"masked_scatter_backward(grad_output, mask, sizes)", maskedScatterBackward},
      {"searchsorted(sorted_sequence, input, out_int32=false, right=false, side=none, sorter=none)",
       searchSorted},
      {"bucketize(input, boundaries, out_int32=false, right=false)", bucketize},
      {"repeat_interleave(input=none, repeats=none, dim=none, output_size=none)", repeatInterleave},
      {"tril_indices(row, col, offset=0, dtype=none)", triangleIndices<false>},
      {"triu_indices(row, col, offset=0, dtype=none)", triangleIndices<true>},
  };
}

}  // namespace gpucg::lower
