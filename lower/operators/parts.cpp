#include <algorithm>

#include "lower/arithmetic.h"
#include "lower/operators/patches.h"
#include "lower/operators/scattering.h"
#include "lower/operators/shapes.h"
#include "lower/operators/slicing.h"
#include "lower/operators/tables.h"

// Views of a part of a tensor, and the operators that put such a part back.
namespace gpucg::lower {
namespace {

/// Where an element of the base lies in a window, if all the conditions hold.
struct Inside {
  Subscripts at;
  std::vector<Condition> conditions;
};

struct Window {
  Shape shape;
  Embedding toBase;
  std::function<Inside(const Subscripts&)> fromBase;
};

Tensor partOf(const Call& call, const Shape& shape) {
  const Tensor& source = call.tensor("src");
  call.requireShape(source, shape, "the source");
  if (source.type == call.tensor().type) return source;
  return call.define(source.sizes, [&](Body& body, const Subscripts& at) {
    return body.cast(body.load(source, at), call.tensor().type);
  });
}

/// A choice for each element fuses with its neighbours; an update costs only the window.
Tensor putBack(const Call& call, const Window& window) {
  const Tensor& base = call.tensor();
  const Tensor part = partOf(call, window.shape);
  if (showsUpdatedInPlace(call, base)) {
    if (const auto result = patched(call, base, part, window.toBase)) return *result;
    const auto write = [&](Body& body, const Subscripts& at) {
      return Write{.at = window.toBase(at), .value = body.load(part, at)};
    };
    return call.update(base, window.shape, write, {.mayCollide = false});
  }
  return call.define(base.sizes, [&](Body& body, const Subscripts& at) {
    const Inside inside = window.fromBase(at);
    Element isInside = body.guard();
    for (const Condition& condition : inside.conditions) isInside = isInside & body.test(condition);
    const Element inner = body.under(isInside, [&] { return body.load(part, inside.at); });
    return select(isInside, inner, body.under(~isInside, [&] { return body.load(base, at); }));
  });
}

Value sliceScatter(const Call& call) {
  const Shape& sizes = call.tensor().sizes;
  const int dim = dimOf(call);
  const Stretch part = sliceOf(call, sizes[dim], call["start"], call["end"], call["step"]);
  if (call.facts().provesEqual(part.length, sizes[dim])) return partOf(call, sizes);
  const auto toBase = [&](const Subscripts& at) {
    return replacedAt(at, dim, part.start + at[dim] * part.step);
  };
  const auto fromBase = [&](const Subscripts& at) {
    const Index distance = at[dim] - part.start;
    return Inside{replacedAt(at, dim, floorDiv(distance, part.step)),
                  {lessEqual(0, distance), less(distance, part.length * part.step),
                   equal(mod(distance, part.step), 0)}};
  };
  return putBack(call, {replacedAt(sizes, dim, part.length), toBase, fromBase});
}

Value selectScatter(const Call& call) {
  const Shape& sizes = call.tensor().sizes;
  const int dim = dimOf(call);
  const Index place = placeIn(call, sizes[dim], call.size("index"));
  const auto toBase = [&](const Subscripts& at) { return insertedAt(at, dim, place); };
  const auto fromBase = [&](const Subscripts& at) {
    return Inside{erasedAt(at, dim), {equal(at[dim], place)}};
  };
  return putBack(call, {erasedAt(sizes, dim), toBase, fromBase});
}

Window diagonalOf(const Call& call) {
  const Tensor& x = call.tensor();
  const int row = call.dim("dim1", x.rank());
  const int column = call.dim("dim2", x.rank());
  if (row == column) call.fail("'dim1' and 'dim2' must differ");
  const Index offset = call.size("offset");
  const Index top = max(-offset, 0);
  const Index left = max(offset, 0);
  const int first = std::min(row, column);
  const int second = std::max(row, column);
  const auto withDiagonal = [=](const Subscripts& at, const Index& place) {
    return insertedAt(erasedAt(erasedAt(at, second), first), x.rank() - 2, place);
  };
  const auto toBase = [=](const Subscripts& at) {
    Subscripts result = insertedAt(insertedAt(erasedAt(at, x.rank() - 2), first, 0), second, 0);
    result[row] = top + at.back();
    result[column] = left + at.back();
    return result;
  };
  const auto fromBase = [=](const Subscripts& at) {
    return Inside{withDiagonal(at, at[row] - top), {equal(at[column] - at[row], offset)}};
  };
  return {withDiagonal(x.sizes, max(min(x.sizes[row] - top, x.sizes[column] - left), 0)), toBase,
          fromBase};
}

Value diagonal(const Call& call) {
  const Window window = diagonalOf(call);
  return call.view(call.tensor(), window.shape, window.toBase);
}

/// Where `as_strided` looks, in the memory of an input that has `source_strides`.
class StridedWindow {
 public:
  explicit StridedWindow(const Call& call)
      : call_(call),
        sizes_(call.tensor().sizes),
        shape_(call.shape("size")),
        steps_(call.shape("stride")),
        start_(call.has("storage_offset") ? call.size("storage_offset") : 0),
        strides_(call.has("source_strides") ? call.shape("source_strides")
                                            : contiguousStrides(sizes_)) {
    if (steps_.size() != shape_.size()) call.reject("stride", "as long as 'size'");
    if (strides_.size() != sizes_.size()) call.reject("source_strides", "one for each dimension");
    for (const int dim : allDims(call.tensor().rank())) {
      if (sizes_[dim] == 1 || strides_[dim] == 0) continue;
      const auto isInner = [&](int other) { return isOutside(dim, other); };
      order_.insert(std::ranges::find_if(order_, isInner), dim);
    }
    for (std::size_t i = 1; i < order_.size(); ++i) {
      const int inner = order_[i];
      call.require(lessEqual(strides_[inner] * sizes_[inner], strides_[order_[i - 1]]),
                   "the strides {} must keep the elements apart", toString(strides_));
    }
  }

  const Shape& shape() const { return shape_; }

  /// The subscripts of the input, which are checked.
  Destination locate(Body& body, const Subscripts& at) const {
    Index rest = start_;
    for (std::size_t i = 0; i < at.size(); ++i) rest = rest + at[i] * steps_[i];
    Element isElement = body.test(lessEqual(0, rest));
    Subscripts source(sizes_.size());
    for (const int dim : order_) {
      source[dim] = floorDiv(rest, strides_[dim]);
      rest = mod(rest, strides_[dim]);
    }
    isElement = isElement & body.test(equal(rest, 0));
    for (std::size_t i = 0; i < source.size(); ++i) {
      isElement = isElement & body.test(less(source[i], sizes_[i]));
    }
    return {.at = source,
            .isValid = body.check(isElement, call_.failure("it reaches outside the input"))};
  }

 private:
  bool isOutside(int dim, int other) const {
    if (strides_[dim] == strides_[other]) return false;
    return call_.facts().proves(lessEqual(strides_[other], strides_[dim])) ||
           exactQuotient(strides_[dim], strides_[other]);
  }

  const Call& call_;
  Shape sizes_;
  Shape shape_;
  Shape steps_;
  Index start_;
  Shape strides_;
  std::vector<int> order_;  ///< The dimensions that take up memory, outermost first.
};

Value asStrided(const Call& call) {
  const StridedWindow window(call);
  return call.define(window.shape(), [&](Body& body, const Subscripts& at) {
    const Destination from = window.locate(body, at);
    return body.under(from.isValid, [&] { return body.load(call.tensor(), from.at); });
  });
}

Value asStridedScatter(const Call& call) {
  const StridedWindow window(call);
  const Tensor part = partOf(call, window.shape());
  const auto destination = [&](Body& body, const Subscripts& at) {
    return window.locate(body, at);
  };
  return scattered(call, call.tensor(),
                   {.points = window.shape(),
                    .dimCount = part.rank(),
                    .destination = destination,
                    .value = elementsOf(part)},
                   {});
}

}  // namespace

std::vector<Operator> parts() {
  return {
      {"slice_scatter(input, src, dim=0, start=none, end=none, step=1)", sliceScatter},
      {"select_scatter(input, src, dim, index)", selectScatter},
      {"diagonal(input, offset=0, dim1=0, dim2=1)", diagonal},
      {"diagonal_scatter(input, src, offset=0, dim1=0, dim2=1)",
       [](const Call& call) { return putBack(call, diagonalOf(call)); }},
      {"as_strided(input, size, stride, storage_offset=none, source_strides=none)", asStrided},
      {"as_strided_scatter(input, src, size, stride, storage_offset=none, source_strides=none)",
       asStridedScatter},
  };
}

}  // namespace gpucg::lower
