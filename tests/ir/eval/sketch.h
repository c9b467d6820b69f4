#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "ir/eval/estimate.h"
#include "ir/eval/random_inputs.h"
#include "ir/eval/shapes.h"
#include "ir/loop/builder.h"
#include "ir/loop/verifier.h"

namespace gpucg::eval {

using loop::NodeId;
using loop::Reducer;

/// The body of a nest. Its axes are `i` and `j`, and its reduced axis is `k`.
struct Body : loop::NestBuilder {
  const loop::Module& module;
  Index i = Index::variable("i");
  Index j = Index::variable("j");
  Index k = Index::variable("k");

  NodeId at(BufferId buffer, std::vector<Index> subscripts, Guard guard = {}) {
    return load(buffer, module.buffers[buffer].type, std::move(subscripts), guard);
  }
  NodeId number(Type type, double value) {
    return constant(type, isFloat(type) ? Number::ofReal(computeType(type), value)
                                        : Number::ofInteger(type, std::llround(value)));
  }
  NodeId checkBelow(const Index& subscript, const Index& size) {
    return check(apply(Scalar::And, {test(lessEqual(0, subscript)), test(less(subscript, size))}),
                 0);
  }
  /// The element of a vector at a checked subscript.
  NodeId gather(BufferId buffer, const Index& subscript) {
    return at(buffer, {subscript}, checkBelow(subscript, module.buffers[buffer].sizes[0]));
  }
  NodeId checkedQuotient(NodeId a, NodeId b) {
    const Type type = (*this)[b].type;
    const NodeId isLegal = check(apply(Scalar::Ne, {b, number(type, 0)}), 0);
    return apply(Scalar::Select, {isLegal, apply(Scalar::FloorDiv, {a, b}), number(type, 0)});
  }
};

/// What a point of an update does to a vector.
struct Written {
  Index subscript;
  NodeId value = 0;
  Body::Guard guard = {};
};

/// Builds unfused modules of rank 2 or less, a tensor at a time.
struct Sketch {
  loop::Module module = {.name = "sketch", .failures = {{"a check failed", {3, 7}}}};
  int temporaries = 0;

  BufferId input(const std::string& name, Type type, const std::vector<Index>& sizes) {
    module.buffers.push_back({name, type, BufferRole::Input, sizes, contiguousStrides(sizes), {}});
    return static_cast<BufferId>(module.buffers.size()) - 1;
  }

  BufferId temporary(Type type, const std::vector<Index>& sizes) {
    const BufferId id = input("t" + std::to_string(temporaries++), type, sizes);
    module.buffers[id].role = BufferRole::Temporary;
    return id;
  }

  BufferId finish(Body body, const std::vector<Index>& sizes, std::vector<Index> subscripts,
                  NodeId value) {
    const BufferId id = temporary(body[value].type, sizes);
    body.store(id, std::move(subscripts), value);
    module.nests.push_back(std::move(body).finish());
    return id;
  }

  BufferId tensor(const std::vector<Index>& sizes, const std::vector<Index>& terms,
                  const std::function<NodeId(Body&)>& define) {
    std::vector<loop::Axis> axes;
    std::vector<Index> subscripts;
    for (const Index& size : sizes) {
      axes.push_back({axes.empty() ? "i" : "j", size});
      subscripts.push_back(axes.back().variable());
    }
    std::vector<loop::Axis> reduced;
    if (!terms.empty()) reduced.push_back({"k", terms[0]});
    Body body = {{axes, reduced, {}}, module};
    const NodeId value = define(body);
    return finish(std::move(body), sizes, subscripts, value);
  }

  /// A scan or a sort. The dimension `along` has the axis `k`, and the other has `i`.
  BufferId rows(const std::vector<Index>& sizes, std::size_t along,
                const std::function<NodeId(Body&)>& define) {
    std::vector<loop::Axis> axes;
    if (sizes.size() == 2) axes.push_back({"i", sizes[1 - along]});
    Body body = {{axes, {{"k", sizes[along]}}, {}}, module};
    std::vector<Index> subscripts(sizes.size(), body.i);
    subscripts[along] = body.k;
    const NodeId value = define(body);
    return finish(std::move(body), sizes, subscripts, value);
  }

  BufferId update(BufferId base, const Index& points, std::optional<Reducer> combines,
                  const std::function<Written(Body&)>& define) {
    Body body = {{{{"i", points}}, {}, {}}, module};
    const auto [subscript, value, guard] = define(body);
    body.setUpdate({base, guard, combines});
    return finish(std::move(body), std::vector(module.buffers[base].sizes), {subscript}, value);
  }

  /// The nests and controls that `build` adds.
  loop::Block block(const std::function<void()>& build) {
    loop::Block& open = module;
    loop::Block outer = std::exchange(open, {});
    build();
    return std::exchange(open, std::move(outer));
  }

  template <class Kind>
  void control(Kind kind) {
    module.controls.push_back({module.nests.size(), std::move(kind)});
  }

  BufferId output(BufferId id) {
    module.buffers[id].role = BufferRole::Output;
    module.outputs.push_back(id);
    loop::verify(module);
    return id;
  }

  BufferId matmul(BufferId a, BufferId b) {
    const std::vector<Index> left = module.buffers[a].sizes;
    return tensor({left[0], module.buffers[b].sizes[1]}, {left[1]}, [&](Body& n) {
      return n.reduce(Reducer::Sum,
                      {n.apply(Scalar::Mul, {n.at(a, {n.i, n.k}), n.at(b, {n.k, n.j})})});
    });
  }

  BufferId softmax(BufferId x) {
    const std::vector<Index> sizes = module.buffers[x].sizes;
    const Type type = module.buffers[x].type;
    const BufferId top = tensor({sizes[0]}, {sizes[1]}, [&](Body& n) {
      return n.reduce(Reducer::Max, {n.cast(n.at(x, {n.i, n.k}), Type::F32)});
    });
    const BufferId weight = tensor(sizes, {}, [&](Body& n) {
      const NodeId wide = n.cast(n.at(x, {n.i, n.j}), Type::F32);
      return n.apply(Scalar::Exp, {n.apply(Scalar::Sub, {wide, n.at(top, {n.i})})});
    });
    const BufferId total = tensor({sizes[0]}, {sizes[1]}, [&](Body& n) {
      return n.reduce(Reducer::Sum, {n.at(weight, {n.i, n.k})});
    });
    return tensor(sizes, {}, [&](Body& n) {
      return n.cast(n.apply(Scalar::Div, {n.at(weight, {n.i, n.j}), n.at(total, {n.i})}), type);
    });
  }

  std::vector<HostTensor> randomInputs() const {
    std::vector<HostTensor> inputs;
    for (BufferId id = 0; id < std::ssize(module.buffers); ++id) {
      if (module.buffers[id].role != BufferRole::Input) break;
      inputs.push_back(randomInput(module, {}, id, 0));
    }
    return inputs;
  }

  /// A tensor for the buffer, with the values rounded to its type.
  HostTensor holding(BufferId id, const std::vector<double>& values) const {
    HostTensor result = tensorFor(module.buffers[id], {});
    for (std::int64_t e = 0; e < std::ssize(values); ++e) {
      writeElement(result, e,
                   isFloat(result.type) ? Estimate(RealEstimate::exactly(values[e]))
                                        : IntegerEstimate::exactly(std::llround(values[e])));
    }
    return result;
  }
};

inline std::vector<double> valuesOf(const HostTensor& tensor) {
  std::vector<double> values(countOf(tensor.sizes));
  for (std::int64_t e = 0; e < std::ssize(values); ++e) {
    const Estimate value = readElement(tensor, e);
    values[e] = isFloat(tensor.type) ? value.real.value : static_cast<double>(value.integer.value);
  }
  return values;
}

}  // namespace gpucg::eval
