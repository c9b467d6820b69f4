#include "lower/operators/scattering.h"

#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/operators/shapes.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

Shape collidingSizes(const Scatter& scatter) {
  const auto first = scatter.points.begin() + scatter.firstDim;
  return {first, first + scatter.dimCount};
}

bool mayCollide(const Site& site, const Scatter& scatter) {
  return !site.facts().proves(lessEqual(product(collidingSizes(scatter)), 1));
}

Tensor unordered(const Site& site, const Tensor& base, const Scatter& scatter,
                 std::optional<Reducer> combines) {
  if (combines && byteSize(base.type) < 4) {
    const Tensor wide = converted(site, base, isFloat(base.type) ? Type::F32 : Type::I32);
    return converted(site, unordered(site, wide, scatter, combines), base.type);
  }
  const auto write = [&](Body& body, const Subscripts& point) {
    const Destination to = scatter.destination(body, point);
    const Element value = body.under(to.isValid, [&] { return scatter.value(body, point); });
    return Write{.at = to.at, .value = value, .guard = to.isValid};
  };
  return site.update(base, scatter.points, write,
                     {.combines = combines, .mayCollide = mayCollide(site, scatter)});
}

/// A scatter whose colliding dimensions are merged into one, and stably sorted by destination. The
/// writes to one element then form a run, and only its last needs to be made.
class SortedScatter {
 public:
  SortedScatter(const Site& site, const Tensor& base, const Scatter& scatter)
      : site_(site),
        base_(base),
        scatter_(scatter),
        dim_(scatter.firstDim),
        shape_(scatter.points) {
    shape_.erase(shape_.begin() + dim_, shape_.begin() + dim_ + scatter.dimCount);
    shape_ = insertedAt(shape_, dim_, product(collidingSizes(scatter)));
    const Shape keyShape = keyAt(shape_);
    const auto key = [&](Body& body, const Subscripts& at) {
      const Subscripts merged =
          scatter.differsByRow ? at : replacedAt(Subscripts(shape_.size()), dim_, at[0]);
      const Destination to = scatter.destination(body, pointAt(merged));
      return select(to.isValid, body.index(flatten(to.at, base.sizes)), -1);
    };
    const Tensor keys = site.define(keyShape, key, "keys");
    const int keyDim = scatter.differsByRow ? dim_ : 0;
    order_ = site.sortOrder(keyShape, keyDim, false, elementsOf(keys));
    keys_ = reordered(site, keys, order_, keyDim);
  }

  Tensor lastWins() const {
    return writeLasts({}, [&](Body& body, const Subscripts& at, const Subscripts&) {
      return scatter_.value(body, sortedPoint(body, at));
    });
  }

  Tensor summed() const {
    const auto term = [&](Body& body, const Subscripts& at) {
      const Element isValid = key(body, at) >= 0;
      const auto value = [&] { return widened(scatter_.value(body, sortedPoint(body, at))); };
      return select(isValid, body.under(isValid, value), 0);
    };
    const Tensor sums = site_.scan(Reducer::Sum, shape_, dim_, term, "sums",
                                   [&](Body& body, const Subscripts& at) { return key(body, at); });
    const bool isNarrow = byteSize(base_.type) < 4;
    return writeLasts(isNarrow ? std::nullopt : std::optional(Reducer::Sum),
                      [&](Body& body, const Subscripts& at, const Subscripts& to) {
                        const Element sum = body.load(sums, at);
                        return isNarrow ? convert(body.load(base_, to), sum.type()) + sum : sum;
                      });
  }

 private:
  using Final = std::function<Element(Body&, const Subscripts& at, const Subscripts& to)>;

  Subscripts keyAt(const Subscripts& at) const {
    return scatter_.differsByRow ? at : Subscripts{at[dim_]};
  }

  Element key(Body& body, const Subscripts& at) const { return body.load(keys_, keyAt(at)); }

  Subscripts pointAt(const Subscripts& merged) const {
    Subscripts point(merged.begin(), merged.begin() + dim_);
    extend(point, unflattened(merged[dim_], collidingSizes(scatter_)));
    extend(point, std::span(merged).subspan(dim_ + 1));
    return point;
  }

  Subscripts sortedPoint(Body& body, const Subscripts& at) const {
    return pointAt(replacedAt(at, dim_, asSubscript(body.load(order_, keyAt(at)))));
  }

  Tensor writeLasts(std::optional<Reducer> combines, const Final& valueOf) const {
    const auto write = [&](Body& body, const Subscripts& at) {
      const Index next = min(at[dim_] + 1, shape_[dim_] - 1);
      const Element isLast = body.test(equal(at[dim_], shape_[dim_] - 1)) |
                             ne(key(body, at), key(body, replacedAt(at, dim_, next)));
      const Destination to = scatter_.destination(body, sortedPoint(body, at));
      const Element writes = isLast & to.isValid;
      return Write{.at = to.at,
                   .value = body.under(writes, [&] { return valueOf(body, at, to.at); }),
                   .guard = writes};
    };
    return site_.update(base_, shape_, write, {.combines = combines, .mayCollide = false});
  }

  const Site& site_;
  const Tensor& base_;
  const Scatter& scatter_;
  int dim_;
  Shape shape_;
  Tensor order_;
  Tensor keys_;  ///< Sorted. A point that writes nothing has -1.
};

}  // namespace

Tensor scattered(const Site& site, const Tensor& base, const Scatter& scatter,
                 std::optional<Reducer> combines) {
  if (site.module().options().deterministic && mayCollide(site, scatter)) {
    if (!combines) return SortedScatter(site, base, scatter).lastWins();
    if (isFloat(base.type) && combines == Reducer::Sum) return accumulated(site, base, scatter);
    if (isFloat(base.type) && combines == Reducer::Prod) {
      unsupported(site.location(), "{}: a deterministic product is unsupported", site.name());
    }
  }
  return unordered(site, base, scatter, combines);
}

Tensor accumulated(const Site& site, const Tensor& base, const Scatter& scatter) {
  if (isFloat(base.type) && mayCollide(site, scatter)) {
    return SortedScatter(site, base, scatter).summed();
  }
  return unordered(site, base, scatter, Reducer::Sum);
}

}  // namespace gpucg::lower
