model_dir: run
model: {num_layers: 1, num_units: 16, num_heads: 2, ffn_inner_dim: 32, share_embeddings: all}
data:
  train_features_file: train.en
  train_labels_file: train.de
  eval_features_file: val.en
  eval_labels_file: val.de
  subwords: {vocab_size: 400}
params: {maximum_decoding_length: 20}
train: {effective_batch_size: 256, batch_type: tokens, max_step: 204, keep_checkpoint_max: 1}
eval: {steps: 100}
