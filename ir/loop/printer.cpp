#include "ir/loop/printer.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include <fmt/format.h>

#include "ir/loop/steps.h"
#include "ir/ranges.h"

namespace gpucg::loop {
namespace {

std::string realOf(std::int64_t bits) {
  return toString(Number::ofReal(Type::F64, std::bit_cast<double>(bits)));
}

std::string listOfIndices(std::span<const Index> indices) {
  return joined(mapped(indices, [](const Index& index) { return toString(index); }), ", ");
}

std::string declarationOf(const Buffer& buffer) {
  std::string text =
      fmt::format("{}: {}[{}]", buffer.name, nameOf(buffer.type), listOfIndices(buffer.sizes));
  if (buffer.strides != contiguousStrides(buffer.sizes)) {
    text += fmt::format(" strides [{}]", listOfIndices(buffer.strides));
  }
  return text;
}

std::string signatureOf(const Module& module) {
  std::vector<std::string> inputs;
  for (const Buffer& buffer : module.buffers) {
    if (buffer.role == BufferRole::Input) inputs.push_back(declarationOf(buffer));
  }
  for (const ScalarInput& scalar : module.scalars) {
    inputs.push_back(fmt::format("{}: {}", scalar.symbol, isFloat(scalar.type) ? "float" : "int"));
  }
  const auto declare = [&](BufferId id) { return declarationOf(module.buffers[id]); };
  return fmt::format("loops {}({}) -> ({})", module.name, fmt::join(inputs, ", "),
                     joined(mapped(module.outputs, declare), ", "));
}

std::string definitionOf(const Formula& formula) {
  std::vector<std::string> operands;
  for (const Index& operand : formula.operands) {
    const bool isChoice = formula.op == Scalar::Select && operands.empty();
    const std::optional<std::int64_t> bits = operand.asConstant();
    operands.push_back(bits && isFloat(formula.operandType) && !isChoice ? realOf(*bits)
                                                                         : toString(operand));
  }
  return fmt::format("{}: {} = {}({})", formula.symbol, nameOf(formula.type),
                     infoOf(formula.op).name, fmt::join(operands, ", "));
}

class ModulePrinter {
 public:
  explicit ModulePrinter(const Module& module) : module_(module) {}

  std::string print() && {
    open(signatureOf(module_));
    for (const Condition& fact : module_.assumptions) printLine("assume " + toString(fact));
    printPreamble(module_);
    const auto describe = [&](const auto& hint) {
      const auto scalar = std::ranges::find(module_.scalars, hint.first, &ScalarInput::symbol);
      const bool isReal = scalar != module_.scalars.end() && isFloat(scalar->type);
      return hint.first + " = " + (isReal ? realOf(hint.second) : std::to_string(hint.second));
    };
    if (!module_.hints.empty()) printLine("hint " + joined(mapped(module_.hints, describe), ", "));
    printSteps(module_);
    if (!module_.mutations.empty()) separate();
    for (const auto& [input, value] : module_.mutations) {
      printLine(fmt::format("update {} = {}", nameAt(input), nameAt(value)));
    }
    close();
    return std::move(out_);
  }

 private:
  const std::string& nameAt(BufferId id) const { return module_.buffers[id].name; }

  void printLine(std::string_view line) { out_ += fmt::format("{}{}\n", indent_, line); }

  void separate() {
    if (!out_.ends_with("{\n")) out_ += "\n";
  }

  void open(const std::string& heading) {
    printLine(heading + " {");
    indent_ += "  ";
  }

  void close() {
    indent_.resize(indent_.size() - 2);
    printLine("}");
  }

  void declare(BufferId id) {
    const Buffer& buffer = module_.buffers[id];
    if (buffer.role == BufferRole::Temporary) printLine(declarationOf(buffer));
  }

  void printPreamble(const Preamble& preamble) {
    for (const Formula& formula : preamble.formulas) printLine(definitionOf(formula));
    for (const Requirement& requirement : preamble.requirements) {
      std::vector<std::string> choices;
      choices.reserve(requirement.anyOf.size());
      for (const Condition& condition : requirement.anyOf) choices.push_back(toString(condition));
      if (choices.empty()) choices.emplace_back("false");
      printLine(fmt::format("require {}, \"{}\"", fmt::join(choices, " or "), requirement.message));
    }
  }

  void printSteps(const Block& block) {
    forEachStep(block, [&](const auto& step) {
      separate();
      printStep(step);
    });
  }

  void printHandovers(std::span<const Handover> handovers) {
    for (const auto& [to, from] : handovers) {
      printLine(fmt::format("{} <- {}", nameAt(to), nameAt(from)));
    }
  }

  void printBlock(const std::string& heading, const Block& block,
                  std::span<const Handover> results) {
    open(heading);
    printPreamble(block);
    printSteps(block);
    printHandovers(results);
    close();
  }

  void printStep(const Nest& nest) {
    for (const Store& store : nest.stores) declare(store.buffer);
    out_ += toString(module_, nest, indent_);
  }

  void printStep(const Fetch& fetch) {
    printLine(fmt::format("{} = fetch({})", fetch.symbol, nameAt(fetch.source)));
    printPreamble(fetch.then);
  }

  void printStep(const Branch& branch) {
    const auto& [first, second] = branch.sides;
    for (const Handover& result : first.results) declare(result.to);
    printBlock("if " + toString(branch.condition), first.block, first.results);
    printBlock("else", second.block, second.results);
  }

  void printStep(const Repeat& repeat) {
    for (const Handover& handover : repeat.initial) declare(handover.to);
    printHandovers(repeat.initial);
    printBlock("repeat counting " + repeat.counter, repeat.test, {});
    printBlock("while " + toString(repeat.condition), repeat.body, repeat.next);
  }

  const Module& module_;
  std::string indent_;
  std::string out_;
};

}  // namespace

std::string toString(const Module& module) { return ModulePrinter(module).print(); }

}  // namespace gpucg::loop
