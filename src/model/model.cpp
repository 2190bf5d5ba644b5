#include "model/model.h"

#include "base/error.h"

namespace onset {

Model::Model(Backend& backend, Decoder decoder, int kv_pages, int max_rows)
    : backend_(backend), decoder_(std::move(decoder)), kv_pages_(kv_pages), max_rows_(max_rows) {
  const AttentionShape& shape = decoder_.attention;
  cache_ = backend.make_kv_cache(shape, kv_pages, max_rows);
  hidden_ = backend.make_buffer(max_rows, decoder_.hidden_size);
  qkv_ = backend.make_buffer(max_rows, (shape.heads + 2 * shape.kv_heads) * shape.head_dim);
  attended_ = backend.make_buffer(max_rows, shape.heads * shape.head_dim);
  mlp_ = backend.make_buffer(max_rows, decoder_.mlp_size);
  logits_ = backend.make_buffer(kMaxLogitRows, decoder_.vocab_size);
}

void Model::forward(const Batch& batch) {
  int rows = static_cast<int>(batch.tokens.size());
  ONSET_CHECK(rows <= max_rows_);
  backend_.begin_batch(*cache_, batch.sequences);
  backend_.embed(*decoder_.token_embedding, batch.tokens, *hidden_, Write::kReplace);
  if (decoder_.position_embedding) {
    backend_.embed(*decoder_.position_embedding, batch.positions, *hidden_, Write::kAdd);
  }

  for (int index = 0; index < decoder_.attention.layers; ++index) {
    const DecoderLayer& layer = decoder_.layers[index];
    backend_.linear({.linear = *layer.qkv,
                     .norm = layer.attention_norm.get(),
                     .input = *hidden_,
                     .output = *qkv_,
                     .rows = rows});
    backend_.attention({*cache_, index, layer.query_norm.get(), layer.key_norm.get(), layer.attention_scale,
                        *qkv_, *attended_});
    // Once the last keys and values are stored, only the rows that give logits matter.
    if (index + 1 == decoder_.attention.layers) {
      backend_.keep_rows(*hidden_, batch.output_rows);
      backend_.keep_rows(*attended_, batch.output_rows);
      rows = static_cast<int>(batch.output_rows.size());
    }
    backend_.linear(
        {.linear = *layer.out, .input = *attended_, .output = *hidden_, .rows = rows, .write = Write::kAdd});
    backend_.linear({.linear = *layer.up,
                     .norm = layer.mlp_norm.get(),
                     .input = *hidden_,
                     .output = *mlp_,
                     .rows = rows});
    backend_.linear(
        {.linear = *layer.down, .input = *mlp_, .output = *hidden_, .rows = rows, .write = Write::kAdd});
  }
}

HostRows Model::logits(int first, int count) {
  ONSET_CHECK(count <= kMaxLogitRows);
  backend_.linear({.linear = *decoder_.head,
                   .norm = decoder_.final_norm.get(),
                   .input = *hidden_,
                   .output = *logits_,
                   .rows = count,
                   .first_input_row = first});
  return backend_.read(*logits_);
}

}  // namespace onset
