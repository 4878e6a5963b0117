# WMT16 Romanian to English, scored on newstest2016. This recipe has not been run.
#
#   python train.py --config recipes/wmt16-ro-en.yaml
#   python evaluate.py runs/wmt16-ro-en --dataset wmt16_translate/ro-en --languages ro en
dataset: wmt16_translate/ro-en
languages: [ro, en]
preset: paper
out: runs/wmt16-ro-en
