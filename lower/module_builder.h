#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "lower/lower.h"
#include "lower/value.h"

namespace gpucg::lower {

/// Collects a module's buffers, nests and requirements, and knows what they imply about sizes.
/// What it is given goes into the innermost open block.
class ModuleBuilder {
 public:
  /// No generated name will be one of `userNames`.
  ModuleBuilder(std::string name, std::unordered_set<std::string> userNames, Options options);

  const Options& options() const { return options_; }
  const Facts& facts() const { return scopes_.back().facts; }
  Buffer bufferOf(const Tensor& tensor) const { return module_.buffers[tensor.buffer]; }
  Tensor tensorOf(BufferId id) const;
  /// Null for an input, and for the result of a branch or a loop.
  const loop::Nest* nestOf(const Tensor& tensor) const { return origins_[tensor.buffer].nest; }
  /// Whether it is an updated input, a value that a loop carries, or a chain of updates of either.
  /// An update of such a tensor can cost only the elements that it writes.
  bool isUpdatedInPlace(const Tensor& tensor) const { return origins_[tensor.buffer].isInPlace; }

  /// Does nothing if a condition is proved, and is bad input if all are refuted. A condition that
  /// stands alone is a fact to the end of the block.
  void require(Requirement requirement);
  int addFailure(const Failure& failure);
  const Failure& failureAt(int place) const { return module_.failures[place]; }
  void addHint(const std::string& size, std::int64_t value) { module_.hints[size] = value; }

  /// Generated names start with `result` from here on. Gives the one that it replaces.
  std::string beginStatement(std::string result);
  std::string freshName(std::string_view role);
  std::vector<loop::Axis> makeAxes(char letter, const Shape& extents) const;

  Tensor addInput(Buffer buffer, bool isUpdated);
  /// One that is not `isSigned` is required not to be negative. A `Bool` is passed as an integer.
  Operand addScalar(ScalarInput scalar, bool isSigned);
  /// Gives the nest's one store a new buffer, named after `role`. A store that has no subscripts
  /// gets the axes.
  Tensor addNest(loop::Nest nest, std::string_view role);
  /// The tensor that a nest would copy unchanged, if that is all that it does.
  std::optional<Tensor> copiedBy(const loop::Nest& nest) const;

  /// The symbol of the formula, which is computed once however often it is added.
  Index addFormula(Formula formula);
  /// The symbol that holds the tensor's one element from here on.
  Index addFetch(const Tensor& source, bool isSigned, Location where);

  void openBlock();
  /// States what is true in the open block without a check, such as the condition that leads to it.
  void know(const Condition& condition) { scopes_.back().facts.assume(condition); }
  /// A symbol that counts the rounds of the loop whose body is the open block.
  Index addCounter();
  /// Whether the symbols of `index` are all known outside the open block.
  bool outlivesBlock(const Index& index) const;
  /// Whether the host knows it before any nest runs.
  bool isKnownAtStart(const Index& index) const { return momentOf(index) == Moment(); }
  /// Whether a nest of the open block stores the tensor.
  bool isStoredInBlock(const Tensor& tensor) const;
  loop::Block closeBlock();
  /// A tensor that a branch or a loop hands its result to.
  Tensor addReceiver(Type type, const Shape& sizes, bool isCarried, Location where);
  void addControl(loop::Control control);

  /// Gives the tensor the user's name, unless it has one already.
  void offerName(const Tensor& tensor, const std::string& name, Location where);
  /// Generates another name for the tensor if it has this one.
  void withdrawName(const Tensor& tensor, const std::string& name);
  /// Whether it is a temporary, and no input's new value.
  bool isUnclaimed(const Tensor& tensor) const;
  void addOutput(const Tensor& tensor, std::string name, Shape strides);
  void addMutation(const Tensor& input, const Tensor& value);

  /// The module, without what no output, mutation or requirement needs.
  loop::Module finish() &&;

 private:
  struct Scope {
    loop::Block block;
    std::deque<loop::Nest> nests;  ///< They keep their addresses until the block is closed.
    Facts facts;
  };

  struct Origin {
    const loop::Nest* nest = nullptr;
    std::size_t depth = 0;
    bool isInPlace = false;
    bool updatesInput = false;
  };

  /// Where the host learns a symbol: in an open block, after so many of its controls.
  struct Moment {
    std::size_t depth = 0;
    std::size_t controls = 0;

    auto operator<=>(const Moment&) const = default;
  };

  struct ShapeHash {
    std::size_t operator()(const Shape& shape) const;
  };

  std::size_t depth() const { return scopes_.size() - 1; }
  Moment momentOf(const Index& index) const;
  loop::Preamble& preambleAt(Moment moment);
  const Shape& rowMajorStrides(const Shape& sizes);
  Tensor addBuffer(Buffer buffer, Origin origin);
  Tensor addTemporary(Type type, const Shape& sizes, std::string_view role, Location where,
                      Origin origin);

  loop::Module module_;
  Options options_;
  std::deque<Scope> scopes_;
  std::vector<Origin> origins_;
  std::map<std::string, Moment> moments_;  ///< Of the symbols that a call does not start with.
  std::unordered_map<std::string, Index> formulas_;
  std::unordered_map<Shape, Shape, ShapeHash> strides_;  ///< A model has few distinct shapes.
  std::unordered_map<std::string, int> failures_;
  std::unordered_set<std::string> userNames_;
  std::unordered_set<std::string> generatedNames_;
  std::unordered_map<std::string, int> lastSuffix_;
  std::string stem_;
};

}  // namespace gpucg::lower
