#include "lower/site.h"

#include "ir/index/simplify.h"

namespace gpucg::lower {

Tensor Site::define(const Shape& shape, const Pointwise& element, std::string_view role) const {
  const std::vector<loop::Axis> axes = module_.makeAxes('i', shape);
  Body body(module_, axes);
  body.noteOperator(name_);
  const Element value = element(body, variablesOf(axes));
  return std::move(body).finish(value, role.empty() ? name_ : role, location_);
}

Tensor Site::reduce(loop::Reducer reducer, const Shape& kept, const Shape& reduced,
                    const Summand& element, std::string_view role) const {
  const std::vector<loop::Axis> outer = module_.makeAxes('i', kept);
  const std::vector<loop::Axis> inner = module_.makeAxes('r', reduced.empty() ? Shape{1} : reduced);
  Body body(module_, outer, inner);
  body.noteOperator(name_);
  const Element value = body.reduce(
      reducer,
      element(body, variablesOf(outer), reduced.empty() ? Subscripts{} : variablesOf(inner)));
  return std::move(body).finish(value, role, location_);
}

Tensor Site::view(const Tensor& source, const Shape& shape,
                  const std::function<Subscripts(Subscripts)>& sourceOf) const {
  const std::vector<loop::Axis> axes = module_.makeAxes('i', shape);
  Body body(module_, axes);
  const Element value = body.load(source, sourceOf(variablesOf(axes)));
  return std::move(body).finish(value, name_, location_);
}

Tensor Site::copy(const Value& source, const Shape& shape, Type type) const {
  const std::vector<loop::Axis> axes = module_.makeAxes('i', shape);
  Body body(module_, axes);
  const auto* tensor = source.as<Tensor>();
  Element value = tensor != nullptr
                      ? body.broadcast(*tensor, variablesOf(axes))
                      : body.convert(*source.as<Operand>(), source.as<Operand>()->type());
  if (value.type() != type) value = body.cast(value, type);
  return module_.addNest(std::move(body).takeNest(value, location_), "copy");
}

Tensor Site::along(const Shape& shape, int dim, const Pointwise& element,
                   std::string_view role) const {
  if (shape.empty()) return define(shape, element, role);
  Shape kept = shape;
  kept.erase(kept.begin() + dim);
  const std::vector<loop::Axis> outer = module_.makeAxes('i', kept);
  const std::vector<loop::Axis> inner = module_.makeAxes('r', {shape[dim]});
  Subscripts at = variablesOf(outer);
  at.insert(at.begin() + dim, inner.front().variable());

  Body body(module_, outer, inner);
  body.noteOperator(name_);
  const Element value = element(body, at);
  const bool isExact = body.isExact(value);
  Tensor result = module_.addNest(std::move(body).takeNest(value, location_, at), role);
  result.isExact = isExact;
  return result;
}

Tensor Site::scan(loop::Reducer reducer, const Shape& shape, int dim, const Pointwise& element,
                  std::string_view role, const Pointwise& segment) const {
  const auto running = [&](Body& body, const Subscripts& at) {
    const Element value = element(body, at);
    return body.scan(reducer, value, segment ? std::optional(segment(body, at)) : std::nullopt);
  };
  return along(shape, dim, running, role);
}

Tensor Site::sortOrder(const Shape& shape, int dim, bool descends, const Pointwise& key) const {
  const auto place = [&](Body& body, const Subscripts& at) {
    return body.sortOrder(key(body, at), descends);
  };
  return along(shape, dim, place, "order");
}

Tensor Site::update(const Tensor& base, const Shape& points, const Writer& write,
                    Merging merging) const {
  const std::vector<loop::Axis> axes = module_.makeAxes('i', points);
  Body body(module_, axes);
  body.noteOperator(name_);
  auto [at, value, guard] = write(body, variablesOf(axes));
  for (Index& subscript : at) subscript = simplify(subscript, body.facts());
  value = body.convert(value, base.type);
  const bool isGuarded = guard && !body.isAlways(*guard);
  body.setUpdate({.base = base.buffer,
                  .guard = isGuarded ? std::optional(guard->node) : std::nullopt,
                  .combines = merging.combines,
                  .mayCollide = merging.mayCollide});
  return module_.addNest(std::move(body).takeNest(value, location_, std::move(at)), name_);
}

Tensor Site::onlyElementOf(const Tensor& source) const {
  for (const Index& size : source.sizes) {
    require(equal(size, 1), "the tensor must have one element, but is {}", describe(source));
  }
  return view(source, {}, [&](const Subscripts&) { return Subscripts(source.sizes.size()); });
}

Operand Site::fetch(const Tensor& source) const {
  return hostNumber(module_.addFetch(onlyElementOf(source), true, location_), source.type);
}

Index Site::fetchCount(const Tensor& source) const {
  return module_.addFetch(onlyElementOf(source), false, location_);
}

void Site::requireAny(std::vector<Condition> anyOf, Failure failure) const {
  module_.require({.anyOf = std::move(anyOf),
                   .message = std::move(failure.message),
                   .location = failure.location});
}

Index Site::requireEqual(const Index& a, const Index& b, std::string_view what) const {
  if (a == b) return a;
  require(equal(a, b), "{} must be equal, but are {} and {}", what, toString(a), toString(b));
  return b.terms().size() < a.terms().size() ? b : a;
}

void Site::requireShape(const Tensor& tensor, const Shape& shape, std::string_view what) const {
  const Failure mismatch = failure("{} must have the shape {}, but has {}", what, toString(shape),
                                   toString(tensor.sizes));
  if (tensor.sizes.size() != shape.size()) badInput(location_, "{}", mismatch.message);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    requireAny({equal(tensor.sizes[i], shape[i])}, mismatch);
  }
}

void Site::requireStretch(const Index& from, const Index& to, const Failure& mismatch) const {
  if (stretches(from, facts())) {
    requireAny({equal(from, 1), equal(to, 0)}, mismatch);
  } else {
    requireAny({equal(from, to)}, mismatch);
  }
}

Shape Site::broadcast(const Shape& a, const Shape& b) const {
  const bool isFirstLonger = a.size() >= b.size();
  Shape result = isFirstLonger ? a : b;
  const Shape& shorter = isFirstLonger ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    Index& size = result[result.size() - shorter.size() + i];
    Index other = shorter[i];
    if (other == 1 || other == size) continue;
    const Failure mismatch = failure("cannot broadcast {} with {}: {} must equal {}", toString(a),
                                     toString(b), toString(size), toString(other));
    const bool isSimpler = other.terms().size() < size.terms().size();
    if (size == 1 || (!stretches(other, facts()) && (isSimpler || stretches(size, facts())))) {
      std::swap(size, other);
    }
    requireStretch(other, size, mismatch);
  }
  return result;
}

void Site::requireBroadcastsTo(const Shape& from, const Shape& to) const {
  const Failure mismatch = failure("cannot broadcast {} to {}", toString(from), toString(to));
  if (from.size() > to.size()) badInput(location_, "{}", mismatch.message);
  for (std::size_t i = 0; i < from.size(); ++i) {
    const Index& size = to[to.size() - from.size() + i];
    if (from[i] != size) requireStretch(from[i], size, mismatch);
  }
}

}  // namespace gpucg::lower
