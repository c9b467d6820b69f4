#pragma once

#include <string>
#include <vector>

#include "ir/error.h"
#include "ir/index/index.h"
#include "ir/scalar.h"

/// The host's numbers beyond sizes. Each is a signed size symbol; one that is an `f64` holds its
/// bits, so a kernel gets it as an index and casts those bits back.
namespace gpucg {

/// A number that the caller passes beside the tensors.
struct ScalarInput {
  std::string symbol;
  Type type = Type::I64;  ///< Or `F64`.
  Location location;
};

/// Host arithmetic that no index can express, such as `sqrt(D)`.
///
/// A comparison gives 0 or 1, and `Select` takes such a value first. An `f64` operand is a lone
/// symbol or a constant, as bits.
struct Formula {
  std::string symbol;
  Scalar op = Scalar::Cast;
  Type operandType = Type::F64;  ///< Both types are `I64` or `F64`.
  Type type = Type::F64;
  std::vector<Index> operands;
};

}  // namespace gpucg
