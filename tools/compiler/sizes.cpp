#include "tools/compiler/sizes.h"

#include <algorithm>

#include <fmt/ranges.h>

namespace gpucg::tools {

std::optional<std::string> symbolOf(const Index& size) {
  const std::optional<Atom> atom = size.asAtom();
  if (!atom || atom->kind() != AtomKind::Size) return std::nullopt;
  return atom->name();
}

bool determines(const SizeValues& sizes, const Index& index) {
  bool known = true;
  forEachAtom(index, [&](const Atom& atom) {
    if (atom.kind() == AtomKind::Size && !sizes.contains(atom.name())) known = false;
  });
  return known;
}

std::vector<std::string> symbolsOf(const loop::Module& module) {
  std::vector<std::string> symbols;
  for (const Buffer& buffer : module.buffers) {
    if (buffer.role != BufferRole::Input) break;
    for (const Index& size : buffer.sizes) {
      const std::optional<std::string> symbol = symbolOf(size);
      if (symbol && std::ranges::count(symbols, *symbol) == 0) symbols.push_back(*symbol);
    }
  }
  return symbols;
}

std::string describe(const loop::Module& module, const SizeValues& sizes) {
  std::vector<std::string> parts;
  for (const std::string& symbol : symbolsOf(module)) {
    if (sizes.contains(symbol)) parts.push_back(fmt::format("{} = {}", symbol, sizes.at(symbol)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void checkRequirements(const loop::Module& module, const SizeValues& sizes) {
  if (sizes.empty()) return;
  const auto refuted = [&](const Condition& condition) {
    return determines(sizes, condition.value) &&
           !satisfies(evaluate(condition.value, sizes), condition.relation);
  };
  for (const Requirement& requirement : module.requirements) {
    if (std::ranges::all_of(requirement.anyOf, refuted)) {
      badInput(requirement.location, "{} ({})", requirement.message, describe(module, sizes));
    }
  }
}

}  // namespace gpucg::tools
