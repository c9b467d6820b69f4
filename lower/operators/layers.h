#pragma once

#include <span>
#include <vector>

#include "lower/operators/shapes.h"

/// Small parts that the layers of neural networks share.
namespace gpucg::lower {

Shape concat(std::span<const Index> first, std::span<const Index> second);

/// `a / divisor`, for a divisor that is known to leave nothing over.
Index evenShare(const Index& a, const Index& divisor);

/// Splits the subscript at `dim` into a group and a place in it.
Subscripts inGroups(Subscripts at, std::size_t dim, const Index& groupSize);

/// The dimensions of a tensor of `rank`, but for those from `first` and before `last`.
std::vector<int> dimsOutside(int first, int last, int rank);

/// The element where `exists`, and else `fill`: a form that a matrix product can copy.
Element loadOr(Element exists, const Tensor& tensor, const Subscripts& at, double fill = 0);

}  // namespace gpucg::lower
