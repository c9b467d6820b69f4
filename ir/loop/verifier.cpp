#include "ir/loop/verifier.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace gpucg::loop {
namespace {

bool allUniform(std::span<const Index> indices) {
  return std::ranges::all_of(indices, &Index::isUniform);
}

bool hasAxis(std::span<const Axis> axes, const std::string& name) {
  return std::ranges::find(axes, name, &Axis::name) != axes.end();
}

class Verifier {
 public:
  explicit Verifier(const Module& module) : module_(module), ready_(module.buffers.size()) {}

  void run() {
    verifyBuffers();
    verifyConditions();
    for (std::size_t i = 0; i < module_.nests.size(); ++i) verifyNest(module_.nests[i], i);
    verifyOutputs();
  }

 private:
  template <class... Args>
  void expect(bool holds, fmt::format_string<Args...> text, Args&&... args) const {
    if (holds) return;
    internalError("invalid loops in {}{}: {}", module_.name, place_,
                  fmt::format(text, std::forward<Args>(args)...));
  }

  const Buffer& bufferAt(BufferId id) const {
    expect(id >= 0 && id < std::ssize(module_.buffers), "there is no buffer {}", id);
    return module_.buffers[id];
  }

  void verifyBuffers() {
    std::set<std::string> names;
    for (std::size_t i = 0; i < module_.buffers.size(); ++i) {
      const Buffer& buffer = module_.buffers[i];
      expect(names.insert(buffer.name).second, "two buffers are named {}", buffer.name);
      expect(buffer.sizes.size() == buffer.strides.size(), "{} has {} sizes but {} strides",
             buffer.name, buffer.sizes.size(), buffer.strides.size());
      expect(allUniform(buffer.sizes) && allUniform(buffer.strides),
             "the layout of {} is not uniform", buffer.name);
      ready_[i] = buffer.role == BufferRole::Input;
      expect(i == 0 || !ready_[i] || ready_[i - 1], "the input {} follows other buffers",
             buffer.name);
    }
  }

  void verifyConditions() const {
    for (const Condition& fact : module_.assumptions) {
      expect(fact.value.isUniform(), "the assumption {} is not uniform", toString(fact));
    }
    for (const Requirement& requirement : module_.requirements) {
      for (const Condition& condition : requirement.anyOf) {
        expect(condition.value.isUniform(), "the requirement {} is not uniform",
               toString(condition));
      }
    }
  }

  void verifyOutputs() {
    place_.clear();
    std::set<BufferId> listed;
    for (const BufferId id : module_.outputs) {
      const Buffer& buffer = bufferAt(id);
      expect(buffer.role == BufferRole::Output, "{} lacks the role of an output", buffer.name);
      expect(listed.insert(id).second, "the output {} is listed twice", buffer.name);
      expect(ready_[id], "the output {} is never stored", buffer.name);
    }
    for (BufferId id = 0; id < std::ssize(module_.buffers); ++id) {
      expect(module_.buffers[id].role != BufferRole::Output || listed.contains(id),
             "the output {} is not listed", module_.buffers[id].name);
    }
  }

  void verifyNest(const Nest& nest, std::size_t number) {
    nest_ = &nest;
    varies_.clear();
    place_ = fmt::format(", nest {}", number);
    expect(!nest.stores.empty(), "it stores nothing");
    const std::string nestPlace = ", the nest of " + bufferAt(nest.stores.front().buffer).name;
    place_ = nestPlace;
    verifyAxes();
    for (const Node& node : nest.nodes) {
      place_ = fmt::format("{}, node {}", nestPlace, varies_.size());
      const bool varies = verifyUses(node);
      verifyNode(node);
      varies_.push_back(varies && node.kind != NodeKind::Reduce);
    }
    place_ = nestPlace;
    for (const Store& store : nest.stores) verifyStore(store);
  }

  void verifyAxes() const {
    std::set<std::string> names;
    for (const auto* axes : {&nest_->axes, &nest_->reduced}) {
      for (const Axis& axis : *axes) {
        expect(names.insert(axis.name).second, "two axes are named {}", axis.name);
        expect(axis.extent.isUniform(), "the extent of {} is not uniform", axis.name);
        expect(axis.extent.asConstant().value_or(0) >= 0, "the extent of {} is negative",
               axis.name);
      }
    }
  }

  Type typeOf(NodeId id) const {
    expect(id >= 0 && id < std::ssize(varies_), "node {} does not come before its use", id);
    return nest_->nodes[id].type;
  }

  void expectType(std::string_view what, Type actual, Type wanted) const {
    expect(actual == wanted, "{} is {}, not {}", what, nameOf(actual), nameOf(wanted));
  }

  /// Returns whether any of them varies along the reduced axes.
  bool verifyIndices(std::span<const Index> indices) const {
    bool varies = false;
    for (const Index& index : indices) {
      forEachAtom(index, [&](const Atom& atom) {
        if (atom.kind() == AtomKind::Loaded) {
          expectType("a value in an index", typeOf(atom.node()), Type::I64);
          varies = varies || varies_[atom.node()];
        } else if (atom.kind() == AtomKind::Variable) {
          const bool isReduced = hasAxis(nest_->reduced, atom.name());
          expect(isReduced || hasAxis(nest_->axes, atom.name()), "{} is not an axis", atom.name());
          varies = varies || isReduced;
        } else if (atom.kind() == AtomKind::FloorDiv || atom.kind() == AtomKind::Mod) {
          expect(atom.right().isUniform(), "the divisor {} is not uniform", toString(atom.right()));
        }
      });
    }
    return varies;
  }

  /// Returns whether anything that the node uses varies along the reduced axes.
  bool verifyUses(const Node& node) const {
    bool varies = verifyIndices(node.indices);
    for (const NodeId operand : node.operands) {
      typeOf(operand);
      varies = varies || varies_[operand];
    }
    if (!node.guard) return varies;
    expect(node.kind == NodeKind::Load || node.kind == NodeKind::Check,
           "only loads and checks have guards");
    expectType("the guard", typeOf(*node.guard), Type::Bool);
    return varies || varies_[*node.guard];
  }

  void expectShape(const Node& node, std::size_t operands, std::size_t indices) const {
    expect(node.operands.size() == operands, "it has {} operands, not {}", node.operands.size(),
           operands);
    expect(node.indices.size() == indices, "it has {} indices, not {}", node.indices.size(),
           indices);
  }

  void verifyNode(const Node& node) const {
    const bool applies = node.kind == NodeKind::Apply;
    expect(!node.rounds || (applies && node.op == Scalar::Cast), "only a cast rounds");
    expect(!node.relaxed || (applies && isFloat(node.type)), "only a float function is relaxed");
    switch (node.kind) {
      case NodeKind::Constant:
        expectShape(node, 0, 0);
        expectType("the constant", node.constant.type(), computeType(node.type));
        break;
      case NodeKind::Index:
        expectShape(node, 0, 1);
        expectType("the index", node.type, Type::I64);
        break;
      case NodeKind::Test:
        expectShape(node, 0, 1);
        expectType("the test", node.type, Type::Bool);
        break;
      case NodeKind::Apply:
        verifyApply(node);
        break;
      case NodeKind::Load:
        verifyLoad(node);
        break;
      case NodeKind::Check:
        verifyCheck(node);
        break;
      case NodeKind::Reduce:
        verifyReduce(node);
        break;
    }
  }

  void verifyApply(const Node& node) const {
    const ScalarInfo& info = infoOf(node.op);
    expect(node.op < Scalar::MulHighUnsigned, "{} belongs to the Thread level", info.name);
    expectShape(node, info.arity, 0);
    const Type type = typeOf(node.operands.back());
    expect(accepts(node.op, type), "{} does not take {}", info.name, nameOf(type));
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      expectType(fmt::format("operand {} of {}", i, info.name), typeOf(node.operands[i]),
                 node.op == Scalar::Select && i == 0 ? Type::Bool : type);
    }
    if (node.op == Scalar::Bitcast) {
      expect(node.type != Type::Bool && byteSize(node.type) == byteSize(type),
             "there is no bitcast from {} to {}", nameOf(type), nameOf(node.type));
    } else if (node.op != Scalar::Cast) {
      expectType(info.name, node.type, isComparison(node.op) ? Type::Bool : type);
    }
  }

  void verifyLoad(const Node& node) const {
    const Buffer& buffer = bufferAt(node.buffer);
    expectShape(node, 0, buffer.sizes.size());
    expectType("the load of " + buffer.name, node.type, buffer.type);
    expect(ready_[node.buffer], "no earlier nest stores {}", buffer.name);
  }

  void verifyCheck(const Node& node) const {
    expectShape(node, 1, 0);
    expectType("the check", node.type, Type::Bool);
    expectType("the checked value", typeOf(node.operands[0]), Type::Bool);
    expect(node.failure >= 0 && node.failure < std::ssize(module_.failures),
           "there is no failure {}", node.failure);
  }

  void verifyReduce(const Node& node) const {
    const bool picks = node.reducer == Reducer::ArgMax || node.reducer == Reducer::ArgMin;
    const bool isLogic = node.reducer == Reducer::Any || node.reducer == Reducer::All;
    expectShape(node, picks ? 2 : 1, 0);
    const Type type = typeOf(node.operands[0]);
    expect(isLogic == (type == Type::Bool), "{} does not take {}", nameOf(node.reducer),
           nameOf(type));
    if (picks) expectType("the position", typeOf(node.operands[1]), Type::I64);
    expectType(nameOf(node.reducer), node.type, picks ? Type::I64 : type);
  }

  void verifyStore(const Store& store) {
    const Buffer& buffer = bufferAt(store.buffer);
    expect(buffer.role != BufferRole::Input, "it stores the input {}", buffer.name);
    expect(!ready_[store.buffer], "{} is stored twice", buffer.name);
    ready_[store.buffer] = true;
    expect(store.subscripts.size() == buffer.sizes.size(), "{} has rank {}, but {} subscripts",
           buffer.name, buffer.sizes.size(), store.subscripts.size());
    expectType("the value for " + buffer.name, typeOf(store.value), buffer.type);

    const bool spreads = verifyIndices(store.subscripts);
    expect(spreads || !varies_[store.value],
           "the value for {} varies along a reduced axis, but its subscripts do not", buffer.name);
    // Equal sizes may be spelled differently, so only a constant difference is surely a fault.
    const Index writes = volumeOf(nest_->axes) * (spreads ? volumeOf(nest_->reduced) : Index(1));
    const Index elements = product(buffer.sizes);
    expect((writes - elements).asConstant().value_or(0) == 0,
           "{} has {} elements, but is written {} times", buffer.name, toString(elements),
           toString(writes));
  }

  const Module& module_;
  std::vector<bool> ready_;  ///< For each buffer, whether it holds its values by now.
  const Nest* nest_ = nullptr;
  std::vector<bool> varies_;  ///< For each node so far, whether it varies along a reduced axis.
  std::string place_;
};

}  // namespace

void verify(const Module& module) { Verifier(module).run(); }

}  // namespace gpucg::loop
