model_dir: run
model: {type: TransformerModern, num_layers: 1, num_units: 32, num_heads: 2, ffn_inner_dim: 32, share_embeddings: all}
data:
  train_features_file: train.en
  train_labels_file: train.de
  eval_features_file: val.en
  eval_labels_file: val.de
  subwords: {vocab_size: 500, case_marks: true}
  source_sequence_controls: {start: true, end: true}
  augment: {names: 0.3}
params: {maximum_decoding_length: 30, guided_alignment_type: ce, guided_alignment_weight: 0.3}
train: {effective_batch_size: 256, batch_type: tokens, max_step: 304, keep_checkpoint_max: 1}
eval: {steps: 150}
