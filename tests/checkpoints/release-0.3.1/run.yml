model_dir: run
model: {num_layers: 1, num_units: 4, num_heads: 1, ffn_inner_dim: 4, share_embeddings: all}
data:
  train_file: [train.tsv, memory.tmx]
  eval_file: val.tsv
  hold_out: 2
  source_language: en
  target_language: de
  vocabulary_size: 30
params: {optimizer: SGD, learning_rate: 0.1, maximum_decoding_length: 4}
train: {batch_type: examples, effective_batch_size: 6, max_step: 2, save_summary_steps: 1}
