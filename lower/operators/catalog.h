#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "ir/graph/graph.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {

struct CatalogEntry {
  graph::Expr signature;  ///< Its text is the operator's main name.
  std::variant<Elementwise, Operator> definition;
};

/// Every operator, by each of its names.
const std::map<std::string, CatalogEntry, std::less<>>& catalog();

/// Unsupported if PyTorch has the operator and the catalog does not; bad input if neither has.
const CatalogEntry& operatorNamed(std::string_view name, Location where);

/// The names of PyTorch's functions on tensors that the catalog lacks, with spaces between them.
std::string_view missingOperators();

}  // namespace gpucg::lower
