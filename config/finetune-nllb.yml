# Tunes all of NLLB-600M (NLLB Team, 2022; its licence is non-commercial) on a translation memory.
# The rate, the warm-up, the batch and the label smoothing default to those of SIL's silnlp.
# This family was checked on random weights only, and its weights need PyTorch to read.
model_dir: runs/finetune-nllb

data:
  train_file: memory.tmx
  source_language: en
  target_language: de
  deduplicate: true

params:
  optimizer: Adafactor  # for a 6 GB card; `check --device` says what yours needs

train:
  init_from: facebook/nllb-200-distilled-600M
  precision: auto
  keep_checkpoint_max: 2
