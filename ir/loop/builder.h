#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/loop/loop.h"

namespace gpucg::loop {

/// Builds a nest's DAG. Equal nodes are shared, indices are simplified, and what the ranges of the
/// axes decide is folded.
class NestBuilder {
 public:
  using Guard = std::optional<NodeId>;

  NestBuilder(std::vector<Axis> axes, std::vector<Axis> reduced, const Facts& outer);

  const Facts& facts() const { return facts_; }
  const Node& operator[](NodeId id) const { return nest_.nodes[id]; }
  /// Nothing unless the node is a constant bool.
  std::optional<bool> truthOf(NodeId id) const;

  /// The nest's inner axis of that extent. If there is none, this one is added.
  Axis innerAxis(const Axis& axis);

  NodeId add(Node node);

  /// `value` has the compute type of `type`.
  NodeId constant(Type type, Number value);
  NodeId boolean(bool value);
  NodeId index(const Index& value);
  NodeId test(const Condition& condition);
  /// The result has the type of the last operand, or is a bool for a comparison.
  NodeId apply(Scalar op, std::vector<NodeId> operands, bool relaxed = false);
  NodeId cast(NodeId value, Type type, bool rounds = false);
  NodeId load(BufferId buffer, Type type, std::vector<Index> subscripts, Guard guard = {});
  NodeId check(NodeId condition, int failure, Guard guard = {});
  NodeId reduce(Reducer reducer, std::vector<NodeId> operands);
  Guard both(Guard a, Guard b);

  void store(BufferId buffer, std::vector<Index> subscripts, NodeId value);

  void store(Store store) { nest_.stores.push_back(std::move(store)); }
  void setUpdate(Update update) { nest_.update = update; }

  /// Given a load that is about to be copied, with its subscripts and guard already translated,
  /// gives a node to use in its place.
  using LoadRewrite = std::function<std::optional<NodeId>(const Node&)>;

  /// Copies the nodes of `source` with its axes replaced by `axes`, adding `guard` to each load and
  /// check. Returns each node's new id.
  std::vector<NodeId> splice(const Nest& source, const VariableMap& axes, Guard guard = {},
                             const LoadRewrite& rewrite = {});

  /// The nest, without the nodes and inner axes that no store needs.
  Nest finish() &&;

 private:
  struct NodeHash {
    std::size_t operator()(const Node& node) const;
  };

  std::optional<NodeId> fold(Node& node);
  std::optional<NodeId> foldApply(const Node& node);

  Nest nest_;
  Facts facts_;
  std::unordered_map<Node, NodeId, NodeHash> known_;
};

/// Points the stores, and an update's guard, at the nodes' new ids.
void renameRoots(Nest& nest, const std::vector<NodeId>& renamed);

/// Removes the nodes and inner axes that no store needs.
void removeDeadNodes(Nest& nest);

/// Puts a node right after the one at `place`, and gives it all the uses of that one.
void insertAfter(Nest& nest, NodeId place, Node inserted);

}  // namespace gpucg::loop
