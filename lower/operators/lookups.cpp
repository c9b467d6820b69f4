#include <algorithm>

#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/bounds.h"
#include "lower/operators/scattering.h"
#include "lower/operators/searching.h"
#include "lower/operators/shapes.h"
#include "lower/operators/slicing.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

/// `x` at `at`, but at `index` along `dim`. A scalar counts as one element.
Element lookUp(const Call& call, const Tensor& x, Subscripts at, int dim, Element index) {
  const Index size = x.rank() == 0 ? 1 : x.sizes[dim];
  const Place place = checkedPlace(index, size, false, outOfBounds(call, size));
  at.resize(x.sizes.size());
  if (x.rank() > 0) at[dim] = place.subscript;
  return index.body->under(place.isValid, [&] { return index.body->load(x, at); });
}

Value embedding(const Call& call) {
  const Tensor& ids = indexTensor(call, "input");
  const Tensor& table = call.tensor("weight");
  if (table.rank() != 2) call.reject("weight", "a matrix");
  if (call.has("padding_idx")) call.size("padding_idx");  // It affects only gradients.
  Shape shape = ids.sizes;
  shape.push_back(table.sizes[1]);
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    return lookUp(call, table, {0, at.back()}, 0, body.load(ids, {at.begin(), at.end() - 1}));
  });
}

Value indexSelect(const Call& call) {
  const Tensor& x = call.tensor();
  const int dim = call.dim("dim", x.rank());
  const Tensor& index = indexTensor(call, "index");
  if (index.rank() > 1) call.reject("index", "a vector");
  const Index count = product(index.sizes);
  Shape shape = x.sizes;
  if (x.rank() == 0) {
    call.require(equal(count, 1), "a scalar takes one index");
  } else {
    shape[dim] = count;
  }
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    return lookUp(call, x, at, dim,
                  body.load(index, Subscripts(index.rank(), at.empty() ? 0 : at[dim])));
  });
}

Value gather(const Call& call) {
  const Tensor& x = call.tensor();
  const int dim = call.dim("dim", x.rank());
  const Tensor& index = indexTensor(call, "index");
  if (product(index.sizes) == 0) return constantTensor(call, index.sizes, x.type, 0);
  if (std::max(index.rank(), 1) != std::max(x.rank(), 1)) {
    call.reject("index", fmt::format("a tensor of {} dimensions", x.rank()));
  }
  for (int i = 0; i < x.rank(); ++i) {
    if (i == dim) continue;
    call.require(lessEqual(index.sizes[i], x.sizes[i]),
                 "the index {} must be no larger than the input {} in dimension {}",
                 toString(index.sizes), toString(x.sizes), i);
  }
  return call.define(index.sizes, [&](Body& body, const Subscripts& at) {
    return lookUp(call, x, at, dim, body.load(index, at));
  });
}

const Tensor* maskIn(const Selector& selector) {
  if (selector.kind != Selector::Kind::Value) return nullptr;
  const auto* tensor = selector.parts.front().as<Tensor>();
  return tensor != nullptr && tensor->type <= Type::U8 ? tensor : nullptr;
}

int dimsTakenBy(const Selector& selector) {
  if (const Tensor* mask = maskIn(selector)) return mask->rank();
  if (selector.kind != Selector::Kind::Value) return selector.kind == Selector::Kind::Slice ? 1 : 0;
  return selector.parts.front().isNone() ? 0 : 1;
}

Selector wholeDimension() { return {.kind = Selector::Kind::Slice, .parts = Value::List(3)}; }

/// With whole dimensions for the ellipsis, which stands last if it is not written.
std::vector<Selector> completed(const Site& site, const Tensor& x,
                                std::vector<Selector> selectors) {
  using Kind = Selector::Kind;
  int used = 0;
  for (const Selector& selector : selectors) used += dimsTakenBy(selector);
  if (used > x.rank()) site.fail("{} has too few dimensions for {} subscripts", describe(x), used);
  if (std::ranges::count(selectors, Kind::Ellipsis, &Selector::kind) > 1) {
    site.fail("only one '...' is allowed");
  }
  auto rest = std::ranges::find(selectors, Kind::Ellipsis, &Selector::kind);
  if (rest != selectors.end()) rest = selectors.erase(rest);
  selectors.insert(rest, x.rank() - used, wholeDimension());
  return selectors;
}

void requireMaskFits(const Site& site, const Tensor& mask, const Tensor& x, std::ptrdiff_t first) {
  const auto sizes = x.sizes.begin() + first;
  site.requireShape(mask, {sizes, sizes + mask.rank()}, "the mask");
}

/// Works out `x[selectors]`, one selector at a time.
class Selection {
 public:
  /// Between brackets, a tensor with no dimensions acts as an integer. In a list of indices it
  /// helps decide where their dimensions go.
  enum class Syntax : std::uint8_t { Brackets, List };

  Selection(const Site& site, const Tensor& x, std::vector<Selector> selectors, Syntax syntax)
      : site_(site), x_(x), syntax_(syntax) {
    for (const Selector& selector : completed(site, x, std::move(selectors))) add(selector);
  }

  Tensor read() const {
    if (std::ranges::none_of(sources_, [](const Source& from) { return from.index.has_value(); })) {
      return site_.view(x_, shape(), [&](const Subscripts& at) { return stretchedAt(at); });
    }
    return site_.define(shape(), [&](Body& body, const Subscripts& at) {
      const Destination from = locate(body, at);
      return body.under(from.isValid, [&] { return body.load(x_, from.at); });
    });
  }

  Scatter writing(const Tensor& values) const {
    site_.requireBroadcastsTo(values.sizes, shape());
    return {.points = shape(),
            .firstDim = firstIndexDim(),
            .dimCount = static_cast<int>(indexShape_.size()),
            .destination = [this](Body& body, const Subscripts& at) { return locate(body, at); },
            .value = [&](Body& body, const Subscripts& at) { return body.broadcast(values, at); }};
  }

 private:
  /// Where one subscript of `x` comes from.
  struct Source {
    Stretch stretch = {};
    std::optional<std::size_t> axis = {};
    std::optional<Tensor> index = {};
  };

  const Index& nextSize() const { return x_.sizes[sources_.size()]; }
  int firstIndexDim() const { return static_cast<int>(indexAxis_.value_or(0)); }

  Shape shape() const {
    Shape shape = shape_;
    shape.insert(shape.begin() + firstIndexDim(), indexShape_.begin(), indexShape_.end());
    return shape;
  }

  void add(const Selector& selector) {
    const Value& value = selector.parts.front();
    if (selector.kind == Selector::Kind::Slice) {
      const Stretch stretch =
          sliceOf(site_, nextSize(), value, selector.parts[1], selector.parts[2]);
      sources_.push_back({.stretch = stretch, .axis = shape_.size()});
      shape_.push_back(stretch.length);
    } else if (value.isNone()) {
      shape_.emplace_back(1);
    } else if (const Index* place = value.size()) {
      sources_.push_back({.stretch = {.start = placeIn(site_, nextSize(), *place)}});
    } else if (const Tensor* mask = maskIn(selector)) {
      if (mask->rank() == 0)
        unsupported(value.location, "a mask with no dimensions is unsupported");
      requireMaskFits(site_, *mask, x_, std::ssize(sources_));
      for (const Tensor& index : Picks(site_, *mask).subscripts()) addIndexTensor(index);
    } else {
      addIndexTensor(value);
    }
  }

  void addIndexTensor(const Value& value) {
    const auto* index = value.as<Tensor>();
    if (index == nullptr || isFloat(index->type)) {
      badInput(value.location, "a subscript must be an integer, but this is {}", describe(value));
    }
    sources_.push_back({.index = *index});
    if (index->rank() == 0 && syntax_ == Syntax::Brackets) return;
    indexShape_ = site_.broadcast(indexShape_, index->sizes);
    // The indices' dimensions stay in place if they are adjacent, and else come first.
    indexAxis_ = indexAxis_.value_or(shape_.size()) == shape_.size() ? shape_.size() : 0;
  }

  Subscripts stretchedAt(const Subscripts& at) const {
    Subscripts subscripts;
    for (const auto& [stretch, axis, index] : sources_) {
      subscripts.push_back(axis ? stretch.start + at[*axis] * stretch.step : stretch.start);
    }
    return subscripts;
  }

  Destination locate(Body& body, Subscripts point) const {
    const auto first = point.begin() + firstIndexDim();
    const Subscripts indexAt(first, first + std::ssize(indexShape_));
    point.erase(first, first + std::ssize(indexShape_));
    Subscripts at = stretchedAt(point);
    Element isValid = body.guard();
    for (std::size_t i = 0; i < at.size(); ++i) {
      const std::optional<Tensor>& index = sources_[i].index;
      if (!index) continue;
      const Place place = checkedPlace(body.broadcast(*index, indexAt), x_.sizes[i], true,
                                       outOfBounds(site_, x_.sizes[i]));
      at[i] = place.subscript;
      isValid = isValid & place.isValid;
    }
    return {.at = at, .isValid = isValid};
  }

  const Site& site_;
  const Tensor& x_;
  Syntax syntax_;
  std::vector<Source> sources_;
  Shape shape_;       ///< Without the dimensions of the index tensors.
  Shape indexShape_;  ///< Those, broadcast together.
  std::optional<std::size_t> indexAxis_;
};

std::vector<Selector> selectorsOf(const Call& call) {
  const auto* indices = call["indices"].as<Value::List>();
  if (indices == nullptr) call.reject("indices", "a list");
  return mapped(*indices, [](const Value& item) {
    return item.isNone() ? wholeDimension() : Selector{.parts = {item}};
  });
}

Value index(const Call& call) {
  return Selection(call, call.tensor(), selectorsOf(call), Selection::Syntax::List).read();
}

/// A write through one mask, whose dimensions start at `dim`. Each element can find its own value,
/// so the host need not wait to learn how many there are.
Tensor putWhere(const Call& call, const Tensor& mask, int dim, const Tensor& values) {
  const Tensor& x = call.tensor();
  requireMaskFits(call, mask, x, dim);
  const auto merged = [&](Subscripts at, const Index& rank) {
    at.erase(at.begin() + dim, at.begin() + dim + mask.rank());
    return insertedAt(at, dim, rank);
  };
  const int valueDim = values.rank() - (x.rank() - mask.rank() + 1 - dim);
  const Index count = valueDim < 0 ? 1 : values.sizes[valueDim];
  call.requireBroadcastsTo(values.sizes, merged(x.sizes, count));
  const Picks picks(call, mask);
  return call.define(x.sizes, [&](Body& body, const Subscripts& at) {
    const Subscripts inMask(at.begin() + dim, at.begin() + dim + mask.rank());
    Element writes = picks.isPicked(body, inMask);
    Index rank;
    if (count != 1) {
      const Element fits = body.test(equal(count, 1)) | eq(picks.total(body), body.index(count));
      writes = writes &
               body.check(fits, call.failure("the mask must pick {} elements", toString(count)));
      rank = min(picks.rankOf(body, inMask), count - 1);
    }
    const Element old = body.load(x, at);
    const Element value =
        body.under(writes, [&] { return body.broadcast(values, merged(at, rank)); });
    return select(writes, call.flag("accumulate") ? old + value : value, old);
  });
}

Value indexPut(const Call& call) {
  const Tensor& x = call.tensor();
  const Tensor& values = call.tensor("values");
  if (values.type != x.type) call.reject("values", "of the input's type");
  const std::vector<Selector> selectors = completed(call, x, selectorsOf(call));
  const auto picks = [](const Selector& selector) {
    return selector.kind == Selector::Kind::Value;
  };
  if (std::ranges::count_if(selectors, picks) == 1) {
    const auto only = std::ranges::find_if(selectors, picks);
    if (const Tensor* mask = maskIn(*only)) {
      return putWhere(call, *mask, static_cast<int>(only - selectors.begin()), values);
    }
  }
  const Selection selection(call, x, selectors, Selection::Syntax::List);
  const Scatter scatter = selection.writing(values);
  return call.flag("accumulate") ? accumulated(call, x, scatter) : scattered(call, x, scatter, {});
}

}  // namespace

Tensor subscripted(const Site& site, const Tensor& x, std::vector<Selector> selectors) {
  return Selection(site, x, std::move(selectors), Selection::Syntax::Brackets).read();
}

std::vector<Operator> lookups() {
  return {
      {"embedding(input, weight, padding_idx=none, scale_grad_by_freq=false, sparse=false)",
       embedding},
      {"index_select(input, dim, index)", indexSelect},
      {"gather(input, dim, index)", gather},
      {"index(input, indices)", index},
      {"index_put(input, indices, values, accumulate=false)", indexPut},
  };
}

}  // namespace gpucg::lower
