#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lower/body.h"

/// Keeps subscripts in bounds.
namespace gpucg::lower {

/// A subscript, and whether it may be used.
struct Place {
  Index subscript;
  Element isValid;
};

/// Checks a computed subscript on the device. If it `wraps`, a negative one counts from the end.
Place checkedPlace(Element value, const Index& size, bool wraps, const Failure& failure);

/// What a true `bool` says about indices.
struct Implications {
  std::vector<Condition> conditions;
  bool isEquivalent = true;  ///< Whether the conditions say all that it does.
};

Implications implicationsOf(Element truth);

struct Extremes {
  Index least;
  Index greatest;
};

/// Values that `index` takes, if no axis is empty, and that it never passes. They are found if it
/// only rises or only falls along each axis.
std::optional<Extremes> extremesOf(const Index& index, std::span<const loop::Axis> axes,
                                   const Facts& facts);

}  // namespace gpucg::lower
