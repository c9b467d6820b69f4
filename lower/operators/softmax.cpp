#include "lower/operators/softmax.h"

#include <utility>

#include "lower/arithmetic.h"
#include "lower/operators/layers.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using loop::Reducer;

Tensor replaced(const Site& site, const Tensor& x, double old, double fresh) {
  return site.define(x.sizes, [&](Body& body, const Subscripts& at) {
    const Element value = body.load(x, at);
    return select(eq(value, old), fresh, value);
  });
}

Rows rowsAlongDim(const Call& call, const Tensor& x) {
  call.integer("dim");
  return {call, x.sizes, call.dims("dim", x.rank())};
}

template <bool takesLog, bool sparesMaskedRows = false>
Value softmax(const Call& call) {
  const Tensor& x = call.tensor();
  const bool widens = call.has("half_to_float") && call.flag("half_to_float");
  if (widens && !isHalf(x.type)) call.reject("input", "of 16-bit floats, for 'half_to_float'");
  const Type type = call.type("dtype", widens ? Type::F32 : x.type);
  if (!isFloat(type)) call.fail("it needs floats, or a float 'dtype', but has {}", nameOf(type));
  const Rows rows = rowsAlongDim(call, x);
  const auto element = [&](Body& body, const Subscripts& at) {
    const Element value = body.load(x, at);
    return widened(type == x.type ? value : body.cast(value, type));
  };
  // The logarithm of a sum near 1 would amplify the error of a relaxed term.
  const Exponentials terms(call, rows, element, sparesMaskedRows, isHalf(type) && !takesLog);
  const auto ofSum = [&](Body& body, const Subscripts& row) {
    const Element sum = body.load(terms.sums(), row);
    return takesLog ? apply(Scalar::Log, sum) : 1 / sum;
  };
  const Tensor scale = call.define(rows.kept(), ofSum, takesLog ? "log" : "scale");
  return call.define(x.sizes, [&](Body& body, const Subscripts& at) {
    const Element value = takesLog ? terms.shifted(body, at) : terms.power(body, at);
    const Element ofRow = rows.load(body, scale, at);
    return convert(takesLog ? value - ofRow : value * ofRow, type);
  });
}

/// For weights that will be rounded to 16 bits.
Value coarseExponential(const Call& call) {
  const Tensor& x = call.floatTensor();
  return call.define(x.sizes, [&](Body& body, const Subscripts& at) {
    const Element value = widened(body.load(x, at));
    return convert(body.apply(Scalar::Exp, {value}, value.type() == Type::F32), x.type);
  });
}

template <bool takesLog>
Value softmaxBackward(const Call& call) {
  const Tensor& grad = call.floatTensor("grad_output");
  const Tensor& output = call.tensor("output");
  if (output.type != grad.type) call.reject("output", "of the gradient's type");
  call.requireShape(grad, output.sizes, "the gradient");
  const Type type = call.type("input_dtype", grad.type);
  if (!isFloat(type)) call.reject("input_dtype", "a float type");
  const Rows rows = rowsAlongDim(call, output);
  const auto term = [&](Body& body, const Subscripts& at) {
    const Element value = widened(body.load(grad, at));
    return takesLog ? value : value * widened(body.load(output, at));
  };
  const Tensor sums = rows.reduce(Reducer::Sum, term, "sum");
  return call.define(output.sizes, [&](Body& body, const Subscripts& at) {
    const Element value = widened(body.load(grad, at));
    const Element y = widened(body.load(output, at));
    const Element sum = rows.load(body, sums, at);
    return convert(takesLog ? value - apply(Scalar::Exp, y) * sum : (value - sum) * y, type);
  });
}

/// The negative log likelihood of `input[sample, class, ...]` for `target[sample, ...]`.
class Likelihood {
 public:
  explicit Likelihood(const Call& call)
      : call_(call),
        x_(call.floatTensor()),
        target_(call.tensor("target")),
        classDim_(x_.rank() > 1 ? 1 : 0),
        reduction_(call.integer("reduction")) {
    if (x_.rank() == 0) call.reject("input", "a tensor with a dimension of classes");
    if (target_.type != Type::I64 && target_.type != Type::U8) call.reject("target", "i64 or u8");
    if (reduction_ < kNone || reduction_ > kSum) call.reject("reduction", "0, 1 or 2");
    samples_ = x_.sizes;
    samples_.erase(samples_.begin() + classDim_);
    // One sample may have its target in a vector.
    call.requireShape(target_, x_.rank() == 1 && target_.rank() == 1 ? Shape{1} : samples_,
                      "the target");
    if (!call.has("weight")) return;
    if (call.tensor("weight").type != x_.type) call.reject("weight", "of the input's type");
    call.requireShape(call.tensor("weight"), {x_.sizes[classDim_]}, "the weight");
  }

  /// The loss, and the total weight.
  Value forward() const {
    const auto loss = [&](Body& body, Subscripts at) {
      const Target target = targetAt(body, at);
      at.insert(at.begin() + classDim_, asSubscript(target.number));
      return select(target.counts, -widened(loadOr(target.counts, x_, at)) * target.weight, 0);
    };
    if (reduction_ == kNone && x_.rank() > 1) {
      return Value::List{converted(call_, call_.define(samples_, loss), x_.type),
                         constantTensor(call_, {}, x_.type, 0)};
    }
    const auto weight = [&](Body& body, const Subscripts& at) { return targetAt(body, at).weight; };
    const Rows all(call_, samples_, allDims(x_.rank() - 1));
    const Tensor sum = all.reduce(Reducer::Sum, loss, "sum");
    const Tensor total = all.reduce(Reducer::Sum, weight, "weight");
    const auto result = [&](Body& body, const Subscripts&) {
      const Element value = body.load(sum, {});
      return convert(reduction_ == kMean ? value / body.load(total, {}) : value, x_.type);
    };
    return Value::List{call_.define({}, result), converted(call_, total, x_.type)};
  }

  /// Each element compares its class with the target, so nothing is scattered.
  Value backward() const {
    const Tensor& grad = call_.floatTensor("grad_output");
    const Tensor& total = call_.floatTensor("total_weight");
    call_.requireShape(grad, reduction_ == kNone ? samples_ : Shape(), "the gradient");
    call_.requireShape(total, {}, "the total weight");
    const Type wide = computeType(x_.type);
    return call_.define(x_.sizes, [&](Body& body, Subscripts at) {
      const Element own = body.index(at[classDim_]);
      at.erase(at.begin() + classDim_);
      const Target target = targetAt(body, at);
      Element value = convert(body.broadcast(grad, at), wide);
      if (reduction_ == kMean) value = value / convert(body.load(total, {}), wide);
      const Element isTarget = target.counts & eq(own, target.number);
      return convert(select(isTarget, -value * target.weight, 0), x_.type);
    });
  }

 private:
  static constexpr std::int64_t kNone = 0;
  static constexpr std::int64_t kMean = 1;
  static constexpr std::int64_t kSum = 2;

  struct Target {
    Element number;
    Element counts;  ///< False if it is ignored, or out of bounds.
    Element weight;  ///< 0 unless it counts.
  };

  Target targetAt(Body& body, const Subscripts& at) const {
    const Subscripts place = at.empty() ? Subscripts(target_.rank(), 0) : at;
    const Element number = convert(body.load(target_, place), Type::I64);
    const Element counts = body.under(ne(number, body.index(call_.size("ignore_index"))), [&] {
      return body.check((0 <= number) & (number < body.index(x_.sizes[classDim_])),
                        call_.failure("a target is out of bounds"));
    });
    const Element weight =
        call_.has("weight") ? widened(loadOr(counts, call_.tensor("weight"), {asSubscript(number)}))
                            : convert(counts, computeType(x_.type));
    return {.number = number, .counts = counts, .weight = weight};
  }

  const Call& call_;
  const Tensor& x_;
  const Tensor& target_;
  int classDim_;
  std::int64_t reduction_;
  Shape samples_;
};

Value likelihood(const Call& call) { return Likelihood(call).forward(); }
Value likelihoodBackward(const Call& call) { return Likelihood(call).backward(); }

}  // namespace

Exponentials::Exponentials(const Site& site, const Rows& rows, Site::Pointwise element,
                           bool sparesMaskedRows, bool relaxed)
    : rows_(rows),
      element_(std::move(element)),
      relaxed_(relaxed),
      maxima_(rows.reduce(Reducer::Max, element_, "max")) {
  if (sparesMaskedRows) maxima_ = replaced(site, maxima_, -kInfinity, 0);
  sums_ = rows.reduce(
      Reducer::Sum, [&](Body& body, const Subscripts& at) { return power(body, at); }, "sum");
  if (sparesMaskedRows) sums_ = replaced(site, sums_, 0, 1);
}

Element Exponentials::shifted(Body& body, const Subscripts& at) const {
  const Element value = element_(body, at);
  return value - rows_.load(body, maxima_, at);
}

Element Exponentials::power(Body& body, const Subscripts& at) const {
  return body.apply(Scalar::Exp, {shifted(body, at)}, relaxed_);
}

std::vector<Operator> softmaxes() {
  return {
      {"softmax(input, dim, dtype=none, half_to_float=false)", softmax<false>},
      {"log_softmax(input, dim, dtype=none, half_to_float=false)", softmax<true>},
      {"safe_softmax(input, dim, dtype=none)", softmax<false, true>},
      {"coarse_exp(input)", coarseExponential},
      {"softmax_backward_data(grad_output, output, dim, input_dtype=none)", softmaxBackward<false>},
      {"log_softmax_backward_data(grad_output, output, dim, input_dtype=none)",
       softmaxBackward<true>},
      {"nll_loss_forward(input, target, weight, reduction, ignore_index)", likelihood},
      {"nll_loss2d_forward(input, target, weight, reduction, ignore_index)", likelihood},
      {"nll_loss_backward(grad_output, input, target, weight, reduction, ignore_index, "
       "total_weight)",
       likelihoodBackward},
      {"nll_loss2d_backward(grad_output, input, target, weight, reduction, ignore_index, "
       "total_weight)",
       likelihoodBackward},
  };
}

}  // namespace gpucg::lower
