#include "lower/operators/catalog.h"

#include <array>
#include <utility>

#include "ir/graph/parser.h"
#include "ir/graph/syntax.h"

namespace gpucg::lower {
namespace {

struct Alias {
  std::string_view name;
  std::string_view meaning;
};

constexpr auto kAliases = std::to_array<Alias>({
    {"absolute", "abs"},
    {"alias", "clone"},
    {"arccos", "acos"},
    {"arccosh", "acosh"},
    {"arcsin", "asin"},
    {"arcsinh", "asinh"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arctanh", "atanh"},
    {"broadcast_to", "expand"},
    {"clip", "clamp"},
    {"concat", "cat"},
    {"concatenate", "cat"},
    {"conj_physical", "clone"},
    {"divide", "div"},
    {"embedding_bag_forward_only", "embedding_bag"},
    {"fix", "trunc"},
    {"greater", "gt"},
    {"greater_equal", "ge"},
    {"less", "lt"},
    {"less_equal", "le"},
    {"moveaxis", "movedim"},
    {"multiply", "mul"},
    {"negative", "neg"},
    {"not_equal", "ne"},
    {"sgn", "sign"},
    {"subtract", "sub"},
    {"swapaxes", "transpose"},
    {"swapdims", "transpose"},
    {"unsafe_index", "index"},
    {"unsafe_index_put", "index_put"},
    {"unsafe_view", "view"},
    {"view_dtype", "view"},
});

std::map<std::string, CatalogEntry, std::less<>> makeCatalog() {
  std::map<std::string, CatalogEntry, std::less<>> entries;
  const auto add = [&](const auto& rows) {
    for (const auto& row : rows) {
      const CatalogEntry entry{.signature = graph::parseExpression(row.signature),
                               .definition = row};
      ensure(entries.emplace(entry.signature.text, entry).second, "{} has two definitions",
             entry.signature.text);
    }
  };
  for (const auto table :
       {basicFunctions, mathFunctions, activations, specialFunctions, bitFunctions}) {
    add(table());
  }
  for (const auto table :
       {integrals, bits, parts, scatters, searches, orders, embeddings, randomNumbers, distances}) {
    add(table());
  }
  for (const auto table :
       {views, slices, joins, lookups, factories, reductions, normalizations, products}) {
    add(table());
  }
  add(conversions());
  for (const auto table : {controls, hostValues}) add(table());
  for (const auto table : {softmaxes, attentions, convolutions, pools, resamplings, gridSamplers}) {
    add(table());
  }
  for (const auto& [name, meaning] : kAliases)
    entries.emplace(name, entries.at(std::string(meaning)));
  return entries;
}

}  // namespace

const std::map<std::string, CatalogEntry, std::less<>>& catalog() {
  static const auto kCatalog = makeCatalog();
  return kCatalog;
}

const CatalogEntry& operatorNamed(std::string_view name, Location where) {
  if (const auto found = catalog().find(name); found != catalog().end()) return found->second;
  if (missingOperators().find(fmt::format(" {} ", name)) != std::string_view::npos ||
      name.starts_with("linalg_") || name.starts_with("fft_")) {
    unsupported(where, "the operator '{}' is unsupported", name);
  }
  std::vector<std::string_view> known;
  for (const auto& entry : catalog()) known.push_back(entry.first);
  badInput(where, "unknown operator '{}'{}", name, graph::didYouMean(name, known));
}

}  // namespace gpucg::lower
