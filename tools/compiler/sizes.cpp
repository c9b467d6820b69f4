#include "tools/compiler/sizes.h"

#include <algorithm>
#include <bit>

#include <fmt/ranges.h>

#include "ir/eval/shapes.h"
#include "ir/loop/steps.h"
#include "ir/ranges.h"

namespace gpucg::tools {
namespace {

struct UsedSymbols {
  std::set<std::string> names;

  void add(const Index& index) {
    forEachAtom(index, [&](const Atom& atom) {
      if (atom.kind() == AtomKind::Size) names.insert(atom.name());
    });
  }

  template <class Item>
  void add(const std::vector<Item>& items) {
    for (const Item& item : items) add(item);
  }

  template <class... Parts>
  void addAll(const Parts&... parts) {
    (add(parts), ...);
  }

  void add(const Condition& condition) { add(condition.value); }
  void add(const Requirement& requirement) { add(requirement.anyOf); }
  void add(const Formula& formula) { add(formula.operands); }
  void add(const Buffer& buffer) { addAll(buffer.sizes, buffer.strides); }
  void add(const loop::Axis& axis) { add(axis.extent); }
  void add(const loop::Node& node) { add(node.indices); }
  void add(const loop::Store& store) { add(store.subscripts); }
  void add(const loop::Nest& nest) { addAll(nest.axes, nest.reduced, nest.nodes, nest.stores); }
  void add(const loop::Fetch& fetch) { addAll(fetch.then.formulas, fetch.then.requirements); }
  void add(const loop::Repeat& repeat) { addAll(repeat.test, repeat.condition, repeat.body); }

  void add(const loop::Branch& branch) {
    addAll(branch.condition, branch.sides[0].block, branch.sides[1].block);
  }

  void add(const loop::Block& block) {
    addAll(block.formulas, block.requirements);
    loop::forEachStep(block, [this](const auto& step) { this->add(step); });
  }
};

}  // namespace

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
  for (const auto part : {&Buffer::sizes, &Buffer::strides}) {
    for (const Buffer& buffer : module.buffers) {
      if (buffer.role != BufferRole::Input) break;
      for (const Index& index : buffer.*part) {
        if (const std::optional<std::string> symbol = symbolOf(index)) addOnce(symbols, *symbol);
      }
    }
  }
  for (const ScalarInput& scalar : module.scalars) addOnce(symbols, scalar.symbol);
  return symbols;
}

std::set<std::string> usedSymbolsOf(const loop::Module& module) {
  UsedSymbols used;
  used.addAll(module.buffers, module);
  return std::move(used.names);
}

const ScalarInput* scalarNamed(const loop::Module& module, const std::string& symbol) {
  const auto found = std::ranges::find(module.scalars, symbol, &ScalarInput::symbol);
  return found == module.scalars.end() ? nullptr : &*found;
}

Number numberOf(const loop::Module& module, const std::string& symbol, std::int64_t value) {
  const ScalarInput* scalar = scalarNamed(module, symbol);
  return scalar != nullptr && isFloat(scalar->type)
             ? Number::ofReal(Type::F64, std::bit_cast<double>(value))
             : Number::ofInteger(Type::I64, value);
}

std::vector<std::int64_t> stridesOf(const Buffer& buffer, const SizeValues& sizes) {
  const eval::Shape shape = eval::shapeOf(buffer.sizes, sizes);
  std::vector<std::int64_t> strides;
  for (const Index& declared : buffer.strides) {
    const std::int64_t stride = evaluate(declared, sizes);
    if (stride < 0 && shape[strides.size()] > 1 && !holds(shape, 0)) {
      badInput(buffer.location, "the stride {} of {} is {}", toString(declared), buffer.name,
               stride);
    }
    strides.push_back(stride);
  }
  return strides;
}

std::string describe(const loop::Module& module, const SizeValues& sizes) {
  std::vector<std::string> parts;
  for (const std::string& symbol : symbolsOf(module)) {
    if (!sizes.contains(symbol)) continue;
    parts.push_back(symbol + " = " + toString(numberOf(module, symbol, sizes.at(symbol))));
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
