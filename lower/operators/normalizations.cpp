#include "lower/arithmetic.h"
#include "lower/operators/layers.h"
#include "lower/operators/norm.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

const Tensor& floatsOfShape(const Call& call, std::string_view name, const Shape& shape) {
  call.requireShape(call.floatTensor(name), shape, name);
  return call.tensor(name);
}

void requireParameters(const Call& call, const Shape& shape) {
  for (const std::string_view name : {"weight", "bias"}) {
    if (call.has(name)) floatsOfShape(call, name, shape);
  }
}

const Tensor& gradientOf(const Call& call) {
  return floatsOfShape(call, "grad_out", call.tensor().sizes);
}

/// Works on the trailing dimensions.
Norm layerNormOf(const Call& call) {
  const Tensor& x = call.floatTensor();
  Shape shape;
  if (call.has("normalized_shape")) {
    shape = call.sizes("normalized_shape");
  } else if (call.has("weight")) {
    shape = call.tensor("weight").sizes;
  } else if (x.rank() > 0) {
    shape = {x.sizes.back()};
  }
  const Failure mismatch = call.failure("the input {} must end in the normalized shape {}",
                                        toString(x.sizes), toString(shape));
  const int first = x.rank() - static_cast<int>(shape.size());
  if (shape.empty() || first < 0) badInput(call.location(), "{}", mismatch.message);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    call.requireAny({equal(x.sizes[first + i], shape[i])}, mismatch);
  }
  requireParameters(call, {x.sizes.begin() + first, x.sizes.end()});
  return {call, x, {.first = 0, .last = first}, {.first = first, .last = x.rank()}};
}

template <bool isCentred>
Value layerNorm(const Call& call) {
  const Norm norm = layerNormOf(call);
  return norm.normalize(norm.measure(isCentred));
}

/// Also gives the statistics, with the input's rank. The mean of an empty row is 0.
template <bool isCentred>
Value layerNormWithStatistics(const Call& call) {
  const Norm norm = layerNormOf(call);
  const Norm::Statistics statistics = norm.measure(isCentred);
  Value::List results = {norm.normalize(statistics)};
  if (statistics.mean) {
    results.emplace_back(norm.rows().result(true, [&](Body& body, const Subscripts& row) {
      const Element isEmpty = body.test(equal(product(norm.rows().reduced()), 0));
      return select(isEmpty, 0, body.load(*statistics.mean, row));
    }));
  }
  results.emplace_back(norm.rows().result(true, wideElementsOf(statistics.scale)));
  return results;
}

template <bool isCentred>
Value layerNormBackward(const Call& call) {
  const Norm norm = layerNormOf(call);
  const Rows& rows = norm.rows();
  const auto saved = [&](std::string_view name) {
    const std::size_t count = rows.reduced().size();
    return call.view(floatsOfShape(call, name, concat(rows.kept(), Shape(count, 1))), rows.kept(),
                     [&](const Subscripts& row) { return concat(row, Subscripts(count, 0)); });
  };
  Norm::Statistics statistics{.scale = saved("rstd")};
  if (isCentred) statistics.mean = saved("mean");
  const Norm::Gradients gradients = norm.gradients(gradientOf(call), statistics, true);
  if (!isCentred) return Value::List{gradients.input, gradients.weight};
  return Value::List{gradients.input, gradients.weight, gradients.bias};
}

const Index& channelsOf(const Call& call) {
  const Tensor& x = call.floatTensor();
  if (x.rank() < 2) call.reject("input", "a batch of channels");
  requireParameters(call, {x.sizes[1]});
  return x.sizes[1];
}

/// A group norm works on `[batch, group, channel in the group, ...]`.
class Groups {
 public:
  Groups(const Call& call, std::string_view parameter) : call_(call), count_(call.size(parameter)) {
    const Index& channels = channelsOf(call);
    call.require(less(0, count_), "'{}' must be positive", parameter);
    call.require(equal(mod(channels, count_), 0), "{} channels do not divide into {} groups",
                 toString(channels), toString(count_));
    width_ = evenShare(channels, count_);
    if (!call.has("HxW")) return;
    const Shape& sizes = call.tensor().sizes;
    call.requireEqual(call.size("N"), sizes[0], "'N' and the batch size");
    call.requireEqual(call.size("C"), channels, "'C' and the number of channels");
    call.requireEqual(call.size("HxW"), product(std::span(sizes).subspan(2)),
                      "'HxW' and the size of a channel");
  }

  Norm norm() const {
    return {call_, split(call_.tensor()), {.first = 0, .last = 2}, {.first = 1, .last = 3}};
  }

  Tensor split(const Tensor& x) const {
    const Shape shape = concat({{x.sizes[0], count_, width_}}, std::span(x.sizes).subspan(2));
    return call_.view(x, shape, [&](const Subscripts& at) {
      return concat({{at[0], at[1] * width_ + at[2]}}, std::span(at).subspan(3));
    });
  }

  Tensor mergedInput(const Tensor& x) const {
    return call_.view(x, call_.tensor().sizes,
                      [&](const Subscripts& at) { return inGroups(at, 1, width_); });
  }

  Tensor mergedParameter(const Tensor& x) const {
    return call_.view(x, {call_.tensor().sizes[1]},
                      [&](const Subscripts& at) { return inGroups(at, 0, width_); });
  }

 private:
  const Call& call_;
  Index count_;
  Index width_;
};

Value groupNorm(const Call& call) {
  const Groups groups(call, "num_groups");
  const Norm norm = groups.norm();
  return groups.mergedInput(norm.normalize(norm.measure(true)));
}

Value groupNormWithStatistics(const Call& call) {
  const Groups groups(call, "group");
  const Norm norm = groups.norm();
  const Norm::Statistics statistics = norm.measure(true);
  return Value::List{groups.mergedInput(norm.normalize(statistics)),
                     converted(call, statistics.mean.value(), call.tensor().type),
                     converted(call, statistics.scale, call.tensor().type)};
}

Value groupNormBackward(const Call& call) {
  const Groups groups(call, "group");
  const Norm norm = groups.norm();
  const Norm::Statistics statistics{.mean = floatsOfShape(call, "mean", norm.rows().kept()),
                                    .scale = floatsOfShape(call, "rstd", norm.rows().kept())};
  const auto [input, weight, bias] =
      norm.gradients(groups.split(gradientOf(call)), statistics, true);
  return Value::List{groups.mergedInput(input), groups.mergedParameter(weight),
                     groups.mergedParameter(bias)};
}

Norm batchNormOf(const Call& call) {
  channelsOf(call);
  const Norm::Dims channels = {.first = 1, .last = 2};
  return {call, call.tensor(), channels, channels};
}

/// Moves a running statistic toward `sums / count`.
Value advanced(const Call& call, std::string_view name, const Tensor& sums, const Index& count) {
  if (!call.has(name)) return {};
  const Tensor& running = floatsOfShape(call, name, sums.sizes);
  return call.define(sums.sizes, [&](Body& body, const Subscripts& at) {
    const Element momentum = call.scalar(body, "momentum", sums.type);
    const Element sum = body.load(sums, at);
    const Element fresh = momentum * (sum / convert(body.index(count), sums.type));
    const Element old = convert(body.load(running, at), sums.type);
    return convert(fresh + (1 - momentum) * old, running.type);
  });
}

Norm::Statistics runningStatistics(const Call& call, const Norm& norm) {
  const Shape& shape = norm.rows().kept();
  return {.mean = floatsOfShape(call, "running_mean", shape),
          .scale = norm.scaleOf(floatsOfShape(call, "running_var", shape), 1)};
}

/// The result, the mean and the scale that it used, and the next running mean and variance.
Value::List batchNormResults(const Call& call) {
  const Norm norm = batchNormOf(call);
  if (!call.has("training") || !call.flag("training")) {
    const Norm::Statistics statistics = runningStatistics(call, norm);
    return {norm.normalize(statistics),
            converted(call, call.tensor("running_mean"), statistics.scale.type), statistics.scale,
            call["running_mean"], call["running_var"]};
  }
  const Index count = product(norm.rows().reduced());
  const auto [mean, squares] = norm.moments();
  const Tensor scale = norm.scaleOf(squares, count);
  return {norm.normalize({.mean = mean, .scale = scale}), mean, scale,
          advanced(call, "running_mean", mean, 1),
          advanced(call, "running_var", squares, count - 1)};
}

/// The forms that would change the running statistics in place.
template <bool givesStatistics>
Value batchNorm(const Call& call) {
  const bool trains = call.has("training") && call.flag("training");
  if (trains && (call.has("running_mean") || call.has("running_var"))) {
    unsupported(call.location(),
                "{} in training is unsupported with running statistics; "
                "native_batch_norm_legit_functional gives their next values",
                call.name());
  }
  const Value::List results = batchNormResults(call);
  return givesStatistics ? Value::List(results.begin(), results.begin() + 3) : results.front();
}

Value batchNormBackward(const Call& call) {
  const Norm norm = batchNormOf(call);
  const Shape& shape = norm.rows().kept();
  const bool trains = call.flag("train");
  const Norm::Statistics statistics =
      trains ? Norm::Statistics{.mean = floatsOfShape(call, "save_mean", shape),
                                .scale = floatsOfShape(call, "save_invstd", shape)}
             : runningStatistics(call, norm);
  const auto [input, weight, bias] = norm.gradients(gradientOf(call), statistics, trains);
  return Value::List{input, weight, bias};
}

}  // namespace

std::vector<Operator> normalizations() {
  return {
      {"layer_norm(input, normalized_shape=none, weight=none, bias=none, eps=1e-5)",
       layerNorm<true>},
      {"native_layer_norm(input, normalized_shape, weight, bias, eps)",
       layerNormWithStatistics<true>},
      {"native_layer_norm_backward(grad_out, input, normalized_shape, mean, rstd, weight, bias, "
       "output_mask=none)",
       layerNormBackward<true>},
      {"rms_norm(input, normalized_shape=none, weight=none, eps=none)", layerNorm<false>},
      {"fused_rms_norm(input, normalized_shape, weight, eps)", layerNormWithStatistics<false>},
      {"fused_rms_norm_backward(grad_out, input, normalized_shape, rstd, weight, output_mask=none)",
       layerNormBackward<false>},
      {"group_norm(input, num_groups, weight=none, bias=none, eps=1e-5)", groupNorm},
      {"native_group_norm(input, weight, bias, N, C, HxW, group, eps)", groupNormWithStatistics},
      {"native_group_norm_backward(grad_out, input, mean, rstd, weight, N, C, HxW, group, "
       "output_mask=none)",
       groupNormBackward},
      {"batch_norm(input, running_mean, running_var, weight=none, bias=none, training=false, "
       "momentum=0.1, eps=1e-5)",
       batchNorm<false>},
      {"native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)",
       batchNorm<true>},
      {"native_batch_norm_legit(input, weight, bias, running_mean=none, running_var=none, "
       "training=false, momentum=0.1, eps=1e-5)",
       batchNorm<true>},
      {"native_batch_norm_legit_no_training(input, weight, bias, running_mean, running_var, "
       "momentum, eps)",
       batchNorm<true>},
      {"native_batch_norm_legit_functional(input, weight, bias, running_mean, running_var, "
       "training, momentum, eps)",
       batchNormResults},
      {"native_batch_norm_backward(grad_out, input, weight, running_mean, running_var, save_mean, "
       "save_invstd, train, eps, output_mask=none)",
       batchNormBackward},
  };
}

}  // namespace gpucg::lower
