#include "programs/recipes.h"

#include <map>

namespace gpucg::programs {
namespace {

using enum Subject;

// clang-format off
std::vector<Recipe> elementwise() {
  return {
      {Float, 0, 5, "$smooth($x)"},
      {Float, 0, 5, "{sqrt|rsqrt|log|log1p|reciprocal}(abs($x) + 0.5)"},
      {Float, 0, 5, "{floor|ceil|round|trunc|frac|sign|isnan|isinf|nan_to_num}($x * {1|3})"},
      {Number, 0, 5, "{neg|abs|relu|square|sign}($x)"},
      {Any, 0, 5, "$x {+|-|*} $partner"},
      {Any, 0, 5, "$partner {+|*} $x"},
      {Any, 0, 5, "$x * $partner + $partner"},
      {Number, 0, 5, "$x {+|-|*|/} $literal"},
      {Float, 0, 5, "$x / (abs($partner) + 1)"},
      {Number, 0, 5, "{maximum|minimum}($x, $partner)"},
      {Any, 0, 5, "$x $compare {$partner|$literal}"},
      {Any, 0, 5, "where({?b[$part]|$x > 0|$partner < $x}, $x, {$partner|$literal})"},
      {Float, 0, 5, "masked_fill($x, ?b[$part], {0|-inf|-1e4})"},
      {Number, 0, 5, "clamp($x, {-1|0}, {1|6})"},
      {Number, 0, 5, "pow($x, {0|1|2|3})"},
      {Any, 0, 5, "$type($x)"},
      {Any, 0, 5, "$float($x)"},
      {Any, 0, 5, "$t($type($x))"},
      {Any, 0, 5, "{logical_and|logical_or|logical_xor}($x, $partner)"},
      {Integer, 0, 5, "{bitwise_and|bitwise_or|bitwise_xor}($x, ?[$part])"},
      {Integer, 0, 5, "$x {//|%} {2|3|-5|7|64|(abs(i64(?[$part])) % 9 + 1)}"},
      {Integer, 0, 5, "$x {<<|>>} {1|3|7}"},
      {Number, 1, 5, "$x {+|*} {arange($c)|$c|zeros_like($x)|ones([$c], dtype=$t)|full([$part], 2)}"},
      {Any, 0, 5, "$1 = $x + ?[$Part]; $2 = $x * ?[$Part]; $3 = $1 - $2"},
      {Any, 0, 5, "$1 = $x * 2; $2 = $x * 2; $3 = $1 + $2"},
  };
}

std::vector<Recipe> views() {
  return {
      {Any, 2, 5, "transpose($x, $d, $e)"},
      {Any, 2, 5, "permute($x, [$order])"},
      {Any, 2, 5, "flatten($x, {0|1|-2}, {-1|-1|1})"},
      {Any, 2, 2, "reshape($x, [$c, $r])"},
      {Any, 3, 3, "reshape($x, {[$s0 * $s1, $s2]|[$s2, $s0, $s1]|[$s1, $s0 * $s2]})"},
      {Any, 1, 4, "unflatten($x, $d, {[$Few, $n // $Few]|[$n // $Few, $Few]})"},
      {Any, 0, 3, "unsqueeze($x, {0|-1|$d})"},
      {Any, 1, 5, "squeeze($x, $d)"},
      {Any, 0, 3, "expand($x, [$size, $shape])"},
      {Any, 0, 3, "expand(unsqueeze($x, -1), [$shape $size])"},
      {Any, 1, 5, "$x[{|..., }$slice]"},
      {Any, 2, 5, "$x[{|..., }$slice, $slice]"},
      {Any, 1, 5, "narrow($x, $d, {1, $n - 1|0, $n // 2|$n // 2, $n - $n // 2})"},
      {Any, 1, 5, "select($x, $d, {0|-1|1|$n // 2})"},
      {Any, 1, 5, "flip($x, [$dims])"},
      {Any, 1, 5, "roll($x, {1|-1|3|8}, $d)"},
      {Any, 2, 5, "diagonal($x, {0|1|-2}, $d, $e)"},
      {Any, 2, 5, "{tril|triu}($x, {0|0|1|-3})"},
      {Any, 1, 3, "unfold($x, $d, $few, {1|2|3})"},
      {Any, 1, 2, "repeat($x, [{1|2}, {1|2|3}])"},
      {Any, 1, 4, "repeat_interleave($x, $few, $d)"},
      {Any, 0, 5, "clone($x)"},
  };
}

/// Extents and offsets that are computed from sizes, which guards then make facts about.
std::vector<Recipe> sizes() {
  return {
      {Any, 1, 5, "$x[{|..., }{:$count|:$count|$count:|$count:$count + $count}]"},
      {Any, 1, 5, "narrow($x, {$d, 0, min($count, $n)|-1, 0, min($count, $c)}) * 2"},
      {Any, 1, 5, "roll($x, [{|-}$count], [{-1|$d}])"},
      {Any, 1, 5, "pad($x, [{$count, 0|0, $count|$count, $count}])"},
      {Any, 0, 3, "$1 = expand(unsqueeze($x, -1), [$shape $Count]); $2 = $1 + ?[$Count]"},
      {Any, 2, 5, "cat([?[$batch $r, $count], $x], -1)"},
      {Any, 1, 4, "$1 = unflatten($x[..., :$Count * $Few], -1, [$Count, $Few]); $2 = {clone($1)|transpose($1, -1, -2) * 2|sum($1, -1)}"},
      {Float, 1, 4, "matmul($x[..., :$Count], ?[min($Count, $c), $size])"},
  };
}

std::vector<Recipe> joins() {
  return {
      {Any, 1, 5, "cat([$x, {$x|?[$shape]|-$x|?a[$shape]}{||, $x * 2}], $d)"},
      {Any, 2, 5, "cat([?[$batch $r, $size], $x{|, ?[$batch $r, $few]}], -1)"},
      {Any, 2, 5, "cat([$x, ?[$batch $size, $c]], -2)"},
      {Any, 0, 3, "stack([$x, {?[$shape]|$x + 1}], {0|-1|$d})"},
      {Any, 1, 5, "$1, $2 = chunk($x, 2, $d); $3 = {$1 * $2|cat([$2, $1], $d)|cat([$1, $2], $d)|cat([-$2, $1], $d)}"},
      {Any, 1, 5, "$1, $2, $3 = split($x, [1, $n - 3, 2], $d); $4 = cat([$1, {$2|$2 * 2}, $3], {$d|$d|$e})"},
      {Any, 1, 5, "$1 = cat([$x, ?[$shape]], $d); $2, $3 = {chunk($1, 2|split($1, [$n - 1, $n + 1]}, $d)"},
      {Float, 2, 3, "cat([linear($x, ?[$Size, $c]), {linear($x, ?[$Size, $c])|relu(linear($x, ?[16, $c]))|$x}{|, softmax($x, -1)}], -1)"},
      {Number, 2, 4, "{cat|stack}([{cumsum($x, $d)|sort($x, $d)[0]|$x - amax($x, $d, keepdim=true)}, {$x|cumsum(?[$shape], -1)}{|, $x * 2}], {0|$e})"},
      {Any, 1, 5, "pad($x, [$margin, $margin{|, $margin, $margin}], value={0|0|1})"},
      {Float, 2, 3, "pad($x, [{0|1|2}, {1|2}], mode={'reflect'|'replicate'|'circular'})"},
      {Number, 1, 5, "$x[..., 1:] {+|-|*} $x[..., :-1]"},
      {Number, 2, 5, "$x[..., 2:, 1:-1] + $x[..., :-2, 1:-1] + $x[..., 1:-1, 2:] - $x[..., 1:-1, :-2]"},
      {Number, 1, 4, "flatten(stack([-$x[..., 1::2], $x[..., ::2]], -1), -2)"},
  };
}

std::vector<Recipe> reductions() {
  return {
      {Any, 1, 5, "$reduce($x, [$dims], keepdim=$truth)"},
      {Any, 1, 5, "$reduce($x, {-1|0|$d}, keepdim=$truth)"},
      {Any, 0, 5, "{sum|amax|any|argmax}($x)"},
      {Float, 1, 5, "{mean|var|std|logsumexp}($x, [$dims], keepdim=$truth)"},
      {Number, 1, 5, "{argmax|argmin}($x, $d, keepdim=$truth)"},
      {Number, 1, 5, "$1, $2 = {max|min}($x, dim=$d)"},
      {Float, 1, 5, "$1, $2 = var_mean($x, [$dims], correction={0|1}, keepdim=$truth)"},
      {Any, 1, 5, "{any|all}($x > {-2|0|2}, $d)"},
      {Number, 1, 5, "prod(clamp($x, -1, 1), $d)"},
      {Number, 1, 5, "$x {-|*} $reduce($x, [$dims], keepdim=true)"},
      {Number, 1, 5, "sum($x * $partner, $d, keepdim=$truth)"},
      {Number, 2, 5, "$1 = $reduce($x, $d); $2 = $reduce($x{| * $partner}, {$e|$e|$d})"},
      {Number, 2, 5, "$1 = $x * sum($x, -1, keepdim=true); $2 = $reduce({$1|$x * $partner}, {0|-2})"},
      {Number, 1, 5, "$1 = $Reduce(?[$size]); $2 = $Reduce(?[$size, $few]); $3 = $Reduce($x)"},
  };
}

std::vector<Recipe> norms() {
  return {
      {Float, 1, 5, "{softmax|softmax|log_softmax}($x, {-1|$d})"},
      {Float, 1, 5, "$1 = exp($x - amax($x, $d, keepdim=true)); $2 = $1 / sum($1, {$d|$d|$e}, keepdim=true)"},
      {Float, 1, 5, "layer_norm($x, [$c]{|, ?[$c], ?[$c]})"},
      {Float, 1, 5, "rms_norm($x, [$c], ?[$c], eps=1e-6)"},
      {Float, 1, 5, "$1 = $x - mean($x, $d, keepdim=true); $2 = $1 * rsqrt(mean($1 * {$1|$1|$x}, $d, keepdim=true) ** 2 + 0.1)"},
      {Float, 3, 4, "group_norm($x, {1|2|$s1}{|, ?[$s1], ?[$s1]})"},
      {Float, 2, 4, "batch_norm($x, ?[$s1], abs(?[$s1]) + 0.5, ?[$s1], ?[$s1])"},
      {Float, 2, 4, "batch_norm($x, none, none, ?[$s1], ?[$s1], training=true)"},
  };
}

std::vector<Recipe> products() {
  return {
      {Number, 1, 4, "matmul($x, {?[$c, $size]|t(?[$size, $c])|?[$c]})"},
      {Number, 2, 4, "matmul({?[$size, $r]|?[$batch $size, $r]|t(?[$r, $size])}, $x)"},
      {Number, 2, 4, "matmul($x, transpose({$x|?[$batch $size, $c]}, -1, -2))"},
      {Float, 1, 4, "$activate(linear($x, ?[$Size, $c]{|, ?[$Size]}))"},
      {Float, 2, 4, "$1 = linear($x, ?[$Size, $c]); $2 = $1 {+|*} ?{|a}[$batch $r, $Size]"},
      {Float, 1, 4, "silu(linear($x, ?[$Size, $c])) * linear($x, ?[$Size, $c])"},
      {Float, 1, 3, "$1 = linear($x, ?[$Size, $c], ?[$Size]); $2 = linear($x, ?[$Size, $c], ?[$Size]); $3 = linear($x, ?[$Size2, $c]{|, ?[$Size2]})"},
      {Float, 2, 3, "matmul($activate(matmul($x, ?[$c, $Size])), ?[$Size, $size])"},
      {Float, 1, 3, "linear($x, $t(?a[$Size, $c]) * ?[$Size, 1])"},
      {Float, 2, 2, "addmm(?[{$Size|$r, $Size|$r, 1}], $x, ?[$c, $Size], beta={1|0.5}, alpha={1|-2})"},
      {Number, 2, 2, "$1 = mm($x, ?[$c, $Size]); $2 = mm(?[$r, $c], ?[$c, $Size])"},
      {Float, 1, 1, "$1 = {rms_norm|layer_norm}($x, [$c]); $2 = linear($1, ?[$Size, $c]); $3 = linear({$1|$1|$x}, ?[$Size2, $c])"},
      {Number, 2, 3, "sum(unsqueeze($x, -1) * ?[$c, $size], -2)"},
  };
}

/// Few rows, with the work that can share their products' kernel.
std::vector<Recipe> thin() {
  return {
      {Float, 0, 5, "$1 = $normed; $2 = $projected; $3 = $ended"},
      {Float, 0, 5, "$1 = {$normed|?[$Rows, $Depth]}; $2 = $projected; $3 = $ended; $4 = $projected; $5 = {$4|$4 * 2|$2 + $4|$4 * flip($2, [1])|cat([$2, $4], -1)}"},
      {Float, 0, 5, "$1 = $normed; $2 = silu($projected) * $projected{| + $1[:, :$Wide]| + $1[:, :1]}"},
      {Float, 0, 5, "$1 = $normed; $2 = $projected; $3 = $ended; "
                    "$4 = {index_copy|index_add}(?[$Rows, 3, $Wide], 1, ?i[1] % 3, unsqueeze({$2|$3}, 1))"},
      {Input, 2, 2, "$1 = {rms_norm($x, [$c])|$normed}; $2 = linear($1, ?[$c, {$c|$Depth}]); $3 = $x + $2; update $x = $3"},
  };
}

std::vector<Recipe> attention() {
  return {
      {Float, 3, 4, "scaled_dot_product_attention($x, ?[$batch $Size, $c], ?[$batch $Size, {$c|$c|$size}]{||, is_causal=true|, scale=0.3|, attn_mask=?{|b}[$mask]})"},
      {Float, 3, 4, "scaled_dot_product_attention($x, {$x|?[$shape]}, {$x|?[$shape]}, is_causal=$truth)"},
      {Float, 4, 4, "scaled_dot_product_attention($x, ?[$s0, $Heads, $Size, $c], ?[$s0, $Heads, $Size, $c], is_causal=$truth, enable_gqa=true)"},
      {Float, 2, 4, "$1 = matmul($x, transpose(?[$batch $Size, $c], -1, -2)) {* 0.25|/ 4|}; $2 = $scores; "
                    "$3 = {softmax($2, -1)|$t(softmax(f32($2), -1))|softmax($2, -1) * ?[$mask]}; $4 = matmul($3, ?[$batch $Size, {$c|$size}])"},
      {Float, 3, 3, "$1 = transpose(unflatten(linear($x, ?[32, $c]), -1, [2, 16]), 1, 2); "
                    "$2 = scaled_dot_product_attention($1, $1, $1, is_causal=$truth); $3 = flatten(transpose($2, 1, 2), 2)"},
  };
}

std::vector<Recipe> windows() {
  return {
      {Float, 3, 3, "$activate(conv1d($x, ?[$Size, $s1, $taps], {none|?[$Size]}, $geometry))"},
      {Float, 4, 4, "$activate(conv2d($x, ?[$Size, $s1, $taps, $taps], {none|?[$Size]}, $geometry))"},
      {Float, 4, 4, "conv2d($x, ?[$s1, 1, $Taps, $Taps], none, $geometry, groups=$s1)"},
      {Float, 4, 4, "conv2d($x, ?[{2|4|16}, $s1 // 2, $taps, $taps], none, $geometry, groups=2)"},
      {Float, 4, 4, "batch_norm(conv2d($x, ?[$Size, $s1, $Taps, $Taps]), ?[$Size], abs(?[$Size]) + 0.5, ?[$Size], ?[$Size])"},
      {Float, 4, 4, "conv_transpose2d($x, ?[$s1, $few, $taps, $taps], stride={1|2}, padding={0|1})"},
      {Float, 3, 4, "{max|avg}_pool2d($x, {2|3}, stride={1|2}, padding={0|1}, ceil_mode=$truth)"},
      {Float, 2, 3, "{max|avg}_pool1d($x, $few, stride={1|2|3})"},
      {Float, 3, 4, "adaptive_avg_pool2d($x, [{1|2|3}, {1|2|5}])"},
      {Float, 4, 4, "interpolate($x, scale_factor={2.0|0.5}, mode={'nearest'|'bilinear'})"},
  };
}

std::vector<Recipe> orders() {
  return {
      {Any, 1, 5, "cumsum($x{| * $partner}, {-1|$d})"},
      {Number, 1, 5, "cumprod(clamp($x, -1, 1), $d)"},
      {Float, 1, 5, "logcumsumexp($x, $d)"},
      {Number, 1, 5, "$1, $2 = {cummax|cummin}($x, $d)"},
      {Number, 1, 5, "cumsum($x, $d) {-|*} {$x|sum($x, $d, keepdim=true)|cumsum(-$x, $d)}"},
      {Number, 1, 5, "$1, $2 = sort($x, dim=$d, descending=$truth, stable=true)"},
      {Number, 1, 5, "topk($x, {1|2|5}, $d)[0]"},
  };
}

std::vector<Recipe> lookups() {
  return {
      {Any, 1, 4, "index_select($x, $d, ?i[$size] % $n)"},
      {Any, 1, 4, "gather($x, $d, ?i[$shape] % $n)"},
      {Any, 1, 3, "$x[?i[{$size|$size, $few}] % $s0 {|- $s0}]"},
      {Any, 2, 3, "$x[?i[$Size] % $s0, ?i[$Size] % $s1]"},
      {Integer, 1, 3, "embedding(i64($x) % $Size, $float(?a[$Size, $size]))"},
      {Number, 1, 4, "scatter_add($x, $d, ?i[$shape] % $n, ?[$shape])"},
      {Number, 1, 4, "scatter_reduce($x, $d, ?i[$shape] % $n, ?[$shape], {'amax'|'amin'|'sum'})"},
      {Number, 2, 2, "index_add($x, 0, ?i[$Size] % $r, ?[$Size, $c])"},
      {Number, 2, 2, "index_put($x, [?i[$Size] % $r], ?[$Size, $c], accumulate=true)"},
      {Any, 1, 4, "$write"},
      {Number, 1, 3, "sum(masked_select($x, ?b[$shape]))"},
      {Any, 1, 2, "nonzero($x > 0) {+ 1|}"},
  };
}

std::vector<Recipe> mutations() {
  return {
      {Input, 0, 5, "$1 = $x * {2|$partner} + $partner; update $x = $1"},
      {Input, 1, 5, "$1 = {flip($x, [$dims])|roll($x, 1, $d)|cumsum($x, $d)|$x - amax($x, $d, keepdim=true)}; update $x = $1"},
      {Input, 2, 5, "$1 = $x + transpose($x, $d, $e); update $x = $1"},
      {Input, 1, 4, "$1 = $write; update $x = $1"},
      {Input, 1, 4, "$1 = $write; $2 = select_scatter($1, select({$1|$x}, $d, 0), $d, -1); update $x = $2"},
      {Input, 2, 2, "$1 = index_add($x, 0, ?i[$Size] % $r, {?[$Size, $c]|$x[?i[$Size] % $r]}); update $x = $1"},
      {Input, 2, 3, "$1 = $x + matmul({$x|?[$shape]}, ?[$c, $c]); update $x = $1"},
      {Input, 0, 5, "$1 = clone(?[$shape]); update $x = $1"},
  };
}

std::vector<Recipe> loops() {
  return {
      {Number, 1, 1, "$1[i < $c] = where(i {>= 2|% 3 == 2}, $x[i - 2], $literal) {+|*} {i|$x[$c - 1 - i]|$x[i // 2]}"},
      {Number, 1, 1, "$1[i < $c, j < $Size] = $x[{i|(i + j) % $c|min(i + j, $c - 1)|(i * j) % $c}] * ?[$Size][j]"},
      {Number, 1, 1, "$1[i < $c] = $reducer[k < $c](where(k <= i, $x[k], 0))"},
      {Number, 1, 1, "$1[i < $c // $Few] = $reducer[k < $Few]($x[{$Few * i + k|i + k * ($c // $Few)}])"},
      {Number, 2, 2, "$1[i < $r, j < $c] = $cell {+|*|-} $cell"},
      {Number, 2, 2, "$1[{i < $r, j < $c|j < $c, i < $r}] = where($condition, $cell, {$cell|$literal})"},
      {Number, 2, 2, "$1[i < $r] = $reducer[j < $c]({$cell|$cell * $cell|where($condition, $cell, 0)})"},
      {Number, 2, 2, "$1[j < $c] = $reducer[i < $r]($cell {+|*} $cell)"},
      {Number, 2, 2, "$1 = $reducer[i < $r]($reducer[j < $c]($cell))"},
      {Number, 2, 2, "$1 = $reducer[{i < $r, j < $c|j < $c, i < $r}]($cell)"},
      {Number, 2, 2, "$1[i < $r, j < $c] = $cell - $reducer[k < $c]($x[i, k]) + $reducer[k < $r]($x[k, j])"},
      {Number, 2, 2, "$1[i < $r, k < $Size] = {sum|sum|max}[j < $c]($cell * ?[$c, $Size][j, k]{|| * ?[$c][j]| * ?[$r][i]| * (j <= i)| * (j % 2)})"},
      {Number, 2, 2, "$1[i < $r, k < $Size] = sum[j < $c](where({j < $c - 3|j <= i|j >= k}, $x[i, j] * ?[$Size, $c][k, j], 0))"},
      {Number, 2, 2, "$1[p < $r * $c] = $x[{p // $c, p % $c|p % $r, p // $r}]"},
      {Number, 2, 2, "$1[i < $r, j < $c] = $reducer[a < 3, b < $few](where(0 <= i + a - 1 < $r and j + b < $c, $x[i + a - 1, j + b], 0))"},
      {Number, 3, 3, "$1[i < $s0, j < $Size] = sum[a < $s1, b < $s2]($x[i, a, b] * {?[$Size, $s1, $s2][j, a, b]|?[$s2, $Size, $s1][b, j, a]|?[$s2, $Size][b, j]})"},
      {Number, 3, 3, "$1[a < $s1] = $reducer[i < $s0, b < $s2]($x[i, a, b])"},
  };
}

std::vector<Recipe> controls() {
  return {
      {Any, 0, 4, "$graph($x, $inputs)"},
      {Any, 0, 4, "cond({sum($x) > 0|?b[]|?b[]|$size % 2 == 0}, $graph, $graph, [$x, $inputs])"},
      {Any, 0, 4, "$1, $2 = while_loop($test, $body, [zeros([], dtype=i64), $x], [$inputs])"},
  };
}

/// Operators that PyTorch spells otherwise, or whose values are gpucg's own.
std::vector<Recipe> natives() {
  return {
      {Any, 1, 3, "map($rowgraph, [$x[:3]], [$inputs])"},
      {Float, 2, 3, "linear(f32($x), f32(?[$size, $c]), tf32=true)"},
      {Any, 2, 2, "int_mm(i8($x), {i8(?[$c, $size])|t(i8(?[$size, $c]))})"},
      {Float, 0, 4, "{dropout($x, 0.3, |$x + rand_like($x, |$x * randn_like($x, }seed=?i[])"},
      {Float, 1, 4, "softmax_backward_data(?[$shape], $x, $d)"},
      {Float, 2, 3, "$1, $2, $3 = native_layer_norm($x, [$c], ?[$c], none, 1e-5); "
                    "$4, $5, $6 = native_layer_norm_backward(?[$shape], $x, [$c], $2, $3, ?[$c], ?[$c])"},
      {Float, 4, 4, "$1 = clone(?[$Size, $s1, $Taps, $Taps]); $2 = conv2d($x, $1, none, $Geometry); "
                    "$3, $4, $5 = convolution_backward(tanh($2), $x, $1, [$Size], $Geometry)"},
      {Float, 4, 4, "$1, $2 = attention($x, ?[$s0, $Heads, $Size, $c], ?[$s0, $Heads, $Size, $c]$attending)"},
      {Float, 4, 4, "$1 = clone(?[$s0, $Heads, $Size, $c]); $2, $3 = attention($x, $1, $1$Attending); "
                    "$4 = attention_backward(?[$shape], $x, $1, $1, $2, $3$Attending)[{0|1|2}]"},
      {Any, 1, 5, "$1 = $x[..., :$Count] * 2; assume $Count {% 2 == 0|% 4 == 0|% 3 == 1|<= 4|> 0|== 0}"},
      {Number, 1, 3, "$x {+|*} item({amax|sum}(?[$few]))"},
  };
}

std::map<std::string_view, std::string_view> rules() {
  return {
      {"activate", "{||relu|gelu|tanh}"},
      {"attending", "{|, is_causal=true|, is_causal=true, diagonal={1|-2|$Size - $r}|, attn_mask=?{|b}[$mask]|, dropout_p=0.25, seed=?i[]}"},
      {"cell", "{$x[i, j]|$x[i, j]|$x[$r - 1 - i, j]|$x[i, (j + 1) % $c]|$x[i // 2, j]|$x[i, j // 3]|$x[i, max(j - 1, 0)]|"
               "$x[i, 0]|?[$c, $r][j, i]|?[$c][j]|?[$r][i]|$x[?i[$r][i], j]|$x[i, ?i[$c][j]]|?[$r + $c][i + j]|$t(i - j)}"},
      {"compare", "{<|<=|>|>=|==|!=}"},
      {"condition", "{i < j|j > 0|(i + j) % 2 == 0|j < $c // 2|i == j|$x[i, j] > 0|i > 1 and j + 2 < $c|i == 0 or j == 0}"},
      {"count", "({$term|$term|$term|$term * $few|$term + $term|$term * ($term)|max($term - $few, 0)})"},
      {"depth", "{128|128|136|200|256|264}"},
      {"ended", "{relu($2)|$2 * ?[$Wide] + cat([-$2[:, $Wide // 2:], $2[:, :$Wide // 2]], -1) * ?[$Rows, $Wide]|"
                "$2 + flatten(stack([-$2[:, 1::2], $2[:, ::2]], -1), -2)|$2[:, :$Wide // 2] * $2[:, $Wide // 2:]|"
                "flip($2, [{0|1}])|roll($2, 1, 1) + $2|t(clone(t($2))) * 2|pad($2, [1, 1])|$2[:, ::2] + 1}"},
      {"few", "{2|2|3|4|8}"},
      {"float", "{f16|bf16|f32|f32|f64}"},
      {"geometry", "stride={1|1|2}, padding={0|1|2}, dilation={1|1|2}"},
      {"heads", "{$s1|1|$s1 // 2}"},
      {"literal", "{0|1|2|-1|3|0.5|-1.5|1.0|0.0}"},
      {"margin", "{0|1|2|3|-1}"},
      {"mask", "{$r, $Size|$batch $r, $Size|1, $Size}"},
      {"normed", "{rms_norm(?[$Rows, $Depth], [$Depth], ?[$Depth])|softmax(?[$Rows, $Depth], -1)|"
                 "layer_norm(?[$Rows, $Depth] + ?[{$Rows, |}$Depth], [$Depth], ?[$Depth], ?[$Depth])}"},
      {"partner", "{?[$shape]|?[$shape]|?[$part]|?[$part]|?a[$part]}"},
      {"projected", "{linear($1, ?[$Wide, $Depth]{|, ?[$Wide]})|linear($1, ?[$Wide, $Depth])|matmul($1, ?[$Depth, $Wide])}"},
      {"reduce", "{sum|sum|amax|amin}"},
      {"reducer", "{sum|sum|sum|max|min|argmax|argmin|any}"},
      {"rows", "{1|2|3|8|9|16|$size}"},
      {"scores", "{$1|$1 + ?[$mask]|tanh($1) * 3|masked_fill($1, ?b[$mask], {-inf|-1e4})|"
                 "where(unsqueeze(arange($r), 1) {>=|>|+ 2 >=|<=} arange($Size), $1, -inf)}"},
      {"slice", "{1:|:-1|::2|1::2|2:-1|:1|:5|3:|8:|::3|-4:|:}"},
      {"smooth", "{sigmoid|tanh|exp|gelu|silu|sin|cos|erf|softplus|leaky_relu|relu}"},
      {"taps", "{1|2|3|3|5}"},
      {"term", "{$c % {3|6|7|12|17|40}|$n % {5|8|20}|$c // $few % {2|5|9}|$c % max($r, 1)|min($c, $few) // {1|2}|"
               "max(9 - $c, 0)|-$c % {8|12}|$c // {3|5}}"},
      {"truth", "{true|false}"},
      {"type", "{bool|u8|i8|i16|i32|i64|f16|bf16|f32|f64}"},
      {"wide", "{32|36|64|70|72}"},
      {"write", "{select_scatter($x, select({?[$shape]|$x}, $d, -1), $d, {0|$n // 2})|"
                "slice_scatter($x, narrow({?[$shape]|$x}, $d, 0, $n - 1), $d, 1)|"
                "slice_scatter($x, $x[..., ::2] * 2, -1, 0, $c, 2)|index_fill($x, $d, ?i[$few] % $n, 1)}"},
  };
}
// clang-format on

}  // namespace

std::span<const Family> allFamilies() {
  static const std::vector<Family> kFamilies = {
      {"elementwise", 8, true, elementwise()},
      {"views", 7, true, views()},
      {"joins", 3, true, joins()},
      {"reductions", 5, true, reductions()},
      {"norms", 3, true, norms()},
      {"products", 4, true, products()},
      {"attention", 2, true, attention()},
      {"windows", 2, true, windows()},
      {"orders", 2, true, orders()},
      {"lookups", 2, true, lookups()},
      {"mutations", 2, true, mutations()},
      {"controls", 1, true, controls()},
      {"loops", 4, false, loops()},
      {"natives", 2, false, natives()},
      {"thin", 2, false, thin()},
      {"sizes", 2, true, sizes()},
  };
  return kFamilies;
}

std::vector<std::string> familyNames() {
  std::vector<std::string> names = {""};
  for (const Family& family : allFamilies()) names.emplace_back(family.name);
  return names;
}

std::string_view ruleNamed(std::string_view name) {
  static const auto kRules = rules();
  return kRules.at(name);
}

}  // namespace gpucg::programs
