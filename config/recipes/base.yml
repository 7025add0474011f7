# The model and the settings that the other files here add to. docs/recipes.md explains each.
#   nmt-main train --config config/recipes/base.yml config/recipes/NAME.yml --data_dir FOLDER
# FOLDER has Multi30k (Elliott et al., 2016), and the parts of it that a recipe's comment names.
model:
  type: TransformerModern
  num_layers: 4
  num_units: 128
  num_heads: 4
  ffn_inner_dim: 176
  share_embeddings: all

data:
  subwords: {vocab_size: 8000}

params:
  dropout: 0
  label_smoothing: 0.1
  beam_width: 4
  length_penalty: 1
  length_normalization: true
  maximum_decoding_length: 100

train:
  batch_type: tokens
  effective_batch_size: 1024

eval:
  steps: 5000  # so only at the end of these short runs
