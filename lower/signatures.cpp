#include "lower/signatures.h"

#include "ir/graph/printer.h"
#include "ir/ranges.h"
#include "lower/operators/catalog.h"

namespace gpucg::lower {
namespace {

Parameter parameterOf(const graph::Expr& written) {
  if (written.kind != graph::ExprKind::Keyword) return {.name = written.text, .defaultValue = {}};
  return {.name = written.text, .defaultValue = toString(written.operands[0])};
}

}  // namespace

std::vector<Signature> operatorSignatures() {
  return mapped(catalog(), [](const auto& named) {
    const auto& [name, entry] = named;
    return Signature{.name = name,
                     .parameters = mapped(entry.signature.operands, parameterOf),
                     .isElementwise = std::holds_alternative<Elementwise>(entry.definition)};
  });
}

}  // namespace gpucg::lower
