#pragma once

#include <functional>
#include <vector>

#include "lower/site.h"

/// Finds places by the values that they hold.
namespace gpucg::lower {

/// How many of `size` places come before some point, by bisection.
Element countBefore(const Site& site, Body& body, const Index& size,
                    const std::function<Element(const Index& place)>& isBefore);

/// The elements of a tensor that are not zero, counted in row-major order.
class Picks {
 public:
  Picks(const Site& site, const Tensor& mask);

  Element isPicked(Body& body, const Subscripts& at) const;
  /// How many picks come before the one at `at`.
  Index rankOf(Body& body, const Subscripts& at) const;
  Element total(Body& body) const;
  /// The same on the host, which waits for it.
  Index fetchTotal() const;

  /// `base`, a vector, with the value at each pick in turn, as far as there is room.
  Tensor packedInto(const Tensor& base, const Site::Pointwise& value) const;
  /// For each dimension, the subscripts of the picks. The host waits for their number.
  std::vector<Tensor> subscripts() const;

 private:
  const Site& site_;
  Tensor mask_;
  Tensor counts_;
};

}  // namespace gpucg::lower
