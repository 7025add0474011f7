# Adapts Opus-MT (Tiedemann and Thottingal, 2020) to a translation memory. The rate, the batch, the
# validation set and the end follow from the memory's size. This family was checked on random
# weights only, and its weights may need PyTorch to read.
model_dir: runs/finetune-opus-mt

data:
  train_file: memory.tmx
  source_language: en
  target_language: de
  deduplicate: true

params:
  freeze_variables: [encoder, embeddings]

train:
  init_from: Helsinki-NLP/opus-mt-en-de
  precision: auto
