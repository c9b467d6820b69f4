#include "lower/operators/catalog.h"

namespace gpucg::lower {

std::string_view missingOperators() {
  // From `torch`, `torch.Tensor` and `torch.nn.functional` of PyTorch 2.11.
  static constexpr std::string_view kNames =
      " adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d"
      " adaptive_max_pool2d adaptive_max_pool3d addbmm addr adjoint affine_grid"
      " affine_grid_generator alias_copy allclose alpha_dropout aminmax angle argsort argwhere"
      " as_strided as_strided_copy as_strided_scatter as_tensor atleast_1d atleast_2d atleast_3d"
      " avg_pool1d avg_pool2d avg_pool3d bartlett_window bernoulli bilinear binary_cross_entropy"
      " binary_cross_entropy_with_logits bincount binomial blackman_window block_diag"
      " broadcast_tensors bucketize cartesian_prod cdist chain_matmul chalf channel_shuffle"
      " cholesky cholesky_inverse cholesky_solve column_stack combinations complex conj"
      " conj_physical constant_pad_nd conv1d conv2d conv3d conv_tbc conv_transpose1d"
      " conv_transpose2d conv_transpose3d convolution corrcoef cosine_embedding_loss"
      " cosine_similarity count_nonzero cov cross cross_entropy ctc_loss cummax cummin cumprod"
      " cumsum cumulative_trapezoid dequantize det detach_copy diag diag_embed diagflat diagonal"
      " diagonal_copy diagonal_scatter diff digamma dist dropout dropout1d dropout2d dropout3d"
      " dsplit dstack einsum embedding_bag empty empty_like empty_permuted empty_quantized"
      " empty_strided equal erfinv expand_copy fake_quantize_per_channel_affine"
      " fake_quantize_per_tensor_affine feature_alpha_dropout feature_dropout fill fliplr flipud"
      " float_power fold fractional_max_pool2d fractional_max_pool3d frexp frobenius_norm"
      " gaussian_nll_loss gcd geqrf ger glu gradient grid_sample grid_sampler grid_sampler_2d"
      " grid_sampler_3d grouped_mm gru gru_cell gumbel_softmax hamming_window hann_window"
      " hash_tensor hinge_embedding_loss histc histogram histogramdd hsplit hspmm hstack"
      " huber_loss i0 igamma igammac imag index_add index_copy index_fill index_put index_reduce"
      " inner instance_norm int_repr interpolate inverse isclose isin isreal istft"
      " kaiser_window kl_div kron kthvalue l1_loss lcm ldexp lgamma linspace local_response_norm"
      " logcumsumexp logdet logspace lp_pool1d lp_pool2d lp_pool3d lstm lstm_cell lu_solve"
      " lu_unpack mH mT margin_ranking_loss masked_scatter masked_select matrix_exp matrix_power"
      " max_pool1d max_pool2d max_pool3d max_unpool1d max_unpool2d max_unpool3d median meshgrid"
      " mode mse_loss msort multi_head_attention_forward multi_margin_loss multilabel_margin_loss"
      " multilabel_soft_margin_loss multinomial mvlgamma nanmean nanmedian nanquantile nansum"
      " narrow_copy native_batch_norm native_channel_shuffle native_dropout native_group_norm"
      " native_layer_norm native_norm new_empty new_empty_strided new_full new_ones new_zeros"
      " nll_loss nonzero nonzero_static norm norm_except_dim normal normalize nuclear_norm one_hot"
      " orgqr ormqr pairwise_distance pdist permute_copy pinverse pixel_shuffle pixel_unshuffle"
      " poisson poisson_nll_loss polar polygamma prelu put qr quantile quantize_per_channel"
      " quantize_per_tensor quantize_per_tensor_dynamic rand rand_like randint randint_like randn"
      " randn_like randperm range ravel real renorm repeat_interleave reshape_as resize resize_as"
      " resolve_conj resolve_neg rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell rot90 row_stack"
      " rrelu rsub scalar_tensor scaled_dot_product_attention scaled_grouped_mm scaled_mm scatter"
      " scatter_add scatter_reduce searchsorted segment_reduce select_copy select_scatter"
      " slice_copy slice_inverse slice_scatter slogdet smm smooth_l1_loss soft_margin_loss softmin"
      " sort split_copy split_with_sizes split_with_sizes_copy squeeze_copy sspaddmm stft"
      " sum_to_size svd t_copy take take_along_dim tensor_split tensordot topk trace"
      " transpose_copy trapezoid trapz triangular_solve tril_indices triplet_margin_loss"
      " triplet_margin_with_distance_loss triu_indices type_as unbind_copy unfold unfold_copy"
      " unique_consecutive unsafe_chunk unsafe_split unsafe_split_with_sizes unsqueeze_copy"
      " upsample upsample_bilinear upsample_nearest vander vdot view_as view_as_complex"
      " view_as_complex_copy view_as_real view_as_real_copy view_copy vsplit vstack"
      " ";
  return kNames;
}

}  // namespace gpucg::lower
