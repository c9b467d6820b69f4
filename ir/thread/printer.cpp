#include "ir/thread/printer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ir/error.h"
#include "ir/ranges.h"

namespace gpucg::thread {
namespace {

/// How much text the folded operands of one instruction may add up to.
constexpr std::size_t kFoldedWidth = 64;
constexpr std::size_t kLineWidth = 100;

/// How tightly an expression holds together, loosest first.
enum class Level : std::uint8_t { Choice, Logic, Comparison, Bits, Sum, Product, Prefix, Atom };

struct Expression {
  std::string text;
  Level level = Level::Atom;
  Scalar op = Scalar::Cast;
  bool folded = false;                     ///< No line has shown it yet.
  std::vector<RegisterId> variables = {};  ///< The assignable registers that it reads.
};

Level levelOf(Scalar op, Type operand) {
  if (op == Scalar::Add || op == Scalar::Sub) return Level::Sum;
  if (isComparison(op)) return Level::Comparison;
  if (op < Scalar::And || op > Scalar::Shr) return Level::Product;
  return operand == Type::Bool ? Level::Logic : Level::Bits;
}

std::string bracketedBelow(Level level, const Expression& expression) {
  return expression.level < level ? "(" + expression.text + ")" : expression.text;
}

/// Nobody remembers how C ranks its bit operators, so they are bracketed wherever they mix.
std::string sideOf(Scalar op, Level level, const Expression& side, bool left) {
  const bool arithmetic = level >= Level::Sum;
  if (left && side.level == level && level != Level::Comparison && (arithmetic || side.op == op)) {
    return side.text;
  }
  if (level == Level::Bits || side.level == Level::Bits) return bracketedBelow(Level::Prefix, side);
  return side.level <= level ? "(" + side.text + ")" : side.text;
}

std::string nameOf(const ScalarArgument& argument) {
  if (!argument.name.empty()) return argument.name;
  constexpr std::array kFunctions = {"host", "multiplier32", "multiplier64", "shift"};
  const HostValue& value = argument.value;
  const auto atom = value.operand.asAtom();
  if (value.function == HostFunction::Identity && atom && atom->isLeaf()) return atom->name();
  return fmt::format("{}({})", kFunctions.at(static_cast<std::size_t>(value.function)),
                     toString(value.operand));
}

std::string_view nameOf(MatrixOp matrix) {
  constexpr std::array kNames = {
      "mma_m16n8k16_f16", "mma_m16n8k16_bf16", "mma_m16n8k8_tf32", "mma_m16n8k32_i8",
      "mma_m8n8k4_f64",   "mma_m16n8k8_f64",   "mfma_k16_f16",     "mfma_k32_f16",
      "mfma_k16_bf16",    "mfma_k32_bf16",     "mfma_k16_i8",      "mfma_k32_i8",
      "mfma_k64_i8",      "mfma_k4_f32",       "mfma_k4_f64",      "wmma11_f16",
      "wmma11_bf16",      "wmma11_i8",         "wmma12_f16",       "wmma12_bf16",
      "wmma12_i8",        "wgmma_f16",         "wgmma_bf16",       "wgmma_tf32",
      "wgmma_i8"};
  return kNames.at(static_cast<std::size_t>(matrix));
}

std::string describe(const SharedTile& tile) {
  return fmt::format("swizzle {}, leading {}, stride {}{}", tile.swizzleBytes, tile.leadingBytes,
                     tile.strideBytes, tile.transposed ? ", transposed" : "");
}

std::vector<RegisterId> inputsOf(const Instruction& instruction) {
  std::vector<RegisterId> inputs = instruction.operands;
  if (instruction.mask) inputs.push_back(*instruction.mask);
  return inputs;
}

/// Where a register is used and assigned. Positions count instructions in the order of the text.
struct Usage {
  int uses = 0;
  int usedAt = 0;
  const Block* usedIn = nullptr;
  std::vector<int> assignedAt;
};

class Printer {
 public:
  explicit Printer(const Kernel& kernel)
      : kernel_(kernel), usage_(kernel.registers.size()), values_(kernel.registers.size()) {
    survey(kernel.body);
    position_ = 0;
    printHeader();
    print(kernel.body);
    lines_.emplace_back("}");
  }

  std::string text() const { return fmt::format("{}\n", fmt::join(lines_, "\n")); }

  std::string lineOf(const Instruction& statement) const {
    const std::size_t number = lineNumbers_.at(&statement);
    const std::string& line = lines_.at(number);
    return fmt::format("line {}: {}", number + 1, line.substr(line.find_first_not_of(' ')));
  }

 private:
  void survey(const Block& block) {
    for (const Instruction& instruction : block) {
      ++position_;
      for (const RegisterId input : inputsOf(instruction)) {
        Usage& usage = usage_.at(input);
        ++usage.uses;
        usage.usedAt = position_;
        usage.usedIn = &block;
      }
      if (instruction.op == Op::Assign) {
        usage_.at(instruction.operands.at(0)).assignedAt.push_back(position_);
      }
      if (instruction.op == Op::MultiplyAsync) {
        for (const RegisterId id : registersOf(instruction).c)
          usage_.at(id).assignedAt.push_back(position_);
      }
      survey(instruction.body);
      survey(instruction.otherwise);
    }
  }

  void emit(const std::string& line) { lines_.push_back(std::string(2 * depth_, ' ') + line); }

  std::vector<std::string> parameters() {
    std::vector<std::string> list;
    for (const Memory& memory : kernel_.memories) {
      taken_.insert(memory.name);
      if (memory.space != Space::Global) continue;
      list.push_back(fmt::format("{}{}* {}", memory.written ? "" : "const ",
                                 gpucg::nameOf(memory.type), memory.name));
    }
    for (const ScalarArgument& scalar : kernel_.scalars) {
      taken_.insert(nameOf(scalar));
      list.push_back(fmt::format("{} {}", gpucg::nameOf(scalar.type), nameOf(scalar)));
    }
    if (kernel_.canFail) list.emplace_back("i32* error");
    return list;
  }

  void printHeader() {
    lines_.push_back(fmt::format("kernel {}(", kernel_.name));
    const std::size_t margin = lines_.back().size();
    for (const std::string& parameter : parameters()) {
      if (lines_.back().size() > margin) {
        lines_.back() += ',';
        if (lines_.back().size() + parameter.size() + 4 > kLineWidth) {
          lines_.emplace_back(margin - 1, ' ');
        }
        lines_.back() += ' ';
      }
      lines_.back() += parameter;
    }
    lines_.back() += ") {";
    emit(fmt::format("threads {}, resident blocks {}", kernel_.threads, kernel_.residentBlocks));
    if (kernel_.clusterBlocks() > 1)
      emit(fmt::format("cluster {}", fmt::join(kernel_.cluster, " x ")));
    for (int number = 0; const TensorMap& map : kernel_.tensorMaps) printMap(number++, map);
    for (const Memory& memory : kernel_.memories) {
      if (memory.zeroed) emit(fmt::format("zeroed {}[{}]", memory.name, textOf(*memory.zeroed)));
      if (memory.space != Space::Shared) continue;
      emit(fmt::format("shared {} {}[{}] at byte {}{}", gpucg::nameOf(memory.type), memory.name,
                       memory.elements, memory.byteOffset, memory.hasGaps ? ", with gaps" : ""));
    }
    lines_.emplace_back();
  }

  std::string textOf(const LaunchValue& value) const {
    return value.scalar ? nameOf(kernel_.scalars.at(*value.scalar))
                        : std::to_string(value.constant);
  }

  void printMap(int number, const TensorMap& map) {
    const auto text = [&](const LaunchValue& value) { return textOf(value); };
    emit(fmt::format("map{} of {}[{}]: sizes [{}], strides [{}], box [{}], swizzle {}{}", number,
                     kernel_.memories.at(map.memory).name, textOf(map.offset),
                     joined(mapped(map.sizes, text), ", "), joined(mapped(map.strides, text), ", "),
                     fmt::join(map.box, ", "), map.swizzleBytes, map.roundsToTf32 ? ", tf32" : ""));
  }

  void print(const Block& block) {
    for (const Instruction& instruction : block) {
      ++position_;
      unfoldLongInputs(instruction);
      if (std::optional<Expression> value = pureValue(instruction)) {
        define(instruction, std::move(*value), block);
        continue;
      }
      lineNumbers_[&instruction] = lines_.size();
      emit(statement(instruction));
      if (instruction.op == Op::If || instruction.op == Op::For) printBlocks(instruction);
    }
  }

  void printBlocks(const Instruction& instruction) {
    printIndented(instruction.body);
    if (!instruction.otherwise.empty()) {
      emit("} else {");
      printIndented(instruction.otherwise);
    }
    emit("}");
  }

  void printIndented(const Block& block) {
    ++depth_;
    print(block);
    --depth_;
  }

  void define(const Instruction& instruction, Expression value, const Block& block) {
    const RegisterId id = instruction.results.at(0);
    const bool named = !kernel_.registers.at(id).name.empty();
    const bool coordinate = instruction.op == Op::ThreadId || instruction.op == Op::BlockId;
    value.folded = instruction.op == Op::Apply;
    const bool needsLine = value.folded ? named || !canFold(id, value, block) : coordinate && named;
    values_.at(id) = std::move(value);
    if (needsLine) unfold(id);
  }

  /// A value does not move into another block, or past an assignment to what it reads.
  bool canFold(RegisterId id, const Expression& value, const Block& block) const {
    const Usage& usage = usage_[id];
    if (usage.uses != 1 || usage.usedIn != &block) return false;
    return std::ranges::none_of(value.variables, [&](RegisterId variable) {
      const std::vector<int>& assignedAt = usage_[variable].assignedAt;
      const auto next = std::ranges::upper_bound(assignedAt, position_);
      return next != assignedAt.end() && *next < usage.usedAt;
    });
  }

  /// Gives the register's expression a line of its own.
  void unfold(RegisterId id) {
    const std::string value = std::move(values_[id].text);
    emit(fmt::format("{} = {}", declaration({id}), value));
  }

  void unfoldLongInputs(const Instruction& instruction) {
    std::vector<RegisterId> inputs = inputsOf(instruction);
    const auto width = [&](RegisterId id) {
      return values_[id].folded ? values_[id].text.size() : 0;
    };
    std::size_t total = 0;
    for (const RegisterId input : inputs) {
      // A loop's header would seem to compute its bounds again in each iteration.
      const bool varies = instruction.op == Op::For && !values_[input].variables.empty();
      if (values_[input].folded && varies) unfold(input);
      total += width(input);
    }
    while (total > kFoldedWidth) {
      const RegisterId longest = std::ranges::max(inputs, {}, width);
      total -= width(longest);
      unfold(longest);
    }
  }

  std::string freshName(const std::string& wanted) {
    int& next = suffixes_[wanted];
    for (;; ++next) {
      std::string name = wanted;
      if (wanted.empty()) name = fmt::format("t{}", next);
      if (!wanted.empty() && next > 0) name = fmt::format("{}_{}", wanted, next);
      if (taken_.insert(name).second) return name;
    }
  }

  /// Names registers of one type, as in `f32 a, b`.
  std::string declaration(const std::vector<RegisterId>& registers) {
    for (const RegisterId id : registers) {
      values_.at(id) = {.text = freshName(kernel_.registers.at(id).name)};
    }
    return fmt::format("{} {}", gpucg::nameOf(typeOf(registers.at(0))), list(registers));
  }

  Type typeOf(RegisterId id) const { return kernel_.registers.at(id).type; }

  std::string list(std::span<const RegisterId> registers) const {
    std::vector<std::string_view> texts;
    for (const RegisterId id : registers) texts.emplace_back(values_[id].text);
    return fmt::to_string(fmt::join(texts, ", "));
  }

  std::optional<Expression> pureValue(const Instruction& instruction) const {
    switch (instruction.op) {
      case Op::Constant: {
        const std::string text = toString(instruction.constant);
        return Expression{text, text.starts_with('-') ? Level::Prefix : Level::Atom};
      }
      case Op::Argument:
        return Expression{nameOf(kernel_.scalars.at(instruction.immediate))};
      case Op::ThreadId:
        return Expression{"thread"};
      case Op::ClusterRank:
        return Expression{"cluster_rank()"};
      case Op::BlockId:
        return Expression{std::string("block.") +
                          std::string_view("xyz").at(instruction.immediate)};
      case Op::Apply: {
        Expression value = application(instruction);
        for (const RegisterId operand : instruction.operands) {
          const std::vector<RegisterId>& variables = values_[operand].variables;
          value.variables.insert(value.variables.end(), variables.begin(), variables.end());
        }
        return value;
      }
      default:
        return std::nullopt;
    }
  }

  Expression application(const Instruction& instruction) const {
    const Scalar op = instruction.scalar;
    const auto operand = [&](int i) -> auto& { return values_[instruction.operands.at(i)]; };
    const Type result = typeOf(instruction.results.at(0));
    if (op == Scalar::Select) {
      return {fmt::format("{} ? {} : {}", bracketedBelow(Level::Logic, operand(0)),
                          bracketedBelow(Level::Logic, operand(1)),
                          bracketedBelow(Level::Logic, operand(2))),
              Level::Choice};
    }
    if (op == Scalar::Neg || op == Scalar::Not) {
      const char* negation = result == Type::Bool ? "!" : "~";
      return {(op == Scalar::Neg ? "-" : negation) + bracketedBelow(Level::Atom, operand(0)),
              Level::Prefix};
    }
    std::string infix(infoOf(op).infix);
    if (infix.empty() || instruction.relaxed) {
      return {fmt::format("{}({})", functionOf(instruction), list(instruction.operands))};
    }
    const Level level = levelOf(op, typeOf(instruction.operands.at(0)));
    if (level == Level::Logic && op != Scalar::Xor) infix += infix;
    return {fmt::format("{} {} {}", sideOf(op, level, operand(0), true), infix,
                        sideOf(op, level, operand(1), false)),
            level, op};
  }

  std::string functionOf(const Instruction& instruction) const {
    const std::string_view type = gpucg::nameOf(typeOf(instruction.results.at(0)));
    if (instruction.scalar == Scalar::Cast) return std::string(type);
    if (instruction.scalar == Scalar::Bitcast) return fmt::format("bitcast<{}>", type);
    return fmt::format("{}{}", instruction.relaxed ? "relaxed_" : "",
                       infoOf(instruction.scalar).name);
  }

  std::string statement(const Instruction& instruction) {
    const auto operand = [&](int i) -> auto& { return values_[instruction.operands.at(i)].text; };
    switch (instruction.op) {
      case Op::Declare: {
        const RegisterId id = instruction.results.at(0);
        std::string line = fmt::format("var {} = {}", declaration({id}), operand(0));
        values_[id].variables = {id};
        return line;
      }
      case Op::Assign:
        return fmt::format("{} = {}", operand(0), operand(1));
      case Op::If:
        return fmt::format("if ({}) {{", operand(0));
      case Op::For: {
        const std::string start = declaration(instruction.results);
        const std::string counter = list(instruction.results);
        return fmt::format("for ({} = {}; {} < {}; {} += {}) {{", start, operand(0), counter,
                           bracketedBelow(Level::Sum, values_[instruction.operands.at(1)]), counter,
                           operand(2));
      }
      case Op::Fail:
        return fmt::format("fail({}) if {}", instruction.immediate, operand(0));
      case Op::Comment:
        return "// " + instruction.text;
      default:
        break;
    }
    std::string line = effect(instruction);
    if (!instruction.results.empty()) line = declaration(instruction.results) + " = " + line;
    if (!instruction.mask) return line;
    const bool givesZeros = !instruction.results.empty() || instruction.op == Op::CopyAsync;
    return fmt::format("{} if {}{}", line, values_[*instruction.mask].text,
                       givesZeros ? " else 0" : "");
  }

  std::string element(MemoryId memory, RegisterId offset) const {
    return fmt::format("{}[{}]", kernel_.memories.at(memory).name, values_[offset].text);
  }

  std::string effect(const Instruction& instruction) const {
    const std::span<const RegisterId> operands = instruction.operands;
    if (instruction.op == Op::Load) return element(instruction.memory, operands[0]);
    if (instruction.op != Op::Store)
      return fmt::format("{}({})", calleeOf(instruction), argumentsOf(instruction));
    const std::string values = list(operands.subspan(1));
    return element(instruction.memory, operands[0]) +
           (operands.size() == 2 ? " = " + values : " = {" + values + "}");
  }

  static std::string calleeOf(const Instruction& instruction) {
    const std::string_view name = infoOf(instruction.op).name;
    switch (instruction.op) {
      case Op::Atomic:
        return fmt::format("atomic_{}",
                           instruction.combines ? infoOf(*instruction.combines).name : "store");
      case Op::LoadMatrix:
      case Op::StoreMatrix:
        return fmt::format("{}{}", name, instruction.immediate == 1 ? "_transposed" : "");
      case Op::MatrixMultiply:
      case Op::MultiplyAsync:
        return std::string(nameOf(instruction.matrix));
      default:
        return fmt::format("{}{}", instruction.relaxed ? "relaxed_" : "", name);
    }
  }

  std::string argumentsOf(const Instruction& instruction) const {
    const std::span<const RegisterId> operands = instruction.operands;
    const int immediate = instruction.immediate;
    const auto place = [&] { return element(instruction.memory, operands[0]); };
    const auto source = [&] { return element(instruction.source, operands[1]); };
    const auto from = [&](std::size_t first) { return list(operands.subspan(first)); };
    switch (instruction.op) {
      case Op::ArgumentAt:
        return fmt::format("{}, {}", nameOf(kernel_.scalars.at(immediate)), from(0));
      case Op::PickMemory:
        return fmt::format("{}, {} of {}", kernel_.memories.at(instruction.memory).name, from(0),
                           immediate);
      case Op::LoadMatrix:
      case Op::StoreMatrix:
      case Op::Atomic:
      case Op::Prefetch:
      case Op::Publish:
      case Op::Await:
      case Op::FetchAdd:
        return operands.size() == 1 ? place() : fmt::format("{}, {}", place(), from(1));
      case Op::StoreToPeer:
        return fmt::format("{}, rank {}, {}", place(), values_[operands[1]].text, from(2));
      case Op::SendToPeer:
        return fmt::format("{}, rank {}, {}, {}", place(), values_[operands[1]].text, from(3),
                           element(instruction.source, operands[2]));
      case Op::CopyAsync:
        return fmt::format("{}, {}, {} bytes", place(), source(), immediate);
      case Op::WaitCopies:
      case Op::WaitStores:
      case Op::WaitProducts:
        return fmt::format("leave {}", immediate);
      case Op::ShuffleXor:
        return fmt::format("{}, {}", from(0), immediate);
      case Op::NamedBarrier:
      case Op::NamedArrive:
        return fmt::format("{}, {} threads", from(0), immediate);
      case Op::InitMbarrier:
        return fmt::format("{}, {} arrivals", place(), immediate);
      case Op::Arrive:
        return operands.size() == 1 ? place()
                                    : fmt::format("{}, expect {} bytes", place(), from(1));
      case Op::ArriveAtPeer:
        return fmt::format("{}, rank {}", place(), from(1));
      case Op::WaitMbarrier:
        return fmt::format("{}, parity {}", place(), from(1));
      case Op::LoadTensor:
        return fmt::format("{}, map{}[{}], {}", place(), immediate, from(2), source());
      case Op::MulticastTensor:
        return fmt::format("{}, map{}[{}], {}, peers {}", place(), immediate, from(3), source(),
                           values_[operands[2]].text);
      case Op::StoreTensor:
        return fmt::format("map{}[{}], {}", immediate, from(1), place());
      case Op::MultiplyAsync:
        return argumentsOfProduct(instruction);
      case Op::SetRegisters:
        return std::to_string(immediate);
      default:
        return from(0);
    }
  }

  std::string argumentsOfProduct(const Instruction& product) const {
    const auto [a, c] = registersOf(product);
    const auto tile = [&](MemoryId memory, std::size_t i) {
      return fmt::format("{} ({})", element(memory, product.operands[1 + i]),
                         describe(product.tiles[i]));
    };
    return fmt::format("{{{}}}, {}, {}, accumulate {}", list(c),
                       a.empty() ? tile(product.source, 1) : "{" + list(a) + "}",
                       tile(product.memory, 0), values_[product.operands[0]].text);
  }

  const Kernel& kernel_;
  std::vector<Usage> usage_;
  std::vector<Expression> values_;
  std::unordered_set<std::string> taken_ = {"thread", "block", "error"};
  std::unordered_map<std::string, int> suffixes_;
  std::vector<std::string> lines_;
  std::unordered_map<const Instruction*, std::size_t> lineNumbers_;
  int position_ = 0;
  std::size_t depth_ = 1;
};

}  // namespace

std::string toString(const Kernel& kernel) { return Printer(kernel).text(); }

std::string lineOf(const Kernel& kernel, const Instruction& statement) {
  return Printer(kernel).lineOf(statement);
}

}  // namespace gpucg::thread
