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

std::vector<std::int64_t> sizesOf(const Buffer& buffer, const SizeValues& sizes) {
  std::vector<std::int64_t> values;
  values.reserve(buffer.sizes.size());
  for (const Index& size : buffer.sizes) values.push_back(evaluate(size, sizes));
  return values;
}

std::string describe(const SizeValues& sizes) {
  std::vector<std::string> parts;
  for (const auto& [symbol, value] : sizes) parts.push_back(fmt::format("{} = {}", symbol, value));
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
      badInput(requirement.location, "{} ({})", requirement.message, describe(sizes));
    }
  }
}

}  // namespace gpucg::tools
