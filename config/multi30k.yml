# English to German on Multi30k (Elliott et al., 2016): about 3 passes, in minutes on 2 cores.
#   nmt-main train --config config/multi30k.yml --data_dir PATH/TO/multi30k
model_dir: runs/multi30k

model:
  num_layers: 4
  num_units: 128
  num_heads: 4
  ffn_inner_dim: 256
  share_embeddings: all
  attention_dropout: 0
  ffn_dropout: 0

data:
  train_features_file: train.en.gz
  train_labels_file: train.de.gz
  eval_features_file: val.en.gz
  eval_labels_file: val.de.gz
  subwords: {vocab_size: 8000}

params:
  optimizer: Muon
  learning_rate: 0.01
  optimizer_params: {momentum: 0.9, adam_learning_rate_scale: 1}
  decay_type: WarmupStableDecay
  decay_params: {warmup_steps: 60, decay_share: 0.7}
  weight_decay: 0.03
  scale_weight_decay: true
  dropout: 0  # it only slows so short a run
  label_smoothing: 0.1
  beam_width: 4
  length_penalty: 1
  maximum_decoding_length: 100

train:
  batch_type: tokens
  effective_batch_size: 2048
  max_step: 660
