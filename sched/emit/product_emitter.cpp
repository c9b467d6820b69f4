#include "sched/emit/product_pipelines.h"

namespace gpucg::sched {

Grid emit(KernelWriter& writer, const tile::Product& product) {
  return product.roles ? emitWithRoles(writer, {&product, 1}, Kinship::Series)
                       : emitWithBarriers(writer, product);
}

Grid emit(KernelWriter& writer, const tile::Chain& chain) {
  return emitWithRoles(writer, chain.products, Kinship::Chain);
}

Grid emit(KernelWriter& writer, const tile::Series& series) {
  return emitWithRoles(writer, series.products, Kinship::Series);
}

Grid emit(KernelWriter& writer, const tile::Attention& attention) {
  return attention.product.roles ? emitWithRoles(writer, attention)
                                 : emitWithBarriers(writer, attention);
}

}  // namespace gpucg::sched
