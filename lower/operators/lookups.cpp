#include <algorithm>

#include "lower/arithmetic.h"
#include "lower/bounds.h"
#include "lower/operators/slicing.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

const Tensor& indexTensor(const Call& call, std::string_view parameter) {
  const Tensor& index = call.tensor(parameter);
  if (index.type != Type::I32 && index.type != Type::I64) call.reject(parameter, "i32 or i64");
  return index;
}

Failure outOfBounds(const Site& site, const Index& size) {
  return site.failure("an index is out of bounds for a size of {}", toString(size));
}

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

/// Works out `x[selectors]`, one selector at a time.
class Selection {
 public:
  Selection(const Site& site, const Tensor& x) : site_(site), x_(x) {}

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
    } else {
      addIndexTensor(value);
    }
  }

  Tensor finish() const {
    Shape shape = shape_;
    const auto first = static_cast<std::ptrdiff_t>(indexAxis_.value_or(0));
    shape.insert(shape.begin() + first, indexShape_.begin(), indexShape_.end());
    if (std::ranges::none_of(sources_, [](const Source& from) { return from.index.has_value(); })) {
      return site_.view(x_, shape, [&](const Subscripts& at) { return stretchedAt(at); });
    }
    return site_.define(shape, [&](Body& body, Subscripts at) {
      const Subscripts indexAt(at.begin() + first, at.begin() + first + std::ssize(indexShape_));
      at.erase(at.begin() + first, at.begin() + first + std::ssize(indexShape_));
      return lookUpAll(body, stretchedAt(at), indexAt);
    });
  }

 private:
  /// Where one subscript of `x` comes from.
  struct Source {
    Stretch stretch = {};
    std::optional<std::size_t> axis = {};
    std::optional<Tensor> index = {};
  };

  const Index& nextSize() const { return x_.sizes[sources_.size()]; }

  void addIndexTensor(const Value& value) {
    const auto* index = value.as<Tensor>();
    if (index == nullptr || isFloat(index->type)) {
      badInput(value.location, "a subscript must be an integer, but this is {}", describe(value));
    }
    if (index->type == Type::Bool || index->type == Type::U8) {
      unsupported(value.location, "indexing by a mask is unsupported");
    }
    sources_.push_back({.index = *index});
    if (index->rank() == 0) return;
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

  Element lookUpAll(Body& body, Subscripts at, const Subscripts& indexAt) const {
    Element isValid = body.guard();
    for (std::size_t i = 0; i < at.size(); ++i) {
      const std::optional<Tensor>& index = sources_[i].index;
      if (!index) continue;
      const Place place = checkedPlace(body.broadcast(*index, indexAt), x_.sizes[i], true,
                                       outOfBounds(site_, x_.sizes[i]));
      at[i] = place.subscript;
      isValid = isValid & place.isValid;
    }
    return body.under(isValid, [&] { return body.load(x_, at); });
  }

  const Site& site_;
  const Tensor& x_;
  std::vector<Source> sources_;
  Shape shape_;       ///< Without the dimensions of the index tensors.
  Shape indexShape_;  ///< Those, broadcast together.
  std::optional<std::size_t> indexAxis_;
};

Selector wholeDimension() { return {.kind = Selector::Kind::Slice, .parts = Value::List(3)}; }

Value index(const Call& call) {
  const auto* indices = call["indices"].as<Value::List>();
  if (indices == nullptr) call.reject("indices", "a list");
  std::vector<Selector> selectors;
  for (const Value& item : *indices) {
    selectors.push_back(item.isNone() ? wholeDimension() : Selector{.parts = {item}});
  }
  return subscripted(call, call.tensor(), std::move(selectors));
}

}  // namespace

Tensor subscripted(const Site& site, const Tensor& x, std::vector<Selector> selectors) {
  using Kind = Selector::Kind;
  const auto used = std::ranges::count_if(selectors, [](const Selector& selector) {
    return selector.kind == Kind::Slice ||
           (selector.kind == Kind::Value && !selector.parts.front().isNone());
  });
  if (used > x.rank()) site.fail("{} has too few dimensions for {} subscripts", describe(x), used);
  if (std::ranges::count(selectors, Kind::Ellipsis, &Selector::kind) > 1) {
    site.fail("only one '...' is allowed");
  }
  auto rest = std::ranges::find(selectors, Kind::Ellipsis, &Selector::kind);
  if (rest != selectors.end()) rest = selectors.erase(rest);
  selectors.insert(rest, x.rank() - used, wholeDimension());

  Selection selection(site, x);
  for (const Selector& selector : selectors) selection.add(selector);
  return selection.finish();
}

std::vector<Operator> lookups() {
  return {
      {"embedding(input, weight, padding_idx=none)", embedding},
      {"index_select(input, dim, index)", indexSelect},
      {"gather(input, dim, index)", gather},
      {"index(input, indices)", index},
  };
}

}  // namespace gpucg::lower
