#pragma once

#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "lower/call.h"

/// Small steps on shapes and subscripts that many operators take.
namespace gpucg::lower {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::vector<int> allDims(int rank);

Subscripts replacedAt(Subscripts at, int dim, const Index& place);
Subscripts insertedAt(Subscripts at, int dim, const Index& place);
Subscripts erasedAt(Subscripts at, int dim);

/// The subscripts of a row-major position.
Subscripts unflattened(const Index& position, std::span<const Index> sizes);

/// `shape` has the volume of `x`.
Tensor reshaped(const Site& site, const Tensor& x, const Shape& shape);
Tensor flattened(const Site& site, const Tensor& x);
/// A scalar as a vector of one, and any other tensor as it is.
Tensor withDims(const Site& site, const Tensor& x);

/// `x` in another type. It need not round to 16 bits.
Tensor converted(const Site& site, const Tensor& x, Type type);
Tensor constantTensor(const Site& site, const Shape& shape, Type type, double value);

Site::Pointwise elementsOf(const Tensor& x);
/// The elements of `x` at `places` along `dim`, which are known to be in bounds.
Tensor reordered(const Site& site, const Tensor& x, const Tensor& places, int dim);

/// The argument as a tensor of `i32` or `i64`.
const Tensor& indexTensor(const Call& call, std::string_view parameter);
/// The argument, a number or a tensor that is broadcast to `at`.
Element argumentAt(const Call& call, Body& body, std::string_view parameter, const Subscripts& at,
                   Type type);
/// An argument that decides what is computed, and so is unsupported unless it is a constant.
double constantOf(const Call& call, std::string_view parameter);
Failure outOfBounds(const Site& site, const Index& size);

/// An integer as a subscript. Whoever uses it must keep it in bounds.
Index asSubscript(Element value);

}  // namespace gpucg::lower
