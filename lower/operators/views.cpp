#include <algorithm>

#include "ir/index/simplify.h"
#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/operators/bits.h"
#include "lower/operators/patches.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

/// `written`, with its -1 replaced by what gives the volume of `source`.
Shape inferShape(const Call& call, Shape written, const Shape& source) {
  const Failure mismatch =
      call.failure("cannot arrange {} as {}", toString(source), toString(written));
  if (std::ranges::count(written, Index(-1)) > 1) call.fail("only one size may be -1");
  Index known = 1;
  for (const Index& size : written) {
    if (size == -1) continue;
    call.require(lessEqual(0, size), "the size {} must not be negative", toString(size));
    known = known * size;
  }
  const Index volume = product(source);
  const auto open = std::ranges::find(written, Index(-1));
  if (open == written.end()) {
    call.requireAny({equal(known, volume)}, mismatch);
  } else if (auto quotient = known == 0 ? std::nullopt : exactQuotient(volume, known)) {
    *open = *quotient;
  } else {
    call.requireAny({less(0, known)}, mismatch);
    call.requireAny({equal(mod(volume, known), 0)}, mismatch);
    *open = simplify(floorDiv(volume, known), call.facts());
  }
  return written;
}

Value reshape(const Call& call) {
  const Tensor& x = call.tensor();
  return reshaped(call, x, inferShape(call, call.sizes(call.parameters()[1].text), x.sizes));
}

Value view(const Call& call) {
  if (call.has("size") == call.has("dtype")) call.fail("it needs either a size or a type");
  const std::string_view given = call.has("size") ? "size" : "dtype";
  if (given == "size" && call[given].as<Type>() == nullptr) return reshape(call);
  return reinterpreted(call, call.tensor(), call.type(given, Type::F32));
}

/// Elements beyond the old ones are unspecified, and here 0.
Value resize(const Call& call) {
  const Tensor& x = call.tensor();
  const Shape shape = call.shape("size");
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    const Index position = flatten(at, shape);
    const Element isOld = body.test(less(position, product(x.sizes)));
    const auto old = [&] { return body.load(x, unflattened(position, x.sizes)); };
    return select(isOld, body.under(isOld, old), 0);
  });
}

Value unfold(const Call& call) {
  const Tensor x = withDims(call, call.tensor());
  const int dim = call.dim("dimension", x.rank());
  const Index length = call.size("size");
  const Index step = call.size("step");
  call.require(less(0, step), "the step must be positive, but is {}", toString(step));
  for (const Index& margin : {length, x.sizes[dim] - length}) {
    call.require(lessEqual(0, margin), "a window of {} does not fit in a size of {}",
                 toString(length), toString(x.sizes[dim]));
  }
  if (call.tensor().rank() == 0) return call.view(x, {length}, [](Subscripts at) { return at; });
  Shape shape = replacedAt(x.sizes, dim, floorDiv(x.sizes[dim] - length, step) + 1);
  shape.push_back(length);
  return call.view(x, shape, [&](const Subscripts& at) {
    return replacedAt(erasedAt(at, x.rank()), dim, at[dim] * step + at.back());
  });
}

Tensor replaceDims(const Call& call, int first, int last, const Shape& sizes) {
  Shape shape = call.tensor().sizes;
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + last), sizes.begin(),
               sizes.end());
  return reshaped(call, call.tensor(), shape);
}

Value flattenDims(const Call& call) {
  const Tensor& x = call.tensor();
  const int first = call.dim("start_dim", x.rank());
  const int last = call.dim("end_dim", x.rank());
  if (first > last) call.fail("'start_dim' comes after 'end_dim'");
  if (x.rank() == 0) return reshaped(call, x, {1});
  return replaceDims(call, first, last + 1,
                     {product(std::span(x.sizes).subspan(first, last + 1 - first))});
}

Value unflatten(const Call& call) {
  const Tensor& x = call.tensor();
  if (x.rank() == 0) call.reject("input", "a tensor with dimensions");
  const int dim = call.dim("dim", x.rank());
  return replaceDims(call, dim, dim + 1, inferShape(call, call.sizes("sizes"), {x.sizes[dim]}));
}

Value unsqueeze(const Call& call) {
  const int dim = call.dim("dim", call.tensor().rank() + 1);
  return replaceDims(call, dim, dim, {1});
}

Value squeeze(const Call& call) {
  const Tensor& x = call.tensor();
  const std::vector<int> dims = call.has("dim") ? call.dims("dim", x.rank()) : allDims(x.rank());
  Shape shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const Index& size = x.sizes[dim];
    if (std::ranges::count(dims, dim) > 0) {
      if (call.facts().provesEqual(size, 1)) continue;
      call.require(negate(equal(size, 1)), "{} must not be 1, or the result's rank would change",
                   toString(size));
    }
    shape.push_back(size);
  }
  return reshaped(call, x, shape);
}

Tensor permuted(const Call& call, const std::vector<int>& order) {
  const Tensor& x = call.tensor();
  const auto toResult = [&](const Subscripts& at) {
    return mapped(order, [&](int dim) { return at[dim]; });
  };
  const auto toSource = [&](const Subscripts& at) {
    Subscripts source(at.size());
    for (std::size_t i = 0; i < at.size(); ++i) source[order[i]] = at[i];
    return source;
  };
  return rearranged(call, x, toResult(x.sizes), toSource, toResult);
}

Value permute(const Call& call) {
  const int rank = call.tensor().rank();
  const std::vector<int> order = call.dims("dims", rank);
  if (std::ssize(order) != rank) call.reject("dims", fmt::format("a list of {}", rank));
  return permuted(call, order);
}

Value transpose(const Call& call) {
  const int rank = call.tensor().rank();
  const int a = call.dim("dim0", rank);
  const int b = call.dim("dim1", rank);
  std::vector<int> order = allDims(rank);
  if (a != b) std::swap(order[a], order[b]);
  return permuted(call, order);
}

Value transposeMatrix(const Call& call) {
  if (call.tensor().rank() > 2) call.reject("input", "a tensor of at most two dimensions");
  std::vector<int> order = allDims(call.tensor().rank());
  std::ranges::reverse(order);
  return permuted(call, order);
}

Value moveDims(const Call& call) {
  const int rank = call.tensor().rank();
  const std::vector<int> from = call.dims("source", rank);
  const std::vector<int> to = call.dims("destination", rank);
  if (from.size() != to.size()) call.fail("'source' and 'destination' differ in length");
  std::vector<int> others = allDims(rank);
  std::erase_if(others, [&](int dim) { return std::ranges::count(from, dim) > 0; });
  std::vector<int> order;
  auto next = others.begin();
  for (int dim = 0; dim < rank; ++dim) {
    const auto moved = std::ranges::find(to, dim);
    order.push_back(moved != to.end() ? from[moved - to.begin()] : *next++);
  }
  return permuted(call, order);
}

Tensor expanded(const Call& call, Shape shape) {
  const Tensor& x = call.tensor();
  const auto added = std::ssize(shape) - x.rank();
  for (int i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] == -1 && added >= 0 && i >= added) shape[i] = x.sizes[i - added];
    call.require(lessEqual(0, shape[i]), "the size {} must not be negative", toString(shape[i]));
  }
  call.requireBroadcastsTo(x.sizes, shape);
  return call.view(x, shape, [&](const Subscripts& at) {
    return broadcastSubscripts(x.sizes, at, call.facts());
  });
}

/// Any remainder will do for a size of 0, since then there are no elements.
Index wrapAround(const Index& place, const Index& size) { return size == 0 ? 0 : mod(place, size); }

Tensor repeated(const Call& call, Shape shape) {
  const Tensor& x = call.tensor();
  const std::size_t added = shape.size() - x.sizes.size();
  for (int i = 0; i < x.rank(); ++i) shape[added + i] = shape[added + i] * x.sizes[i];
  return call.view(x, shape, [&](const Subscripts& at) {
    Subscripts source;
    for (int i = 0; i < x.rank(); ++i) source.push_back(wrapAround(at[added + i], x.sizes[i]));
    return source;
  });
}

Value repeat(const Call& call) {
  const Shape counts = call.shape("repeats");
  if (std::ssize(counts) < call.tensor().rank())
    call.reject("repeats", "a count for each dimension");
  return repeated(call, counts);
}

Value tile(const Call& call) {
  Shape counts = call.shape("dims");
  while (std::ssize(counts) < call.tensor().rank()) counts.insert(counts.begin(), 1);
  return repeated(call, counts);
}

Value flip(const Call& call) {
  const Tensor& x = call.tensor();
  return call.view(x, x.sizes, [&](Subscripts at) {
    for (const int dim : call.dims("dims", x.rank())) at[dim] = x.sizes[dim] - 1 - at[dim];
    return at;
  });
}

Tensor rolled(const Call& call, const Tensor& x, const std::vector<int>& dims) {
  const Shape shifts = call.sizes("shifts");
  if (shifts.size() != dims.size()) call.fail("'shifts' and 'dims' differ in length");
  return call.view(x, x.sizes, [&](Subscripts at) {
    for (std::size_t i = 0; i < dims.size(); ++i) {
      at[dims[i]] = wrapAround(at[dims[i]] - shifts[i], x.sizes[dims[i]]);
    }
    return at;
  });
}

Value roll(const Call& call) {
  const Tensor& x = call.tensor();
  // A dimension may be listed twice.
  std::vector<int> dims;
  for (const Index& dim : call.has("dims") ? call.sizes("dims") : Shape()) {
    const auto constant = dim.asConstant();
    if (!constant || *constant < -x.rank() || *constant >= x.rank()) {
      call.reject("dims", "dimensions of the input");
    }
    dims.push_back(static_cast<int>((*constant + x.rank()) % x.rank()));
  }
  if (!dims.empty()) return rolled(call, x, dims);
  return reshaped(call, rolled(call, flattened(call, x), {0}), x.sizes);
}

Value size(const Call& call) {
  const Tensor& x = call.tensor();
  Value::List sizes;
  for (const Index& size : x.sizes) sizes.emplace_back(Operand{.value = size});
  if (!call.has("dim")) return sizes;
  if (x.rank() == 0) call.reject("input", "a tensor with dimensions");
  return sizes[call.dim("dim", x.rank())];
}

Value copy(const Call& call) {
  const Tensor& like = call.tensor();
  const Tensor& source = call.tensor("src");
  call.requireBroadcastsTo(source.sizes, like.sizes);
  return call.define(like.sizes, [&](Body& body, const Subscripts& at) {
    const Element value = body.broadcast(source, at);
    return source.type == like.type ? value : body.cast(value, like.type);
  });
}

Value same(const Call& call) { return call.tensor(); }

}  // namespace

std::vector<Operator> views() {
  return {
      {"size(input, dim=none)", size},
      {"numel(input)", [](const Call& call) { return Operand{product(call.tensor().sizes)}; }},
      {"clone(input)", same},
      {"contiguous(input)", same},
      {"detach(input)", same},
      {"copy(input, src)", copy},
      {"reshape(input, shape)", reshape},
      {"view(input, size=none, dtype=none)", view},
      {"resize(input, size)", resize},
      {"unfold(input, dimension, size, step)", unfold},
      {"flatten(input, start_dim=0, end_dim=-1)", flattenDims},
      {"unflatten(input, dim, sizes)", unflatten},
      {"squeeze(input, dim=none)", squeeze},
      {"unsqueeze(input, dim)", unsqueeze},
      {"permute(input, dims)", permute},
      {"transpose(input, dim0, dim1)", transpose},
      {"t(input)", transposeMatrix},
      {"movedim(input, source, destination)", moveDims},
      {"expand(input, size)", [](const Call& call) { return expanded(call, call.sizes("size")); }},
      {"expand_as(input, other)",
       [](const Call& call) { return expanded(call, call.tensor("other").sizes); }},
      {"repeat(input, repeats)", repeat},
      {"tile(input, dims)", tile},
      {"flip(input, dims)", flip},
      {"roll(input, shifts, dims=none)", roll},
  };
}

}  // namespace gpucg::lower
