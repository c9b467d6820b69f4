#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/thread/thread.h"

namespace gpucg::thread {

class Builder;

/// A register of the kernel that is being built. Its operators append instructions.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, RegisterId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  RegisterId id() const { return id_; }
  Type type() const;

 private:
  Builder* builder_ = nullptr;
  RegisterId id_ = 0;
};

/// A value, or a literal that takes the type of the values beside it.
class Operand {
 public:
  // NOLINTBEGIN(*-explicit-*)
  Operand(Value value) : value_(value) {}
  Operand(double literal) : literal_(Number::ofReal(Type::F64, literal)) {}
  Operand(std::integral auto literal)
      : literal_(Number::ofInteger(Type::I64, static_cast<std::int64_t>(literal))) {}
  // NOLINTEND(*-explicit-*)

  const std::optional<Value>& value() const { return value_; }
  Value as(Builder& builder, Type type) const;

 private:
  std::optional<Value> value_;
  Number literal_;
};

using Mask = std::optional<Value>;
using Values = std::vector<Value>;

/// An element of a shared memory.
struct SharedPlace {
  MemoryId memory = 0;
  Value offset;
};

/// An operand of an asynchronous product. Its place is that of its first element before swizzling.
struct SharedOperand {
  SharedPlace place;
  SharedTile tile;
};

/// Whether a signal also orders the accesses around it.
enum class Order : std::uint8_t { Relaxed, Ordered };

/// Appends instructions to a kernel. Equal pure instructions are shared while they are in scope,
/// and trivial integer and boolean arithmetic is folded.
class Builder {
 public:
  /// Starts from the kernel's header, memories and arguments, with no registers and no body.
  explicit Builder(Kernel header);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  Builder(Builder&&) = delete;
  Builder& operator=(Builder&&) = delete;
  ~Builder() = default;

  const Kernel& kernel() const { return kernel_; }
  void allowGaps(MemoryId memory) { kernel_.memories[memory].hasGaps = true; }
  MemoryId addMemory(Memory memory);
  /// The host must be able to compute the indices of these two.
  int addTensorMap(const TensorMapOf<Index>& map);
  void zeroBeforeLaunch(MemoryId global, const Index& elements);

  Value constant(Number number);
  Value integer(Type type, std::int64_t value) { return constant(Number::ofInteger(type, value)); }
  Value real(Type type, double value) { return constant(Number::ofReal(type, value)); }
  Value boolean(bool value) { return integer(Type::Bool, value ? 1 : 0); }
  std::optional<Number> constantOf(Value value) const;

  Value argument(Type type, const HostValue& value);
  /// Adds scalar arguments that lie next to each other, and gives the number of the first.
  int addArguments(Type type, std::span<const HostValue> values);
  /// These two pick among the kernel's parameters, counting from the first that they name.
  Value argumentAt(int first, Value place);
  void pickMemory(MemoryId first, int count, Value place);
  Value threadId();
  Value blockId(int dimension = 0);
  Value apply(Scalar op, Type result, std::span<const Value> operands, bool relaxed = false);

  Value pack(Value low, Value high);

  /// A register that `assign` can change. What is computed from it is never shared.
  Value declare(Value initial);
  void assign(Value declared, Value value);

  Values load(MemoryId memory, Value offset, Type type, int count, Mask mask = {});
  void store(MemoryId memory, Value offset, std::span<const Value> values, Mask mask = {});
  void atomic(MemoryId global, Value offset, Value value, std::optional<Scalar> combines,
              Mask mask = {});
  void prefetch(MemoryId global, Value offset, Mask mask = {});
  void copyAsync(MemoryId shared, Value to, MemoryId global, Value from, int bytes, Mask mask = {});
  void commitCopies();
  void waitCopies(int pendingGroups);
  Values loadMatrix(MemoryId shared, Value offset, int count, bool transposed);
  Values matrixMultiply(MatrixOp matrix, std::span<const Value> a, std::span<const Value> b,
                        std::span<const Value> c);
  Value shuffleXor(Value value, int lanes);
  Value shuffle(Value value, Value lane);
  Value elect();
  void storeMatrix(MemoryId shared, Value offset, std::span<const Value> matrices, bool transposed);

  void barrier();
  void warpBarrier();
  void namedBarrier(Value number, int threads);
  void namedArrive(Value number, int threads);

  Value clusterRank();
  void clusterArrive(bool releases = true);
  void clusterWait();
  void storeToPeer(MemoryId shared, Value rank, Value offset, std::span<const Value> values,
                   Mask mask = {});
  void sendToPeer(SharedPlace to, Value rank, std::span<const Value> values, SharedPlace mbarrier,
                  Mask mask = {});

  /// The last two give 0 where the mask is false.
  void publish(MemoryId global, Value offset, Value word, Order order, Mask mask = {});
  Value await(MemoryId global, Value offset, Value least, Order order, Mask mask = {});
  Value fetchAdd(MemoryId global, Value offset, Value addend, Order order, Mask mask = {});

  void initMbarrier(SharedPlace mbarrier, int arrivals, Mask mask = {});
  void arrive(SharedPlace mbarrier, Mask mask = {});
  void arriveExpecting(SharedPlace mbarrier, Value bytes, Mask mask = {});
  void arriveAtPeer(SharedPlace mbarrier, Value rank, Mask mask = {});
  void waitMbarrier(SharedPlace mbarrier, Value parity);

  void loadTensor(SharedPlace to, int map, std::span<const Value> coordinates, SharedPlace mbarrier,
                  Mask mask = {});
  void multicastTensor(SharedPlace to, int map, std::span<const Value> coordinates,
                       SharedPlace mbarrier, Value peers, Mask mask = {});
  void storeTensor(SharedPlace from, int map, std::span<const Value> coordinates, Mask mask = {});
  void commitStores();
  void waitStores(int pendingGroups);
  void fenceAsync();

  /// `c` are declared registers. Where `accumulates` is false, what they held is ignored.
  void multiplyAsync(MatrixOp matrix, const SharedOperand& a, const SharedOperand& b,
                     std::span<const Value> c, Value accumulates);
  void multiplyAsync(MatrixOp matrix, std::span<const Value> a, const SharedOperand& b,
                     std::span<const Value> c, Value accumulates);
  void fenceProducts();
  void commitProducts();
  void waitProducts(int pendingGroups);
  void setRegisters(int count);

  void fail(Value condition, int failure);
  void comment(std::string text);

  void when(Value condition, const std::function<void()>& body,
            const std::function<void()>& otherwise = {});
  void loop(const Operand& start, Value end, const Operand& step,
            const std::function<void(Value)>& body);

  /// Appends any instruction that has no blocks, with fresh results of the given types.
  Values append(Instruction instruction, std::span<const Type> results = {});

  /// Names the register, unless it has a name.
  Value named(Value value, std::string name);

  /// Identifies the block that is being built, for callers that keep values for later.
  int scope() const { return open_.back().id; }
  bool isOpen(int scope) const;

  /// The kernel, without the instructions that have no effect.
  Kernel finish() &&;

 private:
  struct PureKey {
    std::vector<std::int64_t> words;
    bool operator==(const PureKey&) const = default;
  };
  struct PureKeyHash {
    std::size_t operator()(const PureKey& key) const;
  };
  struct OpenBlock {
    int id = 0;
    Block instructions;
    std::unordered_map<PureKey, RegisterId, PureKeyHash> pure;
  };
  struct RegisterFacts {
    std::optional<Number> constant;
    bool assignable = false;
  };

  int scalarFor(Type type, const HostValue& value);
  LaunchValue launchValue(const Index& value);
  Values signal(Op op, MemoryId global, Value offset, Value operand, Order order, Mask mask);
  Value newRegister(Type type);
  Value pure(Instruction instruction, Type result);
  std::optional<Value> fold(Scalar op, Type result, std::span<const Value> operands);
  Block nested(const std::function<void()>& body);

  Kernel kernel_;
  std::vector<RegisterFacts> facts_;
  std::vector<OpenBlock> open_;
  int blocks_ = 0;
};

/// `op` on operands of which at least one is a value.
Value apply(Scalar op, std::initializer_list<Operand> operands);
Value cast(Value value, Type type);
Value bitcast(Value value, Type type);
Value select(Value condition, const Operand& a, const Operand& b);
Mask both(Mask a, Mask b);

inline Value operator-(Value a) { return apply(Scalar::Neg, {a}); }
inline Value operator~(Value a) { return apply(Scalar::Not, {a}); }
inline Value operator+(const Operand& a, const Operand& b) { return apply(Scalar::Add, {a, b}); }
inline Value operator-(const Operand& a, const Operand& b) { return apply(Scalar::Sub, {a, b}); }
inline Value operator*(const Operand& a, const Operand& b) { return apply(Scalar::Mul, {a, b}); }
inline Value operator/(const Operand& a, const Operand& b) { return apply(Scalar::Div, {a, b}); }
inline Value operator&(const Operand& a, const Operand& b) { return apply(Scalar::And, {a, b}); }
inline Value operator|(const Operand& a, const Operand& b) { return apply(Scalar::Or, {a, b}); }
inline Value operator^(const Operand& a, const Operand& b) { return apply(Scalar::Xor, {a, b}); }
inline Value operator<<(const Operand& a, const Operand& b) { return apply(Scalar::Shl, {a, b}); }
inline Value operator>>(const Operand& a, const Operand& b) { return apply(Scalar::Shr, {a, b}); }
inline Value operator<(const Operand& a, const Operand& b) { return apply(Scalar::Lt, {a, b}); }
inline Value operator<=(const Operand& a, const Operand& b) { return apply(Scalar::Le, {a, b}); }
inline Value operator>(const Operand& a, const Operand& b) { return apply(Scalar::Lt, {b, a}); }
inline Value operator>=(const Operand& a, const Operand& b) { return apply(Scalar::Le, {b, a}); }
inline Value eq(const Operand& a, const Operand& b) { return apply(Scalar::Eq, {a, b}); }
inline Value ne(const Operand& a, const Operand& b) { return apply(Scalar::Ne, {a, b}); }

}  // namespace gpucg::thread
