#pragma once

#include <functional>
#include <optional>

#include "lower/site.h"

/// A write through a view arrives as an update of the view, and then the view put back whole.
/// Moving the update to what the view shows makes a row cost a row.
namespace gpucg::lower {

/// From the subscripts of a view to those of what it shows. No two have the same image.
using Embedding = std::function<Subscripts(Subscripts)>;

/// Whether it comes from a tensor that is updated in place, by views and updates alone.
bool showsUpdatedInPlace(const Site& site, const Tensor& tensor);

/// `base` with `part` put where `toBase` says, if `part` is that view of it after some updates.
std::optional<Tensor> patched(const Site& site, const Tensor& base, const Tensor& part,
                              const Embedding& toBase);

/// `x` rearranged to `shape`. `toResult` and `toSource` are each other's inverses.
Tensor rearranged(const Site& site, const Tensor& x, const Shape& shape, const Embedding& toSource,
                  const Embedding& toResult);

}  // namespace gpucg::lower
