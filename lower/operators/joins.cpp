#include <algorithm>

#include "lower/arithmetic.h"
#include "lower/operators/scattering.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using LoadPiece = std::function<Element(Body&, const Tensor&, Subscripts)>;

/// Lays the pieces end to end along `dim` of `shape`. Each is loaded at its own subscripts.
Tensor joined(const Call& call, const std::vector<Tensor>& pieces, const Shape& lengths,
              Shape shape, int dim, const LoadPiece& load) {
  Type type = Type::Bool;
  for (const Tensor& piece : call.tensors("tensors")) type = promote(type, piece.type);
  shape[dim] = 0;
  for (const Index& length : lengths) shape[dim] = shape[dim] + length;
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    Element result;
    Index end = shape[dim];
    for (std::size_t i = pieces.size(); i-- > 0; end = end - lengths[i]) {
      Subscripts inPiece = at;
      inPiece[dim] = at[dim] - (end - lengths[i]);
      const Element isBeforeEnd = body.test(less(at[dim], end));
      const Element value = body.under(body.test(lessEqual(0, inPiece[dim])) & isBeforeEnd, [&] {
        return convert(load(body, pieces[i], inPiece), type);
      });
      result = i + 1 == pieces.size() ? value : select(isBeforeEnd, value, result);
    }
    return result;
  });
}

Value cat(const Call& call) {
  std::vector<Tensor> pieces = call.tensors("tensors");
  // PyTorch ignores an empty vector among tensors of any rank.
  const auto isEmptyVector = [](const Tensor& piece) { return piece.sizes == Shape{0}; };
  if (!std::ranges::all_of(pieces, isEmptyVector)) std::erase_if(pieces, isEmptyVector);
  Shape shape = pieces.front().sizes;
  if (shape.empty()) call.fail("scalars cannot be joined; use stack");
  const int dim = call.dim("dim", pieces.front().rank());
  Shape lengths;
  for (const Tensor& piece : pieces) {
    if (piece.sizes.size() == shape.size()) shape[dim] = piece.sizes[dim];
    call.requireShape(piece, shape, fmt::format("piece {}", lengths.size()));
    lengths.push_back(shape[dim]);
  }
  return joined(call, pieces, lengths, shape, dim,
                [](Body& body, const Tensor& piece, Subscripts at) {
                  return body.load(piece, std::move(at));
                });
}

Value stack(const Call& call) {
  const std::vector<Tensor> pieces = call.tensors("tensors");
  Shape shape = pieces.front().sizes;
  for (const Tensor& piece : pieces) call.requireShape(piece, shape, "each piece");
  const int dim = call.dim("dim", pieces.front().rank() + 1);
  shape.insert(shape.begin() + dim, 1);
  return joined(call, pieces, Shape(pieces.size(), 1), shape, dim,
                [&](Body& body, const Tensor& piece, Subscripts at) {
                  at.erase(at.begin() + dim);
                  return body.load(piece, std::move(at));
                });
}

/// The place inside a dimension from which a place outside it takes its value.
Index foldedBack(std::string_view mode, const Index& place, const Index& size) {
  if (mode == "replicate") return min(max(place, 0), size - 1);
  if (mode == "circular") return size == 0 ? 0 : mod(place, size);
  const Index mirrored = max(place, -place);
  return min(mirrored, 2 * (size - 1) - mirrored);
}

void requirePaddable(const Call& call, std::string_view mode, const Index& amount,
                     const Index& size) {
  const Failure failure = call.failure("a size of {} is too small for {} padding of {}",
                                       toString(size), mode, toString(amount));
  call.requireAny({lessEqual(-size, amount)}, failure);
  if (mode == "reflect") call.requireAny({less(amount, size)}, failure);
  if (mode == "replicate") call.requireAny({less(0, size)}, failure);
  if (mode == "circular") {
    call.require(lessEqual(0, amount), "circular padding must not be negative");
    call.requireAny({lessEqual(amount, size)}, failure);
  }
}

/// Two amounts for each of the input's last dimensions, the last first.
class Padding {
 public:
  Padding(const Call& call, std::string_view parameter, std::string_view mode)
      : call_(call),
        x_(call.tensor()),
        mode_(mode),
        amounts_(call.sizes(parameter)),
        shape_(x_.sizes) {
    if (amounts_.size() % 2 != 0 || amounts_.size() > 2 * x_.sizes.size()) {
      call.reject(parameter, "two amounts for each of some last dimensions");
    }
    for (std::size_t i = 0; i < amounts_.size(); ++i) {
      const std::size_t dim = shape_.size() - 1 - i / 2;
      requirePaddable(call, mode, amounts_[i], x_.sizes[dim]);
      shape_[dim] = shape_[dim] + amounts_[i];
    }
    for (const Index& size : shape_)
      call.require(lessEqual(0, size), "it removes more than there is");
  }

  Tensor padded() const {
    if (mode_ != "constant") {
      return call_.view(x_, shape_, [&](const Subscripts& at) { return sourceOf(at); });
    }
    return call_.define(shape_, [&](Body& body, const Subscripts& point) {
      const Subscripts at = sourceOf(point);
      Element isInside = body.guard();
      for (int dim = firstDim(); dim < x_.rank(); ++dim) {
        isInside = isInside & body.test(lessEqual(0, at[dim]));
        isInside = isInside & body.test(less(at[dim], x_.sizes[dim]));
      }
      const Element inner = body.under(isInside, [&] { return body.load(x_, at); });
      if (!call_.has("value")) return select(isInside, inner, 0);
      return select(isInside, inner, body.rounded(call_.scalar(body, "value", x_.type)));
    });
  }

  Tensor gradient() const {
    const Tensor& gradient = call_.floatTensor("grad_output");
    call_.requireShape(gradient, shape_, "the gradient");
    const auto destination = [&](Body& body, const Subscripts& at) {
      return Destination{.at = sourceOf(at), .isValid = body.guard()};
    };
    return scattered(call_, constantTensor(call_, x_.sizes, gradient.type, 0),
                     {.points = shape_,
                      .firstDim = firstDim(),
                      .dimCount = x_.rank() - firstDim(),
                      .destination = destination,
                      .value = elementsOf(gradient)},
                     loop::Reducer::Sum);
  }

 private:
  int firstDim() const { return x_.rank() - static_cast<int>(amounts_.size() / 2); }

  Subscripts sourceOf(Subscripts at) const {
    for (std::size_t dim = firstDim(); dim < at.size(); ++dim) {
      at[dim] = at[dim] - amounts_[2 * (at.size() - 1 - dim)];
      if (mode_ != "constant") at[dim] = foldedBack(mode_, at[dim], x_.sizes[dim]);
    }
    return at;
  }

  const Call& call_;
  const Tensor& x_;
  std::string_view mode_;
  Shape amounts_;
  Shape shape_;
};

Value pad(const Call& call) {
  const std::string_view mode =
      call.choice("mode", {"constant", "reflect", "replicate", "circular"});
  if (mode != "constant" && call.has("value") && !call.isConstant("value", 0)) {
    call.reject("value", "none in this mode");
  }
  return Padding(call, "pad", mode).padded();
}

Value padEdges(const Call& call) {
  const Padding padding(call, "padding",
                        call.name().starts_with("reflection") ? "reflect" : "replicate");
  return call.name().ends_with("backward") ? padding.gradient() : padding.padded();
}

template <bool isUpper>
Value triangle(const Call& call) {
  const Tensor& x = call.tensor();
  if (x.rank() < 2) call.reject("input", "a matrix or a batch of them");
  const Index diagonal = call.size("diagonal");
  return call.define(x.sizes, [&](Body& body, const Subscripts& at) {
    const Index offset = at.back() - at[at.size() - 2];
    const Element isKept =
        body.test(isUpper ? lessEqual(diagonal, offset) : lessEqual(offset, diagonal));
    return select(isKept, body.load(x, at), 0);
  });
}

}  // namespace

std::vector<Operator> joins() {
  return {
      {"cat(tensors, dim=0)", cat},
      {"stack(tensors, dim=0)", stack},
      {"pad(input, pad, mode=\"constant\", value=none)", pad},
      {"constant_pad_nd(input, pad, value=0)",
       [](const Call& call) { return Padding(call, "pad", "constant").padded(); }},
      {"reflection_pad1d(input, padding)", padEdges},
      {"reflection_pad2d(input, padding)", padEdges},
      {"reflection_pad3d(input, padding)", padEdges},
      {"reflection_pad1d_backward(grad_output, input, padding)", padEdges},
      {"reflection_pad2d_backward(grad_output, input, padding)", padEdges},
      {"reflection_pad3d_backward(grad_output, input, padding)", padEdges},
      {"replication_pad1d(input, padding)", padEdges},
      {"replication_pad2d(input, padding)", padEdges},
      {"replication_pad3d(input, padding)", padEdges},
      {"replication_pad1d_backward(grad_output, input, padding)", padEdges},
      {"replication_pad2d_backward(grad_output, input, padding)", padEdges},
      {"replication_pad3d_backward(grad_output, input, padding)", padEdges},
      {"tril(input, diagonal=0)", triangle<false>},
      {"triu(input, diagonal=0)", triangle<true>},
  };
}

}  // namespace gpucg::lower
