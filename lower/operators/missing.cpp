#include "lower/operators/catalog.h"

namespace gpucg::lower {

std::string_view missingOperators() {
  // From `torch`, `torch.Tensor` and `torch.nn.functional` of PyTorch 2.11.
  static constexpr std::string_view kNames =
      " addr adjoint affine_grid"
      " affine_grid_generator alias_copy allclose alpha_dropout aminmax argwhere as_strided_copy"
      " as_tensor atleast_1d atleast_2d atleast_3d"
      " bartlett_window bilinear binary_cross_entropy binary_cross_entropy_with_logits binomial"
      " blackman_window block_diag broadcast_tensors cartesian_prod cdist chain_matmul chalf"
      " channel_shuffle cholesky cholesky_inverse cholesky_solve column_stack combinations complex"
      " conj conv_tbc"
      " corrcoef cosine_embedding_loss cosine_similarity count_nonzero cov cross"
      " cross_entropy ctc_loss cumulative_trapezoid dequantize det detach_copy diag diag_embed"
      " diagflat diagonal_copy diff dist dropout1d dropout2d dropout3d dsplit dstack einsum"
      " empty_quantized equal expand_copy fake_quantize_per_channel_affine"
      " fake_quantize_per_tensor_affine feature_alpha_dropout feature_dropout fliplr flipud"
      " fractional_max_pool2d fractional_max_pool3d frobenius_norm gaussian_nll_loss geqrf ger glu"
      " gradient grid_sampler grouped_mm gru gru_cell"
      " gumbel_softmax hamming_window hann_window hash_tensor hinge_embedding_loss histogram"
      " histogramdd hsplit hspmm hstack huber_loss imag inner instance_norm int_repr"
      " inverse isin isreal istft kaiser_window kl_div kron l1_loss local_response_norm logdet"
      " logspace lp_pool1d lp_pool2d lp_pool3d lstm lstm_cell lu_solve lu_unpack mH mT"
      " margin_ranking_loss matrix_exp matrix_power max_unpool1d"
      " meshgrid mse_loss msort multi_head_attention_forward"
      " multi_margin_loss multilabel_margin_loss multilabel_soft_margin_loss mvlgamma nanmean"
      " nanquantile nansum narrow_copy native_channel_shuffle"
      " native_norm new_empty new_empty_strided new_full new_ones new_zeros"
      " nll_loss norm norm_except_dim normalize nuclear_norm one_hot orgqr ormqr pairwise_distance"
      " pdist permute_copy pinverse pixel_shuffle pixel_unshuffle poisson poisson_nll_loss polar"
      " prelu qr quantile quantize_per_channel quantize_per_tensor quantize_per_tensor_dynamic"
      " range ravel real renorm reshape_as resize_as resolve_conj resolve_neg rnn_relu"
      " rnn_relu_cell rnn_tanh rnn_tanh_cell rot90 row_stack rrelu"
      " scaled_grouped_mm scaled_mm segment_reduce select_copy slice_copy slice_inverse slogdet"
      " smm smooth_l1_loss soft_margin_loss softmin split_copy split_with_sizes_copy squeeze_copy"
      " sspaddmm stft sum_to_size svd t_copy take take_along_dim tensor_split tensordot trace"
      " transpose_copy trapezoid trapz triangular_solve triplet_margin_loss"
      " triplet_margin_with_distance_loss type_as unbind_copy unfold_copy unique_consecutive"
      " unsafe_chunk unsafe_split unsafe_split_with_sizes unsqueeze_copy upsample"
      " upsample_bilinear upsample_nearest vander vdot view_as view_as_complex"
      " view_as_complex_copy view_as_real view_as_real_copy view_copy vsplit vstack"
      " ";
  return kNames;
}

}  // namespace gpucg::lower
