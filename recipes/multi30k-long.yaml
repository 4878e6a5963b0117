# The tiny preset, trained longer with more regularization. docs/results.md has its score.
#
#   python train.py --config recipes/multi30k-long.yaml --dataset multi30k --out runs/long
preset: tiny
filter_size: 384
steps: 9500
batch_tokens: 4096
learning_rate: 0.005
warmup_steps: 600
dropout: 0.25
both_directions: 0.5
save_every: 950
