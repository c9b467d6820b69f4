#include "lower/operators/shapes.h"

#include <numeric>

#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/operators/patches.h"

namespace gpucg::lower {
namespace {

/// The subscripts in `from` of the element at `at` in `to`, which has the same volume. Runs of
/// dimensions with equal products are mapped apart, so that most need no division.
Subscripts reshapedSubscripts(std::span<const Index> from, std::span<const Index> to,
                              std::span<const Index> at) {
  for (std::size_t i = 1; i < from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      if (product(from.first(i)) != product(to.first(j))) continue;
      Subscripts head = reshapedSubscripts(from.first(i), to.first(j), at.first(j));
      extend(head, reshapedSubscripts(from.subspan(i), to.subspan(j), at.subspan(j)));
      return head;
    }
  }
  return unflattened(flatten(at, to), from);
}

}  // namespace

std::vector<int> allDims(int rank) {
  std::vector<int> dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Subscripts replacedAt(Subscripts at, int dim, const Index& place) {
  at[dim] = place;
  return at;
}

Subscripts insertedAt(Subscripts at, int dim, const Index& place) {
  at.insert(at.begin() + dim, place);
  return at;
}

Subscripts erasedAt(Subscripts at, int dim) {
  at.erase(at.begin() + dim);
  return at;
}

Subscripts unflattened(const Index& position, std::span<const Index> sizes) {
  if (product(sizes) == 0) return Subscripts(sizes.size());
  Subscripts subscripts = contiguousStrides(sizes);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    subscripts[i] = floorDiv(position, subscripts[i]);
    if (i > 0) subscripts[i] = mod(subscripts[i], sizes[i]);
  }
  return subscripts;
}

Tensor reshaped(const Site& site, const Tensor& x, const Shape& shape) {
  return rearranged(
      site, x, shape, [&](const Subscripts& at) { return reshapedSubscripts(x.sizes, shape, at); },
      [&](const Subscripts& at) { return reshapedSubscripts(shape, x.sizes, at); });
}

Tensor flattened(const Site& site, const Tensor& x) {
  return reshaped(site, x, {product(x.sizes)});
}

Tensor withDims(const Site& site, const Tensor& x) {
  return x.rank() == 0 ? flattened(site, x) : x;
}

Tensor converted(const Site& site, const Tensor& x, Type type) {
  return site.define(
      x.sizes, [&](Body& body, const Subscripts& at) { return convert(body.load(x, at), type); });
}

Tensor constantTensor(const Site& site, const Shape& shape, Type type, double value) {
  return site.define(shape,
                     [&](Body& body, const Subscripts&) { return body.constant(type, value); });
}

Site::Pointwise elementsOf(const Tensor& x) {
  return [x](Body& body, const Subscripts& at) { return body.load(x, at); };
}

Tensor reordered(const Site& site, const Tensor& x, const Tensor& places, int dim) {
  return site.define(places.sizes, [&](Body& body, const Subscripts& at) {
    return body.load(x, replacedAt(at, dim, asSubscript(body.load(places, at))));
  });
}

const Tensor& indexTensor(const Call& call, std::string_view parameter) {
  const Tensor& index = call.tensor(parameter);
  if (index.type != Type::I32 && index.type != Type::I64) call.reject(parameter, "i32 or i64");
  return index;
}

Element argumentAt(const Call& call, Body& body, std::string_view parameter, const Subscripts& at,
                   Type type) {
  const auto* tensor = call[parameter].as<Tensor>();
  if (tensor == nullptr) return call.scalar(body, parameter, type);
  return convert(body.broadcast(*tensor, at), type);
}

double constantOf(const Call& call, std::string_view parameter) {
  call.scalarType(parameter);
  const auto* operand = call[parameter].as<Operand>();
  const auto constant = operand != nullptr ? operand->constant() : std::nullopt;
  if (!constant) {
    unsupported(call[parameter].location, "{}: a '{}' that is not a constant is unsupported",
                call.name(), parameter);
  }
  return *constant;
}

Failure outOfBounds(const Site& site, const Index& size) {
  return site.failure("an index is out of bounds for a size of {}", toString(size));
}

Index asSubscript(Element value) { return Index::loaded(convert(value, Type::I64).node); }

}  // namespace gpucg::lower
