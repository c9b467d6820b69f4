#include "lower/operators/layers.h"

#include <utility>

#include "ir/ranges.h"
#include "lower/arithmetic.h"

namespace gpucg::lower {

Shape concat(std::span<const Index> first, std::span<const Index> second) {
  Shape both(first.begin(), first.end());
  extend(both, second);
  return both;
}

Index evenShare(const Index& a, const Index& divisor) {
  return exactQuotient(a, divisor).value_or(floorDiv(a, divisor));
}

Subscripts inGroups(Subscripts at, std::size_t dim, const Index& groupSize) {
  const Index whole = at[dim];
  const Index divisor = groupSize == 0 ? 1 : groupSize;
  at[dim] = mod(whole, divisor);
  return insertedAt(std::move(at), static_cast<int>(dim), floorDiv(whole, divisor));
}

std::vector<int> dimsOutside(int first, int last, int rank) {
  std::vector<int> dims;
  for (int dim = 0; dim < rank; ++dim) {
    if (dim < first || dim >= last) dims.push_back(dim);
  }
  return dims;
}

Element loadOr(Element exists, const Tensor& tensor, const Subscripts& at, double fill) {
  Body& body = *exists.body;
  return select(exists, body.under(exists, [&] { return body.load(tensor, at); }), fill);
}

}  // namespace gpucg::lower
