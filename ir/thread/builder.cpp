#include "ir/thread/builder.h"

#include <algorithm>
#include <array>

#include "ir/hash.h"
#include "ir/ranges.h"
#include "ir/thread/dead_code.h"

namespace gpucg::thread {
namespace {

std::vector<RegisterId> idsOf(std::span<const Value> values) { return mapped(values, &Value::id); }

std::vector<RegisterId> idsOf(std::initializer_list<Value> first, std::span<const Value> rest) {
  std::vector<RegisterId> ids = idsOf(first);
  extend(ids, idsOf(rest));
  return ids;
}

std::optional<RegisterId> idOf(Mask mask) {
  return mask ? std::optional(mask->id()) : std::nullopt;
}

}  // namespace

Type Value::type() const { return builder_->kernel().registers[id_].type; }

Value Operand::as(Builder& builder, Type type) const {
  if (value_) return *value_;
  if (!isFloat(literal_.type())) return builder.integer(type, literal_.integer());
  ensure(isFloat(type), "the literal {} stands beside an {}", literal_.real(), nameOf(type));
  return builder.real(type, literal_.real());
}

std::size_t Builder::PureKeyHash::operator()(const PureKey& key) const {
  std::size_t hash = 0;
  for (const std::int64_t word : key.words) hash = mixHash(hash, static_cast<std::size_t>(word));
  return hash;
}

Builder::Builder(Kernel header) : kernel_(std::move(header)), open_(1) {
  kernel_.registers = {};
  kernel_.body = {};
}

MemoryId Builder::addMemory(Memory memory) {
  kernel_.memories.push_back(std::move(memory));
  return static_cast<MemoryId>(kernel_.memories.size() - 1);
}

Value Builder::newRegister(Type type) {
  kernel_.registers.edit().push_back({.type = type});
  facts_.emplace_back();
  return {*this, static_cast<RegisterId>(facts_.size() - 1)};
}

Values Builder::append(Instruction instruction, std::span<const Type> results) {
  if (instruction.mask && facts_[*instruction.mask].constant == Number::ofInteger(Type::Bool, 1)) {
    instruction.mask.reset();
  }
  Values values = mapped(results, [&](Type type) { return newRegister(type); });
  instruction.results = idsOf(values);
  kernel_.canFail = kernel_.canFail || instruction.op == Op::Fail;
  open_.back().instructions.push_back(std::move(instruction));
  return values;
}

Value Builder::pure(Instruction instruction, Type result) {
  const std::array types = {result};
  if (std::ranges::any_of(instruction.operands,
                          [&](RegisterId id) { return facts_[id].assignable; })) {
    return append(std::move(instruction), types)[0];
  }
  PureKey key{.words = {static_cast<std::int64_t>(instruction.op),
                        static_cast<std::int64_t>(result),
                        static_cast<std::int64_t>(instruction.scalar), instruction.relaxed ? 1 : 0,
                        instruction.constant.integer(), instruction.immediate}};
  key.words.insert(key.words.end(), instruction.operands.begin(), instruction.operands.end());
  for (const OpenBlock& block : open_) {
    const auto found = block.pure.find(key);
    if (found != block.pure.end()) return {*this, found->second};
  }
  const Value value = append(std::move(instruction), types)[0];
  open_.back().pure.emplace(std::move(key), value.id());
  return value;
}

Value Builder::constant(Number number) {
  const Value value = pure({.op = Op::Constant, .constant = number}, number.type());
  facts_[value.id()].constant = number;
  return value;
}

std::optional<Number> Builder::constantOf(Value value) const { return facts_[value.id()].constant; }

int Builder::scalarFor(Type type, const HostValue& value) {
  std::vector<ScalarArgument>& scalars = kernel_.scalars;
  const auto found = std::ranges::find_if(scalars, [&](const ScalarArgument& argument) {
    return argument.type == type && argument.value == value;
  });
  const int place = static_cast<int>(found - scalars.begin());
  if (found == scalars.end()) scalars.push_back({.type = type, .value = value});
  return place;
}

Value Builder::argument(Type type, const HostValue& value) {
  return pure({.op = Op::Argument, .immediate = scalarFor(type, value)}, type);
}

int Builder::addArguments(Type type, std::span<const HostValue> values) {
  const auto first = static_cast<int>(kernel_.scalars.size());
  for (const HostValue& value : values) kernel_.scalars.push_back({.type = type, .value = value});
  return first;
}

Value Builder::argumentAt(int first, Value place) {
  return pure({.op = Op::ArgumentAt, .operands = {place.id()}, .immediate = first},
              kernel_.scalars.at(first).type);
}

void Builder::pickMemory(MemoryId first, int count, Value place) {
  append({.op = Op::PickMemory, .operands = {place.id()}, .memory = first, .immediate = count});
}

LaunchValue Builder::launchValue(const Index& value) {
  if (const auto constant = value.asConstant()) return {.constant = *constant};
  return {.scalar = scalarFor(Type::I64, {.operand = value})};
}

int Builder::addTensorMap(const TensorMapOf<Index>& map) {
  const auto atLaunch = [&](const Index& value) { return launchValue(value); };
  kernel_.tensorMaps.push_back({.memory = map.memory,
                                .offset = launchValue(map.offset),
                                .sizes = mapped(map.sizes, atLaunch),
                                .strides = mapped(map.strides, atLaunch),
                                .box = map.box,
                                .swizzleBytes = map.swizzleBytes,
                                .roundsToTf32 = map.roundsToTf32});
  return static_cast<int>(kernel_.tensorMaps.size() - 1);
}

void Builder::zeroBeforeLaunch(MemoryId global, const Index& elements) {
  kernel_.memories.at(global).written = true;
  kernel_.memories[global].zeroed = launchValue(elements);
}

Value Builder::threadId() { return pure({.op = Op::ThreadId}, Type::I32); }

Value Builder::blockId(int dimension) {
  return pure({.op = Op::BlockId, .immediate = dimension}, Type::I32);
}

Value Builder::apply(Scalar op, Type result, std::span<const Value> operands, bool relaxed) {
  // Folding to an assignable operand would give the caller its later values, not this one.
  const auto folded = fold(op, result, operands);
  if (folded && !facts_[folded->id()].assignable) return *folded;
  return pure({.op = Op::Apply, .operands = idsOf(operands), .scalar = op, .relaxed = relaxed},
              result);
}

Value Builder::pack(Value low, Value high) {
  return pure({.op = Op::Pack, .operands = {low.id(), high.id()}}, Type::I32);
}

Value Builder::declare(Value initial) {
  const Value value =
      append({.op = Op::Declare, .operands = {initial.id()}}, std::array{initial.type()})[0];
  facts_[value.id()].assignable = true;
  return value;
}

void Builder::assign(Value declared, Value value) {
  append({.op = Op::Assign, .operands = {declared.id(), value.id()}});
}

Values Builder::load(MemoryId memory, Value offset, Type type, int count, Mask mask) {
  return append({.op = Op::Load, .operands = {offset.id()}, .mask = idOf(mask), .memory = memory},
                std::vector(count, type));
}

void Builder::store(MemoryId memory, Value offset, std::span<const Value> values, Mask mask) {
  append(
      {.op = Op::Store, .operands = idsOf({offset}, values), .mask = idOf(mask), .memory = memory});
}

void Builder::atomic(MemoryId global, Value offset, Value value, std::optional<Scalar> combines,
                     Mask mask) {
  append({.op = Op::Atomic,
          .operands = {offset.id(), value.id()},
          .mask = idOf(mask),
          .combines = combines,
          .memory = global});
}

void Builder::prefetch(MemoryId global, Value offset, Mask mask) {
  append({.op = Op::Prefetch, .operands = {offset.id()}, .mask = idOf(mask), .memory = global});
}

void Builder::copyAsync(MemoryId shared, Value to, MemoryId global, Value from, int bytes,
                        Mask mask) {
  append({.op = Op::CopyAsync,
          .operands = {to.id(), from.id()},
          .mask = idOf(mask),
          .memory = shared,
          .source = global,
          .immediate = bytes});
}

void Builder::commitCopies() { append({.op = Op::CommitCopies}); }

void Builder::waitCopies(int pendingGroups) {
  append({.op = Op::WaitCopies, .immediate = pendingGroups});
}

Values Builder::loadMatrix(MemoryId shared, Value offset, int count, bool transposed) {
  return append({.op = Op::LoadMatrix,
                 .operands = {offset.id()},
                 .memory = shared,
                 .immediate = transposed ? 1 : 0},
                std::vector(count, Type::I32));
}

Values Builder::matrixMultiply(MatrixOp matrix, std::span<const Value> a, std::span<const Value> b,
                               std::span<const Value> c) {
  Instruction instruction{.op = Op::MatrixMultiply, .matrix = matrix};
  for (const std::span<const Value> part : {a, b, c}) {
    for (const Value value : part) instruction.operands.push_back(value.id());
  }
  return append(std::move(instruction), std::vector(c.size(), c.front().type()));
}

Value Builder::shuffleXor(Value value, int lanes) {
  return append({.op = Op::ShuffleXor, .operands = {value.id()}, .immediate = lanes},
                std::array{value.type()})[0];
}

Value Builder::shuffle(Value value, Value lane) {
  return append({.op = Op::Shuffle, .operands = {value.id(), lane.id()}},
                std::array{value.type()})[0];
}

Value Builder::elect() { return append({.op = Op::Elect}, std::array{Type::Bool})[0]; }

void Builder::storeMatrix(MemoryId shared, Value offset, std::span<const Value> matrices,
                          bool transposed) {
  append({.op = Op::StoreMatrix,
          .operands = idsOf({offset}, matrices),
          .memory = shared,
          .immediate = transposed ? 1 : 0});
}

void Builder::barrier() { append({.op = Op::Barrier}); }

void Builder::warpBarrier() { append({.op = Op::WarpBarrier}); }

void Builder::namedBarrier(Value number, int threads) {
  append({.op = Op::NamedBarrier, .operands = {number.id()}, .immediate = threads});
}

void Builder::namedArrive(Value number, int threads) {
  append({.op = Op::NamedArrive, .operands = {number.id()}, .immediate = threads});
}

Value Builder::clusterRank() {
  if (kernel_.clusterBlocks() == 1) return integer(Type::I32, 0);
  return pure({.op = Op::ClusterRank}, Type::I32);
}

void Builder::clusterArrive(bool releases) {
  append({.op = Op::ClusterArrive, .relaxed = !releases});
}

void Builder::clusterWait() { append({.op = Op::ClusterWait}); }

void Builder::storeToPeer(MemoryId shared, Value rank, Value offset, std::span<const Value> values,
                          Mask mask) {
  append({.op = Op::StoreToPeer,
          .operands = idsOf({offset, rank}, values),
          .mask = idOf(mask),
          .memory = shared});
}

void Builder::sendToPeer(SharedPlace to, Value rank, std::span<const Value> values,
                         SharedPlace mbarrier, Mask mask) {
  append({.op = Op::SendToPeer,
          .operands = idsOf({to.offset, rank, mbarrier.offset}, values),
          .mask = idOf(mask),
          .memory = to.memory,
          .source = mbarrier.memory});
}

Values Builder::signal(Op op, MemoryId global, Value offset, Value operand, Order order,
                       Mask mask) {
  return append({.op = op,
                 .operands = {offset.id(), operand.id()},
                 .mask = idOf(mask),
                 .relaxed = order == Order::Relaxed,
                 .memory = global},
                std::vector(infoOf(op).results, operand.type()));
}

void Builder::publish(MemoryId global, Value offset, Value word, Order order, Mask mask) {
  signal(Op::Publish, global, offset, word, order, mask);
}

Value Builder::await(MemoryId global, Value offset, Value least, Order order, Mask mask) {
  return signal(Op::Await, global, offset, least, order, mask)[0];
}

Value Builder::fetchAdd(MemoryId global, Value offset, Value addend, Order order, Mask mask) {
  return signal(Op::FetchAdd, global, offset, addend, order, mask)[0];
}

void Builder::initMbarrier(SharedPlace mbarrier, int arrivals, Mask mask) {
  append({.op = Op::InitMbarrier,
          .operands = {mbarrier.offset.id()},
          .mask = idOf(mask),
          .memory = mbarrier.memory,
          .immediate = arrivals});
}

void Builder::arrive(SharedPlace mbarrier, Mask mask) {
  append({.op = Op::Arrive,
          .operands = {mbarrier.offset.id()},
          .mask = idOf(mask),
          .memory = mbarrier.memory});
}

void Builder::arriveExpecting(SharedPlace mbarrier, Value bytes, Mask mask) {
  append({.op = Op::Arrive,
          .operands = {mbarrier.offset.id(), bytes.id()},
          .mask = idOf(mask),
          .memory = mbarrier.memory});
}

void Builder::arriveAtPeer(SharedPlace mbarrier, Value rank, Mask mask) {
  append({.op = Op::ArriveAtPeer,
          .operands = {mbarrier.offset.id(), rank.id()},
          .mask = idOf(mask),
          .memory = mbarrier.memory});
}

void Builder::waitMbarrier(SharedPlace mbarrier, Value parity) {
  append({.op = Op::WaitMbarrier,
          .operands = {mbarrier.offset.id(), parity.id()},
          .memory = mbarrier.memory});
}

void Builder::loadTensor(SharedPlace to, int map, std::span<const Value> coordinates,
                         SharedPlace mbarrier, Mask mask) {
  append({.op = Op::LoadTensor,
          .operands = idsOf({to.offset, mbarrier.offset}, coordinates),
          .mask = idOf(mask),
          .memory = to.memory,
          .source = mbarrier.memory,
          .immediate = map});
}

void Builder::multicastTensor(SharedPlace to, int map, std::span<const Value> coordinates,
                              SharedPlace mbarrier, Value peers, Mask mask) {
  append({.op = Op::MulticastTensor,
          .operands = idsOf({to.offset, mbarrier.offset, peers}, coordinates),
          .mask = idOf(mask),
          .memory = to.memory,
          .source = mbarrier.memory,
          .immediate = map});
}

void Builder::storeTensor(SharedPlace from, int map, std::span<const Value> coordinates,
                          Mask mask) {
  kernel_.memories.at(kernel_.tensorMaps.at(map).memory).written = true;
  append({.op = Op::StoreTensor,
          .operands = idsOf({from.offset}, coordinates),
          .mask = idOf(mask),
          .memory = from.memory,
          .immediate = map});
}

void Builder::commitStores() { append({.op = Op::CommitStores}); }

void Builder::waitStores(int pendingGroups) {
  append({.op = Op::WaitStores, .immediate = pendingGroups});
}

void Builder::fenceAsync() { append({.op = Op::FenceAsync}); }

void Builder::multiplyAsync(MatrixOp matrix, const SharedOperand& a, const SharedOperand& b,
                            std::span<const Value> c, Value accumulates) {
  append({.op = Op::MultiplyAsync,
          .operands = idsOf({accumulates, b.place.offset, a.place.offset}, c),
          .memory = b.place.memory,
          .source = a.place.memory,
          .matrix = matrix,
          .tiles = {b.tile, a.tile}});
}

void Builder::multiplyAsync(MatrixOp matrix, std::span<const Value> a, const SharedOperand& b,
                            std::span<const Value> c, Value accumulates) {
  std::vector<RegisterId> operands = idsOf({accumulates, b.place.offset}, a);
  extend(operands, idsOf(c));
  append({.op = Op::MultiplyAsync,
          .operands = std::move(operands),
          .memory = b.place.memory,
          .matrix = matrix,
          .tiles = {b.tile}});
}

void Builder::fenceProducts() { append({.op = Op::FenceProducts}); }

void Builder::commitProducts() { append({.op = Op::CommitProducts}); }

void Builder::waitProducts(int pendingGroups) {
  append({.op = Op::WaitProducts, .immediate = pendingGroups});
}

void Builder::setRegisters(int count) { append({.op = Op::SetRegisters, .immediate = count}); }

void Builder::fail(Value condition, int failure) {
  append({.op = Op::Fail, .operands = {condition.id()}, .immediate = failure});
}

void Builder::comment(std::string text) { append({.op = Op::Comment, .text = std::move(text)}); }

Block Builder::nested(const std::function<void()>& body) {
  open_.push_back({.id = ++blocks_});
  if (body) body();
  Block block = std::move(open_.back().instructions);
  open_.pop_back();
  return block;
}

void Builder::when(Value condition, const std::function<void()>& body,
                   const std::function<void()>& otherwise) {
  if (const auto known = constantOf(condition)) {
    if (const auto& taken = known->isZero() ? otherwise : body) taken();
    return;
  }
  append({.op = Op::If,
          .operands = {condition.id()},
          .body = nested(body),
          .otherwise = nested(otherwise)});
}

void Builder::loop(const Operand& start, Value end, const Operand& step,
                   const std::function<void(Value)>& body) {
  Instruction instruction{
      .op = Op::For,
      .operands = {start.as(*this, end.type()).id(), end.id(), step.as(*this, end.type()).id()}};
  const Value counter = newRegister(end.type());
  instruction.results = {counter.id()};
  instruction.body = nested([&] { body(counter); });
  open_.back().instructions.push_back(std::move(instruction));
}

Value Builder::named(Value value, std::string name) {
  std::string& present = kernel_.registers.edit()[value.id()].name;
  if (present.empty() && !constantOf(value)) present = std::move(name);
  return value;
}

bool Builder::isOpen(int scope) const {
  return std::ranges::count(open_, scope, &OpenBlock::id) > 0;
}

Kernel Builder::finish() && {
  kernel_.body = std::move(open_.front().instructions);
  removeDeadCode(kernel_);
  return std::move(kernel_);
}

Value apply(Scalar op, std::initializer_list<Operand> operands) {
  // A selection's condition says nothing about the type of its sides.
  const Operand* typed = std::find_if(operands.begin() + (op == Scalar::Select ? 1 : 0),
                                      operands.end(), [](const Operand& x) { return x.value(); });
  ensure(typed != operands.end(), "{} has only literals", infoOf(op).name);
  const Value model = typed->value().value();
  const Values values =
      mapped(operands, [&](const Operand& x) { return x.as(model.builder(), model.type()); });
  return model.builder().apply(op, isComparison(op) ? Type::Bool : model.type(), values);
}

Value cast(Value value, Type type) { return value.builder().apply(Scalar::Cast, type, {{value}}); }

Value bitcast(Value value, Type type) {
  return value.builder().apply(Scalar::Bitcast, type, {{value}});
}

Value select(Value condition, const Operand& a, const Operand& b) {
  return apply(Scalar::Select, {condition, a, b});
}

Mask both(Mask a, Mask b) {
  if (a && b) return *a & *b;
  return a ? a : b;
}

}  // namespace gpucg::thread
