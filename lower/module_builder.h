#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lower/value.h"

namespace gpucg::lower {

/// Collects a module's buffers, nests and requirements, and knows what they imply about sizes.
class ModuleBuilder {
 public:
  /// No generated name will be one of `userNames`.
  ModuleBuilder(std::string name, std::set<std::string> userNames);

  const Facts& facts() const { return facts_; }
  const std::string& nameOf(const Tensor& tensor) const;

  /// Does nothing if a condition is proved, and is bad input if all are refuted. A condition that
  /// stands alone is a fact from here on.
  void require(Requirement requirement);
  int addFailure(const Failure& failure);
  void addHint(const std::string& size, std::int64_t value) { module_.hints[size] = value; }

  /// Generated names start with `result` from here on.
  void beginStatement(std::string result) { stem_ = std::move(result); }
  std::vector<loop::Axis> makeAxes(char letter, const Shape& extents) const;

  Tensor addInput(Buffer buffer);
  /// Gives the nest's one store a new buffer over its axes, named after `role`.
  Tensor addNest(loop::Nest nest, std::string_view role);
  /// The tensor that a nest would copy unchanged, if that is all that it does.
  std::optional<Tensor> copiedBy(const loop::Nest& nest) const;

  /// Gives the tensor the user's name, unless it has one already.
  void offerName(const Tensor& tensor, const std::string& name, Location where);
  void addOutput(const Tensor& tensor);

  /// The module, without the tensors that no output needs.
  loop::Module finish() &&;

 private:
  Tensor tensorOf(BufferId id) const;
  std::string freshName(std::string_view role);

  loop::Module module_;
  Facts facts_;
  std::set<std::string> userNames_;
  std::set<std::string> generatedNames_;
  std::map<std::string, int> lastSuffix_;
  std::string stem_;
};

}  // namespace gpucg::lower
