#include <cmath>

#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/operators/layers.h"
#include "lower/operators/random.h"
#include "lower/operators/softmax.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

Shape batchOf(const Tensor& x) { return {x.sizes.begin(), x.sizes.end() - 2}; }

Subscripts inMatrix(Subscripts batch, const Index& row, const Index& column) {
  extend(batch, Subscripts{row, column});
  return batch;
}

/// A tensor whose elements each serve several places of a larger shape: by broadcasting, or as the
/// key of a group of heads.
struct Shared {
  Tensor tensor;
  /// For each dimension of the larger shape but the last two: its own size, and how many places in
  /// a row have one of its own.
  Shape sizes;
  Shape repeats;

  /// Drops the subscripts of the dimensions that it lacks.
  Subscripts own(const Subscripts& at) const { return {at.end() - tensor.rank(), at.end()}; }

  Element load(Body& body, Subscripts at) const {
    for (std::size_t i = 0; i < repeats.size(); ++i) {
      at[i] = sizes[i] == 1 ? 0 : floorDiv(at[i], repeats[i]);
    }
    return body.load(tensor, own(at));
  }
};

/// Attention written out. Scores are in the compute type; each factor of a product is rounded to
/// the type of the inputs, as in PyTorch's fused kernels, so that it may go to the tensor cores.
class Attention {
 public:
  explicit Attention(const Call& call)
      : call_(call), type_(call.floatTensor("query").type), wide_(computeType(type_)) {
    for (const std::string_view name : {"query", "key", "value"}) {
      if (call.tensor(name).rank() < 2) call.reject(name, "a matrix or a batch of them");
      if (call.tensor(name).type != type_) call.reject(name, "of the query's type");
    }
    const Shape& query = call.tensor("query").sizes;
    const Shape& key = call.tensor("key").sizes;
    const Shape& value = call.tensor("value").sizes;
    queries_ = query.rbegin()[1];
    keys_ = call.requireEqual(key.rbegin()[1], value.rbegin()[1], "the numbers of keys and values");
    depth_ = call.requireEqual(query.back(), key.back(), "the depths of the query and the key");
    width_ = value.back();
    batch_ = batchOf(call.tensor("query"));
    for (const std::string_view name : {"key", "value"}) {
      Shape batch = batchOf(call.tensor(name));
      if (hasGroups(name)) batch.back() = batch_.back();
      batch_ = call.broadcast(batch_, batch);
    }
    query_ = shared("query");
    key_ = shared("key");
    value_ = shared("value");
    checkMask();
    const auto* rate = call["dropout_p"].as<Operand>();
    const double known = rate != nullptr ? rate->constant().value_or(0) : 0;
    if (std::isnan(known) || known < 0 || known > 1) call.reject("dropout_p", "from 0 to 1");
    if (!call.isConstant("dropout_p", 0)) thinning_.emplace(call, shapeOf(queries_, keys_));
  }

  /// The result, and the logarithm of each row's sum of powers.
  Value::List forward() const {
    const Rows rows(call_, shapeOf(queries_, keys_), {static_cast<int>(batch_.size()) + 1});
    const Exponentials terms(call_, rows, scores(), true, isHalf(type_));
    const Tensor weights = factor("weights", [&](Body& body, const Subscripts& at) {
      return thinned(terms.power(body, at), at);
    });
    const Tensor sums = product(whole(weights), value_, false);
    const Tensor result = call_.define(sums.sizes, [&](Body& body, const Subscripts& at) {
      const Element sum = undropped(body.load(sums, at));
      return convert(sum / rows.load(body, terms.sums(), at), type_);
    });
    const auto logarithm = [&](Body& body, const Subscripts& row) {
      const Element top = body.load(terms.maxima(), row);
      return top + apply(Scalar::Log, body.load(terms.sums(), row));
    };
    return {result, call_.define(rows.kept(), logarithm, "logsumexp")};
  }

  /// The gradients of the query, the key, the value and an additive mask.
  Value::List backward() const {
    const Tensor& grad = resultNamed("grad_out");
    const Site::Pointwise probability = probabilities();
    const Site::Pointwise ofScore = gradientOfScores(grad, probability);
    const Tensor ofScores = factor("score_gradients", ofScore);
    const Tensor weights = factor("weights", [&](Body& body, const Subscripts& at) {
      return thinned(probability(body, at), at);
    });

    const auto ofQuery = [&](Body& body, const Subscripts& at, const Index& key) {
      const Element left = widened(body.load(ofScores, withColumn(at, key)));
      return left * widened(key_.load(body, withRow(at, key)));
    };
    const auto transposed = [](const Tensor& left, const Shared& right) {
      return [&left, right](Body& body, const Subscripts& at, const Index& query) {
        const Subscripts place = withRow(withColumn(at, at.rbegin()[1]), query);
        const Element value = widened(body.load(left, place));
        return value * widened(right.load(body, withRow(at, query)));
      };
    };
    const auto scale = [&](Element sum) { return scaled(sum); };
    return {gradientOf(query_, keys_, ofQuery, scale),
            gradientOf(key_, queries_, transposed(ofScores, query_), scale),
            gradientOf(value_, queries_, transposed(weights, whole(grad)),
                       [&](Element sum) { return undropped(sum); }),
            gradientOfMask(ofScore)};
  }

 private:
  using Term = std::function<Element(Body&, const Subscripts& at, const Index& along)>;

  static Subscripts withRow(Subscripts at, const Index& row) {
    at.rbegin()[1] = row;
    return at;
  }

  static Subscripts withColumn(Subscripts at, const Index& column) {
    at.back() = column;
    return at;
  }

  Shape shapeOf(const Index& rows, const Index& columns) const {
    return inMatrix(batch_, rows, columns);
  }

  bool hasGroups(std::string_view name) const {
    const bool isAllowed = !call_.has("enable_gqa") || call_.flag("enable_gqa");
    return isAllowed && name != "query" && call_.tensor(name).rank() > 2 &&
           call_.tensor("query").rank() > 2;
  }

  Shared whole(const Tensor& x) const { return {x, batch_, Shape(batch_.size(), 1)}; }

  Shared shared(std::string_view name) const {
    Shared result = whole(call_.tensor(name));
    const Shape own = batchOf(result.tensor);
    const Shape sizes = concat(Shape(batch_.size() - own.size(), 1), own);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] == batch_[i]) continue;
      const Failure uneven = call_.failure("{} heads do not divide among the {} of the {}",
                                           toString(batch_[i]), toString(sizes[i]), name);
      // Broadcasting has checked all other sizes.
      const bool isGrouped = i + 1 == sizes.size() && hasGroups(name);
      if (stretches(sizes[i], call_.facts())) {
        if (isGrouped) call_.requireStretch(sizes[i], batch_[i], uneven);
        result.sizes[i] = 1;
        result.repeats[i] = batch_[i];
      } else if (isGrouped) {
        call_.requireAny({less(0, sizes[i])}, uneven);
        result.sizes[i] = sizes[i];
        result.repeats[i] = evenShare(batch_[i], sizes[i]);
        call_.requireAny({less(0, result.repeats[i])}, uneven);
        call_.requireAny({equal(result.repeats[i] * sizes[i], batch_[i])}, uneven);
      }
    }
    return result;
  }

  void checkMask() const {
    if (!call_.has("attn_mask")) return;
    const Tensor& mask = call_.tensor("attn_mask");
    if (mask.type != Type::Bool && mask.type != Type::F32 && mask.type != type_) {
      call_.reject("attn_mask", "bool, f32 or of the query's type");
    }
    call_.requireBroadcastsTo(mask.sizes, shapeOf(queries_, keys_));
  }

  const Tensor& resultNamed(std::string_view name) const {
    if (call_.tensor(name).type != type_) call_.reject(name, "of the query's type");
    call_.requireShape(call_.tensor(name), shapeOf(queries_, width_), name);
    return call_.tensor(name);
  }

  /// `left @ right`, or with `right` transposed. The heads of a group get an axis of their own, so
  /// that they share each tile of `right`.
  Tensor product(const Shared& left, const Shared& right, bool isTransposed) const {
    const Shape shape = shapeOf(queries_, right.tensor.sizes.rbegin()[isTransposed ? 1 : 0]);
    const Index& depth = right.tensor.sizes.rbegin()[isTransposed ? 0 : 1];
    const auto term = [&](Body& body, const Subscripts& at, const Subscripts& k) {
      const Element value = widened(left.load(body, withColumn(at, k[0])));
      const Subscripts place =
          isTransposed ? withColumn(withRow(at, at.back()), k[0]) : withRow(at, k[0]);
      return value * widened(right.load(body, place));
    };
    if (batch_.empty() || right.repeats.back() == 1 || right.sizes.back() == 1) {
      return call_.reduce(Reducer::Sum, shape, {depth}, term, "product");
    }
    const std::size_t heads = batch_.size() - 1;
    const Index& group = right.repeats.back();
    const auto termInGroup = [&](Body& body, Subscripts at, const Subscripts& k) {
      at[heads] = at[heads] * group + at[heads + 1];
      at.erase(at.end() - 3);
      return term(body, at, k);
    };
    const Shape grouped = concat(std::span(batch_).first(heads),
                                 {{right.sizes.back(), group, queries_, shape.back()}});
    return call_.view(call_.reduce(Reducer::Sum, grouped, {depth}, termInGroup, "product"), shape,
                      [&](const Subscripts& at) { return inGroups(at, heads, group); });
  }

  Element scaled(Element value) const {
    Body& body = *value.body;
    if (call_.has("scale")) return value * call_.scalar(body, "scale", wide_);
    // Scores with no depth are 0, whatever their scale.
    const Index depth = max(depth_, 1);
    if (const auto known = depth.asConstant()) {
      return value * (1 / std::sqrt(static_cast<double>(*known)));
    }
    return value * apply(Scalar::Rsqrt, convert(body.index(depth), wide_));
  }

  Site::Pointwise scores() const {
    const Tensor sums = product(query_, key_, true);
    const auto score = [&](Body& body, const Subscripts& at) {
      Element value = scaled(body.load(sums, at));
      if (call_.has("attn_mask")) {
        const Element mask = body.broadcast(call_.tensor("attn_mask"), at);
        // PyTorch adds a bool mask too, so it does not hide NaN. A 16-bit one is rounded, as the
        // gradients must see the very scores that the saved sums were of.
        value =
            value + (mask.type() == Type::Bool ? select(mask, body.constant(wide_, 0), -kInfinity)
                                               : convert(body.cast(mask, mask.type()), wide_));
      }
      if (!call_.flag("is_causal")) return value;
      const Index last = at.rbegin()[1] + call_.size("diagonal");
      return select(body.test(lessEqual(at.back(), last)), value, -kInfinity);
    };
    return wideElementsOf(call_.define(sums.sizes, score, "scores"));
  }

  Tensor factor(std::string_view role, const Site::Pointwise& element) const {
    const auto rounded = [&](Body& body, const Subscripts& at) {
      return body.cast(element(body, at), type_);
    };
    return call_.define(shapeOf(queries_, keys_), rounded, role);
  }

  /// Zero where dropout strikes. `undropped` makes up for that, after the sum.
  Element thinned(Element value, const Subscripts& at) const {
    if (!thinning_) return value;
    return select(thinning_->keeps(call_.scalar(*value.body, "dropout_p", Type::F32), at), value,
                  0);
  }

  Element undropped(Element value) const {
    if (!thinning_) return value;
    const Element kept = 1 - call_.scalar(*value.body, "dropout_p", wide_);
    return value * select(kept > 0, 1 / kept, 0);
  }

  Site::Pointwise probabilities() const {
    const Tensor& logarithms = call_.floatTensor("logsumexp");
    call_.requireShape(logarithms, concat(batch_, {{queries_}}), "logsumexp");
    return [this, &logarithms, score = scores()](Body& body, const Subscripts& at) {
      const Element value = score(body, at);
      const Element ofRow = convert(body.load(logarithms, {at.begin(), at.end() - 1}), wide_);
      return body.apply(Scalar::Exp, {value - ofRow}, isHalf(type_));
    };
  }

  /// A row's mean gradient of its probabilities is the dot product of its result and gradient.
  Site::Pointwise gradientOfScores(const Tensor& grad, const Site::Pointwise& probability) const {
    const Tensor& result = resultNamed("out");
    const Rows rows(call_, result.sizes, {result.rank() - 1});
    const auto term = [&](Body& body, const Subscripts& at) {
      const Element value = widened(body.load(grad, at));
      return value * widened(body.load(result, at));
    };
    const Tensor means = rows.reduce(Reducer::Sum, term, "dot");
    const Tensor ofWeights = product(whole(grad), value_, true);
    return [=, this](Body& body, const Subscripts& at) {
      const Element own = undropped(thinned(body.load(ofWeights, at), at));
      const Element excess = own - rows.load(body, means, at);
      return probability(body, at) * excess;
    };
  }

  /// Sums `term` along `length`, and over the places that share an element of `x`.
  Tensor gradientOf(const Shared& x, const Index& length, const Term& term,
                    const std::function<Element(Element)>& finish) const {
    const auto sumOf = [&](const Shared& whose, const Shape& along, const Term& each) {
      const auto summand = [&](Body& body, const Subscripts& own, const Subscripts& k) {
        Subscripts at = concat(Subscripts(batch_.size() + 2 - own.size(), 0), own);
        for (std::size_t i = 0; i < batch_.size(); ++i) at[i] = at[i] * whose.repeats[i] + k[i];
        return each(body, at, along.empty() ? 0 : k.back());
      };
      return call_.reduce(Reducer::Sum, whose.tensor.sizes, concat(whose.repeats, along), summand,
                          "product");
    };
    // Each head of a group first makes its own, in a kernel that can then skip what a mask hides.
    // With as many queries as keys, that takes about the memory of the query's gradient.
    const bool isByHeads = gpucg::product(x.repeats) != 1 && queries_ == keys_ &&
                           (call_.flag("is_causal") || call_.has("attn_mask"));
    Tensor sums;
    if (isByHeads) {
      const Shape& sizes = x.tensor.sizes;
      const Tensor parts =
          sumOf(whole({.sizes = shapeOf(sizes.rbegin()[1], sizes.back())}), {length}, term);
      sums = sumOf(x, {}, [&](Body& body, const Subscripts& at, const Index&) {
        return body.load(parts, at);
      });
    } else {
      sums = sumOf(x, {length}, term);
    }
    return call_.define(sums.sizes, [&](Body& body, const Subscripts& at) {
      return convert(finish(body.load(sums, at)), type_);
    });
  }

  Value gradientOfMask(const Site::Pointwise& ofScore) const {
    if (!call_.has("attn_mask") || call_.tensor("attn_mask").type == Type::Bool) return {};
    const Tensor& mask = call_.tensor("attn_mask");
    const Shape shape = shapeOf(queries_, keys_);
    const Shape own = concat(Shape(shape.size() - mask.sizes.size(), 1), mask.sizes);
    Shape repeats = shape;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (own[i] == shape[i] || !stretches(own[i], call_.facts())) repeats[i] = 1;
    }
    const auto summand = [&](Body& body, const Subscripts& inMask, const Subscripts& k) {
      Subscripts at = concat(Subscripts(shape.size() - inMask.size(), 0), inMask);
      for (std::size_t i = 0; i < at.size(); ++i) at[i] = at[i] + k[i];
      return ofScore(body, at);
    };
    return converted(call_, call_.reduce(Reducer::Sum, mask.sizes, repeats, summand, "sum"),
                     mask.type);
  }

  const Call& call_;
  Type type_;
  Type wide_;
  Shape batch_;
  Index queries_;
  Index keys_;
  Index depth_;
  Index width_;
  Shared query_;
  Shared key_;
  Shared value_;
  std::optional<Thinning> thinning_;
};

}  // namespace

std::vector<Operator> attentions() {
  return {
      {"scaled_dot_product_attention(query, key, value, attn_mask=none, dropout_p=0, "
       "is_causal=false, scale=none, enable_gqa=false, seed=none, diagonal=0)",
       [](const Call& call) { return Attention(call).forward().front(); }},
      {"attention(query, key, value, attn_mask=none, dropout_p=0, is_causal=false, scale=none, "
       "seed=none, diagonal=0)",
       [](const Call& call) { return Attention(call).forward(); }},
      {"attention_backward(grad_out, query, key, value, out, logsumexp, attn_mask=none, "
       "dropout_p=0, is_causal=false, scale=none, seed=none, diagonal=0)",
       [](const Call& call) { return Attention(call).backward(); }},
  };
}

}  // namespace gpucg::lower
