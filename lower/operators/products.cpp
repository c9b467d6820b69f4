#include <algorithm>

#include "lower/arithmetic.h"
#include "lower/operators/layers.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

void requireSameType(const Call& call, const Tensor& a, const Tensor& b) {
  if (a.type != b.type) {
    call.fail("the operands must have one type, but are {} and {}", nameOf(a.type), nameOf(b.type));
  }
}

Shape batchOf(const Tensor& x) { return {x.sizes.begin(), x.sizes.end() - std::min(x.rank(), 2)}; }

Index summedSize(const Call& call, const Tensor& a, const Tensor& b, int dimOfB) {
  return call.requireEqual(
      a.sizes.back(), b.sizes[dimOfB],
      fmt::format("the summed sizes of {} and {}", toString(a.sizes), toString(b.sizes)));
}

bool takes(const Call& call, std::string_view name) {
  return std::ranges::any_of(call.parameters(),
                             [&](const auto& each) { return each.text == name; });
}

/// Where the operator has the parameter `tf32` and that is true, `f32` factors may be rounded.
Element multiplied(const Call& call, Element a, Element b) {
  const bool mayUseTf32 = a.type() == Type::F32 && takes(call, "tf32") && call.flag("tf32");
  return a.body->apply(Scalar::Mul, {widened(a), widened(b)}, mayUseTf32);
}

/// PyTorch's `matmul`, in the compute type. `isTransposed` swaps the last dimensions of `b`.
Tensor sumsOfProducts(const Call& call, const Tensor& a, const Tensor& b,
                      bool isTransposed = false) {
  requireSameType(call, a, b);
  if (a.type == Type::Bool) call.fail("it is not defined for bool");
  if (a.rank() == 0 || b.rank() == 0) call.fail("an operand has no dimensions");
  const bool hasRows = a.rank() > 1;
  const bool hasColumns = b.rank() > 1;
  const int depthDim = b.rank() - (hasColumns && !isTransposed ? 2 : 1);
  const Index depth = summedSize(call, a, b, depthDim);

  Shape shape = call.broadcast(batchOf(a), batchOf(b));
  const std::size_t batchRank = shape.size();
  if (hasRows) shape.push_back(a.sizes[a.rank() - 2]);
  if (hasColumns) shape.push_back(b.sizes[b.rank() - (isTransposed ? 2 : 1)]);
  const auto product = [&](Body& body, const Subscripts& at, const Subscripts& k) {
    Subscripts left = broadcastSubscripts(batchOf(a), std::span(at).first(batchRank), call.facts());
    Subscripts right =
        broadcastSubscripts(batchOf(b), std::span(at).first(batchRank), call.facts());
    if (hasRows) left.push_back(at[batchRank]);
    if (hasColumns) right.push_back(at.back());
    left.push_back(k[0]);
    right.insert(right.begin() + depthDim, k[0]);
    const Element factor = body.load(a, left);
    return multiplied(call, factor, body.load(b, right));
  };
  return call.reduce(loop::Reducer::Sum, shape, {depth}, product, "product");
}

const Tensor& operandOfRank(const Call& call, std::size_t place, int rank) {
  const std::string& name = call.parameters()[place].text;
  if (call.tensor(name).rank() != rank) {
    call.reject(name, fmt::format("a tensor of {} dimension{}", rank, rank == 1 ? "" : "s"));
  }
  return call.tensor(name);
}

/// The product of the parameters at `first` and after it, whose batches do not broadcast.
Tensor fixedSums(const Call& call, std::size_t first, int leftRank, int rightRank) {
  const Tensor& a = operandOfRank(call, first, leftRank);
  const Tensor& b = operandOfRank(call, first + 1, rightRank);
  if (leftRank == 3) call.requireEqual(a.sizes[0], b.sizes[0], "the batch sizes");
  return sumsOfProducts(call, a, b);
}

Value matmul(const Call& call) {
  const Tensor& a = call.tensor();
  return converted(call, sumsOfProducts(call, a, call.tensor("other")), a.type);
}

/// That of the factors, unless the operator has the parameter `out_dtype`, and that keeps the sums.
Type resultType(const Call& call, Type factors) {
  if (!takes(call, "out_dtype")) return factors;
  const Type type = call.type("out_dtype", factors);
  if (type != factors && (!isHalf(factors) || type != Type::F32))
    call.reject("out_dtype", "the factors' type, or f32 for 16-bit floats");
  return type;
}

template <int leftRank, int rightRank>
Value fixedProduct(const Call& call) {
  const Type type = resultType(call, call.tensor().type);
  return converted(call, fixedSums(call, 0, leftRank, rightRank), type);
}

/// `beta * input + alpha * sums`. A `beta` of 0 ignores even NaN in the input.
Tensor addedTo(const Call& call, const Tensor& sums) {
  const Tensor& addend = call.tensor();
  const Tensor& factor = call.tensor(call.parameters()[1].text);
  const Type type = resultType(call, factor.type);
  if (addend.type != type) requireSameType(call, addend, factor);
  call.requireBroadcastsTo(addend.sizes, sums.sizes);
  return call.define(sums.sizes, [&](Body& body, const Subscripts& at) {
    const auto scaled = [&](Element value, std::string_view by) {
      return call.isConstant(by, 1) ? value : value * call.scalar(body, by, sums.type);
    };
    const Element product = scaled(body.load(sums, at), "alpha");
    if (call.isConstant("beta", 0)) return convert(product, type);
    return convert(product + scaled(widened(body.broadcast(addend, at)), "beta"), type);
  });
}

template <int leftRank, int rightRank>
Value addedProduct(const Call& call) {
  return addedTo(call, fixedSums(call, 1, leftRank, rightRank));
}

/// Sums over the batch as well.
Value addedProducts(const Call& call) {
  const Tensor& a = operandOfRank(call, 1, 3);
  const Tensor& b = operandOfRank(call, 2, 3);
  requireSameType(call, a, b);
  if (a.type == Type::Bool) call.fail("it is not defined for bool");
  const Shape depth = {call.requireEqual(a.sizes[0], b.sizes[0], "the batch sizes"),
                       call.requireEqual(a.sizes[2], b.sizes[1], "the summed sizes")};
  const auto product = [&](Body& body, const Subscripts& at, const Subscripts& k) {
    const Element factor = body.load(a, {k[0], at[0], k[1]});
    return multiplied(call, factor, body.load(b, {k[0], k[1], at[1]}));
  };
  return addedTo(
      call, call.reduce(loop::Reducer::Sum, {a.sizes[1], b.sizes[2]}, depth, product, "product"));
}

Value integerProduct(const Call& call) {
  const Tensor& a = operandOfRank(call, 0, 2);
  const Tensor& b = operandOfRank(call, 1, 2);
  if (a.type != Type::I8 && a.type != Type::U8) call.reject("input", "a tensor of i8 or u8");
  if (b.type != Type::I8) call.reject("mat2", "a tensor of i8");
  const Index depth = summedSize(call, a, b, 0);
  const auto product = [&](Body& body, const Subscripts& at, const Subscripts& k) {
    const Element factor = convert(body.load(a, {at[0], k[0]}), Type::I32);
    return factor * convert(body.load(b, {k[0], at[1]}), Type::I32);
  };
  return call.reduce(loop::Reducer::Sum, {a.sizes[0], b.sizes[1]}, {depth}, product, "product");
}

Value linear(const Call& call) {
  const Tensor& x = call.tensor();
  if (call.tensor("weight").rank() > 2) call.reject("weight", "a matrix or a vector");
  const Tensor sums = sumsOfProducts(call, x, call.tensor("weight"), true);
  if (!call.has("bias")) return converted(call, sums, x.type);
  const Tensor& bias = call.tensor("bias");
  requireSameType(call, x, bias);
  call.requireBroadcastsTo(bias.sizes, sums.sizes);
  return call.define(sums.sizes, [&](Body& body, const Subscripts& at) {
    const Element product = body.load(sums, at);
    return convert(product + widened(body.broadcast(bias, at)), x.type);
  });
}

Value outer(const Call& call) {
  const Tensor& a = operandOfRank(call, 0, 1);
  const Tensor& b = operandOfRank(call, 1, 1);
  const Type type = promote(a.type, b.type);
  return call.define({a.sizes[0], b.sizes[0]}, [&](Body& body, const Subscripts& at) {
    const Element factor = convert(body.load(a, {at[0]}), type);
    return factor * convert(body.load(b, {at[1]}), type);
  });
}

}  // namespace

std::vector<Operator> products() {
  return {
      {"matmul(input, other, tf32=false)", matmul},
      {"dot(input, tensor)", fixedProduct<1, 1>},
      {"mv(input, vec)", fixedProduct<2, 1>},
      {"mm(input, mat2, tf32=false, out_dtype=none)", fixedProduct<2, 2>},
      {"bmm(input, mat2, tf32=false, out_dtype=none)", fixedProduct<3, 3>},
      {"addmv(input, mat, vec, beta=1, alpha=1)", addedProduct<2, 1>},
      {"addmm(input, mat1, mat2, beta=1, alpha=1, tf32=false, out_dtype=none)", addedProduct<2, 2>},
      {"baddbmm(input, batch1, batch2, beta=1, alpha=1, tf32=false, out_dtype=none)",
       addedProduct<3, 3>},
      {"addbmm(input, batch1, batch2, beta=1, alpha=1, tf32=false)", addedProducts},
      {"int_mm(input, mat2)", integerProduct},
      {"linear(input, weight, bias=none, tf32=false)", linear},
      {"outer(input, vec2)", outer},
  };
}

}  // namespace gpucg::lower
